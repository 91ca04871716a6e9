"""What a `fit` has decided so far. The decisions are the fields of its recipe, and a later sitting reads them back."""

import logging
import shutil
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from selfpretrain.data.splits import SIDES
from selfpretrain.errors import InputError
from selfpretrain.fitting import best, member, trust
from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.migration import read_plan
from selfpretrain.fitting.table import Row
from selfpretrain.outputs import refuse_taken
from selfpretrain.recipe.identity import is_incidental
from selfpretrain.recipe.merge import Recipe, load_recipe
from selfpretrain.recipe.schema import STAGES
from selfpretrain.runs.folder import FORMAT, RESULT, read_stored
from selfpretrain.storage import write_atomically, write_json

log = logging.getLogger(__name__)

RECIPE, SUMMARY, REPORT = "recipe.yaml", "summary.json", "report.html"
# These say how to run and not what, so they hold for every network of a fit.
OF_THE_MACHINE = ("device", "use_cpu", "threads", "bf16", "fp16", "dataloader_num_workers", "report_to", "disable_tqdm")
PRETRAINING_ON_THE_MACHINE = {f"pretrain.{key}" for key in OF_THE_MACHINE}
# A published encoder gets settings that suit it, and these only from the user's flags.
FOR_PUBLISHED_IF_ASKED = ("max_steps", "num_train_epochs", "batch_size", "max_seq_length", "windows", "doc_stride")


def is_remembered(flag: str) -> bool:
    """Whether plan.json keeps a flag. The recipe holds its value, but not that the user chose it over the fit."""
    section, _, key = flag.partition(".")
    is_about_training = section in (*STAGES, "encoder", "fit") and flag != "fit.against"
    return is_about_training and (key == "learning_rates" or not is_incidental(key))


def claim(folder: Path, request: str, rows: list[Row]) -> dict[str, Any] | None:
    """The stored plan, if it is for this request. One that stopped within its first seconds makes way."""
    stored = read_plan(folder)
    if stored and stored["request"] == request:
        return stored
    if stored and (any(folder.glob("*/run.json")) or (folder / SUMMARY).is_file()):
        raise InputError(
            f"--output_dir: {folder} holds the work of other data or settings. "
            f"Choose a new folder, or give {folder / RECIPE} to go on with that work."
        )
    for row in rows if stored else []:
        if any((folder / row.name / name).is_file() for name in (member.FILE, RESULT)):
            shutil.rmtree(folder / row.name)
    taken = [pattern for row in rows for pattern in (row.name, f"{row.name}-*")] + ["model", SUMMARY, REPORT]
    taken.append(trust.FILE)
    refuse_taken(folder, taken + [best.FOLDER, RECIPE, SIDES] * (not stored), "a fit")
    if blend := read_stored(folder / best.FOLDER / best.FILE):  # it stays usable until there is a new one
        write_json(folder / best.FOLDER / best.FILE, blend | {"validation": None})
    return None


@dataclass
class Plan:
    folder: Path
    request: str  # a digest of what the user asked for
    flags: dict[str, Any]  # the user's, which outrank every decision
    budget: Deadline
    decided: Recipe
    is_sized: bool = False
    sizing: Future[Recipe] | None = None  # under way beside the first members
    notes: list[str] = field(default_factory=list)
    best_score: float | None = None  # on validation, so far

    def go_on_from(self, stored: dict[str, Any]) -> None:
        """Files may have moved since, and settings that do not decide a result may have changed."""
        self.budget.started -= stored["spent"]
        self.notes = stored["notes"]
        if stored["is_sized"]:
            self.is_sized = True
            changed = {key: value for key, value in self.flags.items() if is_incidental(key.partition(".")[2])}
            asked, self.decided = self.decided, load_recipe(str(self.folder / RECIPE), changed, "finetune")
            self.decided.data, self.decided.fit.against = asked.data, asked.fit.against

    @property
    def recipe(self) -> Recipe:
        """To decide something, set its field."""
        if self.sizing:
            self.decided, self.sizing, self.is_sized = self.sizing.result(), None, True
        return self.decided

    def is_timed(self, stage: str) -> bool:
        """Whether the clock sets that stage's length."""
        keys = {f"{stage}.{key}" for key in ("max_steps", "num_train_epochs", "revised_ends")}
        return self.budget.is_set and not keys & set(self.flags)

    def note(self, remark: str) -> None:
        """For the report too."""
        log.warning(remark)
        self.notes += [remark] * (remark not in self.notes)

    def announce(self, stage: str) -> None:
        left = max(0, self.budget.left + self.budget.withheld)
        facts = ["{}m{:02}s left".format(*divmod(round(left), 60))] if self.budget.is_set else []
        if self.best_score is not None:
            facts.append(f"best so far {100 * self.best_score:.1f} on validation")
        log.info("== %s%s", stage, f" ({'; '.join(facts)})" if facts else "")
        self.save()

    def save(self) -> None:
        """plan.json makes the folder a fit's, so it comes first. It counts as sized only once the recipe is there."""
        stored = {"format": FORMAT, "request": self.request, "blends": True, "notes": self.notes}
        stored |= {"budget": self.budget.seconds if self.budget.is_set else None, "spent": self.budget.spent}
        stored["flags"] = {key: value for key, value in self.flags.items() if is_remembered(key)}
        if not (self.folder / RECIPE).is_file():
            write_json(self.folder / "plan.json", stored | {"is_sized": False})
        write_atomically(self.folder / RECIPE, self.decided.to_yaml())
        write_json(self.folder / "plan.json", stored | {"is_sized": self.is_sized})
