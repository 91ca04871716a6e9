"""Find and edit the last linear layer of a head, whose weight is [classes, width] and so has a row for each class."""

from typing import Any

import torch
from torch import Tensor, nn


def output_layer(model: Any) -> nn.Linear | None:
    """Return the head's last linear layer, or None if an edited script's head does not end in one."""
    in_encoder = set(model.base_model.modules()) if model.base_model is not model else set()
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear) and layer not in in_encoder]
    return layers[-1] if layers and layers[-1].out_features in (1, model.config.num_labels) else None


@torch.no_grad()
def keep_rows(layer: nn.Linear, source: nn.Linear | None, rows: dict[int, int]) -> None:
    """Copy some classes' rows from the trained layer `source`, and zero the others. `rows` maps our row to its row.

    Zero is safer than random: a trained encoder's states are so far apart that random rows would favour a class.
    """
    for name, values in layer.named_parameters():
        values.zero_()
        for row, source_row in rows.items():
            values[row] = getattr(source, name)[source_row]


def with_temperatures(weights: dict[str, Tensor], temperatures: Tensor) -> dict[str, Tensor]:
    """Fold temperature scaling into a state dict: divide each logit by its entry of `temperatures`, [classes].

    The output layer is taken to be the last matrix that has a row for each class.
    """
    candidates = [name for name, values in weights.items() if values.ndim == 2 and len(values) == len(temperatures)]
    name = candidates[-1].removesuffix(".weight")
    weight, bias = weights[f"{name}.weight"], weights.get(f"{name}.bias")
    divided = {f"{name}.weight": weight / temperatures.to(weight)[:, None]}
    if bias is not None:
        divided[f"{name}.bias"] = bias / temperatures.to(bias)
    return weights | divided


@torch.no_grad()
def map_rows(layer: nn.Linear, source: nn.Linear, mapping: Tensor) -> None:
    """Make each logit a weighted sum of the logits of `source`, plus a bias.

    `mapping` is [classes, source classes + 1], and its last column holds the biases.
    """
    layer.weight.copy_(mapping[:, :-1] @ source.weight)
    layer.bias.copy_(mapping[:, :-1] @ source.bias + mapping[:, -1])


@torch.no_grad()
def start_at_shares(layer: nn.Linear, targets: Tensor) -> None:
    """Initialise a multi-label head's bias to each label's prior log-odds. `targets` is [rows, labels].

    Otherwise the encoder spends its first steps on learning that most labels are absent.
    """
    priors = (targets.sum(0) + 0.5) / (len(targets) + 1)
    layer.bias.copy_(priors.logit())
