"""`fit` from Python, its resuming and its report, and `predict` with what it and the scripts save."""

import csv
import json
import random
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest
from samples import FILLER, LEARN, MAKERS, SMALL, largest_gap, read_lines, run, topic_rows, write

import selfpretrain
from selfpretrain.cli.main import main
from selfpretrain.config.flags import split_words
from selfpretrain.config.scripts import load_script

pytestmark = pytest.mark.slow

NASTY = {"fruit": "<script>alert(1)</script>", "metal": '=HYPERLINK("x")', "river": '"><img src=x>'}
SETTINGS = split_words(SMALL)[1] | {"learning_rates": [1e-5, 3e-3], "batch_size": 16, "num_train_epochs": 5}
SETTINGS |= {"hidden_size": 128, "embedding_size": 128, "layer_decay": 1, "extra_seeds": 0, "student_rows": 0}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_fit_a_dataframe_resume_repeat_and_predict(in_this_process):
    frame = pd.DataFrame(topic_rows(400)).replace({"label": NASTY}).rename(columns={"text": "body", "label": "queue"})
    summary = selfpretrain.fit(frame, budget="1m", output_dir="out", **SETTINGS)
    assert json.loads(Path("out/summary.json").read_text()) == summary
    assert summary["rows"] == {"train": 280, "validation": 40, "test": 80}
    for name in ("self", "random", "tfidf"):
        arm = summary["arms"][name]
        assert 0.9 < arm["interval"][0] <= arm["score"] <= arm["interval"][1]
    assert summary["arms"]["self"]["learning_rate"] == 3e-3
    assert "not clearly better or worse than TF-IDF" in summary["verdict"][1]

    page = Page("out/report.html")
    assert all(label in page.text for label in NASTY.values()) and "script" not in page.tags
    assert len(page.sources) == 2 and all(source.startswith("data:image/svg") for source in page.sources)

    # Stopped before the end: the finished runs are not done again.
    stamps = {path: path.stat().st_mtime_ns for path in Path("out").glob("[prst]*/result.json")}
    Path("out/summary.json").unlink()
    assert selfpretrain.fit(frame, budget="1m", output_dir="out", **SETTINGS)["arms"] == summary["arms"]
    assert len(stamps) == 5 and all(path.stat().st_mtime_ns == stamp for path, stamp in stamps.items())
    with pytest.raises(selfpretrain.InputError, match="other data or settings"):
        selfpretrain.fit(frame[1:], budget="1m", output_dir="out", **SETTINGS)

    load_script("pretrain_mlm")(["out/recipe.yaml"])
    load_script("finetune")(["out/recipe.yaml", "--output_dir", "again"])
    assert largest_gap("again", f"out/{summary['arms']['self']['run']}") == 0

    new = pd.DataFrame(
        {"note": ["a long note that is not the text"] * 2, "body": ["we saw iron zinc", None]}, index=[7, 3]
    )
    predicted = selfpretrain.predict("out", new)
    assert predicted.loc[7, "prediction"] == NASTY["metal"] and pd.isna(predicted.loc[3, "prediction"])

    write("new.csv", "id,body,prediction\n-5,iron zinc,@x\n2,,y\n3,=plum pear,z\n")
    assert main(["predict", "out/model", "new.csv", "--output", "p.csv", "--all_probabilities"]) == 0
    header, *rows = csv.reader(Path("p.csv").read_text().splitlines())
    assert header[:5] == ["id", "body", "prediction", "new_prediction", "probability"]
    assert [row[:4] for row in rows] == [
        ["-5", "iron zinc", "'@x", "'" + NASTY["metal"]],
        ["2", "", "y", ""],
        ["3", "'=plum pear", "z", NASTY["fruit"]],
    ]
    assert sum(map(float, rows[0][5:])) == pytest.approx(1, abs=1e-5)


def test_fit_questions_against_another_model(in_this_process):
    write("a.jsonl", MAKERS["qa"](300))
    run("pretrain_mlm", "--train_file", "a.jsonl", "--output_dir", "other")
    settings = SETTINGS | {"learning_rates": 3e-3, "reader_steps": 40}
    summary = selfpretrain.fit("a.jsonl", budget="1m", against="other", **settings)
    assert list(summary["arms"]) == ["self", "random", "plain_reader", "reader", "against"]
    assert summary["arms"]["self"]["score"] > 0.9 and summary["benefit"] is None
    assert "the off-the-shelf model" in summary["verdict"][2]


@pytest.mark.parametrize("script", MAKERS)
def test_predict_gives_what_the_script_gave_with_the_training_file_gone(script, capsys):
    rows = MAKERS[script](90)
    data = ["--train_file", write("train.jsonl", rows[:60]), "--test_file", write("test.jsonl", rows[60:])]
    run(script, *data, *LEARN, "--num_train_epochs", 2, "--max_seq_length", 12, "--windows", "--output_dir", "out")
    Path("train.jsonl").unlink()
    bare = [{key: value for key, value in row.items() if key not in ("label", "tags", "answers")} for row in rows[60:]]
    capsys.readouterr()
    assert main(["predict", "out", write("new.jsonl", bare)]) == 0
    printed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    for row, given, saved in zip(printed, bare, read_lines("out/test_predictions.jsonl"), strict=True):
        assert row.items() >= given.items() and row["prediction"] == saved["prediction"]
        assert row["probability"] == pytest.approx(saved["probability"], abs=1e-4)


def test_windows_read_past_the_length_limit():
    rng = random.Random(0)
    rows = [row | {"text": " ".join(rng.choices(FILLER, k=20)) + " " + row["text"]} for row in topic_rows(360)]
    flags = ["--train_file", write("a.jsonl", rows), "--test_size", 60, "--max_seq_length", 20, *LEARN]
    cut, windowed = run("finetune", *flags), run("finetune", *flags, "--windows", "--doc_stride", 0)
    assert (cut["cut_share"]["test"], windowed["cut_share"]["test"]) == (1, 0)
    assert cut["metrics"]["test"]["accuracy"] < 0.6 < 0.8 < windowed["metrics"]["test"]["accuracy"]


def test_class_weights_balance_the_classes():
    write("a.jsonl", [{"text": "same", "label": "rare" if n < 4 else "common"} for n in range(32)])
    flags = ["--train_file", "a.jsonl", *LEARN, "--batch_size", 32, "--optim", "adamw_torch", "--learning_rate", 2e-2]
    for extra, share in (([], 7 / 8), (["--class_weights"], 1 / 2)):
        run("finetune", *flags, *extra, "--num_train_epochs", 60, "--save_strategy", "no", "--output_dir", share)
        assert selfpretrain.predict(str(share), ["same"])["probability"][0] == pytest.approx(share, abs=0.04)


def test_a_model_trained_without_a_header_finds_the_text_and_every_row_comes_out(capsys):
    write("a.tsv", "".join(f"{row['text']}\t{row['label']}\n" for row in topic_rows(300)))
    run("finetune", "--train_file", "a.tsv", *LEARN, "--output_dir", "out")
    write("new.csv", 'id,text\n1,we saw iron zinc\n2,"broken"x,y\n3,the plum pear\n')
    predicted = selfpretrain.predict("out", "new.csv")
    assert predicted["prediction"].fillna("").tolist() == ["metal", "", "fruit"]
    assert predicted["extra_cells"][1] == ['2,"broken"x,y']
    assert len(selfpretrain.predict("out", write("one.csv", 'text\niron\n""\nplum\n'))) == 3
    run("finetune", "--model_name_or_path", "out", "--test_file", "new.csv", "--do_predict", "--output_dir", "bare")
    assert [row["prediction"] for row in read_lines("bare/test_predictions.jsonl")] == ["metal", "fruit"]


def test_fit_refuses_a_checkpoint_for_its_arms_and_another_recipes_folder():
    write("a.yaml", f"data:\n  train_file: {write('a.jsonl', topic_rows(60))}")
    with pytest.raises(selfpretrain.InputError, match="--against"):
        selfpretrain.fit("a.yaml", model_name_or_path="other")
    write("out/plan.json", json.dumps({"format": 1, "request": "another", "settings": {}, "paces": {}, "spent": 1}))
    write("out/pretrain/run.json", "{}")
    with pytest.raises(selfpretrain.InputError, match="other data or settings"):
        selfpretrain.fit("a.yaml", output_dir="out")
