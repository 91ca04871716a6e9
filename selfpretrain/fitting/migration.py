"""The door through which a stored fit is read. An older one comes out as today's."""

from pathlib import Path
from typing import Any

from selfpretrain.fitting.member import FILE
from selfpretrain.runs.folder import RESULT, read_stored

USUAL_BUDGET = 600  # seconds
# A member without a record goes by the first word of its name, and is otherwise a network.
TYPES = {"tfidf": "linear", "nbsvm": "linear", "crf": "crf", "reader": "reader", "plain_reader": "reader"}


def read_plan(folder: Path) -> dict[str, Any] | None:
    """An older plan lists its decisions, which the recipe.yaml beside it holds too once a run has begun."""
    stored = read_stored(folder / "plan.json")
    if not stored or "is_sized" in stored:
        return stored
    has_begun = any(folder.glob("*/run.json")) and (folder / "recipe.yaml").is_file()
    budget = USUAL_BUDGET if "pretrain.max_steps" in stored["settings"] else None  # it had one, and did not store it
    return {"budget": budget, "flags": {}, "notes": [], "blends": False, "is_sized": has_begun} | stored


def type_of_member(folder: Path) -> str:
    stored = read_stored(folder / FILE)
    return stored["type"] if stored else TYPES.get(folder.name.partition("-")[0], "network")


def member_record(folder: Path) -> dict[str, Any] | None:
    """None unless the member is finished. Older linear members and CRFs lie elsewhere, and are soon trained again."""
    if (folder / FILE).is_file() or not (folder / "validation_logits.npy").is_file():
        return read_stored(folder / FILE)
    arm = (read_stored(folder / RESULT) or {}).get("arm", {})
    if not arm and type_of_member(folder) == "reader":
        return None
    facts = {key: value for key, value in arm.items() if "steps" in key}
    record = {"type": type_of_member(folder), "seconds": arm.get("seconds", 0), "tried": arm.get("validation", {})}
    return record | {"facts": facts}
