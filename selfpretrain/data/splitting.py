"""Cut validation and test splits from the training rows, and guard them against leaks.

Rows that must stay together form a group, which goes whole into one split: duplicates, near copies, questions on one
passage, and rows with the same `--group` value. Held-out text is also removed from the unlabelled text.
A seed such as `[split_seed, 3]` gives one draw a random stream of its own.
"""

import logging
import zipfile

import numpy as np

from selfpretrain.config.schema import Data
from selfpretrain.data.copies import feature_hashes
from selfpretrain.data.pieces import MANY_COPIES, group_with_wholes
from selfpretrain.data.sources import TEST_SPLITS
from selfpretrain.data.splits import Split, find_groups, learnt_hashes, row_hashes_of, stratified_order
from selfpretrain.data.store import NO_TEXT, Stored
from selfpretrain.errors import InputError

log = logging.getLogger(__name__)

DEFAULT_SHARE, DEFAULT_MOST_ROWS = 0.1, 5000  # the size of the validation split, where the recipe gives none
SIDES = "sides.npz"  # a file in a fit's folder, with the hashes of each split's rows

Sides = dict[str, np.ndarray]  # the content of that file, by split


def cut_splits(stored: dict[str, Stored], options: Data) -> tuple[dict[str, Split], list[Split]]:
    """Return the splits by name, and the training rows that have no label.

    A split that has a source of its own is kept. Validation is otherwise cut from the training rows, and so is a test
    split if `test_size` asks for one.
    """
    splits = {name: Split.whole(part) for name, part in stored.items() if name != "unlabeled"}
    if "train" not in stored:
        return splits, []
    train, sides, stratify = stored["train"], read_sides(options), bool(options.stratify)
    if options.group_pieces:
        group_with_wholes(train)
    if options.unseen_only:
        leave_out_duplicates(splits, sides)
    if options.unseen_only and options.group_near_copies:
        leave_out_near_copies(splits)

    # Only labelled rows are split, unless the file has no labels at all.
    has_label = train.marks["labelled"] if train.marks["labelled"].any() else np.ones(len(train.marks), bool)
    rows = np.setdiff1d(np.flatnonzero(has_label), np.array(train.reading.overruled, int))
    sizes = {"test": options.test_size, "validation": options.validation_size}
    to_cut = [name for name in sizes if name not in splits and (sizes[name] is not None or name == "validation")]
    wanted = {name: rows_wanted(sizes[name], len(rows), f"{name}_size") for name in to_cut}
    if options.time_column_name:
        rows, latest = hold_out_latest(Split(train, rows), wanted, sides)
        splits, to_cut = splits | latest, []
    as_before = (
        hold_out_as_before(train.marks, rows, wanted, sides, options.split_seed, stratify) if sides and to_cut else {}
    )
    for name in to_cut:
        seed = [options.split_seed, list(sizes).index(name)]
        held = as_before[name] if sides else hold_out(train.marks, rows, wanted[name], seed, stratify)[1]
        rows, splits[name] = np.setdiff1d(rows, held), Split(train, held)
    if options.half:  # for Table 3 of the paper, which pretrains on one half and finetunes on the same or the other
        half_a, half_b = hold_out(train.marks, rows, len(rows) // 2, [options.split_seed, 3], stratify)
        rows = half_b if options.half == "b" else half_a
    splits["train"] = Split(train, rows)
    ordered = {name: splits[name] for name in ("train", "validation", *TEST_SPLITS) if len(splits.get(name, ()))}
    return ordered, [Split(train, np.flatnonzero(~has_label))]


def read_sides(options: Data) -> Sides:
    """Return the hashes of each split of the earlier fit that `sides_file` names, if it names one."""
    try:
        return dict(np.load(options.sides_file)) if options.sides_file else {}
    except (OSError, ValueError, zipfile.BadZipFile):
        raise InputError(f"sides_file: {options.sides_file} is missing, or is not a fit's {SIDES}.") from None


def rows_wanted(size: float | None, available: int, key: str) -> int:
    """Return how many rows to hold out. `size` is a share below 1, or a number of rows, or None for the default."""
    if size is None:
        return min(DEFAULT_MOST_ROWS, max(1, round(DEFAULT_SHARE * available))) if available > 1 else 0
    if size >= available:
        raise InputError(f"{key}: cannot hold out {size:,.0f} of {available:,} training rows. Lower --{key}.")
    return int(size) if size >= 1 or size == 0 else max(1, round(size * available))


def hold_out(
    marks: np.ndarray, rows: np.ndarray, wanted: int, seed: list[int], stratify: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Divide `rows` into those kept and about `wanted` held out, by whole groups. At least one group is kept."""
    if not wanted:
        return rows, rows[:0]
    groups = find_groups(marks[rows])
    _, first, sizes = np.unique(groups, return_index=True, return_counts=True)
    strata = marks["stratum"][rows[first]] if stratify else np.zeros(len(first))
    order = stratified_order(strata, np.random.default_rng(seed))
    # Very large groups go last: a text that is repeated thousands of times would fill the held-out split by itself.
    order = order[np.argsort(sizes[order] > max(wanted / 2, np.median(sizes)), kind="stable")]
    taken = min(int(np.searchsorted(np.cumsum(sizes[order]), wanted)) + 1, len(order) - 1)
    held = np.isin(groups, order[:taken])
    return rows[~held], rows[held]


def hold_out_latest(labelled: Split, wanted: dict[str, int], sides: Sides) -> tuple[np.ndarray, dict[str, Split]]:
    """Return the rows to train on, and each split in `wanted`, the first of which gets the latest rows.

    Rows of one time stay together. A held-out row that is in the group of an earlier row is left out, and so is a test
    row that the earlier fit in `sides` was trained on.
    """
    marks = labelled.marks
    if labelled.side_layout:  # a near copy must agree in its features too
        marks["copy"] ^= feature_hashes(labelled.stored, labelled.rows) * (marks["copy"] != 0)
    times, groups = marks["time"], find_groups(marks)
    is_earlier, held = np.ones(len(times), bool), {}
    for name in filter(wanted.__getitem__, wanted):
        distinct, counts = np.unique(times[is_earlier], return_counts=True)
        if len(distinct) < 2:
            raise InputError(f"--time: {labelled.source} has too few different times to hold out a {name} split.")
        rows_from = counts[::-1].cumsum()[::-1]  # how many rows have each time or a later one
        start = distinct[1 + abs(rows_from[1:] - wanted[name]).argmin()]
        is_held, is_earlier = is_earlier & (times >= start), times < start
        is_new = ~np.isin(groups, groups[is_earlier])
        if name == "test" and sides:
            is_new &= ~labelled.is_among(sides["train"])
        held[name] = labelled.where(is_held & is_new)
    return labelled.rows[is_earlier], held


def hold_out_as_before(
    marks: np.ndarray, rows: np.ndarray, wanted: dict[str, int], sides: Sides, seed: int, stratify: bool
) -> dict[str, np.ndarray]:
    """Return the rows of each split in `wanted`. A row stays in its split of `sides`, and only new rows are drawn."""
    groups = find_groups(marks[rows])

    def was_in(name: str) -> np.ndarray:
        by_text = np.isin(marks["plain"][rows], sides[name]) & (marks["plain"][rows] != NO_TEXT)
        return np.isin(groups, groups[by_text | np.isin(marks["repeat"][rows], sides[name])])

    held, is_placed = {}, was_in("train")
    for name in wanted:
        held[name] = rows[was_in(name) & ~is_placed]
        is_placed |= was_in(name)

    # After a fit, the new rows are divided in the same shares as all rows were. A pretraining run alone holds nothing
    # out, so after that the new rows have to fill the held-out splits.
    new = rows[~is_placed]
    has_held_rows = any(map(len, held.values()))
    share = len(new) / max(1, len(rows) if has_held_rows else sum(wanted.values()))
    for number, name in enumerate(wanted):
        more = min(wanted[name] - len(held[name]), round(share * wanted[name])) if len(new) > 1 else 0
        new, drawn = hold_out(marks, new, max(0, more), [seed, number], stratify)
        held[name] = np.union1d(held[name], drawn)

    # Validation only chooses among models, so text that was pretrained on does less harm there than too few rows.
    lacking = wanted.get("validation", 0) // 2 - len(held.get("validation", ()))
    if lacking > 0:
        rest = np.setdiff1d(rows, np.concatenate(list(held.values())))
        held["validation"] = np.union1d(held["validation"], hold_out(marks, rest, lacking, [seed, 4], stratify)[1])
    return held


def leave_out_duplicates(splits: dict[str, Split], sides: Sides) -> None:
    """Remove the duplicates of training rows from supplied splits, as those would only measure a model's memory.

    The test split also loses the training rows of the earlier fit in `sides`, and validation its duplicates of test
    rows. If validation has no rows left, it is removed from `splits`.
    """
    trained = row_hashes_of([splits["train"].where(splits["train"].marks["labelled"])])
    if test := splits.get("test"):
        splits["test"] = test.where(~test.is_among(np.union1d(trained, sides.get("train", trained))))
        if not splits["test"]:
            raise InputError(f"{test.source}: all its rows are also trained or pretrained on. Give other rows.")
    if validation := splits.pop("validation", None):
        taken = np.union1d(trained, row_hashes_of([test] if test else []))
        if rest := validation.where(~validation.is_among(taken)):
            splits["validation"] = rest


def leave_out_near_copies(splits: dict[str, Split]) -> None:
    """Remove the near copies of training rows from supplied validation and test splits.

    A split that has many was cut from the same copies as the training file, and loses them all. A few are just how
    people write, and then only those go that differ in nothing but numbers, case or punctuation.
    """
    train = splits["train"].where(splits["train"].marks["labelled"])
    for name in splits.keys() & {"validation", "test"}:
        is_copy = splits[name].has_copy_in(train)
        if is_copy.mean() < MANY_COPIES:
            is_copy = np.isin(splits[name].wordings(), learnt_hashes([train]))
        splits[name] = splits[name].without_copies(is_copy)


def without_held_out(unlabelled: Split, held_out: list[Split]) -> Split:
    """Return the unlabelled rows that share no text or group with a held-out row, and are no near copy of one.

    Unlabelled text is often a dump that also holds the rows to be scored.
    """
    marks, leaks = unlabelled.marks, np.zeros(len(unlabelled), bool)
    for split in held_out:
        texts = np.concatenate([split.marks["first"], split.marks["last"]])  # half of a pair counts, or a passage
        leaks |= np.isin(marks["first"], texts) | np.isin(marks["last"], texts)
        leaks |= np.isin(marks["group"], split.marks["group"]) & (marks["group"] != 0)
        if len(unlabelled) and split.marks["copy"].any():
            leaks |= unlabelled.has_copy_in(split)
    if leaks.any():
        log.info("Left out %s unlabelled texts that repeat validation or test rows.", f"{leaks.sum():,}")
    return unlabelled.where(~leaks)
