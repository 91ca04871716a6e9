"""Punctuation that a tagger was never taught. It would take such a mark for one more word of an entity.

So the tagger is not shown it. The mark is then outside, unless the words on both sides are of one entity.
"""

import zlib
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import regex

from selfpretrain_runtime.activations import logsumexp
from selfpretrain_runtime.encoding import Example
from selfpretrain_runtime.normalization import normalized_words

MARK = regex.compile(r"[\p{P}`´]+")
FEWEST_TO_LEARN = 5  # times that a mark stands outside entities
IMPOSSIBLE = 30  # below the logit of O

Marks = dict[str, Any]  # `outside` lists the marks that were learnt, and `inside` the others' places in entities


def neighbourhoods(words: list[str], place: int) -> set[int]:
    """The mark with the word before it, as in `Inc.`, and with the word after it, as in `'s`."""
    before, mark, after = words[place - 1] if place else "", words[place], "".join(words[place + 1 : place + 2])
    pairs = [f"{before} {mark}"] * bool(before) + [f"{mark} {after}"] * bool(after)
    return {zlib.crc32(pair.casefold().encode()) for pair in pairs}


def learn_marks(examples: Iterable[Example]) -> Marks:
    outside: Counter[str] = Counter()
    inside: dict[str, set[int]] = {}
    for example in examples:
        words = normalized_words(example["tokens"])
        for place, (word, tag) in enumerate(zip(example["tokens"], example["label"], strict=True)):
            if not MARK.fullmatch(word):
                continue
            if tag == "O":
                outside[word] += 1
            else:
                inside.setdefault(word, set()).update(neighbourhoods(words, place))
    learnt = sorted(mark for mark, count in outside.items() if count >= FEWEST_TO_LEARN)
    places = {own for mark, found in inside.items() if mark not in learnt for own in found}
    return {"outside": learnt, "inside": sorted(places)}


def shown_words(words: list[str], marks: Marks | None) -> list[bool]:
    """A model with no record of its marks is shown them all."""
    if not marks:
        return [True] * len(words)
    inside = set(marks["inside"])
    forms = [words, normalized_words(words)] if inside else []  # an older model learnt the words as they stand

    def is_shown(place: int) -> bool:
        if not MARK.fullmatch(words[place]) or words[place] in marks["outside"]:
            return True
        return any(neighbourhoods(form, place) & inside for form in forms)

    shown = list(map(is_shown, range(len(words))))
    return shown if any(shown) else [True] * len(words)


def with_marks_back(logits: np.ndarray, shown: list[bool], tags: list[str]) -> np.ndarray:
    """A mark is inside an entity as surely as the next word continues one."""
    whole = np.zeros((len(shown), len(tags)), logits.dtype)
    whole[shown] = logits
    continues, outside = np.array([tag.startswith("I-") for tag in tags]), tags.index("O")
    first_word, last_word = np.flatnonzero(shown)[[0, -1]]
    for place in np.flatnonzero(np.logical_not(shown))[::-1]:
        is_between_words = first_word < place < last_word
        following = whole[place + 1] if is_between_words else np.where(continues, -IMPOSSIBLE, 0)
        rest = logsumexp(following[~continues])
        whole[place] = np.where(continues, following, rest - IMPOSSIBLE)
        whole[place, outside] = rest
    return whole
