"""What a Trainer hands to `compute_metrics`."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import EvalPrediction

from selfpretrain_runtime.encoding import IGNORE

LogitsAndLabels = tuple[list[np.ndarray], list[np.ndarray]]  # one array for each row, in input order


def stacked(rows: list[np.ndarray]) -> np.ndarray | None:
    """Return the rows as one array. Those of unequal length are padded with -100, as Trainer does."""
    if not rows:
        return None
    if rows[0].ndim == 0:
        return np.array(rows)
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=IGNORE).numpy()


class SplitPrediction(EvalPrediction):
    """An EvalPrediction that also has `task_metrics`: the metrics that the package computes for the task.

    `predictions` and `label_ids` have one row for each tokenized row, which for a long text is a window.
    They are collected only if they are read, as a language model's logits may not fit in memory.
    """

    inputs = losses = None

    def __init__(
        self, task_metrics: dict[str, float], collect: Callable[[], LogitsAndLabels], has_labels: bool
    ) -> None:
        self.task_metrics, self.collect, self.has_labels = task_metrics, collect, has_labels

    @cached_property
    def elements(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The logits and the labels. EvalPrediction unpacks into these."""
        logits, labels = self.collect()
        return stacked(logits), stacked(labels)

    @property
    def predictions(self) -> np.ndarray | None:
        return self.elements[0]

    @property
    def label_ids(self) -> np.ndarray | None:
        return self.elements[1]
