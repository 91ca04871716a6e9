"""The one form in which every model gives its logits, so that a blend can add them.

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
    owners: np.ndarray  # the example of each feature
    examples: list[Example]


@dataclass(frozen=True)
class Decoder:
    """Its fields are stored with the model."""

    classes: list[str]
    columns: ClassVar[tuple[str, ...]] = ("prediction", "probability")
    names_classes: ClassVar[bool] = True  # a column of the table stands for one of `classes`
    rows_compete: ClassVar[bool] = False  # one of an example's rows is right, and not one of a row's columns

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Self:
        return cls(**{field.name: stored[field.name] for field in dataclasses.fields(cls) if field.name in stored})

    def encode(self, tokenizer: Tokenizer, batch: Rows, limits: Limits) -> Rows:
        """One row a feature: the network's inputs, `length`, and `example`, which is its example's place."""
        raise NotImplementedError

    def table(self, outputs: Outputs) -> np.ndarray:
        raise NotImplementedError

    def predictions(self, logits: np.ndarray, examples: list[Example]) -> list[Prediction]:
        raise NotImplementedError

    def rows_of(self, example: Example) -> int:
        return 1

    def split(self, logits: np.ndarray, examples: list[Example]) -> list[np.ndarray]:
        return np.split(logits, np.cumsum(list(map(self.rows_of, examples)))[:-1])

    def shown(self, examples: list[Example]) -> list[Example]:
        """What the models get to see of them."""
        return examples

    def restored(self, logits: np.ndarray, examples: list[Example]) -> np.ndarray:
        """From the table of what was shown to that of the examples themselves."""
        return logits

    def chances(self, logits: np.ndarray, examples: list[Example]) -> np.ndarray | None:
        """One row an example, and one column a class or a choice. None if this kind has no such thing."""
        return None

    def sureness(self, logits: np.ndarray, predictions: list[Prediction]) -> np.ndarray:
        """A row is as sure as its least sure decision."""
        return np.array([np.min(row["probability"]) for row in predictions])

    def decisions(self, logits: np.ndarray) -> np.ndarray:
        """One example's table, with one row a decision and one column an option."""
        return logits.T if self.rows_compete else logits

    def only_sure(self, row: Prediction, limit: float) -> Prediction:
        """With the answers that are less probable left empty."""
        return row if row["probability"] >= limit else row | {key: None for key in self.columns if key != "probability"}

    def renamed(self, name: str, names: dict[str, str]) -> str:
        """One of its classes."""
        return names.get(name, name) if self.names_classes else name

    def merged(self, logits: np.ndarray) -> np.ndarray:
        """From the columns of some classes to that of the one which they become."""
        return logsumexp(logits, 1)
