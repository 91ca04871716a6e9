"""What `predict` adds to a row: the prediction, the probabilities, or nothing where the model is not sure enough."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from selfpretrain.errors import InputError
from selfpretrain.kinds.labels import Example
from selfpretrain_runtime.kinds.texts import Classes, Labels
from selfpretrain_runtime.system import System

WITHHELD = ("prediction", "answer_start", "entities")


@dataclass
class Labeller:
    system: System
    every_class: bool = False
    min_probability: float | None = None
    withheld: int = 0  # rows so far

    def __post_init__(self) -> None:
        if self.min_probability is None:
            return
        if "probability" not in self.system.decoder.columns:
            raise InputError(f"--min_probability: a {self.system.kind} model gives no probabilities.")
        if not 0 <= self.min_probability <= 1:
            raise InputError(f"--min_probability must be from 0 to 1, not {self.min_probability:g}.")

    @property
    def class_columns(self) -> list[str]:
        is_wanted = self.every_class and isinstance(self.system.decoder, Classes | Labels)
        return [f"probability_{name}" for name in self.system.decoder.classes] if is_wanted else []

    @property
    def outputs(self) -> list[str]:
        return [*self.system.decoder.columns, *self.class_columns]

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
        decoder, (logits, rows) = self.system.decoder, self.system.apply(examples)
        if (columns := self.class_columns) and (chances := decoder.chances(logits, examples)) is not None:
            for row, own in zip(rows, chances.tolist(), strict=True):
                row.update(zip(columns, own, strict=True))
        if not self.min_probability:
            return rows, np.ones(len(examples), bool)
        return rows, decoder.sureness(logits, rows) >= self.min_probability
