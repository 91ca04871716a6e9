"""Cut held-out rows from the training rows. Repeated texts, near copies and rows of one group, stay on one side."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from selfpretrain.errors import InputError

DEFAULT_SHARE, DEFAULT_MOST = 0.1, 5000
SIDES = "sides.npz"  # in a fit's folder: by role, the hashes of its rows


def find_groups(marks: np.ndarray) -> np.ndarray:
    """Number the rows so that those which must stay together share a number."""
    groups = np.unique(marks["repeat"], return_inverse=True)[1]
    for name in ("copy", "group"):
        if (is_set := marks[name] != 0).any():
            others = len(marks) + np.unique(marks[name][is_set], return_inverse=True)[1]
            links = coo_array((np.ones(len(others)), (groups[is_set], others)), shape=(2 * len(marks),) * 2)
            groups = np.unique(connected_components(links, directed=False)[1][groups], return_inverse=True)[1]
    return groups


def rows_wanted(size: float | None, available: int, key: str) -> int:
    """`size` is a share below 1, or a number of rows."""
    if size is None:
        return min(DEFAULT_MOST, max(1, round(DEFAULT_SHARE * available))) if available > 1 else 0
    if size >= available:
        raise InputError(f"{key}: cannot hold out {size:,.0f} of {available:,} training rows. Lower --{key}.")
    return int(size) if size >= 1 or size == 0 else max(1, round(size * available))


def spread_order(strata: np.ndarray, random: np.random.Generator, rare_first: bool = False) -> np.ndarray:
    """A random order in which every prefix holds each stratum in proportion to its size.

    With `rare_first` each stratum has one member at the very start; otherwise it keeps one for the very end.
    """
    shuffled = random.permutation(len(strata))
    grouped = shuffled[np.argsort(strata[shuffled], kind="stable")]
    _, starts, counts = np.unique(strata[grouped], return_index=True, return_counts=True)
    rank, size = np.arange(len(strata)) - np.repeat(starts, counts), np.repeat(counts, counts)
    progress = (rank + random.random(len(strata))) / size
    if rare_first:
        progress[rank == 0] -= 1
    else:
        progress[rank == size - 1] += 1
    return grouped[np.argsort(progress, kind="stable")]


def cut(
    marks: np.ndarray, rows: np.ndarray, wanted: int, seed: list[int], stratify: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Split `rows` into those kept and about `wanted` held out. At least one group is always kept."""
    if not wanted:
        return rows, rows[:0]
    groups = find_groups(marks[rows])
    _, first, sizes = np.unique(groups, return_index=True, return_counts=True)
    strata = marks["stratum"][rows[first]] if stratify else np.zeros(len(first))
    order = spread_order(strata, np.random.default_rng(seed))
    # A text repeated thousands of times would fill the held-out split by itself.
    order = order[np.argsort(sizes[order] > max(wanted / 2, np.median(sizes)), kind="stable")]
    taken = min(int(np.searchsorted(np.cumsum(sizes[order]), wanted)) + 1, len(order) - 1)
    held = np.isin(groups, order[:taken])
    return rows[~held], rows[held]


def cut_as_before(
    marks: np.ndarray, rows: np.ndarray, wanted: dict[str, int], sides: dict[str, np.ndarray], seed: int, stratify: bool
) -> dict[str, np.ndarray]:
    """The rows of each role in `wanted`. A row stays on the side that it had, and only new ones are dealt out."""
    groups = find_groups(marks[rows])

    def were_in(role: str) -> np.ndarray:
        return np.isin(groups, groups[np.isin(marks["repeat"][rows], sides[role])])

    held, is_placed = {}, were_in("train")
    for role in wanted:
        held[role] = rows[were_in(role) & ~is_placed]
        is_placed |= were_in(role)

    # After a fit, new rows are dealt as all rows were. After a mere pretraining, they are all that can be held out.
    new = rows[~is_placed]
    share = len(new) / max(1, len(rows) if any(map(len, held.values())) else sum(wanted.values()))
    for number, role in enumerate(wanted):
        more = min(wanted[role] - len(held[role]), round(share * wanted[role]))
        new, dealt = cut(marks, new, max(0, more) * (len(new) > 1), [seed, number], stratify)
        held[role] = np.union1d(held[role], dealt)

    # Validation only chooses, so text that was pretrained on does less harm there than too few rows.
    lacking = wanted.get("validation", 0) // 2 - len(held.get("validation", ()))
    if lacking > 0:
        rest = np.setdiff1d(rows, np.concatenate(list(held.values())))
        held["validation"] = np.union1d(held["validation"], cut(marks, rest, lacking, [seed, 4], stratify)[1])
    return held
