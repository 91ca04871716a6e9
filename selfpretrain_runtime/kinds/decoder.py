"""The base class of decoders, and the table form in which every model gives its logits, so that they can be added.

A table has a row for each whole text, for each word to tag, or for each choice. For a question it has a row for no
answer and then one for each word of the passage, with columns for the start and the end.
"""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from selfpretrain_runtime.activations import logsumexp
from selfpretrain_runtime.encoding import Example, Limits, Rows, Tokenizer

Prediction = dict[str, Any]  # what `predict` adds to a row


@dataclass
class Outputs:
    """A network's logits, with what is needed to read them."""

    logits: list[np.ndarray]  # one array a feature
    features: Iterable[dict[str, Any]]  # as `encode` made them
    owners: np.ndarray  # for each feature, the index of its example
    examples: list[Example]


@dataclass(frozen=True)
class Decoder:
    """Encodes one kind of task for a network, and decodes logits as predictions. Its fields are stored."""

    classes: list[str]
    columns: ClassVar[tuple[str, ...]] = ("prediction", "probability")  # that `predict` adds
    names_classes: ClassVar[bool] = True  # a column of the table stands for one of `classes`
    rows_compete: ClassVar[bool] = False  # the softmax is over an example's rows, and not over a row's columns

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Self:
        """Build it from stored settings, ignoring those that are not its fields."""
        return cls(**{field.name: stored[field.name] for field in dataclasses.fields(cls) if field.name in stored})

    def encode(self, tokenizer: Tokenizer, batch: Rows, limits: Limits) -> Rows:
        """Tokenize a batch as features. Each has the network's inputs, `length`, and the index of its `example`."""
        raise NotImplementedError

    def table(self, outputs: Outputs) -> np.ndarray:
        """Turn a network's logits for each feature into the table form."""
        raise NotImplementedError

    def predictions(self, logits: np.ndarray, examples: list[Example]) -> list[Prediction]:
        """Turn a table of logits into one prediction for each example."""
        raise NotImplementedError

    def rows_of(self, example: Example) -> int:
        """Return how many rows of a table belong to an example."""
        return 1

    def split(self, logits: np.ndarray, examples: list[Example]) -> list[np.ndarray]:
        """Split a table into one array for each example."""
        return np.split(logits, np.cumsum(list(map(self.rows_of, examples)))[:-1])

    def shown(self, examples: list[Example]) -> list[Example]:
        """Return the examples as the models are to read them. A tagger is not shown unknown punctuation."""
        return examples

    def restored(self, logits: np.ndarray, examples: list[Example]) -> np.ndarray:
        """Turn the table for `shown(examples)` into that for the examples themselves."""
        return logits

    def probabilities(self, logits: np.ndarray, examples: list[Example]) -> np.ndarray | None:
        """Return probabilities of [examples, classes or choices], or None if this kind of task has none."""
        return None

    def confidence(self, logits: np.ndarray, predictions: list[Prediction]) -> np.ndarray:
        """Return each example's confidence: the probability of its least certain decision."""
        return np.array([np.min(row["probability"]) for row in predictions])

    def decisions(self, logits: np.ndarray) -> np.ndarray:
        """Rearrange one example's table as [decisions, options], such as [words, tags]. Each row is one softmax."""
        return logits.T if self.rows_compete else logits

    def only_confident(self, row: Prediction, threshold: float) -> Prediction:
        """Return the prediction with the answers below a probability threshold left empty."""
        if row["probability"] >= threshold:
            return row
        return row | {key: None for key in self.columns if key != "probability"}

    def renamed(self, name: str, names: dict[str, str]) -> str:
        """Return the name of one class after a renaming. `names` maps old names to new ones."""
        return names.get(name, name) if self.names_classes else name

    def merging(self, classes: list[str], merges: list[list[int]]) -> "Decoder":
        """Return the decoder for new classes. `merges` has for each the columns of the old classes that it joins."""
        return dataclasses.replace(self, classes=classes)

    def merged(self, logits: np.ndarray) -> np.ndarray:
        """Combine the logits of several classes into that of the one class which they become."""
        return logsumexp(logits, 1)
