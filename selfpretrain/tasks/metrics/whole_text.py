"""Targets and scores for tasks with one label, set of labels or number a text."""

from typing import Any

import numpy as np
from scipy.special import expit, log_softmax, logit
from scipy.stats import rankdata

from selfpretrain.config.scripts import TaskOrTasks
from selfpretrain.tasks.metrics.offline_metrics import Classification, MultiLabel, Regression
from selfpretrain.tasks.metrics.scored_split import LITTLE_SKILL, Scored
from selfpretrain_runtime.kinds.texts import EVEN_CUT

PROBLEM_TYPES: dict[TaskOrTasks, str] = {
    "classification": "single_label_classification",
    "multilabel": "multi_label_classification",
    "regression": "regression",
}


def targets(kind: TaskOrTasks, labels: list[Any], class_ids: dict[str, int], width: int) -> np.ndarray:
    """Labels as a head of this width is trained on them. A class that it lacks gets the id `width`."""
    if kind == "regression":
        return np.array([label or 0.0 for label in labels], np.float32)
    if kind == "classification":
        return np.array([class_ids.get(label, width) for label in labels], np.int64)
    ticks = np.zeros((len(labels), width + 1), np.float32)
    for row, names in enumerate(labels):
        ticks[row, [class_ids.get(name, width) for name in names or []]] = 1
    return ticks[:, :width]


def class_weights(kind: TaskOrTasks, truth: np.ndarray, width: int) -> np.ndarray:
    """Classification: every class weighs the same in all, and a row 1 on average. Multi-label: so do yes and no."""
    if kind == "multilabel":
        return (np.maximum(1, len(truth) - truth.sum(0)) / np.maximum(1, truth.sum(0))).astype(np.float32)
    counts = np.bincount(truth, minlength=width)
    return (len(truth) / np.count_nonzero(counts) / np.maximum(1, counts)).astype(np.float32)


def best_cut(logits: np.ndarray, truth: np.ndarray) -> float:
    """The probability above which a label is given: the middle of those whose micro-F1 is within luck of the best."""
    order = np.argsort(-logits.ravel(), kind="stable")
    scores, ticks = logits.ravel()[order].astype(float), truth.ravel()[order]
    if ticks.all() or not ticks.any():
        return EVEN_CUT
    f1 = 2 * ticks.cumsum(dtype=float)[:-1] / (np.arange(1, len(ticks)) + ticks.sum())  # of a cut after each score
    luck = np.sqrt(f1.max() * (1 - f1.max()) / ticks.sum())
    good = np.flatnonzero(f1 >= f1.max() - luck)
    return float(expit((scores[good[0]] + scores[good[-1] + 1]) / 2))


def past_cut(arrays: Any) -> np.ndarray:
    """A multi-label split's logits, moved so that those above 0 are of the labels that it gives."""
    return arrays["logits"] - logit(arrays.get("cut", EVEN_CUT))


def measure(kind: TaskOrTasks, logits: np.ndarray, truth: np.ndarray, cut: float = EVEN_CUT) -> dict[str, float]:
    logits = logits.astype(np.float64)
    if kind == "regression":
        return Regression.score(logits[:, 0], truth) | {"loss": float(np.mean((logits[:, 0] - truth) ** 2))}
    if kind == "multilabel":
        loss = np.mean(np.logaddexp(0, logits) - truth * logits)
        moved = logits - logit(cut)
        micro_f1 = 2 * truth[moved > 0].sum() / max(1, truth.sum() + (moved > 0).sum())
        return MultiLabel.score(expit(moved), truth.astype(np.int8)) | {
            "micro_f1": float(micro_f1),
            "loss": float(loss),
        }
    known = np.flatnonzero(truth < logits.shape[1])
    loss = -log_softmax(logits, 1)[known, truth[known]].sum() / max(1, len(known))
    return Classification.score(logits.argmax(1), truth) | {"loss": float(loss)}


def skill(kind: TaskOrTasks, logits: np.ndarray, truth: np.ndarray, metrics: dict[str, float]) -> float:
    """0 for guessing and 1 for no error. Unlike accuracy and micro-AUC, it gives nothing for knowing what is common."""
    if kind != "multilabel":
        return metrics["matthews" if kind == "classification" else "pearson"]
    # Each label's AUC from the ranks of its rows, weighted by their number.
    varied = truth.min(0) < truth.max(0)
    yes, rank_sums = truth[:, varied].sum(0, float), (rankdata(logits[:, varied], axis=0) * truth[:, varied]).sum(0)
    return float(2 * ((rank_sums - yes * (yes + 1) / 2) / (len(truth) - yes)).sum() / yes.sum() - 1)


def score_whole_text(
    kind: TaskOrTasks,
    logits: np.ndarray,
    labels: list[Any],
    class_ids: dict[str, int],
    cut: float = EVEN_CUT,
) -> Scored:
    truth = targets(kind, labels, class_ids, logits.shape[1])
    labelled = np.array([label is not None for label in labels])
    scored = Scored({}, [], {"logits": logits, "labels": truth, "labelled": labelled})
    if kind == "multilabel":
        scored.arrays["cut"] = np.array(cut)
    if labelled.any():
        scored.metrics = measure(kind, logits[labelled], truth[labelled], cut)
        answers = {"classification": logits.argmax(1), "multilabel": logits > logit(cut)}.get(kind, logits.round(3))
        if (truth[labelled] != truth[labelled][0]).any():
            scored.constant = bool((answers == answers[0]).all())
            scored.near_chance = skill(kind, logits[labelled], truth[labelled], scored.metrics) < LITTLE_SKILL
    return scored
