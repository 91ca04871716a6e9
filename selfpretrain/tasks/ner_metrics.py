"""Precision, recall and F1 of named entities. As in seqeval, an entity is right only if its type and both ends are.

An example that was read as running text has that text in `raw` and, if it is labelled, its character spans in
`entities`. One that was read as words and tags has neither.
"""

from collections import Counter
from typing import Any

import numpy as np

from selfpretrain.tasks.kind import Pairs
from selfpretrain.tasks.metrics.comparison import Statistic
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.kinds.decoder import Prediction
from selfpretrain_runtime.kinds.tags import entities_of

Entity = tuple[Any, ...]  # (type, start, end)

NEAR_CHANCE_F1 = 0.05  # guessing scores about 0
OUTSIDE_OFFSETS = (0, -0.5, -1, -1.5, -2, -2.5)  # what to try adding to the logit of the tag O
MIN_F1_GAIN = 0.003  # an offset that gains less may only be lucky


def label_and_prediction(example: Example, row: Prediction) -> tuple[Any, Any]:
    """Return both as character spans if the example has them, since tags cannot express every span. Else as tags."""
    if example.get("entities") is None:
        return example["label"], row["prediction"]
    return example["entities"], row["entities"]


def entity_set(label: list[Any]) -> set[Entity]:
    """Return the entities in a list of tags or of spans. Their ends count words for tags, and characters for spans."""
    if all(isinstance(item, dict) for item in label):
        return {(span["label"], span["start"], span["end"]) for span in label}
    return set(entities_of(label))


def entity_probabilities(example: Example, row: Prediction) -> dict[Entity, float]:
    """Return the predicted entities, with ends as in `entity_set`. Each is as probable as its least sure word."""
    if example.get("entities") is None:
        entities = entities_of(row["prediction"])
        return {(name, start, end): min(row["probability"][start:end]) for name, start, end in entities}
    return {(span["label"], span["start"], span["end"]): span["probability"] for span in row["entities"]}


def entity_scores(labels: list[list[Any]], predictions: list[list[Any]]) -> dict[str, float]:
    """Return F1, precision and recall over all entities, and `f1/TYPE` for each type."""
    true, predicted, right = Counter[str](), Counter[str](), Counter[str]()
    for wanted, found in zip(map(entity_set, labels), map(entity_set, predictions), strict=True):
        for counter, entities in ((true, wanted), (predicted, found), (right, wanted & found)):
            counter.update(name for name, *_ in entities)
    return {
        "f1": 2 * right.total() / max(1, true.total() + predicted.total()),
        "precision": right.total() / max(1, predicted.total()),
        "recall": right.total() / max(1, true.total()),
    } | {f"f1/{name}": 2 * right[name] / (true[name] + predicted[name]) for name in sorted(true | predicted)}


def score_tags(predictions: list[Prediction], examples: list[Example]) -> Scored:
    """Score the labelled examples: by character spans if all come from raw text, and otherwise by tags."""
    scored = Scored({}, predictions)
    labelled = [(example, row) for example, row in zip(examples, predictions, strict=True) if example.get("label")]
    if not labelled:
        return scored
    has_spans = all(example.get("raw") for example, _ in labelled)
    labels = [example["entities" if has_spans else "label"] for example, _ in labelled]
    scored.metrics = entity_scores(labels, [row["entities" if has_spans else "prediction"] for _, row in labelled])
    true_tags = {tag for example, _ in labelled for tag in example["label"]}
    predicted_tags = {tag for _, row in labelled for tag in row["prediction"]}
    scored.constant = len(predicted_tags) == 1 and len(true_tags) > 1
    scored.near_chance = scored.metrics["f1"] < NEAR_CHANCE_F1 and true_tags != {"O"}
    return scored


def score(scorer: Scorer, logits: np.ndarray, predictions: list[Prediction], examples: list[Example]) -> Scored:
    """Score a split, and keep its logit table with the number of words in each sentence."""
    scored = score_tags(predictions, examples)
    scored.arrays = {"logits": logits, "lengths": np.array(list(map(scorer.decoder.rows_of, examples)))}
    return scored


def tag_ids(scorer: Scorer, examples: list[Example]) -> np.ndarray:
    """Return the id of every word's tag. A tag that the model lacks gets the id after its last."""
    return np.array([scorer.class_ids.get(tag, scorer.width) for example in examples for tag in example["label"]])


def tune_outside_offset(scorer: Scorer, logits: np.ndarray, examples: list[Example]) -> dict[str, Any]:
    """Choose by how much to lower the logit of O: the least amount that scores about as well as the best.

    F1 gains from predicting entities that are somewhat less than 50% likely, so O should have to win by a margin.
    """
    scores: dict[float, float] = {}
    for offset in OUTSIDE_OFFSETS:
        scores[offset] = scorer.but(outside_offset=offset).score(logits, examples)
        if scores[offset] < max(scores.values()) - MIN_F1_GAIN:  # past the peak
            break
    good_enough = max(scores.values()) - MIN_F1_GAIN
    return {"outside_offset": next(offset for offset in scores if scores[offset] >= good_enough)}


def statistic(metric: str, arrays: Any, pairs: Pairs) -> Statistic:
    """Return F1 as a function of row numbers, for the bootstrap. It needs only the pairs, and `metric` is always F1."""
    sets = [(entity_set(label), entity_set(predicted)) for label, predicted in pairs]
    twice_right, total = np.array([(2 * len(true & found), len(true) + len(found)) for true, found in sets]).T
    return lambda rows: twice_right[rows].sum() / max(1, total[rows].sum())


def confusion_pairs(pairs: Pairs) -> Pairs:
    """Return (true type, predicted type) for each entity. The type is O on a side that has none with the same ends."""

    def types_by_bounds(label: list[Any]) -> dict[tuple[int, int], str]:
        return {(start, end): name for name, start, end in sorted(entity_set(label))}

    types = []
    for label, prediction in pairs:
        true, found = types_by_bounds(label), types_by_bounds(prediction)
        types += [(true.get(bounds, "O"), found.get(bounds, "O")) for bounds in true | found]
    return types
