"""Fit an ensemble on validation: first a temperature for each member, then ensemble weights that are not negative."""

import numpy as np

from selfpretrain.tasks.metrics.calibration import LEAST_SCALE, Validation, fit_scale, minimize_loss
from selfpretrain_runtime.system import Weighting

PULL = 8  # the prior's strength, in rows. It is set against a loss summed over the rows, so it fades as they grow.
LEAST_WEIGHT = 0.04  # a member with less is not worth its time in `predict`


def calibrate(name: str, logits: np.ndarray, labels: Validation) -> Weighting:
    """Fit one member's temperature. For regression, multi-label tasks and macro-F1, fit offsets too."""
    if labels.kind != "regression":
        scale, offsets = fit_scale(logits, labels, with_offsets=labels.kind == "multilabel" or labels.needs_offsets)
        return Weighting(name, weight=1.0, temperature=1 / scale, offset=offsets)
    # A ridge regression of the labels on the member's numbers
    logits = logits[labels.rows].astype(float)
    targets, weights = labels.wanted[:, 0], labels.importance[:, 0]
    own_mean = np.average(logits[:, 0], weights=weights)
    centred = logits[:, 0] - own_mean
    pull = PULL * (targets.var() or 1.0)  # toward leaving the numbers as they are
    slope = max(LEAST_SCALE, (weights * centred @ targets + pull) / (weights * centred @ centred + pull))
    mean = (weights @ targets + PULL * own_mean) / (weights.sum() + PULL)
    return Weighting(name, 1.0, float(1 / slope), [float(mean - slope * own_mean)])


def prior_weights(calibrated: np.ndarray, labels: Validation) -> np.ndarray:
    """Return equal weights for the members whose loss is within two standard errors of the best one's."""
    losses = np.array([labels.losses(logits)[0] for logits in calibrated])
    behind = losses - losses[losses.sum(1).argmin()]
    is_level = behind.sum(1) <= 2 * behind.std(1) * np.sqrt(behind.shape[1])
    return is_level / is_level.sum()


def fit_weights(calibrated: np.ndarray, labels: Validation) -> np.ndarray:
    """Return the weights that minimise the validation loss. `calibrated` is [members, rows, classes].

    Numbers are combined about their mean, so that their origin plays no part.
    """
    prior = prior_weights(calibrated, labels)
    centre = labels.centre
    centred = calibrated - centre

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        losses, gradient = labels.losses(centre + np.tensordot(weights, centred, 1))
        distance = weights - prior
        return losses.sum() + PULL * distance @ distance, np.tensordot(centred, gradient, 2) + 2 * PULL * distance

    weights = minimize_loss(loss, prior, lower_bounds=[0.0] * len(prior))
    return weights if weights.any() else prior


def fit_ensemble(families: list[dict[str, np.ndarray]], labels: Validation) -> list[Weighting]:
    """Return the weighting of each member that is worth keeping.

    A family holds the validation logits of models that differ by luck alone, by name. They share one weight equally.
    """
    if not len(labels.rows):
        first = families[0]
        return [Weighting(name, 1 / len(first), 1.0, [0.0] * logits.shape[1]) for name, logits in first.items()]
    members = [[calibrate(name, logits, labels) for name, logits in family.items()] for family in families]
    means = [
        np.mean([member.calibrated(family[member.name][labels.rows]) for member in calibrated], 0)
        for family, calibrated in zip(families, members, strict=True)
    ]
    kept = np.arange(len(families))
    while (weights := fit_weights(np.array(means)[kept], labels)).min() < LEAST_WEIGHT * weights.sum():
        kept = np.delete(kept, weights.argmin())

    # The weights are stored as shares of one. What they added up to goes into the temperatures.
    total, chosen = float(weights.sum()), []
    shift = (1 - total) * labels.centre  # `fit_weights` centred them
    for place, weight in zip(kept, weights.tolist(), strict=True):
        share = weight / total / len(members[place])
        for member in members[place]:
            offsets = [total * offset + shift for offset in member.offset]
            chosen.append(Weighting(member.name, share, member.temperature / total, offsets))
    return chosen
