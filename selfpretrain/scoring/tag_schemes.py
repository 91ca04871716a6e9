"""Read a checkpoint's tags as a file's tags are read, whatever their scheme."""

import functools

import numpy as np

from selfpretrain.errors import InputError
from selfpretrain.formats.table import BadRow
from selfpretrain.formats.tags import TAG, all_tags, as_bio

IMPOSSIBLE = 30  # below a word's best logit


def is_bio(tags: tuple[str, ...]) -> bool:
    return all(tag == "O" or tag.startswith(("B-", "I-")) for tag in tags)


@functools.cache
def readings(tags: tuple[str, ...]) -> list[list[str]]:
    """[tag before, tag]: each tag in BIO. A last row stands for the start of a sentence."""
    are_bare = not any(TAG.fullmatch(tag) for tag in tags if tag != "O")
    try:
        return [[as_bio([before, tag], are_bare)[1] for tag in tags] for before in (*tags, "O")]
    except BadRow:
        raise InputError(f"The model's tags ({', '.join(tags[:10])}) follow no known scheme.") from None


def bio_tags(tags: tuple[str, ...]) -> list[str]:
    return list(tags) if is_bio(tags) else all_tags(readings(tags)[-1])


def bio_logits(logits: np.ndarray, tags: tuple[str, ...]) -> np.ndarray:
    """From a sentence's logits over `tags` to those over `bio_tags`. A word follows the best tag of the one before."""
    if is_bio(tags):
        return logits
    places = {tag: place for place, tag in enumerate(bio_tags(tags))}
    found = np.tile(logits.max(1, keepdims=True) - IMPOSSIBLE, len(places))
    before = -1
    for word, own in enumerate(logits):
        np.maximum.at(found[word], [places[tag] for tag in readings(tags)[before]], own)
        before = int(own.argmax())
    return found
