"""What a word's spelling tells, as named features. Stored models depend on these rules."""

import functools
import itertools
import zlib
from collections import Counter
from collections.abc import Iterable

import numpy as np
import regex

from selfpretrain_runtime.members.ngrams import folded
from selfpretrain_runtime.words import REMEMBERED_WORDS, UNSPACED, shape

LONGEST_AFFIX, MOST_TRIGRAMS = 4, 10
TWO_UNSPACED = regex.compile(rf"(?:[{UNSPACED}]\p{{M}}*){{2}}")


def hashed(feature: str) -> int:
    return zlib.crc32(feature.encode())


@functools.lru_cache(REMEMBERED_WORDS)
def spelling(word: str) -> tuple[str, ...]:
    """The word in lower case and its shape come first."""
    lower = folded(word)
    features = [f"word={lower}", f"shape={shape(word)}", f"length={min(len(word), 8)}"]
    for size in range(1, min(LONGEST_AFFIX + 1, len(lower))):
        features += [f"prefix={lower[:size]}", f"suffix={lower[-size:]}"]
    inner = range(1, len(lower) - 3)[-MOST_TRIGRAMS:]
    return (*features, *(f"inside={lower[start : start + 3]}" for start in inner))


def character_pairs(words: list[str]) -> list[str]:
    """Each word with the one before, and the last with the end. They stand in for words in scripts without spaces."""
    pairs = map("".join, itertools.pairwise(["", *words, ""]))
    return [f"pair={pair}" if TWO_UNSPACED.fullmatch(pair) else "" for pair in pairs]


class Known:
    """The features that training saw often enough, by hash. Their ids count from 1, and 0 stands for any other."""

    def __init__(self, hashes: np.ndarray) -> None:
        self.hashes = hashes
        self.ids = dict(zip(hashes.tolist(), itertools.count(1)))

    @classmethod
    def among(cls, counts: Counter[str], fewest: int, most: int) -> "Known":
        common = {hashed(feature) for feature, count in counts.most_common(most) if count >= fewest}
        return cls(np.array(sorted(common), np.uint32))

    def __len__(self) -> int:
        return len(self.hashes) + 1

    def of(self, features: Iterable[str]) -> list[int]:
        return [self.ids.get(hashed(feature), 0) for feature in features]
