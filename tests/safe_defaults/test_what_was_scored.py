"""A score is of rows that the model never saw, and of the very system that the user gets."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from look_alikes import encoder
from samples import FILLER, LEARN, SMALL, TOPICS, quick_fit, read_lines, run, stored, tagged_rows, topic_rows, write
from scipy.special import softmax
from sklearn.metrics import f1_score
from tokenizers import Tokenizer
from transformers import pipeline

import selfpretrain
from selfpretrain.cli.main import main
from selfpretrain_runtime.system import System

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_this_process")]


def in_onnx(folder, texts):
    rows = Tokenizer.from_file(f"{folder}/tokenizer.json").encode_batch(texts)
    session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    inputs = {node.name: [getattr(row, fields[node.name]) for row in rows] for node in session.get_inputs()}
    return session.run(None, inputs)[0]


def held_out_ids(folder, split):
    summary = stored(f"{folder}/summary.json")
    return {row["id"] for row in read_lines(f"{folder}/{summary['arms']['self']['run']}/{split}_predictions.jsonl")}


def test_label_smoothing_skews_no_probability_in_predict_a_pipeline_or_an_export():
    flags = ["--train_file", write("a.jsonl", topic_rows(300)), *LEARN, "--label_smoothing_factor", 0.4]
    run("finetune", *flags, "--num_train_epochs", 10, "--output_dir", "out")
    predicted = selfpretrain.predict("out", topic_rows(50, seed=1))
    assert (predicted["prediction"] == predicted["label"]).mean() > 0.95 and predicted["probability"].mean() > 0.9
    texts, expected = predicted["text"].tolist(), pytest.approx(predicted["probability"].tolist(), abs=1e-4)
    assert [row["score"] for row in pipeline("text-classification", "out")(texts)] == expected
    assert main(["export", "out", "--output_dir", "onnx"]) == 0
    assert softmax(in_onnx("onnx", texts), 1).max(1).tolist() == expected


def test_the_multilabel_threshold_is_chosen_on_validation_and_used_everywhere():
    rng = random.Random(1)
    rows = [row | {"label": [row["label"]] * (rng.random() < 0.35)} for row in topic_rows(1000)]
    test = write("test.jsonl", rows[700:])
    flags = ["--test_file", test, "--unseen_only", "false", "--batch_size", 16, "--validation_size", 250]
    summary = quick_fit(write("a.jsonl", rows[:700]), *flags)
    truth = [[name in row["label"] for name in TOPICS] for row in rows[700:]]
    for name, folder, least in (("best", "out", 0.4), ("model", "out/model", 0.1)):  # a threshold of 0.5 gives no label
        given = [[name in names for name in TOPICS] for names in selfpretrain.predict(folder, test)["prediction"]]
        assert least < f1_score(truth, given, average="micro") == pytest.approx(summary[name]["test"]["micro_f1"])
    probabilities = selfpretrain.load("out").predict_proba(rows[700:])
    assert probabilities.mean() == pytest.approx(np.mean(truth), abs=0.04)  # the threshold moves no probability


def test_a_tagger_that_is_tuned_for_f1_still_gives_calibrated_probabilities():
    """Fruit is an entity less than half the time, and F1 still pays for tagging it."""
    rng = random.Random(0)
    rows = [row for row in tagged_rows(1800) if "B-fruit" in row["tags"]]
    rows = [row if rng.random() < 0.35 else row | {"tags": ["O"] * len(row["tags"])} for row in rows]
    quick_fit(write("a.jsonl", rows), "--reader_steps", 0, "--validation_size", 150)
    texts = [" ".join(row["tokens"]) for row in tagged_rows(300, seed=1) if "B-fruit" in row["tags"]]
    predicted = selfpretrain.predict("out", texts)
    probabilities = [span["probability"] for spans in predicted["entities"] for span in spans]
    assert len(probabilities) > len(texts) / 2 and np.mean(probabilities) == pytest.approx(0.35, abs=0.12)


def test_rows_that_repeat_training_rows_are_not_in_the_headline(capsys, monkeypatch):
    rng = random.Random(0)
    words = [f"w{number}" for number in range(2000)]
    rows = [{"text": " ".join(rng.sample(words, 5)), "label": rng.choice("ab")} for _ in range(400)]
    train, test = write("a.jsonl", rows[:240]), write("test.jsonl", rows[:160] + rows[300:])
    summary = quick_fit(train, "--test_file", test, "--validation_file", write("dev.jsonl", rows[200:300]))
    assert summary["rows"] == {"train": 240, "validation": 60, "test": 100}
    assert summary["arms"]["tfidf"]["score"] < 0.65 and "repeat a training row (160)" in summary["headline"]
    predicted = selfpretrain.predict("out", test)
    is_right = predicted["prediction"] == predicted["label"]
    assert (summary["best"]["score"], summary["best"]["score_on_all"]) == (is_right[160:].mean(), is_right.mean())

    applied, apply = [], System.apply
    monkeypatch.setattr(System, "apply", lambda system, examples: applied.extend(examples) or apply(system, examples))
    assert main(["evaluate", "out", test, "--output_dir", "scores"]) == 0
    assert len(applied) == 260 + 30  # each row once, and then the errors that the report explains
    metrics = stored("scores/result.json")["metrics"]
    assert (metrics["test"]["accuracy"], metrics["all"]["accuracy"]) == (is_right[160:].mean(), is_right.mean())
    assert "On 100 rows" in capsys.readouterr().out
    assert main(["evaluate", "out", train]) == 2 and "trained on all" in capsys.readouterr().err


def test_an_interrupted_fit_knows_its_training_rows(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("selfpretrain.training.runs.worker.Worker.run", interrupt)
    assert main(["fit", write("a.jsonl", topic_rows(100)), *SMALL, "--output_dir", "out"]) == 1
    assert main(["evaluate", "out", "a.jsonl", "--output_dir", "scores"]) == 0
    result = stored("scores/result.json")
    assert (result["rows_trained_on"], result["rows"]["test"]) == (70, 30)


def test_a_row_keeps_its_split_from_fit_to_fit_and_unused_text_is_named():
    rows = [row | {"id": str(number)} for number, row in enumerate(topic_rows(300))]
    quick_fit(write("a.jsonl", rows[:100]), output="0")
    for number, size in ((1, 200), (2, 300)):
        data = write(f"{number}.jsonl", random.Random(number).sample(rows[:size], size))
        more = ["--unlabeled", write("more.jsonl", topic_rows(30, seed=9))]
        summary = quick_fit(data, "--pretrained", number - 1, *more, output=str(number))
        old = {row["id"] for row in rows[: size - 100]}
        for split, share in (("test", 0.2), ("validation", 0.1)):
            assert held_out_ids(number, split) & old == held_out_ids(number - 1, split)
            assert summary["rows"][split] == pytest.approx(share * size, abs=2)
        assert summary["pretrained"]["test_rows_seen"] == 0
        assert summary["verdict"][-2].startswith("The unlabelled text was not used")


def test_after_a_standalone_pretraining_only_rows_that_it_never_saw_are_tested():
    data = write("a.jsonl", topic_rows(200))
    run("pretrain_mlm", "--train_file", data, "--output_dir", "run")
    summary = quick_fit(data, "--pretrained", "run")
    assert summary["pretrained"]["test_rows_seen"] == 0 and summary["rows"]["test"] > 10


def test_a_regressor_with_large_outputs_is_exported():
    model = encoder("prices", "AutoModelForSequenceClassification", labels=["score"])
    model.classifier.weight.data *= 1e8
    model.save_pretrained("prices")
    assert main(["export", "prices", "--output_dir", "onnx"]) == 0
    [price] = selfpretrain.predict("prices", ["a plum"])["prediction"]
    assert abs(price) > 1e4 and in_onnx("onnx", ["a plum"])[0, 0] == pytest.approx(price, rel=1e-3)


@pytest.mark.parametrize("labels", [[10, 2, -1], [True, False, False], ["007", "1", "2"]])
def test_labels_come_back_with_the_type_that_went_in(labels):
    frame = pd.DataFrame(topic_rows(100))
    frame["label"] = frame["label"].map(dict(zip(TOPICS, labels, strict=True)))
    quick_fit(write("a.jsonl", frame.to_dict("records")))
    predicted = selfpretrain.predict("out", frame)
    assert (predicted["prediction"] == predicted["label"]).mean() > 0.9
    [found] = selfpretrain.predict("out", ["a plum and a pear"])["prediction"].tolist()
    assert (found, type(found)) == (labels[0], type(labels[0])) and found in selfpretrain.load("out").classes
    frame.to_csv("a.csv")  # where every cell is text
    as_text = selfpretrain.predict("out", "a.csv")
    assert (as_text["prediction"] == as_text["label"].str.lower()).mean() > 0.9


def test_punctuation_that_training_never_showed_stay_out_of_entities():
    rng, rows = random.Random(0), []
    for _ in range(300):
        before = " ".join(rng.choices(FILLER, k=3))
        name = " ".join(rng.choices(TOPICS["fruit"], k=rng.randint(1, 3)))
        name += " inc." * (rng.random() < 0.2)
        rows.append({"text": f"{before} {name}", "entities": [[len(before) + 1, len(before) + 1 + len(name), "firm"]]})
    marked = [row | {"text": row["text"] + rng.choice('?!"”)…')} for row in rows[240:]]
    flags = ["--test_file", write("test.jsonl", marked), "--reader_steps", 40, "--num_train_epochs", 4]
    summary = quick_fit(write("a.jsonl", rows[:240]), *flags)
    assert summary["best"]["score"] > 0.95
    texts = ["we saw some plum pear.", 'we saw some "plum"', "we saw some plum inc.", "we saw some plum - pear?"]
    for folder in ("out", "out/model"):
        found = [[span["text"] for span in spans] for spans in selfpretrain.predict(folder, texts)["entities"]]
        assert found == [["plum pear"], ["plum"], ["plum inc."], ["plum - pear"]]


def test_calibrating_a_tagger_of_valid_tags_changes_none_of_its_tags(monkeypatch):
    rng, rows = random.Random(0), tagged_rows(60)
    for row in rows:  # unsure tags, so that several sequences come close
        row["tags"] = ["B-a", *rng.choices(["O", "B-a", "I-a"], k=len(row["tokens"]) - 1)]
    data, predicted = write("a.jsonl", rows), {}
    for temperature in (1, 4):
        monkeypatch.setattr("selfpretrain.training.finetuning.TEMPERATURES", (temperature, temperature))
        run("ner", "--train_file", data, *LEARN, "--valid_tags", "--max_steps", 20, "--output_dir", f"at{temperature}")
        predicted[temperature] = selfpretrain.predict(f"at{temperature}", data)
    assert predicted[1]["prediction"].tolist() == predicted[4]["prediction"].tolist()
    assert predicted[4]["probability"].explode().mean() < predicted[1]["probability"].explode().mean() - 0.05


def test_a_missing_or_damaged_file_is_named(capsys):
    quick_fit(data := write("a.jsonl", topic_rows(100)), output="whole")
    member = next(name for name in ("tfidf", "nbsvm") if Path("whole/best", name).is_dir())
    cases = [("copy", "best/blend.json"), ("copy", f"best/{member}/linear.safetensors")]
    cases += [("copy/model", f"model/{name}") for name in ("run.json", "model.safetensors", "tokenizer_config.json")]
    for model, name in cases:
        for harm in (Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-20])):
            shutil.copytree("whole", "copy", dirs_exist_ok=True)
            harm(Path("copy", name))
            assert main(["predict", model, data]) == 2 and f"copy/{name} is " in capsys.readouterr().err
    shutil.rmtree("copy/best")
    assert main(["predict", "copy", data]) == 2 and "copy/best/blend.json is missing" in capsys.readouterr().err
    assert json.loads(Path("copy/summary.json").read_text())["best"]["members"]


def test_a_tagger_that_misses_names_lowers_its_o_and_predicts_as_it_was_scored():
    rng, rows = random.Random(0), tagged_rows(600)
    for row in rows:  # the first word is a name less than half of the time, so the likeliest tag is always O
        row["tokens"][0], row["tags"] = "Jo", [rng.choices(["O", "B-a"], [7, 3])[0], *["O"] * (len(row["tokens"]) - 1)]
    files = ["--train_file", write("a.jsonl", rows[:400]), "--validation_file", write("b.jsonl", rows[400:])]
    result = run(
        "ner", *files, *LEARN, "--valid_tags", "--max_steps", 200, "--eval_strategy", "no", "--output_dir", "m"
    )
    assert result["metrics"]["validation"]["recall"] > 0.9
    predicted = selfpretrain.predict("m", "b.jsonl")["prediction"]
    names = [tags[0] == "B-a" for tags, row in zip(predicted, rows[400:], strict=True) if row["tags"][0] == "B-a"]
    assert sum(names) / len(names) == pytest.approx(result["metrics"]["validation"]["recall"])
