"""The state of a fit: its setup, its finished steps and the time spent. A resumed fit reads it from plan.json."""

import logging
import math
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.planning.planner import Done, Step
from selfpretrain.automl.planning.setup import Setup
from selfpretrain.config.identity import is_incidental
from selfpretrain.config.merge import Recipe, load_recipe
from selfpretrain.config.schema import STAGES
from selfpretrain.data.splitting import SIDES
from selfpretrain.errors import InputError
from selfpretrain.inference.fits import calibration_records, member
from selfpretrain.inference.fits.layout import ENSEMBLE_FILE, ENSEMBLE_FOLDER, PLAN, RECIPE, REPORT, SUMMARY
from selfpretrain.inference.fits.migration import keys_to_plan_anew, progress_before_planner, read_plan
from selfpretrain.outputs import refuse_taken
from selfpretrain.records import FORMAT, RESULT, read_stored
from selfpretrain.storage import write_atomically, write_json

log = logging.getLogger(__name__)

# These settings say how to run and not what to train, so they hold for every network of a fit.
OF_THE_MACHINE = ("device", "use_cpu", "threads", "bf16", "fp16", "dataloader_num_workers", "report_to", "disable_tqdm")
PRETRAINING_ON_THE_MACHINE = {f"pretrain.{key}" for key in OF_THE_MACHINE}
# A published encoder gets settings that suit it, and these only from the user's flags.
FOR_PUBLISHED_IF_ASKED = ("max_steps", "num_train_epochs", "batch_size", "max_seq_length", "windows", "doc_stride")


def is_remembered(flag: str) -> bool:
    """Return whether plan.json keeps a flag. The recipe holds its value, but not that the user chose it."""
    section, _, key = flag.partition(".")
    is_about_training = section in (*STAGES, "encoder", "fit") and flag != "fit.against"
    return is_about_training and (key == "learning_rates" or not is_incidental(key))


def claim(folder: Path, request: str, names: list[str]) -> dict[str, Any] | None:
    """Take a folder for a request. Return its stored plan if that is for the same request, and otherwise None.

    Another request's work is refused, unless it stopped before any run began: it is then cleared away. `names` are the
    folders that the fit may write.
    """
    stored = read_plan(folder)
    if stored and stored["request"] == request:
        return stored
    if stored and (any(folder.glob("*/run.json")) or (folder / SUMMARY).is_file()):
        raise InputError(
            f"--output_dir: {folder} holds the work of other data or settings. "
            f"Choose a new folder, or give {folder / RECIPE} to go on with that work."
        )
    for name in names if stored else []:
        if any((folder / name / file).is_file() for file in (member.FILE, RESULT)):
            shutil.rmtree(folder / name)
    taken = [pattern for name in names for pattern in (name, f"{name}-*")] + ["model", SUMMARY, REPORT]
    taken.append(calibration_records.FILE)
    if not stored:
        taken += [ENSEMBLE_FOLDER, RECIPE, SIDES]
    refuse_taken(folder, taken, "a fit")
    if ensemble := read_stored(folder / ENSEMBLE_FOLDER / ENSEMBLE_FILE):  # it stays usable until there is a new one
        write_json(folder / ENSEMBLE_FOLDER / ENSEMBLE_FILE, ensemble | {"validation": None})
    return None


def stored_step(step: Step) -> dict[str, Any]:
    """Return a step as plan.json stores it. JSON has no infinity, so that becomes null."""
    return {key: None if value == math.inf else value for key, value in asdict(step).items()}


def read_step(stored: dict[str, Any]) -> Step:
    """Undo `stored_step`."""
    fields: dict[str, Any] = stored | {key: math.inf for key in ("seconds", "limit") if stored[key] is None}
    fields["teachers"] = tuple(stored["teachers"])
    return Step(**fields)


def read_done(stored: dict[str, Any]) -> list[Done]:
    """Return the finished steps of a stored plan."""
    return [
        Done(**done | {"step": read_step(done["step"]), "folders": tuple(done["folders"])}) for done in stored["done"]
    ]


@dataclass
class State:
    """All that a fit needs in order to be resumed. `save` writes it to plan.json and recipe.yaml."""

    folder: Path
    request: str  # a digest of what the user asked for
    flags: dict[str, Any]  # the user's, which outrank every choice
    budget: Deadline
    recipe: Recipe
    is_sized: bool = False  # whether the recipe has the settings that suit the data and the budget
    setup: Setup | None = None
    done: list[Done] = field(default_factory=list)
    current: Step | None = None
    repeated: list[Step] = field(default_factory=list)  # an earlier fit's steps, to take in place of a plan
    stored_folders: list[str] = field(default_factory=list)  # finished under a release that recorded no steps
    fit_seconds: float | None = None  # once the last step is done
    notes: list[str] = field(default_factory=list)

    def go_on_from(self, stored: dict[str, Any]) -> None:
        """Resume from a stored plan.

        The data's paths, and settings that do not decide a result, come from the new request, as they may have changed.
        """
        self.budget.started -= stored["spent"]
        self.notes = stored["notes"]
        if stored["is_sized"]:
            self.is_sized = True
            changed = {key: value for key, value in self.flags.items() if is_incidental(key.partition(".")[2])}
            asked, self.recipe = self.recipe, load_recipe(str(self.folder / RECIPE), changed, "finetune")
            self.recipe.data, self.recipe.fit.against = asked.data, asked.fit.against
        if "done" not in stored:  # begun by a release that did not record its steps
            stored = stored | progress_before_planner(self.folder, stored)
            for key in keys_to_plan_anew(self.flags) if self.budget.is_set else ():
                setattr(self.recipe.fit, key, None)
        self.setup = stored["setup"] and Setup.of(stored["setup"])
        self.done, self.current = read_done(stored), stored["current"] and read_step(stored["current"])
        self.stored_folders, self.fit_seconds = stored["stored_folders"], stored["fit_seconds"]
        self.repeated = list(map(read_step, stored["repeated"]))

    @property
    def seconds_left(self) -> float:
        return self.budget.left if self.fit_seconds is None else 0

    def note(self, remark: str) -> None:
        """Warn now, and again in the report."""
        log.warning(remark)
        if remark not in self.notes:
            self.notes.append(remark)

    def save(self) -> None:
        """Write plan.json and recipe.yaml.

        plan.json marks the folder as a fit's, so it comes first. It says `is_sized` only once the recipe is there.
        """
        # `blends` tells `predict` that this fit makes an ensemble, and so must not be used without it.
        stored = {"format": FORMAT, "request": self.request, "blends": True, "notes": self.notes}
        stored |= {"budget": self.budget.seconds if self.budget.is_set else None, "spent": self.budget.spent}
        stored["flags"] = {key: value for key, value in self.flags.items() if is_remembered(key)}
        stored |= {"setup": self.setup and asdict(self.setup), "current": self.current and stored_step(self.current)}
        stored["done"] = [asdict(done) | {"step": stored_step(done.step)} for done in self.done]
        stored |= {"stored_folders": self.stored_folders, "fit_seconds": self.fit_seconds}
        stored["repeated"] = list(map(stored_step, self.repeated))
        if not (self.folder / RECIPE).is_file():
            write_json(self.folder / PLAN, stored | {"is_sized": False})
        write_atomically(self.folder / RECIPE, self.recipe.to_yaml())
        write_json(self.folder / PLAN, stored | {"is_sized": self.is_sized})
