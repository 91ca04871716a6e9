"""Calibration: the loss of some logits on the validation labels, and the scale of the logits that minimises it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from selfpretrain.config.scripts import TaskOrTasks
from selfpretrain.tasks.text_metrics import class_weights

OFFSET_PENALTY = 1  # the L2 penalty that pulls the classes' offsets toward their mean, against a summed loss
LEAST_SCALE = 1e-3  # the scale must stay positive, as its inverse is the temperature


@dataclass
class Validation:
    """The validation labels as targets for a logit table, to fit temperatures and ensemble weights to.

    Labels of classes are smoothed by 1 / (examples + 2). Otherwise a few rows without an error would call for
    unbounded confidence.
    """

    kind: TaskOrTasks  # decides the loss
    wanted: np.ndarray  # [rows, columns]: the target probabilities, or the numbers of a regression
    importance: np.ndarray  # the loss weight of each row or, for multi-label, of each cell
    rows: np.ndarray  # the rows of the logit table that count: not those of a class that no model was trained on
    sizes: np.ndarray | None = None  # each example's number of rows, if the softmax runs over those
    needs_offsets: bool = False  # whether models may be biased toward rare classes, which calibration must undo

    @classmethod
    def of(cls, kind: TaskOrTasks, truth: np.ndarray, width: int, balanced: bool = False) -> "Validation":
        """Build the targets where each row is a prediction of its own, as for a text or a word to tag.

        `width` is the number of classes, and the id of any class that the model lacks. `balanced` adds class weights.
        """
        rows = np.flatnonzero(truth < width) if kind == "classification" else np.arange(len(truth))
        truth = truth[rows]
        if kind == "regression":
            return cls(kind, truth[:, None].astype(float), np.ones((len(rows), 1)), rows)
        smoothing = 1 / (len(rows) + 2)
        weights = class_weights(kind, truth, width) if balanced else np.ones(width)
        if kind == "multilabel":
            return cls(kind, (1 - smoothing) * truth + smoothing * truth.mean(), np.where(truth, weights, 1), rows)
        one_hot = truth[:, None] == np.arange(width)
        return cls(kind, (1 - smoothing) * one_hot + smoothing / width, weights[truth, None], rows)

    @classmethod
    def of_competing_rows(cls, truth: np.ndarray, sizes: np.ndarray) -> "Validation":
        """Build the targets where one of an example's rows is right, as for choices or the words of a passage."""
        smoothing = 1 / (len(sizes) + 2)
        wanted = (1 - smoothing) * truth + smoothing / np.repeat(sizes, sizes)[:, None]
        return cls("choice", wanted, np.ones((len(truth), 1)), np.arange(len(truth)), sizes)

    @property
    def centre(self) -> float:
        """The weighted mean of a regression's labels, and 0 for any other kind."""
        return float(np.average(self.wanted, weights=self.importance)) if self.kind == "regression" else 0.0

    def losses(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each prediction's negative log-likelihood, and the gradient of their sum for the logits.

        `logits` holds only the rows that count.
        """
        if self.sizes is not None:
            starts = self.sizes.cumsum() - self.sizes
            log_probabilities = logits - np.repeat(np.logaddexp.reduceat(logits, starts), self.sizes, 0)
            losses = np.add.reduceat(-self.wanted * log_probabilities, starts)
            return losses.sum(1), np.exp(log_probabilities) - self.wanted
        if self.kind == "regression":
            error, variance = logits - self.wanted, self.wanted.var() or 1.0
            losses, gradient = error**2 / variance, 2 * error / variance
        elif self.kind == "multilabel":
            losses, gradient = np.logaddexp(0, logits) - self.wanted * logits, expit(logits) - self.wanted
        else:
            log_probabilities = log_softmax(logits, 1)
            losses, gradient = -self.wanted * log_probabilities, np.exp(log_probabilities) - self.wanted
        return (self.importance * losses).sum(1), self.importance * gradient


def minimize_loss(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, lower_bounds: list[float]
) -> np.ndarray:
    """Return the parameters that minimise `loss`, a function that returns its value and its gradient."""
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(bound, None) for bound in lower_bounds]).x


def fit_scale(logits: np.ndarray, labels: Validation, with_offsets: bool) -> tuple[float, list[float]]:
    """Return the scale, and each class's offset, at which `scale * logits + offsets` has the least loss.

    The scale is the inverse of a temperature. The offsets stay 0 unless `with_offsets` is set.
    """
    logits, width = logits[labels.rows].astype(float), logits.shape[1]

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scale, offsets = parameters[0], parameters[1:]
        losses, gradient = labels.losses(scale * logits + offsets)
        centred = offsets - offsets.mean()
        offset_gradient = gradient.sum(0) + 2 * OFFSET_PENALTY * centred if with_offsets else np.zeros(width)
        return losses.sum() + OFFSET_PENALTY * centred @ centred, np.r_[(gradient * logits).sum(), offset_gradient]

    scale, *offsets = minimize_loss(loss, np.r_[1.0, np.zeros(width)], [LEAST_SCALE] + [-np.inf] * width).tolist()
    return scale, offsets
