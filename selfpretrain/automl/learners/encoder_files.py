"""Helpers for the learners that use a published encoder."""

from pathlib import Path
from typing import Any, cast

import regex
from safetensors.torch import save_model

from selfpretrain.automl.inputs import Inputs
from selfpretrain.models.torch_forward import load_model
from selfpretrain_runtime.encoding import Tokenizer
from selfpretrain_runtime.words import UNSPACED

SAMPLE_ROWS = 256  # that are looked at to tell the writing system


def save_encoder(name: str, tokenizer: Tokenizer, folder: Path) -> None:
    """Save a frozen encoder and its tokenizer in a member's folder, as a transformers checkpoint."""
    encoder = load_model(name, head=None)  # its own `save_pretrained` would import DeepSpeed, for seconds
    encoder.config.save_pretrained(folder)
    save_model(encoder, str(folder / "model.safetensors"), {"format": "pt"})
    cast(Any, tokenizer).save_pretrained(folder)


def has_unspaced_words(inputs: Inputs) -> bool:
    """Return whether most of the words to tag are single characters of a script without spaces."""
    words = [word for example in inputs.sample(SAMPLE_ROWS) for word in example.get("tokens", [])]
    return 2 * sum(bool(regex.fullmatch(rf"[{UNSPACED}]\p{{M}}*", word)) for word in words) > len(words)
