"""Texts as sparse rows of n-grams. An n-gram is known by its hash, so a model keeps arrays and no word list."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import regex
from scipy import sparse

from selfpretrain_runtime.members.hashing import murmur
from selfpretrain_runtime.members.likeness import halves, in_bands, leftovers, overlaps

# Stored models depend on these rules. To change one, add a new unit.
Unit = Literal["words", "phrases", "characters", "stems", "numbers"]
FOR_PAIRS: list[Unit] = ["stems", "numbers"]  # they only serve to compare the sides
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
WORD = regex.compile(rf"[\w--[{UNSPACED}]]+|\S", regex.V1)  # in a script without spaces, each character is a word
LONGEST = {"words": 2, "phrases": 3}
CHARACTERS, STEM = range(2, 6), 4  # letters
HASHED_AT_ONCE = 50_000


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


def word_ngrams(text: str, longest: int) -> Iterator[str]:
    words = WORD.findall(folded(text))
    for size in range(1, longest + 1):
        yield from map(" ".join, zip(*(words[start:] for start in range(size)), strict=False))


def stems(text: str) -> list[str]:
    return [word[:STEM] for word in WORD.findall(folded(text)) if word[0].isalnum()]


def numbers(text: str) -> list[str]:
    return [word for word in WORD.findall(folded(text)) if word[0].isdigit()]


def character_ngrams(word: str) -> list[str]:
    padded = f" {word} "
    return [padded[start : start + size] for size in CHARACTERS for start in range(len(padded) - size + 1)]


def tallied(columns: Any, ends: list[int], width: int) -> Any:
    """How often each row names each column. `ends` says where each row's columns end."""
    counts = sparse.csr_matrix((np.ones(len(columns), np.float32), columns, [0, *ends]), (len(ends), width))
    counts.sum_duplicates()
    return counts


def hashed_counts(rows: Iterable[Iterable[str]]) -> tuple[Any, np.ndarray]:
    parts, waiting, ends, done = [], list[str](), [], 0
    for row in rows:
        waiting += row
        ends.append(done + len(waiting))
        if len(waiting) > HASHED_AT_ONCE:
            parts.append(murmur(waiting))
            waiting, done = [], ends[-1]
    hashes, columns = np.unique(np.concatenate([*parts, murmur(waiting)]), return_inverse=True)
    return tallied(columns, ends, len(hashes)), hashes


def count(texts: list[str], unit: Unit) -> tuple[Any, np.ndarray]:
    """How often each text has each n-gram, and the n-grams' hashes."""
    if unit in FOR_PAIRS:
        found = map(stems if unit == "stems" else numbers, texts)
        return hashed_counts(["", *own] for own in found)  # so that the matrix has a column
    if unit != "characters":
        return hashed_counts(word_ngrams(text, LONGEST[unit]) for text in texts)
    # Cutting up each distinct word once is several times as fast as cutting up each text.
    words, columns, ends = dict[str, int](), [], []
    for text in texts:
        columns += [words.setdefault(word, len(words)) for word in folded(text).split() or [""]]
        ends.append(len(columns))
    in_words, hashes = hashed_counts(map(character_ngrams, words))
    return tallied(columns, ends, len(words)) @ in_words, hashes


@dataclass
class Vocabulary:
    unit: Unit
    hashes: np.ndarray  # rising
    rarity: np.ndarray  # the inverse document frequency of each

    def shared_with(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the hashes that both have stand in `hashes`, and where in this vocabulary."""
        first, after = (np.searchsorted(self.hashes, hashes, side) for side in ("left", "right"))
        return np.flatnonzero(after > first), first[after > first]

    def known(self, counts: Any, hashes: np.ndarray) -> Any:
        """The counts, in this vocabulary's columns."""
        theirs, ours = self.shared_with(hashes)
        ones = np.ones(len(ours), np.float32)
        return counts @ sparse.csr_matrix((ones, (theirs, ours)), (len(hashes), len(self.hashes)))

    def rarity_of(self, hashes: np.ndarray) -> np.ndarray:
        """An n-gram that training never saw is as rare as the rarest."""
        rarity = np.full(len(hashes), self.rarity.max(initial=1), np.float32)
        theirs, ours = self.shared_with(hashes)
        rarity[theirs] = self.rarity[ours]
        return rarity


def tfidf(counts: Any, rarity: np.ndarray) -> Any:
    weighted = counts.copy()
    weighted.data = (1 + np.log(weighted.data)) * rarity[weighted.indices]
    lengths = np.sqrt(weighted.power(2) @ np.ones(weighted.shape[1]))
    weighted.data /= np.repeat(lengths, np.diff(weighted.indptr))
    return weighted


def comparison(vocabulary: Vocabulary, counts: Any, hashes: np.ndarray) -> np.ndarray:
    """A few numbers for each pair. They count words that training never saw too."""
    rarity = vocabulary.rarity_of(hashes)
    if vocabulary.unit not in FOR_PAIRS:
        return overlaps(tfidf(counts, rarity))
    left = leftovers(counts.sign().multiply(rarity / vocabulary.rarity.max(initial=1)).tocsr())
    if vocabulary.unit == "numbers":
        return left
    values = np.hstack([overlaps(tfidf(counts, rarity)), left])
    return np.hstack([values, in_bands(values) / 2])


def features(vocabulary: Vocabulary, counts: Any, hashes: np.ndarray, paired: bool) -> Any:
    """Phrases count as present or absent, and the other units by TF-IDF. A pair also gets what its sides share."""
    if vocabulary.unit in FOR_PAIRS:
        return sparse.csr_matrix(comparison(vocabulary, counts, hashes))
    known = vocabulary.known(counts, hashes)
    rows = known.sign() if vocabulary.unit == "phrases" else tfidf(known, vocabulary.rarity)
    if not paired:
        return rows
    first, second = halves(rows)
    alike = sparse.csr_matrix(comparison(vocabulary, counts, hashes))
    return sparse.hstack([first / 2, second / 2, first.minimum(second), abs(first - second) / 2, alike], "csr")


def sides(rows: list[list[str]], paired: bool) -> list[str]:
    """One text a row. For pairs, all the first sides and then all the second."""
    if not paired:
        return [" ".join(row) for row in rows]
    return [row[0] for row in rows] + [" ".join(row[1:]) for row in rows]
