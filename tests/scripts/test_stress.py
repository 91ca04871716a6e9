"""Killed parents, full disks, and commands that run at once."""

import contextlib
import logging
import os
import resource
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import annotation_samples
import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from samples import LEARN, SMALL, read_lines, run, topic_rows, write

import selfpretrain
from selfpretrain.cli.main import main
from selfpretrain.config.flags import split_words
from selfpretrain.errors import InputError, RunError
from selfpretrain.inference.writers import row_writer
from selfpretrain.outputs import Outputs
from selfpretrain.storage import write_atomically

pytestmark = pytest.mark.slow

QUICK = split_words(SMALL)[1] | {"learning_rates": 3e-3, "num_train_epochs": 1, "extra_seeds": 0, "student_rows": 0}
PARENT = """
from selfpretrain.training.runs.worker import Worker

with Worker(scripts=".") as worker:
    worker.run("finetune")
"""
ENDLESS = """
import time
from pathlib import Path

from filelock import FileLock

def main(argv):
    with FileLock("lock"):
        Path("started").touch()
        time.sleep(600)
"""


@contextlib.contextmanager
def room_for(size):
    """Files cannot grow past this size, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_worker_whose_parent_is_killed_lets_go_of_its_lock():
    write("run_finetune.py", ENDLESS)
    parent = subprocess.Popen([sys.executable, "-c", PARENT])
    while not Path("started").exists():
        assert parent.poll() is None
        time.sleep(0.05)
    parent.kill()
    parent.wait()
    with FileLock("lock").acquire(timeout=60) as lock:
        assert lock.is_locked


def test_sigterm_stops_fit_as_ctrl_c_does(in_this_process, monkeypatch, capsys):
    monkeypatch.setattr("selfpretrain.automl.scripts.Scripts.run", lambda *_, **__: os.kill(os.getpid(), 15))
    assert main(["fit", write("a.jsonl", topic_rows(60)), *SMALL, "--output_dir", "out"]) == 1
    assert "Run the same command to resume" in capsys.readouterr().err


def test_two_writers_of_one_file_leave_one_whole_result():
    writer = partial(row_writer, Outputs("predict"), "out.jsonl", [], True)
    with writer() as first, writer() as second:
        for number in range(3000):
            first({"first": number})
            second({"second": number})
    assert read_lines("out.jsonl") == [{"first": number} for number in range(3000)]


def test_a_fit_on_a_dataframe_under_stress(in_this_process, capsys):
    frame = pd.DataFrame(topic_rows(60))
    summary = selfpretrain.fit(frame, output_dir="out", **QUICK)
    shutil.rmtree("cache")
    assert selfpretrain.fit("out/recipe.yaml", output_dir="out")["best"] == summary["best"]
    for texts in (("a plum", "zinc"), pd.Series(["a plum", "zinc"]), np.array(["a plum", "zinc"])):
        assert selfpretrain.predict("out", texts)["prediction"].tolist() == ["fruit", "metal"]

    name = write("new.jsonl", topic_rows(500))
    Path("folder.csv").mkdir()
    assert main(["predict", "out", name, "--output", "folder.csv"]) == 2 and "is a folder" in capsys.readouterr().err
    assert main(["predict", "out", name, "--output", "old.csv"]) == 0

    before = set(Path().rglob("*"))
    with room_for(2000):
        with pytest.raises(RunError, match="Cannot write old.csv"):
            selfpretrain.predict("out", name, output="old.csv")
        with pytest.raises(RunError, match="Cannot write out/report.html"):
            write_atomically(Path("out/report.html"), "x" * 9000)
        with pytest.raises(RunError, match="Cannot write .*cache.*SELFPRETRAIN_CACHE"):
            selfpretrain.fit(name)
    assert len(pd.read_csv("old.csv")) == 500 and "</html>" in Path("out/report.html").read_text()
    assert not [path for path in set(Path().rglob("*")) - before if "partial" in path.name]


def test_a_cache_that_cannot_be_made_is_named(monkeypatch, capsys):
    monkeypatch.setenv("SELFPRETRAIN_CACHE", write("a.jsonl", topic_rows(60)))
    assert main(["fit", "a.jsonl"]) == 2 and "SELFPRETRAIN_CACHE" in capsys.readouterr().err


def test_a_script_that_only_predicts_reads_as_the_run_did():
    rows = [{"text": "iron zinc", "body": {"words": row["text"] * 3}, "label": row["label"]} for row in topic_rows(60)]
    flags = ["--text_column_names", "body.words", "--max_seq_length", 12, "--num_train_epochs", 3]
    run("finetune", "--train_file", write("a.jsonl", rows), *LEARN, *flags, "--output_dir", "run")
    run("finetune", "--model_name_or_path", "run", "--do_predict", "--test_file", "a.jsonl", "--output_dir", "again")
    found = [row["probability"] for row in read_lines("again/test_predictions.jsonl")]
    assert found == pytest.approx(selfpretrain.predict("run", "a.jsonl")["probability"].tolist(), abs=1e-5)


def test_equal_numbers_are_refused():
    name = write("a.jsonl", [row | {"label": 2.5} for row in topic_rows(30)])
    with pytest.raises(InputError, match="a.jsonl: all its training rows have the same label"):
        run("finetune", "--train_file", name, *LEARN)


def test_fit_learns_from_an_export_and_its_model_reviews_it(in_this_process, caplog):
    logging.getLogger("selfpretrain").addHandler(caplog.handler)
    rows = [(row["text"], [row["label"]] if place < 80 else None) for place, row in enumerate(topic_rows(100))]
    summary = selfpretrain.fit(name := annotation_samples.label_studio(rows), output_dir="out", **QUICK)
    assert summary["best"]["score"] > 0.8 and len(selfpretrain.predict("out", name)) == 100
    assert "20 rows with no label are text for pretraining" in caplog.text
    assert main(["review", "out", name, "--output", "review.csv"]) == 0
    assert pd.read_csv("review.csv")["reason"].isin(["label_next", "possible_new_class"]).sum() == 20
