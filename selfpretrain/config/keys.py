"""Which keys a recipe may hold, where a flag belongs, and whether a value is allowed."""

import dataclasses
import functools
import typing
from typing import Any, Literal

from selfpretrain.config.layers import Setting
from selfpretrain.config.schema import PARTS, SECTIONS, STAGES, Amount, Count, Seed, Whole
from selfpretrain.config.values import convert
from selfpretrain.errors import InputError, suggestion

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
    from transformers import TrainingArguments  # takes seconds, and brings torch
    from transformers.training_args import OptimizerNames

    keys: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(TrainingArguments) if field.init}
    keys["optim"] = OptimizerNames | Literal["muon"]
    keys["train_sampling_strategy"] = Literal["random", "group_by_length", "sequential"]
    keys |= dict.fromkeys(("learning_rate", "weight_decay", "warmup_steps", "num_train_epochs"), Amount)
    keys |= dict.fromkeys(("per_device_train_batch_size", "per_device_eval_batch_size"), Count)
    keys |= {"gradient_accumulation_steps": Count, "save_total_limit": Count | None, "dataloader_num_workers": Whole}
    return keys | {"seed": Seed, "data_seed": Seed | None, "debug": str}


@functools.cache
def own_keys(section: str) -> dict[str, Any]:
    types = typing.get_type_hints(SECTIONS[section], include_extras=True)
    return {key: kind for key, kind in types.items() if key not in ("trainer", "extra")}


def type_of_flag(flag: str, check_trainer: bool) -> Any:
    """None for a flag that no recipe has."""
    key = flag.rpartition(".")[2]
    known = {name: kind for section in SECTIONS for name, kind in own_keys(section).items()}
    if key in PARTS or key not in known and not check_trainer:
        return str
    return None if "extra" in flag.split(".") else known.get(key) or trainer_keys().get(key)


def at_home(dotted: str) -> str:
    """The keys of `fit` may also stand under `finetune`, as they do in stored recipes."""
    key = dotted.removeprefix("finetune.")
    return f"fit.{key}" if key != dotted and key in own_keys("fit") else dotted


def flag_key(flag: str, stage: str) -> str:
    """A plain flag belongs to the running stage, unless only another section has it."""
    if flag.startswith("extra."):
        return f"{stage}.{flag}"
    if "." in flag or flag in PARTS:
        return at_home(flag)
    section = next((name for name in (stage, *SECTIONS) if flag in own_keys(name)), stage)
    return f"{section}.{flag}"


def checked(dotted: str, setting: Setting, check_trainer: bool) -> Any:
    section, _, key = dotted.partition(".")
    if section not in SECTIONS or not key:
        homes = [name for name in SECTIONS if section in own_keys(name) or name in STAGES and section in trainer_keys()]
        hint = f" It belongs under {' or '.join(homes)}." if homes else suggestion(section, [*SECTIONS, *PARTS])
        raise InputError(f"{setting.origin}: {section} is not a section of a recipe.{hint}")
    known = own_keys(section)
    if key not in known and section in STAGES:
        if not check_trainer or key.startswith("extra."):
            return setting.value
        known = known | trainer_keys()
    if key not in known:
        if key in REPLACED:
            raise InputError(f"{setting.origin}: {key} is no longer a Trainer setting; {REPLACED[key]}.")
        homes = [name for name in SECTIONS if key in own_keys(name)]
        others = [name for other in SECTIONS for name in own_keys(other)] if setting.origin.startswith("--") else []
        hint = f" It belongs under {homes[0]}." if homes else suggestion(key, [*known, *others])
        raise InputError(f"{setting.origin}: unknown key {key}.{hint}")
    return typed(key, setting, known[key])


def typed(key: str, setting: Setting, annotation: Any) -> Any:
    try:
        return convert(setting.value, annotation)
    except ValueError as expected:
        raise InputError(f"{setting.origin}: {key} must be {expected}, not {setting.value!r}.") from None
