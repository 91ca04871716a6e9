"""Learning rates that differ between the parts of a model: by layer, or between the encoder and a new head."""

import re
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from selfpretrain.errors import InputError

LAYER = re.compile(r"\.layers?\.(\d+)\.")
MOST_OF_A_RUN = 1 / 3  # for which a head learns alone


def split_groups(optimizer: Optimizer, levels: dict[Tensor, int], factor: float) -> None:
    """Split each of the optimizer's groups by level, lowest first. Each level multiplies the rate by `factor`."""
    groups, optimizer.param_groups = optimizer.param_groups, []
    for level in sorted(set(levels.values())):
        for group in groups:
            if weights := [weight for weight in group["params"] if levels[weight] == level]:
                optimizer.add_param_group(group | {"params": weights, "lr": group["lr"] * factor**level})


def levels_below_head(name: str, layers: int) -> int:
    """As in Google's ELECTRA code, the top layer is two levels down, one more than the paper says."""
    if layer := LAYER.search(name):
        return layers + 1 - int(layer[1])
    return layers + 2 if "embeddings" in name else 0


def decay_by_layer(optimizer: Optimizer, model: Any, decay: float) -> None:
    layers = model.config.num_hidden_layers
    levels = {weight: levels_below_head(name, layers) for name, weight in model.named_parameters()}
    split_groups(optimizer, levels, decay)


def set_head_apart(optimizer: Optimizer, model: Any, factor: float) -> None:
    """Word vectors that the head shares with the encoder are the encoder's."""
    in_encoder = {weight for name, weight in model.base_model.named_parameters() if "pooler" not in name}
    split_groups(optimizer, {weight: int(weight not in in_encoder) for weight in model.parameters()}, factor)
    for group in optimizer.param_groups:
        group["is_encoder"] = group["params"][0] in in_encoder


def hold_encoder_back(scheduler: Any, steps: int, planned: int) -> None:
    """The encoder stands still for `steps`, and takes as many again to reach its rate."""
    if not hasattr(scheduler, "lr_lambdas"):
        raise InputError("head_warmup_steps needs an lr_scheduler_type that goes by the step.")
    held = min(steps, MOST_OF_A_RUN * planned)
    for place, group in enumerate(scheduler.optimizer.param_groups):
        if group.get("is_encoder"):  # an edited script may have made its own optimizer
            rate = scheduler.lr_lambdas[place]
            scheduler.lr_lambdas[place] = lambda step, rate=rate: rate(step) * min(1, max(0, step / held - 1))
            group["lr"] = 0.0  # the scheduler has set the first step's already
