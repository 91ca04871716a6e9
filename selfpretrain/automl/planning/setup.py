"""The choices that hold for a whole fit: its encoders, the length of their input, and the number of validation rows.

Like the planner, this is pure: it reads no clock and no file.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from selfpretrain.automl.planning.facts import Encoder, Facts

SECONDS_FOR_OWN_NETWORKS = 300  # from this budget on, every fit measures whether pretraining helps
MOST_PREPARING_SHARE = 0.25  # of a shorter budget, to make a vocabulary and to tokenize the text
# The rough share of the budget for finetuning a published encoder: alone, and beside our own networks.
FINETUNING_SHARE, FINETUNING_SHARE_BESIDE_OWN = 0.65, 0.45
EPOCHS, ROWS_PER_CLASS = 3, 100  # that finetuning needs at least. The rows count every epoch.
LENGTHS = (512, 256, 128)  # the choices for a published encoder's longest input, in tokens
WINDOW = 384  # that length for tagging, for questions and for the related checkpoint
# One pass over the validation rows may take the first share of the budget, or the second to reach the wanted rows.
VALIDATION_SHARE, MOST_VALIDATION_SHARE = 0.08, 0.22
WANTED_VALIDATION_ROWS, FEWEST_VALIDATION_ROWS = 500, 50
OWN_NETWORKS = 4  # roughly how many of our own networks a fit validates


@dataclass(frozen=True)
class Setup:
    """The choices that hold for a whole fit. plan.json stores these fields."""

    own_networks: bool  # whether our own small encoder is pretrained and finetuned
    validation_rows: int
    length: int = LENGTHS[-1]  # of the published encoders' longest input, in tokens
    frozen: Encoder | None = None  # the published encoder that is applied as it is
    finetuned: Encoder | None = None  # the one that is finetuned
    related: Encoder | None = None  # the one that its makers finetuned on a similar task

    @property
    def encoders(self) -> list[Encoder]:
        """The distinct published encoders."""
        return list(dict.fromkeys(filter(None, (self.finetuned, self.frozen, self.related))))

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Setup":
        """Rebuild a setup from its entry in plan.json."""
        encoders: dict[str, Any] = {key: Encoder(**value) for key, value in stored.items() if isinstance(value, dict)}
        return cls(**stored | encoders)


def has_time_for_own_networks(facts: Facts, budget: float) -> bool:
    if budget >= SECONDS_FOR_OWN_NETWORKS or not facts.on_cpu:
        return True
    if facts.encoders:  # ours would learn too little to be of use beside a published encoder
        return False
    return facts.corpus_tokens / facts.counting_speed <= MOST_PREPARING_SHARE * budget


def choose_encoders(facts: Facts, seconds: float) -> tuple[Encoder, Encoder]:
    """Return the encoder to finetune in so many seconds, and the one to apply as it is."""
    general = [encoder for encoder in facts.encoders if not encoder.finetuned_on]

    def is_affordable(encoder: Encoder, rows: float, trains: bool) -> bool:
        validation_rows = min(facts.validation_rows, WANTED_VALIDATION_ROWS)
        validating = validation_rows * facts.seconds_per_row(encoder.weights, LENGTHS[-1], trains=False)
        return validating + rows * facts.seconds_per_row(encoder.weights, LENGTHS[-1], trains) <= seconds

    for encoder in general:
        rows = max(min(EPOCHS * facts.labelled_rows, encoder.enough_rows), ROWS_PER_CLASS * facts.classes)
        if is_affordable(encoder, rows, trains=True):
            return encoder, encoder
    cheapest = min(general, key=lambda encoder: encoder.weights)
    if facts.whole_texts and not facts.paired:
        for encoder in general:
            rows = min(facts.labelled_rows, encoder.frozen_rows)
            if encoder.frozen_rows and is_affordable(encoder, rows, trains=False):
                return cheapest, encoder
    return cheapest, cheapest


def choose_length(facts: Facts, encoder: Encoder, seconds: float) -> int:
    """Return the longest input, in tokens, at which there is time to finetune the encoder."""
    if not facts.whole_texts:
        return WINDOW
    for length in LENGTHS:
        if EPOCHS * facts.labelled_rows * facts.seconds_per_row(encoder.weights, length, trains=True) <= seconds:
            return length
    return LENGTHS[-1]


def choose_validation_rows(facts: Facts, seconds_per_row: float, budget: float, requested: Mapping[str, Any]) -> int:
    """Return how many validation rows to use. A short budget cannot spare the time for an encoder to read thousands."""
    if "validation_rows" in requested:
        return facts.validation_rows
    wanted = min(WANTED_VALIDATION_ROWS, MOST_VALIDATION_SHARE * budget / seconds_per_row)
    rows = max(FEWEST_VALIDATION_ROWS, wanted, VALIDATION_SHARE * budget / seconds_per_row)
    return math.ceil(min(facts.validation_rows, rows))


def choose_setup(facts: Facts, budget: float, requested: Mapping[str, Any]) -> Setup:
    """Return the setup for a budget in seconds. `requested` has what the user has set in the recipe's fit section."""
    own_networks = requested.get("own_networks", has_time_for_own_networks(facts, budget))
    if not facts.encoders:
        # Our own encoder is not sized yet, so only the overhead of each token is counted.
        seconds_per_row = OWN_NETWORKS * facts.seconds_per_row(weights=0, length=LENGTHS[-1], trains=False)
        return Setup(own_networks, choose_validation_rows(facts, seconds_per_row, budget, requested))
    seconds = budget * (FINETUNING_SHARE_BESIDE_OWN if own_networks else FINETUNING_SHARE)
    finetuned, frozen = choose_encoders(facts, seconds)
    related = next((encoder for encoder in facts.encoders if encoder.finetuned_on), None)
    length = requested.get("published_length") or choose_length(facts, finetuned, seconds)
    largest = max(encoder.weights for encoder in (finetuned, frozen, related) if encoder)
    rows = choose_validation_rows(facts, facts.seconds_per_row(largest, length, trains=False), budget, requested)
    return Setup(own_networks, rows, length, frozen, finetuned, related)
