"""Fit a blend on validation: first a temperature for each member, then weights that are not negative."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from selfpretrain.prediction.blend import Member
from selfpretrain.recipe.scripts import TaskOrTasks
from selfpretrain.scoring.whole_text import class_weights

PULL = 8  # toward equal weights. It is set against a loss summed over the rows, so it fades as they grow in number.
OFFSET_PULL = 1
LEAST_WEIGHT = 0.04  # a member with less is not worth its time in `predict`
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


def calibrate(name: str, logits: np.ndarray, labels: Validation) -> Member:
    """Classes need a temperature only. Numbers and ticks also need offsets, which for ticks are pulled together."""
    logits, width = logits[labels.rows].astype(float), logits.shape[1]
    if labels.kind == "regression":
        given, wanted = logits[:, 0] - logits.mean(), labels.wanted[:, 0]
        pull = PULL * (wanted.var() or 1.0)  # toward leaving the numbers as they are
        slope = max(LEAST_SCALE, (given @ wanted + pull) / (given @ given + pull))
        mean = (wanted.sum() + PULL * logits.mean()) / (len(wanted) + PULL)
        return Member(name, 1.0, float(1 / slope), [float(mean - slope * logits.mean())])

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        scale, offsets = values[0], values[1:]
        losses, gradient = labels.losses(scale * logits + offsets)
        apart = offsets - offsets.mean()
        by_offset = (gradient.sum(0) + 2 * OFFSET_PULL * apart) * (labels.kind == "multilabel")
        return losses.sum() + OFFSET_PULL * apart @ apart, np.r_[(gradient * logits).sum(), by_offset]

    scale, *offsets = least(loss, np.r_[1.0, np.zeros(width)], [LEAST_SCALE] + [-np.inf] * width).tolist()
    return Member(name, 1.0, 1 / scale, offsets)


def first_guess(calibrated: np.ndarray, labels: Validation) -> np.ndarray:
    """Equal weights, for the members that are not clearly worse than the best."""
    losses = np.array([labels.losses(own)[0] for own in calibrated])
    behind = losses - losses[losses.sum(1).argmin()]
    level = behind.sum(1) <= 2 * behind.std(1) * np.sqrt(behind.shape[1])
    return level / level.sum()


def fit_weights(calibrated: np.ndarray, labels: Validation) -> np.ndarray:
    """`calibrated` is [members, rows, classes]. Numbers are blended about their mean, so their origin plays no part."""
    guess = first_guess(calibrated, labels)
    centre = labels.wanted.mean() * (labels.kind == "regression")
    centred = calibrated - centre

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        losses, gradient = labels.losses(centre + np.tensordot(weights, centred, 1))
        away = weights - guess
        return losses.sum() + PULL * away @ away, np.tensordot(centred, gradient, 2) + 2 * PULL * away

    weights = least(loss, guess, [0.0] * len(guess))
    return weights if weights.any() else guess


def fit_blend(families: list[dict[str, np.ndarray]], labels: Validation) -> list[Member]:
    """A family holds the validation logits of models that differ by luck alone. They share one weight equally."""
    if not len(labels.rows):
        return [Member(name, 1 / len(families[0]), 1.0, [0.0] * own.shape[1]) for name, own in families[0].items()]
    members = [[calibrate(name, logits, labels) for name, logits in family.items()] for family in families]
    means = [
        np.mean([member.calibrated(family[member.name][labels.rows]) for member in own], 0)
        for family, own in zip(families, members, strict=True)
    ]
    kept = np.arange(len(families))
    while (weights := fit_weights(np.array(means)[kept], labels)).min() < LEAST_WEIGHT * weights.sum():
        kept = np.delete(kept, weights.argmin())

    # The weights are stored as shares of one. What they added up to goes into the temperatures.
    total, chosen = float(weights.sum()), []
    shift = (1 - total) * float(labels.wanted.mean()) * (labels.kind == "regression")
    for place, weight in zip(kept, weights.tolist(), strict=True):
        share = weight / total / len(members[place])
        for own in members[place]:
            chosen.append(Member(own.name, share, own.temperature / total, [total * x + shift for x in own.offset]))
    return chosen
