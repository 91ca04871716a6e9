"""Learning rates that differ by layer or between the encoder and a new head, and ELECTRA's schedule."""

import re
from bisect import bisect_left
from typing import Any

from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from selfpretrain.errors import InputError

LAYER = re.compile(r"\.layers?\.(\d+)\.")  # finds the number of a layer in a parameter's name
MOST_FROZEN_SHARE = 1 / 3  # of a run, in which only the head learns


def split_groups(optimizer: Optimizer, levels: dict[Tensor, int], factor: float) -> None:
    """Split each parameter group by level, lowest first. Each level multiplies the learning rate by `factor`."""
    groups, optimizer.param_groups = optimizer.param_groups, []
    for level in sorted(set(levels.values())):
        for group in groups:
            if weights := [weight for weight in group["params"] if levels[weight] == level]:
                optimizer.add_param_group(group | {"params": weights, "lr": group["lr"] * factor**level})


def levels_below_head(name: str, layers: int) -> int:
    """Return how far below the head a parameter lies.

    As in Google's ELECTRA code, the top layer is two levels down, which is one more than the paper says.
    """
    if layer := LAYER.search(name):
        return layers + 1 - int(layer[1])
    return layers + 2 if "embeddings" in name else 0


def decay_by_layer(optimizer: Optimizer, model: Any, decay: float) -> None:
    """Apply layer-wise learning-rate decay: each layer learns at `decay` times the rate of the one above it."""
    layers = model.config.num_hidden_layers
    levels = {weight: levels_below_head(name, layers) for name, weight in model.named_parameters()}
    split_groups(optimizer, levels, decay)


def split_off_head(optimizer: Optimizer, model: Any, factor: float) -> None:
    """Give the head `factor` times the encoder's learning rate. Embeddings that the two share are the encoder's."""
    in_encoder = {weight for name, weight in model.base_model.named_parameters() if "pooler" not in name}
    split_groups(optimizer, {weight: int(weight not in in_encoder) for weight in model.parameters()}, factor)
    for group in optimizer.param_groups:
        group["is_encoder"] = group["params"][0] in in_encoder


def hold_encoder_back(scheduler: Any, steps: int, total_steps: int) -> None:
    """Freeze the encoder for `steps`, and raise its learning rate from 0 over as many again."""
    if not hasattr(scheduler, "lr_lambdas"):
        raise InputError("head_warmup_steps needs an lr_scheduler_type that goes by the step.")
    frozen_steps = min(steps, MOST_FROZEN_SHARE * total_steps)

    def held_back(schedule: Any) -> Any:
        return lambda step: schedule(step) * min(1, max(0, step / frozen_steps - 1))

    for index, group in enumerate(scheduler.optimizer.param_groups):
        if group.get("is_encoder"):  # an edited script may have made its own optimizer
            scheduler.lr_lambdas[index] = held_back(scheduler.lr_lambdas[index])
            group["lr"] = 0.0  # the scheduler has already set the first step's


def decaying_warmup_schedule(optimizer: Optimizer, warmup_steps: int, total_steps: int) -> LambdaLR:
    """Return the schedule of Google's ELECTRA code, whose linear decay starts at step 0, and not after the warmup."""

    def factor(step: int) -> float:
        warmup = min(1, step / warmup_steps) if warmup_steps else 1
        return max(0, 1 - step / total_steps) * warmup

    return LambdaLR(optimizer, factor)


def one_after_another(schedules: list[LambdaLR], starts: list[int]) -> LambdaLR:
    """Return a schedule that follows each of these from its start on.

    The step at which one starts still has the last rate of the one before, as the checkpoint of that step has.
    """

    def factor(step: int) -> float:
        part = max(0, bisect_left(starts, step) - 1)
        return schedules[part].lr_lambdas[0](step - starts[part])

    return LambdaLR(schedules[0].optimizer, factor)
