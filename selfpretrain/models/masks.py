"""The steps that the scripts' masking collators are made of. Every row gets the same number of slots for targets."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from selfpretrain_runtime.encoding import IGNORE

NOISE_PLANES = 4  # the random numbers that a collator is given for each token


def ordinary_tokens(tokenizer: Any) -> np.ndarray:
    """For each id, whether it may be masked. Special tokens, padding among them, never are."""
    return ~np.isin(np.arange(len(tokenizer)), tokenizer.all_special_ids)


def choose_targets(
    ids: np.ndarray, eligible: np.ndarray, order: np.ndarray, wanted: np.ndarray, slots: int
) -> tuple[np.ndarray, np.ndarray]:
    """Pick each row's `wanted` eligible tokens of lowest `order`, and one at least.

    Returns their positions and their ids, both [rows, slots]. The id in a spare slot is IGNORE.
    """
    slots = min(max(1, slots), ids.shape[1] - 1)
    positions = np.argsort(np.where(eligible, order, np.inf), axis=1, kind="stable")[:, :slots]
    counts = np.minimum(np.maximum(wanted, 1), eligible.sum(1))
    return positions, np.where(np.arange(slots) < counts[:, None], np.take_along_axis(ids, positions, 1), IGNORE)


def masked_rows(
    rows: dict[str, np.ndarray], positions: np.ndarray, labels: np.ndarray, shown: np.ndarray, **more: np.ndarray
) -> dict[str, Tensor]:
    """The batch, as tensors, with the tokens `shown` in the place of the targets."""
    ids = rows["input_ids"].copy()
    np.put_along_axis(ids, positions, np.where(labels == IGNORE, np.take_along_axis(ids, positions, 1), shown), 1)
    batch = {**rows, "input_ids": ids, "positions": positions, "labels": labels, **more}
    return {name: torch.from_numpy(np.ascontiguousarray(values)) for name, values in batch.items()}
