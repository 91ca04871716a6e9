import json
from dataclasses import replace
from pathlib import Path

import pytest
from samples import largest_gap, run, topic_rows, write
from transformers import AutoTokenizer

from selfpretrain.config.schema import Data
from selfpretrain.data.corpus.substitution import use_outside_text
from selfpretrain.data.task import load_task

OUTSIDE = ["--outside_file", "outside.txt", "--outside_size", "all"]
TEXT = "".join(f"Some outside text number {number} goes here.\n" for number in range(300))


def test_one_run_on_all_the_outside_text_serves_single_texts_and_pairs_alike():
    write("outside.txt", TEXT)
    pairs = [{"text1": row["text"], "text2": "and so on", "label": row["label"]} for row in topic_rows(40)]
    for name, rows in (("single", topic_rows(40)), ("pairs", pairs)):
        run("pretrain_mlm", "--train_file", write(f"{name}.jsonl", rows), *OUTSIDE, "--output_dir", name)
    assert Path("single/run.json").read_text() == Path("pairs/run.json").read_text()
    assert largest_gap("single", "pairs") == 0


def test_held_out_rows_are_left_out_of_local_outside_text_and_counted():
    data = ["--train_file", write("t.jsonl", topic_rows(40)), *OUTSIDE]
    data += ["--test_file", write("test.jsonl", [{"text": "the quixotic row", "label": "fruit"}])]
    write("outside.txt", "The  quixotic row\n" * 5 + TEXT)
    run("pretrain_mlm", *data, "--output_dir", "leaky")
    write("outside.txt", TEXT)
    run("pretrain_mlm", *data, "--output_dir", "clean")
    assert "quixotic" not in AutoTokenizer.from_pretrained("leaky").get_vocab() and largest_gap("leaky", "clean") == 0
    assert list(json.loads(Path("leaky/data_report.json").read_text())[-1]["left_out"].values()) == [5]


def test_a_corpus_that_is_cut_keeps_the_labelled_rows_and_outside_text_matches_it():
    options = Data(train_file=[write("t.jsonl", topic_rows(1000))], max_corpus_mb=0.01)
    task = load_task(options, "required")
    [corpus] = task.corpus
    assert corpus.sizes().sum() == pytest.approx(10_000, rel=0.1) and len(task.splits["train"]) == 900
    assert set(task.splits["train"].subset(100, 0).rows) <= set(corpus.rows)
    use_outside_text(task, replace(options, outside_file=[write("outside.txt", TEXT * 2)], outside_size="task"))
    assert task.corpus[0].sizes().sum() == pytest.approx(10_000, rel=0.3)
