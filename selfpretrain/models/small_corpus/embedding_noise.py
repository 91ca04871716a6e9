"""NEFTune-style noise on the word embeddings during finetuning, which keeps a few labels from being memorised."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

BANK_SIZE = 4093  # noise vectors. A prime, so that no stride falls into a short cycle.


def add_embedding_noise(model: Any, share: float, seed: int, step: Callable[[], int]) -> None:
    """Add Gaussian noise to each word embedding in training, scaled to `share` times its root mean square.

    The noise is looked up in a fixed bank by step, token id and position. Unlike Trainer's NEFTune, it thus depends
    on neither the padding nor the process that a row falls to.
    """
    table = model.get_input_embeddings()
    bank = share * torch.randn(BANK_SIZE, table.embedding_dim, generator=torch.Generator().manual_seed(seed))

    def noisy(module: Any, inputs: tuple[Tensor], vectors: Tensor) -> Tensor:
        nonlocal bank
        if not module.training:
            return vectors
        [ids], bank = inputs, bank.to(vectors)
        start, by_token, by_position = np.random.default_rng([seed, step()]).integers(1, BANK_SIZE, 3).tolist()
        rows = (start + by_token * ids + by_position * torch.arange(ids.shape[-1], device=ids.device)) % BANK_SIZE
        rms = vectors.detach().square().mean(-1, keepdim=True).sqrt()
        return torch.addcmul(vectors, rms, torch.nn.functional.embedding(rows, bank))

    table.register_forward_hook(torch.compiler.disable(noisy))
