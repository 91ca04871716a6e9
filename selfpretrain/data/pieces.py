"""Find rows that are pieces of other rows, such as a sentence's phrases, or a thread as it stood after each message.

A model that has learnt the whole text knows its pieces by heart, so they cannot show how it does on new text. The
recipe key is `group_pieces`. These pieces have nothing to do with a tokenizer's word pieces.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np

from selfpretrain.data.store import Stored
from selfpretrain.storage import cached
from selfpretrain_runtime.members.ngrams import WORD, folded

# These bound the search's time: the rows of a file, the length of a text, and the texts that each is compared with.
MOST_ROWS, MOST_CHARACTERS, MOST_COMPARED = 200_000, 1000, 100
MANY_COPIES = 0.3  # share of a file's rows, from which pieces or near copies are taken to be no accident


def find_wholes(texts: list[str]) -> np.ndarray:
    """Return for each text the index of a longer one that contains it word for word, or else its own index."""
    words: list[list[str]] = [WORD.findall(folded(text)) if len(text) <= MOST_CHARACTERS else [] for text in texts]
    spaced = [f" {' '.join(row)} " for row in words]
    wholes, wholes_with_word = np.arange(len(texts)), defaultdict[str, list[int]](list)
    longest_first = sorted((index for index, row in enumerate(words) if row), key=lambda index: -len(words[index]))
    for index in longest_first:
        with_rarest_word = min((wholes_with_word[word] for word in words[index]), key=len)[:MOST_COMPARED]
        wholes[index] = next((other for other in with_rarest_word if spaced[index] in spaced[other]), index)
        if wholes[index] == index:
            for word in dict.fromkeys(words[index]):
                wholes_with_word[word].append(index)
    return wholes


def wholes_of(stored: Stored) -> np.ndarray:
    """Return `find_wholes` of a source, cached. Large files, pairs and rows with groups are not searched."""
    rows = np.arange(len(stored.marks))
    has_pairs = (stored.marks["first"] != stored.marks["last"]).any()
    if len(rows) > MOST_ROWS or has_pairs or stored.marks["group"].any():
        return rows

    def save(folder: Path) -> None:
        np.save(folder / "wholes.npy", find_wholes([" ".join(row.get("text", [])) for row in stored.examples(rows)]))

    return np.load(cached("sides", ["wholes", stored.folder.name], save) / "wholes.npy")


def has_many_pieces(stored: Stored) -> bool:
    """Return whether many rows are pieces of longer ones. A plain duplicate does not count as a piece."""
    return bool(np.mean(stored.marks["repeat"][wholes_of(stored)] != stored.marks["repeat"]) >= MANY_COPIES)


def group_with_wholes(stored: Stored) -> None:
    """Put each piece in the group of the text that contains it, unless the rows have groups already."""
    if not stored.marks["group"].any():
        stored.marks["group"] = stored.marks["repeat"][wholes_of(stored)]
