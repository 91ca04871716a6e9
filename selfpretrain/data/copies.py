"""Mark the rows that are near copies of each other, so that none is scored by a model that has learnt its copy.

`near_copies.py` compares the texts. This module writes the result into the rows' `store.MARKS`, and caches it.
"""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from selfpretrain.config.scripts import Kind
from selfpretrain.data.examples import feature_texts
from selfpretrain.data.near_copies import find_near_copies, plain_words
from selfpretrain.data.store import NO_TEXT, Stored, short_hash
from selfpretrain.storage import cached
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.tables.labels import Example

LARGEST_SHARE = 0.1  # of a file's rows that one group may hold. The validation split is no larger than that.
ALWAYS_A_GROUP = 10  # rows; a group up to this size is kept together however small the file is
FEWEST_CASE_TWINS = 0.01  # share of the rows that must differ only by case and label. Fewer are slips in the labels.


def compared_text(kind: Kind, example: Example) -> str:
    """Return the text by which an example is compared with others. For a question, that is its passage."""
    texts = KINDS[kind].texts(example)
    return texts[0] if KINDS[kind].shares_passages else " ".join(texts)


def compared_texts(stored: Stored, rows: np.ndarray) -> Iterator[str]:
    return (compared_text(stored.kind, example) for example in stored.examples(rows))


def wording_hash(kind: Kind, example: Example) -> int:
    """Return a hash that rows share if they differ only in numbers, case and punctuation."""
    text = " ".join(KINDS[kind].texts(example))
    return short_hash("\0".join(["wording", *(plain_words(text) or [text]), *feature_texts(example)]))


def case_matters(marks: np.ndarray) -> bool:
    """Return whether rows that differ only by case mostly have different labels.

    That is so for chemical formulas, such as c1ccccc1 and C1CCCCC1.
    """
    rows = marks[marks["labelled"]]
    rows = rows[np.unique(rows["cased"], return_index=True)[1]]  # one row for each spelling
    rows = rows[np.argsort(rows["repeat"], kind="stable")]
    are_twins = rows["repeat"][:-1] == rows["repeat"][1:]
    differing = np.sum(are_twins & (rows["target"][:-1] != rows["target"][1:]))
    return bool(2 * differing > max(are_twins.sum(), FEWEST_CASE_TWINS * len(rows)))


def tell_cases_apart(marks: np.ndarray) -> None:
    """Change the marks in place, so that texts which differ only by case are not duplicates."""
    is_one_text = marks["first"] == marks["repeat"]
    marks["plain"] = np.where(marks["plain"] == marks["repeat"], marks["cased"], marks["plain"])
    marks["repeat"] = marks["cased"]
    for name in ("first", "last"):
        marks[name][is_one_text] = marks["cased"][is_one_text]


def is_template(groups: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Return for each row whether its group is too large a part of the file, or of its class, to hold out.

    Such a group is a template that new rows will follow too, so it is split like other rows and the model is scored on
    it. `strata` has a hash of each row's class, or 0 where it has none.
    """
    sizes = np.bincount(groups)[groups]
    _, classes, class_sizes = np.unique(strata, return_inverse=True, return_counts=True)
    _, pairs, pair_sizes = np.unique(groups * len(class_sizes) + classes, return_inverse=True, return_counts=True)
    rows_in_both = pair_sizes[pairs]  # in this row's group and of its class
    is_most_of_class = (strata != 0) & (rows_in_both > np.maximum(ALWAYS_A_GROUP, class_sizes[classes] / 2))
    return (sizes > max(ALWAYS_A_GROUP, LARGEST_SHARE * len(groups))) | np.isin(groups, groups[is_most_of_class])


def copy_marks(marks: np.ndarray, texts: Iterable[str], cased: bool) -> np.ndarray:
    """Return for each row the hash of the first of its near copies, which may be itself."""
    hashes = marks["repeat"].copy()
    near, same_words = find_near_copies(texts, cased)
    for groups in (same_words, near):  # the wider group wins, unless it is a template
        _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
        hashes = np.where(is_template(groups, marks["stratum"]), hashes, marks["repeat"][firsts[groups]])
    return np.where(marks["plain"] == NO_TEXT, marks["repeat"], hashes)


def mark_copies(stored: Stored) -> None:
    """Fill in the `copy` mark of a source's rows. A source with no labels is never scored, so it is skipped."""
    if not stored.marks["labelled"].any():
        return

    def save(folder: Path) -> None:
        texts = compared_texts(stored, np.arange(len(stored.marks)))
        np.save(folder / "copies.npy", copy_marks(stored.marks, texts, stored.is_cased))

    stored.marks["copy"] = np.load(
        cached("sides", ["copies", stored.folder.name, stored.is_cased], save) / "copies.npy"
    )


def mark_all_copies(stored: dict[str, Stored]) -> None:
    """Mark the near copies in each split's source. The training rows decide for all whether case matters."""
    is_cased = "train" in stored and case_matters(stored["train"].marks)
    for part in stored.values():
        if is_cased:
            part.is_cased = True
            tell_cases_apart(part.marks)
        mark_copies(part)


def feature_hashes(stored: Stored, rows: np.ndarray) -> np.ndarray:
    """Return a hash of each row's features."""
    return np.array([short_hash(repr(feature_texts(example))) for example in stored.examples(rows)], np.uint64)


def has_copy_among(stored: Stored, rows: np.ndarray, others: Stored, other_rows: np.ndarray) -> np.ndarray:
    """Return for each of `rows` whether a near copy of it is among the `other_rows` of another source."""

    compares_features = "features" in others.reading.layout and stored.kind != "text"  # which is unlabelled

    def save(folder: Path) -> None:
        marks = np.concatenate([stored.marks[rows], others.marks[other_rows]])
        texts = itertools.chain(compared_texts(stored, rows), compared_texts(others, other_rows))
        copies = copy_marks(marks, texts, others.is_cased)
        # A model that reads features cannot recall a row by its text alone, so a copy must agree in those too.
        if compares_features:
            copies ^= np.concatenate([feature_hashes(stored, rows), feature_hashes(others, other_rows)])
        np.save(folder / "found.npy", np.isin(copies[: len(rows)], copies[len(rows) :]))

    key = [
        [stored.folder.name, short_hash(rows.tobytes().hex())],
        [others.folder.name, short_hash(other_rows.tobytes().hex())],
    ]
    return np.load(cached("sides", ["copies among", key, others.is_cased], save) / "found.npy")
