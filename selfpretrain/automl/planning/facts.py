"""What the planner knows of the data and the device, and the cost model that estimates seconds from it."""

import math
from dataclasses import dataclass

# The work on each token beside the layers' matrix products, as the millions of weights that would cost as much.
OVERHEAD_WEIGHTS = 1.0
CLASS_COST = 0.05  # the time to fit a linear model for one class, as a share of the time to count its n-grams


@dataclass(frozen=True)
class Encoder:
    """A published encoder. recipes/encoders.yaml explains the fields, and plan.json stores them."""

    name: str  # a folder, or a Hub id with its commit
    weights: float  # in millions, outside the word embeddings
    licence: str = ""
    enough_rows: int = 24_000
    frozen_rows: int = 0
    finetuned_on: str = ""


@dataclass(frozen=True)
class Facts:
    """The measurements of the data and the device, taken once before the first step. None depends on the test rows."""

    kind: str  # of task
    labelled_rows: int
    unlabelled_rows: int
    validation_rows: int
    classes: int
    token_counts: tuple[float, ...]  # quantiles of the tokens in a row, from the shortest to the longest
    corpus_tokens: float  # in all the text that pretraining may read
    whole_texts: bool  # whether a row gets one label, and so may be truncated. Otherwise it is read in windows.
    paired: bool  # whether a row has two texts
    on_cpu: bool
    inference_speed: float  # floating-point operations per second
    training_speed: float  # likewise
    counting_speed: float  # tokens per second that the CPU turns into n-gram features
    encoders: tuple[Encoder, ...] = ()  # the published ones that suit the language and the task, the best first
    has_features: bool = False  # whether the rows have side columns

    def tokens_per_row(self, length: float = math.inf) -> float:
        """Return how many tokens of a row a network reads on average, if its longest input is `length`."""
        most = length if self.whole_texts else math.inf
        return sum(min(count, most) for count in self.token_counts) / len(self.token_counts)

    def seconds_per_token(self, weights: float, trains: bool) -> float:
        """Return the time of a token in a network with so many million weights.

        Each weight takes two operations in inference, and six in training.
        """
        return (weights + OVERHEAD_WEIGHTS) * (6e6 / self.training_speed if trains else 2e6 / self.inference_speed)

    def seconds_per_row(self, weights: float, length: float, trains: bool) -> float:
        return self.tokens_per_row(length) * self.seconds_per_token(weights, trains)

    @property
    def tfidf_seconds_per_row(self) -> float:
        """The time of a row in the TF-IDF model. The other models without a network cost a multiple of it."""
        return self.tokens_per_row() * (1 + self.classes * CLASS_COST) / self.counting_speed
