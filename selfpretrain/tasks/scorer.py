"""Compare a table of logits with the labels, for any kind of task."""

import dataclasses
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from selfpretrain.tasks.kind import TaskKind, Tuning
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.kinds.decoder import Decoder, Outputs, Prediction

if TYPE_CHECKING:
    from selfpretrain.tasks.metrics.calibration import Validation


@dataclass
class Scorer:
    kind: TaskKind
    decoder: Decoder
    class_ids: dict[str, int] = field(default_factory=dict)  # by the name in the files
    asked_metric: str | None = None

    @property
    def metric(self) -> str:
        return self.kind.metric(self.asked_metric)

    @property
    def width(self) -> int:
        return len(self.decoder.classes)

    def truth(self, examples: list[Example]) -> np.ndarray:
        return self.kind.truth(self, examples)

    def scored(self, logits: np.ndarray, examples: list[Example], given: list[Prediction] | None = None) -> Scored:
        """`given` are the predictions, if they are made already."""
        predictions = given or self.decoder.predictions(logits, examples)
        return dataclasses.replace(self.kind.score(self, logits, predictions, examples), predictions=predictions)

    def score(self, logits: np.ndarray, examples: list[Example]) -> float:
        return self.scored(logits, examples).metrics[self.metric]

    def scored_network(self, outputs: Outputs) -> Scored:
        if self.kind.score_network:
            return self.kind.score_network(self, outputs)
        return self.scored(self.decoder.table(outputs), outputs.examples)

    def but(self, **fields: object) -> "Scorer":
        """With other fields in its decoder."""
        return dataclasses.replace(self, decoder=self.decoder.of(vars(self.decoder) | fields))

    def tuned(self, logits: np.ndarray, examples: list[Example], tuning: Tuning | None = None) -> "Scorer":
        return self.but(**(tuning or self.kind.tuning)(self, logits, examples))

    def tuned_for_blend(self, logits: np.ndarray, examples: list[Example]) -> "Scorer":
        return self.tuned(logits, examples).tuned(logits, examples, self.kind.blend_tuning)

    def labels_to_fit(self, examples: list[Example], balanced: bool) -> "Validation":
        from selfpretrain.tasks.metrics.calibration import Validation

        if self.decoder.rows_compete:
            return Validation.among(self.truth(examples), np.array(list(map(self.decoder.rows_of, examples))))
        return Validation.of(self.kind.likelihood, self.truth(examples), self.width, balanced)

    def ones_at(self, places: list[np.ndarray], examples: list[Example]) -> np.ndarray:
        """A table with a 1 in those rows of each example, which has one place for each column."""
        rows = (np.arange(self.decoder.rows_of(example))[:, None] for example in examples)
        return np.concatenate([own == place for own, place in zip(rows, places, strict=True)]).astype(np.float32)
