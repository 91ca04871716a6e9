"""Fit a blend on validation: first a temperature for each member, then weights that are not negative."""

import numpy as np

from selfpretrain.tasks.metrics.calibration import LEAST_SCALE, Validation, fit_scale, minimize_loss
from selfpretrain_runtime.system import Weighting

PULL = 8  # toward equal weights. It is set against a loss summed over the rows, so it fades as they grow in number.
LEAST_WEIGHT = 0.04  # a member with less is not worth its time in `predict`


def calibrate(name: str, logits: np.ndarray, labels: Validation) -> Weighting:
    """Classes need a temperature only. Numbers and ticks also need offsets."""
    if labels.kind != "regression":
        scale, offsets = fit_scale(logits, labels, with_offsets=labels.kind == "multilabel")
        return Weighting(name, 1.0, 1 / scale, offsets)
    logits = logits[labels.rows].astype(float)
    given, wanted = logits[:, 0] - logits.mean(), labels.wanted[:, 0]
    pull = PULL * (wanted.var() or 1.0)  # toward leaving the numbers as they are
    slope = max(LEAST_SCALE, (given @ wanted + pull) / (given @ given + pull))
    mean = (wanted.sum() + PULL * logits.mean()) / (len(wanted) + PULL)
    return Weighting(name, 1.0, float(1 / slope), [float(mean - slope * logits.mean())])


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

    weights = minimize_loss(loss, guess, [0.0] * len(guess))
    return weights if weights.any() else guess


def fit_blend(families: list[dict[str, np.ndarray]], labels: Validation) -> list[Weighting]:
    """A family holds the validation logits of models that differ by luck alone. They share one weight equally."""
    if not len(labels.rows):
        return [Weighting(name, 1 / len(families[0]), 1.0, [0.0] * own.shape[1]) for name, own in families[0].items()]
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
            chosen.append(Weighting(own.name, share, own.temperature / total, [total * x + shift for x in own.offset]))
    return chosen
