"""A model of a row's side columns, with or without its text: a linear model, and boosted trees that correct it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from selfpretrain_runtime.encoding import Example
from selfpretrain_runtime.members.entries import Entries
from selfpretrain_runtime.members.linear import Linear, entries_of, text_rows
from selfpretrain_runtime.side_columns import calendar_of

FILE = "table.safetensors"
CATEGORY, NUMBER, DATE = range(3)  # the types of column, as they are stored
COMMON_CATEGORIES = 64  # the trees see only the commonest categories, as rare ones cannot fill a leaf


def categories_of(cells: list[str | None], types: np.ndarray) -> list[int]:
    """Return a hash for each category of a row. An empty cell is a category too, and so are a date's parts."""
    names = []
    for place, (cell, column_type) in enumerate(zip(cells, types, strict=True)):
        if cell is None or column_type == CATEGORY:
            names.append(f"{place} {cell or ''}")
        elif column_type == DATE:
            names += [f"{place} {part}" for part in calendar_of(float(cell))]
    return [int.from_bytes(hashlib.blake2b(name.encode("utf-8", "replace"), digest_size=8).digest()) for name in names]


def numbers_of(examples: list[Example], types: np.ndarray) -> np.ndarray:
    """Return the rows' numbers and dates, as [rows, such columns]. An empty cell is NaN."""
    places = np.flatnonzero(types != CATEGORY).tolist()
    values = [[float(example["features"][place] or "nan") for place in places] for example in examples]
    return np.array(values, float).reshape(len(examples), len(places))


@dataclass
class SideEncoder:
    """Turns side columns into numbers: a one-hot column for each category, and a linear spline for each number."""

    types: np.ndarray  # of each column
    knots: np.ndarray  # [numbers and dates, knots]: evenly spaced quantiles of the training values
    categories: np.ndarray  # the sorted hashes of those that training saw. Any other counts for nothing.
    common: np.ndarray  # the places in `categories` of the commonest

    def ranks(self, examples: list[Example]) -> np.ndarray:
        """Return each number's place among the training values, from 0 to 1, which tames skew and outliers."""
        ranks = numbers_of(examples, self.types)
        for place, knots in enumerate(self.knots):
            distinct, groups = np.unique(knots, return_inverse=True)
            middles = np.bincount(groups, np.linspace(0, 1, len(knots))) / np.bincount(groups)
            ranks[:, place] = np.where(np.isnan(ranks[:, place]), np.nan, np.interp(ranks[:, place], distinct, middles))
        return ranks

    def one_hot(self, examples: list[Example]) -> Entries:
        by_row = [categories_of(example["features"], self.types) for example in examples]
        hashes = np.array([value for row in by_row for value in row], np.uint64)
        rows = np.repeat(np.arange(len(examples)), list(map(len, by_row)))
        columns = np.searchsorted(self.categories, hashes)
        every = Entries(rows, columns, np.ones(len(rows)), len(examples), len(self.categories))
        return every.where(np.isin(hashes, self.categories))

    def for_linear(self, examples: list[Example]) -> Entries:
        """Return the linear model's features. A number gives its centred rank, and a bump at each of a few ranks."""
        ranks = self.ranks(examples)
        bumps = (1 - 4 * abs(ranks[..., None] - np.linspace(0, 1, 5))).clip(0).reshape(len(examples), -1)
        numbers = np.nan_to_num(np.hstack([4 * (ranks - 0.5), bumps]))
        numbers = np.pad(numbers, [(0, 0), (0, 1)])  # with a column of zeros, there is always a feature to fit
        return Entries.side_by_side([self.one_hot(examples), Entries.of_dense(numbers)])

    def for_trees(self, examples: list[Example], linear_logits: np.ndarray) -> np.ndarray:
        """Return the trees' features: the ranks, the common categories, and what the linear model says."""
        one_hot, common = self.one_hot(examples), np.zeros((len(examples), len(self.common)))
        entries, places = np.nonzero(one_hot.columns[:, None] == self.common)
        common[one_hot.rows[entries], places] = 1
        return np.hstack([np.nan_to_num(self.ranks(examples), nan=-1), common, linear_logits]).astype(np.float32)


@dataclass
class Trees:
    """Decision trees of one depth, whose outputs add up. Each array is [trees, nodes], and node 0 is the root."""

    feature: np.ndarray
    threshold: np.ndarray  # a row goes left if its feature is at most this
    left: np.ndarray  # a leaf is its own child
    right: np.ndarray
    value: np.ndarray  # [trees, nodes, logits]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        rows, trees = np.arange(len(features))[:, None], np.arange(len(self.feature))
        nodes = np.zeros((len(features), len(trees)), int)
        while True:
            goes_left = features[rows, self.feature[trees, nodes]] <= self.threshold[trees, nodes]
            children = np.where(goes_left, self.left[trees, nodes], self.right[trees, nodes])
            if np.array_equal(children, nodes):
                return self.value[trees, nodes].sum(1)
            nodes = children


@dataclass
class Table:
    """A trained model of side columns. The weights of `linear` are for its n-grams, if any, and then the columns."""

    linear: Linear
    encoder: SideEncoder
    trees: Trees

    def logits(self, examples: list[Example]) -> np.ndarray:
        linear, blocks = self.linear, [self.encoder.for_linear(examples)]
        if linear.vocabularies:
            blocks.insert(0, entries_of(linear.vocabularies, text_rows(examples), linear.paired))
        logits = Entries.side_by_side(blocks).times(linear.weights) + linear.bias
        return logits + self.trees(self.encoder.for_trees(examples, logits))

    def save(self, folder: Path) -> None:
        self.linear.save(folder)
        arrays = vars(self.encoder) | vars(self.trees)
        save_file({name: np.ascontiguousarray(values) for name, values in arrays.items()}, folder / FILE)

    @classmethod
    def load(cls, folder: Path) -> "Table":
        with safe_open(folder / FILE, "numpy") as file:
            encoder = SideEncoder(*map(file.get_tensor, SideEncoder.__dataclass_fields__))
            return cls(Linear.load(folder), encoder, Trees(*map(file.get_tensor, Trees.__dataclass_fields__)))
