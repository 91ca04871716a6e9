"""Resume from a checkpoint without running any code that it holds, as it may come from anywhere.

Trainer reads its own pickles with `weights_only=True`. DeepSpeed does not, and is made to here.
"""

import contextlib
import pickle
from collections.abc import Iterator
from typing import Any

import torch
from accelerate.utils import patch_environment

from selfpretrain.errors import InputError


def deepspeed_classes() -> list[Any]:
    """Return the classes of the plain records that DeepSpeed stores beside its tensors."""
    from deepspeed.runtime.fp16.loss_scaler import DynamicLossScaler, LossScaler
    from deepspeed.runtime.zero.config import ZeroStageEnum
    from deepspeed.utils.tensor_fragment import fragment_address

    return [DynamicLossScaler, LossScaler, ZeroStageEnum, fragment_address]


@contextlib.contextmanager
def reading_data_only(checkpoint: str | None, with_deepspeed: bool) -> Iterator[None]:
    """Let pickles hold only tensors and plain data. It spans training, as the best checkpoint is read last."""
    if not checkpoint:
        yield
        return
    with contextlib.ExitStack() as guards:
        if with_deepspeed:
            only_weights = {"TORCH_FORCE_WEIGHTS_ONLY_LOAD": "1", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "0"}
            guards.enter_context(patch_environment(**only_weights))
            guards.enter_context(torch.serialization.safe_globals(deepspeed_classes()))
        try:
            yield
        except pickle.UnpicklingError:
            # torch's own message advises switching the check off.
            raise InputError(
                f"{checkpoint}, or the best checkpoint beside it, holds something other than tensors and plain data. "
                "Reading it could run code, so the run does not resume from it."
            ) from None
