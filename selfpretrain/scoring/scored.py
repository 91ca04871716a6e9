"""What scoring a split yields, for every kind of task."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

# The first is the default for reporting and for early stopping.
METRICS = {
    "classification": ("accuracy", "macro_f1", "matthews", "loss"),
    "multilabel": ("micro_auc", "macro_f1", "accuracy", "loss"),
    "regression": ("pearson", "spearman", "loss"),
    "ner": ("f1", "precision", "recall"),
    "qa": ("f1", "exact_match"),
    "choice": ("accuracy", "loss"),
    "multitask": ("mean",),
}


@dataclass
class Scored:
    metrics: dict[str, float]  # empty for a split with no labels
    predictions: list[dict[str, Any]]  # one an example, in input order
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # logits, and labels where they are numbers
    constant: bool = False  # the model gave one answer to rows whose labels differ
    parts: dict[str, "Scored"] = field(default_factory=dict)  # by task, in a multitask run
