import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from samples import LEARN, largest_gap, run, topic_rows, write

from selfpretrain.config.scripts import load_script
from selfpretrain.errors import InputError, RunError
from selfpretrain.training import clock
from selfpretrain.training.runs.worker import TIME_LIMIT
from selfpretrain.training.trainer import RunTrainer

pytestmark = pytest.mark.slow

FLAGS = ["--train_file", "a.jsonl", *LEARN, "--max_steps", 400, "--logging_steps", 1, "--eval_strategy", "no"]


@pytest.fixture
def watch(monkeypatch):
    """A step takes one second of made-up time, and from step 30 on, three."""
    watch, step = SimpleNamespace(now=0.0, stop_at=None), RunTrainer.training_step

    def timed_step(self, *args):
        watch.now += 1 if self.state.global_step < 30 else 3
        if self.state.global_step == watch.stop_at:
            self.checkpoint_callback.stop_request.since = 1
        return step(self, *args)

    write("a.jsonl", topic_rows(60))
    monkeypatch.setattr(RunTrainer, "training_step", timed_step)
    monkeypatch.setattr(clock, "time", SimpleNamespace(time=lambda: watch.now))
    monkeypatch.setenv(TIME_LIMIT, json.dumps([180]))
    return watch


@pytest.mark.parametrize("stop_at", [None, 45])
def test_a_run_ends_on_time_when_the_machine_slows_and_its_recipe_repeats_it(watch, monkeypatch, stop_at):
    watch.stop_at = stop_at
    if stop_at:
        with pytest.raises(RunError, match="Stopped"):
            run("finetune", *FLAGS, "--output_dir", "timed")
        watch.stop_at = None
    result = run("finetune", *FLAGS, "--output_dir", "timed")
    assert watch.now == pytest.approx(180, rel=0.1) and len(result["revised_ends"]) > 2
    rates = [entry["learning_rate"] for entry in result["history"] if "learning_rate" in entry]
    assert max(rates) == pytest.approx(3e-3, rel=0.05) and rates[-1] < 3e-4

    monkeypatch.delenv(TIME_LIMIT)
    assert load_script("finetune")(["timed/recipe.yaml", "--output_dir", "again"])["steps"] == result["steps"]
    assert largest_gap("timed", "again") == 0
    longer = load_script("finetune")(["timed/recipe.yaml", "--max_steps", "100", "--output_dir", "longer"])
    assert longer["steps"] == 100 > result["steps"]
    assert Path("timed/run.json").read_text().count("revised_ends") == 1


def test_ends_must_follow_their_steps():
    write("a.jsonl", topic_rows(60))
    with pytest.raises(InputError, match="revised_ends"):
        run("finetune", *FLAGS, "--revised_ends", 20, 10)
