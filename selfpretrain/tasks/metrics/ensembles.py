"""How differently two classifiers err, and how well they do together (Krishna et al., 2023, section 6)."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

TEMPERATURE_RANGE = (0.01, 100)


def error_inconsistency(one: np.ndarray, other: np.ndarray, labels: np.ndarray) -> float:
    """Return the share of rows on which exactly one of two models, given by their logits, is right."""
    return float(((one.argmax(1) == labels) != (other.argmax(1) == labels)).mean())


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """Return the temperature that minimises the cross-entropy (Guo et al., 2017).

    Unlike `calibration.fit_scale`, this follows the paper, and does not smooth the labels.
    """
    known = labels < logits.shape[1]  # a class that the model lacks has the id after its last
    logits, labels = logits[known].astype(np.float64), labels[known]

    def loss(log_temperature: float) -> float:
        return -log_softmax(logits / np.exp(log_temperature), 1)[np.arange(len(labels)), labels].mean()

    return float(np.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURE_RANGE), method="bounded").x))


def ensemble_accuracy(logits: list[np.ndarray], temperatures: list[float], labels: np.ndarray) -> float:
    """Return the accuracy of the mean of several models' calibrated probabilities."""
    probabilities = [softmax(model / temperature, 1) for model, temperature in zip(logits, temperatures, strict=True)]
    return float((np.mean(probabilities, 0).argmax(1) == labels).mean())
