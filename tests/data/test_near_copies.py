"""Near copies stay in one split, so they inflate neither a score nor `--precision`, and hide nothing from `review`."""

import csv
import itertools
import random
from pathlib import Path

import numpy as np
import pytest
from samples import quick_fit, stored, write

import selfpretrain
from selfpretrain.cli.main import main
from selfpretrain.config.schema import Data
from selfpretrain.data.near_copies import find_near_copies
from selfpretrain.data.task import load_task

WORDS = ["".join(letters) for letters in itertools.product("bdfgklmnprst", "aeiou", "bdfgklmnprst", "aeiou")]
SIGNATURE = "kind regards from the whole support team and please do not reply to this message"


def prose(rng, length=14):
    return " ".join(rng.choices(WORDS, k=length))


def with_a_word_marked(rng, text):
    words = text.split()
    place = rng.randrange(len(words))
    words[place] = f"<e> {words[place]} </e>"
    return " ".join(words)


COPIES = {
    "numbers": lambda rng, text: f"Ticket {rng.randrange(10**6)}: {text}",
    "names": lambda rng, text: f"Dear {rng.choice(WORDS)}, {text}",
    "marks": with_a_word_marked,
    "quotes": lambda rng, text: f"{prose(rng, 5)}\n> {text}",
    "signed": lambda rng, text: f"{rng.choice(WORDS)} {text} {SIGNATURE}",
}


def tickets(count, copies, form="numbers", seed=0):
    """Return `copies` near copies each of `count` tickets. Half have a word that gives the label; the rest do not."""
    rng, rows = random.Random(seed), []
    for number in range(count):
        label = rng.choice(["north", "south"])
        text = f"{prose(rng)} {label * (number % 2)}".strip()
        rows += [{"text": COPIES[form](rng, text), "label": label, "ticket": number} for _ in range(copies)]
    return rng.sample(rows, len(rows))


@pytest.mark.parametrize("form", COPIES)
def test_copies_share_a_group_and_nothing_else_does(form):
    rows = tickets(300, 3, form)
    groups, _ = find_near_copies(row["text"] for row in rows)
    pairs = {(row["ticket"], group) for row, group in zip(rows, groups, strict=True)}
    assert len(pairs) == len(set(groups)) and len(pairs) <= 306


def test_a_template_that_most_rows_follow_is_split_like_other_rows():
    rng = random.Random(0)
    rows = [{"text": f"order {number} is late", "label": rng.choice("ab")} for number in range(200)]
    task = load_task(Data(train_file=[write("t.jsonl", rows)], validation_size=0.1, group_near_copies=True), "required")
    assert len(task.splits["validation"]) == 20


def test_check_counts_near_copies(capsys):
    assert main(["check", write("t.jsonl", tickets(100, 3)), "--label", "label"]) == 0
    assert "repeats: 200 rows" in capsys.readouterr().out


def test_a_test_file_that_was_cut_from_the_same_copies_is_scored_on_its_new_rows():
    copies, new = tickets(200, 3, "quotes"), tickets(40, 1, "quotes", seed=1)
    files = {"train_file": [write("t.jsonl", copies[:500])], "test_file": [write("test.jsonl", copies[500:] + new)]}
    task = load_task(Data(**files, label_column_name=["label"], group_near_copies=True, unseen_only=True), "required")
    learnt = {row["ticket"] for row in copies[:500]}
    assert len(task.splits["test"]) == 40 + sum(row["ticket"] not in learnt for row in copies[500:])


@pytest.mark.slow
def test_score_precision_and_review_are_honest_on_a_file_of_copies(in_this_process):
    rows = tickets(700, 3)
    wrong = set(range(1, 40, 2))
    for row in rows:
        row["label"] = {"north": "south", "south": "north"}[row["label"]] if row["ticket"] in wrong else row["label"]
    summary = quick_fit(write("t.jsonl", rows), "--label", "label")
    fresh = tickets(1000, 1, seed=1)
    truth, texts = np.array([row["label"] for row in fresh]), [row["text"] for row in fresh]

    delivered = np.mean(selfpretrain.predict("out", texts)["prediction"] == truth)
    assert 0.65 < delivered < 0.8 and summary["best"]["score"] == pytest.approx(delivered, abs=0.08)
    low, high = summary["best"]["interval"]
    assert high - low > 0.11  # as for 140 tickets, and not for 420 rows
    assert stored("out/best/blend.json")["trained"]["precision"]["answers"][0] < 100  # of 210 rows
    with pytest.raises(selfpretrain.InputError, match="validation rows"):
        selfpretrain.predict("out", texts, precision=0.97)

    assert main(["review", "out", "t.jsonl", "--output", "r.csv"]) == 0
    listed = {int(row["ticket"]) for row in csv.DictReader(Path("r.csv").read_text("utf-8-sig").splitlines())}
    assert len(listed & wrong) >= 15


def test_rows_that_differ_only_by_case_and_label_are_told_apart(in_this_process, capsys):
    rng = random.Random(0)
    rings = {"".join(rng.choices("cnos", k=8)) for _ in range(150)}
    rows = [
        {"text": case(f"c1{ring}1"), "label": case.__name__}
        for ring in sorted(rings)
        for case in (str.lower, str.upper)
    ]
    assert main(["check", write("t.jsonl", rows)]) == 0 and "repeats: 0 rows" in capsys.readouterr().out
    summary = quick_fit("t.jsonl")
    assert summary["arms"]["tfidf"]["score"] > 0.95
    assert selfpretrain.predict("out", ["c1ccccc1", "C1CCCCC1"])["prediction"].tolist() == ["lower", "upper"]
    assert not np.allclose(*selfpretrain.load("out/model").embed(["c1ccccc1", "C1CCCCC1"]))
