"""Dropout whose masks are cheap to draw on a CPU, where `bernoulli_` can take a third of a step."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from selfpretrain.models.devices import uses_fused_kernels

LEVELS = 2**16  # the dropout probability is rounded to a multiple of 1 / LEVELS


def keep_mask(like: Tensor, probability: float) -> tuple[Tensor, float]:
    """Return a 0/1 dropout mask shaped as `like`, and the scale that preserves the mean.

    Each 64-bit random number is split into four 16-bit ones, and so decides four elements.
    """
    dropped = min(round(probability * LEVELS), LEVELS - 1)
    # Seeded from torch, so that torch.manual_seed and activation checkpointing still control the masks.
    words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((like.numel() + 3) // 4)
    draws = torch.from_numpy(words.view(np.int16)[: like.numel()]).view(like.shape)
    mask = draws.ge_(dropped - LEVELS // 2).to(like.dtype)  # the draws are signed, and start at -LEVELS / 2
    return mask, LEVELS / (LEVELS - dropped)


def add_dropout(residual: Tensor, update: Tensor, probability: float) -> Tensor:
    """Return residual + dropout(update)."""
    if probability == 0:
        return residual + update
    if uses_fused_kernels(update):
        return residual + F.dropout(update, probability)
    mask, scale = keep_mask(update, probability)
    return torch.addcmul(residual, update, mask, value=scale)
