"""The metrics of classification, multi-label classification and regression, against values worked out by hand."""

import numpy as np
import pytest

from selfpretrain.tasks.metrics.offline_metrics import Classification
from selfpretrain.tasks.text_metrics import score_texts
from selfpretrain_runtime.kinds.texts import Classes

CLASSES, IDS = ["a", "b"], {"a": 0, "b": 1}


def test_classification_by_hand():
    logits = np.array([[1.0, 0], [1, 0], [0, 1], [1, 0], [0, 1]])
    scored = score_texts("classification", logits, ["a", "a", "b", "b", None], IDS)
    loss = np.log1p(np.exp(-1)) + 0.25
    assert scored.metrics == pytest.approx(
        {"accuracy": 0.75, "macro_f1": (0.8 + 2 / 3) / 2, "matthews": 3**-0.5, "loss": loss}
    )
    assert [row["prediction"] for row in Classes(CLASSES).predictions(logits, [])] == list("aabab")
    assert not scored.constant


def test_a_class_that_training_lacks_counts_as_wrong_and_a_constant_model_is_flagged():
    scored = score_texts("classification", np.array([[1.0, 0], [2, 0]]), ["a", "new"], IDS)
    assert scored.metrics["accuracy"] == 0.5 and scored.constant


def test_regression_and_multilabel_by_hand():
    metrics = score_texts("regression", np.array([[1.0], [2], [9]]), [1.0, 2.0, 3.0], {}).metrics
    assert metrics == pytest.approx({"pearson": 8 / 76**0.5, "spearman": 1, "loss": 12})
    metrics = score_texts("multilabel", np.array([[3.0, 1], [-2, -1]]), [["a"], ["b"]], IDS).metrics
    assert metrics["micro_auc"] == 0.75


def test_probabilities_are_not_taken_for_classes():
    with pytest.raises(TypeError):
        Classification.score([0.9, 0.2], [0, 0])
