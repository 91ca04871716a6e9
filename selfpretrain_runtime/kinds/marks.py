"""Hide punctuation marks that a tagger never saw in training. It would take them for more words of an entity.

A hidden mark is tagged O, unless the words on both sides belong to one entity.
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
FEWEST_TO_LEARN = 5  # a mark counts as learnt once it has stood outside entities so often
IMPOSSIBLE = 30  # a tag whose logit is so far below the best is ruled out

# `outside` lists the learnt marks. `inside` has the `neighbourhoods` in which any other mark stood in an entity.
Marks = dict[str, Any]


def neighbourhoods(words: list[str], place: int) -> set[int]:
    """Return hashes of the mark with the word before it, as in `Inc.`, and with the one after it, as in `'s`."""
    mark, pairs = words[place], []
    if place and words[place - 1]:
        pairs.append(f"{words[place - 1]} {mark}")
    if place + 1 < len(words) and words[place + 1]:
        pairs.append(f"{mark} {words[place + 1]}")
    return {zlib.crc32(pair.casefold().encode()) for pair in pairs}


def learn_marks(examples: Iterable[Example]) -> Marks:
    """Return the record of the punctuation in the training rows, which is stored with the model."""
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
    contexts = {context for mark, found in inside.items() if mark not in learnt for context in found}
    return {"outside": learnt, "inside": sorted(contexts)}


def shown_words(words: list[str], marks: Marks | None) -> list[bool]:
    """Return for each word whether the tagger is shown it. A model with no record of marks is shown all."""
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
    """Insert rows of logits for the hidden marks. A mark is in an entity as surely as the next word continues one."""
    restored = np.zeros((len(shown), len(tags)), logits.dtype)
    restored[shown] = logits
    continues, outside = np.array([tag.startswith("I-") for tag in tags]), tags.index("O")
    first_word, last_word = np.flatnonzero(shown)[[0, -1]]
    for place in np.flatnonzero(np.logical_not(shown))[::-1]:
        is_between_words = first_word < place < last_word
        following = restored[place + 1] if is_between_words else np.where(continues, -IMPOSSIBLE, 0)
        not_continuing = logsumexp(following[~continues])
        restored[place] = np.where(continues, following, not_continuing - IMPOSSIBLE)
        restored[place, outside] = not_continuing
    return restored
