"""A first trial of a few steps: the layer decay that it gets, and what a run says when it learns nothing."""

import json
import random
from pathlib import Path

import pytest
import yaml
from samples import LEARN, MAKERS, data_flags, largest_gap, run, topic_rows, write

pytestmark = pytest.mark.slow

TWO_STEPS = ["--max_steps", 2, "--warmup_steps", 0]
DATA = ["--train_file", "t.jsonl", *TWO_STEPS]


@pytest.fixture(autouse=True)
def topics(isolated):
    write("t.jsonl", topic_rows(40))


def identity(folder):
    return json.loads(Path(folder, "run.json").read_text())["identity"]


def gets_decay(decay, script, *flags):
    """Whether the defaults train exactly as this decay does, and not as one a little off."""
    folders = [f"{len(list(Path().iterdir()))}-{name}" for name in ("default", "same", "other")]
    for folder, own in zip(folders, ([], ["--layer_decay", decay], ["--layer_decay", decay - 0.05]), strict=True):
        run(script, *flags, *own, "--output_dir", folder)
    return largest_gap(folders[0], folders[1]) == 0 < largest_gap(folders[0], folders[2])


@pytest.mark.parametrize("script", [*MAKERS, "multitask"])
def test_no_script_freezes_a_barely_trained_checkpoint(script):
    run("pretrain_electra" if script == "finetune" else "pretrain_mlm", *DATA, "--output_dir", "start")
    assert gets_decay(1, script, *data_flags(script, 16), *TWO_STEPS, "--model_name_or_path", "start")


def test_the_decay_grows_with_the_steps_of_pretraining():
    run("pretrain_mlm", *DATA, "--max_steps", 8, "--save_steps", 4, "--output_dir", "start")
    run("pretrain_mlm", *DATA, "--model_name_or_path", "start", "--output_dir", "continued")
    write("ramp.yaml", "finetune:\n  layer_decay_steps: 8\n")
    for start, decay in (("start/checkpoint-4", 0.88), ("start", 0.6), ("continued", 0.6)):
        assert gets_decay(decay, "finetune", "ramp.yaml", *DATA, "--model_name_or_path", start)
    assert gets_decay(1, "finetune", *DATA, "--arm", "random")


def test_a_hub_copy_of_a_short_run_is_eased_too(hub):
    run("pretrain_mlm", *DATA, "--push_to_hub", "--hub_model_id", "user/short")
    assert gets_decay(1, "finetune", *DATA, "--model_name_or_path", "user/short")


def test_a_recipe_or_a_run_stored_without_the_easing_keeps_the_full_decay():
    run("pretrain_mlm", *DATA, "--output_dir", "start")
    flags = [*DATA, "--model_name_or_path", "start"]
    result = run("finetune", *flags, "--layer_decay_steps", "null", "--output_dir", "old")
    assert run("finetune", *flags, "--output_dir", "old") == result
    assert "layer_decay_steps" not in yaml.safe_load(Path("old/recipe.yaml").read_text())["finetune"]
    assert gets_decay(0.6, "finetune", "old/recipe.yaml")

    run("finetune", *flags, "--output_dir", "new")
    run("finetune", "new/recipe.yaml", "--output_dir", "again")
    assert identity("again") == identity("new") != identity("old") and largest_gap("new", "again") == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--max_steps 5", "only 5 steps"),
        ("--max_steps 100 --learning_rate 1e-7", "learning_rate of 5e-07"),
        ("--max_steps 100 --learning_rate 1e-7 --model_name_or_path start --layer_decay 0.5", "--layer_decay 1"),
        ("--max_steps 300 --max_train_samples 24 --max_eval_samples 300 --logging_steps 10", "by heart"),
    ],
)
def test_a_score_near_chance_comes_with_its_likely_cause(flags, cause):
    run("pretrain_mlm", *DATA, "--output_dir", "start")
    dice = random.Random(0)
    write("noise.jsonl", [row | {"label": dice.choice("abc")} for row in topic_rows(600)])
    data = "--train_file noise.jsonl --validation_size 300 --eval_strategy no --batch_size 8".split()
    [warning] = run("finetune", *LEARN, *data, *flags.split())["warnings"]
    assert cause in warning and ("than chance" in warning or "same answer" in warning)
