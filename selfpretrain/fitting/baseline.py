"""The arm `tfidf`, or for entities `crf`: train and keep each cheap member, and report the best on validation."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.data.task import Split, TaskData
from selfpretrain.kinds.labels import Example
from selfpretrain.members.crf import Crf, train_crf
from selfpretrain.members.linear import Linear, text_rows
from selfpretrain.members.linear_training import Labelled, members_for, train_linear
from selfpretrain.members.stacking import CHOICES, TAGS, Stacking
from selfpretrain.prediction.blend import class_logits
from selfpretrain.recipe.merge import Recipe
from selfpretrain.runs.folder import FORMAT, RESULT, read_stored
from selfpretrain.scoring.scored_split import save_scored
from selfpretrain.storage import write_json

ROWS_A_PASS = 4096  # a linear model gives a row the same logits in any company


def labelled_rows(stacking: Stacking, examples: list[Example], balanced: bool) -> Labelled:
    rows, truth = text_rows(examples), stacking.truth(examples)
    if stacking.kind.head == CHOICES:  # it learns of each choice whether it is right
        return Labelled("multilabel", rows, truth, 1, balanced)
    return Labelled(stacking.kind.name, rows, truth, len(stacking.classes), balanced)


@dataclass
class Baseline:
    home: Path  # the fit's folder
    task: TaskData
    recipe: Recipe
    stacking: Stacking

    @property
    def name(self) -> str:
        return "crf" if self.stacking.kind.head == TAGS else "tfidf"

    @property
    def folder(self) -> Path:
        return self.home / self.name

    @cached_property
    def splits(self) -> dict[str, Split]:
        return {role: self.task.finetuning_rows(role, self.recipe) for role in self.task.splits}

    @property
    def metric(self) -> str:
        return self.stacking.kind.metric(self.task.metric)

    def fit_model(
        self, member: str, train: list[Example], validation: list[Example], deadline: float
    ) -> tuple[Crf | Linear, np.ndarray, dict[float, float]]:
        def score(logits: np.ndarray) -> float:
            return self.stacking.with_best_cut(logits, validation).scored(logits, validation).metrics[self.metric]

        if member == "crf":
            tags = self.stacking.split(self.stacking.truth(train), train)
            return train_crf(train, tags, len(self.task.classes), validation, score, deadline)
        labelled = labelled_rows(self.stacking, train, bool(self.recipe.finetune.class_weights))
        return train_linear(member, labelled, text_rows(validation), score, deadline)

    def train(self, member: str, deadline: float) -> None:
        started = time.monotonic()
        train, validation = (list(self.splits[role].examples()) for role in ("train", "validation"))
        model, logits, tried = self.fit_model(member, train, validation, deadline)
        model.save(self.folder / member)
        np.save(self.folder / member / "validation_logits.npy", logits)
        by_strength = {f"{strength:g}": value for strength, value in tried.items()}
        result = {"format": FORMAT, "validation": by_strength, "seconds": time.monotonic() - started}
        write_json(self.folder / member / RESULT, result)

    def members(self, deadline: float = float("inf")) -> Iterator[Path]:
        """Each member's folder, as soon as it is ready."""
        for member in ["crf"] if self.name == "crf" else members_for(self.task.kind):
            if not (self.folder / member / RESULT).is_file():
                self.train(member, deadline)
            yield self.folder / member

    def test_logits(self, member: str) -> np.ndarray:
        model = (Crf if member == "crf" else Linear).load(self.folder / member)
        return class_logits(model, self.splits["test"].examples(), ROWS_A_PASS)

    def arm(self) -> dict[str, Any]:
        if stored := read_stored(self.folder / RESULT):
            return dict(stored["arm"])
        results = {folder.name: read_stored(folder / RESULT) or {} for folder in self.members()}
        best = max(results, key=lambda member: max(results[member]["validation"].values()))
        logits = {member: self.test_logits(member) for member in results}
        for member, own in logits.items():
            np.save(self.folder / member / "test_logits.npy", own)
        on_validation = np.load(self.folder / best / "validation_logits.npy")
        decoder = self.stacking.with_best_cut(on_validation, list(self.splits["validation"].examples()))
        scored = decoder.scored(logits[best], list(self.splits["test"].examples()))
        save_scored(self.folder, "test", self.splits["test"].ids, scored)
        test = {name: value for name, value in scored.metrics.items() if name != "loss"}  # margins are not logits
        arm = {"score": test[self.metric], "test": test, "validation": results[best]["validation"], "member": best}
        arm |= {"run": self.folder.name, "seconds": sum(result["seconds"] for result in results.values())}
        write_json(self.folder / RESULT, {"format": FORMAT, "arm": arm})
        return arm
