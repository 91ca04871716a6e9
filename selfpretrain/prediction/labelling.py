"""What `predict` adds to a row: the prediction, the probabilities, or nothing where the model is not sure enough."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from selfpretrain.errors import InputError
from selfpretrain.kinds.kind import TaskKind
from selfpretrain.kinds.labels import Example
from selfpretrain.prediction.system import System
from selfpretrain.scoring.scored_split import Scored
from selfpretrain.scoring.whole_text import past_cut

WITH_CLASSES = ("classification", "multilabel")  # the kinds that give a row one probability a class
WITHHELD = ("prediction", "answer_start", "entities")


def chances_of(kind: TaskKind, scored: Scored) -> np.ndarray:
    logits = scored.arrays["logits"]
    return expit(logits) if kind.name == "multilabel" else softmax(logits, 1)


def sureness(kind: TaskKind, scored: Scored) -> np.ndarray:
    """A row is as sure as its least sure decision: on a word's tag, or on whether it has a label."""
    if kind.name == "multilabel":
        logits = scored.arrays["logits"]
        return expit(np.where(past_cut(scored.arrays) > 0, logits, -logits)).min(1)
    return np.array([np.min(row["probability"]) for row in scored.predictions])


@dataclass
class Labeller:
    system: System
    every_class: bool = False
    min_probability: float | None = None
    withheld: int = 0  # rows so far

    def __post_init__(self) -> None:
        if self.min_probability is None:
            return
        if "probability" not in self.system.kind.outputs:
            raise InputError(f"--min_probability: a {self.system.kind.name} model gives no probabilities.")
        if not 0 <= self.min_probability <= 1:
            raise InputError(f"--min_probability must be from 0 to 1, not {self.min_probability:g}.")

    @property
    def class_columns(self) -> list[str]:
        is_wanted = self.every_class and self.system.kind.name in WITH_CLASSES
        return [f"probability_{name}" for name in self.system.classes] if is_wanted else []

    @property
    def outputs(self) -> list[str]:
        return [*self.system.kind.outputs, *self.class_columns]

    def __call__(self, examples: list[Example], finer: list[Example] | None = None) -> list[dict[str, Any]]:
        """`finer` is for a tagger that learnt from words, and is given raw text.

        Its tags stay those of the words between spaces, in `examples`. Its entities come from the finer words.
        """
        rows, sure = self.described(finer or examples)
        unlike = [place for place, own in enumerate(finer or []) if own["tokens"] != examples[place]["tokens"]]
        for place, row, own in zip(unlike, *self.described([examples[place] for place in unlike]), strict=True):
            rows[place] |= row
            sure[place] &= own
        for place in np.flatnonzero(~sure).tolist():
            rows[place] |= dict.fromkeys(WITHHELD)
            self.withheld += 1
        return rows

    def described(self, examples: list[Example]) -> tuple[list[dict[str, Any]], np.ndarray]:
        """Also returns whether each row is sure enough."""
        if not examples:
            return [], np.ones(0, bool)
        kind, scored = self.system.kind, self.system.scored(examples)
        if columns := self.class_columns:
            for row, chances in zip(scored.predictions, chances_of(kind, scored).tolist(), strict=True):
                row.update(zip(columns, chances, strict=True))
        if not self.min_probability:
            return scored.predictions, np.ones(len(examples), bool)
        return scored.predictions, sureness(kind, scored) >= self.min_probability
