"""A finished pretraining goes on when given more steps, and a checkpoint is finetuned as its script exports it."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from samples import ask_to_stop, at_step, data_flags, largest_gap, run, stored, write

from selfpretrain.config.layers import SHIPPED
from selfpretrain.errors import InputError, RunError

pytestmark = pytest.mark.slow


def logged(result, name):
    return [entry[name] for entry in result["history"] if "loss" in entry]


@pytest.mark.parametrize("script", ["pretrain_mlm", "pretrain_electra"])
def test_more_steps_go_on_from_the_last_one_and_the_recipe_repeats_both_parts(script):
    flags = [*data_flags(script, 100), "--logging_steps", 1, "--warmup_steps", 2, "--output_dir", "out"]
    first = run(script, *flags, "--max_steps", 6)
    with at_step(9, ask_to_stop), pytest.raises(RunError):
        run(script, *flags, "--max_steps", 14, "--save_steps", 1)
    with at_step(9, lambda _: pytest.fail("a step was made twice")):
        longer = run(script, *flags, "--max_steps", 14, "--save_steps", 1)

    assert longer["steps"] == 14 and logged(longer, "loss")[:6] == logged(first, "loss")
    rates = logged(longer, "learning_rate")
    assert rates[8] == rates[2] == max(rates) and rates[13] == pytest.approx(rates[8] / 6)
    moments = torch.load("out/checkpoint-14/optimizer.pt")["state"].values()
    assert max(int(state.get("step", 0)) for state in moments) == 14
    assert stored("out/checkpoint-6/result.json") == first  # the shorter run's model is still there

    run(script, "out/recipe.yaml", "--max_steps", 14, "--extended_at", 6, "--output_dir", "repeated")
    assert largest_gap("out", "repeated") == 0


def test_a_runs_recipe_extends_it_in_a_new_folder_but_the_plain_command_starts_afresh():
    flags = data_flags("pretrain_mlm", 100)
    first = run("pretrain_mlm", *flags, "--link", "short")
    with at_step(6, lambda _: pytest.fail("a step was made twice")):
        run("pretrain_mlm", "short/recipe.yaml", "--max_steps", 10, "--link", "extended")
    run("pretrain_mlm", *flags, "--max_steps", 10, "--link", "fresh")
    assert stored("short/result.json") == first and largest_gap("extended", "fresh") > 0
    tuned = run("finetune", "extended/recipe.yaml", "--pretrain.max_steps", 10, "--max_steps", 1)
    assert Path(tuned["start"]).resolve() == Path("extended").resolve()


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("--save_strategy no", "--max_steps 9", "has no checkpoint-6"),
        ("", "--max_steps 9 --mask_rate 0.2", "holds another run"),
        ("", "--max_steps 9 --push_to_hub", "a name of its own"),
        ("", "--max_steps 3", "holds another run"),
    ],
)
def test_a_run_that_cannot_be_extended_is_left_as_it_is(first, second, message):
    flags = [*data_flags("pretrain_mlm", 100), "--output_dir", "out"]
    result = run("pretrain_mlm", *flags, *first.split())
    with pytest.raises(InputError, match=message):
        run("pretrain_mlm", *flags, *second.split())
    assert stored("out/result.json") == result


def test_a_checkpoint_is_finetuned_through_an_edited_scripts_export():
    code = (SHIPPED / "run_pretrain_mlm.py").read_text()
    doubled = "state_dict={name: 2 * weight for name, weight in weights.items()}"
    script = write("mine/run_pretrain_mlm.py", code.replace("state_dict=weights", doubled))
    run(script, *data_flags("pretrain_mlm", 100), "--save_steps", 3, "--output_dir", "out")
    frozen = ["--learning_rate", 0, "--max_steps", 1, "--output_dir", "tuned"]
    run("finetune", *data_flags("finetune", 100), "--model_name_or_path", "out/checkpoint-3", *frozen)
    name = "electra.encoder.layer.0.output.dense.weight"
    assert load_file("tuned/model.safetensors")[name].equal(2 * load_file("out/checkpoint-3/model.safetensors")[name])
    assert stored("tuned/run.json")["outside_weights"] == []


def test_a_refused_extension_deletes_nothing_and_a_run_that_is_named_by_its_hash_stays():
    flags = data_flags("pretrain_mlm", 100)
    run("pretrain_mlm", *flags, "--link", "short")
    with pytest.raises(InputError, match="must stay as it is"):
        run("pretrain_mlm", *flags, "--max_steps", 9, "--output_dir", "short")
    Path("short/checkpoint-6/optimizer.pt").unlink()
    with pytest.raises(InputError, match="cannot be extended"):
        run("pretrain_mlm", *flags, "--max_steps", 9, "--output_dir", "short")
    assert Path("short/checkpoint-6/model.safetensors").is_file() and stored("short/result.json")["steps"] == 6
