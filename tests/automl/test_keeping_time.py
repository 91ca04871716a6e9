"""Real fits on a clock that only the optimizers' steps move."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from samples import SMALL, stored, topic_rows, write
from torch.optim.optimizer import register_optimizer_step_post_hook

import selfpretrain
from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.scripts import Scripts
from selfpretrain.cli.main import main
from selfpretrain.config.flags import split_words
from selfpretrain.config.scripts import load_script
from selfpretrain.inference.fits.member import Member
from selfpretrain.models.devices import Speed
from selfpretrain.training.runs.worker import TIME_LIMIT

pytestmark = pytest.mark.slow

BUDGET, STEP_SECONDS, TOKENS_A_STEP = 300, 1, 400
SETTINGS = {key: value for key, value in split_words(SMALL)[1].items() if key != "pretrain.max_steps"}


@pytest.fixture
def clock(monkeypatch, in_this_process):
    clock = SimpleNamespace(now=0.0, step_seconds=STEP_SECONDS)
    clock.time = clock.monotonic = lambda: clock.now
    for module in ("automl.deadline", "automl.scripts", "training.clock"):
        monkeypatch.setattr(f"selfpretrain.{module}.time", clock)
    speed = 6e6 * TOKENS_A_STEP / STEP_SECONDS
    monkeypatch.setattr("selfpretrain.automl.planning.measuring.measured_speed", lambda *_: Speed(10 * speed, speed))
    monkeypatch.setattr("selfpretrain.automl.planning.measuring.counting_speed", lambda: 1e5)

    def run(_, script, *argv, limit=None):
        monkeypatch.setenv(TIME_LIMIT, json.dumps(limit))
        return load_script(script)(list(map(str, argv)))

    def tick(*_):
        clock.now += clock.step_seconds

    monkeypatch.setattr("selfpretrain.training.runs.worker.Worker.run", run)
    with register_optimizer_step_post_hook(tick):
        yield clock


@pytest.mark.parametrize("slowness", [1, 2])
def test_a_fit_ends_on_time_even_on_a_device_half_as_fast_as_it_measured(clock, slowness):
    clock.step_seconds *= slowness
    summary = selfpretrain.fit(write("a.jsonl", topic_rows(600)), budget=f"{BUDGET}s", output_dir="out", **SETTINGS)
    assert 0.8 * BUDGET <= summary["fit_seconds"] == clock.now <= 1.05 * BUDGET
    assert sum(step["seconds"] for step in summary["steps"]) == clock.now
    steps = [stored(f"out/{summary['arms'][arm]['run']}/result.json")["steps"] for arm in ("self", "random")]
    assert steps[0] == steps[1] > 5


def test_the_plan_trains_nothing_and_a_longer_test_file_does_not_change_it(clock, capsys):
    train = write("a.jsonl", topic_rows(300))
    tests = [write(f"{rows}.jsonl", topic_rows(rows, seed=1)) for rows in (100, 1000)]
    short, long = (selfpretrain.fit(train, test_file=test, plan=True, output_dir="out")["steps"] for test in tests)
    assert short == long and sum(step["seconds"] for step in short) == pytest.approx(600)
    assert main(["fit", train, "--plan", "--output_dir", "out"]) == 0
    assert "pretrain" in capsys.readouterr().out and not Path("out").exists()


@pytest.mark.parametrize(
    ("seconds", "are_constant", "tried"), [(100, False, 2), (15, False, 1), (15, True, 1), (100, True, 3)]
)
def test_an_arm_that_is_out_of_time_tries_no_further_learning_rate(clock, seconds, are_constant, tried):
    results = {}

    class TenSecondRuns(Scripts):
        def result(self, name):
            return results.get(name, {})

        def finetune(self, name, changes, deadline):
            clock.now += 10
            results[name] = {"history": [], "warnings": [], "constant_on_validation": are_constant}
            return Member(Path(name), "network", 10, tried={"": changes["learning_rate"]})

    scripts = TenSecondRuns(None, Path(), Path("recipe.yaml"), "finetune", {}, print)
    runs = scripts.tune("self", {}, [2e-3, 4e-3], Deadline(seconds))
    assert len(runs) == len(runs[0].tried) == tried and runs[0].validation == max(run.validation for run in runs)
