"""Features of how alike the two sides of a pair are. In each matrix, first and second sides alternate by row."""

import numpy as np

from selfpretrain_runtime.members.entries import Entries

BANDS = 5  # evenly spaced knots, from 0 to 1


def halves(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the first sides, and those of the second sides."""
    return matrix[0::2], matrix[1::2]


def on_other_side(entries: Entries) -> np.ndarray:
    """Return for each cell the value that its column has on the pair's other side.

    Cells are sorted by column and then by row, so the two adjoin.
    """
    pairs, other = entries.rows // 2, np.zeros_like(entries.values)
    firsts = np.flatnonzero((entries.columns[:-1] == entries.columns[1:]) & (pairs[:-1] == pairs[1:]))
    other[firsts], other[firsts + 1] = entries.values[firsts + 1], entries.values[firsts]
    return other


def overlaps(weighted: Entries) -> np.ndarray:
    """Return, from rows of TF-IDF: the cosine, how much of each side the other covers, and their ratio of sizes."""
    values, other = weighted.values, on_other_side(weighted)
    cosine = weighted.sums(values * other).reshape(-1, 2)[:, :1]
    covered = weighted.sums(values**2 * (other > 0)).reshape(-1, 2)
    sizes = weighted.sums(values > 0).reshape(-1, 2) + 1
    size_ratio = sizes.min(1, keepdims=True) / sizes.max(1, keepdims=True)
    return np.hstack([cosine, np.sqrt(cosine), covered, covered.min(1, keepdims=True), size_ratio]).astype(np.float32)


def leftovers(rarities: Entries) -> np.ndarray:
    """Return five columns a pair, from its words' rarities, which are from 0 to 1. `tanh` keeps sums in that range.

    Two are the sums over the words that only one side has, the smaller first. Two are the rarest such word of each
    side, in the same way. The last is the sum over the shared words.
    """
    is_shared = on_other_side(rarities) > 0
    alone, rarest = rarities.values * ~is_shared, np.zeros(rarities.height)
    np.maximum.at(rarest, rarities.rows, alone)
    sums = np.sort(rarities.sums(alone).reshape(-1, 2))
    shared = rarities.sums(rarities.values * is_shared).reshape(-1, 2)[:, :1]
    return np.hstack([np.tanh(sums / [2, 4]), np.sort(rarest.reshape(-1, 2)), np.tanh(shared / 4)]).astype(np.float32)


def by_pair(sides: Entries) -> list[Entries]:
    """Return four matrices with one row a pair: its first side, its second, what they share, and how they differ."""
    values, other, is_first = sides.values, on_other_side(sides), sides.rows % 2 == 0
    pairs = Entries(sides.rows // 2, sides.columns, values / 2, sides.height // 2, sides.width)
    shared = pairs.holding(np.minimum(values, other)).where(is_first & (other > 0))
    differing = pairs.holding(abs(values - other) / 2).where((is_first | (other == 0)) & (values != other))
    return [pairs.where(is_first), pairs.where(~is_first), shared, differing]


def in_bands(values: np.ndarray) -> np.ndarray:
    """Expand values from 0 to 1 in a piecewise linear basis, so that a linear model can follow a curve."""
    return np.hstack([np.maximum(0, 1 - abs(values * (BANDS - 1) - knot)) for knot in range(BANDS)])
