"""Run the arms of a comparison from one recipe. Every arm picks its own settings on the same validation rows."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfpretrain.data.task import TaskData
from selfpretrain.experiments.worker import Worker
from selfpretrain.recipe.merge import Recipe
from selfpretrain.storage import read_json, write_json
from selfpretrain.training.folder import RESULT
from selfpretrain.training.jobs import script_for

log = logging.getLogger(__name__)


@dataclass
class Arms:
    worker: Worker
    recipe: Recipe
    task: TaskData
    folder: Path

    def pretrain(self) -> dict[str, Any]:
        return self.worker.run(
            f"pretrain_{self.recipe.pretrain.objective}", self.recipe.file, "--output_dir", self.folder / "pretrain"
        )

    def finetune(self, arm: str, rates: list[float], *flags: object) -> dict[str, Any]:
        """Try each learning rate, and report the test score of the one that does best on validation."""
        script, tried = script_for(self.task.kind), {}
        assert script
        for rate in rates:
            log.info("== %s, learning rate %g", arm, rate)
            place = ("--output_dir", self.folder / f"{arm}-{rate:g}")
            tried[rate] = self.worker.run(script, self.recipe.file, *flags, "--learning_rate", rate, *place)
        scores = {rate: result["metrics"]["validation"][result["metric"]] for rate, result in tried.items()}
        best = max(scores, key=lambda rate: scores[rate])
        test = tried[best]["metrics"]["test"]
        return {"score": test[tried[best]["metric"]], "test": test, "validation": scores, "run": f"{arm}-{best:g}"}

    def tfidf(self, metric: str) -> dict[str, Any]:
        from selfpretrain.experiments.linear import tfidf_baseline
        from selfpretrain.training.results import save_scored

        folder = self.folder / "tfidf"
        if not (folder / RESULT).is_file():
            log.info("== TF-IDF")
            splits = {role: self.task.finetuning_rows(role, self.recipe) for role in self.task.splits}
            scored, tried = tfidf_baseline(self.task, splits, metric)
            folder.mkdir(parents=True, exist_ok=True)
            save_scored(folder, "test", splits["test"], scored)
            arm = {"score": scored.metrics[metric], "test": scored.metrics, "validation": tried, "run": "tfidf"}
            write_json(folder / RESULT, arm)
        return dict(read_json(folder / RESULT))

    def keep_as_model(self, arm: dict[str, Any]) -> None:
        skipped = shutil.ignore_patterns("checkpoint-*", ".lock")
        shutil.copytree(self.folder / arm["run"], self.folder / "model", ignore=skipped, dirs_exist_ok=True)
