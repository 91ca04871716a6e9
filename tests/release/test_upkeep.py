"""The commands that came later work on the release's folders, for every kind of task."""

import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from release_jobs import SHORT, model_of
from samples import MAKERS, read_lines, stored, topic_rows, write
from scipy.special import softmax
from tokenizers import Tokenizer

import selfpretrain
from selfpretrain.cli.main import main

pytestmark = pytest.mark.slow

DATA = {"classes": "finetune", "ner": "ner", "qa": "qa", "swag": "swag"}


def moved(name):
    """Move a stored model to a new folder, and make its recipes name training files that are gone."""
    shutil.move(model_of(name).resolve(), "moved")
    for recipe in Path("moved").rglob("recipe.yaml"):
        recipe.write_text(recipe.read_text().replace(".jsonl", "-deleted.jsonl"))
    return "moved"


def in_onnx(model, inputs):
    """Export a model, and return the outputs of its single network under onnxruntime alone."""
    assert main(["export", str(model), "--output_dir", "onnx"]) == 0
    rows, session = (
        Tokenizer.from_file("onnx/tokenizer.json").encode_batch(inputs),
        onnxruntime.InferenceSession("onnx/model.onnx"),
    )
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return session.run(
        None,
        {
            graph_input.name: [getattr(row, fields[graph_input.name]) for row in rows]
            for graph_input in session.get_inputs()
        },
    )


@pytest.mark.parametrize("name", DATA)
def test_a_moved_run_is_evaluated_reviewed_and_embeds(release, name):
    model, test = moved(name), f"{DATA[name]}-test.jsonl"
    assert main(["evaluate", model, test, "--output_dir", "scores"]) == 0
    now, then = (stored(f"{folder}/result.json") for folder in ("scores", model))
    assert now["metrics"]["test"][now["metric"]] == pytest.approx(then["metrics"]["test"][now["metric"]])

    rows = MAKERS[DATA[name]](40)
    rows += [{key: row[key] for key in list(row)[:-1]} for row in MAKERS[DATA[name]](5, seed=2)]
    assert main(["review", model, write("mixed.jsonl", rows), "--output", "review.jsonl"]) == 0
    assert [row["reason"] for row in read_lines("review.jsonl")].count("label_next") == 5

    assert main(["embed", model, test, "--output", "vectors.npy"]) == 0
    assert np.linalg.norm(np.load("vectors.npy"), axis=1) == pytest.approx(np.ones(9), abs=1e-5)


def test_new_labels_are_named_and_doubtful_rows_are_left_open(release, capsys):
    model, rows = moved("fit"), topic_rows(30, seed=3)
    write("new.jsonl", rows + [{"text": "<b>granite</b>", "label": "rock"}] * 2 + [{"text": "no label"}])
    assert main(["evaluate", model, "new.jsonl", "--output_dir", "scores"]) == 0
    result, predicted = stored("scores/result.json"), selfpretrain.predict(model, rows)
    assert (
        result["unseen_labels"] == {"rock": 2}
        and result["unlabelled_rows"] == 1
        and "rock (2)" in capsys.readouterr().out
    )
    assert result["metrics"]["test"]["accuracy"] == (predicted["prediction"] == predicted["label"]).sum() / 32
    assert "<b>granite" not in Path("scores/report.html").read_text()

    limit = predicted["probability"].median()
    withheld = selfpretrain.predict(model, rows, min_probability=limit)["prediction"].isna()
    assert withheld.tolist() == (predicted["probability"] < limit).tolist() and withheld.any()


def test_a_run_that_was_only_pretrained_embeds_the_same_in_onnx(release):
    texts = ["a plum", "we saw some iron near the old nile", "zinc"]
    [vectors] = in_onnx(model_of("mlm-paper"), texts)
    assert vectors == pytest.approx(selfpretrain.load(model_of("mlm-paper")).embed(texts), abs=1e-4)


def test_choices_are_exported_as_pairs(release):
    row = {"context": "we saw", "choices": ["a plum", "some very old iron", "the nile"]}
    [logits] = in_onnx(model_of("swag"), [(row["context"], choice) for choice in row["choices"]])
    assert softmax(logits.T, 1) == pytest.approx(selfpretrain.load(model_of("swag")).predict_proba([row]), abs=1e-4)


def test_a_fit_lends_its_pretraining_and_the_test_rows_that_it_saw_are_left_out(release, in_this_process):
    earlier, test = model_of("fit"), write("new.jsonl", topic_rows(60) + topic_rows(9, seed=5))
    words = ["fit", write("more.jsonl", topic_rows(80, seed=4)), "--test_file", test, "--pretrained", str(earlier)]
    assert main([*words, *SHORT[2:], "--extra_seeds", "0", "--student_rows", "0", "--output_dir", "new"]) == 0
    summary = stored("new/summary.json")
    assert summary["pretrained"]["test_rows_seen"] == 0
    assert summary["repeated_test_rows"] == stored(earlier / "summary.json")["rows"]["train"]


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("evaluate links/electra finetune.jsonl", "no head"),
        ("review links/multitask finetune.jsonl", "several tasks"),
        ("predict links/amounts amount-test.jsonl --min_probability 0.5", "no probabilities"),
        ("evaluate links/classes finetune.jsonl --output_dir links/classes", "holds a model"),
        ("embed links/classes finetune.jsonl --output vectors.csv", ".npy"),
        ("fit finetune.jsonl --pretrained links/classes", "no finished pretraining"),
        ("fit finetune.jsonl --pretrained links/mlm --hidden_size 64", "--encoder.hidden_size"),
    ],
)
def test_what_has_no_meaning_is_refused_with_its_reason(release, command, said, capsys):
    assert main(command.split()) == 2 and said in capsys.readouterr().err
