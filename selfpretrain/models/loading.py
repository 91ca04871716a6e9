"""Load configs, tokenizers and weights from a folder or the Hub, or build a config from a recipe's architecture."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoTokenizer

from selfpretrain.config.schema import Encoder, Stage
from selfpretrain.errors import InputError
from selfpretrain.models.files import reading
from selfpretrain.storage import id_and_commit

# The keys of a recipe's `encoder` section that go into a new config as they are.
ARCHITECTURE = """num_hidden_layers hidden_size num_attention_heads intermediate_size embedding_size
    max_position_embeddings type_vocab_size layer_norm_eps""".split()
# Each dropout key of a recipe, and its names in the configs of different model types.
DROPOUT_NAMES = {
    "dropout": ("hidden_dropout_prob", "dropout", "summary_last_dropout"),
    "attention_dropout": ("attention_probs_dropout_prob", "attention_dropout"),
}


@contextlib.contextmanager
def loading(name: str) -> Iterator[None]:
    """Wrap a load: hide transformers' expected report of new head weights, and turn its errors into InputErrors."""
    # Given only pytorch_model.bin, transformers would ask the Hub to open a pull request on that repository.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        with reading(name):
            yield
    finally:
        transformers.logging.set_verbosity(verbosity)


def from_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """Call `loader.from_pretrained` on a folder, a Hub id or `ID@COMMIT`."""
    source, commit = id_and_commit(name)
    with loading(name):
        return loader.from_pretrained(source, **({"revision": commit} if commit else {}), **options)


def load_tokenizer(name: str, **options: Any) -> Any:
    """Load a fast tokenizer that pads on the right."""
    tokenizer = from_pretrained(AutoTokenizer, name, padding_side="right", **options)
    # With no vocabulary file, transformers makes a tokenizer of special tokens alone.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1 or not tokenizer.is_fast:
        raise InputError(f"{name} has no usable tokenizer. Name one with --tokenizer_name.")
    return tokenizer


def load_config(name: str, **options: Any) -> Any:
    return from_pretrained(AutoConfig, name, **options)


def new_config(encoder: Encoder, tokenizer: Any) -> Any:
    """Build the config of a model with random weights, from the recipe's `encoder` section."""
    if not encoder.model_type:
        raise InputError("encoder.model_type is not set. Name a --model, or a checkpoint with --model_name_or_path.")
    sizes = {key: value for key in ARCHITECTURE if (value := getattr(encoder, key)) is not None}
    if encoder.model_type != "electra":
        sizes.pop("embedding_size", None)
    ids = {
        "pad_token_id": tokenizer.pad_token_id,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    config = AutoConfig.for_model(encoder.model_type, vocab_size=len(tokenizer), **ids, **sizes)
    if config.hidden_size % config.num_attention_heads:
        raise InputError(
            f"encoder.hidden_size ({config.hidden_size}) must be a multiple of "
            f"encoder.num_attention_heads ({config.num_attention_heads})."
        )
    return config


def set_dropout(config: Any, stage: Stage) -> Any:
    """Write the stage's dropout settings into `config`, under whichever names its model type uses."""
    for key, names in DROPOUT_NAMES.items():
        for name in names:
            if getattr(stage, key) is not None and hasattr(config, name):
                setattr(config, name, getattr(stage, key))
    return config


def check_encoder(name: str, config: Any) -> None:
    """Refuse a decoder or an encoder-decoder."""
    is_causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    is_masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    if config.is_encoder_decoder:
        raise InputError(f"{name} is an encoder-decoder ({config.model_type}). Name an encoder, such as a BERT.")
    if getattr(config, "is_decoder", False) or (is_causal and not is_masked):
        raise InputError(f"{name} is a decoder ({config.model_type}). Name an encoder, such as a BERT.")


def load_weights(model_class: Any, name: str, config: Any, require_head: bool = False, **options: Any) -> Any:
    """Load a checkpoint as `model_class`, in fp32, and refuse it if any of the encoder's weights are missing.

    With `require_head`, the head has to be in the checkpoint too. Otherwise `model.unexpectedly_new` lists the freshly
    initialised weights that deserve a warning.
    """
    options |= {"config": config, "dtype": torch.float32, "ignore_mismatched_sizes": True, "output_loading_info": True}
    model, info = from_pretrained(model_class, name, **options)
    missing = sorted({*info["missing_keys"], *(key for key, *_ in info["mismatched_keys"])})
    prefix = "" if model.base_model is model else f"{model.base_model_prefix}."  # an AutoModel is the encoder itself
    encoder = [key for key in missing if key.startswith(prefix) and "pooler" not in key]
    if encoder:
        raise InputError(f"{name} lacks {len(encoder)} of the encoder's weights, such as {encoder[0]}.")
    if require_head and missing:
        raise InputError(f"{name} has no trained head for this job ({missing[0]} is missing).")
    # A new head for a new task is expected. A missing pretraining head, or one of another size, is not.
    is_expected = not info["mismatched_keys"] and not type(model).__name__.endswith(("MaskedLM", "PreTraining"))
    model.unexpectedly_new = [] if is_expected else missing
    return model
