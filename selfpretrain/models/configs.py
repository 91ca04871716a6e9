"""Build a config for random weights from `--config_name`, and apply `--config_overrides`."""

import copy
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub.errors import StrictDataclassError
from transformers import AutoConfig

from selfpretrain.config.schema import Encoder
from selfpretrain.errors import InputError
from selfpretrain.models.loading import ARCHITECTURE, load_config, loading

# What a saved config says about its weights and its task. None of it holds for a model with random weights.
ABOUT_WEIGHTS = "architectures dtype id2label label2id problem_type selfpretrain sentence_encoder text_prefix".split()
# A config works these out from a size, unless they are given. So they are dropped when that size changes.
FOLLOWERS = {
    "num_hidden_layers": ("layer_types",),
    "num_attention_heads": ("num_key_value_heads", "head_dim"),
    "hidden_size": ("head_dim",),
}


def is_model_type(name: str) -> bool:
    """Return whether `--config_name` is a model type such as `modernbert`, and not a Hub model or a path."""
    return name in transformers.CONFIG_MAPPING and not Path(name).exists()


def rebuilt(config: Any, changes: dict[str, Any]) -> Any:
    """Return a new config with these values changed, so that what it derives from them is worked out again."""
    values = {key: value for key, value in config.to_dict().items() if key not in ABOUT_WEIGHTS}
    values |= {config.attribute_map.get(key, key): value for key, value in changes.items()}
    for size, followers in FOLLOWERS.items():
        if size in changes and changes[size] != getattr(config, size):
            values = {key: value for key, value in values.items() if key in changes or key not in followers}
    if "pooler_hidden_size" in values and "pooler_hidden_size" not in changes:  # DeBERTa's head reads the last layer
        values["pooler_hidden_size"] = values["hidden_size"]
    try:
        return type(config).from_dict(values)
    except (ValueError, NotImplementedError, StrictDataclassError) as error:
        raise InputError(f"config_name: a {config.model_type} cannot have these settings. {error}") from None


def config_from_name(encoder: Encoder, tokenizer: Any) -> Any:
    """Return the architecture that `config_name` names, for this tokenizer. A model type gets the recipe's sizes."""
    name, sizes = str(encoder.config_name), {}
    if is_model_type(name):
        config = AutoConfig.for_model(name)
        sizes = {key: value for key in ARCHITECTURE if (value := getattr(encoder, key)) is not None}
    elif Path(name).is_file():
        with loading(Path(name).name):
            config = AutoConfig.from_pretrained(name)
    else:
        config = load_config(name)
    if type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        raise InputError(f"config_name: transformers has no masked language model of the type {config.model_type}.")
    if not hasattr(config, "num_hidden_layers"):
        raise InputError(f"config_name: a {config.model_type} is not a plain stack of layers over text.")
    vocabulary = {
        "vocab_size": len(tokenizer),
        "pad_token_id": tokenizer.pad_token_id,
        "bos_token_id": tokenizer.cls_token_id,
        "eos_token_id": tokenizer.sep_token_id,
        "cls_token_id": tokenizer.cls_token_id,
        "sep_token_id": tokenizer.sep_token_id,
        "mask_token_id": tokenizer.mask_token_id,
    }
    return rebuilt(config, {key: value for key, value in (sizes | vocabulary).items() if hasattr(config, key)})


def apply_overrides(config: Any, overrides: str | None) -> Any:
    """Return the config as changed by a string like `hidden_size=256,num_hidden_layers=4`."""
    if not overrides:
        return config
    try:
        changed = copy.deepcopy(config)
        changed.update_from_string(overrides)
        keys = [override.partition("=")[0] for override in overrides.split(",")]
        return rebuilt(config, {key: getattr(changed, key) for key in keys})
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(f"config_overrides: write KEY=VALUE,... with keys of the model's config ({error}).") from None
