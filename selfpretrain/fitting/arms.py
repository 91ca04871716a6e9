"""Run the arms of a comparison from one recipe. Every arm picks its own settings on the same validation rows."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfpretrain.data.task import TaskData
from selfpretrain.errors import CollapseError
from selfpretrain.fitting.plan import Plan
from selfpretrain.fitting.sizing import lower_rate
from selfpretrain.kinds import KINDS
from selfpretrain.runs.folder import RESULT, has_warning, read_stored
from selfpretrain.runs.worker import TimeLimit, Worker

log = logging.getLogger(__name__)

EXPLODED = 30  # a mean training loss; guessing among 10,000 classes scores 9


def has_failed(result: dict[str, Any]) -> bool:
    exploded = any(entry.get("train_loss", 0) > EXPLODED for entry in result["history"])
    return exploded or result.get("constant_on_validation", has_warning(result, "constant_output"))


def validation_score(result: dict[str, Any]) -> float:
    return float(result["metrics"]["validation"][result["metric"]])


@dataclass
class Arms:
    worker: Worker
    plan: Plan
    task: TaskData
    recipe_file: Path | None = None  # in place of the plan's

    @property
    def rates(self) -> list[float]:
        settings = self.plan.recipe().finetune
        return settings.learning_rates or [settings.asked.learning_rate]

    def finished(self, name: str) -> dict[str, Any] | None:
        return read_stored(self.plan.folder / name / RESULT)

    def run(self, script: str, name: str, title: str, *flags: object, limit: TimeLimit | None = None) -> dict[str, Any]:
        self.plan.announce(title)
        recipe = self.recipe_file or self.plan.recipe().file
        return self.worker.run(script, recipe, *flags, "--output_dir", self.plan.folder / name, limit=limit)

    def pretrain(self, *flags: object, limit: TimeLimit | None) -> dict[str, Any]:
        script, finished = f"pretrain_{self.plan.recipe().pretrain.objective}", self.finished("pretrain")
        return finished or self.run(script, "pretrain", "Pretraining", *flags, limit=limit)

    def try_run(self, name: str, title: str, *flags: object, limit: TimeLimit | None = None) -> dict[str, Any] | None:
        """A finetuning run, or None if it diverges."""
        if finished := self.finished(name):
            return finished
        try:
            result = self.run(str(KINDS[self.task.kind].script), name, title, *flags, limit=limit)
        except CollapseError:
            log.warning("It diverged.")
            return None
        log.info("%s: validation %s %.1f", name, result["metric"], 100 * validation_score(result))
        return result

    def try_rate(self, arm: str, rate: float, *flags: object, limit: TimeLimit | None = None) -> dict[str, Any] | None:
        title = f"Finetuning: {arm}, learning rate {rate:g}"
        return self.try_run(f"{arm}-{rate:g}", title, *flags, "--learning_rate", rate, limit=limit)

    def finetune(self, arm: str, *flags: object, rates: list[float], limit: TimeLimit | None = None) -> dict[str, Any]:
        """Try each learning rate, and report the test score of the one that does best on validation.

        If they all diverge or give every row one answer, a lower one is tried.
        """
        tried = {rate: result for rate in rates if (result := self.try_rate(arm, rate, *flags, limit=limit))}
        if all(map(has_failed, tried.values())):
            lower = lower_rate(min(rates))
            tried |= {lower: result} if (result := self.try_rate(arm, lower, *flags, limit=limit)) else {}
        if not tried:
            raise CollapseError(f"Finetuning the {arm} arm diverged at every learning rate, down to {lower:g}.")
        scores = {rate: validation_score(result) for rate, result in tried.items()}
        best = max(scores, key=lambda rate: scores[rate])
        return {
            "score": tried[best]["metrics"]["test"][tried[best]["metric"]],
            "test": tried[best]["metrics"]["test"],
            "validation": {f"{rate:g}": score for rate, score in scores.items()},
            "learning_rate": best,
            "run": f"{arm}-{best:g}",
            "seconds": sum(result["seconds"] for result in tried.values()),
        }
