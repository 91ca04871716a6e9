"""What scoring a split yields, for every kind of task."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

# A model is near chance below this share of the way from guessing to no error at all.
LITTLE_SKILL = 0.15
LITTLE_F1 = 0.05  # for entities and answers, where guessing scores about nothing


@dataclass
class Scored:
    metrics: dict[str, float]  # empty for a split with no labels
    predictions: list[dict[str, Any]]  # one an example, in input order
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # logits, and labels where they are numbers
    constant: bool = False  # the model gave one answer to rows whose labels differ
    near_chance: bool = False  # its answers differ, but tell little of the labels
    parts: dict[str, "Scored"] = field(default_factory=dict)  # by task, in a multitask run


def save_scored(folder: Path, role: str, ids: list[str], scored: Scored) -> None:
    np.savez_compressed(folder / f"{role}_logits.npz", ids=np.array(ids), **scored.arrays)  # type: ignore[arg-type]
    with (folder / f"{role}_predictions.jsonl").open("w", encoding="utf-8") as file:
        for identifier, prediction in zip(ids, scored.predictions, strict=True):
            print(json.dumps({"id": identifier, **prediction}, ensure_ascii=False), file=file)
