"""Decide which keys a recipe may hold, which section a flag belongs to, and whether a value is allowed."""

import dataclasses
import functools
import typing
from typing import Any, Literal

from selfpretrain.config.layers import Setting
from selfpretrain.config.schema import PARTS, SECTIONS, STAGES, Amount, Count, Seed, Whole
from selfpretrain.config.values import convert
from selfpretrain.errors import InputError, suggestion

# Settings that TrainingArguments had before transformers 5, each with what to do instead.
REPLACED = {
    "warmup_ratio": "put the fraction in warmup_steps",
    "overwrite_output_dir": "a run is never overwritten: delete its folder or choose another output_dir",
    "save_safetensors": "weights are always saved as safetensors",
    "evaluation_strategy": "use eval_strategy",
    "no_cuda": "use use_cpu",
    "group_by_length": "use train_sampling_strategy: group_by_length",
    "logging_dir": "TensorBoard logs go to the run's folder, or to $TENSORBOARD_LOGGING_DIR",
}


@functools.cache
def trainer_keys() -> dict[str, Any]:
    """Return the type of each field of TrainingArguments, narrowed where a recipe allows less."""
    from transformers import TrainingArguments  # takes seconds, and brings torch
    from transformers.training_args import OptimizerNames

    annotations = typing.get_type_hints(TrainingArguments)  # not `field.type`, which HfArgumentParser rewrites
    keys = {field.name: annotations[field.name] for field in dataclasses.fields(TrainingArguments) if field.init}
    keys["optim"] = OptimizerNames | Literal["muon"]
    keys["train_sampling_strategy"] = Literal["random", "group_by_length", "sequential"]
    keys |= dict.fromkeys(("learning_rate", "weight_decay", "warmup_steps", "num_train_epochs"), Amount)
    keys |= dict.fromkeys(("per_device_train_batch_size", "per_device_eval_batch_size"), Count)
    keys |= {"gradient_accumulation_steps": Count, "save_total_limit": Count | None, "dataloader_num_workers": Whole}
    return keys | {"seed": Seed, "data_seed": Seed | None, "debug": str}


@functools.cache
def own_keys(section: str) -> dict[str, Any]:
    """Return the type of each key of a section that is the package's own, and not Trainer's."""
    types = typing.get_type_hints(SECTIONS[section], include_extras=True)
    return {key: kind for key, kind in types.items() if key not in ("trainer", "extra")}


def type_of_flag(flag: str, check_trainer: bool) -> Any:
    """Return the type of a flag's recipe key, or None. Without `check_trainer`, a key that is not ours is text."""
    key = flag.rpartition(".")[2]
    known = {name: kind for section in SECTIONS for name, kind in own_keys(section).items()}
    if key in PARTS or (key not in known and not check_trainer):
        return str
    return None if "extra" in flag.split(".") else known.get(key) or trainer_keys().get(key)


def current_key(dotted: str) -> str:
    """Return `fit.KEY` for a key of `fit` that stands under `finetune`, as it does in older stored recipes."""
    key = dotted.removeprefix("finetune.")
    return f"fit.{key}" if key != dotted and key in own_keys("fit") else dotted


def flag_key(flag: str, stage: str) -> str:
    """Return a flag's `section.key`. A plain flag belongs to the running stage, unless only another section has it."""
    if flag.startswith("extra."):
        return f"{stage}.{flag}"
    if "." in flag or flag in PARTS:
        return current_key(flag)
    section = next((name for name in (stage, *SECTIONS) if flag in own_keys(name)), stage)
    return f"{section}.{flag}"


def is_trainer_key(section: str, key: str) -> bool:
    return section in STAGES and key in trainer_keys()


def checked(dotted: str, setting: Setting, check_trainer: bool) -> Any:
    """Return a setting's value in its key's type. Refuse an unknown key, and suggest the one that was meant."""
    section, _, key = dotted.partition(".")
    if section not in SECTIONS or not key:
        sections = [name for name in SECTIONS if section in own_keys(name) or is_trainer_key(name, section)]
        hint = f" It belongs under {' or '.join(sections)}." if sections else suggestion(section, [*SECTIONS, *PARTS])
        raise InputError(f"{setting.origin}: {section} is not a section of a recipe.{hint}")
    known = own_keys(section)
    if key not in known and section in STAGES:
        if not check_trainer or key.startswith("extra."):
            return setting.value  # still as text, as only transformers or the script knows its type
        known = known | trainer_keys()
    if key not in known:
        if key in REPLACED:
            raise InputError(f"{setting.origin}: {key} is no longer a Trainer setting; {REPLACED[key]}.")
        sections = [name for name in SECTIONS if key in own_keys(name)]
        others = [name for other in SECTIONS for name in own_keys(other)] if setting.origin.startswith("--") else []
        hint = f" It belongs under {sections[0]}." if sections else suggestion(key, [*known, *others])
        raise InputError(f"{setting.origin}: unknown key {key}.{hint}")
    return typed(key, setting, known[key])


def typed(key: str, setting: Setting, annotation: Any) -> Any:
    """Return a setting's value in the given type, or refuse it by naming where it was written."""
    try:
        return convert(setting.value, annotation)
    except ValueError as expected:
        raise InputError(f"{setting.origin}: {key} must be {expected}, not {setting.value!r}.") from None
