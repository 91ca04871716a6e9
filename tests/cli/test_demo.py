"""`selfpretrain demo`, on a made-up WordNet folder."""

import json
from pathlib import Path

import pytest
from samples import SMALL, TOPICS, topic_rows, write

from selfpretrain.cli.main import main

pytestmark = pytest.mark.slow


def test_the_demo_learns_the_classes_of_a_wordnet_folder(monkeypatch, capsys):
    numbers = {topic: f"{number:02}" for number, topic in enumerate(TOPICS)}
    write("dict/lexnames", "".join(f"{number}\tnoun.{topic}\t1\n" for topic, number in numbers.items()))
    entries = [f"0001 {numbers[row['label']]} n 01 word 0 000 | {row['text']}\n" for row in topic_rows(400)]
    for place, name in enumerate(("noun", "verb", "adj", "adv")):
        write(f"dict/data.{name}", "  1 The licence | is no gloss\n" + "".join(entries[place::4]))
    monkeypatch.setenv("WNSEARCHDIR", "dict")
    size = "--hidden_size 128 --embedding_size 128 --num_train_epochs 4 --learning_rate 3e-3 --batch_size 16".split()
    assert main(["demo", "--budget", "20s", "--test_size", "60", *SMALL, *size]) == 0

    summary = json.loads(Path("runs/demo/summary.json").read_text())
    assert sum(summary["rows"].values()) == 400 and summary["verdict"][0] in capsys.readouterr().out
    assert all(arm["score"] > 0.9 for arm in summary["arms"].values())
    assert "noun.metal" in Path("runs/demo/model/config.json").read_text()


def test_the_demo_names_what_it_lacks(monkeypatch, capsys):
    monkeypatch.setenv("WNSEARCHDIR", "empty")
    assert main(["demo"]) == main(["demo", "mine.csv"]) == 2
    stderr = capsys.readouterr().err
    assert "empty has no data.noun" in stderr and "use `selfpretrain fit`" in stderr
