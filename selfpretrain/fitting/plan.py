"""What a `fit` has decided so far. It is stored, so that the same command resumes with the same decisions."""

import logging
import shutil
import time
from pathlib import Path
from typing import Any

from selfpretrain.data.splits import SIDES
from selfpretrain.errors import InputError
from selfpretrain.outputs import refuse_taken
from selfpretrain.prediction import blend
from selfpretrain.recipe.merge import Recipe
from selfpretrain.recipe.request import requested_recipe
from selfpretrain.runs.folder import FORMAT, read_stored
from selfpretrain.storage import write_atomically, write_json

log = logging.getLogger(__name__)

FIRST_MEMBERS = ("tfidf", "crf", "plain_reader")
FIRST_OUTPUTS = (*FIRST_MEMBERS, blend.FOLDER, "recipe.yaml", SIDES)
LATER_OUTPUTS = """pretrain model summary.json report.html longer student tfidf-student reader reader-[0-9]*
    plain_reader-[0-9]* self-[0-9]* random-[0-9]* seed-[0-9]* offshelf-* tapt-*""".split()


def start_over(folder: Path) -> None:
    """The blend stays usable, and gives way to the first one that the new plan makes."""
    for members in FIRST_MEMBERS:
        shutil.rmtree(folder / members, ignore_errors=True)
    if stored := blend.read_blend(folder / blend.FOLDER):
        write_json(folder / blend.FOLDER / blend.FILE, stored | {"additions": 0})


class Plan:
    def __init__(
        self, folder: Path, request: str, names: list[str], flags: dict[str, Any], budget: float | None, started: float
    ) -> None:
        self.folder, self.request, self.names, self.flags, self.budget = folder, request, names, flags, budget
        stored = read_stored(folder / "plan.json")
        if not stored:
            refuse_taken(folder, [*FIRST_OUTPUTS, *LATER_OUTPUTS], "a fit")
        elif stored["request"] != request:
            if any(folder.glob("*/run.json")):
                raise InputError(
                    f"--output_dir: {folder} holds the work of other data or settings. Choose a new folder."
                )
            refuse_taken(folder, LATER_OUTPUTS, "a fit")
            start_over(folder)  # it stopped within its first seconds
            stored = None
        self.settings: dict[str, Any] = stored["settings"] if stored else {}
        # A plan from before there were blends is carried out as it was made.
        self.blends: bool = stored.get("blends", not stored["settings"]) if stored else True
        self.best_score: float | None = None  # on validation, so far
        # What was changed after a collapse. It outranks even the user's flags, and the report says so.
        self.repairs: dict[str, Any] = stored.get("repairs", {}) if stored else {}
        self.notes: list[str] = stored.get("notes", []) if stored else []
        self.started = started - (stored["spent"] if stored else 0)
        self.save()

    @property
    def spent(self) -> float:
        """Seconds, over all the sittings that were saved."""
        return time.monotonic() - self.started

    @property
    def left(self) -> float:
        return self.budget - self.spent if self.budget else float("inf")

    def share(self, part: float) -> float:
        """Seconds."""
        return part * (self.budget or float("inf"))

    def announce(self, stage: str) -> None:
        facts = ["{}m{:02}s left".format(*divmod(max(0, round(self.left)), 60))] if self.budget else []
        if self.best_score is not None:
            facts.append(f"best so far {100 * self.best_score:.1f} on validation")
        log.info("== %s%s", stage, f" ({'; '.join(facts)})" if facts else "")
        self.save()

    def decide(self, settings: dict[str, Any]) -> None:
        self.settings |= settings
        self.save()

    def sets_length_of(self, stage: str) -> bool:
        """Whether the clock does. The user's flags outrank it, and so does the finetuning of a plan without a blend."""
        keys = {f"{stage}.{key}" for key in ("max_steps", "num_train_epochs", "revised_ends")}
        return bool(self.budget) and not keys & set(self.flags) and (self.blends or stage == "pretrain")

    def recipe(self, settings: dict[str, Any] | None = None) -> Recipe:
        """Write out the recipe as it stands. The user's own flags outrank whatever was chosen for them."""
        chosen = self.settings | (settings or {})
        if "pretrain.num_train_epochs" in self.flags:
            chosen.pop("pretrain.max_steps", None)
        recipe = requested_recipe(self.names, chosen | self.flags | self.repairs)
        recipe.file = str(self.folder / "recipe.yaml")
        write_atomically(self.folder / "recipe.yaml", recipe.to_yaml())
        return recipe

    def save(self) -> None:
        stored = {"request": self.request, "settings": self.settings, "blends": self.blends, "spent": self.spent}
        stored |= {"repairs": self.repairs, "notes": self.notes}
        write_json(self.folder / "plan.json", {"format": FORMAT, **stored})
