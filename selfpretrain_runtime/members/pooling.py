"""Pool an encoder's last hidden states into one vector for each text, as sentence-transformers does."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Identity": lambda values: values,
    "Tanh": np.tanh,
    "ReLU": lambda values: np.maximum(values, 0),
}


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale each vector to length 1."""
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)


@dataclass
class Dense:
    """A linear layer with an activation, applied after the pooling."""

    weight: np.ndarray
    bias: np.ndarray
    activation: str

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return ACTIVATIONS[self.activation](vectors @ self.weight.T + self.bias)


@dataclass
class Pooling:
    """A pooling mode, and the dense layers that follow it."""

    mode: str = "mean"  # or first, or max
    layers: list[Dense] = field(default_factory=list)
    width: int | None = None  # the vector is truncated to so many dimensions

    def __call__(self, states: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return one vector of length 1 for each row. `mask` is the attention mask."""
        is_token = mask[..., None] > 0
        if self.mode == "first":
            vectors = states[:, 0]
        elif self.mode == "max":
            vectors = states.max(1, where=is_token, initial=-np.inf)
        else:
            vectors = (states * is_token).sum(1) / is_token.sum(1, dtype=states.dtype)
        for layer in self.layers:
            vectors = layer(vectors)
        return unit(vectors[:, : self.width])

    def stored(self) -> tuple[dict[str, np.ndarray], dict[str, str]]:
        """Return the arrays and the metadata for a safetensors file."""
        arrays: dict[str, np.ndarray] = {}
        for place, layer in enumerate(self.layers):
            arrays |= {f"dense.{place}.weight": layer.weight, f"dense.{place}.bias": layer.bias}
        activations = [layer.activation for layer in self.layers]
        return arrays, {"pooling": self.mode, "dense": json.dumps(activations), "width": json.dumps(self.width)}

    @classmethod
    def read(cls, file: Any) -> "Pooling":
        """Read what `stored` gave from an open safetensors file."""
        metadata, layers = file.metadata(), []
        for place, activation in enumerate(json.loads(metadata.get("dense", "[]"))):
            weight, bias = (file.get_tensor(f"dense.{place}.{name}") for name in ("weight", "bias"))
            layers.append(Dense(weight, bias, activation))
        return cls(metadata["pooling"], layers, json.loads(metadata.get("width", "null")))
