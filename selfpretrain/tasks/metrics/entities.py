"""Precision, recall and F1 of whole entities, as seqeval counts them."""

from collections import Counter
from typing import Any

from selfpretrain.tasks.metrics.scored_split import LITTLE_F1, Scored
from selfpretrain_runtime.kinds.tags import entities_of


def entity_set(label: list[Any]) -> set[tuple[Any, ...]]:
    """Each entity as its type, start and end: in words if `label` holds tags, and in characters if it holds spans."""
    if all(isinstance(item, dict) for item in label):
        return {(span["label"], span["start"], span["end"]) for span in label}
    return set(entities_of(label))


def entity_scores(labels: list[list[Any]], predictions: list[list[Any]]) -> dict[str, float]:
    """With the F1 of each type."""
    true, given, right = Counter[str](), Counter[str](), Counter[str]()
    for wanted, found in zip(map(entity_set, labels), map(entity_set, predictions), strict=True):
        for counter, entities in ((true, wanted), (given, found), (right, wanted & found)):
            counter.update(name for name, *_ in entities)
    return {
        "f1": 2 * right.total() / max(1, true.total() + given.total()),
        "precision": right.total() / max(1, given.total()),
        "recall": right.total() / max(1, true.total()),
    } | {f"f1/{name}": 2 * right[name] / (true[name] + given[name]) for name in sorted(true | given)}


def score_tags(predictions: list[dict[str, Any]], examples: list[dict[str, Any]]) -> Scored:
    """Examples that were cut from a raw text are scored by their character spans, which no tags may express."""
    scored = Scored({}, predictions)
    if pairs := [(own, row) for own, row in zip(examples, predictions, strict=True) if own.get("label")]:
        has_spans = all(own.get("raw") for own, _ in pairs)
        wanted, given = ("entities", "entities") if has_spans else ("label", "prediction")
        scored.metrics = entity_scores([own[wanted] for own, _ in pairs], [row[given] for _, row in pairs])
        true_tags = {tag for own, _ in pairs for tag in own["label"]}
        scored.constant = len({tag for _, row in pairs for tag in row["prediction"]}) == 1 < len(true_tags)
        scored.near_chance = scored.metrics["f1"] < LITTLE_F1 and true_tags != {"O"}
    return scored
