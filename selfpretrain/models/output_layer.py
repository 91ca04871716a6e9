"""The last layer of a head, which has one row for each class."""

from typing import Any

import torch
from torch import Tensor, nn


def output_layer(model: Any) -> nn.Linear | None:
    """None where an edited script's head does not end in such a layer."""
    in_encoder = set(model.base_model.modules()) if model.base_model is not model else set()
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear) and layer not in in_encoder]
    return layers[-1] if layers and layers[-1].out_features in (1, model.config.num_labels) else None


@torch.no_grad()
def keep_rows(layer: nn.Linear, source: nn.Linear | None, rows: dict[int, int]) -> None:
    """`rows` gives, for some of the layer's rows, the row of `source` to take.

    The others start at zero: a trained encoder's vectors are so far apart that random rows would already take sides.
    """
    for name, values in layer.named_parameters():
        values.zero_()
        for ours, theirs in rows.items():
            values[ours] = getattr(source, name)[theirs]


def with_temperatures(weights: dict[str, Tensor], temperatures: Tensor) -> dict[str, Tensor]:
    """A stock model's weights, with each of its logits divided by its temperature."""
    fitting = [name for name, values in weights.items() if values.ndim == 2 and len(values) == len(temperatures)]
    name = fitting[-1].removesuffix(".weight")
    weight, bias = weights[f"{name}.weight"], weights.get(f"{name}.bias")
    divided = {f"{name}.weight": weight / temperatures.to(weight)[:, None]}
    if bias is not None:
        divided[f"{name}.bias"] = bias / temperatures.to(bias)
    return weights | divided


@torch.no_grad()
def map_rows(layer: nn.Linear, source: nn.Linear, mapping: Tensor) -> None:
    """Make each logit a weighted sum of those of `source`. A row of `mapping` has the weights, and then a bias."""
    layer.weight.copy_(mapping[:, :-1] @ source.weight)
    layer.bias.copy_(mapping[:, :-1] @ source.bias + mapping[:, -1])


@torch.no_grad()
def start_at_shares(layer: nn.Linear, targets: Tensor) -> None:
    """Start each label at its share of the rows. Otherwise the encoder's first steps go to saying "no" to all."""
    shares = (targets.sum(0) + 0.5) / (len(targets) + 1)
    layer.bias.copy_(shares.logit())
