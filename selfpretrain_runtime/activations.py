"""Convert between logits and probabilities. SciPy can too, but would double the size of an export's environment."""

from typing import Any

import numpy as np


def logsumexp(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    return np.logaddexp.reduce(logits, axis)


def log_softmax(logits: Any, axis: int = -1) -> np.ndarray:
    shifted = logits - np.max(logits, axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def softmax(logits: Any, axis: int = -1) -> np.ndarray:
    exponentials = np.exp(logits - np.max(logits, axis, keepdims=True))
    return exponentials / exponentials.sum(axis, keepdims=True)


def expit(logits: np.ndarray) -> np.ndarray:
    """Return the sigmoid of the logits, computed so that it cannot overflow."""
    return (1 + np.tanh(logits / 2)) / 2


def logit(probability: Any) -> Any:
    """Return the log-odds of a probability: the inverse of `expit`."""
    with np.errstate(divide="ignore"):
        return np.log(probability) - np.log1p(-probability)
