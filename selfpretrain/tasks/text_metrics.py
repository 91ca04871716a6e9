"""Targets and metrics for the kinds in text.py: classification, multi-label classification and regression.

`kind` is one of those three, though it has the wider type of `TaskKind.name`, from which it usually comes.
`logits` has a row for each text, and `truth` is what `targets` returns for the same texts.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, log_softmax, logit
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from selfpretrain.config.scripts import TaskOrTasks
from selfpretrain.tasks.metrics.comparison import Statistic
from selfpretrain.tasks.metrics.scored_split import NEAR_CHANCE_SKILL, Scored
from selfpretrain_runtime.kinds.texts import EVEN_CUT

# The `problem_type` in a transformers config
PROBLEM_TYPES: dict[TaskOrTasks, str] = {
    "classification": "single_label_classification",
    "multilabel": "multi_label_classification",
    "regression": "regression",
}
MAX_EXACT_LOGITS = 500_000  # with more, the bootstrap approximates the AUC, to save time
MAX_AUC_EDGES = 100  # between the bins of that approximation

# --- Targets


def targets(kind: TaskOrTasks, labels: list[Any], class_ids: dict[str, int], width: int) -> np.ndarray:
    """Convert labels to what a head with `width` outputs is trained on: class ids, multi-hot rows or floats.

    A class that the head lacks gets the id `width`, and is left out of a multi-hot row. A label of None gets a
    placeholder, which the caller must mask.
    """
    if kind == "regression":
        return np.array([label or 0.0 for label in labels], np.float32)
    if kind == "classification":
        return np.array([class_ids.get(label, width) for label in labels], np.int64)
    multi_hot = np.zeros((len(labels), width + 1), np.float32)
    for row, names in enumerate(labels):
        multi_hot[row, [class_ids.get(name, width) for name in names or []]] = 1
    return multi_hot[:, :width]


def class_weights(kind: TaskOrTasks, truth: np.ndarray, width: int) -> np.ndarray:
    """Return a loss weight for each class, to balance the classes.

    For classification, all classes get the same total weight, and the mean weight of a row is 1. For multi-label, it is
    the `pos_weight` at which a label's positive rows weigh as much as its negative ones.
    """
    if kind == "multilabel":
        positives = truth.sum(0)
        return (np.maximum(1, len(truth) - positives) / np.maximum(1, positives)).astype(np.float32)
    counts = np.bincount(truth, minlength=width)
    return (len(truth) / np.count_nonzero(counts) / np.maximum(1, counts)).astype(np.float32)


# --- The multi-label threshold


def best_threshold(logits: np.ndarray, truth: np.ndarray) -> float:
    """Return the probability above which a label should be predicted.

    It is the middle of the thresholds whose micro-F1 is within one standard error of the best.
    """
    order = np.argsort(-logits.ravel(), kind="stable")
    ranked, is_true = logits.ravel()[order].astype(float), truth.ravel()[order]
    if is_true.all() or not is_true.any():
        return EVEN_CUT
    # f1[i] is the micro-F1 of a threshold between ranked[i] and ranked[i + 1].
    f1 = 2 * is_true.cumsum(dtype=float)[:-1] / (np.arange(1, len(is_true)) + is_true.sum())
    standard_error = np.sqrt(f1.max() * (1 - f1.max()) / is_true.sum())
    good = np.flatnonzero(f1 >= f1.max() - standard_error)
    return float(expit((ranked[good[0]] + ranked[good[-1] + 1]) / 2))


def threshold_margins(arrays: Any) -> np.ndarray:
    """Return how far each logit of `Scored.arrays` is above the threshold. Predicted labels have a positive margin."""
    return arrays["logits"] - logit(arrays.get("cut", EVEN_CUT))


# --- Scoring a split


def compute_metrics(
    kind: TaskOrTasks, logits: np.ndarray, truth: np.ndarray, threshold: float = EVEN_CUT, chosen: Any = None
) -> dict[str, float]:
    """Return the kind's metrics and its mean loss. Every row must have a label.

    `chosen` has each row's predicted class, if that need not be the likeliest.
    """
    # Importing Hugging Face's `evaluate` imports torch, and much of this module serves commands that need neither.
    from selfpretrain.tasks.metrics.offline_metrics import Classification, MultiLabel, Regression

    logits = logits.astype(np.float64)
    if kind == "regression":
        return Regression.score(logits[:, 0], truth) | {"loss": float(np.mean((logits[:, 0] - truth) ** 2))}
    if kind == "multilabel":
        loss = np.mean(np.logaddexp(0, logits) - truth * logits)
        margins = logits - logit(threshold)
        micro_f1 = 2 * truth[margins > 0].sum() / max(1, truth.sum() + (margins > 0).sum())
        metrics = MultiLabel.score(expit(margins), truth.astype(np.int8))
        return metrics | {"micro_f1": float(micro_f1), "loss": float(loss)}
    known = np.flatnonzero(truth < logits.shape[1])  # a class that the model lacks is an error, but has no loss
    loss = -log_softmax(logits, 1)[known, truth[known]].sum() / max(1, len(known))
    return Classification.score(logits.argmax(1) if chosen is None else chosen, truth) | {"loss": float(loss)}


def skill(kind: TaskOrTasks, logits: np.ndarray, truth: np.ndarray, metrics: dict[str, float]) -> float:
    """Return a score that is 0 for guessing and 1 for a perfect model.

    Unlike accuracy and micro-AUC, it gives no credit for knowing which classes are common.
    """
    if kind != "multilabel":
        return metrics["matthews" if kind == "classification" else "pearson"]
    # Each label's AUC follows from the ranks of its positive rows. The mean AUC is weighted by their number.
    varies = truth.min(0) < truth.max(0)
    positives = truth[:, varies].sum(0, float)
    rank_sums = (rankdata(logits[:, varies], axis=0) * truth[:, varies]).sum(0)
    weighted_aucs = (rank_sums - positives * (positives + 1) / 2) / (len(truth) - positives)
    return float(2 * weighted_aucs.sum() / positives.sum() - 1)


def score_texts(
    kind: TaskOrTasks,
    logits: np.ndarray,
    labels: list[Any],
    class_ids: dict[str, int],
    threshold: float = EVEN_CUT,
    chosen: Any = None,
) -> Scored:
    """Score a split on those of its rows whose label is not None. `Scorer` adds the predictions."""
    truth = targets(kind, labels, class_ids, logits.shape[1])
    labelled = np.array([label is not None for label in labels])
    scored = Scored({}, [], {"logits": logits, "labels": truth, "labelled": labelled})
    if kind == "multilabel":
        scored.arrays["cut"] = np.array(threshold)
    if chosen is not None:
        scored.arrays["chosen"], chosen = chosen, chosen[labelled]
    if not labelled.any():
        return scored
    scored.metrics = compute_metrics(kind, logits[labelled], truth[labelled], threshold, chosen)
    if (truth[labelled] != truth[labelled][0]).any():  # neither check means anything if all labels are alike
        by_kind = {"classification": logits.argmax(1), "multilabel": logits > logit(threshold)}
        predicted = by_kind.get(kind, logits.round(3))  # a regression's, without negligible differences
        scored.constant = bool((predicted == predicted[0]).all())
        scored.near_chance = skill(kind, logits[labelled], truth[labelled], scored.metrics) < NEAR_CHANCE_SKILL
    return scored


# --- The same metrics for the bootstrap, which computes each a thousand times. Hugging Face's `evaluate` is too slow.


def bootstrap_statistic(kind: TaskOrTasks, metric: str, arrays: Any) -> Statistic:
    """Return a metric of `Scored.arrays` as a function of row numbers, which count only the labelled rows.

    `metric` is one of the kind's `metrics`, but never `loss`, which `data.metric` does not accept.
    """
    labelled = arrays["labelled"]
    logits, truth = arrays["logits"][labelled], arrays["labels"][labelled]
    if metric == "micro_auc":
        return micro_auc(logits, truth)
    if kind == "multilabel":
        predicted = threshold_margins(arrays)[labelled] > 0
    elif "chosen" in arrays:
        predicted = arrays["chosen"][labelled]
    else:
        predicted = logits[:, 0] if kind == "regression" else logits.argmax(1)
    if metric == "accuracy":
        is_right = (truth == predicted).reshape(len(truth), -1).all(1)
        return lambda rows: float(is_right[rows].mean())
    if metric in ("macro_f1", "matthews"):
        counts = class_counts(truth, predicted)
        from_counts = partial(macro_f1, every_class=kind == "multilabel") if metric == "macro_f1" else matthews
        return lambda rows: from_counts(*counts(rows))
    transform = rankdata if metric == "spearman" else np.asarray  # the only other metric left is "pearson"
    return lambda rows: float(np.nan_to_num(np.corrcoef(transform(truth[rows]), transform(predicted[rows]))[0, 1]))


def micro_auc(logits: np.ndarray, truth: np.ndarray) -> Statistic:
    """Return the micro-AUC as a function of row numbers.

    The logits are sorted into bins once, so a resample only changes how often each row counts. Each logit of a true
    label has a bin, and so has each gap between two of them, which is exact. For a large split most of those edges are
    skipped, and the small error that this makes on the whole split is corrected in every resample.
    """
    edges = np.unique(logits[truth > 0])
    step = -(-len(edges) // MAX_AUC_EDGES) if logits.size > MAX_EXACT_LOGITS else 1  # rounded up
    # The sum is 2i + 1 for a logit that equals edge i, and 2i for one in the gap below that edge.
    bins = sum(np.searchsorted(edges[:: max(1, step)], logits, side) for side in ("left", "right"))
    bin_and_row = np.ravel(bins), np.repeat(np.arange(len(truth)), truth.shape[1])
    # Two [bins, rows] matrices, which count each row's positive and negative labels in each bin
    counts = [sparse.csr_array((mask.ravel().astype(float), bin_and_row)) for mask in (truth, 1 - truth)]
    for matrix in counts:
        matrix.eliminate_zeros()

    def binned_auc(rows: np.ndarray) -> float:
        positives, negatives = (matrix @ np.bincount(rows, minlength=len(truth)) for matrix in counts)
        return float(positives @ (negatives.cumsum() - negatives / 2) / max(1, positives.sum() * negatives.sum()))

    correction = roc_auc_score(truth.ravel(), logits.ravel()) - binned_auc(np.arange(len(truth))) if step > 1 else 0
    return lambda rows: binned_auc(rows) + correction


def class_counts(truth: np.ndarray, predicted: np.ndarray) -> Callable[[np.ndarray], list[np.ndarray]]:
    """Return a function that counts, over some rows, how often each class is true, is predicted, and is both."""
    if truth.ndim == 1:
        classes, ids = np.unique([truth, predicted], return_inverse=True)
        is_true, is_predicted = (sparse.eye_array(len(classes), format="csr")[side] for side in ids.reshape(2, -1))
    else:
        is_true, is_predicted = sparse.csr_array(truth > 0).astype(float), sparse.csr_array(predicted).astype(float)
    by_class = [matrix.T.tocsr() for matrix in (is_true, is_predicted, is_true * is_predicted)]
    return lambda rows: [matrix @ np.bincount(rows, minlength=len(truth)) for matrix in by_class]


def macro_f1(true: np.ndarray, predicted: np.ndarray, both: np.ndarray, every_class: bool) -> float:
    """Return the mean F1 from `class_counts`. With `every_class`, a class that never occurs counts too, as 0."""
    scores = 2 * both / np.maximum(1, true + predicted)
    return float(np.mean(scores if every_class else scores[true + predicted > 0]))


def matthews(true: np.ndarray, predicted: np.ndarray, both: np.ndarray) -> float:
    """Return Matthews' correlation from `class_counts`."""
    count = true.sum()
    spread = np.sqrt((count**2 - predicted @ predicted) * (count**2 - true @ true))
    return float((both.sum() * count - true @ predicted) / spread) if spread else 0.0
