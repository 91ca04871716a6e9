"""Find the probability threshold for `--recall`, with a confidence bound for the luck of the validation rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from selfpretrain_runtime.errors import InputError
from selfpretrain_runtime.precision import SIGNIFICANCE, is_shown
from selfpretrain_runtime.system import System

KEY = "recall"  # in `System.trained`
MOST_THRESHOLDS = 60  # that are recorded for one class


@dataclass
class Catch:
    """A class that is predicted wherever its probability reaches a threshold."""

    column: int  # of the logits
    threshold: float


def record(probabilities: np.ndarray, is_member: np.ndarray, groups: list[int]) -> list[dict[str, Any]]:
    """Return for each class its number of `rows`, some thresholds, and how many of its rows each one `misses`.

    The first two arguments are [rows, classes]. Duplicates share a number in `groups`, and count once.
    """
    distinct = np.unique(groups, return_index=True)[1]
    records = []
    for of_class, members in zip(probabilities[distinct].T, is_member[distinct].T, strict=True):
        ranked = np.sort(of_class[members])
        # The thresholds lie closest among the lowest probabilities, as those decide a high recall.
        misses = np.unique((np.linspace(0, 1, MOST_THRESHOLDS, endpoint=False) ** 2 * len(ranked)).astype(int))
        misses = misses[: len(ranked)]
        records.append({"rows": len(ranked), "misses": misses.tolist(), "limits": ranked[misses].tolist()})
    return records


def parse(request: Any) -> tuple[str, float]:
    """Return the class and the recall of `CLASS=R`."""
    name, _, share = str(request).rpartition("=")
    try:
        if name and 0 < float(share) < 1:
            return name, float(share)
    except ValueError:
        pass
    raise InputError("--recall: write one class and a share between 0 and 1, as in --recall fraud=0.9.")


def promise(system: System, request: str) -> Catch:
    """Return the highest threshold that reaches a recall, or raise an InputError that says why none does."""
    (name, recall), classes = parse(request), system.decoder.classes
    by_lower_case = {known.lower(): known for known in classes} | dict(zip(classes, classes, strict=True))
    if not (known := by_lower_case.get(name) or by_lower_case.get(name.lower())):
        raise InputError(f"--recall: the model has no class {name}. It has {', '.join(classes[:20])}.")
    column = classes.index(known)
    as_trained = system.merges[column] if system.merges else [column]
    if not system.trained.get(KEY) or len(as_trained) > 1:
        raise InputError(
            f"--recall: this model has no record of validation rows of {name}. Train it again with labels."
        )
    stored = system.trained[KEY][as_trained[0]]
    for threshold, misses in reversed(list(zip(stored["limits"], stored["misses"], strict=True))):
        if is_shown(stored["rows"], misses, recall):
            return Catch(column, threshold)
    needed = math.ceil(math.log(SIGNIFICANCE) / math.log(recall))
    raise InputError(
        f"--recall: the model cannot promise {recall:g}. It was validated on {stored['rows']:,} rows of {name}, and "
        f"that takes {needed:,} or more. Train it with a larger --validation_size and --validation_rows."
    )
