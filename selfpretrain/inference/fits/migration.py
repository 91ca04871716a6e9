"""Read a fit's plan and members. Folders that earlier releases wrote come out in today's form."""

import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.config.schema import RETIRED_KEYS
from selfpretrain.inference.fits.layout import PLAN, RECIPE, SUMMARY
from selfpretrain.inference.fits.member import FILE, LOGITS, RECORDED, Member
from selfpretrain.records import IDENTITY, RESULT, read_stored

USUAL_BUDGET = 600  # seconds. The default of the oldest fits, which did not store their budget.
# A member without a record goes by the first word of its name, and is otherwise a network.
TYPES_BY_NAME = {"tfidf": "linear", "nbsvm": "linear", "crf": "crf", "reader": "reader", "plain_reader": "reader"}
# A fit from before the planner wrote its own choices into these keys of its recipe.
SETTLED_BY_OLD_FITS = """fit.reader_steps fit.extra_seeds fit.student_rows fit.published_seeds fit.published_length
    fit.published_student_rows fit.frozen_steps fit.tapt_steps fit.published_finetunes fit.own_networks
    fit.validation_rows""".split()


def read_plan(folder: Path) -> dict[str, Any] | None:
    """Return a fit's plan.json. One from before the planner has no `done`, and its folders show what was finished."""
    if not (stored := read_stored(folder / PLAN)):
        return None
    # The oldest plans list their decisions as `settings`, which recipe.yaml holds too once a run has begun.
    # `is_sized` says that the recipe has those decisions, and `blends` that the fit makes an ensemble.
    if "is_sized" not in stored:
        has_begun = any(folder.glob("*/run.json")) and (folder / RECIPE).is_file()
        budget = USUAL_BUDGET if "pretrain.max_steps" in stored["settings"] else None
        stored = {"budget": budget, "flags": {}, "notes": [], "blends": False, "is_sized": has_begun} | stored
    return stored | {"flags": {key: value for key, value in stored["flags"].items() if key not in RETIRED_KEYS}}


def type_of_member(folder: Path) -> str:
    """Return the key of the runtime's `MEMBER_TYPES` for a member's folder."""
    stored = read_stored(folder / FILE)
    return stored["type"] if stored else TYPES_BY_NAME.get(folder.name.partition("-")[0], "network")


def member_record(folder: Path) -> dict[str, Any] | None:
    """Return the contents of a member's member.json, or None unless the member is finished.

    For an older member it is pieced together. Older linear members and CRFs lie elsewhere, and are soon trained again.
    """
    if (folder / FILE).is_file() or not (folder / "validation_logits.npy").is_file():
        return read_stored(folder / FILE)
    arm = (read_stored(folder / RESULT) or {}).get("arm", {})
    if not arm and type_of_member(folder) == "reader":
        return None
    facts = {key: value for key, value in arm.items() if "steps" in key}
    record = {"type": type_of_member(folder), "seconds": arm.get("seconds", 0), "tried": arm.get("validation", {})}
    return record | {"facts": facts}


def read_member(folder: Path) -> Member | None:
    """Return the member in a folder, or None unless it is finished."""
    if not (stored := member_record(folder)):
        return None
    logits = np.load(folder / LOGITS) if (folder / LOGITS).is_file() else None
    return Member(folder, logits=logits, **{key: stored[key] for key in RECORDED if key in stored})


def finished_folders(fit: Path) -> list[str]:
    """Return the names of the finished members and runs of a fit from before the planner, less `--against`'s."""
    folders = [
        folder
        for folder in sorted(fit.glob("[!.]*/"))
        if folder.name != "model" and not folder.name.startswith("against")
    ]
    return [folder.name for folder in folders if (folder / RESULT).is_file() or member_record(folder)]


def progress_before_planner(fit: Path, plan: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of today's plan.json that a fit from before the planner lacks.

    Such a fit keeps its finished members, and the rest is planned anew.
    """
    fit_seconds = plan["spent"] if (fit / SUMMARY).is_file() else None
    no_steps: dict[str, Any] = {"setup": None, "done": [], "current": None, "repeated": []}
    return no_steps | {"stored_folders": finished_folders(fit), "fit_seconds": fit_seconds}


def keys_to_plan_anew(flags: dict[str, Any]) -> list[str]:
    """Return the keys of the recipe's fit section that a fit from before the planner set, and the user did not."""
    kept = ("fit.validation_rows", "fit.own_networks")  # its finished members were made with these
    return [key.removeprefix("fit.") for key in SETTLED_BY_OLD_FITS if key not in kept and flags.get(key) is None]


def steps_that_made(folders: list[str]) -> frozenset[str]:
    """Return the names of the steps that made these folders. A finetuned one's name ends in its learning rate."""
    return frozenset([*folders, *(re.sub(r"-\d[\d.e-]*$", "", name) for name in folders)])


def remove_unfinished_finetuning(fit: Path) -> None:
    """Delete the unfinished finetuning runs of a fit from before the planner.

    They began with other settings than the planner gives, so their script would refuse to resume them.
    """
    for file in fit.glob(f"*/{IDENTITY}"):
        if not file.with_name(RESULT).is_file() and not file.parent.name.endswith("pretrain"):
            shutil.rmtree(file.parent)
