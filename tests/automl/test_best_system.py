"""The ensemble of a fit on whole texts: its scores are those of `predict`, and it is usable after an interruption."""

import json
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import (
    MAKERS,
    SMALL,
    TOPICS,
    largest_gap,
    question_rows,
    quick_fit,
    sentence,
    stored,
    tagged_rows,
    topic_rows,
    write,
)
from sklearn.metrics import roc_auc_score

import selfpretrain
from selfpretrain.automl.ensemble import Ensemble
from selfpretrain.automl.scripts import Scripts
from selfpretrain.automl.validation import ValidationSet
from selfpretrain.cli.main import main
from selfpretrain.config.flags import split_words
from selfpretrain_runtime.system import logits_on

SETTINGS = split_words(SMALL)[1] | {"learning_rates": 3e-3, "batch_size": 16, "num_train_epochs": 6}
SETTINGS |= {"budget": "10m", "extra_seeds": 0, "student_rows": 600, "hidden_size": 128, "embedding_size": 128}


pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_this_process")]


def interrupt(*_, **__):
    raise KeyboardInterrupt


def files_in(folder):
    return [path for path in Path(folder).rglob("*") if path.is_file()]


def noisy_rows(count, seed):
    rng = random.Random(seed)
    rows = topic_rows(count, seed)
    return [row | {"label": rng.choice(list(TOPICS))} if rng.random() < 0.25 else row for row in rows]


def test_the_score_is_that_of_predict_and_the_test_labels_decide_nothing():
    rare = [{"text": f"a lone {word}", "label": "odd"} for word in ("quartz", "flint")]
    train, test = write("train.jsonl", noisy_rows(500, 0) + rare), noisy_rows(150, 1)
    settings = SETTINGS | {"max_train_samples": 150, "extra_seeds": 1}
    summary = selfpretrain.fit(train, test_file=write("test.jsonl", test), output_dir="out", **settings)
    assert {"seed-43", "student", "tfidf-student"} < {path.name for path in Path("out").iterdir()}
    assert summary["best"]["score"] > 0.75 > 0.45 > summary["guess"]["score"]
    assert summary["rare_classes"] == {"to_learn": ["odd"], "to_test": ["odd"]} and "odd" in summary["notes"][-1]
    assert {file.suffix for file in files_in("out/best")} <= {".json", ".safetensors"}

    # Its recipe repeats it, whatever the test labels are.
    labels = random.Random(0).sample([row["label"] for row in test], len(test))
    write("shuffled.jsonl", [row | {"label": label} for row, label in zip(test, labels, strict=True)])
    again = selfpretrain.fit("out/recipe.yaml", test_file="shuffled.jsonl", output_dir="again")
    assert again["best"]["score"] < 0.5 and again["model"]["run"] == summary["model"]["run"]
    assert Path("again/best/blend.json").read_text() == Path("out/best/blend.json").read_text()
    assert largest_gap("again/model", "out/model") == largest_gap("again/student", "out/student") == 0

    shutil.move("out", "moved")
    Path(train).unlink()
    for name, folder in (("best", "moved"), ("model", "moved/model")):
        predicted = selfpretrain.predict(folder, "test.jsonl")
        assert (predicted["prediction"] == predicted["label"]).mean() == summary[name]["score"]
        stated = sum(band["count"] * band["stated"] for band in summary[name]["calibration"]["bands"])
        assert stated == pytest.approx(predicted["probability"].sum(), rel=1e-5)


def test_regression_on_pairs_reports_its_errors_and_that_the_steps_were_too_few():
    rng = random.Random(0)
    topics = [rng.choices(list(TOPICS), k=2) for _ in range(300)]
    rows = [{"text1": sentence(rng, one), "text2": sentence(rng, other)} for one, other in topics]
    frame = pd.DataFrame(rows).assign(score=[900 + 20.5 * pair.count("metal") + rng.random() for pair in topics])
    settings = SETTINGS | {"kind": "regression", "revised_ends": [0, 30]}
    summary = selfpretrain.fit(frame[:240], test_file=frame[240:], output_dir="out", **settings)
    assert stored("out/self-0.003/result.json")["steps"] == 30 and "too short to tell" in summary["verdict"][0]
    predicted = selfpretrain.predict("out", frame[240:])
    errors = predicted["prediction"] - predicted["score"]
    assert summary["best"]["score"] == pytest.approx(predicted["prediction"].corr(predicted["score"]), abs=1e-6)
    assert summary["best"]["test"]["rmse"] == pytest.approx(np.sqrt((errors**2).mean()), rel=1e-4)
    assert summary["best"]["test"]["mae"] == pytest.approx(errors.abs().mean(), rel=1e-4)
    assert summary["best"]["test"]["rmse"] < summary["guess"]["test"]["rmse"] / 2 and "RMSE" in summary["headline"]


def test_a_multilabel_fit_is_scored_by_auc_and_survives_an_interrupted_comparison(monkeypatch):
    rng = random.Random(0)
    labels = [rng.sample(list(TOPICS), rng.randint(1, 2)) for _ in range(300)]
    rows = [{"text": sentence(rng, *names[: rng.randint(1, 9)]), "label": names} for names in labels]
    test = write("test.jsonl", rows[240:])
    summary = selfpretrain.fit(write("a.jsonl", rows[:240]), test_file=test, output_dir="out", **SETTINGS)
    probabilities = selfpretrain.predict("out", test, all_probabilities=True)[
        [f"probability_{name}" for name in TOPICS]
    ]
    truth = [name in names for names in labels[240:] for name in TOPICS]
    assert summary["best"]["score"] == pytest.approx(roc_auc_score(truth, probabilities.to_numpy().ravel()))
    assert summary["best"]["score"] > 0.9

    kept = {file: file.read_bytes() for file in files_in("out/best") + files_in("out/model")}
    monkeypatch.setattr(Ensemble, "add", interrupt)
    with pytest.raises(KeyboardInterrupt):
        selfpretrain.fit("a.jsonl", test_file=test, output_dir="out", against="out/pretrain", **SETTINGS)
    assert all(file.read_bytes() == content for file, content in kept.items())


def test_ctrl_c_leaves_a_model_and_says_where(monkeypatch, capsys):
    monkeypatch.setattr(Scripts, "run", interrupt)
    assert main(["fit", write("a.jsonl", topic_rows(200)), *SMALL, "--output_dir", "my out"]) == 1
    assert "selfpretrain predict 'my out' FILE" in capsys.readouterr().err
    assert selfpretrain.predict("my out", ["iron and zinc", "a plum"])["prediction"].tolist() == ["metal", "fruit"]
    assert json.loads(Path("my out/plan.json").read_text())["spent"] > 0

    # Corrected labels, in the same folder, are learnt anew.
    write("a.jsonl", [row | {"label": {"metal": "alloy"}.get(row["label"], row["label"])} for row in topic_rows(200)])
    assert main(["fit", "a.jsonl", *SMALL, "--output_dir", "my out"]) == 1
    assert selfpretrain.predict("my out", ["iron and zinc", "a plum"])["prediction"].tolist() == ["alloy", "fruit"]


@pytest.mark.parametrize(("label", "said"), [("a", "one class only"), (2.5, "the same label")])
def test_one_label_is_refused_before_any_training(label, said, capsys):
    write("a.jsonl", [row | {"label": label} for row in topic_rows(60)])
    assert main(["fit", "a.jsonl", *["--kind", "regression"] * (label == 2.5)]) == 2
    assert said in capsys.readouterr().err and not Path("runs").exists()


def test_the_best_so_far_never_falls_and_each_member_records_its_type(capsys):
    flags = ["--budget", "10m", "--learning_rates", "1e-3", "3e-3", "--num_train_epochs", "1", "--student_rows", "0"]
    assert main(["fit", write("a.jsonl", noisy_rows(300, 0)), *SMALL, *flags, "--output_dir", "out"]) == 0
    so_far = list(map(float, re.findall(r"best blend so far ([\d.]+)", capsys.readouterr().err)))
    assert len(so_far) > 6 and so_far == sorted(so_far)
    assert so_far[-1] >= round(100 * stored("out/best/blend.json")["validation"], 1) > 60
    records = [stored(f"out/{name}/member.json") for name in ("nbsvm", "seed-43")]
    assert [record["type"] for record in records] == ["linear", "network"]


@pytest.mark.parametrize("kind", ["classification", "regression", "ner", "qa", "choice"])
def test_the_logits_that_training_leaves_are_those_of_the_saved_model(kind, monkeypatch):
    gaps = {}

    def read_again(self, member, model):
        again = logits_on(model, self.examples)
        if member.logits is not None:
            gaps[member.name] = np.abs(again - member.logits).max()
        return again

    monkeypatch.setattr(ValidationSet, "logits_of", read_again)
    numbers = [row | {"label": 900 + len(row["label"]) + place / 100} for place, row in enumerate(topic_rows(80))]
    rows = {"classification": topic_rows(80), "regression": numbers, "ner": tagged_rows(80), "qa": question_rows(80)}
    rows["choice"] = MAKERS["swag"](80)
    quick_fit(write("a.jsonl", rows[kind]), "--kind", kind, "--reader_steps", 2)
    assert any(name.startswith("self") for name in gaps) and max(gaps.values()) < 1e-3
