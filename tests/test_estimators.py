"""The scikit-learn estimators, on real fits."""

import copy
import pickle
import shutil
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from samples import SMALL, TOPICS, topic_rows
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import selfpretrain
from selfpretrain import TextClassifier, TextEmbedder, TextRegressor
from selfpretrain.config.flags import split_words
from selfpretrain.inference.model import Model

SIZES = split_words(SMALL)[1]
QUICK = SIZES | {"learning_rates": 3e-3, "num_train_epochs": 1, "extra_seeds": 0, "student_rows": 0}
ROWS = pd.DataFrame(topic_rows(160))
NUMBERS = ROWS["label"].map({name: 10 * place - 10 for place, name in enumerate(TOPICS)})

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_this_process")]


def pickled_as_released(estimator):
    """Pickle an estimator as the second release did: with its model's folder alone, and no number of columns."""

    class Pointer:
        def __reduce__(self):
            return Model, (estimator.summary_["folder"],)

    older = copy.copy(estimator)
    older.model_ = Pointer()
    vars(older).pop("n_features_in_", None)
    return pickle.dumps(older)


def test_a_classifier_is_cloned_cross_validated_and_keeps_the_type_of_its_labels():
    classifier = TextClassifier(budget="1m", **QUICK)
    assert clone(classifier).set_params(extra_seeds=1).get_params() == QUICK | {"budget": "1m", "extra_seeds": 1}
    with pytest.raises(NotFittedError):
        classifier.predict(["iron"])
    assert min(cross_val_score(classifier, ROWS["text"], NUMBERS, cv=2, error_score="raise")) > 0.9

    classifier.fit(list(ROWS["text"][:80]), NUMBERS.to_numpy()[:80])
    joblib.dump(classifier, "classifier.joblib")
    vectors, as_released = classifier.model_.embed(["iron"]), pickled_as_released(classifier)
    assert pickle.loads(as_released).predict(["a plum", "the nile"]).tolist() == [-10, 10]
    assert not any(text.encode() in Path("classifier.joblib").read_bytes() for text in ROWS["text"])

    shutil.rmtree("runs")
    shutil.rmtree("cache")
    fitted = joblib.load("classifier.joblib")
    assert (fitted.model_.embed(["iron"]) == vectors).all()
    assert fitted.predict(np.array(["a plum", "the nile"])).tolist() == [-10, 10]
    assert fitted.predict_proba(["iron", ""]).sum(1) == pytest.approx([1, 1])


def test_a_regressor_works_in_a_pipeline():
    pipeline = make_pipeline(TextRegressor(**QUICK)).fit(ROWS["text"][:120], NUMBERS[:120])
    assert pipeline.score(tuple(ROWS["text"][120:]), NUMBERS[120:]) > 0.7


def test_an_embedder_pretrains_on_text_alone():
    pipeline = make_pipeline(TextEmbedder(**SIZES | {"pretrain.max_steps": 80}), LogisticRegression(C=1000))
    assert pipeline.fit(ROWS["text"][:120], NUMBERS[:120]).score(ROWS["text"][120:], NUMBERS[120:]) > 0.55
    lengths = np.linalg.norm(pipeline[0].transform(["a plum", "", "iron " * 500]), axis=1)
    assert lengths == pytest.approx([1, 0, 1], abs=1e-5)

    table = pipeline[0].set_output(transform="pandas").transform(pd.Series(["a plum", "zinc"], [7, 3]))
    assert table.index.tolist() == [7, 3] and table.columns.tolist() == [f"embedding{place}" for place in range(32)]


def test_an_estimators_folder_predicts_labels_in_the_type_that_went_in():
    folder = TextClassifier(**QUICK).fit(ROWS["text"], (ROWS["label"] == "fruit").astype(int)).summary_["folder"]
    assert selfpretrain.predict(folder, ["a plum and a pear", "iron zinc"])["prediction"].tolist() == [1, 0]
