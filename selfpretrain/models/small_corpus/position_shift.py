"""A random offset on the position ids during finetuning, so that a tagger learns from relative positions alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from selfpretrain.errors import InputError


def add_position_shift(model: Any, most: int, seed: int, step: Callable[[], int]) -> None:
    """Add an offset of 0 to `most` to the position ids in training.

    All the rows of a step get the same offset, so the process that a row falls to makes no difference.
    """
    tables = [module for name, module in model.named_modules() if name.endswith("position_embeddings")]
    if not tables:
        raise InputError(f"position_shift: a {model.config.model_type} model has no absolute position embeddings.")

    def shifted(table: Any, inputs: tuple[Tensor]) -> tuple[Tensor]:
        if not table.training:
            return inputs
        shift = int(np.random.default_rng([seed, step()]).integers(most + 1))
        return ((inputs[0] + shift).clamp(max=table.num_embeddings - 1),)

    tables[0].register_forward_pre_hook(torch.compiler.disable(shifted))
