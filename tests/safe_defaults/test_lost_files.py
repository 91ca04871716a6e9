"""No command changes a file that it did not write."""

import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from look_alikes import encoder
from release_jobs import STUDY_FILE
from samples import LEARN, SMALL, TOPICS, quick_fit, run, topic_rows, write

import selfpretrain
from selfpretrain.cli.main import main

pytestmark = pytest.mark.slow

COMMANDS = {
    "predict": (["predict", "m", "in.jsonl", "--output", "app/out.jsonl"], ["out.jsonl"]),
    "review": (["review", "m", "in.jsonl", "--output", "app/out.jsonl"], ["out.jsonl"]),
    "embed": (["embed", "m", "in.jsonl", "--output", "app/out.npy"], ["out.npy"]),
    "evaluate": (["evaluate", "m", "in.jsonl", "--output_dir", "app"], ["result.json", "report.html"]),
}
NAMES = ["out.jsonl", "out.npy", "result.json", "report.html", "notes.txt"]


@pytest.fixture
def model():
    encoder("m", "AutoModelForSequenceClassification", labels=list(TOPICS))
    write("in.jsonl", topic_rows(6))


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def interrupt(*_, **__):
    raise KeyboardInterrupt


@given(st.lists(st.sampled_from([*COMMANDS, *NAMES]), min_size=2, max_size=4))
@example(["review", "out.jsonl", "review"])
@example(["review", "predict", "review"])
@example(["report.html", "evaluate"])
def test_a_command_replaces_only_what_it_wrote_and_nobody_changed(model, steps):
    """A step is a command, or the name of a file that the user saves."""
    shutil.rmtree("app", ignore_errors=True)
    Path("app").mkdir()
    writers = {}
    for number, step in enumerate(steps):
        if step in NAMES:
            writers[Path(write(f"app/{step}", f"mine {number}")).name] = "the user"
            continue
        (words, names), before = COMMANDS[step], contents("app")
        is_free = all(writers.get(name, step) == step for name in names)
        assert main(words) == (0 if is_free else 2)
        writers |= dict.fromkeys(names * is_free, step)
        after = contents("app")
        assert after.keys() == writers.keys()
        assert all(after[name] == before[name] for name in before if writers[name] != step or not is_free)


def test_export_names_the_users_file_and_goes_ahead_only_with_overwrite(model, capsys):
    write("app/tokenizer.json", "mine")
    assert main(["export", "m", "--output_dir", "app"]) == 2 and "app/tokenizer.json" in capsys.readouterr().err
    assert contents("app") == {"tokenizer.json": b"mine"}
    assert main(["export", "m", "--output_dir", "app", "--overwrite"]) == 0
    assert "vocab" in json.loads(Path("app/tokenizer.json").read_text())["model"]


@pytest.mark.parametrize("command", ["predict", "review"])
def test_an_input_is_never_replaced_by_any_spelling_or_link(model, command, capsys):
    before = Path("in.jsonl").read_bytes()
    Path("soft.jsonl").symlink_to("in.jsonl")
    os.link("in.jsonl", "hard.jsonl")
    for output in ("nodir/../in.jsonl", "soft.jsonl", "hard.jsonl"):
        assert main([command, "m", "in.jsonl", "--output", output, "--overwrite"]) == 2
        assert "is an input" in capsys.readouterr().err and Path(output).resolve().read_bytes() == before


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_an_export_called_result_json_survives_its_evaluation(model, flags, capsys):
    content = json.dumps(topic_rows(6))
    assert main(["evaluate", "m", write("ls/result.json", content), "--output_dir", "ls", *flags]) == 2
    assert contents("ls") == {"result.json": content.encode()} and "is an input" in capsys.readouterr().err


def test_python_replaces_its_own_output_and_takes_overwrite(model):
    with pytest.raises(selfpretrain.InputError, match="mine.csv exists"):
        selfpretrain.predict("m", "in.jsonl", output=write("mine.csv", "mine"))
    for options in ({"overwrite": True}, {}):
        selfpretrain.predict("m", "in.jsonl", output="mine.csv", **options)
        assert len(Path("mine.csv").read_text().splitlines()) == 7


@pytest.mark.parametrize("name", ["student/thesis.txt", "seed-43/notes.txt"])
def test_a_fit_takes_no_folder_in_which_it_would_replace_something(in_this_process, name):
    write(f"out/{name}", "mine")
    with pytest.raises(selfpretrain.InputError, match=f"already holds {Path(name).parent}"):
        quick_fit(write("a.jsonl", topic_rows(60)))


@pytest.mark.parametrize("name", ["tokenizer.json", "model.safetensors", "validation_predictions.jsonl"])
def test_a_run_takes_no_folder_in_which_it_would_replace_something(name):
    write(f"out/{name}", "mine")
    with pytest.raises(selfpretrain.InputError, match=f"already holds {name}"):
        run("finetune", "--train_file", write("a.jsonl", topic_rows(30)), *LEARN, "--output_dir", "out")


def test_a_study_leaves_the_users_report_and_an_edited_array_alone(capsys):
    for name in ("finetune.jsonl", "finetune-test.jsonl"):
        write(name, topic_rows(30))
    study = [write("mine.yaml", json.dumps(STUDY_FILE)), "--model", "tiny"]
    write("paper/report.md", "mine")
    assert main(["report", *study, "--output_dir", "paper"]) == 2 and contents("paper") == {"report.md": b"mine"}

    plan = ["study", *study, "--plan", "--output_dir", "plan"]
    assert main(plan) == main(plan) == 0
    write("plan/pretrain.sbatch", "#SBATCH --partition=mine")
    assert main(plan) == 2 and "pretrain.sbatch" in capsys.readouterr().err
    assert Path("plan/pretrain.sbatch").read_text() == "#SBATCH --partition=mine"


def test_a_stopped_fit_still_predicts_until_a_new_one_in_its_folder_has_a_model(in_this_process, monkeypatch):
    words = ["fit", write("a.jsonl", topic_rows(100)), *SMALL, "--output_dir", "out"]
    monkeypatch.setattr("selfpretrain.training.runs.worker.Worker.run", interrupt)
    assert main(words) == 1
    monkeypatch.setattr("sklearn.svm.LinearSVC.fit", interrupt)
    assert main([*words, "--budget", "20m"]) == 1
    assert selfpretrain.predict("out", ["iron and zinc", "a plum"])["prediction"].tolist() == ["metal", "fruit"]
