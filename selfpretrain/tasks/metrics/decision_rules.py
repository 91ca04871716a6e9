"""Tune, on validation, how a model's logits become its answers, for a metric that the likeliest answer does not serve.

The probabilities stay as they are. Only the choice among them moves.
"""

from typing import Any

import numpy as np
from scipy.special import logit, softmax

from selfpretrain.tasks.metrics.calibration import fit_scale
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.labels import Example
from selfpretrain.tasks.text_metrics import best_threshold, bootstrap_statistic, macro_f1, matthews

POWERS = (0, 0.25, 0.5, 0.75, 1)  # a class's probability is divided by its share of the rows, to one of these powers
THRESHOLDS = sorted(np.arange(0.05, 1, 0.05).round(2).tolist(), key=lambda value: abs(value - 0.5))  # ties go to 0.5


def score_of(metric: str, truth: np.ndarray, predicted: np.ndarray) -> float:
    """Return macro-F1 or Matthews' correlation. `truth` is [rows, classes], one-hot or a probability of each class."""
    is_predicted = predicted[:, None] == np.arange(truth.shape[1])
    counts = truth.sum(0), is_predicted.sum(0), (truth * is_predicted).sum(0)
    return macro_f1(*counts, every_class=False) if metric == "macro_f1" else matthews(*counts)


def tune_class_offsets(scorer: Scorer, logits: np.ndarray, examples: list[Example]) -> dict[str, Any]:
    """Choose how far to favour rare classes. The result is an offset for each logit, which may be on any scale."""
    if scorer.metric not in ("macro_f1", "matthews"):
        return {"class_offsets": None}
    scale, _ = fit_scale(logits, scorer.labels_to_fit(examples, balanced=False), with_offsets=False)
    probabilities = softmax(scale * logits.astype(float), 1)
    rarity = -np.log(probabilities.mean(0).clip(1 / len(logits))) / scale
    one_hot = scorer.truth(examples)[:, None] == np.arange(scorer.width)

    def merit(power: float) -> float:
        """A rare class has few rows, so its score is noisy. The score that the probabilities expect steadies it."""
        predicted = (logits + power * rarity).argmax(1)
        return score_of(scorer.metric, one_hot, predicted) + score_of(scorer.metric, probabilities, predicted)

    power = max(POWERS, key=merit)
    return {"class_offsets": (power * (rarity - rarity.min())).tolist() if power else None}


def tune_threshold(scorer: Scorer, logits: np.ndarray, examples: list[Example]) -> dict[str, Any]:
    """Choose a multi-label decoder's threshold, `cut`. For a metric that has none, such as AUC, it serves micro-F1."""
    truth = scorer.truth(examples)
    if scorer.metric not in ("macro_f1", "accuracy"):
        return {"cut": best_threshold(logits, truth)}

    def score_at(threshold: float) -> float:
        arrays = {"logits": logits - logit(threshold), "labels": truth, "labelled": np.ones(len(truth), bool)}
        return bootstrap_statistic("multilabel", scorer.metric, arrays)(np.arange(len(truth)))

    return {"cut": max(THRESHOLDS, key=score_at)}
