"""Distillation: read and write training rows whose targets are a teacher's probabilities or numbers."""

from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from selfpretrain.data.features import Preprocess
from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError


def write_soft_targets(path: Path, texts: list[list[str]], targets: np.ndarray) -> None:
    """Write the Parquet file that `--soft_targets` reads."""
    parquet.write_table(pa.table({"text": texts, "target": list(targets.astype(np.float32))}), path)


def soft_target_dataset(path: str, task: TaskData, preprocess: Preprocess) -> datasets.Dataset:
    """Tokenize the file's texts with a script's `preprocess`, and put the teacher's targets in the place of labels."""
    try:
        table = parquet.read_table(path, columns=["text", "target"])
        targets = np.stack(table["target"].to_numpy())
    except (OSError, ValueError) as error:
        raise InputError(f"soft_targets: {path} is not a Parquet file with the lists text and target.") from error
    if targets.shape[1] != len(task.classes):
        raise InputError(f"soft_targets: {path} has {targets.shape[1]} targets a row, not {len(task.classes)}.")
    if task.kind == "regression":
        targets = targets[:, 0]

    def with_targets(examples: dict[str, list[Any]], numbers: list[int]) -> dict[str, Any]:
        features = preprocess({"text": examples["text"], "label": [None] * len(numbers)})
        example_numbers = np.array(numbers)[features["example"]]
        return features | {"example": example_numbers, "labels": targets[example_numbers]}

    # The rows stay in memory and are not cached. Fixed fingerprints spare `datasets` from hashing them.
    texts = datasets.Dataset(table.select(["text"]), fingerprint="texts")
    return texts.map(with_targets, batched=True, with_indices=True, remove_columns="text", new_fingerprint="features")
