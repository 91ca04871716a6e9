"""A run does what its flags say, and says what it did."""

import pytest
from safetensors.torch import load_file
from samples import at_step, data_flags, largest_gap, quick_fit, run, send, topic_rows, write

from selfpretrain.config.merge import load_recipe
from selfpretrain.errors import InputError, RunError


@pytest.mark.parametrize("script", ["pretrain_mlm", "pretrain_electra"])
def test_do_eval_only_scores_a_checkpoint(script):
    flags = data_flags(script, 100)
    trained = run(script, *flags, "--output_dir", "first")
    scored = run(script, *flags, "--model_name_or_path", "first", "--do_eval", "--output_dir", "scored")
    assert scored["steps"] == 0 and largest_gap("first", "scored") == 0
    assert scored["metrics"]["validation"]["loss"] == pytest.approx(trained["metrics"]["validation"]["loss"], rel=0.1)


def test_electra_starts_from_both_networks_of_its_own_checkpoint():
    flags = data_flags("pretrain_electra", 100)
    with at_step(3, send(15)), pytest.raises(RunError):
        run("pretrain_electra", *flags, "--output_dir", "first")
    run(
        "pretrain_electra",
        *flags,
        "--model_name_or_path",
        "first/checkpoint-3",
        "--learning_rate",
        0,
        "--output_dir",
        "on",
    )
    before, name = load_file("first/checkpoint-3/model.safetensors"), "electra.encoder.layer.0.output.dense.weight"
    assert load_file("on/generator/model.safetensors")[name].equal(before[f"generator.{name}"])
    assert load_file("on/model.safetensors")[name].equal(before[name])


def test_a_tracker_gets_the_recipe_and_a_missing_one_stops_a_fit_at_its_start():
    logged = {}
    with at_step(1, lambda trainer: logged.update(trainer.args.to_dict())):
        run("pretrain_mlm", *data_flags("pretrain_mlm", 40), "--optim", "muon", "--mask_rate", 0.2)
    assert {"optim": "muon", "mask_rate": 0.2, "encoder.hidden_size": 32}.items() <= logged.items()
    with pytest.raises(InputError, match="report_to: comet_ml is not installed"):
        quick_fit(write("t.jsonl", topic_rows(60)), "--report_to", "comet_ml")


@pytest.mark.parametrize("model", ["electra-small", "roberta-base"])
def test_the_name_on_the_hub_follows_the_model(model):
    assert load_recipe("qqp", {"model": model}, "pretrain").pretrain.trainer_settings.hub_model_id == f"{model}-qqp"
