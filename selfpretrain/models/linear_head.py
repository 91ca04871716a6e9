"""Train one linear layer on the first token, as ELECTRA's GLUE protocol does, and still save a stock model."""

from typing import Any

import torch
from torch import Tensor, nn

from selfpretrain.errors import InputError

# For each model type: the names of the stock head's two layers, and the activation between them.
STOCK_HEADS = {
    "electra": ("classifier.dense", "classifier.out_proj", "gelu"),
    "roberta": ("classifier.dense", "classifier.out_proj", "tanh"),
    "xlm-roberta": ("classifier.dense", "classifier.out_proj", "tanh"),
    "bert": ("bert.pooler.dense", "classifier", "tanh"),
}
TANH_SCALE = 2**-12  # keeps tanh in its linear range. A logit of 10 is then off by 2e-5.


class FirstToken(nn.Module):
    """Takes [rows, length, width] to the first token's state, [rows, width]."""

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden[:, 0]


class LinearHead:
    """Replaces a sequence classifier's two-layer head with one linear layer. `fold` converts it back for saving."""

    def __init__(self, model: Any) -> None:
        config = self.config = model.config
        if config.model_type not in STOCK_HEADS or 2 * config.num_labels > config.hidden_size:
            raise InputError(
                f"linear_head needs a model of type {', '.join(STOCK_HEADS)} that is at least twice as wide as there "
                "are classes. Pass --linear_head false."
            )
        layer = nn.Linear(config.hidden_size, config.num_labels)
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
        if config.model_type == "bert":
            model.bert.pooler, model.classifier, self.name = FirstToken(), layer, "classifier"
        else:
            model.classifier = nn.Sequential(FirstToken(), nn.Dropout(config.hidden_dropout_prob), layer)
            self.name = "classifier.2"

    def fold(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return the state dict with a stock two-layer head that computes the same logits.

        The first layer gives each logit z and its negative. The second subtracts their activations, which restores z:
        GELU(z) - GELU(-z) is exactly z, and tanh is nearly linear once z is scaled down.
        """
        inner, outer, activation = STOCK_HEADS[self.config.model_type]
        shrink, grow = (1, 1) if activation == "gelu" else (TANH_SCALE, 0.5 / TANH_SCALE)
        weights, classes = dict(weights), self.config.num_labels
        weight, bias = weights.pop(f"{self.name}.weight"), weights.pop(f"{self.name}.bias")
        signs = weight.new_zeros(classes, self.config.hidden_size)
        signs[:, : 2 * classes] = torch.cat([torch.eye(classes), -torch.eye(classes)], 1)
        return weights | {
            f"{inner}.weight": shrink * signs.T @ weight,
            f"{inner}.bias": weight.new_zeros(self.config.hidden_size),
            f"{outer}.weight": grow * signs,
            f"{outer}.bias": bias,
        }
