"""The rows that a model got most wrong, to read."""

from typing import Any

import numpy as np

from selfpretrain.data.task import TaskData
from selfpretrain.kinds.kind import Pairs
from selfpretrain.kinds.labels import Example
from selfpretrain.reporting.diagnostics import rows_right, sureness
from selfpretrain.scoring.scored_split import Scored
from selfpretrain.scoring.whole_text import past_cut

MOST_ROWS = 30


def badness(task: TaskData, scored: Scored, pairs: Pairs) -> np.ndarray:
    """How far off a number is, or else how sure the model was of its mistake. It is 0 where there is none."""
    if task.kind == "regression":
        return np.array([abs(label - predicted) for label, predicted in pairs])
    if task.kind == "multilabel":
        logits = past_cut(scored.arrays)
        return (np.abs(logits) * ((logits > 0) != scored.arrays["labels"])).max(1)
    return sureness(task, scored) * ~rows_right(task, pairs)


def in_words(example: Example, label: Any) -> str:
    if "choices" in example:
        return example["choices"][label]
    label = label["text"] if isinstance(label, dict) else label
    if isinstance(label, list):
        return ", ".join(dict.fromkeys(label))
    return f"{label:.4g}" if isinstance(label, float) else label


def worst_errors(task: TaskData, scored: Scored, pairs: Pairs) -> list[dict[str, Any]]:
    """For a test split in which every row has a label."""
    examples, how_bad = list(task.splits["test"].examples()), badness(task, scored, pairs)
    rows = []
    for place in np.argsort(-how_bad, kind="stable")[: min(MOST_ROWS, np.count_nonzero(how_bad))]:
        example, probability = examples[place], scored.predictions[place].get("probability")
        texts = example.get("text") or [example[key] for key in ("question", "context") if key in example]
        label, predicted = (in_words(example, own) for own in pairs[place])
        facts = {"id": example["id"], "texts": texts, "label": label, "predicted": predicted}
        rows.append(facts | {"probability": probability if isinstance(probability, float) else None})
    return rows
