"""The papers' data sets through the real `datasets` loader, against a fake Hub, and from their local files."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from hub_sets import parquet, publish
from samples import run, sentence, topic_rows, write
from transformers import AutoModel, BertTokenizer

from selfpretrain.cli.main import main
from selfpretrain.config.layers import RECIPES, SHIPPED
from selfpretrain.config.scripts import load_script
from selfpretrain.data.task import load_task
from selfpretrain.errors import InputError
from selfpretrain.training.example_flags import recipe_from_command
from selfpretrain.training.runs.script_data import load_data

pytestmark = pytest.mark.slow

PAIR = ["sentence1", "sentence2"]
# The columns that a corpus row starts from; then the rows of train, validation and test when 10 are cut for validation.
EXPECTED = {
    "agnews": (["text"], 50, 10, 9),
    "qqp": (["question1", "question2"], 50, 10, 12),
    "mnli": (["premise", "hypothesis"], 50, 10, 12, 7),
    "sentiment140": (["text"], 50, 10, 9),
    "paws": (PAIR, 50, 10, 12),
    "dbpedia14": (["content"], 50, 10, 9),
    "discovery": (PAIR, 60, 12, 9),
    "yahoo": (["best_answer"], 50, 10, 9),
    "amazon": (["title", "content"], 50, 10, 9),
    "squad": (None, 50, 10, 12),
    "swag": (["sent1", *["sent2"] * 4], 50, 10, 12),
    "hellaswag": (["ctx", *["ending"] * 4], 50, 10, 12),
    "conll2012": (None, 80, 16, 12),
    "sst5": (["text"], 60, 12, 9),
    "stsb": (PAIR, 54, 6, 12),
    "glue-cola": (["sentence"], 60, 12),
    "glue-sst2": (["sentence"], 60, 12),
    "glue-mrpc": (PAIR, 60, 12),
    "glue-stsb": (PAIR, 60, 12),
    "glue-qqp": (["question1", "question2"], 60, 12),
    "glue-mnli": (["premise", "hypothesis"], 60, 12, 7),
    "glue-qnli": (["question", "sentence"], 60, 12),
    "glue-rte": (PAIR, 60, 12),
}


def recipe_of(command):
    return recipe_from_command(command.split(), "finetune")


def test_every_task_is_listed_here():
    assert {path.stem for path in (RECIPES / "tasks").glob("*.yaml")} == {*EXPECTED, "jigsaw"}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_tasks_loader_finds_its_columns_and_splits(hub, name):
    data = recipe_of(f"--task {name}").data
    publish(hub, data.dataset_name)
    data.validation_size = data.validation_size and 10
    task, (columns, *rows) = load_task(data, "required"), EXPECTED[name]
    assert list(map(len, task.splits.values())) == rows
    assert all(split.marks["labelled"].all() for split in task.splits.values())
    assert not any(report.skipped for report in task.reports)
    if columns:
        assert [text.split()[0] for text in next(task.corpus[0].texts())] == columns
    if name == "conll2012":
        assert task.splits["test"].labels[0][-2:] == ["B-PERSON", "I-PERSON"]
        assert list(task.reports[0].left_out.values()) == [40]


@pytest.mark.parametrize("name", ["qqp", "sentiment140", "conll2012"])
def test_a_set_that_was_loaded_once_loads_offline(hub, monkeypatch, name):
    data = recipe_of(f"--task {name} --validation_size 10").data
    publish(hub, data.dataset_name)
    online = load_task(data, "required").splits["test"].labels
    hub.reset()
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert load_task(data, "required").splits["test"].labels == online and not hub.requests


def test_the_cards_command_and_the_finetuning_after_it(hub):
    publish(hub, "nyu-mll/glue")
    words = sorted({word for row in topic_rows(50) for word in row["text"].split()})
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    BertTokenizer(vocab={piece: number for number, piece in enumerate(pieces)}).save_pretrained("bert")
    hub.repos["google-bert/bert-base-uncased"] = {path.name: path.read_bytes() for path in Path("bert").iterdir()}
    flags = "recipes/self/qqp.yaml --validation_size 10 --pretrain.max_steps 2 --pretrain.batch_size 2".split()
    # `datasets` would ask another host for a Parquet export, and has no variable that turns that off.
    write("site/sitecustomize.py", "import datasets\ndatasets.config.USE_PARQUET_EXPORT = False\n")
    launch = [sys.executable, "-m", "accelerate.commands.launch", SHIPPED / "run_pretrain_electra.py", *flags]
    subprocess.run(launch, check=True, env=os.environ | {"PYTHONPATH": os.pathsep.join(["site", str(SHIPPED)])})
    result = load_script("finetune")([*flags, "--max_steps", "1", "--batch_size", "4"])
    assert result["rows"] == {"train": 50, "validation": 10, "test": 12}
    assert Path(result["start"]).name.startswith("electra-small-qqp-")
    assert AutoModel.from_pretrained(result["start"]).config.num_hidden_layers == 12


def test_mnli_reports_mismatched_and_check_compares_counts(hub, capsys):
    publish(hub, "nyu-mll/glue")
    result = run("finetune", "--task", "mnli", "--arm", "random", "--validation_size", 10, "--max_steps", 1)
    assert result["rows"]["extra_test"] == 7 and (7 * result["metrics"]["extra_test"]["accuracy"]) % 1 < 1e-6
    assert main(["check", "mnli", "--expected_rows", '{"train": 60, "test": 9815}']) == 0
    printed = capsys.readouterr().out
    assert "train count: 60, as published" in printed and "test count: 12, DIFFERS from the published 9,815" in printed
    assert "0% of the paper's 65" in printed


def test_jigsaw_says_what_to_download_and_joins_its_test_labels(capsys):
    assert main(["check", "jigsaw"]) == 2 and "kaggle.com/c/jigsaw-toxic" in capsys.readouterr().err
    dice, names = random.Random(0), "toxic,severe_toxic,obscene,threat,insult,identity_hate"
    rows = [f'a{n},"{sentence(dice)}, {n}",{n % 2},0,0,0,{n % 3 // 2},0\n' for n in range(30)]
    write("jigsaw/train.csv", f"id,comment_text,{names}\n" + "".join(rows))
    write("jigsaw/test.csv", "id,comment_text\nb1,one text\nb2,not scored\n0007,the last\n")
    write("jigsaw/test_labels.csv", f"id,{names}\n0007,0,0,0,0,0,0\nb2,-1,-1,-1,-1,-1,-1\nb1,1,0,0,1,0,0\n")
    task = load_task(recipe_of("jigsaw --validation_size 5").data, "required")
    assert task.splits["test"].labels == [["threat", "toxic"], []] and task.classes == names.split(",")
    assert task.reports[1].remarks() == ["jigsaw/test.csv: 1 rows left out, as test_labels.csv labels them -1"]


def test_sentiment140_reads_stanfords_headerless_files(hub, capsys):
    assert main(["check", "sentiment140", "--dataset_revision", "gone"]) == 2
    assert "trainingandtestdata.zip" in capsys.readouterr().err
    rows = [
        f'"{4 * (n % 2)}","{1000 + n}","Mon Apr 06 22:19:{n:02} PDT 2009","NO_QUERY","u{n}","café {n}"\n'
        for n in range(20)
    ]
    write("s.csv", "".join(rows).encode("latin-1"))
    assert main(["check", "sentiment140", "--train_file", "s.csv", "--encoding", "latin-1", "--rows"]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[1]) == {"text": ["café 1"], "label": 4.0}


def test_ontonotes_files_lose_the_new_testament_too():
    for document in ("nw/wsj/00/a", "pt/nt/40/b"):
        lines = [
            f"{document} 0 {n} {word} NN * - - - - {tag} -\n"
            for n, (word, tag) in enumerate([("Ada", "(PERSON)"), ("ran", "*")])
        ]
        write(
            f"train/{document}.gold_conll",
            f"#begin document ({document}); part 000\n" + "".join(lines) + "\n#end document\n",
        )
    task = load_task(recipe_of("conll2012 --train_file train --validation_size 0").data, "required")
    assert task.splits["train"].labels == [["B-PERSON", "O"]]


def articles(shard, count=400):
    dice = random.Random(shard)
    return [{"title": "t", "text": f"article{shard}x{n} {dice.randbytes(1000).hex()}"} for n in range(count)]


def corpus_of(command):
    task = load_data("pretrain_mlm", recipe_of(command))
    return [text for split in task.corpus for row in split.texts() for text in row]


def test_wikisub_matches_the_tasks_size_and_fetches_a_fraction_of_wikipedia(hub):
    shards = {f"20231101.en/train-{n}.parquet": parquet(articles(n), batch_size=20) for n in range(4)}
    hub.repos["wikimedia/wikipedia"] = shards
    write("t.jsonl", rows := topic_rows(1000))
    size, command = sum(len(row["text"]) for row in rows), "--train_file t.jsonl --validation_size 0 --arm wikisub"
    texts = corpus_of(command)
    assert size <= sum(map(len, texts)) < size + len(texts[0]) + 10 and len(set(texts)) == len(texts)
    assert {text[:8] for text in texts} == {f"article{n}" for n in range(4)}
    assert hub.bytes_sent < 0.4 * sum(map(len, shards.values()))
    hub.reset()
    assert corpus_of(command) == texts and not hub.requests
    with pytest.raises(InputError, match="cannot read hf://datasets/wikimedia.* pass --outside_file"):
        corpus_of(f"{command} --split_seed 1")


def test_bookwiki_keeps_prose_in_order_and_is_one_run_for_every_task(hub):
    lines = [f"sentence number {n} of a long book ." for n in range(200)]
    hub.repos["wikimedia/wikipedia"] = {"20231101.en/train-0.parquet": parquet(articles(0, 3))}
    hub.repos["bookcorpus/bookcorpus"] = {"bookcorpus.py": b""}
    books = parquet([{"text": line} for line in lines], batch_size=50)
    hub.repos["bookcorpus/bookcorpus@refs/convert/parquet"] = {"plain_text/train/0000.parquet": books}
    texts = corpus_of("--arm bookwiki")
    assert len(texts) == 7 and "\n".join(texts[3:]).splitlines() == lines
    run("pretrain_mlm", "--arm", "bookwiki")
    starts = [
        run("finetune", "--arm", "bookwiki", "--train_file", write(f"{n}.jsonl", topic_rows(30, n)), "--max_steps", 1)[
            "start"
        ]
        for n in range(2)
    ]
    assert starts[0] == starts[1] and "tiny-bookwiki-" in starts[0]
