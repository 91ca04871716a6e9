"""Lower learning rates for lower layers, as in Google's ELECTRA code."""

import re
from typing import Any

from torch.optim import Optimizer

LAYER = re.compile(r"\.layers?\.(\d+)\.")


def levels_below_head(name: str, layers: int) -> int:
    """The top layer is two levels down, one more than the ELECTRA paper says."""
    if layer := LAYER.search(name):
        return layers + 1 - int(layer[1])
    return layers + 2 if "embeddings" in name else 0


def decay_by_layer(optimizer: Optimizer, model: Any, decay: float) -> None:
    """Split each of the optimizer's groups by level. The head's come first, so the log shows the full rate."""
    layers = model.config.num_hidden_layers
    levels = {weight: levels_below_head(name, layers) for name, weight in model.named_parameters()}
    groups, optimizer.param_groups = optimizer.param_groups, []
    for level in sorted(set(levels.values())):
        for group in groups:
            if weights := [weight for weight in group["params"] if levels[weight] == level]:
                optimizer.add_param_group(group | {"params": weights, "lr": group["lr"] * decay**level})
