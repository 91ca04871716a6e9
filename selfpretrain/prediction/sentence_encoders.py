"""How a sentence-transformers model says that its vectors are made."""

from dataclasses import dataclass
from typing import Any

from selfpretrain.errors import InputError
from selfpretrain.prediction.saved import Saved
from selfpretrain.storage import read_json

# Vectors get a length of 1, after which the two means are the same.
POOLINGS = {"cls": "first", "cls_token": "first", "max": "max", "max_tokens": "max"}
POOLINGS |= dict.fromkeys(("mean", "mean_tokens", "mean_sqrt_len_tokens"), "mean")


@dataclass
class Conventions:
    pooling: str  # first, mean or max
    length: int
    windows: bool = False  # a longer text is read on, and not cut
    prompt: str = ""
    lowercase: bool = False


def settings_in(saved: Saved, name: str) -> Any:
    return read_json(file) if (file := saved.file(name)) else {}


def declared_conventions(saved: Saved, longest: int) -> Conventions | None:
    """None for any other model."""
    modules = {own["type"].rpartition(".")[2]: own["path"] for own in settings_in(saved, "modules.json")}
    if not modules:
        return None
    if set(modules) - {"Normalize"} != {"Transformer", "Pooling"}:
        raise InputError(f"{saved.name} is made of {', '.join(modules)}. Embed with sentence-transformers itself.")

    pooling = settings_in(saved, f"{modules['Pooling']}/config.json")
    switched_on = [key.removeprefix("pooling_mode_") for key in pooling if key.startswith("pooling_") and pooling[key]]
    mode = str(pooling.get("pooling_mode") or " and ".join(switched_on) or "mean")
    about = settings_in(saved, "config_sentence_transformers.json")
    prompt = about.get("prompts", {}).get(about.get("default_prompt_name")) or ""
    if prompt and not pooling.get("include_prompt", True):
        mode += " without the prompt"
    if mode not in POOLINGS:
        raise InputError(f"{saved.name} pools by {mode}. Embed with sentence-transformers itself.")

    reading = settings_in(saved, "sentence_bert_config.json")
    length = reading.get("max_seq_length") or longest
    return Conventions(POOLINGS[mode], length, prompt=prompt, lowercase=bool(reading.get("do_lower_case")))
