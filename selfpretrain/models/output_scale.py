"""Regression on any scale, with a stock head."""

import numpy as np
from torch import Tensor, nn


class OutputScale:
    """Lets a new regression head learn prices or years as it would standard scores. `fold` makes it stock again."""

    def __init__(self, model: nn.Module, labels: list[float], scale: float | None) -> None:
        self.mean, self.spread = float(np.mean(labels)), float(np.std(labels)) or 1.0
        if scale or abs(self.mean) <= 10 and 0.1 <= self.spread <= 10:  # the papers leave such labels as they are
            self.mean, self.spread = 0.0, scale or 1.0
        self.name, last = [(name, layer) for name, layer in model.named_modules() if isinstance(layer, nn.Linear)][-1]
        last.register_forward_hook(lambda _layer, _inputs, output: output.float() * self.spread + self.mean)

    def fold(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        weight, bias = f"{self.name}.weight", f"{self.name}.bias"
        return weights | {weight: weights[weight] * self.spread, bias: weights[bias] * self.spread + self.mean}
