"""A linear model of n-grams, stored as plain arrays."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from selfpretrain_runtime.encoding import Example
from selfpretrain_runtime.members.entries import Entries
from selfpretrain_runtime.members.ngrams import Vocabulary, count, features, sides

FILE = "linear.safetensors"


def text_rows(examples: list[Example]) -> list[list[str]]:
    """Return the texts of each example. In multiple choice, each choice makes a pair with its context."""
    if examples and "choices" in examples[0]:
        return [[example["context"], choice] for example in examples for choice in example["choices"]]
    return [example["text"] for example in examples]


def entries_of(vocabularies: list[Vocabulary], rows: list[list[str]], paired: bool) -> Entries:
    """Return the n-gram features of rows, with one block of columns after another for each vocabulary."""
    texts = sides(rows, paired)
    blocks = [
        block
        for vocabulary in vocabularies
        for block in features(vocabulary, count(texts, vocabulary.unit, vocabulary.folding), paired)
    ]
    return Entries.side_by_side(blocks)


@dataclass
class Linear:
    """A trained linear model, with its vocabularies. `paired` says whether its rows are pairs of texts."""

    vocabularies: list[Vocabulary]
    paired: bool
    weights: np.ndarray  # one row a feature, and one column a class
    bias: np.ndarray

    def logits(self, examples: list[Example]) -> np.ndarray:
        return entries_of(self.vocabularies, text_rows(examples), self.paired).times(self.weights) + self.bias

    def save(self, folder: Path) -> None:
        arrays = {"weights": np.ascontiguousarray(self.weights), "bias": self.bias, "paired": np.array([self.paired])}
        for vocabulary in self.vocabularies:
            arrays |= {f"{vocabulary.unit}.hashes": vocabulary.hashes, f"{vocabulary.unit}.rarity": vocabulary.rarity}
        units = " ".join(vocabulary.unit for vocabulary in self.vocabularies)
        folding = self.vocabularies[0].folding if self.vocabularies else "caseless"
        save_file(arrays, folder / FILE, {"units": units, "folding": folding})

    @classmethod
    def load(cls, folder: Path) -> "Linear":
        with safe_open(folder / FILE, "numpy") as file:
            read, units = file.get_tensor, file.metadata()["units"].split()
            folding = file.metadata().get("folding", "lower")
            vocabularies = [Vocabulary(unit, folding, read(f"{unit}.hashes"), read(f"{unit}.rarity")) for unit in units]
            return cls(vocabularies, bool(read("paired")[0]), read("weights"), read("bias"))
