"""The linear learners, the ensemble weights, and the how-to for adding a learner."""

import re
import textwrap
from pathlib import Path

import numpy as np
import pytest
import yaml
from samples import quick_fit, stored, topic_rows, write
from scipy.special import expit, softmax
from sklearn.feature_extraction.text import CountVectorizer

from selfpretrain.automl import learners
from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.learners import linear
from selfpretrain.automl.learners.linear import TFIDF, Labelled, tuned
from selfpretrain.automl.learners.nbsvm import NBSVM
from selfpretrain.automl.learners.student import variation
from selfpretrain.automl.planning import portfolio
from selfpretrain.inference.fits.ensemble_weights import Validation, fit_ensemble
from selfpretrain_runtime.members.linear import Linear
from selfpretrain_runtime.members.ngrams import count, prepared, word_ngrams
from selfpretrain_runtime.system import ensemble_logits


def test_the_learner_in_the_packages_docstring_is_trained_by_fit(in_this_process, monkeypatch):
    code = re.search(r"^    from .*train_into\)]$", learners.__doc__, re.DOTALL | re.MULTILINE)[0]
    write("more_learners/NAME.py", textwrap.dedent(code))
    monkeypatch.setattr(learners, "__path__", [*learners.__path__, str(Path("more_learners").resolve())])
    settings = yaml.safe_load(portfolio.SHIPPED_PORTFOLIOS.read_text())
    settings["candidates"] |= yaml.safe_load(re.search(r"NAME: \{.*", learners.__doc__)[0])
    settings["portfolios"]["classification"]["NAME"] = 6
    write("fit.yaml", yaml.safe_dump(settings, sort_keys=False))
    monkeypatch.setattr(portfolio, "SHIPPED_PORTFOLIOS", Path("fit.yaml"))

    summary = quick_fit(write("a.jsonl", topic_rows(100)))
    assert {step["name"]: step["validation"] for step in summary["steps"]}["NAME"] > 0.8
    assert stored("out/NAME/member.json")["type"] == "linear"


def test_scripts_without_spaces_are_read_by_the_character_and_vowel_signs_stay_in_their_word():
    assert list(word_ngrams(prepared("酒店OK，ไม่ हिंदी", "caseless"), 1)) == [
        "酒",
        "店",
        "ok",
        ",",
        "ไ",
        "ม",
        "่",
        "हिंदी",
    ]


def test_character_ngrams_are_those_of_scikit_learn():
    texts = ["banana bandana banana", "", "nana Band"]
    expected = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5)).fit_transform(texts)
    ours = linear.learn_vocabulary("characters", Labelled("text", [[text] for text in texts], None, 1, False))[0]
    ours = linear.stacked([ours.known(count(texts, "characters", "caseless"))])[[0, 2]]
    assert ((ours @ ours.T) != (expected[[0, 2]] @ expected[[0, 2]].T)).nnz == 0


@pytest.mark.parametrize("member", [TFIDF, NBSVM], ids=["tfidf", "nbsvm"])
def test_a_linear_member_learns_text_without_spaces_and_is_stored_whole(member, tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=300)
    noise = lambda: "".join(rng.choice(list("的一是在了有和人这中大为上个国我以要他时"), 12))  # noqa: E731
    rows = [[noise() + ("不好", "很好")[label] + noise()] for label in truth]
    train = Labelled("classification", rows[:200], truth[:200], 3, False)
    accuracy = lambda logits: (logits.argmax(1) == truth[200:]).mean()  # noqa: E731
    model, tried = tuned(member, train, rows[200:], accuracy, Deadline())
    logits = model.logits([{"text": row} for row in rows[200:]])
    assert accuracy(logits) == max(tried.values()) > 0.9
    model.save(tmp_path)
    alone = [Linear.load(tmp_path).logits([{"text": row}])[0] for row in rows[200:210]]
    np.testing.assert_allclose(alone, logits[:10], atol=1e-5)


def test_pairs_are_compared_by_words_that_training_never_saw():
    rng = np.random.default_rng(0)
    words = ["".join(letters) for letters in rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (200 * 12, 7))]
    shared = rng.integers(7, size=200)
    rows = [[" ".join(words[12 * n : 12 * n + 6]), " ".join(words[12 * n + 6 - k :][:6])] for n, k in enumerate(shared)]
    train = Labelled("regression", rows[:150], shared[:150].astype(float), 1, False)
    _, tried = tuned(TFIDF, train, rows[150:], lambda z: np.corrcoef(z[:, 0], shared[150:])[0, 1], Deadline())
    assert max(tried.values()) > 0.95


def noisy_members(rows, noises, seed=0):
    """Return random classes, and the logits of members that know them up to each one's noise."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=rows)
    logits = [np.eye(3)[truth] + noise * rng.normal(size=(rows, 3)) for noise in noises]
    return truth, {f"m{number}": item for number, item in enumerate(logits)}


def weightings_of(truth, logits, kind="classification", width=3):
    return fit_ensemble([{name: item} for name, item in logits.items()], Validation.of(kind, truth, width))


def test_an_ensemble_beats_its_members_ignores_their_scale_and_drops_a_misleading_one():
    truth, logits = noisy_members(3000, [0.8, 0.8, 0.8])
    logits |= {"m1": 20 * logits["m1"], "m2": -logits["m2"]}
    members = weightings_of(truth, logits)
    assert {member.name: member.weight for member in members} == pytest.approx({"m0": 0.5, "m1": 0.5}, abs=0.05)
    assert members[1].temperature / members[0].temperature == pytest.approx(20, rel=0.15)
    probabilities = softmax(ensemble_logits(members, logits), 1)
    right = probabilities.argmax(1) == truth
    assert right.mean() > (logits["m0"].argmax(1) == truth).mean() + 0.05
    assert probabilities.max(1).mean() == pytest.approx(right.mean(), abs=0.02)


def test_twenty_rows_do_not_pull_the_weights_of_equal_members_apart():
    weights = [[member.weight for member in weightings_of(*noisy_members(20, [0.8, 0.8], seed))] for seed in range(20)]
    assert sum(0.35 < item[0] < 0.65 for item in weights) >= 17


def test_a_faultless_validation_does_not_give_certainty():
    truth, logits = noisy_members(20, [0.01])
    assert 0.9 < softmax(ensemble_logits(weightings_of(truth, logits), logits), 1).max() < 0.99


def test_numbers_are_combined_on_any_scale_and_multilabel_logits_are_calibrated():
    rng = np.random.default_rng(0)
    prices = 5e5 + 1e4 * rng.normal(size=2000)
    guesses = {name: (prices + 5e3 * rng.normal(size=2000))[:, None] for name in "ab"}
    guesses["b"] = 5e5 + (guesses["b"] - 5e5) / 2
    errors = ensemble_logits(weightings_of(prices, guesses, "regression", 1), guesses)[:, 0] - prices
    assert abs(errors.mean()) < 10 and errors.std() < 3600

    indicators = (rng.random((2000, 2)) < [0.05, 0.5]).astype(float)
    margins = {"svm": indicators + rng.normal(size=indicators.shape)}
    probabilities = expit(ensemble_logits(weightings_of(indicators, margins, "multilabel", 2), margins))
    assert probabilities.mean(0) == pytest.approx(indicators.mean(0), abs=0.01)


def test_three_unlucky_rows_do_not_flatten_a_regression():
    guesses = {"ridge": np.array([[3.1], [3.0], [2.9]])}
    members = weightings_of(np.array([2.0, 3.0, 4.0]), guesses, "regression", 1)
    assert ensemble_logits(members, {"ridge": np.array([[1.0], [5.0]])})[:, 0] == pytest.approx([1, 5], abs=0.3)


def test_variations_hold_only_words_of_their_two_rows():
    rng, (one, other) = np.random.default_rng(0), (row["text"] for row in topic_rows(2))
    varied = {variation([one], [other], rng)[0] for _ in range(50)}
    assert len(varied) > 30 and {word for text in varied for word in text.split()} == {*one.split(), *other.split()}


def test_many_classes_are_learnt_from_their_hardest_negatives(monkeypatch):
    monkeypatch.setattr(linear, "MANY_CLASSES", 10)
    monkeypatch.setattr(linear, "FEWEST_NEGATIVES", 20)
    truth = np.arange(300) % 30
    rows = [[f"{row['text']} code{item}x"] for row, item in zip(topic_rows(300), truth, strict=True)]
    train = linear.Labelled("classification", rows, truth, 30, False)
    _, matrix = linear.learn_features(TFIDF, train)
    assert len(linear.with_hard_negatives(matrix, truth == 0)) < 160
    weights, bias = linear.fit_weights(TFIDF, matrix, train, 1.0)
    assert ((matrix @ weights + bias).argmax(1) == truth).mean() > 0.98
