"""The rows that a model got most wrong, with the words that misled it."""

import itertools
from typing import Any

import numpy as np

from selfpretrain.data.task import TaskData
from selfpretrain.inference.reporting.diagnostics import confidence, rows_right
from selfpretrain.tasks.kind import Pairs
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.tables.labels import Example
from selfpretrain.tasks.text_metrics import threshold_margins
from selfpretrain_runtime.explanation import explanations
from selfpretrain_runtime.system import System

MOST_ROWS = 30  # that are shown
MOST_MARKED = 3  # words that are highlighted in a row
MOST_LETTERS = 600  # that are shown of a text


def badness(task: TaskData, scored: Scored, pairs: Pairs) -> np.ndarray:
    """Return for each row how far off its number is, or how confident the model was in its mistake, or 0."""
    if task.kind == "regression":
        return np.array([abs(label - predicted) for label, predicted in pairs])
    if task.kind == "multilabel":
        logits = threshold_margins(scored.arrays)
        return (np.abs(logits) * ((logits > 0) != scored.arrays["labels"])).max(1)
    return confidence(task, scored) * ~rows_right(task, pairs)


def in_words(example: Example, label: Any) -> str:
    """Return a label or a prediction as text."""
    if "choices" in example:
        return example["choices"][label]
    label = label["text"] if isinstance(label, dict) else label  # a question's answers
    if isinstance(label, list):
        return ", ".join(dict.fromkeys(label))
    return f"{label:.4g}" if isinstance(label, float) else label


def shortened(text: str, most: int) -> str:
    """Return a text with its middle left out, if it is too long."""
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-most // 2 :]}"


def pieces_of(text: str, marked: list[dict[str, Any]]) -> list[str]:
    """Split a text so that every second piece is a marked word."""
    ends = [0, *sorted(end for word in marked for end in (word["start"], word["end"])), len(text)]
    return [shortened(text[start:end], MOST_LETTERS // (1 + len(marked))) for start, end in itertools.pairwise(ends)]


def marked_texts(system: System, example: Example) -> list[list[str]]:
    """Return each of a row's texts in pieces, with the words marked that weighed most for the prediction."""
    if "text" not in example:
        return [pieces_of(example[key], []) for key in ("question", "context") if key in example]
    [parts] = explanations(system, [example], *system.apply([example]))
    words = [part for part in parts if "column" not in part]
    words = [word for word in words[:MOST_MARKED] if word["weight"] > 0 or system.kind == "regression"]
    texts = enumerate(example["text"])  # a word's `side` says which text of a pair it is in
    return [pieces_of(text, [word for word in words if word.get("side", 0) == side]) for side, text in texts]


def worst_errors(task: TaskData, scored: Scored, pairs: Pairs, system: System) -> list[dict[str, Any]]:
    """Return the worst rows as the report shows them. Every row of the test split must have a label."""
    examples, how_bad = list(task.splits["test"].examples()), badness(task, scored, pairs)
    rows = []
    for place in np.argsort(-how_bad, kind="stable")[: min(MOST_ROWS, np.count_nonzero(how_bad))]:
        example, probability = examples[place], scored.predictions[place].get("probability")
        label, predicted = (in_words(example, value) for value in pairs[place])
        row = {"id": example["id"], "texts": marked_texts(system, example), "label": label, "predicted": predicted}
        rows.append(row | {"probability": probability if isinstance(probability, float) else None})
    return rows
