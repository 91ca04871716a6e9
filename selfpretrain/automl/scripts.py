"""Run the training scripts on a fit's recipe. This is where a step becomes a command line.

When the clock shortens a run, its result has `revised_ends`: pairs of the step at which the end was moved, and the new
last step. Given back as a flag, they make another run follow the same schedule.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.planning.sizing import lower_learning_rate
from selfpretrain.errors import CollapseError
from selfpretrain.inference.fits.member import Member
from selfpretrain.models.checkpoint_origin import outside_weights
from selfpretrain.records import RESULT, has_warning, read_stored
from selfpretrain.training.runs.worker import TimeLimit, Worker

log = logging.getLogger(__name__)

Changes = dict[str, Any]  # flags that override the recipe for one run
EXPLODED_LOSS = 30  # a mean training loss; guessing among 10,000 classes scores 9
SAVING_SECONDS = 1  # kept back from a run's time limit, to save its model


def has_failed(result: dict[str, Any]) -> bool:
    """Return whether a run's loss exploded, or its model gives every validation row the same answer."""
    exploded = any(entry.get("train_loss", 0) > EXPLODED_LOSS for entry in result["history"])
    return exploded or result.get("constant_on_validation", has_warning(result, "constant_output"))


def as_flags(changes: Changes) -> list[str]:
    """Return the changes as the words of a command line."""
    words = []
    for key, value in changes.items():
        if value is None:
            value = "null"
        words += [f"--{key}", *map(str, value if isinstance(value, list) else [value])]
    return words


def validation_logits(run: Path) -> np.ndarray:
    """Return a run's table of logits for the validation rows. Questions and choices save it apart from `logits`."""
    with np.load(run / "validation_logits.npz") as arrays:
        return arrays.get("table", arrays.get("logits", np.zeros(0)))


@dataclass
class Scripts:
    """Runs the scripts in a worker process. Each run has a name, which is that of its folder inside the fit's."""

    worker: Worker
    folder: Path  # of the fit
    recipe_file: Path
    finetuning_script: str  # the one for this kind of task
    flags: dict[str, Any]  # those that the user has given
    note: Callable[[str], None]  # warns the user, and adds the warning to the report
    shows_progress: bool = False  # a fit with a budget has a display of its own
    # Whether the script scores the test rows. Usually the fit does, after its budget, but it cannot run a model class
    # that an edited script defines.
    scores_test: bool = False

    def result(self, name: str) -> dict[str, Any]:
        """Return a run's result.json, or an empty dictionary if the run is not finished."""
        return read_stored(self.folder / name / RESULT) or {}

    def is_timed(self, stage: str) -> bool:
        """Return whether the clock may shorten a stage. It may not if the user has set the stage's length."""
        return not any(f"{stage}.{key}" in self.flags for key in ("max_steps", "num_train_epochs", "revised_ends"))

    @property
    def user_set_learning_rates(self) -> bool:
        """Whether the user has set the learning rates for finetuning."""
        return "finetune.learning_rate" in self.flags or "finetune.learning_rates" in self.flags

    def run(self, script: str, name: str, changes: Changes, deadline: Deadline) -> None:
        """Run a script so that it ends by the deadline. A run that is finished already is not repeated."""
        if self.result(name):
            return
        changes = changes | {"output_dir": self.folder / name}
        if not self.shows_progress:
            changes["disable_tqdm"] = True
        limit = TimeLimit(time.time() + deadline.left - SAVING_SECONDS) if deadline.is_set else None
        self.worker.run(script, self.recipe_file, *as_flags(changes), limit=limit)

    def finetune(self, name: str, changes: Changes, deadline: Deadline) -> Member | None:
        """Run the finetuning script, and return the network as a member, or None if it diverges."""
        timer, is_new = Deadline(), not self.result(name)
        if not self.scores_test:
            changes = changes | {"do_train": True}  # without `do_predict`, this skips the test rows
        try:
            self.run(self.finetuning_script, name, changes, deadline)
        except CollapseError:
            log.warning("Finetuning %s diverged.", name)
            return None
        result, folder = self.result(name), self.folder / name
        member = Member(folder, "network", max(result["seconds"], timer.spent), outside_weights(str(folder)))
        member.tried = {"": result["metrics"]["validation"][result["metric"]]}  # "" names its only setting
        member.logits = validation_logits(folder) if is_new else None  # with None, the ensemble computes them
        member.settings = {"revised_ends": result.get("revised_ends")}
        return member

    def finished_learning_rates(self, name: str) -> list[float]:
        """Return the learning rates of a step's finished runs, whose folders are called NAME-RATE."""
        results = sorted(self.folder.glob(f"{name}-[0-9]*/{RESULT}"))
        return [float(file.parent.name.removeprefix(f"{name}-")) for file in results]

    def tune(self, name: str, changes: Changes, learning_rates: list[float], deadline: Deadline) -> list[Member]:
        """Finetune at each learning rate that there is time for, and at a lower one if all fail.

        Return the runs, the best first. All take as many steps as the first, so that they compare fairly.
        """
        runs: dict[float, Member] = {}
        same_steps: Changes = {}
        fallback, finished = lower_learning_rate(min(learning_rates)), self.finished_learning_rates(name)
        resumed_first = [lr for lr in learning_rates if lr in finished]
        for lr in dict.fromkeys([*resumed_first, *finished, *learning_rates, fallback]):
            is_optional = lr not in finished and not (lr in learning_rates and self.user_set_learning_rates)
            if is_optional:
                is_needless = lr == fallback and not all(has_failed(self.result(run.name)) for run in runs.values())
                if is_needless or any(run.seconds > deadline.left for run in runs.values()):
                    continue
            limit = deadline if self.is_timed("finetune") else Deadline()
            if run := self.finetune(f"{name}-{lr:g}", changes | same_steps | {"learning_rate": lr}, limit):
                if not runs:
                    same_steps = {key: value for key, value in run.settings.items() if value}
                runs[lr] = run
        if not runs:
            raise CollapseError(f"Finetuning {name} diverged at every learning rate, down to {fallback:g}.")

        tried = {f"{lr:g}": runs[lr].validation for lr in sorted(runs)}
        seconds = sum(run.seconds for run in runs.values())
        for lr, run in runs.items():
            run.family, run.facts = name, {"learning_rate": lr, "seconds": seconds}
        ranked = sorted(runs.values(), key=lambda run: -run.validation)
        ranked[0].tried = tried
        return ranked
