"""`fit` on tables as people have them: their own metric, side columns, weights, and no labels yet."""

import random

import look_alikes
import numpy as np
import pandas as pd
import pytest
from samples import FILLER, TOPICS, quick_fit, read_lines, sentence, stored, topic_rows, write
from sklearn.metrics import f1_score
from sklearn.tree import DecisionTreeRegressor

import selfpretrain
import selfpretrain_runtime
from selfpretrain.automl.learners import table
from selfpretrain.cli.main import main
from selfpretrain.errors import InputError
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.claims import recall_record
from selfpretrain.tasks.scorer import Scorer
from selfpretrain_runtime import recall
from selfpretrain_runtime.kinds.texts import Classes
from selfpretrain_runtime.system import System

pytestmark = pytest.mark.slow


@pytest.fixture
def without_networks(monkeypatch):
    """Leave the linear members and the tables, which take a second."""
    monkeypatch.setattr("selfpretrain.automl.planning.setup.has_time_for_own_networks", lambda *_: False)


def skewed_rows(count, seed):
    """A rare class that is never the likeliest: it has a third of the rows with `maybe`."""
    dice, rows = random.Random(seed), []
    for _ in range(count):
        is_marked = dice.random() < 0.2
        text = " ".join([*dice.choices(FILLER, k=8), "maybe" if is_marked else "never"])
        rows.append({"text": text, "label": "rare" if is_marked and dice.random() < 0.33 else "usual"})
    return rows


def test_the_metric_moves_the_answers_and_leaves_the_probabilities_calibrated(without_networks):
    files = {"data": write("a.jsonl", skewed_rows(4000, 0)), "test_file": write("b.jsonl", skewed_rows(1500, 1))}
    summary = selfpretrain.fit(**files, metric="macro_f1", group_near_copies=False, output_dir="m")
    rows = selfpretrain.predict("m", "b.jsonl", all_probabilities=True)
    assert summary["best"]["score"] == pytest.approx(
        f1_score(rows["label"], rows["prediction"], average="macro"), abs=0.01
    )
    low, high = summary["best"]["interval"]
    assert 0.6 < low < summary["best"]["score"] < high  # always answering `usual` scores 0.48
    assert rows["probability_rare"].mean() == pytest.approx(0.066, abs=0.02)
    renamed = selfpretrain.predict("m", "b.jsonl", rename="rare=odd")
    assert (renamed["prediction"] == "odd").tolist() == (rows["prediction"] == "rare").tolist()

    caught = selfpretrain.predict("m", "b.jsonl", recall="usual=0.95")
    reached = (caught["prediction"] == "usual")[caught["label"] == "usual"].mean()
    result = selfpretrain.evaluate("m", pd.DataFrame(skewed_rows(1500, 1)), recall="usual=0.95")
    assert 0.95 <= reached < 1 and result["caught"]["recall"] == pytest.approx(reached, abs=0.005)
    with pytest.raises(InputError, match="takes 3,688 or more"):
        selfpretrain.predict("m", "b.jsonl", recall="rare=0.999")


def test_a_recall_is_kept_in_nearly_every_draw_and_is_not_overshot():
    rng, decoder, reached = np.random.default_rng(0), Classes(["no", "yes"]), []
    scorer = Scorer(KINDS["classification"], decoder, {"no": 0, "yes": 1})
    for _ in range(100):
        logits = np.c_[np.zeros(150), rng.normal(size=150)]
        trained = recall_record(scorer, [{"label": "yes"}] * 150, list(range(150)), logits)
        catch = recall.promise(System("classification", decoder, trained, [], {}), "yes=0.8")
        reached.append(np.mean(1 / (1 + np.exp(-rng.normal(size=5000))) >= catch.threshold))
    assert np.mean(np.array(reached) >= 0.8) >= 0.94 and np.mean(reached) < 0.9


def priced_rows(count, seed):
    """The score needs the text, the price and the shop, and the last two interact."""
    dice, rows = random.Random(seed), []
    for topic in dice.choices(list(TOPICS), k=count):
        price, shop = dice.randint(1, 99), dice.choice(["north", "south"])
        score = list(TOPICS).index(topic) + (price if shop == "north" else -price) / 25 + dice.gauss(0, 0.2)
        text = sentence(dice, topic) if dice.random() < 0.9 else ""
        rows.append(
            {"text": text, "price": price, "shop": shop, "day": f"2020-01-{dice.randint(1, 28)}", "score": score}
        )
    return rows


def test_side_columns_are_learnt_from_and_answer_alike_in_a_file_and_in_an_export(without_networks, capsys):
    options = {"label": "score", "features": ["price", "shop", "day"], "output_dir": "m"}
    summary = selfpretrain.fit(write("a.jsonl", priced_rows(1500, 0)), **options)
    assert summary["best"]["score"] > 0.95 > 0.5 > summary["text_alone"]["score"]
    assert any(line.startswith("The side columns helped: +") for line in summary["verdict"])

    base = {"text": "apple", "price": 15, "shop": "north", "day": "2020-01-05"}
    changes = [{}, {"price": "15.00"}, {"price": 90}, {"price": None}, {"shop": "new"}, {"text": ""}]
    rows = [base | change for change in changes]
    answers = selfpretrain.predict("m", rows)["prediction"].tolist()
    assert answers[0] == answers[1] < answers[2] - 2 and np.isfinite(answers).all()
    with pytest.raises(InputError, match="lacks the column price"):
        selfpretrain.predict("m", ["apple"])

    assert main(["export", "m", "--output_dir", "e", "--exact"]) == 0
    exported = selfpretrain_runtime.load("e")
    assert [row["prediction"] for row in exported.predict(rows)] == pytest.approx(answers, abs=1e-5)
    assert "needs the column price" in exported.predict(["apple"])[0]["error"]
    [explained] = exported.predict([rows[2]], explain=True)
    assert {part.get("column") for part in explained["explanation"][:2]} == {"price", "shop"}
    assert "python-dateutil" in open("e/requirements.txt").read()
    assert main(["review", "m", "a.jsonl", "--output", "r.csv"]) == 0
    assert selfpretrain.evaluate("m", "a.jsonl")["rows_trained_on"] == summary["rows"]["train"]


def dated_rows(count):
    """The label is the topic, except that weekends have a desk of their own."""
    days = pd.date_range("2020-01-01", periods=count)
    rows = [row | {"day": str(day.date())} for row, day in zip(topic_rows(count), days, strict=True)]
    return [row | ({"label": "weekend"} if day.weekday() > 4 else {}) for row, day in zip(rows, days, strict=True)]


def test_a_day_of_the_week_is_learnt_although_it_is_penalised_more(without_networks):
    summary = selfpretrain.fit(write("a.jsonl", dated_rows(900)), label="label", features="day", output_dir="m")
    assert summary["best"]["score"] > 0.97 > 0.8 > summary["text_alone"]["score"]


def test_trees_that_lower_the_validation_score_are_left_out(without_networks, monkeypatch):
    def always_the_first_class(train, *_):
        leaf = DecisionTreeRegressor().fit([[0]], np.eye(1, train.logits.shape[1]))
        return table.as_arrays([leaf.tree_], 100, train.logits.shape[1])

    monkeypatch.setattr(table, "boost", always_the_first_class)
    selfpretrain.fit(write("a.jsonl", dated_rows(900)), label="label", features="day", output_dir="m")
    member = stored("m/table/member.json")
    assert member["settings"]["trees"] == 0 and member["tried"][""] > 0.9


def test_the_networks_train_beside_side_columns_and_a_column_that_tells_the_label_is_named(in_this_process):
    rows = [
        row | {"desk": f"{row['label']}-{n % 3}", "size": n % 5, "w": 1 + n % 2}
        for n, row in enumerate(topic_rows(300))
    ]
    for row in rows[::3]:
        row["text"] = ""
    summary = quick_fit(write("a.jsonl", rows), "--features", "desk", "size", "--weight", "w")
    leaks = [line for line in summary["main_findings"] if "gives the label away" in line]
    assert len(leaks) == 1 and leaks[0].startswith("The column desk") and summary["best"]["score"] == 1
    assert len(selfpretrain.predict("out/model", ["apple"])) == 1  # the network alone needs no columns


def test_an_estimator_keeps_its_column_names_and_follows_sample_weights(without_networks):
    dice = random.Random(0)
    frame = pd.DataFrame({"Body": [sentence(dice) + f" {n}x" for n in range(600)], "Price": np.arange(600) % 9})
    labels = pd.Series(dice.choices(["cheap", "dear"], k=600), name="Verdict")
    for favoured in ("cheap", "dear"):
        estimator = selfpretrain.TextClassifier(features=["Price"], output_dir="m", group_near_copies=False)
        estimator.fit(frame, labels, sample_weight=np.where(labels == favoured, 9, 1))
        new = pd.DataFrame({"Body": [sentence(dice) for _ in range(100)], "Price": 3})
        assert (estimator.predict(new) == favoured).mean() > 0.9
    by_name = selfpretrain.predict(estimator.summary_["folder"], new[["Price", "Body"]])
    assert by_name["prediction"].tolist() == estimator.predict(new).tolist()
    assert estimator.summary_["rows"]["train"] > 400 and list(estimator.feature_names_in_) == ["Body", "Price"]


def test_a_fit_starts_from_names_and_then_uses_the_labels_that_there_are(in_this_process, capsys):
    look_alikes.encoder("theirs")
    rows = topic_rows(300)
    write("a.jsonl", [{"text": row["text"], "channel": "ab"[n % 2]} for n, row in enumerate(rows)])
    write("classes.txt", "".join(f"{name}: {' '.join(words)}\n" for name, words in TOPICS.items()))
    command = ["--classes", "classes.txt", "--published", "theirs", "--budget", "60s"]
    assert main(["fit", "a.jsonl", *command, "--output_dir", "m"]) == 0
    assert "It has no score." in capsys.readouterr().out and stored("m/summary.json")["best"]["score"] is None
    right = selfpretrain.predict("m", "a.jsonl")["prediction"] == [row["label"] for row in rows]
    assert right.mean() > 0.8
    with pytest.raises(InputError, match="no record"):
        selfpretrain.predict("m", "a.jsonl", precision=0.9)
    assert main(["export", "m", "--output_dir", "e"]) == 0

    assert main(["review", "m", "a.jsonl", "--output", "r.jsonl"]) == 0
    reviewed, truth = read_lines("r.jsonl"), {row["text"]: row["label"] for row in rows}
    assert len(reviewed) == 300 and {row["reason"] for row in reviewed} == {"label_next"}
    for count in (1, 100):
        write(f"r{count}.jsonl", [row | {"label": truth[row["text"]]} for row in reviewed[:count]])
        assert main(["correct", "a.jsonl", f"r{count}.jsonl", "--output", f"b{count}.jsonl"]) == 0
        assert (
            main(["fit", f"b{count}.jsonl", *command, "--published_finetunes", "false", "--output_dir", f"m{count}"])
            == 0
        )
    assert stored("m1/summary.json")["rows"] == {"train": 1, "unlabelled": 299}
    summary = stored("m100/summary.json")
    assert summary["best"]["score"] > 0.9 and "names" in [step["name"] for step in summary["steps"]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--classes a b", "--published auto"), ("--classes a a --published auto", "each only once")],
)
def test_classes_that_cannot_be_used_are_refused(flags, message, capsys):
    assert main(["fit", write("a.txt", "some text\n" * 40), *flags.split()]) == 2
    assert message in capsys.readouterr().err
