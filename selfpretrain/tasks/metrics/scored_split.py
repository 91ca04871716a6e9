"""`Scored`: the result of scoring one split, for any kind of task."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

# A model is near chance if it gets less than this share of the way from guessing to a perfect score.
NEAR_CHANCE_SKILL = 0.15


@dataclass
class Scored:
    """A model's metrics, predictions and logits on one split."""

    metrics: dict[str, float]  # empty for a split with no labels
    predictions: list[dict[str, Any]]  # one for each example, in input order
    # `logits`, and what the kind keeps with them. Whole texts add `labels` (the targets), `labelled` (a mask of the
    # rows that have one) and, for multi-label, `cut` (the threshold). `table` is the logit table, if `logits` is not.
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    constant: bool = False  # the model gave one and the same answer to rows whose labels differ
    near_chance: bool = False  # the model is hardly better than guessing
    parts: dict[str, "Scored"] = field(default_factory=dict)  # each task's result, in a multitask run


def save_scored(folder: Path, split: str, ids: list[str], scored: Scored) -> None:
    """Write `SPLIT_logits.npz` and `SPLIT_predictions.jsonl`, each with the examples' ids."""
    np.savez_compressed(folder / f"{split}_logits.npz", ids=np.array(ids), **scored.arrays)  # type: ignore[arg-type]
    with (folder / f"{split}_predictions.jsonl").open("w", encoding="utf-8") as file:
        for identifier, prediction in zip(ids, scored.predictions, strict=True):
            print(json.dumps({"id": identifier, **prediction}, ensure_ascii=False), file=file)
