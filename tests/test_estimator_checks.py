"""scikit-learn's own checks. They fit many times on numbers, so a stub that reads numbers stands for training."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.utils import estimator_checks

from selfpretrain import TextClassifier, TextEmbedder, TextRegressor

NOT_FOR_TEXT = {
    "check_fit1d": "A flat list is the usual way to give texts.",
    "check_fit2d_predict1d": "A flat list is one column, and is refused as that.",
    "check_complex_data": "Any cell is read as text.",
}
OUTPUT_CHECKS = """check_set_output_transform check_set_output_transform_pandas check_global_output_transform_pandas
    check_transformer_get_feature_names_out check_transformer_get_feature_names_out_pandas
    check_get_feature_names_out_error""".split()


def numbers_in(rows):
    """Return the cells of a table as numbers, with 0 for any that is none."""
    return np.nan_to_num(pd.DataFrame(rows).apply(pd.to_numeric, errors="coerce").to_numpy(float))


class NearestRow:
    """A stub of a loaded model. It answers with the label of the nearest training row."""

    cut = 0.5

    def __init__(self, frame):
        rows = frame.copy()
        rows = rows[rows.pop("weight") > 0] if "weight" in rows else rows
        self.labels = rows.pop("label").tolist() if "label" in rows else []
        self.points = numbers_in(rows)
        self.label_sets = [label if isinstance(label, list) else [label] for label in self.labels]
        self.classes = sorted({name for label in self.label_sets for name in label}, key=str, reverse=True)
        self.class_offsets = [0] * len(self.classes)

    def nearest(self, rows):
        return cdist(numbers_in(rows), self.points).argmin(1)

    def predict(self, rows):
        return pd.DataFrame({"prediction": [self.labels[place] for place in self.nearest(rows)]})

    def predict_proba(self, rows):
        has = np.array([[name in self.label_sets[place] for name in self.classes] for place in self.nearest(rows)])
        return 0.001 + (1 - 0.001 * len(self.classes)) * has

    def embed(self, rows):
        return cdist(numbers_in(rows), self.points[[0, -1]]).astype(np.float32) if len(rows) else np.zeros((0, 2))


@pytest.fixture(autouse=True)
def stub(monkeypatch):
    monkeypatch.setattr("selfpretrain.api.fit", lambda frame, **_: {"folder": frame})
    monkeypatch.setattr("selfpretrain.automl.pretrain.pretrain_within", lambda frame, *_: frame)
    monkeypatch.setattr("selfpretrain.api.load", NearestRow)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [TextClassifier, TextRegressor, TextEmbedder])
def test_the_checks_pass_as_far_as_they_apply_to_text(kind):
    results = estimator_checks.check_estimator(kind(), expected_failed_checks=NOT_FOR_TEXT, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("check", OUTPUT_CHECKS)
def test_the_embedder_passes_the_checks_of_its_output(check):
    getattr(estimator_checks, check)("TextEmbedder", TextEmbedder())


def test_another_number_of_columns_is_refused():
    single = TextRegressor().fit(["1", "2"], [10, 20])
    assert single.predict([["2"]]).tolist() == [20]
    with pytest.raises(ValueError, match="X has 2 features, but TextRegressor is expecting 1"):
        single.predict([("1", "2")])
    with pytest.raises(ValueError, match="X has 1 features, but TextRegressor is expecting 2"):
        TextRegressor().fit([("1", "1"), ("2", "2")], [10, 20]).predict(["1"])


@pytest.mark.parametrize("labels", [[7, -1], [7.0, -1.0], [True, False], ["b", "a"]])
def test_classes_are_matched_whatever_type_the_model_gives_them(labels):
    classifier = TextClassifier().fit(["1", "2"], labels)
    classifier.model_.classes, classifier.model_.label_sets = labels, [[label] for label in labels]
    assert classifier.predict(["1", "2", "1"]).tolist() == [*labels, labels[0]]
