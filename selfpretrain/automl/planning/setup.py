"""The choices that hold for a whole fit: its encoders, how much they read, and how many rows validate.

Like the planner, this is pure: it reads no clock and no file.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from selfpretrain.automl.planning.facts import Encoder, Facts

SECONDS_FOR_OWN_NETWORKS = 300  # from this budget on, every fit answers the paper's question
MOST_PREPARING_SHARE = 0.25  # of a shorter one, to make a vocabulary and to tokenize the text
FINETUNING_SHARE, FINETUNING_SHARE_BESIDE_OWN = 0.65, 0.45  # of the budget, roughly, when an encoder is chosen
EPOCHS, ROWS_A_CLASS = 3, 100  # that finetuning needs at least, with each epoch counted
LENGTHS, WINDOW = (512, 256, 128), 384  # tokens
# One pass over the validation rows may take the first share of the budget, or the second to reach the wanted rows.
VALIDATION_SHARE, MOST_VALIDATION_SHARE = 0.08, 0.22
WANTED_VALIDATION_ROWS, FEWEST_VALIDATION_ROWS = 500, 50
OWN_NETWORKS = 4  # that a fit validates, roughly


@dataclass(frozen=True)
class Setup:
    own_networks: bool  # whether our small encoder is pretrained and finetuned
    validation_rows: int
    length: int = LENGTHS[-1]  # of the published encoders
    frozen: Encoder | None = None  # to apply as it is
    finetuned: Encoder | None = None
    related: Encoder | None = None  # it was finetuned on a like task

    @property
    def encoders(self) -> list[Encoder]:
        return list(dict.fromkeys(filter(None, (self.finetuned, self.frozen, self.related))))

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Setup":
        encoders: dict[str, Any] = {key: Encoder(**value) for key, value in stored.items() if isinstance(value, dict)}
        return cls(**stored | encoders)


def has_time_for_own_networks(facts: Facts, budget: float) -> bool:
    if budget >= SECONDS_FOR_OWN_NETWORKS or not facts.on_cpu:
        return True
    if facts.encoders:  # they would learn too little to be of use beside it
        return False
    return facts.corpus_tokens / facts.counting_speed <= MOST_PREPARING_SHARE * budget


def choose_encoders(facts: Facts, seconds: float) -> tuple[Encoder, Encoder]:
    """Return the encoder to finetune in so many seconds, and the one to apply as it is."""
    general = [own for own in facts.encoders if not own.finetuned_on]

    def seconds_for(own: Encoder, rows: float, trains: bool) -> float:
        validation = min(facts.validation_rows, WANTED_VALIDATION_ROWS)
        reading = validation * facts.seconds_a_row(own.weights, LENGTHS[-1], trains=False)
        return reading + rows * facts.seconds_a_row(own.weights, LENGTHS[-1], trains)

    for own in general:
        rows = max(min(EPOCHS * facts.labelled_rows, own.enough_rows), ROWS_A_CLASS * facts.classes)
        if seconds_for(own, rows, trains=True) <= seconds:
            return own, own
    cheapest = min(general, key=lambda own: own.weights)
    for own in general if facts.whole_texts and not facts.paired else ():
        if own.frozen_rows and seconds_for(own, min(facts.labelled_rows, own.frozen_rows), trains=False) <= seconds:
            return cheapest, own
    return cheapest, cheapest


def choose_length(facts: Facts, encoder: Encoder, seconds: float) -> int:
    if not facts.whole_texts:
        return WINDOW
    for length in LENGTHS:
        if EPOCHS * facts.labelled_rows * facts.seconds_a_row(encoder.weights, length, trains=True) <= seconds:
            return length
    return LENGTHS[-1]


def choose_validation_rows(facts: Facts, seconds_a_row: float, budget: float, asked: Mapping[str, Any]) -> int:
    """A short budget cannot have an encoder read thousands of rows just to weigh the members."""
    if "validation_rows" in asked:
        return facts.validation_rows
    wanted = min(WANTED_VALIDATION_ROWS, MOST_VALIDATION_SHARE * budget / seconds_a_row)
    rows = max(FEWEST_VALIDATION_ROWS, wanted, VALIDATION_SHARE * budget / seconds_a_row)
    return math.ceil(min(facts.validation_rows, rows))


def choose_setup(facts: Facts, budget: float, asked: Mapping[str, Any]) -> Setup:
    """`asked` has the keys of the recipe's fit section that the user has set."""
    own_networks = asked.get("own_networks", has_time_for_own_networks(facts, budget))
    if not facts.encoders:
        seconds_a_row = OWN_NETWORKS * facts.seconds_a_row(0, LENGTHS[-1], trains=False)
        return Setup(own_networks, choose_validation_rows(facts, seconds_a_row, budget, asked))
    seconds = budget * (FINETUNING_SHARE_BESIDE_OWN if own_networks else FINETUNING_SHARE)
    finetuned, frozen = choose_encoders(facts, seconds)
    related = next((own for own in facts.encoders if own.finetuned_on), None)
    length = asked.get("published_length") or choose_length(facts, finetuned, seconds)
    dearest = max(own.weights for own in (finetuned, frozen, related) if own)
    rows = choose_validation_rows(facts, facts.seconds_a_row(dearest, length, trains=False), budget, asked)
    return Setup(own_networks, rows, length, frozen, finetuned, related)
