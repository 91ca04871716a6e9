"""Between logits and probabilities. SciPy has these too, and would double the size of an export's environment."""

from typing import Any

import numpy as np


def logsumexp(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    return np.logaddexp.reduce(logits, axis)


def log_softmax(logits: Any, axis: int = -1) -> np.ndarray:
    shifted = logits - np.max(logits, axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def softmax(logits: Any, axis: int = -1) -> np.ndarray:
    odds = np.exp(logits - np.max(logits, axis, keepdims=True))
    return odds / odds.sum(axis, keepdims=True)


def expit(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2


def logit(probability: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.log(probability) - np.log1p(-probability)
