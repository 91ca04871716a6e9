import dataclasses

import pytest
import yaml
from samples import write
from transformers import ElectraForPreTraining

from run_pretrain_electra import new_pair
from selfpretrain.cli.main import main
from selfpretrain.config.flags import split_words
from selfpretrain.config.identity import result_settings
from selfpretrain.config.keys import own_keys, trainer_keys
from selfpretrain.config.layers import RECIPES
from selfpretrain.config.schema import SECTIONS, TrainerSettings
from selfpretrain.data.store import READING_KEYS
from selfpretrain.errors import InputError
from selfpretrain.models.config_facts import longest_input
from selfpretrain.models.loading import new_config
from selfpretrain.tasks import KINDS
from selfpretrain.training.example_flags import recipe_from_command
from selfpretrain.training.runs.arguments import training_arguments
from selfpretrain.training.runs.lifecycle import READ_BY_SCRIPTS

PART_FOLDERS = ("models", "tasks", "arms")
SHIPPED = [path for path in sorted(RECIPES.rglob("*.yaml")) if path.parent.name not in ("launch", "studies")]
SHIPPED.remove(RECIPES / "fit.yaml")  # a table of members
SHIPPED.remove(RECIPES / "encoders.yaml")  # and one of published models


def load(command, script="pretrain_mlm"):
    return recipe_from_command(command.split(), script)


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_shipped_recipe_loads_and_survives_being_written_out(path, tmp_path):
    recipe = load(f"--{path.parent.name[:-1]} {path.stem}" if path.parent.name in PART_FOLDERS else str(path))
    again = load(write("merged.yaml", recipe.to_yaml()))
    assert again.to_yaml() == recipe.to_yaml()
    for stage in (again.pretrain, again.finetune):
        assert 0 < training_arguments(stage, tmp_path).learning_rate < 0.1


class Sized:
    pad_token_id, bos_token_id, eos_token_id = 1, 0, 2

    def __len__(self):
        return 30522


def test_the_papers_models_have_their_published_sizes():
    recipe = load("recipes/self/agnews.yaml")
    config = new_config(recipe.encoder, Sized())
    assert ElectraForPreTraining(config).num_parameters() == 13_549_057
    assert new_pair(recipe.pretrain, config).num_parameters() == 14_196_219
    assert longest_input(new_config(load("--model roberta-base").encoder, Sized())) == 512


def test_layers_merge_in_order_and_values_get_their_types():
    stage = "pretrain: {learning_rate: 1e-3, max_steps: 1e6, seed: 7, push_to_hub: no}"
    write("r.yaml", f"model: electra-small\ntask: qqp\n{stage}\ndata:\n  labels: [no, 01]\n")
    recipe = load("--local_rank=0 r.yaml --seed 42 --model roberta-base --finetune.batch_size=8 --max_train_samples 5")
    given = recipe.pretrain.trainer
    assert (given["learning_rate"], given["max_steps"], given["push_to_hub"], given["seed"]) == (
        1e-3,
        1_000_000,
        False,
        42,
    )
    assert isinstance(given["max_steps"], int) and recipe.data.labels == ["no", "01"]
    assert (recipe.encoder.hidden_size, recipe.pretrain.batch_size) == (768, 512)
    assert (recipe.finetune.batch_size, recipe.finetune.max_train_samples) == (8, 5)


def test_a_file_replaces_the_hub_set_and_epochs_replace_steps():
    recipe = load("qqp --train_file a.csv b.csv --arm tapt")
    assert (recipe.data.dataset_name, recipe.data.train_file) == (None, ["a.csv", "b.csv"])
    assert "max_steps" not in recipe.pretrain.trainer and recipe.pretrain.trainer["num_train_epochs"] == 100


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "finetune:\n  seed: 1\n  learning_rat: 1",
            r"r.yaml, line 3: unknown key learning_rat. Did you mean learning_rate",
        ),
        ("pretrain:\n  warmup_ratio: 0.1", "line 2: .* warmup_steps"),
        ("pretrain:\n  max_steps: 1.5", "max_steps must be a whole number"),
        ("pretrain:\n  learning_rate: nan", "learning_rate must be a number"),
        ("pretrain:\n  mask_rate: 0.95", "mask_rate must be between 0.01 and 0.9"),
        ("pretrain:\n  optim: adam", "optim must be one of .*muon"),
        ("pretrain:\n  batch_size: 0", "batch_size must be at least 1"),
        ("data:\n  batch_size: 8", "It belongs under pretrain"),
        ("learning_rate: 1", "It belongs under pretrain or finetune"),
        ("model: tiny\nmodel: tiny", "line 2: model is given twice"),
        ("model: electra-smal", "Did you mean electra-small"),
        ("model: [tiny", "not valid YAML"),
    ],
)
def test_a_bad_recipe_is_refused_by_line_and_key(text, message):
    with pytest.raises(InputError, match=message):
        load(write("r.yaml", text))


def test_only_settings_that_affect_the_result_identify_a_run():
    def settings(flags):
        return result_settings(load(f"qqp {flags}"), "pretrain")

    assert settings("") == settings("--dataloader_num_workers 2 --logging_steps 1 --push_to_hub --finetune.seed 1")
    assert settings("") != settings("--seed 1")


def test_show_prints_yaml_alone_and_no_token(capsys):
    assert main(["show", "qqp", "--hub_token", "hf_secret"]) == 0
    printed = capsys.readouterr().out
    assert yaml.safe_load(printed)["pretrain"]["batch_size"] == 128 and "hf_secret" not in printed


def test_copied_parts_take_over_and_edits_are_not_overwritten(tmp_path, capsys):
    assert main(["copy", "."]) == 0 and (tmp_path / "run_finetune.py").is_file()
    part = tmp_path / "recipes/models/tiny.yaml"
    part.write_text(part.read_text().replace("num_hidden_layers: 2", "num_hidden_layers: 8"))
    assert load("--model tiny").encoder.num_hidden_layers == 8
    assert main(["copy", "."]) == 2 and "tiny.yaml exists" in capsys.readouterr().err


def test_copied_defaults_count_and_change_no_hash_until_they_are_edited(tmp_path):
    shipped = load("--model tiny")
    write("defaults.yaml", "another: tool")
    assert main(["copy", "."]) == 0 and load(write("r.yaml", "model: tiny")).to_yaml() == shipped.to_yaml()
    defaults = tmp_path / "recipes/defaults.yaml"
    defaults.write_text(defaults.read_text().replace("seed: 42", "seed: 7"))
    assert load("--model tiny").pretrain.trainer_settings.seed == 7


def test_finetuning_takes_the_model_part_that_its_pretraining_takes():
    write("r.yaml", "pretrain: {model_name_or_path: elsewhere}")
    assert load("r.yaml", "finetune").pretrain == load("r.yaml").pretrain
    assert (
        load("r.yaml").pretrain.mask_rate == 0.15 and load("r.yaml --arm random", "finetune").parts["model"] == "tiny"
    )


@pytest.mark.parametrize(
    ("command", "names", "flags"),
    [
        ("--kind classification t.csv", ["t.csv"], {"kind": "classification"}),
        ("qqp --output_dir out.yaml", ["qqp"], {"output_dir": "out.yaml"}),
        ("--push_to_hub qqp --bf16 no a.csv", ["qqp", "a.csv"], {"push_to_hub": True, "bf16": "no"}),
        ("--budget 2m t.csv --pretrain.max-steps 5 u", ["t.csv", "u"], {"budget": "2m", "pretrain.max_steps": "5"}),
        ("--text a b r.yaml --report_to x y", ["r.yaml"], {"text": ["a", "b"], "report_to": ["x", "y"]}),
        ("--train_file=a.csv qqp --patience null", ["qqp"], {"train_file": "a.csv", "patience": None}),
    ],
)
def test_a_flag_takes_as_many_words_as_its_type_allows(command, names, flags):
    assert split_words(command.split(), {"budget": str}) == (names, flags)


def test_the_lists_of_keys_that_mypy_cannot_check_name_real_keys():
    known = {*trainer_keys(), *(key for section in SECTIONS for key in own_keys(section))}
    assert {*READ_BY_SCRIPTS, *READING_KEYS, *(key for kind in KINDS.values() for key in kind.keys)} <= known
    assert {key.name for key in dataclasses.fields(TrainerSettings)} <= set(trainer_keys())


def test_a_flag_displaces_the_setting_of_a_kind_of_task():
    recipe = load("--model tiny --num_train_epochs 2")
    recipe.suit("qa")
    assert "max_steps" not in recipe.pretrain.trainer and recipe.pretrain.batch_size == 32
