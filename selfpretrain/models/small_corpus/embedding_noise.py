"""Noise on the word embeddings while finetuning, so that a few labels cannot be learnt by heart."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

BANK = 4093  # a prime, so that no stride falls into a short cycle


def add_embedding_noise(model: Any, share: float, seed: int, step: Callable[[], int]) -> None:
    """The noise is `share` of each vector's own size.

    It is looked up by step, token and position. Unlike Trainer's NEFTune, it then depends on neither the padding
    nor the process that a row falls to.
    """
    table = model.get_input_embeddings()
    bank = share * torch.randn(BANK, table.embedding_dim, generator=torch.Generator().manual_seed(seed))

    def noisy(module: Any, inputs: tuple[Tensor], vectors: Tensor) -> Tensor:
        nonlocal bank
        if not module.training:
            return vectors
        [ids], bank = inputs, bank.to(vectors)
        start, by_token, by_position = np.random.default_rng([seed, step()]).integers(1, BANK, 3).tolist()
        rows = (start + by_token * ids + by_position * torch.arange(ids.shape[-1], device=ids.device)) % BANK
        size = vectors.detach().square().mean(-1, keepdim=True).sqrt()
        return torch.addcmul(vectors, size, torch.nn.functional.embedding(rows, bank))

    table.register_forward_hook(torch.compiler.disable(noisy))
