"""Split predictions into claims: the single answers that `predict --precision` gives or holds back one by one.

A class, a choice or a question's answer is one claim. A multi-label prediction makes one claim for each label that it
gives, and a tagger makes one for each entity.
"""

from typing import Any, NamedTuple

import numpy as np

from selfpretrain.tasks.kind import ANSWERS, TAGS
from selfpretrain.tasks.ner_metrics import entity_probabilities, entity_set
from selfpretrain.tasks.qa import compare_answer
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime import precision, recall
from selfpretrain_runtime.kinds.decoder import Prediction
from selfpretrain_runtime.kinds.texts import Classes, Labels


class Claim(NamedTuple):
    """One answer of a model, and whether the label agrees."""

    name: str  # of its class; empty for a choice or a question's answer
    probability: float
    is_right: bool


def claims_of(scorer: Scorer, example: Example, row: Prediction) -> list[Claim]:
    """Return the claims that one prediction makes about a labelled example."""
    label, predicted = scorer.kind.compared(example, row)
    probability = row["probability"]
    if scorer.kind.head == ANSWERS:
        exact_match, _ = compare_answer(predicted, label["text"])
        return [Claim("", probability, bool(exact_match))]
    if not scorer.decoder.names_classes:  # multiple choice
        return [Claim("", probability, predicted == label)]
    if scorer.kind.head == TAGS:
        true_entities, found = entity_set(label), entity_probabilities(example, row)
        return [Claim(entity[0], found[entity], entity in true_entities) for entity in found]
    if scorer.kind.has_one_class:  # treat it as a multi-label prediction with one label
        label, predicted, probability = [label], [predicted], [probability]
    # The file and the model may spell a class differently.
    true_classes = {scorer.decoder.classes[scorer.class_ids[name]] for name in label if name in scorer.class_ids}
    return [Claim(name, value, name in true_classes) for name, value in zip(predicted, probability, strict=True)]


def precision_record(
    scorer: Scorer, examples: list[Example], groups: list[int], predictions: list[Prediction]
) -> dict[str, Any]:
    """Return what a model stores of its validation claims, so that `--precision` can later choose a threshold.

    `groups` has a number for each example, which near duplicates share.
    """
    by_example = [claims_of(scorer, example, row) for example, row in zip(examples, predictions, strict=True)]
    claims = [claim for example_claims in by_example for claim in example_claims]
    probabilities = np.array([claim.probability for claim in claims])
    is_right = np.array([claim.is_right for claim in claims])
    claim_groups = np.repeat(groups, list(map(len, by_example)))
    return precision.record(probabilities, is_right, claim_groups, len(examples))


def recall_record(scorer: Scorer, examples: list[Example], groups: list[int], logits: Any) -> dict[str, Any]:
    """Return, under its key, what `--recall` needs of the validation rows. Only a model of classes has that."""
    if not isinstance(scorer.decoder, Classes | Labels):
        return {}
    truth = scorer.truth(examples)
    is_member = truth[:, None] == np.arange(scorer.width) if truth.ndim == 1 else truth > 0
    return {recall.KEY: recall.record(scorer.decoder.probabilities(logits, examples), is_member, groups)}
