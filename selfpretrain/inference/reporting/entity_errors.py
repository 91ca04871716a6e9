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

MOST_EXAMPLES = 6  # of each sort of error
CONTEXT = 50  # characters that are shown to either side

Entity = tuple[Any, ...]  # its type, start and end


def in_characters(example: Example, label: list[Any]) -> tuple[str, list[Entity]]:
    """Return an example's text, and the entities of `label` with character offsets."""
    if example.get("raw"):
        return example["raw"], sorted(entity_set(label))
    text = " ".join(example["tokens"])
    bounds = locate(example["tokens"], text)
    return text, sorted((name, bounds[start][0], bounds[end - 1][1]) for name, start, end in entity_set(label))


def errors_in(wanted: list[Entity], found: list[Entity]) -> Iterator[tuple[str, Entity | None, Entity | None]]:
    """Yield each error as its sort, the labelled entity and the predicted one."""
    unmatched = [entity for entity in found if entity not in wanted]
    for entity in (entity for entity in wanted if entity not in found):
        if other := next(
            (candidate for candidate in unmatched if candidate[1] < entity[2] and entity[1] < candidate[2]), None
        ):
            unmatched.remove(other)
            yield "Wrong type" if other[1:] == entity[1:] else "Wrong bounds", entity, other
        else:
            yield "Missed", entity, None
    yield from (("Not an entity", None, entity) for entity in unmatched)


def shown(text: str, label: Entity | None, predicted: Entity | None) -> dict[str, str]:
    """Return one error as the report shows it, with the text around it."""
    both = [entity for entity in (label, predicted) if entity]
    start, end = min(entity[1] for entity in both), max(entity[2] for entity in both)
    before = ("…" if start > CONTEXT else "") + text[max(0, start - CONTEXT) : start]
    after = text[end : end + CONTEXT] + ("…" if end + CONTEXT < len(text) else "")
    names = [f"{entity[0]}: {text[entity[1] : entity[2]]}" if entity else "" for entity in (label, predicted)]
    return {"before": before, "inside": text[start:end], "after": after, "label": names[0], "predicted": names[1]}


def entity_errors(task: TaskData, scored: Scored) -> dict[str, tuple[int, list[dict[str, str]]]]:
    """Return for each sort of error, the commonest first, its count and examples from all over the test rows."""
    errors = defaultdict(list)
    for example, row in zip(task.splits["test"].examples(), scored.predictions, strict=True):
        label, predicted = KINDS[task.kind].compared(example, row)
        if label is not None:
            (text, wanted), (_, found) = in_characters(example, label), in_characters(example, predicted)
            for sort, *entities in errors_in(wanted, found):
                errors[sort].append(shown(text, *entities))
    by_count = sorted(errors.items(), key=lambda item: -len(item[1]))
    return {
        sort: (len(cases), cases[:: max(1, len(cases) // MOST_EXAMPLES)][:MOST_EXAMPLES]) for sort, cases in by_count
    }
