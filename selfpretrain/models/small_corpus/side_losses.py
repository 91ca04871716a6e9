"""Two auxiliary pretraining losses, which teach what finetuning will need. Neither adds a weight to the model."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from selfpretrain_runtime.encoding import IGNORE

TEMPERATURE = 0.2  # divides the cosine similarities of the bag-of-words loss
OVERLAP_SLOTS = 6  # tokens of a row that the overlap loss asks about


def gist_loss(first_states: Tensor, vectors: Tensor, batch: dict[str, Tensor]) -> Tensor:
    """Return a contrastive bag-of-words loss (InfoNCE with in-batch negatives), summed over the rows.

    Each row's first token, in `first_states`, [rows, width], must pick the bag of its own masked words from those of
    all rows. `batch_labels`, [global rows, slots], has the global batch's masked words, `vectors` their output
    embeddings, flattened, and `places`, [rows], the index of each of our rows in it. The bags need no encoder, so every
    process has them all, and the loss is the same however the batch is divided.
    """
    masked = (batch["batch_labels"] != IGNORE).to(vectors.dtype)
    bags = (masked[:, None] @ vectors.view(*masked.shape, -1))[:, 0]
    similarities = F.normalize(first_states.float(), dim=-1) @ F.normalize(bags.float(), dim=-1, eps=1e-4).T
    return F.cross_entropy(similarities.float() / TEMPERATURE, batch["places"], reduction="sum")


def as_two_segments(rows: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the rows with `token_type_ids` that split each single-segment row in the middle."""
    real, segments = rows["attention_mask"], rows["token_type_ids"]
    halves = real * (np.arange(real.shape[1]) >= real.sum(1, keepdims=True) // 2)
    return rows | {"token_type_ids": np.where(segments.any(1, keepdims=True), segments, halves)}


def overlap_targets(ids: np.ndarray, segments: np.ndarray, visible: np.ndarray, noise: np.ndarray) -> dict[str, Tensor]:
    """Choose random `visible` tokens of each row, and label whether each occurs in the other segment too.

    The inputs are [rows, length]. The result has the positions in `asked` and the labels in `overlaps`, both
    [rows, OVERLAP_SLOTS]. An unused slot's label is IGNORE.
    """
    asked = np.argsort(np.where(visible, noise, 2), axis=1, kind="stable")[:, :OVERLAP_SLOTS]
    asked_ids, asked_segments, used = (np.take_along_axis(values, asked, 1) for values in (ids, segments, visible))
    matches = (asked_ids[..., None] == ids[:, None]) & (asked_segments[..., None] != segments[:, None])
    return {"asked": torch.from_numpy(asked), "overlaps": torch.from_numpy(np.where(used, matches.any(-1), IGNORE))}


def overlap_loss(states: Tensor, overlaps: Tensor) -> Tensor:
    """Return the word overlap loss: binary cross-entropy, averaged over a row's slots and summed over the rows.

    `states` is [rows, OVERLAP_SLOTS, width]. A state's first entry serves as the logit, so no head is needed.
    """
    used, targets = (overlaps != IGNORE).float(), (overlaps == 1).float()
    return F.binary_cross_entropy_with_logits(states[..., 0].float(), targets, used, reduction="sum") / OVERLAP_SLOTS
