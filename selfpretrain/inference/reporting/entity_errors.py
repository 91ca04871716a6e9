"""A tagger's errors, sorted by what went wrong, with a few of each to read."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from selfpretrain.data.task import TaskData
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.ner_metrics import entity_set
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.words import locate

MOST_EXAMPLES, CONTEXT = 6, 50  # of each sort; characters to either side

Entity = tuple[Any, ...]  # its type, start and end


def in_characters(example: Example, label: list[Any]) -> tuple[str, list[Entity]]:
    """The text, and its entities."""
    if example.get("raw"):
        return example["raw"], sorted(entity_set(label))
    text = " ".join(example["tokens"])
    bounds = locate(example["tokens"], text)
    return text, sorted((name, bounds[start][0], bounds[end - 1][1]) for name, start, end in entity_set(label))


def errors_in(wanted: list[Entity], found: list[Entity]) -> Iterator[tuple[str, Entity | None, Entity | None]]:
    spare = [entity for entity in found if entity not in wanted]
    for entity in (entity for entity in wanted if entity not in found):
        if other := next((own for own in spare if own[1] < entity[2] and entity[1] < own[2]), None):
            spare.remove(other)
            yield "Wrong type" if other[1:] == entity[1:] else "Wrong bounds", entity, other
        else:
            yield "Missed", entity, None
    yield from (("Not an entity", None, entity) for entity in spare)


def shown(text: str, label: Entity | None, predicted: Entity | None) -> dict[str, str]:
    both = [entity for entity in (label, predicted) if entity]
    start, end = min(entity[1] for entity in both), max(entity[2] for entity in both)
    before = "…" * (start > CONTEXT) + text[max(0, start - CONTEXT) : start]
    after = text[end : end + CONTEXT] + "…" * (end + CONTEXT < len(text))
    names = [f"{own[0]}: {text[own[1] : own[2]]}" if own else "" for own in (label, predicted)]
    return {"before": before, "inside": text[start:end], "after": after, "label": names[0], "predicted": names[1]}


def entity_errors(task: TaskData, scored: Scored) -> dict[str, tuple[int, list[dict[str, str]]]]:
    """By sort, the commonest first: how many there are, and examples from all over the test rows."""
    errors = defaultdict(list)
    for example, row in zip(task.splits["test"].examples(), scored.predictions, strict=True):
        label, predicted = KINDS[task.kind].compared(example, row)
        if label is not None:
            (text, wanted), (_, found) = in_characters(example, label), in_characters(example, predicted)
            for sort, *entities in errors_in(wanted, found):
                errors[sort].append(shown(text, *entities))
    by_count = sorted(errors.items(), key=lambda item: -len(item[1]))
    return {sort: (len(own), own[:: max(1, len(own) // MOST_EXAMPLES)][:MOST_EXAMPLES]) for sort, own in by_count}
