"""The paired bootstrap, and the verdicts that `fit` draws from it."""

import numpy as np
import pytest
from sklearn.metrics import f1_score, matthews_corrcoef, roc_auc_score

from selfpretrain.automl.reporting.verdict import is_starved, verdict, verdicts
from selfpretrain.tasks import ner_metrics
from selfpretrain.tasks.metrics.comparison import benefit, bootstrap, interval
from selfpretrain.tasks.text_metrics import bootstrap_statistic, micro_auc


def test_intervals_match_the_binomial_and_pairing_narrows_a_difference():
    right = np.arange(1000) < 800
    scores = bootstrap({"a": lambda rows: right[rows].mean(), "b": lambda rows: (rows < 780).mean()}, np.arange(1000))
    assert interval(scores["a"]) == pytest.approx([0.775, 0.825], abs=0.004)
    assert interval(scores["a"] - scores["b"]) == pytest.approx([0.0115, 0.029], abs=0.002)
    grouped = bootstrap({"a": lambda rows: right[rows].mean()}, np.arange(1000) // 4)
    assert interval(grouped["a"]) == pytest.approx([0.75, 0.85], abs=0.008)


def test_resampled_metrics_equal_the_plain_ones():
    random = np.random.default_rng(0)
    logits, truth = random.integers(5, size=(50, 3)), random.integers(2, size=(50, 3))
    rows = random.integers(50, size=50)
    assert micro_auc(logits, truth)(rows) == pytest.approx(roc_auc_score(truth[rows].ravel(), logits[rows].ravel()))
    assert ner_metrics.statistic("f1", {}, [(["B-A"], ["B-A"]), (["B-A"], ["O"])])(np.array([0, 1, 1])) == 0.5


def test_benefit_of_the_papers_qqp_row():
    assert benefit(90.66, 82.93, 90.34) == pytest.approx(104.34, abs=0.1)


@pytest.mark.parametrize(
    ("other", "ends", "opening"),
    [
        ("random", [0.01, 0.05], "Pretraining helped"),
        ("random", [-0.05, -0.01], "Pretraining hurt"),
        ("tfidf", [-0.01, 0.05], "The self-pretrained encoder is not clearly better or worse than TF-IDF"),
    ],
)
def test_the_verdict_follows_the_interval(other, ends, opening):
    assert verdict(other, {"value": np.mean(ends), "interval": ends}).startswith(opening)


def lines(finetuning_steps=800, pretraining_steps=2000, random_steps=None, guess=0.3, reused=False):
    def run(steps):
        return {"steps": steps, "planned_steps": 3200, "history": [{"epoch": steps / 400}], "rows": {"train": 25_600}}

    results = {"self": run(finetuning_steps), "random": run(random_steps or finetuning_steps)}
    results["pretrain"] = {"steps": pretraining_steps, "planned_steps": 9000}
    differences = {"random": [0.02, 0.04], "tfidf": [-0.01, 0.01]}
    differences = {name: {"value": np.mean(ends), "interval": ends} for name, ends in differences.items()}
    scored = {"score": 0.9, "interval": [0.88, 0.92]}
    summary = {"differences": differences, "guess": {"score": guess}, "best": scored, "rows": {"train": 25_600}}
    summary["arms"] = dict.fromkeys(("self", "random", "tfidf"), scored)
    return list(verdicts(summary, results, 600, reused).values())


def test_starved_networks_give_no_verdict_but_the_budget_that_would_do():
    assert lines()[0].startswith("Pretraining helped") and "not clearly better or worse" in lines()[1]
    assert "too short to tell whether pretraining helps: pretraining had 250 of the 500" in lines(800, 250)[0]
    starved, against_linear = lines(100)
    assert "finetuning had 100 of the 600" in starved and "--budget 78m" in starved
    assert "not compared on the same labels: the network saw 25% of the 25,600" in against_linear


def test_no_win_is_claimed_below_guessing_or_over_a_starved_arm():
    assert lines(guess=0.95)[0].startswith("There is no winner")
    assert "whether pretraining helps: finetuning had 450 of the 600" in lines(random_steps=450)[0]
    assert "whether pretraining helps: the earlier pretraining had 250" in lines(800, 250, reused=True)[0]


def test_a_run_that_the_clock_cut_short_rules_out_the_papers_benefit():
    whole = {"steps": 800, "planned_steps": 3200, "history": [{"epoch": 2}]}
    results = dict.fromkeys(("pretrain", "self", "random"), whole)
    assert not is_starved(results) and all(is_starved(results | {name: whole | {"steps": 99}}) for name in results)


def test_resampled_metrics_of_many_classes_equal_those_of_sklearn():
    random = np.random.default_rng(0)
    labels, rows = random.integers(1000, size=600), random.integers(600, size=600)
    multi_hot = np.eye(1000)[labels]
    logits = random.normal(-3, 1, multi_hot.shape) + 3 * multi_hot
    wanted = {
        ("classification", "macro_f1"): f1_score(labels[rows], logits[rows].argmax(1), average="macro"),
        ("classification", "matthews"): matthews_corrcoef(labels[rows], logits[rows].argmax(1)),
        ("multilabel", "macro_f1"): f1_score(multi_hot[rows], logits[rows] > 0, average="macro", zero_division=0),
        ("multilabel", "micro_auc"): roc_auc_score(multi_hot[rows].ravel(), logits[rows].ravel()),
    }
    for (kind, metric), value in wanted.items():
        arrays = {"logits": logits, "labels": multi_hot if kind == "multilabel" else labels, "labelled": rows >= 0}
        assert bootstrap_statistic(kind, metric, arrays)(rows) == pytest.approx(value, abs=1e-3)
