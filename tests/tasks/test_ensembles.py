"""The paper's analysis of two classifiers: how their errors differ, and how they do as an ensemble."""

import numpy as np
import pytest

from selfpretrain.tasks.metrics.ensembles import ensemble_accuracy, error_inconsistency, fit_temperature


def test_error_inconsistency_counts_rows_that_exactly_one_model_gets_right():
    one, other, labels = np.eye(3)[[0, 0, 1, 1, 2]], np.eye(3)[[0, 1, 0, 2, 2]], np.zeros(5, int)
    assert error_inconsistency(one, other, labels) == 2 / 5  # not the fourth row, where both err differently


def test_the_temperature_makes_confidence_equal_accuracy():
    """A margin of 4 that is right three times in four: sigmoid(4 / T) = 3/4, so T = 4 / ln 3."""
    assert fit_temperature(np.array([[4.0, 0]] * 4), np.array([0, 0, 0, 1])) == pytest.approx(4 / np.log(3), rel=1e-4)


def test_calibration_decides_who_wins_a_disagreement():
    confident, hesitant, labels = np.array([[4.0, 0]]), np.array([[0, 2.0]]), np.array([1])
    assert ensemble_accuracy([confident, hesitant], [1, 1], labels) == 0
    assert ensemble_accuracy([confident, hesitant], [4, 1], labels) == 1
