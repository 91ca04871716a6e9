"""Run the arms of a comparison from one recipe. Every arm picks its own settings on the same validation rows."""

import logging
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfpretrain.data.task import TaskData
from selfpretrain.experiments.worker import Worker
from selfpretrain.recipe.merge import Recipe
from selfpretrain.storage import write_json
from selfpretrain.training.folder import FORMAT, RESULT, read_stored
from selfpretrain.training.jobs import script_for

log = logging.getLogger(__name__)

PUBLISHED_RATES = [2e-5, 5e-5]  # the ends of the range that Devlin et al. (2019) search


@dataclass
class Arms:
    worker: Worker
    recipe: Recipe
    task: TaskData
    folder: Path

    def pretrain(self) -> None:
        log.info("== Pretraining")
        script = f"pretrain_{self.recipe.pretrain.objective}"
        self.worker.run(script, self.recipe.file, "--output_dir", self.folder / "pretrain")

    def finetune(self, arm: str, *flags: object, rates: list[float] | None = None) -> dict[str, Any]:
        """Try each learning rate, and report the test score of the one that does best on validation."""
        settings, tried = self.recipe.finetune, {}
        for rate in rates or settings.learning_rates or [settings.trainer["learning_rate"]]:
            log.info("== Finetuning: %s, learning rate %g", arm, rate)
            own = ("--learning_rate", rate, "--output_dir", self.folder / f"{arm}-{rate:g}")
            tried[rate] = self.worker.run(str(script_for(self.task.kind)), self.recipe.file, *flags, *own)
            log.info(
                "validation %s %.4f", tried[rate]["metric"], tried[rate]["metrics"]["validation"][tried[rate]["metric"]]
            )
        scores = {rate: result["metrics"]["validation"][result["metric"]] for rate, result in tried.items()}
        best = max(scores, key=lambda rate: scores[rate])
        return {
            "score": tried[best]["metrics"]["test"][tried[best]["metric"]],
            "test": tried[best]["metrics"]["test"],
            "validation": {f"{rate:g}": score for rate, score in scores.items()},
            "learning_rate": best,
            "run": f"{arm}-{best:g}",
            "seconds": sum(result["seconds"] for result in tried.values()),
        }

    def off_the_shelf(self, name: str) -> dict[str, Any]:
        flags = ("--model_name_or_path", name, "--optim", "adamw_torch_fused", "--attention_dropout", "null")
        arm = "against-" + re.sub(r"\W+", "-", name).strip("-")[-40:]
        return self.finetune(arm, *flags, rates=PUBLISHED_RATES) | {"name": name}

    def tfidf(self, seconds: float | None) -> dict[str, Any]:
        folder = self.folder / "tfidf"
        if stored := read_stored(folder / RESULT):
            return dict(stored["arm"])
        log.info("== TF-IDF")
        from selfpretrain.experiments.linear import tfidf_baseline
        from selfpretrain.scoring.scored import reported_metric, save_scored

        started, metric = time.monotonic(), reported_metric(self.task.kind, self.task.metric)
        splits = {role: self.task.finetuning_rows(role, self.recipe) for role in self.task.splits}
        deadline = started + (seconds or float("inf"))
        scored, tried = tfidf_baseline(self.task, splits, metric, bool(self.recipe.finetune.class_weights), deadline)
        folder.mkdir(exist_ok=True)
        save_scored(folder, "test", splits["test"].ids, scored)
        test = {name: value for name, value in scored.metrics.items() if name != "loss"}  # margins are not logits
        validation = {f"{strength:g}": score for strength, score in tried.items()}
        arm = {
            "score": test[metric],
            "test": test,
            "validation": validation,
            "run": "tfidf",
            "seconds": time.monotonic() - started,
        }
        write_json(folder / RESULT, {"format": FORMAT, "arm": arm})
        return arm
