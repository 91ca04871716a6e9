"""`review` cross-validates the rows that a model was trained on, and does no more work than that takes."""

import json
from pathlib import Path

import pytest
from samples import LEARN, TOPICS, read_lines, run, topic_rows, write

from selfpretrain.automl.learners import linear
from selfpretrain.cli.main import main

WRONG = 3  # this many of the first training rows have a wrong label


def with_a_word_of_their_own(rows, word):
    return [row | {"text": f"{row['text']} {word}{place}"} for place, row in enumerate(rows)]


@pytest.fixture
def trained():
    """Train a model that memorizes its rows, and return them. It knows each wrong one by a word of its own."""
    rows, names = with_a_word_of_their_own(topic_rows(40), "old"), list(TOPICS)
    for row, word in zip(rows[:WRONG], ("xxx", "yyy", "zzz"), strict=True):
        row.update(text=f"{word} {row['text']}", label=names[names.index(row["label"]) - 1])
    files = ["--train_file", write("train.jsonl", rows), "--validation_file", write("v.jsonl", topic_rows(9, seed=9))]
    run("finetune", *files, *LEARN, "--max_steps", 100, "--eval_strategy", "no", "--output_dir", "model")
    return rows


def reviewed(rows):
    assert main(["review", "model", write("rows.jsonl", rows), "--output", "review.jsonl"]) == 0
    return read_lines("review.jsonl")


def texts(rows, reason=None):
    return {row["text"] for row in rows if row.get("reason") == reason}


def test_the_cost_of_cross_validation_depends_on_the_trained_rows_and_not_on_the_file(trained, monkeypatch):
    for name, value in {"FEWEST_HELD_OUT": 50, "NEIGHBOURS": 5, "OTHER_TEXTS": 100}.items():
        monkeypatch.setattr(f"selfpretrain.automl.review.out_of_sample.{name}", value, raising=False)
    learnt, fit_weights = [], linear.fit_weights

    def counting(member, matrix, *rest):
        learnt.append(matrix.shape[0])
        return fit_weights(member, matrix, *rest)

    monkeypatch.setattr(linear, "fit_weights", counting)
    listed = reviewed(with_a_word_of_their_own(topic_rows(2000, seed=1), "new") + trained)
    assert texts(listed, "doubtful_label") & texts(trained) == texts(trained[:WRONG])
    assert len(learnt) == 10 and 100 < min(learnt) <= max(learnt) <= 50 * 5 + 100


def test_a_model_from_elsewhere_may_have_learnt_the_rows_too(trained):
    for name in ("seen.npy", "run.json", "recipe.yaml"):
        Path("model", name).unlink()
    config = json.loads(Path("model/config.json").read_text())
    del config["selfpretrain"]
    write("model/config.json", json.dumps(config))
    assert texts(reviewed(trained + topic_rows(100, seed=1)), "doubtful_label") >= texts(trained[:WRONG])


def test_labels_that_cannot_be_judged_are_listed_as_that(trained):
    rocks = [{"text": f"granite {place}", "label": "rock"} for place in range(3)]
    listed = reviewed(trained[:10] + rocks)
    assert texts(listed, "not_judged") == texts(trained[:10] + rocks)
    assert {row["prediction"] for row in listed} == {None}
