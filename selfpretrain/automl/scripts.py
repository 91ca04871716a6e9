"""Start the scripts on a fit's recipe. This is where a step becomes a command."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.member import Member
from selfpretrain.automl.planning.sizing import lower_rate
from selfpretrain.errors import CollapseError
from selfpretrain.models.checkpoint_origin import outside_weights
from selfpretrain.records import RESULT, has_warning, read_stored
from selfpretrain.training.runs.worker import TimeLimit, Worker

log = logging.getLogger(__name__)

Changes = dict[str, Any]  # to the recipe, for one run
EXPLODED = 30  # a mean training loss; guessing among 10,000 classes scores 9
SAVING_SECONDS = 1


def has_failed(result: dict[str, Any]) -> bool:
    exploded = any(entry.get("train_loss", 0) > EXPLODED for entry in result["history"])
    return exploded or result.get("constant_on_validation", has_warning(result, "constant_output"))


def as_flags(changes: Changes) -> list[str]:
    words = []
    for key, value in changes.items():
        values = value if isinstance(value, list) else ["null" if value is None else value]
        words += [f"--{key}", *map(str, values)]
    return words


def validation_logits(run: Path) -> np.ndarray:
    """Return the table that a script made of its validation rows."""
    with np.load(run / "validation_logits.npz") as arrays:
        return arrays.get("table", arrays.get("logits", np.zeros(0)))


@dataclass
class Scripts:
    worker: Worker
    folder: Path  # the fit's
    recipe_file: Path
    finetuning: str  # the script for this kind of task
    flags: dict[str, Any]  # the user's
    note: Callable[[str], None]
    shows_progress: bool = False  # the fit has a display of its own, if it has a budget
    scores_test: bool = False  # otherwise the fit does, after its budget. Only an edited script can run its own class.

    def result(self, name: str) -> dict[str, Any]:
        """Return the result of a run, which is empty unless that is finished."""
        return read_stored(self.folder / name / RESULT) or {}

    def is_timed(self, stage: str) -> bool:
        """Whether the clock may set that stage's length."""
        return not {f"{stage}.{key}" for key in ("max_steps", "num_train_epochs", "revised_ends")} & set(self.flags)

    @property
    def are_rates_asked(self) -> bool:
        return bool({"finetune.learning_rate", "finetune.learning_rates"} & set(self.flags))

    def run(self, script: str, name: str, changes: Changes, deadline: Deadline) -> None:
        if self.result(name):
            return
        changes = changes | {"output_dir": self.folder / name} | ({} if self.shows_progress else {"disable_tqdm": True})
        limit = TimeLimit(time.time() + deadline.left - SAVING_SECONDS) if deadline.is_set else None
        self.worker.run(script, self.recipe_file, *as_flags(changes), limit=limit)

    def finetune(self, name: str, changes: Changes, deadline: Deadline) -> Member | None:
        """Return the finetuned network, or None if it diverges."""
        timer, is_new = Deadline(), not self.result(name)
        try:
            self.run(self.finetuning, name, changes | ({} if self.scores_test else {"do_train": True}), deadline)
        except CollapseError:
            log.warning("Finetuning %s diverged.", name)
            return None
        result, folder = self.result(name), self.folder / name
        member = Member(folder, "network", max(result["seconds"], timer.spent), outside_weights(str(folder)))
        member.tried = {"": result["metrics"]["validation"][result["metric"]]}
        member.logits = validation_logits(folder) if is_new else None
        member.settings = {"revised_ends": result.get("revised_ends")}
        return member

    def finished_rates(self, name: str) -> list[float]:
        rates = [
            file.parent.name.removeprefix(f"{name}-") for file in sorted(self.folder.glob(f"{name}-[0-9]*/{RESULT}"))
        ]
        return list(map(float, rates))

    def tune(self, name: str, changes: Changes, rates: list[float], deadline: Deadline) -> list[Member]:
        """Finetune at each rate that there is time for, and at a lower one if all fail. The best run comes first.

        The first run sets the steps of the others.
        """
        runs: dict[float, Member] = {}
        lower, finished = lower_rate(min(rates)), self.finished_rates(name)
        for rate in dict.fromkeys([*(own for own in rates if own in finished), *finished, *rates, lower]):
            if rate not in finished and not (rate in rates and self.are_rates_asked):
                is_needless = rate == lower and not all(has_failed(self.result(run.name)) for run in runs.values())
                if is_needless or any(run.seconds > deadline.left for run in runs.values()):
                    continue
            same_steps = {key: value for run in list(runs.values())[:1] for key, value in run.settings.items() if value}
            limit = deadline if self.is_timed("finetune") else Deadline()
            if run := self.finetune(f"{name}-{rate:g}", changes | same_steps | {"learning_rate": rate}, limit):
                runs[rate] = run
        if not runs:
            raise CollapseError(f"Finetuning {name} diverged at every learning rate, down to {lower:g}.")

        tried = {f"{rate:g}": runs[rate].validation for rate in sorted(runs)}
        for rate, run in runs.items():
            run.family, run.facts = name, {"learning_rate": rate, "seconds": sum(own.seconds for own in runs.values())}
        ranked = sorted(runs.values(), key=lambda run: -run.validation)
        ranked[0].tried = tried
        return ranked
