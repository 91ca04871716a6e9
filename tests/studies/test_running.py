"""Run a small study for real."""

import csv
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from samples import SMALL, topic_rows, write

from selfpretrain.cli.main import main

pytestmark = pytest.mark.slow


def finished():
    """Return when each finished run wrote its result, by the run's name."""
    return {path.parent.name: path.stat().st_mtime_ns for path in Path("runs").glob("[pf]*/*/result.json")}


def test_a_study_survives_a_failure_and_an_interruption_and_repeats_nothing(capsys):
    tasks = {
        name: {"kind": "classification", "train_file": f"{name}.jsonl", "test_file": "test.jsonl"}
        for name in ("lost", "topics")
    }
    write("test.jsonl", [*topic_rows(30, seed=1), {"text": "", "label": "fruit"}])
    grids, pairs = [{"task": "sets", "arm": ["self", "random"]}], {"rows": "task", "columns": "arm"}
    tables = {"scores": pairs, "together": pairs | {"form": "ensembles"}}
    write("mine.yaml", json.dumps({"sets": list(tasks), "tasks": tasks, "grids": grids, "tables": tables, "seeds": 2}))
    write("topics.jsonl", topic_rows(200))
    command = ["study", "mine.yaml", *SMALL, "--learning_rates", "3e-3", "0", "--finetune.batch_size", "8"]
    command += ["--finetune.dropout", "0", "--finetune.eval_strategy", "no", "--finetune.num_train_epochs", "12"]
    command += ["--wired_heads", "false"]  # a toy this narrow learns slowly with them

    with subprocess.Popen([sys.executable, "-m", "selfpretrain", *command], stderr=subprocess.PIPE, text=True) as study:
        while len(finished()) < 3 and study.poll() is None:
            time.sleep(0.1)
        study.send_signal(signal.SIGTERM)
        assert "interrupted" in study.communicate()[1] and study.returncode == 1
    before = finished()
    assert 3 <= len(before) < 9

    status, stderr = main(command), capsys.readouterr().err
    assert status == 2 and "5 job(s) failed" in stderr
    assert "lost.jsonl: no such file" in stderr and "4 jobs were not tried" in stderr
    assert len(finished()) == 9 and before.items() < finished().items()
    assert len(list(Path("runs/pretrain").iterdir())) == 1

    Path("mine.yaml").unlink()
    assert main(["report", "mine"]) == 0 and "| lost | not run | not run |" in capsys.readouterr().out
    assert "Scores on topics leave out 1 unusable test row" in Path("runs/studies/mine/scores.tex").read_text()
    for table, count in (("scores", 2), ("together", 3)):
        with open(f"runs/studies/mine/{table}.csv") as file:
            rows = [row for row in csv.DictReader(file) if row["task"] == "topics"]
        assert len(rows) == count and all(float(row["ours"]) > 90 and row["status"] == "complete" for row in rows)


def test_later_seeds_run_only_with_the_hyperparameters_that_won():
    write("topics.jsonl", topic_rows(200))
    command = ["study", "table2", "--sets", "t", "--tasks.t.train_file", "topics.jsonl", "--tasks.t.test_size", "0.2"]
    command += [*SMALL, "--arm", "random", "--seeds", "2", "--search_seeds", "1", "--hidden_size", "64"]
    command += ["--learning_rates", "3e-3", "--epoch_counts", "0.05", "12", "--finetune.batch_size", "8"]
    assert main([*command, "--finetune.dropout", "0", "--finetune.eval_strategy", "no"]) == 0
    with open("runs/studies/table2/table2.csv") as file:
        row = next(csv.DictReader(file))
    assert (row["epochs"], row["runs"], row["status"]) == ("12.0", "2", "complete") and float(row["ours"]) > 90
    assert len(finished()) == 3
