"""The command lines of transformers' example scripts run here, with a small model in the place of the published one."""

import json

import look_alikes
import pytest
from hub_sets import publish
from samples import MAKERS, at_step, data_flags, largest_gap, run, stored, topic_rows, write

from selfpretrain.cli.main import main
from selfpretrain.config.scripts import load_script
from selfpretrain.errors import InputError
from selfpretrain.training.example_flags import recipe_from_command

pytestmark = pytest.mark.slow

GLUE = "--do_train --do_eval --max_seq_length 32 --per_device_train_batch_size 32 --learning_rate 2e-5"
MLM = "--per_device_train_batch_size 8 --per_device_eval_batch_size 8 --do_train --do_eval"
# The script, the data set that it fetches, its flags, and a metric that it must report.
COMMANDS = {
    "wikitext": (
        "pretrain_mlm",
        "Salesforce/wikitext",
        f"--dataset_name Salesforce/wikitext --dataset_config_name wikitext-2-raw-v1 {MLM}",
        "validation/perplexity",
    ),
    "lines": (
        "pretrain_mlm",
        None,
        f"--train_file a.txt --validation_file b.txt --line_by_line {MLM}",
        "validation/loss",
    ),
    "mrpc": ("finetune", "nyu-mll/glue", f"--task_name mrpc {GLUE}", "validation/accuracy"),
    "cola": ("finetune", "nyu-mll/glue", f"--task_name cola {GLUE}", "validation/matthews"),
    "stsb": ("finetune", "nyu-mll/glue", f"--task_name stsb {GLUE}", "validation/pearson"),
    "mnli": ("finetune", "nyu-mll/glue", f"--task_name mnli {GLUE}", "validation/accuracy"),
    "imdb": (
        "finetune",
        "stanfordnlp/imdb",
        "--dataset_name stanfordnlp/imdb --do_train --do_predict",
        "test/accuracy",
    ),
    "squad": (
        "qa",
        "rajpurkar/squad",
        "--dataset_name rajpurkar/squad --do_train --do_eval --per_device_train_batch_size 12 --doc_stride 128",
        "validation/exact_match",
    ),
    "conll": ("ner", "eriktks/conll2003", "--dataset_name eriktks/conll2003 --do_train --do_eval", "validation/f1"),
    "swag": (
        "swag",
        "allenai/swag",
        "--do_train --do_eval --per_gpu_eval_batch_size=16 --per_device_train_batch_size=16 --overwrite_output",
        "validation/accuracy",
    ),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_from_the_examples_readme_trains_and_scores(name, hub):
    script, repository, flags, metric = COMMANDS[name]
    if repository:
        publish(hub, repository)
    for file, seed in (("a.txt", 0), ("b.txt", 1)):
        write(file, "".join(row["text"] + "\n\n" for row in topic_rows(40, seed)))
    look_alikes.encoder("bert", auto="AutoModelForMaskedLM")
    command = ["--model_name_or_path", "bert", *flags.split(), "--num_train_epochs", "1", "--output_dir", "out"]
    result, (split, metric) = load_script(script)(command), metric.split("/")
    assert result["steps"] > 0 and metric in result["metrics"][split]
    if name == "conll":
        assert set(stored("out/config.json")["label2id"]) == {"O", "B-PER", "I-PER"}


def test_the_examples_names_set_the_recipes_keys():
    flags = "--mlm_probability 0.2 --line_by_line false --validation_split_percentage 10 --overwrite_cache"
    recipe = recipe_from_command(["--train_file", "a.txt", *flags.split()], "pretrain_mlm")
    assert (recipe.pretrain.mask_rate, recipe.pretrain.layout, recipe.data.validation_size) == (0.2, "packed", 0.1)

    in_file = {"model_name_or_path": "a/b", "per_device_train_batch_size": 12, "gradient_accumulation_steps": 2}
    recipe = recipe_from_command([write("args.json", json.dumps(in_file)), "--task_name", "chunk"], "ner")
    assert (recipe.finetune.batch_size, recipe.data.label_column_name) == (24, ["chunk_tags"])


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--streaming", "exact resuming needs all the rows"),
        ("--use_fast_tokenizer false", "offsets of a fast tokenizer"),
        ("--token hf_secret", r"^--token is not supported: run `hf auth login`(?!.*hf_secret)"),
        ("--use_auth_token hf_secret", r"^--use_auth_token is not supported(?!.*hf_secret)"),
        ("--config_name a/b --hidden_size 8", "Pass --config_overrides hidden_size="),
        ("--task_name squad", "Choose from cola, mnli"),
        ("--model_name_or_path a/b --config_name c/d", "a checkpoint keeps its own config"),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused_with_the_reason(flags, reason):
    with pytest.raises(InputError, match=reason):
        recipe_from_command(flags.split(), "finetune")


@pytest.mark.parametrize("script", ["pretrain_mlm", *MAKERS])
def test_pad_to_max_length_pads_every_batch(script):
    widths = set()

    def look(trainer):
        widths.update(batch["input_ids"].shape[-1] for batch in trainer.get_train_dataloader())

    with at_step(1, look):
        run(script, *data_flags(script, 40), "--pad_to_max_length", "--max_seq_length", 48, "--max_steps", 1)
    assert widths == {48}


def test_preprocessing_workers_change_no_weight(monkeypatch):
    flags = [*data_flags("ner", 60), "--max_steps", 3]
    run("ner", *flags, "--output_dir", "alone")
    monkeypatch.setenv("SELFPRETRAIN_CACHE", "another-cache")
    run("ner", *flags, "--preprocessing_num_workers", 2, "--output_dir", "two")
    assert largest_gap("alone", "two") == 0


def test_config_name_gives_an_architecture_and_no_weights():
    look_alikes.encoder("bert", auto="AutoModelForMaskedLM")
    flags = [*data_flags("pretrain_mlm", 60), "--config_name", "bert", "--config_overrides", "num_hidden_layers=3"]
    result = load_script("pretrain_mlm")([*flags, *"--max_seq_length 32 --max_steps 2 --output_dir out".split()])
    config = stored("out/config.json")
    assert (config["model_type"], config["num_hidden_layers"], result["start"]) == ("bert", 3, None)
    assert config["hidden_size"] == stored("bert/config.json")["hidden_size"]


def test_a_scripts_help_shows_its_own_flags_trainers_and_the_recipes(capsys):
    assert main(["pretrain_mlm", "--help"]) == 0
    shown = capsys.readouterr().out
    assert all(flag in shown for flag in ("--mlm_probability", "--learning_rate", "--batch_size", "--vocab_size"))
