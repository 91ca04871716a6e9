"""How well logits fit the validation labels, and the scale at which they fit best."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from selfpretrain.config.scripts import TaskOrTasks
from selfpretrain.tasks.metrics.whole_text import class_weights

OFFSET_PULL = 1
LEAST_SCALE = 1e-3


@dataclass
class Validation:
    """The labels, as shares that a model should predict."""

    kind: TaskOrTasks
    wanted: np.ndarray
    importance: np.ndarray  # of each row, or for multi-label of each cell
    rows: np.ndarray  # those that count: no member can know a class that training lacks
    sizes: np.ndarray | None = None  # where an example's rows compete with each other: how many each example has

    @classmethod
    def among(cls, truth: np.ndarray, sizes: np.ndarray) -> "Validation":
        """For choices, and for the words of a passage."""
        doubt = 1 / (len(sizes) + 2)
        wanted = (1 - doubt) * truth + doubt / np.repeat(sizes, sizes)[:, None]
        return cls("choice", wanted, np.ones((len(truth), 1)), np.arange(len(truth)), sizes)

    @classmethod
    def of(cls, kind: TaskOrTasks, truth: np.ndarray, width: int, balanced: bool = False) -> "Validation":
        """Each label is doubted a little, or a few rows with no error would ask for boundless confidence."""
        rows = np.flatnonzero(truth < width) if kind == "classification" else np.arange(len(truth))
        truth, doubt, importance = truth[rows], 1 / (len(rows) + 2), np.ones((len(rows), 1))
        if kind == "regression":
            return cls(kind, truth[:, None].astype(float), importance, rows)
        weights = class_weights(kind, truth, width) if balanced else np.ones(width)
        if kind == "multilabel":
            return cls(kind, (1 - doubt) * truth + doubt * truth.mean(), np.where(truth, weights, 1), rows)
        return cls(kind, (1 - doubt) * (truth[:, None] == np.arange(width)) + doubt / width, weights[truth, None], rows)

    def losses(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's negative log-likelihood, and the gradient of their sum."""
        if self.sizes is not None:
            starts = self.sizes.cumsum() - self.sizes
            logs = logits - np.repeat(np.logaddexp.reduceat(logits, starts), self.sizes, 0)
            return np.add.reduceat(-self.wanted * logs, starts).sum(1), np.exp(logs) - self.wanted
        if self.kind == "regression":
            error, variance = logits - self.wanted, self.wanted.var() or 1.0
            losses, gradient = error**2 / variance, 2 * error / variance
        elif self.kind == "multilabel":
            losses, gradient = np.logaddexp(0, logits) - self.wanted * logits, expit(logits) - self.wanted
        else:
            logs = log_softmax(logits, 1)
            losses, gradient = -self.wanted * logs, np.exp(logs) - self.wanted
        return (self.importance * losses).sum(1), self.importance * gradient


def least(loss: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, floors: list[float]) -> np.ndarray:
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(floor, None) for floor in floors]).x


def fit_scale(logits: np.ndarray, labels: Validation, with_offsets: bool) -> tuple[float, list[float]]:
    """The factor of the logits, and an offset for each class. The offsets are pulled together."""
    logits, width = logits[labels.rows].astype(float), logits.shape[1]

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        scale, offsets = values[0], values[1:]
        losses, gradient = labels.losses(scale * logits + offsets)
        apart = offsets - offsets.mean()
        by_offset = (gradient.sum(0) + 2 * OFFSET_PULL * apart) * with_offsets
        return losses.sum() + OFFSET_PULL * apart @ apart, np.r_[(gradient * logits).sum(), by_offset]

    scale, *offsets = least(loss, np.r_[1.0, np.zeros(width)], [LEAST_SCALE] + [-np.inf] * width).tolist()
    return scale, offsets
