"""What the planner knows of the data and the device, and the one cost model that follows from it."""

import math
from dataclasses import dataclass

OTHER_WORK = 1.0  # on each token, beside the layers' matrix products. It costs as much as so many million weights.
CLASS_COST = 0.05  # of fitting a linear model for one class, against counting its n-grams


@dataclass(frozen=True)
class Encoder:
    """A published encoder. recipes/encoders.yaml explains the fields."""

    name: str  # a folder, or a Hub id with its commit
    weights: float  # in millions, outside the word embeddings
    licence: str = ""
    enough_rows: int = 24_000
    frozen_rows: int = 0
    finetuned_on: str = ""


@dataclass(frozen=True)
class Facts:
    """All that is measured, once, before the first step. Nothing here depends on the test rows."""

    kind: str
    labelled_rows: int
    unlabelled_rows: int
    validation_rows: int
    classes: int
    token_counts: tuple[float, ...]  # of some rows, spread evenly from the shortest to the longest
    corpus_tokens: float
    whole_texts: bool  # a row gets one label, and so may be cut short. Otherwise it is read in windows.
    paired: bool
    on_cpu: bool
    applying_speed: float  # operations a second
    training_speed: float
    counting_speed: float  # tokens a second whose n-grams the host turns into features, whatever the device
    encoders: tuple[Encoder, ...] = ()  # those that suit the language and the task, the best first

    def tokens_a_row(self, length: float = math.inf) -> float:
        """Return how many tokens of a row are read, on average, by a network that takes `length` at a time."""
        most = length if self.whole_texts else math.inf
        return sum(min(count, most) for count in self.token_counts) / len(self.token_counts)

    def seconds_a_token(self, weights: float, trains: bool) -> float:
        """A weight takes two operations a token to apply, and six to train. `weights` is in millions."""
        return (weights + OTHER_WORK) * (6e6 / self.training_speed if trains else 2e6 / self.applying_speed)

    def seconds_a_row(self, weights: float, length: float, trains: bool) -> float:
        return self.tokens_a_row(length) * self.seconds_a_token(weights, trains)

    @property
    def seconds_a_row_without_network(self) -> float:
        return self.tokens_a_row() * (1 + self.classes * CLASS_COST) / self.counting_speed
