"""Turn texts into sparse n-gram features. An n-gram is known by its hash, so a model stores no word list."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import regex

from selfpretrain_runtime.members.entries import Entries
from selfpretrain_runtime.members.hashing import murmur
from selfpretrain_runtime.members.pair_similarity import by_pair, in_bands, leftovers, overlaps
from selfpretrain_runtime.normalization import normalized, one_form

# Stored models depend on these rules. To change one, add a new unit.
Unit = Literal["words", "phrases", "characters", "stems", "numbers"]  # what sort of n-gram is counted
# How text is normalised. "lower" is that of older models, and masks no e-mail address or long number.
Folding = Literal["caseless", "cased", "lower"]
FOR_PAIRS: list[Unit] = ["stems", "numbers"]  # they only serve to compare the sides
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
WORD = regex.compile(rf"[\w--[{UNSPACED}]]+|\S", regex.V1)  # in a script without spaces, each character is a word
LONGEST = {"words": 2, "phrases": 3}  # words in an n-gram
CHARACTERS, STEM = range(2, 6), 4  # letters in a character n-gram, and in a stem


def folded(text: str) -> str:
    """Return the text in lower case and in Unicode's compatibility form."""
    return unicodedata.normalize("NFKC", text).lower()


def prepared(text: str, folding: Folding, hides_private: bool = True) -> str:
    """Return the text that n-grams are cut from. `hides_private` masks e-mail addresses and long numbers."""
    if folding == "lower":
        return folded(text)
    text = (normalized if hides_private else one_form)(unicodedata.normalize("NFKC", text))
    return text if folding == "cased" else text.casefold()


def word_ngrams(text: str, longest: int) -> Iterator[str]:
    words = WORD.findall(text)
    for size in range(1, longest + 1):
        yield from map(" ".join, zip(*(words[start:] for start in range(size)), strict=False))


def stems(text: str) -> list[str]:
    return [word[:STEM] for word in WORD.findall(text) if word[0].isalnum()]


def numbers(text: str) -> list[str]:
    return [word for word in WORD.findall(text) if word[0].isdigit()]


def character_ngrams(word: str) -> list[str]:
    padded = f" {word} "
    return [padded[start : start + size] for size in CHARACTERS for start in range(len(padded) - size + 1)]


def hashed(rows: Iterable[Iterable[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the hashes of all the rows' strings in one array, and how many each row has."""
    strings, ends = list[str](), [0]
    for row in rows:
        strings += row
        ends.append(len(strings))
    return murmur(strings), np.diff(ends)


def hashed_characters(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return `hashed` of the texts' character n-grams. Splitting each distinct word once is several times faster."""
    word_ids, occurrences, text_starts = dict[str, int](), list[int](), []
    for text in texts:
        text_starts.append(len(occurrences))
        words = text.split() or [""]  # `reduceat` cannot sum an empty stretch
        occurrences += [word_ids.setdefault(word, len(word_ids)) for word in words]
    hashes, sizes = hashed(map(character_ngrams, word_ids))
    ends, sizes = sizes.cumsum()[occurrences], sizes[occurrences]
    places = np.repeat(ends - sizes.cumsum(), sizes) + np.arange(sizes.sum())  # each occurrence's range in `hashes`
    return hashes[places], np.add.reduceat(sizes, text_starts)


def count(texts: list[str], unit: Unit, folding: Folding) -> Entries:
    """Count the n-grams of each text. A column is a hash, and the cells are sorted by column and then by row."""
    # Numbers are left unmasked to compare the sides of a pair. A model still stores no long one.
    texts = [prepared(text, folding, hides_private=unit != "numbers") for text in texts]
    if unit == "characters":
        hashes, sizes = hashed_characters(texts)
    elif unit in FOR_PAIRS:  # every text also gets the empty string, so that none is without a cell
        hashes, sizes = hashed(["", *words] for words in map(stems if unit == "stems" else numbers, texts))
    else:
        hashes, sizes = hashed(word_ngrams(text, LONGEST[unit]) for text in texts)
    rows = np.repeat(np.arange(len(texts)), sizes)
    cells, counts = np.unique(hashes.astype(np.int64) << 32 | rows, return_counts=True)  # column and row in one number
    return Entries(cells.astype(np.int32), (cells >> 32).astype(np.int32), counts.astype(np.float32), len(texts), 2**31)


@dataclass
class Vocabulary:
    """The n-grams of one unit that a model has weights for."""

    unit: Unit
    folding: Folding
    hashes: np.ndarray  # ascending
    rarity: np.ndarray  # the inverse document frequency of each

    @cached_property
    def greatest_rarity(self) -> float:
        return float(self.rarity.max(initial=1))

    def find(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a mask of the hashes that it has, and their indices in it."""
        places = np.searchsorted(self.hashes, hashes)
        is_known = places < len(self.hashes)
        is_known[is_known] = self.hashes[places[is_known]] == hashes[is_known]
        return is_known, places[is_known]

    def known(self, counts: Entries) -> Entries:
        """Return the counts in this vocabulary's columns, without the unknown n-grams."""
        is_known, places = self.find(counts.columns)
        return replace(counts.where(is_known), columns=places, width=len(self.hashes))

    def rarity_of(self, hashes: np.ndarray) -> np.ndarray:
        """Return the inverse document frequencies. An n-gram that training never saw is as rare as the rarest."""
        rarity = np.full(len(hashes), self.greatest_rarity, np.float32)
        is_known, places = self.find(hashes)
        rarity[is_known] = self.rarity[places]
        return rarity


def tfidf(counts: Entries, rarity: np.ndarray) -> Entries:
    """Return sublinear TF-IDF, with rows of length 1. `rarity` is the inverse document frequency of each cell."""
    weighted = (1 + np.log(counts.values)) * rarity
    lengths = np.sqrt(counts.sums(weighted**2)).astype(np.float32)
    return counts.holding(weighted / lengths[counts.rows])


def comparison(vocabulary: Vocabulary, counts: Entries) -> np.ndarray:
    """Return a few similarity features for each pair. They also count words that training never saw."""
    rarity = vocabulary.rarity_of(counts.columns)
    if vocabulary.unit not in FOR_PAIRS:
        return overlaps(tfidf(counts, rarity))
    left = leftovers(counts.holding(rarity / vocabulary.greatest_rarity))
    if vocabulary.unit == "numbers":
        return left
    values = np.hstack([overlaps(tfidf(counts, rarity)), left])
    return np.hstack([values, in_bands(values) / 2])


def features(vocabulary: Vocabulary, counts: Entries, paired: bool) -> list[Entries]:
    """Return the blocks of feature columns for one vocabulary.

    Phrases count as present or absent, and the other units by TF-IDF. A pair also gets what its sides share.
    """
    if vocabulary.unit in FOR_PAIRS:
        return [Entries.of_dense(comparison(vocabulary, counts))]
    known = vocabulary.known(counts)
    if vocabulary.unit == "phrases":
        weighted = known.holding(np.sign(known.values))
    else:
        weighted = tfidf(known, vocabulary.rarity[known.columns])
    return [*by_pair(weighted), Entries.of_dense(comparison(vocabulary, counts))] if paired else [weighted]


def sides(rows: list[list[str]], paired: bool) -> list[str]:
    """Flatten rows into texts: one for each row, or with `paired`, two."""
    if not paired:
        return [" ".join(row) for row in rows]
    return [side for row in rows for side in (row[0], " ".join(row[1:]))]
