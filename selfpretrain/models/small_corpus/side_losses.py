"""Two losses beside the masked tokens' that teach what finetuning will ask. Neither adds a weight to the model."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from selfpretrain_runtime.encoding import IGNORE

TEMPERATURE = 0.2
ASKED = 6  # tokens of a row that the overlap loss asks about


def gist_loss(first_states: Tensor, vectors: Tensor, batch: dict[str, Tensor]) -> Tensor:
    """A row's first token must pick out that row's masked words from those of every row in the global batch.

    `vectors` are those of `batch_labels`. They need no encoder, so each pass has all rows' and the loss is the same
    however the batch is divided.
    """
    masked = (batch["batch_labels"] != IGNORE).to(vectors.dtype)
    bags = (masked[:, None] @ vectors.view(*masked.shape, -1))[:, 0]
    similarities = F.normalize(first_states.float(), dim=-1) @ F.normalize(bags.float(), dim=-1, eps=1e-4).T
    return F.cross_entropy(similarities.float() / TEMPERATURE, batch["places"], reduction="sum")


def as_two_segments(rows: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The second half of a row that has one segment becomes its second segment."""
    real, segments = rows["attention_mask"], rows["token_type_ids"]
    halves = real * (np.arange(real.shape[1]) >= real.sum(1, keepdims=True) // 2)
    return rows | {"token_type_ids": np.where(segments.any(1, keepdims=True), segments, halves)}


def overlap_targets(ids: np.ndarray, segments: np.ndarray, visible: np.ndarray, noise: np.ndarray) -> dict[str, Tensor]:
    """Some visible tokens of each row, and whether each shows in the other segment too; IGNORE in spare slots."""
    asked = np.argsort(np.where(visible, noise, 2), axis=1, kind="stable")[:, :ASKED]
    own_ids, own_segments, used = (np.take_along_axis(values, asked, 1) for values in (ids, segments, visible))
    twins = (own_ids[..., None] == ids[:, None]) & (own_segments[..., None] != segments[:, None])
    return {"asked": torch.from_numpy(asked), "overlaps": torch.from_numpy(np.where(used, twins.any(-1), IGNORE))}


def overlap_loss(states: Tensor, overlaps: Tensor) -> Tensor:
    """A row's mean loss, summed over rows. A state's first entry serves as the logit."""
    used, truth = (overlaps != IGNORE).float(), (overlaps == 1).float()
    return F.binary_cross_entropy_with_logits(states[..., 0].float(), truth, used, reduction="sum") / ASKED
