"""A linear probe: a linear model on the sentence vectors of a published encoder, which is not finetuned."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from selfpretrain_runtime.encoding import Example, Limits, Tokenizer
from selfpretrain_runtime.kinds.texts import encode
from selfpretrain_runtime.members.linear import text_rows
from selfpretrain_runtime.members.network import Forward, Inputs, count_truncated, run_on
from selfpretrain_runtime.members.ngrams import sides
from selfpretrain_runtime.members.pair_similarity import halves, in_bands
from selfpretrain_runtime.members.pooling import Pooling, unit

FILE = "frozen.safetensors"


def features(vectors: np.ndarray, centre: np.ndarray, paired: bool) -> np.ndarray:
    """Return the linear model's features. For pairs, whose sides alternate by row, they compare the two.

    Some encoders put all their vectors close together, so the vectors are centred and normalised again.
    """
    centred = unit(vectors - centre)
    if not paired:
        return centred
    first, second = halves(centred)
    cosines = np.stack([np.multiply(*halves(version)).sum(1) for version in (vectors, centred)], 1)
    product = first * second * np.sqrt(first.shape[1])
    return np.hstack([first / 4, second / 4, abs(first - second) / 2, product / 4, cosines, in_bands(cosines[:, 1:])])


@dataclass
class Vectors:
    """An encoder that gives one vector for each text."""

    tokenizer: Tokenizer
    run: Forward  # gives the last hidden states
    limits: Limits
    pooling: Pooling
    prompt: str  # put before every text, for an encoder that was trained with one
    truncated: int = 0  # texts so far that were truncated

    def forward(self, inputs: Inputs) -> np.ndarray:
        return self.pooling(self.run(inputs), inputs["attention_mask"])

    def of(self, texts: list[str]) -> np.ndarray:
        """Return the vectors of texts. A repeated text is encoded once."""
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}  # choices repeat their context
        rows = encode(self.tokenizer, {"text": [[self.prompt + text] for text in places]}, self.limits)
        self.truncated += count_truncated(rows)
        return np.stack(run_on(rows, self.tokenizer, self.forward))[[places[text] for text in texts]]


@dataclass
class Frozen:
    """A trained linear probe, with its encoder."""

    vectors: Vectors
    paired: bool
    centre: np.ndarray  # subtracted from every vector
    weights: np.ndarray  # one row a feature, and one column a class
    bias: np.ndarray

    def features_of(self, examples: list[Example]) -> np.ndarray:
        return features(self.vectors.of(sides(text_rows(examples), self.paired)), self.centre, self.paired)

    def logits(self, examples: list[Example]) -> np.ndarray:
        return self.features_of(examples) @ self.weights + self.bias

    def save(self, folder: Path) -> None:
        """Save the linear model and the pooling. The encoder's own files are saved by its learner."""
        arrays = {"centre": self.centre, "weights": np.ascontiguousarray(self.weights), "bias": self.bias}
        arrays |= {"paired": np.array([self.paired]), "length": np.array([self.vectors.limits.length])}
        layers, metadata = self.vectors.pooling.stored()
        save_file(arrays | layers, folder / FILE, metadata | {"prompt": self.vectors.prompt})

    @classmethod
    def load(cls, folder: Path, tokenizer: Tokenizer, run: Forward) -> "Frozen":
        with safe_open(folder / FILE, "numpy") as file:
            read = file.get_tensor
            limits = Limits(int(read("length")[0]))
            vectors = Vectors(tokenizer, run, limits, Pooling.read(file), file.metadata()["prompt"])
            return cls(vectors, bool(read("paired")[0]), read("centre"), read("weights"), read("bias"))
