"""Fits on entities, questions, choices and long documents, from the file to predictions and an export."""

import json
import random
import shutil
from pathlib import Path

import pytest
from samples import FILLER, LEARN, SMALL, TOPICS, choice_rows, question_rows, read_lines, run, topic_rows, write
from transformers import AutoModelForTokenClassification

import selfpretrain
import selfpretrain_runtime
from selfpretrain.cli.main import main
from selfpretrain.config.flags import split_words
from selfpretrain.tasks.qa import squad_scores

SETTINGS = split_words(SMALL)[1] | {"learning_rates": 3e-3, "batch_size": 16, "num_train_epochs": 3}
SETTINGS |= {"budget": "10m", "extra_seeds": 0, "unseen_only": False}

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_this_process")]


def fit_and_predict(rows, train_rows, **settings):
    """Fit on the first rows. Return the summary, and the predictions of a copy of `best/` alone for the rest."""
    train, test = write("train.jsonl", rows[:train_rows]), write("test.jsonl", rows[train_rows:])
    summary = selfpretrain.fit(train, test_file=test, output_dir="out", **SETTINGS | settings)
    shutil.copytree("out/best", "moved")
    assert {file.suffix for file in Path("moved").rglob("*.*") if file.is_file()} <= {".json", ".safetensors"}
    return summary, selfpretrain.predict("moved", test)


def predict_with_model_and_export(rows):
    """Return what `predict` adds to each row, with approximate numbers, and what an export predicts for it."""
    assert main(["export", "moved", "--output_dir", "export"]) == 0
    assert main(["predict", "moved", write("rows.jsonl", rows), "--output", "predicted.jsonl"]) == 0
    added = [
        {key: value for key, value in predicted.items() if key not in row}
        for predicted, row in zip(read_lines("predicted.jsonl"), rows, strict=True)
    ]
    approximate = json.loads(json.dumps(added), parse_float=lambda text: pytest.approx(float(text), abs=1e-3))
    return approximate, selfpretrain_runtime.load("export").predict(rows)


def japanese_rows(count):
    """Return rows with one place name each. A tenth get the wrong type, so that the report has errors to show."""
    rng, rows = random.Random(0), []
    for _ in range(count):
        before, place = "".join(rng.choices("きのうからずっと", k=rng.randint(1, 6))), rng.choice(["東京", "大阪府"])
        span = [len(before), len(before) + len(place), "人名" if rng.random() < 0.1 else "地名"]
        rows.append({"text": f"{before}{place}へ<b>いく", "entities": [span]})
    return rows


def test_a_fit_on_entity_spans_predicts_exports_and_reports_spans():
    rows = japanese_rows(260)
    summary, predicted = fit_and_predict(rows, 200, reader_steps=40, extra_seeds=1)
    assert list(summary["arms"]) == ["self", "random", "crf", "reader"] and Path("out/reader-43").is_dir()
    wanted = {(number, *span) for number, row in enumerate(rows[200:]) for span in row["entities"]}
    spans = [(number, span) for number, entities in enumerate(predicted["new_entities"]) for span in entities]
    found = {(number, span["start"], span["end"], span["label"]) for number, span in spans}
    assert 0.8 < summary["best"]["score"] == pytest.approx(2 * len(wanted & found) / (len(wanted) + len(found)))
    assert {span["text"] for _, span in spans} == {"東京", "大阪府"}
    wanted, found = predict_with_model_and_export(
        [{"text": row["text"]} for row in rows[200:210]] + [{"text": " 東京へ😀" * 200}]
    )
    assert found == wanted and len(found[-1]["entities"]) > 100
    page = Path("out/report.html").read_text()
    assert "Wrong type" in page and "&lt;b&gt;いく" in page and "<b>いく" not in page
    _, loading = AutoModelForTokenClassification.from_pretrained("out/model", output_loading_info=True)
    assert not any(loading.values())
    assert selfpretrain.predict("out/model", ["ずっと大阪府へ<b>いく"])["entities"][0][0]["text"] == "大阪府"


def test_questions_are_judged_by_one_reader_with_and_without_pretraining():
    rows = question_rows(260, unanswerable=0.2)
    for row in rows[200:210]:  # so that the score is not perfect
        row["answers"] = {"text": [row["context"].split()[0]], "answer_start": [0]}
    summary, predicted = fit_and_predict(rows, 200, reader_steps=60)
    truth = [row["answers"]["text"] for row in rows[200:]]
    assert 0.75 < summary["best"]["score"] == pytest.approx(squad_scores(list(predicted["prediction"]), truth)["f1"])
    wanted, found = predict_with_model_and_export(
        [{key: row[key] for key in ("question", "context")} for row in rows[200:230]]
    )
    assert found == wanted
    plain, reader = (summary["arms"][name] for name in ("plain_reader", "reader"))
    assert plain["steps"] == reader["steps"] == 60
    assert summary["reader_gain"]["value"] == reader["score"] - plain["score"]


def test_choices_that_cannot_be_learnt_claim_no_gain():
    rng = random.Random(0)
    rows = [row | {"label": rng.randrange(len(row["choices"]))} for row in choice_rows(300)]
    summary, predicted = fit_and_predict(rows, 200)
    assert summary["best"]["score"] == pytest.approx((predicted["prediction"] == predicted["label"]).mean())
    assert "tfidf" in summary["arms"] and not summary["verdict"][0].startswith("Pretraining helped")
    assert summary["verdict"][-2].startswith("Little could be learnt")


def test_long_documents_are_learnt_from_their_ends_and_predicted_whole():
    rng, rows = random.Random(0), topic_rows(200)
    rows = [row | {"text": " ".join(rng.choices(FILLER + TOPICS[row["label"]], k=260))} for row in rows]
    summary, predicted = fit_and_predict(rows, 150, student_rows=0, num_train_epochs=8)
    assert summary["cut_share"] == {"train": 1, "validation": 0, "test": 0}
    assert summary["arms"]["self"]["score"] > 0.8
    assert summary["best"]["score"] == pytest.approx((predicted["prediction"] == predicted["label"]).mean())


def test_a_tagger_of_words_gives_spans_for_raw_text_and_goes_on_decoding_valid_tags():
    rows = [{"tokens": ["to", "New", "York", ".", word], "tags": ["O", "B-x", "I-x", "O", "O"]} for word in FILLER * 4]
    flags = ["--train_file", write("a.jsonl", rows), *LEARN, "--num_train_epochs", 12]
    run("ner", *flags, "--valid_tags", "--spelling", "--position_shift", 3, "--output_dir", "out")
    assert json.loads(Path("out/config.json").read_text())["selfpretrain"]["valid_tags"]
    [row] = selfpretrain.predict("out", ["to  New York. old"]).to_dict("records")
    assert [(span["start"], span["end"], span["text"]) for span in row["entities"]] == [(4, 12, "New York")]
    assert len(row["prediction"]) == 4


def test_a_randomly_initialized_head_gets_a_warning():
    data = ["--train_file", write("a.jsonl", topic_rows(60))]
    run("pretrain_electra", *data, "--output_dir", "first")
    result = run("pretrain_mlm", *data, "--model_name_or_path", "first")
    assert any("start at random" in warning and "generator_predictions" in warning for warning in result["warnings"])
    assert "new_head" not in run("finetune", *data, "--model_name_or_path", "first", "--max_steps", 1)["warning_codes"]
