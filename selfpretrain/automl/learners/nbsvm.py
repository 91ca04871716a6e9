"""NB-SVM (Wang and Manning, 2012) on word 1-3-grams. It is saved as any linear member is."""

from typing import Any

import numpy as np

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.learners import linear
from selfpretrain.automl.planning.planner import Step
from selfpretrain.inference.fits.member import Member
from selfpretrain.tasks.kind import TaskKind

SMOOTHING = 0.25  # added to each count


def log_count_ratios(matrix: Any, is_positive: np.ndarray) -> np.ndarray:
    """Return the log of how much commoner each feature is inside the class than outside it."""
    inside, outside = (SMOOTHING + matrix.T @ rows.astype(float) for rows in (is_positive, ~is_positive))
    return np.log(inside / inside.sum()) - np.log(outside / outside.sum())


NBSVM = linear.Method(lambda train: ["phrases"], first_strength=0.01, scales=log_count_ratios)


def methods_for(kind: TaskKind) -> dict[str, linear.Method]:
    """Return the linear methods that can learn a kind of task."""
    if not kind.whole_texts:
        return {}
    return {"tfidf": linear.TFIDF} | ({} if kind.likelihood == "regression" else {"nbsvm": NBSVM})


def train(step: Step, inputs: Inputs, deadline: Deadline) -> list[Member]:
    return linear.train(step, inputs, deadline, NBSVM)
