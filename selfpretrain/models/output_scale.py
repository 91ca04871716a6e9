"""Standardise the targets of a regression, and still save a stock model that predicts on the original scale."""

import numpy as np
from torch import Tensor, nn


class OutputScale:
    """Multiplies a new head's output by the labels' standard deviation, and adds their mean.

    Prices or years are then as easy to learn as z-scores. A given `scale` replaces the deviation, and adds no mean.
    """

    def __init__(self, model: nn.Module, labels: list[float], scale: float | None) -> None:
        self.mean, self.std = float(np.mean(labels)), float(np.std(labels)) or 1.0
        is_moderate = abs(self.mean) <= 10 and 0.1 <= self.std <= 10  # the papers leave such labels as they are
        if scale or is_moderate:
            self.mean, self.std = 0.0, scale or 1.0
        self.name, last = [(name, layer) for name, layer in model.named_modules() if isinstance(layer, nn.Linear)][-1]
        last.register_forward_hook(lambda _layer, _inputs, output: output.float() * self.std + self.mean)

    def fold(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return the state dict with the scaling merged into the last layer."""
        weight, bias = f"{self.name}.weight", f"{self.name}.bias"
        return weights | {weight: weights[weight] * self.std, bias: weights[bias] * self.std + self.mean}
