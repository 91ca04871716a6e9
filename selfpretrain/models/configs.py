"""Build a config from `--config_name`, and apply `--config_overrides`."""

from pathlib import Path
from typing import Any

import transformers
from transformers import AutoConfig

from selfpretrain.errors import InputError
from selfpretrain.models.loading import load_config

# What a saved config says about its weights and its task. None of it holds for a model with random weights.
ABOUT_WEIGHTS = "architectures dtype id2label label2id problem_type selfpretrain sentence_encoder text_prefix".split()


def config_from_name(name: str, tokenizer: Any) -> Any:
    """Return the architecture of a Hub model, a folder or a model type such as `bert`, sized for the tokenizer."""
    if name in transformers.CONFIG_MAPPING and not Path(name).exists():
        config = AutoConfig.for_model(name)
    else:
        config = load_config(name)
    values = {key: value for key, value in config.to_dict().items() if key not in ABOUT_WEIGHTS}
    values["vocab_size"] = len(tokenizer)
    special_ids = {
        "pad_token_id": tokenizer.pad_token_id,
        "bos_token_id": tokenizer.cls_token_id,
        "eos_token_id": tokenizer.sep_token_id,
        "cls_token_id": tokenizer.cls_token_id,
        "sep_token_id": tokenizer.sep_token_id,
        "mask_token_id": tokenizer.mask_token_id,
    }
    values |= {key: token_id for key, token_id in special_ids.items() if key in values}
    return type(config).from_dict(values)


def apply_overrides(config: Any, overrides: str | None) -> Any:
    """Change the config as a string like `hidden_size=256,num_hidden_layers=4` says."""
    if not overrides:
        return config
    try:
        config.update_from_string(overrides)
    except (ValueError, TypeError) as error:
        raise InputError(f"config_overrides: write KEY=VALUE,... with keys of the model's config ({error}).") from None
    return config
