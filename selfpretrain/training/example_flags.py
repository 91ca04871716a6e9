"""Read a script's command line, which may have been written for one of transformers' example scripts.

The flags of run_mlm.py, run_glue.py, run_qa.py, run_ner.py and run_swag.py become recipe keys here.
Those that have the same name in a recipe, such as --train_file, need no entry.
"""

import logging
import os
from pathlib import Path
from typing import Any

from transformers.utils import cached_file, extract_commit_hash

from selfpretrain.config.flags import split_words
from selfpretrain.config.keys import typed
from selfpretrain.config.layers import Setting
from selfpretrain.config.merge import Recipe, load_recipe
from selfpretrain.config.schema import STAGES
from selfpretrain.config.scripts import stage_of
from selfpretrain.config.values import BOOLEANS
from selfpretrain.errors import InputError
from selfpretrain.models.configs import is_model_type
from selfpretrain.models.loading import ARCHITECTURE, loading
from selfpretrain.storage import read_json

log = logging.getLogger(__name__)
Flags = dict[str, Any]

RENAMED = {
    "mlm_probability": "mask_rate",
    "text_column_name": "text_column_names",
    "per_gpu_train_batch_size": "per_device_train_batch_size",
    "per_gpu_eval_batch_size": "per_device_eval_batch_size",
}
# Switches that need nothing done. The cache is keyed by content, a head that does not fit is always replaced, and an
# existing output_dir is resumed if it holds the same run. A folder with another run is refused, and never overwritten.
ALWAYS_MET = """overwrite_cache overwrite_output_dir overwrite_output ignore_mismatched_sizes low_cpu_mem_usage
    no_pad_to_max_length""".split()
# For each of these switches: the one value that is supported, and why the other is not.
FIXED = {
    "use_fast_tokenizer": (True, "windows, entities and answers need the offsets of a fast tokenizer"),
    "no_use_fast_tokenizer": (False, "windows, entities and answers need the offsets of a fast tokenizer"),
    "trust_remote_code": (False, "what is saved must load with stock transformers, so a model's own code is never run"),
    "streaming": (False, "exact resuming needs all the rows. They are memory-mapped, so they need not fit in memory"),
    "label_all_tokens": (False, "a word's tag is always trained and read at its first token"),
    "return_entity_level_metrics": (False, "`selfpretrain evaluate RUN FILE` scores each type of entity"),
}
REFUSED = {
    "cache_dir": "set HF_HOME for downloads, and SELFPRETRAIN_CACHE for tokenized data",
    "token": "run `hf auth login` or set HF_TOKEN, which keeps the token out of the shell's history",
    "use_auth_token": "run `hf auth login` or set HF_TOKEN, which keeps the token out of the shell's history",
    "max_predict_samples": "the test split is always predicted whole. Pass a smaller --test_file",
    "dtype": "weights are kept in float32. Pass --bf16 for mixed precision",
    "torch_dtype": "weights are kept in float32. Pass --bf16 for mixed precision",
}
TYPES: dict[str, Any] = {  # of the flags that are not recipe keys, for `split_words`
    **dict.fromkeys([*RENAMED, *REFUSED, "task_name", "model_revision", "validation_split_percentage"], str),
    **dict.fromkeys([*ALWAYS_MET, *FIXED, "line_by_line"], bool),
}

GLUE = {
    "cola": {"metric": "matthews"},
    "mnli": {
        "validation_split": "validation_matched",
        "test_split": "test_matched",
        "extra_test_split": "validation_mismatched",
    },
    "stsb": {"kind": "regression"},
    **dict.fromkeys(("mrpc", "qnli", "qqp", "rte", "sst2", "wnli"), {}),
}
SWAG = {"dataset_name": "allenai/swag", "dataset_config_name": "regular"}
# What --task_name stands for, by script.
TASK_NAMES: dict[str, dict[str, Flags]] = {
    "finetune": {name: {"dataset_name": "nyu-mll/glue", "dataset_config_name": name, **GLUE[name]} for name in GLUE},
    "ner": {"ner": {}, "chunk": {"label_column_name": "chunk_tags"}},
    "swag": {"swag": {}},
}
DATA_SOURCES = ("task", "dataset_name", "train_file", "validation_file", "test_file")


def pop_typed(flags: Flags, name: str, annotation: Any) -> Any:
    return typed(name, Setting(flags.pop(name), f"--{name}"), annotation)


def drop_or_refuse(flags: Flags) -> None:
    """Take out the flags that ask for what happens anyway, and refuse those that cannot be honoured."""
    for name in list(flags):
        if name in ALWAYS_MET or (name == "use_auth_token" and str(flags[name]).lower() in BOOLEANS):
            del flags[name]  # a stored login is always used
        elif name in REFUSED:
            raise InputError(f"--{name} is not supported: {REFUSED[name]}.")
        elif name in FIXED:
            supported, reason = FIXED[name]
            if pop_typed(flags, name, bool) != supported:
                raise InputError(f"--{name} {str(not supported).lower()} is not supported: {reason}.")


def task_flags(script: str, name: str) -> Flags:
    known = TASK_NAMES.get(script, {})
    if (script, name) == ("ner", "pos"):
        raise InputError("--task_name pos is not supported: run_ner.py scores spans, and a part of speech is not one.")
    if name not in known:
        advice = f"Choose from {', '.join(sorted(known))}." if known else "Name a recipe, --task or --dataset_name."
        raise InputError(f"--task_name: run_{script}.py does not know {name}. {advice}")
    return known[name]


def at_revision(model: str | None, revision: str) -> str:
    """Return a Hub model's name as `ID@COMMIT`, for the commit that a branch or a tag points to."""
    if not model or Path(model).is_dir():
        raise InputError("--model_revision needs a Hub model in --model_name_or_path.")
    with loading(model):
        return f"{model}@{extract_commit_hash(cached_file(model, 'config.json', revision=revision), None)}"


def as_recipe_flags(script: str, flags: Flags) -> Flags:
    """Return the flags with those of transformers' examples translated."""
    flags = {RENAMED.get(name, name): value for name, value in flags.items()}
    drop_or_refuse(flags)
    if checkpoint := flags.get("model_name_or_path"):
        if flags.get("config_overrides") or flags.pop("config_name", checkpoint) != checkpoint:
            raise InputError(
                "--config_name and --config_overrides describe a model with random weights, and a checkpoint keeps "
                "its own config. Leave out --model_name_or_path, or pass --dropout to change the dropout."
            )
    sizes = [name for name in ARCHITECTURE if name in flags]
    if sizes and flags.get("config_name") and not is_model_type(flags["config_name"]):
        raise InputError(f"--{sizes[0]}: --config_name sets the sizes. Pass --config_overrides {sizes[0]}=VALUE.")
    if "line_by_line" in flags:
        flags["layout"] = "examples" if pop_typed(flags, "line_by_line", bool) else "packed"
    if "validation_split_percentage" in flags:
        flags["validation_size"] = pop_typed(flags, "validation_split_percentage", float) / 100
        if "dataset_name" in flags:
            log.warning("warning: --validation_split_percentage replaces any validation split that the data set has.")
    if "task_name" in flags:
        flags = task_flags(script, pop_typed(flags, "task_name", str).lower()) | flags
    if "model_revision" in flags and (revision := pop_typed(flags, "model_revision", str)) != "main":
        flags["model_name_or_path"] = at_revision(flags.get("model_name_or_path"), revision)
    return flags


def settle_batch_size(recipe: Recipe, stage: str) -> None:
    """Set a `batch_size` that was left to the defaults as Trainer would, if the rows and the passes are given."""
    settings = recipe.stage(stage)
    rows = settings.trainer_settings.per_device_train_batch_size
    passes = settings.trainer_settings.gradient_accumulation_steps
    if rows and passes:
        recipe.fill(stage, {"batch_size": rows * passes * int(os.environ.get("WORLD_SIZE") or 1)})
        return
    for key in ("per_device_train_batch_size", "gradient_accumulation_steps"):
        if f"{stage}.{key}" in recipe.origins and f"{stage}.batch_size" not in recipe.origins:
            log.info(
                "An update has %s rows, and %s only divides them. Pass --batch_size for another number.",
                settings.batch_size,
                key,
            )


def recipe_from_command(argv: list[str], script: str, extra_types: dict[str, Any] | None = None) -> Recipe:
    """Return the recipe that a script's command line asks for. `extra_types` has the script's own flags."""
    stage, extra_types = stage_of(script), extra_types or {}
    names, flags = split_words(argv, TYPES | extra_types)
    if len(names) > 1:
        raise InputError(f"{names[1]}: only one recipe can be given, and settings are written `--key value`.")
    if names and names[0].endswith(".json"):
        flags = flags_in_file(Path(names.pop())) | flags
    flags = {f"extra.{name}" if name in extra_types else name: value for name, value in flags.items()}
    flags = as_recipe_flags(script, flags)

    is_data_named = names or any(name.removeprefix("data.") in DATA_SOURCES for name in flags)
    if script == "swag" and not is_data_named:
        flags = SWAG | flags
    if stage == "pretrain" and flags.keys() & {"max_train_samples", "max_eval_samples"}:
        log.warning("warning: max_train_samples and max_eval_samples limit finetuning. Here, pass --max_corpus_mb.")
    recipe = load_recipe(names[0] if names else None, flags, stage, follow_pretraining=True)
    for either_stage in STAGES:  # finetuning looks for the run that pretraining made of the same flags
        settle_batch_size(recipe, either_stage)
    return recipe


def flags_in_file(file: Path) -> Flags:
    """Read the flags from a JSON object, which the examples take in place of a command line."""
    try:
        return {name: value for name, value in read_json(file).items() if value is not None}
    except (OSError, ValueError, AttributeError):
        raise InputError(f"{file} is not a JSON object of flags. For data, pass --train_file {file}.") from None
