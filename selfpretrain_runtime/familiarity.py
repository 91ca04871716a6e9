"""How like the training text a row is: by how common its words were there, and by how well any class fits it.

Only words that several texts share are counted, in buckets and without their order. So no text can be read back.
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

KEY = "familiarity"  # in what a model keeps of its training
BUCKETS, MOST_WORDS, FEWEST_TEXTS = 2**16, 8000, 5
LONGEST, MOST_RANKS = 2000, 1000  # the characters of a row that are read, and the validation scores that are kept
WEIGHTS = (0.1, 2 / 3, 1 / 3)  # of the three signs, where the classes are many
FOREIGN = 0.01  # a row with less familiarity is plainly foreign
STRANGE, STRANGE_SHARE, FEWEST_ROWS = 0.05, 0.25, 20  # a file with that share of such rows is unlike training's


def words_of(example: Example, folding: Folding) -> set[str]:
    """A number is no word: it may be an account's, and new ones are no sign of a new topic."""
    return {word for word in WORD.findall(prepared(" ".join(example["text"])[:LONGEST], folding)) if word[0].isalpha()}


def bucket_of(word: str) -> int:
    return zlib.crc32(word.encode()) % BUCKETS


@dataclass
class Familiar:
    buckets: list[int]
    commonness: list[int]  # of each: the number of its texts, as a power of two
    centres: list[float]  # of the signs on validation
    scales: list[float]
    ranked: list[float]  # validation's scores, rising
    folding: Folding = "lower"  # an older model does not name its own

    @classmethod
    def of_words(cls, train: Iterable[Example]) -> "Familiar":
        counts = Counter(word for example in train for word in words_of(example, "caseless"))
        common = [(word, count) for word, count in counts.most_common(MOST_WORDS) if count >= FEWEST_TEXTS]
        powers = dict(sorted((bucket_of(word), count.bit_length()) for word, count in common))
        return cls(list(powers), list(powers.values()), [], [], [], "caseless")

    @cached_property
    def table(self) -> dict[int, int]:
        return dict(zip(self.buckets, self.commonness, strict=True))

    @cached_property
    def ranks(self) -> np.ndarray:
        return np.array(self.ranked)

    def signs(self, examples: list[Example], logits: np.ndarray) -> np.ndarray:
        """How common its words are, and how far its best class is ahead of the usual one and of its rivals."""
        words = [words_of(example, self.folding) for example in examples]
        powers = [[self.table.get(bucket_of(word), 0) for word in own] for own in words]
        ranked = -np.sort(-logits).T
        best = ranked[0]
        log_odds = best - logsumexp(ranked[1:], 0) if len(ranked) > 1 else 0 * best
        return np.stack([[sum(own) / max(1, len(own)) for own in powers], best - logits.mean(1), log_odds], 1)

    def scores(self, examples: list[Example], logits: np.ndarray) -> np.ndarray:
        return (self.signs(examples, logits) - self.centres) @ self.scales

    def ranked_on(self, validation: list[Example], logits: np.ndarray) -> dict[str, Any]:
        """What is stored. With two classes or a number, the logits show only how close a call is, and do not count."""
        signs, width = self.signs(validation, logits), logits.shape[1]
        weights = np.array(WEIGHTS)
        weights[1:] *= max(0, 1 - 2 / width) ** 2
        fitted = Familiar(self.buckets, self.commonness, signs.mean(0).tolist(), [], [], self.folding)
        fitted.scales = (weights / signs.std(0).clip(1e-6)).tolist()
        scores = np.sort(fitted.scores(validation, logits))
        fitted.ranked = scores[np.linspace(0, len(scores) - 1, min(MOST_RANKS, len(scores))).astype(int)].tolist()
        return {key: getattr(fitted, key) for key in fitted.__dataclass_fields__}

    def shares(self, scores: np.ndarray) -> np.ndarray:
        """Of validation rows, those that are less like the training text. A tie counts as less."""
        return np.searchsorted(self.ranks, scores + 1e-4) / len(self.ranks)

    def of(self, examples: list[Example], logits: np.ndarray) -> np.ndarray:
        return self.shares(self.scores(examples, logits))


@dataclass
class Drift:
    rows: int = 0
    strange: int = 0

    def add(self, familiarity: np.ndarray) -> np.ndarray:
        self.rows += len(familiarity)
        self.strange += int(np.sum(familiarity < STRANGE))
        return familiarity

    def remark(self) -> str | None:
        if self.rows < FEWEST_ROWS or self.strange < STRANGE_SHARE * self.rows:
            return None
        return (
            f"These rows are unlike the training text: {self.strange / self.rows:.0%} of them have a familiarity "
            f"under {STRANGE:g}, where {STRANGE:.0%} would be usual. Its scores and precision may not hold for them."
        )
