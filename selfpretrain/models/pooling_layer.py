"""Build mean pooling into an encoder, so that a stock classifier that is finetuned from it needs no extra code."""

import copy
from typing import Any

import torch
from torch import nn

from selfpretrain.errors import InputError

# Model types whose attention can be made uniform. MPNet and DeBERTa add a relative position bias in every layer.
POOLING_LAYER_TYPES = ("bert", "roberta", "xlm-roberta", "camembert", "electra", "distilbert")
MEAN_WEIGHT = 256  # so large that a token's own residual hardly counts beside the mean, yet safe in fp16


def can_pool_by_mean(config: Any) -> bool:
    """Whether a stock classifier of this type can be made to use mean pooling."""
    return config.model_type in POOLING_LAYER_TYPES or hasattr(config, "classifier_pooling")


def set_pooling(model: Any, by_mean: bool) -> None:
    """Make a sequence classifier pool by the mean of its tokens, or by the first token."""
    config = model.config
    if by_mean and not can_pool_by_mean(config):
        raise InputError(
            f"pool_by_mean: a {config.model_type} model cannot use mean pooling. Pass --pool_by_mean false."
        )
    if hasattr(config, "classifier_pooling"):  # ModernBERT's head can do either
        config.classifier_pooling = "mean" if by_mean else "cls"
    elif by_mean and not getattr(config, "pooling_layer", False):
        add_pooling_layer(model)


def drop_pooling_layer(config: Any) -> None:
    """Remove the layer of `add_pooling_layer` from a config, as it gives every token the same state."""
    if getattr(config, "pooling_layer", False):
        config.num_hidden_layers, config.pooling_layer = config.num_hidden_layers - 1, False


@torch.no_grad()
def add_pooling_layer(model: Any) -> None:
    """Append a stock Transformer layer that computes mean pooling, since stock heads read only the first token.

    Its queries and keys are zero, so it attends uniformly, and its value and output projections are identities.
    """
    config = model.config
    layers = next(part for part in model.base_model.modules() if isinstance(part, nn.ModuleList))
    layer = copy.deepcopy(layers[-1], memo={id(config): config})  # the copy shares the model's config
    for weight in layer.parameters():
        weight.zero_()
    for norm in (part for part in layer.modules() if isinstance(part, nn.LayerNorm)):
        norm.reset_parameters()
    _query, _key, value, output, *_ = (part for part in layer.modules() if isinstance(part, nn.Linear))
    nn.init.eye_(value.weight)
    nn.init.eye_(output.weight).mul_(MEAN_WEIGHT)
    layers.append(layer)
    config.num_hidden_layers, config.pooling_layer = len(layers), True

    if pooler := getattr(model.base_model, "pooler", None):  # it was trained on the first token's state, not the mean
        nn.init.eye_(pooler.dense.weight)
        nn.init.zeros_(pooler.dense.bias)
