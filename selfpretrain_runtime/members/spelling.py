"""Named features of a word's spelling, for the CRF and the readers. Stored models depend on these rules."""

import functools
import itertools
import zlib
from collections import Counter
from collections.abc import Iterable

import numpy as np
import regex

from selfpretrain_runtime.members.ngrams import folded
from selfpretrain_runtime.words import REMEMBERED_WORDS, UNSPACED, shape

LONGEST_AFFIX = 4  # letters
MOST_TRIGRAMS = 10  # from inside one word
TWO_UNSPACED = regex.compile(rf"(?:[{UNSPACED}]\p{{M}}*){{2}}")


def hashed(feature: str) -> int:
    return zlib.crc32(feature.encode())


@functools.lru_cache(REMEMBERED_WORDS)
def spelling(word: str) -> tuple[str, ...]:
    """Return the names of a word's features. The word in lower case and its shape come first."""
    lower = folded(word)
    features = [f"word={lower}", f"shape={shape(word)}", f"length={min(len(word), 8)}"]
    for size in range(1, min(LONGEST_AFFIX + 1, len(lower))):
        features += [f"prefix={lower[:size]}", f"suffix={lower[-size:]}"]
    inner = range(1, len(lower) - 3)[-MOST_TRIGRAMS:]
    return (*features, *(f"inside={lower[start : start + 3]}" for start in inner))


def character_pairs(words: list[str]) -> list[str]:
    """Return a feature for each border between words, the two ends included.

    Text in a script without spaces is split into single characters beforehand, so two neighbours together are the
    nearest thing to a real word. The feature names such a pair, and is empty at any other border.
    """
    pairs = map("".join, itertools.pairwise(["", *words, ""]))
    return [f"pair={pair}" if TWO_UNSPACED.fullmatch(pair) else "" for pair in pairs]


class Known:
    """The ids of the features that training saw often enough. Ids count from 1, and 0 stands for any other."""

    def __init__(self, hashes: np.ndarray) -> None:
        self.hashes = hashes
        self.ids = dict(zip(hashes.tolist(), itertools.count(1)))

    @classmethod
    def among(cls, counts: Counter[str], fewest: int, most: int) -> "Known":
        """Keep the `most` commonest features that occur at least `fewest` times."""
        common = {hashed(feature) for feature, count in counts.most_common(most) if count >= fewest}
        return cls(np.array(sorted(common), np.uint32))

    def __len__(self) -> int:
        return len(self.hashes) + 1

    def of(self, features: Iterable[str]) -> list[int]:
        """Return the id of each feature."""
        return [self.ids.get(hashed(feature), 0) for feature in features]
