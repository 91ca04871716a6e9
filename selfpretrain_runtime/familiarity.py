"""Detect out-of-distribution rows. A row's familiarity is the share of validation rows that are less typical.

It goes by how common the row's words were in training, and by how well any class fits it. Only words that several texts
share are counted, in hash buckets and without their order, so no text can be read back.
"""

import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from selfpretrain_runtime.activations import logsumexp
from selfpretrain_runtime.encoding import Example
from selfpretrain_runtime.members.ngrams import WORD, Folding, prepared

KEY = "familiarity"  # in `System.trained`
BUCKETS = 2**16  # that words are hashed into
MOST_WORDS, FEWEST_TEXTS = 8000, 5  # only the commonest words are kept, and only if so many texts have them
MOST_CHARACTERS = 2000  # of a row that are read
MOST_RANKS = 1000  # validation scores that are stored
SIGNAL_WEIGHTS = (0.1, 2 / 3, 1 / 3)  # in the order of `signals`. The last two shrink with fewer classes.
MIN_FAMILIARITY = 0.01  # with less familiarity, `--precision` gives no answer
STRANGE, STRANGE_SHARE = 0.05, 0.25  # a file has drifted if that share of its rows is below that familiarity
FEWEST_ROWS = 20  # of a file, to tell that it has drifted


def words_of(example: Example, folding: Folding) -> set[str]:
    """Return a row's distinct words. Numbers are left out: they may be private, and new ones show no new topic."""
    return {
        word
        for word in WORD.findall(prepared(" ".join(example["text"])[:MOST_CHARACTERS], folding))
        if word[0].isalpha()
    }


def bucket_of(word: str) -> int:
    return zlib.crc32(word.encode()) % BUCKETS


@dataclass
class Familiar:
    """Gives each row its familiarity. The fields are stored with the model."""

    buckets: list[int]
    commonness: list[int]  # for each bucket, about log2 of the number of training texts that have its word
    centres: list[float]  # the means of the signals on validation
    scales: list[float]  # their weights, over their standard deviations
    ranked: list[float]  # the scores of validation rows, ascending
    folding: Folding = "lower"  # the default is for older models, which stored none

    @classmethod
    def of_words(cls, train: Iterable[Example]) -> "Familiar":
        """Count the words of the training rows. `ranked_on` then calibrates it on validation."""
        counts = Counter(word for example in train for word in words_of(example, "caseless"))
        common = [(word, count) for word, count in counts.most_common(MOST_WORDS) if count >= FEWEST_TEXTS]
        commonness = dict(sorted((bucket_of(word), count.bit_length()) for word, count in common))
        return cls(list(commonness), list(commonness.values()), centres=[], scales=[], ranked=[], folding="caseless")

    @cached_property
    def commonness_by_bucket(self) -> dict[int, int]:
        return dict(zip(self.buckets, self.commonness, strict=True))

    @cached_property
    def ranks(self) -> np.ndarray:
        return np.array(self.ranked)

    def signals(self, examples: list[Example], logits: np.ndarray) -> np.ndarray:
        """Return [rows, 3]: the words' mean commonness, the top logit's lead over the mean logit, and its log-odds."""
        commonness = []
        for example in examples:
            by_word = [self.commonness_by_bucket.get(bucket_of(word), 0) for word in words_of(example, self.folding)]
            commonness.append(sum(by_word) / max(1, len(by_word)))
        ranked = -np.sort(-logits).T
        best = ranked[0]
        log_odds = best - logsumexp(ranked[1:], 0) if len(ranked) > 1 else 0 * best
        return np.stack([commonness, best - logits.mean(1), log_odds], 1)

    def scores(self, examples: list[Example], logits: np.ndarray) -> np.ndarray:
        """Return the weighted sum of each row's standardised signals."""
        return (self.signals(examples, logits) - self.centres) @ self.scales

    def ranked_on(self, validation: list[Example], logits: np.ndarray) -> dict[str, Any]:
        """Calibrate on the validation rows, and return the fields to store.

        With two classes or a number, the logits show only how close a call is, so they get no weight.
        """
        signals, classes = self.signals(validation, logits), logits.shape[1]
        weights = np.array(SIGNAL_WEIGHTS)
        weights[1:] *= max(0, 1 - 2 / classes) ** 2
        fitted = Familiar(self.buckets, self.commonness, signals.mean(0).tolist(), [], [], self.folding)
        fitted.scales = (weights / signals.std(0).clip(1e-6)).tolist()
        scores = np.sort(fitted.scores(validation, logits))
        fitted.ranked = scores[np.linspace(0, len(scores) - 1, min(MOST_RANKS, len(scores))).astype(int)].tolist()
        return {key: getattr(fitted, key) for key in fitted.__dataclass_fields__}

    def shares(self, scores: np.ndarray) -> np.ndarray:
        """Return for each score the share of validation rows that score less. A tie counts as less."""
        return np.searchsorted(self.ranks, scores + 1e-4) / len(self.ranks)

    def of(self, examples: list[Example], logits: np.ndarray) -> np.ndarray:
        """Return the familiarity of each example, from 0 to 1."""
        return self.shares(self.scores(examples, logits))


@dataclass
class Drift:
    """Counts the unfamiliar rows of a file, to warn if it is unlike the training text."""

    rows: int = 0
    strange: int = 0

    def add(self, familiarity: np.ndarray) -> np.ndarray:
        """Count these rows, and return their familiarity unchanged."""
        self.rows += len(familiarity)
        self.strange += int(np.sum(familiarity < STRANGE))
        return familiarity

    def remark(self) -> str | None:
        """Return the warning, or None if the rows so far look like the training text."""
        if self.rows < FEWEST_ROWS or self.strange < STRANGE_SHARE * self.rows:
            return None
        return (
            f"These rows are unlike the training text: {self.strange / self.rows:.0%} of them have a familiarity "
            f"under {STRANGE:g}, where {STRANGE:.0%} would be usual. Its scores and precision may not hold for them."
        )
