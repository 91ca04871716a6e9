"""Find the probability threshold for `--precision`, with a confidence bound for the luck of the validation rows."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from selfpretrain_runtime.errors import InputError

KEY = "precision"  # in `System.trained`
MOST_THRESHOLDS = 100  # that are recorded
SIGNIFICANCE = 0.025  # the probability, at any one threshold, that the true precision is lower than promised


@dataclass
class Promise:
    """A threshold from which answers reach the precision that was asked for."""

    threshold: float  # the least probability of an answer that is given
    share: float  # of the answers on validation that reach it


def design_effect(probabilities: np.ndarray, is_right: np.ndarray, groups: np.ndarray) -> float:
    """Return how many answers are worth one independent one. Three copies that err together are worth one."""
    residuals = is_right - probabilities
    return max(1.0, float(np.sum(np.bincount(groups, residuals) ** 2) / max(np.sum(residuals**2), 1e-12)))


def record(probabilities: np.ndarray, is_right: np.ndarray, groups: np.ndarray, rows: int) -> dict[str, Any]:
    """Return the record to store: for each threshold, how many answers reach it, and how many of those are wrong.

    Both counts are of independent answers. `groups` numbers each answer's row, and duplicates have the same number.
    `rows` counts the validation rows. The thresholds are stored as `limits`, in ascending order.
    """
    effect = design_effect(probabilities, is_right, groups)
    quantiles = (
        np.quantile(probabilities, np.arange(MOST_THRESHOLDS) / MOST_THRESHOLDS) if len(probabilities) else np.zeros(1)
    )
    thresholds = np.unique(np.floor(quantiles * 1e6) / 1e6)  # rounded down, so that every answer reaches the first
    reaching = [is_right[probabilities >= threshold] for threshold in thresholds]
    counts = {"answers": [round(len(answers) / effect) for answers in reaching]}
    counts["wrong"] = [round(np.sum(answers == 0) / effect) for answers in reaching]
    return {"rows": rows, "limits": thresholds.tolist(), **counts}


@functools.lru_cache(10 * MOST_THRESHOLDS)
def is_shown(answers: int, wrong: int, precision: float) -> bool:
    """Return whether these counts prove the precision, by a one-sided exact binomial test."""
    if not 0 < precision < 1 or wrong >= answers * (1 - precision):
        return precision == 0
    counts = np.arange(wrong + 1)
    log_binomials = np.cumsum(np.log(np.r_[1, (answers - counts[:-1]) / counts[1:]]))
    log_probabilities = log_binomials + counts * math.log(1 - precision) + (answers - counts) * math.log(precision)
    return bool(np.exp(log_probabilities).sum() <= SIGNIFICANCE)


def shortfall(stored: dict[str, Any], precision: float) -> str:
    """Return a sentence on why the record proves no such precision, and how many validation rows would."""
    counts = [(answers, wrong) for answers, wrong in zip(stored["answers"], stored["wrong"], strict=True) if answers]
    for factor in np.geomspace(1.1, 1000, 60):  # try so many times the rows, with the same share of errors
        if any(is_shown(int(factor * answers), round(factor * wrong), precision) for answers, wrong in counts):
            needed = math.ceil(factor * stored["rows"])
            return f"Its {stored['rows']:,} validation rows are too few. About {needed:,} like them would do"
    return "Even its surest answers on validation do not show it"


def promise(trained: dict[str, Any], precision: float) -> Promise:
    """Return the lowest threshold that reaches a precision, or raise an InputError that says why none does."""
    if not (stored := trained.get(KEY)):
        raise InputError(
            "--precision: this model has no record of its validation rows. Let `fit` finish or train it again, "
            "or pass --min_probability."
        )
    for threshold, answers, wrong in zip(stored["limits"], stored["answers"], stored["wrong"], strict=True):
        if is_shown(answers, wrong, precision):
            return Promise(threshold, answers / max(1, stored["answers"][0]))
    raise InputError(f"--precision: the model cannot promise {precision:g}. {shortfall(stored, precision)}.")
