"""Compare models on one test split: confidence intervals by the paired bootstrap, and the paper's "benefit"."""

from collections.abc import Callable

import numpy as np

RESAMPLES = 1000
# One model's metric on a resample, which is given as row numbers that may repeat. `TaskKind.statistic` makes these.
Statistic = Callable[[np.ndarray], float]


def benefit(ours: float, random: float, reference: float) -> float:
    """Return our score's gain over random weights, as a percentage of the reference model's gain over them."""
    return 100 * (ours - random) / (reference - random)


def bootstrap(statistics: dict[str, Statistic], groups: np.ndarray) -> dict[str, np.ndarray]:
    """Return each model's score on every resample. All get the same resamples, so their scores can be subtracted.

    `groups` has a number for each row. The rows of one group are not independent, and so are drawn together.
    """
    rng, group_count = np.random.default_rng(0), groups.max() + 1
    scores: dict[str, list[float]] = {name: [] for name in statistics}
    for _ in range(RESAMPLES):
        times_drawn = np.bincount(rng.integers(group_count, size=group_count), minlength=group_count)
        rows = np.repeat(np.arange(len(groups)), times_drawn[groups])
        for name, statistic in statistics.items():
            scores[name].append(statistic(rows))
    return {name: np.array(values) for name, values in scores.items()}


def interval(resampled: np.ndarray) -> list[float]:
    """Return the two ends of the 95% confidence interval."""
    return np.quantile(resampled, [0.025, 0.975]).tolist()
