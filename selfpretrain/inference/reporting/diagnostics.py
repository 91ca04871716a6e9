"""What a score alone does not tell: its sampling error, and how far the probabilities can be trusted."""

import warnings
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from selfpretrain.data.splits import find_groups
from selfpretrain.data.task import TaskData
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.kind import Pairs
from selfpretrain.tasks.metrics.comparison import bootstrap
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.qa import compare_answer

BANDS = 10  # the bins of the calibration table
THRESHOLDS = (0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)  # the rows of the coverage table


def metrics_of(task: TaskData, scored: Scored) -> dict[str, float]:
    """Return the test metrics. For regression, add the RMSE and the MAE in the labels' own unit."""
    if task.kind != "regression":
        return scored.metrics
    errors = (scored.arrays["logits"][:, 0].astype(float) - scored.arrays["labels"])[scored.arrays["labelled"]]
    return scored.metrics | {"rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(np.abs(errors).mean())}


def confidence(task: TaskData, scored: Scored) -> np.ndarray:
    """Return the model's confidence in each test row."""
    decoder = KINDS[task.kind].decoder.of({"classes": task.classes, "cut": scored.arrays.get("cut")})
    return decoder.confidence(scored.arrays.get("logits", np.zeros(0)), scored.predictions)


def calibration(task: TaskData, scored: Scored) -> dict[str, Any] | None:
    """Return the reliability table: in each bin of stated probability, how often it came true.

    `error` is the expected calibration error (ECE). It is None for tasks without a probability for each class.
    """
    if task.kind != "classification" and task.kind != "multilabel":
        return None
    logits, truth = (scored.arrays[name][scored.arrays["labelled"]] for name in ("logits", "labels"))
    if task.kind == "multilabel":
        stated, right = expit(logits).ravel(), truth.ravel()
    else:
        stated, right = softmax(logits, 1).max(1), logits.argmax(1) == truth
    places, bands = np.minimum((stated * BANDS).astype(int), BANDS - 1), []
    for place in np.unique(places).tolist():
        inside = places == place
        means = {"stated": float(stated[inside].mean()), "right": float(right[inside].mean())}
        bands.append({"from": place / BANDS, "to": (place + 1) / BANDS, "count": int(inside.sum()), **means})
    return {
        "error": sum(band["count"] * abs(band["stated"] - band["right"]) for band in bands) / len(stated),
        "bands": bands,
    }


def rows_right(task: TaskData, pairs: Pairs) -> np.ndarray:
    """Return for each pair of a label and a prediction whether the two match exactly."""
    if mentions := KINDS[task.kind].mentions:
        return np.array([mentions(label) == mentions(predicted) for label, predicted in pairs])
    return np.array([compare_answer(predicted, label["text"])[0] for label, predicted in pairs], bool)  # for QA


def coverage(task: TaskData, scored: Scored, pairs: Pairs) -> list[dict[str, float]] | None:
    """Return for each `--min_probability` the share of rows that still get a prediction, and their accuracy."""
    if "probability" not in KINDS[task.kind].decoder.columns:
        return None
    confidences, right = confidence(task, scored)[task.splits["test"].marks["labelled"]], rows_right(task, pairs)
    kept = {threshold: confidences >= threshold for threshold in THRESHOLDS if (confidences >= threshold).any()}
    return [
        {
            "min_probability": threshold,
            "count": int(is_kept.sum()),
            "share": is_kept.mean().item(),
            "right": right[is_kept].mean().item(),
        }
        for threshold, is_kept in kept.items()
    ]


def labelled_pairs(task: TaskData, scored: Scored) -> Pairs:
    """Return the label and the prediction of each labelled test row, with labels spelt as the model's classes are."""

    def spelt(label: Any) -> Any:
        if task.kind == "multilabel" and isinstance(label, list):
            return list(map(spelt, label))
        return task.classes[task.class_ids[label]] if isinstance(label, str) and label in task.class_ids else label

    pairs = map(KINDS[task.kind].compared, task.splits["test"].examples(), scored.predictions)
    return [(spelt(label), predicted) for label, predicted in pairs if label is not None]


def resample(task: TaskData, metric: str, scored: dict[str, Scored]) -> dict[str, np.ndarray]:
    """Return each model's scores on the same bootstrap resamples of the test rows. Duplicates are drawn together."""
    marks = task.splits["test"].marks
    statistics = {
        name: KINDS[task.kind].statistic(metric, result.arrays, labelled_pairs(task, result))
        for name, result in scored.items()
    }
    with warnings.catch_warnings(action="ignore"):  # a small resample may hold one class only
        return bootstrap(statistics, find_groups(marks[marks["labelled"]]))
