"""Start the scripts on a fit's recipe. This is where its decisions become a command."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfpretrain.errors import CollapseError
from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.member import Trained
from selfpretrain.fitting.plan import RECIPE, Plan
from selfpretrain.fitting.sizing import lower_rate
from selfpretrain.runs.folder import RESULT, has_warning, read_stored
from selfpretrain.runs.starts import outside_weights
from selfpretrain.runs.worker import TimeLimit, Worker

log = logging.getLogger(__name__)

Changes = dict[str, Any]  # to the recipe, for one run
EXPLODED = 30  # a mean training loss; guessing among 10,000 classes scores 9


def has_failed(result: dict[str, Any]) -> bool:
    exploded = any(entry.get("train_loss", 0) > EXPLODED for entry in result["history"])
    return exploded or result.get("constant_on_validation", has_warning(result, "constant_output"))


def as_flags(changes: Changes) -> list[str]:
    words = []
    for key, value in changes.items():
        values = value if isinstance(value, list) else ["null" if value is None else value]
        words += [f"--{key}", *map(str, values)]
    return words


@dataclass
class Scripts:
    worker: Worker
    plan: Plan
    finetuning: str  # the script for this kind of task
    recipe_file: Path | None = None  # in place of the plan's

    def result(self, name: str) -> dict[str, Any]:
        """Empty unless that run is finished."""
        return read_stored(self.plan.folder / name / RESULT) or {}

    def limit(self, stage: str, seconds: float, least_seconds: float = 0) -> TimeLimit | None:
        return TimeLimit(time.time() + seconds, least_seconds) if self.plan.is_timed(stage) else None

    def run(self, script: str, name: str, changes: Changes, limit: TimeLimit | None) -> None:
        if not self.result(name):
            self.plan.announce(f"Training {name}")
            recipe = self.recipe_file or self.plan.folder / RECIPE
            self.worker.run(script, recipe, *as_flags(changes | {"output_dir": self.plan.folder / name}), limit=limit)

    def finetune(self, name: str, changes: Changes, limit: TimeLimit | None) -> Trained | None:
        """None if it diverges."""
        try:
            self.run(self.finetuning, name, changes, limit)
        except CollapseError:
            log.warning("It diverged.")
            return None
        result, folder = self.result(name), self.plan.folder / name
        tried = {"": result["metrics"]["validation"][result["metric"]]}
        return Trained(folder, "network", result["seconds"], outside_weights=outside_weights(str(folder)), tried=tried)

    def tune(
        self, name: str, changes: Changes, rates: list[float], deadline: Deadline, least_seconds: float = 0
    ) -> list[Trained]:
        """Finetune at each rate that there is time for, and at a lower one if all fail. The best run comes first."""
        runs: dict[float, Trained] = {}
        lower = lower_rate(min(rates))
        for rate in [*rates, lower]:
            if rate == lower and not all(has_failed(self.result(run.name)) for run in runs.values()):
                break
            is_settled = self.result(f"{name}-{rate:g}") or (rate in rates and self.are_rates_asked)
            if not is_settled and any(run.seconds > deadline.left for run in runs.values()):
                continue
            limit = self.limit("finetune", deadline.left, least_seconds) if deadline.is_set else None
            if run := self.finetune(f"{name}-{rate:g}", changes | {"learning_rate": rate}, limit):
                runs[rate] = run
        if not runs:
            raise CollapseError(f"Finetuning {name} diverged at every learning rate, down to {lower:g}.")

        tried = {f"{rate:g}": runs[rate].validation for rate in sorted(runs)}
        for rate, run in runs.items():
            run.family, run.facts = name, {"learning_rate": rate, "seconds": sum(own.seconds for own in runs.values())}
        ranked = sorted(runs.values(), key=lambda run: -run.validation)
        ranked[0].tried = tried
        return ranked

    @property
    def are_rates_asked(self) -> bool:
        return bool({"finetune.learning_rate", "finetune.learning_rates"} & set(self.plan.flags))
