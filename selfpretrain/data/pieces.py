"""Rows that are pieces of other rows, such as a sentence's phrases, or a thread cut after each message.

A model that has learnt the whole knows its pieces by heart, so they cannot show how it does on new text.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np

from selfpretrain.data.store import Stored
from selfpretrain.storage import cached
from selfpretrain_runtime.members.ngrams import WORD, folded

MOST_ROWS, MOST_LETTERS, MOST_COMPARED = 200_000, 1000, 100  # they bound the time that it takes
MANY = 0.3  # of a file's rows


def find_wholes(texts: list[str]) -> np.ndarray:
    """For each text, the place of a longer one that holds it word for word, or else its own."""
    words: list[list[str]] = [WORD.findall(folded(text)) if len(text) <= MOST_LETTERS else [] for text in texts]
    spaced = [f" {' '.join(own)} " for own in words]
    wholes, having = np.arange(len(texts)), defaultdict[str, list[int]](list)
    for place in sorted(np.flatnonzero(list(map(len, words))).tolist(), key=lambda place: -len(words[place])):
        candidates = min((having[word] for word in words[place]), key=len)[:MOST_COMPARED]
        wholes[place] = next((other for other in candidates if spaced[place] in spaced[other]), place)
        for word in dict.fromkeys(words[place]) if wholes[place] == place else ():
            having[word].append(place)
    return wholes


def wholes_of(stored: Stored) -> np.ndarray:
    rows = np.arange(len(stored.marks))
    if len(rows) > MOST_ROWS or (stored.marks["first"] != stored.marks["last"]).any() or stored.marks["group"].any():
        return rows

    def save(folder: Path) -> None:
        np.save(folder / "wholes.npy", find_wholes([" ".join(own.get("text", [])) for own in stored.examples(rows)]))

    return np.load(cached("sides", ["wholes", stored.folder.name], save) / "wholes.npy")


def has_many_pieces(stored: Stored) -> bool:
    """A mere repeat is none."""
    return bool(np.mean(stored.marks["repeat"][wholes_of(stored)] != stored.marks["repeat"]) >= MANY)


def group_with_wholes(stored: Stored) -> None:
    if not stored.marks["group"].any():
        stored.marks["group"] = stored.marks["repeat"][wholes_of(stored)]
