"""A linear-chain CRF over words, their spelling and their neighbours, stored as plain arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from selfpretrain_runtime.encoding import Example
from selfpretrain_runtime.kinds.tag_paths import log_marginals
from selfpretrain_runtime.members.spelling import Known, spelling
from selfpretrain_runtime.normalization import normalized_words

FILE = "crf.safetensors"
ALWAYS = "always"  # every word has this feature, so its weights are the biases
REACH = 2  # words to either side
# N-grams around a word, as first and last offsets. In a script without spaces, they stand in for real words.
WORD_NGRAMS, SHAPE_NGRAMS = ((-2, -1), (-1, 0), (0, 1), (1, 2)), ((-1, 0), (0, 1), (-1, 1))


def features_of(words: list[str]) -> Iterator[list[str]]:
    """Yield the names of each word's features."""
    spellings = list(map(spelling, words))
    lowers, shapes = (
        [*["start"] * REACH, *(word_spelling[index] for word_spelling in spellings), *["end"] * REACH]
        for index in (0, 1)  # where `spelling` has the word in lower case, and its shape
    )
    for place, word_spelling in enumerate(spellings, REACH):
        features = [ALWAYS, *word_spelling]
        for offset in (*range(-REACH, 0), *range(1, REACH + 1)):
            features += [f"{offset} {lowers[place + offset]}", f"{offset} {shapes[place + offset]}"]
        features += [f"{offset} ends {lowers[place + offset][-3:]}" for offset in (-1, 1)]
        for items, ngrams in ((lowers, WORD_NGRAMS), (shapes, SHAPE_NGRAMS)):
            features += [f"{first} {' '.join(items[place + first : place + last + 1])}" for first, last in ngrams]
        yield features


@dataclass
class Crf:
    known: Known
    weights: np.ndarray  # one row a feature id, and one column a tag
    transitions: np.ndarray  # [tag before, tag]
    normalizes: bool = True  # false in older models, which learnt without `normalized_words`

    def scores(self, words: list[str]) -> np.ndarray:
        """Return the emission scores of a sentence, as [words, tags]."""
        ids = list(map(self.known.of, features_of(normalized_words(words) if self.normalizes else words)))
        starts = np.cumsum([0, *map(len, ids)])[:-1]
        return np.add.reduceat(self.weights[np.concatenate(ids)], starts).astype(float)

    def logits(self, examples: list[Example]) -> np.ndarray:
        """Return the log-probability of each word's tags, given its whole sentence."""
        transitions = np.pad(self.transitions, ((0, 1), (0, 0)))  # any tag may come first
        return np.concatenate(log_marginals([self.scores(example["tokens"]) for example in examples], transitions))

    def save(self, folder: Path) -> None:
        arrays = {"hashes": self.known.hashes, "weights": self.weights, "transitions": self.transitions}
        save_file(arrays | {"normalizes": np.array([self.normalizes])}, folder / FILE)

    @classmethod
    def load(cls, folder: Path) -> "Crf":
        arrays = load_file(folder / FILE)
        return cls(
            Known(arrays["hashes"]), arrays["weights"], arrays["transitions"], bool(arrays.get("normalizes", False))
        )
