"""The code on a model card gives the answers that the card's scores were worked out from."""

import random
import re
from pathlib import Path

import pytest
from samples import LEARN, MAKERS, data_flags, read_lines, run, sentence, topic_rows, write

pytestmark = pytest.mark.slow


def blocks_of(card):
    return re.findall(r"```python\n(.*?)```", card, re.S)


def answers_of(code, rows):
    """Run a card's code as it stands, and then on `rows` in place of its example. Return those answers."""
    exec(code, names := {})
    assert len(names["answers"]) == 1
    exec(re.sub(r"^rows = .*$", "rows = given", code, flags=re.M), names := {"given": rows})
    return names["answers"]


def stored_predictions(folder):
    return [row["prediction"] for row in read_lines(Path(folder, "test_predictions.jsonl"))]


def long_rows(count, seed=0):
    return [row | {"text": f"{'and then ' * 8}{row['text']}"} for row in topic_rows(count, seed)]


def pair_rows(count, seed=0):
    rng = random.Random(seed)
    return [
        {"text1": sentence(rng), "text2": row["text"], "label": len(row["text"]) / 7} for row in topic_rows(count, seed)
    ]


@pytest.mark.parametrize(
    ("script", "make", "flags", "given"),
    [
        ("ner", MAKERS["ner"], ["--valid_tags"], lambda row: row["tokens"]),
        ("finetune", long_rows, ["--windows", "--max_seq_length", 16], lambda row: row["text"]),
        ("qa", MAKERS["qa"], [], lambda row: {key: row[key] for key in ("question", "context")}),
        ("swag", MAKERS["swag"], [], lambda row: {key: row[key] for key in ("context", "choices")}),
    ],
    ids=["valid tags", "windows", "questions", "choices"],
)
def test_where_pipeline_would_differ_the_card_shows_our_code(script, make, flags, given, monkeypatch):
    test = make(30, seed=1)
    files = ["--train_file", write("t.jsonl", make(60)), "--test_file", write("test.jsonl", test)]
    run(script, *files, *LEARN, *flags, "--max_steps", 3, "--output_dir", "out")
    monkeypatch.chdir("out")
    card = Path("README.md").read_text()
    [code] = blocks_of(card)
    assert answers_of(code, list(map(given, test)))["prediction"].tolist() == stored_predictions(".")
    assert "inference: false" in card


def test_a_plain_classifiers_card_shows_pipeline(hub):
    test = topic_rows(30, seed=1)
    files = ["--train_file", write("t.jsonl", topic_rows(100)), "--test_file", write("test.jsonl", test)]
    result = run("finetune", *files, *LEARN, "--max_seq_length", 8, "--output_dir", "out", "--push_to_hub")
    card = hub.repos["user/out"]["README.md"].decode()
    [code] = blocks_of(card)
    labels = [answer["label"] for answer in answers_of(code, [row["text"] for row in test])]
    accuracy = sum(label == row["label"] for label, row in zip(labels, test, strict=True)) / len(test)
    assert labels == stored_predictions("out") and "pipeline(" in code and "inference" not in card
    assert f"| test | accuracy | {accuracy:.4f} |" in card and accuracy == result["metrics"]["test"]["accuracy"]


def test_a_regression_on_truncated_pairs_shows_pipeline(monkeypatch):
    test = pair_rows(30, seed=1)
    files = ["--train_file", write("t.jsonl", pair_rows(60)), "--test_file", write("test.jsonl", test)]
    run("finetune", *files, *LEARN, "--max_seq_length", 12, "--max_steps", 8, "--output_dir", "out")
    monkeypatch.chdir("out")
    [code] = blocks_of(Path("README.md").read_text())
    answers = answers_of(code, [{"text": row["text1"], "text_pair": row["text2"]} for row in test])
    assert [answer["score"] for answer in answers] == pytest.approx(stored_predictions("."), abs=1e-4)


def test_each_of_several_tasks_has_its_own_code(hub):
    run("multitask", *data_flags("multitask", 40), "--max_steps", 3, "--output_dir", "out", "--push_to_hub")
    amount, topic = blocks_of(hub.repos["user/out"]["README.md"].decode())
    texts = [row["text"] for row in read_lines("topic-test.jsonl")]
    pairs = [[row["text1"], row["text2"]] for row in read_lines("amount-test.jsonl")]
    assert answers_of(topic, texts)["prediction"].tolist() == stored_predictions("out/tasks/topic")
    assert answers_of(amount, pairs)["prediction"].tolist() == pytest.approx(
        stored_predictions("out/tasks/amount"), abs=1e-4
    )


def test_a_multi_label_card_applies_the_models_threshold(monkeypatch):
    rows = [row | {"label": [row["label"], *["rare"] * (place % 3 == 0)]} for place, row in enumerate(topic_rows(130))]
    files = ["--train_file", write("t.jsonl", rows[:100]), "--test_file", write("test.jsonl", rows[100:])]
    run("finetune", *files, *LEARN, "--max_steps", 8, "--output_dir", "out")
    monkeypatch.chdir("out")
    [code] = blocks_of(Path("README.md").read_text())
    given = {"given": [row["text"] for row in rows[100:]]}
    exec(re.sub(r"^rows = .*$", "rows = given", code, flags=re.M), given)
    assert list(map(set, given["labels"])) == list(map(set, stored_predictions("."))) and "> 0.5]" not in code
