"""How sure a test score is, and whether one model beats another: the paired bootstrap, and the paper's benefit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse, stats
from sklearn import metrics

from selfpretrain.config.scripts import Kind
from selfpretrain.tasks.metrics.whole_text import past_cut

RESAMPLES = 1000
EXACT_UP_TO, MOST_BANDS = 500_000, 100  # scores, and the bands into which more are sorted
Statistic = Callable[[np.ndarray], float]  # the metric over these rows, which may repeat


def benefit(ours: float, random: float, reference: float) -> float:
    """The share, in percent, of the reference's gain over random weights that `ours` also has."""
    return 100 * (ours - random) / (reference - random)


def micro_auc(logits: np.ndarray, truth: np.ndarray) -> Statistic:
    """The scores are sorted into bands once; a resample only changes how often each row counts.

    Each score of a true label is a band, as is each gap between two. Where there are too many, some are skipped, and
    the little that this costs on the whole sample is added back.
    """
    edges = np.unique(logits[truth > 0])
    step = -(-len(edges) // MOST_BANDS) if logits.size > EXACT_UP_TO else 1
    bands = sum(np.searchsorted(edges[:: max(1, step)], logits, side) for side in ("left", "right"))
    places = np.ravel(bands), np.repeat(np.arange(len(truth)), truth.shape[1])
    tallies = [sparse.csr_array((ticks.ravel().astype(float), places)) for ticks in (truth, 1 - truth)]
    for tally in tallies:
        tally.eliminate_zeros()

    def banded(rows: np.ndarray) -> float:
        yes, no = (tally @ np.bincount(rows, minlength=len(truth)) for tally in tallies)
        return float(yes @ (no.cumsum() - no / 2) / max(1, yes.sum() * no.sum()))

    lost = metrics.roc_auc_score(truth.ravel(), logits.ravel()) - banded(np.arange(len(truth))) if step > 1 else 0
    return lambda rows: banded(rows) + lost


def class_counts(truth: np.ndarray, answers: np.ndarray) -> Callable[[np.ndarray], list[np.ndarray]]:
    """For any rows, how often each class is true, is given, and is both."""
    if truth.ndim == 1:
        classes, ids = np.unique([truth, answers], return_inverse=True)
        true, given = (sparse.eye_array(len(classes), format="csr")[own] for own in ids.reshape(2, -1))
    else:
        true, given = sparse.csr_array(truth > 0).astype(float), sparse.csr_array(answers).astype(float)
    tallies = [own.T.tocsr() for own in (true, given, true * given)]
    return lambda rows: [tally @ np.bincount(rows, minlength=len(truth)) for tally in tallies]


def macro_f1(true: np.ndarray, given: np.ndarray, both: np.ndarray, every_class: bool) -> float:
    scores = 2 * both / np.maximum(1, true + given)
    return float(np.mean(scores if every_class else scores[true + given > 0]))


def matthews(true: np.ndarray, given: np.ndarray, both: np.ndarray) -> float:
    count = true.sum()
    spread = np.sqrt((count**2 - given @ given) * (count**2 - true @ true))
    return float((both.sum() * count - true @ given) / spread) if spread else 0.0


def whole_text_statistic(kind: Kind, metric: str, arrays: Any) -> Statistic:
    """From a run's saved logits. Rows are numbered among the labelled ones."""
    logits, truth = (arrays[name][arrays["labelled"]] for name in ("logits", "labels"))
    if metric == "micro_auc":
        return micro_auc(logits, truth)
    given = past_cut(arrays)[arrays["labelled"]] > 0
    answers = {"regression": logits[:, 0], "multilabel": given}.get(kind, logits.argmax(1))
    if metric == "accuracy":
        is_right = (truth == answers).reshape(len(truth), -1).all(1)
        return lambda rows: float(is_right[rows].mean())
    if metric in ("macro_f1", "matthews"):
        counts = class_counts(truth, answers)
        measure = partial(macro_f1, every_class=kind == "multilabel") if metric == "macro_f1" else matthews
        return lambda rows: measure(*counts(rows))
    ranked = stats.rankdata if metric == "spearman" else np.asarray
    return lambda rows: float(np.nan_to_num(np.corrcoef(ranked(truth[rows]), ranked(answers[rows]))[0, 1]))


def bootstrap(statistics: dict[str, Statistic], groups: np.ndarray) -> dict[str, np.ndarray]:
    """Every model is scored on the same resamples. Rows of one group are not independent, and are drawn together."""
    random, count = np.random.default_rng(0), groups.max() + 1
    scores: dict[str, list[float]] = {name: [] for name in statistics}
    for _ in range(RESAMPLES):
        rows = np.repeat(
            np.arange(len(groups)), np.bincount(random.integers(count, size=count), minlength=count)[groups]
        )
        for name, statistic in statistics.items():
            scores[name].append(statistic(rows))
    return {name: np.array(values) for name, values in scores.items()}


def interval(resampled: np.ndarray) -> list[float]:
    return np.quantile(resampled, [0.025, 0.975]).tolist()
