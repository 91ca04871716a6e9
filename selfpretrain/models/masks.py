"""The building blocks of the pretraining scripts' masking collators.

Targets are kept as [rows, slots] positions and labels, not as a dense [rows, length] array, so that the head runs at
the masked positions only. A row with fewer targets than slots has the label IGNORE in the rest.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from selfpretrain_runtime.encoding import IGNORE

NOISE_PLANES = 4  # how many uniform random numbers a collator is given for each token


def ordinary_tokens(tokenizer: Any) -> np.ndarray:
    """Return whether each token id may be masked, [vocabulary]. Special tokens, padding among them, never are."""
    return ~np.isin(np.arange(len(tokenizer)), tokenizer.all_special_ids)


def choose_targets(
    ids: np.ndarray, eligible: np.ndarray, order: np.ndarray, wanted: np.ndarray, slots: int
) -> tuple[np.ndarray, np.ndarray]:
    """Choose the tokens to predict, and return their positions and their ids, both [rows, slots].

    Each row gets its `wanted` number, and at least one, of its `eligible` tokens: those with the lowest random `order`.
    `ids`, `eligible` and `order` are [rows, length], and `wanted` is [rows].
    """
    slots = min(max(1, slots), ids.shape[1] - 1)  # the MLM collator keeps its last random number for `wanted`
    positions = np.argsort(np.where(eligible, order, np.inf), axis=1, kind="stable")[:, :slots]
    counts = np.minimum(np.maximum(wanted, 1), eligible.sum(1))
    return positions, np.where(np.arange(slots) < counts[:, None], np.take_along_axis(ids, positions, 1), IGNORE)


def masked_rows(
    rows: dict[str, np.ndarray], positions: np.ndarray, labels: np.ndarray, shown: np.ndarray, **more: np.ndarray
) -> dict[str, Tensor]:
    """Return the batch as tensors, with the ids `shown`, [rows, slots], in place of the targets in `input_ids`."""
    ids = rows["input_ids"].copy()
    original = np.take_along_axis(ids, positions, 1)
    np.put_along_axis(ids, positions, np.where(labels == IGNORE, original, shown), 1)
    batch = {**rows, "input_ids": ids, "positions": positions, "labels": labels, **more}
    return {name: torch.from_numpy(np.ascontiguousarray(values)) for name, values in batch.items()}
