"""Progress is a bar on a terminal, and an occasional line in a log."""

import os
import re
import subprocess
import sys

from samples import data_flags, run, topic_rows, write

from selfpretrain.cli.main import main


def train():
    flags = ["--max_steps", 3, "--finetune.disable_tqdm", "false", "--output_dir", "model"]
    run("finetune", *data_flags("finetune", 40), *flags)


def test_quick_work_leaves_no_trace_in_a_log(capsys):
    train()
    assert main(["predict", "model", write("new.jsonl", topic_rows(1100)), "--output", "out.csv"]) == 0
    assert not re.search(r"\r|%\||Training: ", capsys.readouterr().err)


def test_slow_work_leaves_whole_lines_in_a_log(capsys, monkeypatch):
    monkeypatch.setattr("selfpretrain.progress.SECONDS_BETWEEN_LINES", 1e-9)
    train()
    assert main(["review", "model", "finetune.jsonl", "--output", "out.csv"]) == 0
    stderr = capsys.readouterr().err
    assert "\nTraining: 2 of 3 steps [" in stderr and "\nCross-validating: 4 of 5 folds [" in stderr
    assert not re.search(r"\r|%\||\x1b", stderr)


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    train()
    assert "\rTraining: 100%|" in capsys.readouterr().err


USE_LIBRARY_BARS = """
from huggingface_hub.utils import tqdm as imported_before
from selfpretrain.errors import exit_status

def command():
    from datasets.utils import tqdm as imported_after

    for bar in (imported_before, imported_after):
        print(sum(bar(range(4))))

exit_status(command)
"""


def test_the_bars_of_libraries_stay_out_of_a_log():
    environment = {name: value for name, value in os.environ.items() if "PROGRESS_BARS" not in name}
    done = subprocess.run([sys.executable, "-c", USE_LIBRARY_BARS], env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("6\n6\n", "")
