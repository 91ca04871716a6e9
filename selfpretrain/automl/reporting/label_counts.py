"""What the labels alone tell about a fit's data: the score of guessing, and the classes that are too rare."""

from collections import Counter
from typing import Any

from selfpretrain.data.splits import Split
from selfpretrain.data.task import TaskData
from selfpretrain.inference.reporting.diagnostics import metrics_of
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.labels import in_order

FEWEST_TO_LEARN, FEWEST_TO_TEST = 5, 3  # examples of one class
MOST_NAMED = 20  # classes in one note


def guess(task: TaskData, train: Split, validation: Split) -> dict[str, Any] | None:
    """Return the test score of a baseline that never reads the text, or None if the task has none."""
    kind = KINDS[task.kind]
    if not kind.guess:
        return None
    scorer = Scorer(kind, kind.decoder(task.classes), task.class_ids, task.metric)
    training, held_out, test = (list(split.examples()) for split in (train, validation, task.splits["test"]))
    scorer = scorer.tuned(kind.guess(scorer, training, held_out), held_out)
    scored = scorer.scored(kind.guess(scorer, training, test), test)
    metrics = {name: value for name, value in metrics_of(task, scored).items() if name != "loss"}
    return {"score": metrics[scorer.metric], "test": metrics}


def rare_classes(task: TaskData, train: Split) -> dict[str, list[str]]:
    """Return the classes that have too few training examples to learn, and too few test examples to test."""
    mentions = KINDS[task.kind].mentions
    if not mentions:
        return {"to_learn": [], "to_test": []}

    def counts(split: Split) -> Counter[str]:
        names = (name for label in split.labels if label is not None for name, *_ in mentions(label))
        return Counter(task.classes[task.class_ids[name]] if name in task.class_ids else name for name in names)

    in_train, in_test = counts(train), counts(task.splits["test"])
    names = in_order({*counts(task.splits["train"]), *counts(task.splits["validation"]), *in_test})
    return {
        "to_learn": [name for name in names if in_train[name] < FEWEST_TO_LEARN],
        "to_test": [name for name in names if in_test[name] < FEWEST_TO_TEST],
    }


def notes_on_rare(rare: dict[str, list[str]]) -> list[str]:
    """Return the report's notes on what `rare_classes` found."""
    openings = {
        "to_learn": f"Too rare to learn, with under {FEWEST_TO_LEARN} training examples",
        "to_test": f"Too rare to test, with under {FEWEST_TO_TEST} test examples",
    }
    notes = []
    for key, names in rare.items():
        more = f", and {len(names) - MOST_NAMED:,} more that summary.json lists" if len(names) > MOST_NAMED else ""
        notes += [f"{openings[key]}: {', '.join(names[:MOST_NAMED])}{more}."] if names else []
    return notes
