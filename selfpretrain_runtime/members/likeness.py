"""How alike the two sides of a pair are. Each matrix has all the first sides, and then all the second."""

from typing import Any

import numpy as np

BANDS = 5


def halves(matrix: Any) -> tuple[Any, Any]:
    pairs = matrix.shape[0] // 2
    return matrix[:pairs], matrix[pairs:]


def overlaps(weighted: Any) -> np.ndarray:
    """From rows of TF-IDF: the cosine, how much of each side the other covers, and the ratio of their sizes."""
    first, second = halves(weighted)
    cosine = np.asarray(first.multiply(second).sum(1))
    sides = ((first, second), (second, first))
    covered = np.hstack([np.asarray(own.power(2).multiply(other > 0).sum(1)) for own, other in sides])
    sizes = np.stack([first.getnnz(1), second.getnnz(1)], 1) + 1
    size_ratio = sizes.min(1, keepdims=True) / sizes.max(1, keepdims=True)
    return np.hstack([cosine, np.sqrt(cosine), covered, covered.min(1, keepdims=True), size_ratio]).astype(np.float32)


def leftovers(rarities: Any) -> np.ndarray:
    """What one side has and the other lacks, as a sum and as its rarest word; and what they share. Rarities are 0-1."""
    first, second = halves(rarities)
    alone = [own - own.multiply(other > 0) for own, other in ((first, second), (second, first))]
    sums = np.sort(np.hstack([np.asarray(own.sum(1)) for own in alone]))
    rarest = np.sort(np.hstack([own.max(1).toarray() for own in alone]))
    shared = np.asarray(first.multiply(second > 0).sum(1))
    return np.hstack([np.tanh(sums / [2, 4]), rarest, np.tanh(shared / 4)]).astype(np.float32)


def in_bands(values: np.ndarray) -> np.ndarray:
    """How near each value is to each of a few marks from 0 to 1, so that a linear model can follow a curve."""
    return np.hstack([np.maximum(0, 1 - abs(values * (BANDS - 1) - mark)) for mark in range(BANDS)])
