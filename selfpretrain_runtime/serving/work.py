"""What a request costs, in characters that the model has to read. It is known before the model runs."""

from typing import Any

from selfpretrain_runtime.explanation import most_readings
from selfpretrain_runtime.serving.rows import UnreadableRow, example_of
from selfpretrain_runtime.system import System


def work_of(row: Any, system: System, explain: bool) -> int:
    """Count only the columns that the model reads, and each text as often as it is read."""
    try:
        example = example_of(row, system)
    except UnreadableRow:
        return 0
    if "choices" in example:
        return sum(len(example["context"]) + len(choice) for choice in example["choices"])
    if "question" in example:
        return len(example["question"]) + len(example["context"])
    if "tokens" in example:
        return sum(len(word) + 1 for word in example["tokens"])
    return sum(map(len, example["text"])) * (most_readings(example["text"]) if explain else 1)
