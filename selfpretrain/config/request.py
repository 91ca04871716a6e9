"""Build the recipe for `fit`, `check` or `predict`, whose command lines start with file names and have short flags."""

import os
from typing import Any

from selfpretrain.config.flags import SHORT
from selfpretrain.config.keys import flag_key, own_keys
from selfpretrain.config.layers import RECIPES
from selfpretrain.config.merge import Recipe, load_recipe
from selfpretrain.errors import InputError, suggestion


def is_recipe(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml")) or (
        not os.path.exists(name) and (RECIPES / "self" / f"{name}.yaml").is_file()
    )


def requested_recipe(names: list[str], flags: dict[str, Any], check_trainer: bool = True) -> Recipe:
    """Return the recipe for these flags. `names` is either one recipe, or the training files."""
    flags = {SHORT.get(flag, flag): value for flag, value in flags.items()}
    if not check_trainer:  # a misspelt flag would otherwise pass for a Trainer setting
        for flag in flags:
            section, _, key = flag_key(flag, "finetune").partition(".")
            if section == "finetune" and "." not in flag and key not in own_keys(section):
                raise InputError(f"--{flag}: unknown flag.{suggestion(flag, [*SHORT, *own_keys('data')])}")
    if len(names) == 1 and is_recipe(names[0]):
        return load_recipe(names[0], flags, "finetune", check_trainer)
    return load_recipe(None, ({"train_file": names} if names else {}) | flags, "finetune", check_trainer)
