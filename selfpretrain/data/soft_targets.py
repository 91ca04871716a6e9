"""Training rows whose targets are a teacher's outputs: probabilities for classes, and numbers for regression."""

from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from selfpretrain.data.features import Encode, Features
from selfpretrain.data.task import Split, TaskData
from selfpretrain.errors import InputError


def write_soft_targets(path: Path, texts: list[list[str]], targets: np.ndarray) -> None:
    parquet.write_table(pa.table({"text": texts, "target": list(targets.astype(np.float32))}), path)


def soft_features(path: str, task: TaskData, split: Split, encode: Encode) -> Features:
    """`encode` is the script's own. The labels that it makes are replaced."""
    try:
        table = parquet.read_table(path, columns=["text", "target"])
        targets = np.stack(table["target"].to_numpy())
    except (OSError, ValueError) as error:
        raise InputError(f"soft_targets: {path} is not a Parquet file with the lists text and target.") from error
    if targets.shape[1] != len(task.classes):
        raise InputError(f"soft_targets: {path} has {targets.shape[1]} targets a row, not {len(task.classes)}.")

    def taught(batch: dict[str, list[Any]], places: list[int]) -> dict[str, Any]:
        rows = encode({"text": batch["text"], "label": [None] * len(places)})
        owners = np.array(places)[rows["example"]]
        return rows | {"example": owners, "labels": targets[owners, 0 if task.kind == "regression" else slice(None)]}

    texts = datasets.Dataset(table.select(["text"]), fingerprint="texts")
    return Features(
        split, texts.map(taught, batched=True, with_indices=True, remove_columns="text", new_fingerprint="x")
    )
