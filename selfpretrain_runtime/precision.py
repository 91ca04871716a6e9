"""The probability from which answers reach a precision, with a bound for the luck of the validation rows."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from selfpretrain_runtime.errors import InputError

KEY = "precision"  # in what a model keeps of its training
MOST_LIMITS = 100
DOUBT = 0.025  # the chance that is left, at any one limit, for the true precision to be lower


@dataclass
class Promise:
    limit: float  # of probability
    share: float  # of validation's answers reach it


def design_effect(probabilities: np.ndarray, is_right: np.ndarray, groups: np.ndarray) -> float:
    """Return how many answers are worth one independent one. Three copies that err together are worth one."""
    surprises = is_right - probabilities
    return max(1.0, float(np.sum(np.bincount(groups, surprises) ** 2) / max(np.sum(surprises**2), 1e-12)))


def record(probabilities: np.ndarray, is_right: np.ndarray, groups: np.ndarray, rows: int) -> dict[str, Any]:
    """For each of some limits, rising, how many independent answers reach it, and how many of those are wrong.

    `groups` numbers each answer's row, and copies of a row have the same number.
    """
    effect = design_effect(probabilities, is_right, groups)
    steps = np.quantile(probabilities, np.arange(MOST_LIMITS) / MOST_LIMITS) if len(probabilities) else np.zeros(1)
    limits = np.unique(np.floor(steps * 1e6) / 1e6)
    reaching = [is_right[probabilities >= limit] for limit in limits]
    counts = {"answers": [round(len(own) / effect) for own in reaching]}
    counts["wrong"] = [round(np.sum(own == 0) / effect) for own in reaching]
    return {"rows": rows, "limits": limits.tolist(), **counts}


@functools.lru_cache(10 * MOST_LIMITS)
def is_shown(answers: int, wrong: int, precision: float) -> bool:
    """Whether so few wrong answers would be rare at that precision: the exact binomial test."""
    if not 0 < precision < 1 or wrong >= answers * (1 - precision):
        return precision == 0
    counts = np.arange(wrong + 1)
    ways = np.cumsum(np.log(np.r_[1, (answers - counts[:-1]) / counts[1:]]))
    log_chances = ways + counts * math.log(1 - precision) + (answers - counts) * math.log(precision)
    return bool(np.exp(log_chances).sum() <= DOUBT)


def shortfall(stored: dict[str, Any], precision: float) -> str:
    steps = [(answers, wrong) for answers, wrong in zip(stored["answers"], stored["wrong"], strict=True) if answers]
    for factor in np.geomspace(1.1, 1000, 60):
        if any(is_shown(int(factor * answers), round(factor * wrong), precision) for answers, wrong in steps):
            needed = math.ceil(factor * stored["rows"])
            return f"Its {stored['rows']:,} validation rows are too few. About {needed:,} like them would do"
    return "Even its surest answers on validation do not show it"


def promise(trained: dict[str, Any], precision: float) -> Promise:
    """The lowest limit that will do."""
    if not (stored := trained.get(KEY)):
        raise InputError(
            "--precision: this model has no record of its validation rows. Let `fit` finish or train it again, "
            "or pass --min_probability."
        )
    for limit, answers, wrong in zip(stored["limits"], stored["answers"], stored["wrong"], strict=True):
        if is_shown(answers, wrong, precision):
            return Promise(limit, answers / max(1, stored["answers"][0]))
    raise InputError(f"--precision: the model cannot promise {precision:g}. {shortfall(stored, precision)}.")
