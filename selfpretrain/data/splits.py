"""`Split`: a selection of the cached rows of one source. `splitting.py` decides which rows each split gets."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from selfpretrain.data.copies import has_copy_among, wording_hash
from selfpretrain.data.store import NO_TEXT, Stored
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.kinds.marks import learn_marks

COMPARED_AT_ONCE = 100_000  # rows that are searched for near copies, so that memory does not grow with the file
FEWEST_NEW_ROWS = 30  # rows that a split must keep for its copies to be left out


@dataclass
class Split:
    """Some rows of a cached source, such as the validation rows of a training file.

    It holds only row numbers, so it is cheap to make. Texts and labels are read from the cache when they are needed.
    """

    stored: Stored
    rows: np.ndarray  # indices into `stored`

    @classmethod
    def whole(cls, stored: Stored) -> "Split":
        return cls(stored, np.arange(len(stored.marks)))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def source(self) -> str:
        """The name of the first file or Hub split that the rows come from, for messages."""
        return self.stored.reading.reports[0].source

    @property
    def text_layout(self) -> dict[str, Any]:
        """Which columns held the text and the label, and how the label was written."""
        layout = self.stored.reading.layout
        kept = ("text_columns", "columns", "header", "spans", "word_rules", "label_column", "label_type")
        return {key: layout[key] for key in kept if key in layout}

    @property
    def side_layout(self) -> dict[str, Any]:
        """How the columns of `--features` were read, if there are any. Only an ensemble saves this."""
        layout = self.stored.reading.layout
        return {"features": layout["features"]} if "features" in layout else {}

    @property
    def has_weights(self) -> bool:
        return "weight" in next(self.examples(), {})

    @cached_property
    def input_format(self) -> dict[str, Any]:
        """What a model saves about these training rows, in order to read new rows in the same way.

        That is `text_layout`. A tagger also saves which punctuation marks occur inside and outside of entities, under
        the key "marks", which has nothing to do with `Split.marks`.
        """
        is_tagged = KINDS[self.stored.kind].head == "TokenClassification"
        return self.text_layout | ({"marks": learn_marks(self.examples())} if is_tagged else {})

    @property
    def marks(self) -> np.ndarray:
        """A structured array with a few hashes for each row, by which rows are compared without reading their text.

        For example, `marks["labelled"]` says which rows have a label, rows with the same `marks["repeat"]` are
        duplicates, and rows with the same `marks["stratum"]` have the same class. `store.MARKS` explains every field.
        """
        return self.stored.marks[self.rows]

    @cached_property
    def dataset(self) -> Any:
        """The examples as a memory-mapped `datasets.Dataset`."""
        import datasets

        whole = datasets.Dataset.from_file(str(self.stored.folder / "examples.arrow"))
        return whole.select(self.rows, keep_in_memory=True, new_fingerprint=self.fingerprint(labels=True)[:32])

    @property
    def ids(self) -> list[str]:
        return list(self.dataset["id"][:])

    @cached_property
    def labels(self) -> list[Any]:
        return list(self.dataset["label"][:])

    def examples(self) -> Iterator[Example]:
        """Yield the examples as dictionaries, without importing `datasets`."""
        return self.stored.examples(self.rows)

    def texts(self, with_questions: bool = True) -> Iterator[list[str]]:
        """Yield the texts of each row, for a pretraining corpus.

        In question answering each question is a row of its own, and so is each passage, but only once.
        """
        rows = (KINDS[self.stored.kind].texts(example) for example in self.examples())
        if not KINDS[self.stored.kind].shares_passages:
            yield from rows
            return
        first_with_passage = set(np.unique(self.marks["repeat"], return_index=True)[1].tolist())
        for index, (context, question) in enumerate(rows):
            if index in first_with_passage:
                yield [context]
            if with_questions:
                yield [question]

    def sizes(self) -> np.ndarray:
        """Return the size in bytes of each row of `texts`."""
        return np.fromiter((sum(len(text.encode()) for text in row) for row in self.texts()), np.int64)

    def fingerprint(self, labels: bool) -> str:
        """Return a digest of the rows' texts, and with `labels` of their ids and labels too."""
        columns = ("text", "label") if labels else ("text",)
        return hashlib.sha256(b"".join(self.stored.marks[name][self.rows].tobytes() for name in columns)).hexdigest()

    def where(self, is_wanted: np.ndarray) -> "Split":
        """Return the rows that a boolean mask selects."""
        return Split(self.stored, self.rows[is_wanted])

    def is_among(self, hashes: np.ndarray) -> np.ndarray:
        """Return for each row whether its text is in `hashes`, which come from `hashes_of` or `learnt_hashes`.

        A new question on a known passage counts as a new row.
        """
        marks = self.marks
        if KINDS[self.stored.kind].shares_passages:
            return np.isin(marks["first"], hashes) & np.isin(marks["last"], hashes)
        by_text = np.isin(marks["plain"], hashes) & (marks["plain"] != NO_TEXT)
        return np.isin(marks["repeat"], hashes) | np.isin(marks["cased"], hashes) | by_text

    @property
    def groups(self) -> np.ndarray:
        """A group number for each row. Duplicates, near copies and rows with the same `--group` value share one."""
        return find_groups(self.marks)

    def wordings(self) -> np.ndarray:
        """Return a hash for each row that ignores numbers, case and punctuation."""
        hashes = np.array([wording_hash(self.stored.kind, example) for example in self.examples()], np.uint64)
        return np.where(self.marks["plain"] == NO_TEXT, self.marks["repeat"], hashes)

    def has_copy_in(self, other: "Split") -> np.ndarray:
        """Return for each row whether `other` has a near copy of it."""
        if other.stored is self.stored:
            return np.isin(self.marks["copy"], other.marks["copy"]) & (self.marks["copy"] != 0)
        parts = np.split(self.rows, range(COMPARED_AT_ONCE, len(self), COMPARED_AT_ONCE))
        return np.concatenate([has_copy_among(self.stored, rows, other.stored, other.rows) for rows in parts])

    def without_copies(self, is_copy: np.ndarray) -> "Split":
        """Return the rows that are not copies, or all rows if too few would be left.

        If nearly every row is a copy then that is what the data is like, and a score on the rest would be noise.
        """
        return self.where(~is_copy) if np.sum(~is_copy) >= FEWEST_NEW_ROWS else self

    def subset(self, most: int | None, seed: int) -> "Split":
        """Return a stratified sample of at most `most` rows, in which every class has a row if there is room."""
        if most is None or most >= len(self):
            return self
        rng = np.random.default_rng([seed, 2])  # the 2 keeps this draw apart from others with the same seed
        order = stratified_order(self.marks["stratum"], rng, rare_first=True)
        return Split(self.stored, np.sort(self.rows[order[:most]]))


def hashes_of(splits: list[Split]) -> np.ndarray:
    """Return the distinct hashes of the rows' texts. A pair has one for the whole, and one for each half."""
    columns = [split.marks[name] for split in splits for name in ("repeat", "plain", "first", "last")]
    return np.unique(np.concatenate([np.zeros(0, np.uint64), *columns]))


def row_hashes_of(splits: list[Split]) -> np.ndarray:
    """Return `hashes_of`, but only the whole row's hash if it has features, as its text alone makes no repeat."""
    parts = [split.marks["repeat"] if split.side_layout else hashes_of([split]) for split in splits]
    return np.unique(np.concatenate([np.zeros(0, np.uint64), *parts]))


def learnt_hashes(splits: list[Split]) -> np.ndarray:
    """Return the hashes by which a model recognises its training rows, even where their numbers have changed."""
    # The `copy` mark is set only if `group_near_copies` is on. Wordings ignore case, so cased rows get none.
    wordings = [split.wordings() for split in splits if split.marks["copy"].any() and not split.stored.is_cased]
    return np.unique(np.concatenate([row_hashes_of(splits), *wordings]))


def find_groups(marks: np.ndarray) -> np.ndarray:
    """Return a group number for each row, which the rows that must stay in one split share.

    Those are duplicates, near copies and rows with the same `--group` value, and any chain of these.
    """
    groups = np.unique(marks["repeat"], return_inverse=True)[1]
    for name in ("copy", "group"):
        if (is_set := marks[name] != 0).any():
            # A graph links each group so far to its rows' values of this mark, which are numbered after the groups.
            values = len(marks) + np.unique(marks[name][is_set], return_inverse=True)[1]
            links = coo_array((np.ones(len(values)), (groups[is_set], values)), shape=(2 * len(marks),) * 2)
            groups = np.unique(connected_components(links, directed=False)[1][groups], return_inverse=True)[1]
    return groups


def stratified_order(strata: np.ndarray, rng: np.random.Generator, rare_first: bool = False) -> np.ndarray:
    """Return a random order of the rows in which every prefix holds each class in its overall share.

    With `rare_first`, each class has one row at the very start. Otherwise each keeps one for the very end, so that a
    class is never held out entirely.
    """
    shuffled = rng.permutation(len(strata))
    grouped = shuffled[np.argsort(strata[shuffled], kind="stable")]
    _, starts, counts = np.unique(strata[grouped], return_index=True, return_counts=True)
    rank, size = np.arange(len(strata)) - np.repeat(starts, counts), np.repeat(counts, counts)
    progress = (rank + rng.random(len(strata))) / size  # each row's place within its class, from 0 to 1
    if rare_first:
        progress[rank == 0] -= 1
    else:
        progress[rank == size - 1] += 1
    return grouped[np.argsort(progress, kind="stable")]
