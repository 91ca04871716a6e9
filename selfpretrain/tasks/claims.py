"""The answers that precision counts: a row's class, choice or span, or each of its labels or entities."""

from typing import Any, NamedTuple

import numpy as np

from selfpretrain.tasks.kind import ANSWERS, TAGS
from selfpretrain.tasks.metrics.entities import entity_set
from selfpretrain.tasks.metrics.spans import compare_answer
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime import precision
from selfpretrain_runtime.kinds.decoder import Prediction
from selfpretrain_runtime.kinds.tags import entities_of


class Claim(NamedTuple):
    name: str  # of its class, if it has one
    probability: float
    is_right: bool


def claims_of(scorer: Scorer, example: Example, row: Prediction) -> list[Claim]:
    (label, given), chance = scorer.kind.compared(example, row), row["probability"]
    if scorer.kind.head == ANSWERS:
        return [Claim("", chance, bool(compare_answer(given, label["text"])[0]))]
    if not scorer.decoder.names_classes:
        return [Claim("", chance, given == label)]
    if scorer.kind.head == TAGS:
        if example.get("entities") is None:
            found = {own: min(chance[own[1] : own[2]]) for own in entities_of(given)}
        else:
            found = {(own["label"], own["start"], own["end"]): own["probability"] for own in given}
        return [Claim(own[0], found[own], own in entity_set(label)) for own in found]
    if scorer.kind.has_one_class:
        label, given, chance = [label], [given], [chance]
    wanted = {scorer.decoder.classes[scorer.class_ids[name]] for name in label if name in scorer.class_ids}
    return [Claim(name, own, name in wanted) for name, own in zip(given, chance, strict=True)]


def precision_record(
    scorer: Scorer, examples: list[Example], groups: list[int], predictions: list[Prediction]
) -> dict[str, Any]:
    by_row = [claims_of(scorer, *pair) for pair in zip(examples, predictions, strict=True)]
    claims, of_claims = [claim for own in by_row for claim in own], np.repeat(groups, list(map(len, by_row)))
    probabilities, is_right = np.array([own.probability for own in claims]), np.array([own.is_right for own in claims])
    return precision.record(probabilities, is_right, of_claims, len(examples))
