"""The `tfidf` arm: train each linear member, keep it in the arm's folder, and report the best on validation."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.data.task import Split, TaskData
from selfpretrain.fitting.best import class_logits, scored_rows
from selfpretrain.fitting.linear import Labelled, members_for, train_linear
from selfpretrain.kinds import KINDS
from selfpretrain.prediction.linear import Linear
from selfpretrain.recipe.merge import Recipe
from selfpretrain.runs.folder import FORMAT, RESULT, read_stored
from selfpretrain.scoring.scored_split import save_scored
from selfpretrain.scoring.whole_text import targets
from selfpretrain.storage import write_json

ROWS_A_PASS = 4096  # a linear model gives a row the same logits in any company


@dataclass
class Baseline:
    folder: Path
    task: TaskData
    recipe: Recipe

    @cached_property
    def splits(self) -> dict[str, Split]:
        return {role: self.task.finetuning_rows(role, self.recipe) for role in self.task.splits}

    @property
    def metric(self) -> str:
        return KINDS[self.task.kind].metric(self.task.metric)

    def train(self, member: str, deadline: float) -> None:
        task, started, width = self.task, time.monotonic(), len(self.task.classes)
        train, validation = ([row["text"] for row in self.splits[role].examples()] for role in ("train", "validation"))
        truth = targets(task.kind, self.splits["train"].labels, task.class_ids, width)
        labelled = Labelled(task.kind, train, truth, width, bool(self.recipe.finetune.class_weights))

        def score(logits: np.ndarray) -> float:
            return scored_rows(task, self.splits["validation"], logits).metrics[self.metric]

        model, logits, tried = train_linear(member, labelled, validation, score, deadline)
        model.save(self.folder / member)
        np.save(self.folder / member / "validation_logits.npy", logits)
        by_strength = {f"{strength:g}": value for strength, value in tried.items()}
        result = {"format": FORMAT, "validation": by_strength, "seconds": time.monotonic() - started}
        write_json(self.folder / member / RESULT, result)

    def members(self, deadline: float = float("inf")) -> Iterator[Path]:
        """Each member's folder, as soon as it is ready."""
        for member in members_for(self.task.kind):
            if not (self.folder / member / RESULT).is_file():
                self.train(member, deadline)
            yield self.folder / member

    def test_logits(self, member: str) -> np.ndarray:
        return class_logits(Linear.load(self.folder / member), self.splits["test"].examples(), ROWS_A_PASS)

    def arm(self) -> dict[str, Any]:
        if stored := read_stored(self.folder / RESULT):
            return dict(stored["arm"])
        results = {folder.name: read_stored(folder / RESULT) or {} for folder in self.members()}
        best = max(results, key=lambda member: max(results[member]["validation"].values()))
        logits = {member: self.test_logits(member) for member in results}
        for member, own in logits.items():
            np.save(self.folder / member / "test_logits.npy", own)
        scored = scored_rows(self.task, self.splits["test"], logits[best])
        save_scored(self.folder, "test", self.splits["test"].ids, scored)
        test = {name: value for name, value in scored.metrics.items() if name != "loss"}  # margins are not logits
        arm = {"score": test[self.metric], "test": test, "validation": results[best]["validation"], "member": best}
        arm |= {"run": self.folder.name, "seconds": sum(result["seconds"] for result in results.values())}
        write_json(self.folder / RESULT, {"format": FORMAT, "arm": arm})
        return arm
