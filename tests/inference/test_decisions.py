"""When to trust an answer, why it was given, and whether another model is better."""

import json
from pathlib import Path

import numpy as np
import pytest
from samples import TOPICS, quick_fit, read_lines, stored, topic_rows, write
from scipy.stats import binom

import selfpretrain
from selfpretrain.cli.main import main
from selfpretrain.errors import InputError
from selfpretrain_runtime import precision
from selfpretrain_runtime.familiarity import Familiar
from selfpretrain_runtime.kinds.tags import Tags
from selfpretrain_runtime.kinds.texts import Labels

pytestmark = pytest.mark.slow


def test_the_promised_precision_holds_and_is_not_timid():
    rng, reached, shares = np.random.default_rng(0), [], []
    for _ in range(100):
        probabilities, later = rng.beta(6, 0.6, (2, 1000))
        promise = precision.promise(
            {"precision": precision.record(probabilities, rng.random(1000) < probabilities, np.arange(1000), 1000)},
            0.95,
        )
        reached.append(later[later >= promise.threshold].mean() >= 0.95)
        shares.append(promise.share)
    assert np.mean(reached) >= 0.95 and np.mean(shares) > 0.65
    assert all(precision.is_shown(300, wrong, 0.9) == (binom.cdf(wrong, 300, 0.1) <= 0.025) for wrong in range(40))


def test_too_few_rows_promise_nothing_and_say_how_many_would():
    def record(rows):
        return {"precision": precision.record(np.linspace(0.5, 1, rows), np.ones(rows, bool), np.arange(rows), rows)}

    with pytest.raises(InputError, match="50 validation rows are too few. About (3[7-9]|4[01])"):
        precision.promise(record(50), 0.99)
    assert precision.promise(record(370), 0.99).share == 1


def test_a_threshold_withholds_single_labels_and_whole_entities():
    labels = Labels(["a", "b"]).only_confident({"prediction": ["a", "b"], "probability": [0.6, 0.9]}, 0.8)
    assert labels == {"prediction": ["b"], "probability": [0.9]}
    tagged = {"prediction": ["B-a", "I-a", "O", "B-a"], "probability": [0.9, 0.6, 0.5, 0.9]}
    assert Tags(["O", "B-a", "I-a"]).only_confident(tagged, 0.8)["prediction"] == [None, None, "O", "B-a"]


def test_familiarity_keeps_nothing_of_a_rare_word_or_a_number():
    rows = [{"text": [row["text"]]} for row in topic_rows(200)]
    secrets = [{"text": ["Okonkwo"]}] * 4 + [{"text": ["4111"]}] * 50
    assert Familiar.of_words(rows + secrets) == Familiar.of_words(rows)


def test_a_fit_holds_back_foreign_rows_explains_itself_and_is_compared(in_this_process, capsys):
    quick_fit(write("a.jsonl", topic_rows(400)), "--validation_size", 120)
    rows = topic_rows(200, seed=5)
    known = selfpretrain.predict("out", rows, precision=0.9)
    assert 0.35 < known["familiarity"].mean() < 0.65 and known["prediction"].notna().mean() > 0.9

    foreign = write("foreign.jsonl", [{"text": f"wo ist meine plum karte {'x' * place}"} for place in range(30)])
    capsys.readouterr()
    assert main(["predict", "out", foreign, "--precision", "0.9", "--top_k", "2", "--output", "held.jsonl"]) == 0
    assert capsys.readouterr().err.count("unlike the training text") == 1
    for row in read_lines("held.jsonl"):
        assert row["prediction"] is None and row["suggestions"][0] == {
            "label": "fruit",
            "probability": row["probability"],
        }
    assert main(["review", "out", foreign, "--output", "new.jsonl"]) == 0
    assert {row["reason"] for row in read_lines("new.jsonl")} == {"possible_new_class"}

    texts = ["  😀 we saw some iron, near the old", "we saw the old " * 30 + "ganges ganges" + " and then some" * 9]
    for text, words in zip(texts, selfpretrain.predict("out", texts, explain=True)["explanation"], strict=True):
        assert text[words[0]["start"] : words[0]["end"]] == words[0]["text"] in ("iron", "ganges")
        assert words[0]["weight"] > 0

    rows = [row for row in rows if len(row["text"]) > 40]
    rows[0]["label"] = list(TOPICS)[list(TOPICS).index(rows[0]["label"]) - 1]
    words = ["evaluate", "out", write("b.jsonl", rows), "--output_dir", "scores", "--against"]
    assert main([*words, "out", "--precision", "0.9", "--output", "given.jsonl"]) == 0
    result, given = stored("scores/result.json"), [row for row in read_lines("given.jsonl") if row["prediction"]]
    assert [result["against"][key] for key in ("difference", "interval", "fixed", "broken")] == [0, [0, 0], 0, 0]
    for name, scores in result["answered"]["by_class"].items():
        assert scores["precision"] == np.mean([row["label"] == name for row in given if row["prediction"] == name])
    assert any(f"<mark>{word}</mark>" in Path("scores/report.html").read_text() for word in sum(TOPICS.values(), []))

    config = stored("out/model/config.json")
    write("out/model/config.json", json.dumps(config | {"id2label": dict(enumerate(["metal", "fruit", "river"]))}))
    assert main([*words, "out/model"]) == 0
    against = stored("scores/result.json")["against"]
    assert against["difference"] == pytest.approx((against["fixed"] - against["broken"]) / len(rows))
    assert against["interval"][0] > 0.2
