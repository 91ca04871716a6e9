"""`Scorer`: compare a model's logits with the labels, for any kind of task."""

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


def row_weights(examples: list[Example]) -> np.ndarray | None:
    """Return each example's `--weight`, scaled to a mean of 1, or None if they have none."""
    if not any(example.get("weight") for example in examples):
        return None
    weights = np.array([example.get("weight") or 1 for example in examples], float)
    return weights / weights.mean()


@dataclass
class Scorer:
    """A kind of task together with one model's decoder and classes.

    Wherever a method takes `logits` and `examples`, the first is the logit table (see kind.py) of the second.
    """

    kind: TaskKind
    decoder: Decoder
    class_ids: dict[str, int] = field(default_factory=dict)  # a class's name in the files -> its column of the logits
    asked_metric: str | None = None  # None for the kind's default

    @property
    def metric(self) -> str:
        """The name of the metric that `score` returns."""
        return self.kind.metric(self.asked_metric)

    @property
    def favours_rare_classes(self) -> bool:
        """Whether the metric counts every class alike, so that linear models do best with class weights."""
        return self.kind.name == "classification" and self.metric == "macro_f1"

    @property
    def width(self) -> int:
        """The number of the model's classes."""
        return len(self.decoder.classes)

    def truth(self, examples: list[Example]) -> np.ndarray:
        """Return the examples' labels as numeric targets, one for each row of their logit table."""
        return self.kind.truth(self, examples)

    def scored(self, logits: np.ndarray, examples: list[Example], given: list[Prediction] | None = None) -> Scored:
        """Return all metrics and the predictions. Pass the predictions as `given` if they are decoded already."""
        predictions = given or self.decoder.predictions(logits, examples)
        return dataclasses.replace(self.kind.score(self, logits, predictions, examples), predictions=predictions)

    def score(self, logits: np.ndarray, examples: list[Example]) -> float:
        """Return the value of the main metric."""
        return self.scored(logits, examples).metrics[self.metric]

    def scored_network(self, outputs: Outputs) -> Scored:
        """Like `scored`, but from a network's raw outputs, which are by window and token."""
        if self.kind.score_network:
            return self.kind.score_network(self, outputs)
        return self.scored(self.decoder.table(outputs), outputs.examples)

    def but(self, **fields: object) -> "Scorer":
        """Return a copy whose decoder has these fields changed. A field that the decoder lacks is ignored."""
        return dataclasses.replace(self, decoder=self.decoder.of(vars(self.decoder) | fields))

    def tuned(self, logits: np.ndarray, examples: list[Example], tuning: Tuning | None = None) -> "Scorer":
        """Return a copy whose decoder is tuned on these validation examples, as by choosing a multi-label threshold."""
        return self.but(**(tuning or self.kind.tuning)(self, logits, examples))

    def tuned_for_blend(self, logits: np.ndarray, examples: list[Example]) -> "Scorer":
        """Like `tuned`, followed by the tuning that only an ensemble gets."""
        return self.tuned(logits, examples).tuned(logits, examples, self.kind.blend_tuning)

    def labels_to_fit(self, examples: list[Example], balanced: bool) -> "Validation":
        """Return the targets to which temperatures and ensemble weights are fitted. `balanced` adds class weights."""
        from selfpretrain.tasks.metrics.calibration import Validation  # slow to import

        if self.decoder.rows_compete:  # the softmax runs over an example's rows: its choices, or its passage's words
            sizes = np.array([self.decoder.rows_of(example) for example in examples])
            return Validation.of_competing_rows(self.truth(examples), sizes)
        labels = Validation.of(self.kind.likelihood, self.truth(examples), self.width, balanced)
        labels.needs_offsets = self.favours_rare_classes
        if (weights := row_weights(examples)) is not None:
            labels.importance = labels.importance * weights[labels.rows, None]
        return labels

    def one_hot(self, positions: list[np.ndarray], examples: list[Example]) -> np.ndarray:
        """Return an array shaped like the logit table, with a 1 at each example's position among its own rows.

        An example has one position for each column: that of its right choice, or its answer's start and end.
        """
        blocks = [
            np.arange(self.decoder.rows_of(example))[:, None] == position
            for example, position in zip(examples, positions, strict=True)
        ]
        return np.concatenate(blocks).astype(np.float32)
