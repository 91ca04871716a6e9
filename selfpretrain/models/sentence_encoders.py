"""Use a sentence-transformers model without that library.

This reads the pooling, prompt and Dense layers that such a model declares. It can also build the prompt into the
tokenizer, so that a stock classifier finetuned from the model needs no extra code.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from tokenizers import normalizers, pre_tokenizers

from selfpretrain.errors import InputError
from selfpretrain.models.files import model_file
from selfpretrain.storage import read_json
from selfpretrain_runtime.members.pooling import ACTIVATIONS, Dense, Pooling

# sentence-transformers' pooling modes, and our names for them. Vectors are normalised to a length of 1, so dividing
# the sum by the root of the length equals the mean, unless a Dense layer comes between.
POOLINGS = {"cls": "first", "cls_token": "first", "max": "max", "max_tokens": "max"}
POOLINGS |= dict.fromkeys(("mean", "mean_tokens", "mean_sqrt_len_tokens"), "mean")
# E5's settings declare no prompt, but its card asks for this one, also where the vectors are features.
QUERY_PROMPT, QUERY_PROMPT_ON_CARD = "query: ", b'should start with "query: "'


@dataclass
class Conventions:
    """How a sentence-transformers model turns a text into a vector."""

    pooling: str  # first, mean or max, or else the checkpoint's own name for an unsupported mode
    length: int  # the most tokens that it reads, or 0 if it declares no limit
    windows: bool = False  # whether a longer text is read in windows, and not truncated
    prompt: str = ""
    lowercase: bool = False
    later_modules: list[tuple[str, str]] = field(default_factory=list)  # after pooling: (type, folder)
    width: int | None = None  # `truncate_dim`, for Matryoshka embeddings


def read_settings(name: str, file: str) -> Any:
    """Return one of a model's JSON files, or an empty dict if it has no such file."""
    return read_json(path) if (path := model_file(name, file)) else {}


def declared_conventions(name: str) -> Conventions | None:
    """Read the conventions of a sentence-transformers model. Return None for any other model."""
    listed = [(entry["type"].rpartition(".")[2], entry["path"]) for entry in read_settings(name, "modules.json")]
    if not (modules := dict(listed)):
        return None
    if listed[-1][0] == "Normalize":  # every vector gets a length of 1 anyway
        listed.pop()
    later = [(module, folder) for module, folder in listed if module not in ("Transformer", "Pooling")]
    pooling = read_settings(name, f"{modules['Pooling']}/config.json") if "Pooling" in modules else {}
    switched_on = [key.removeprefix("pooling_mode_") for key in pooling if key.startswith("pooling_") and pooling[key]]
    mode = str(pooling.get("pooling_mode") or " and ".join(switched_on) or ("mean" if pooling else "nothing"))
    model_settings = read_settings(name, "config_sentence_transformers.json")
    prompt = model_settings.get("prompts", {}).get(model_settings.get("default_prompt_name")) or ""
    if not prompt and (card := model_file(name, "README.md")) and QUERY_PROMPT_ON_CARD in card.read_bytes():
        prompt = QUERY_PROMPT
    if prompt and not pooling.get("include_prompt", True):
        mode += " without the prompt"
    input_settings = read_settings(name, "sentence_bert_config.json")
    return Conventions(
        mode if later and "sqrt" in mode else POOLINGS.get(mode, mode),
        input_settings.get("max_seq_length") or 0,
        prompt=prompt,
        lowercase=bool(input_settings.get("do_lower_case")),
        later_modules=later,
        width=model_settings.get("truncate_dim"),
    )


class UnknownPooling(InputError):
    """The model makes its vectors by a step that is not implemented here."""

    def __init__(self, name: str, step: str) -> None:
        super().__init__(f"{name} makes its vectors by {step}, which only sentence-transformers itself can do.")


def dense_layer(name: str, folder: str) -> Dense:
    """Load the Dense module in one of a model's subfolders."""
    from transformers.modeling_utils import load_state_dict

    activation = read_settings(name, f"{folder}/config.json").get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in ACTIVATIONS:
        raise UnknownPooling(name, activation)
    if not (file := model_file(name, f"{folder}/model.safetensors") or model_file(name, f"{folder}/pytorch_model.bin")):
        raise InputError(f"{name} lacks the weights of its {folder}.")
    weights = {key: values.float().numpy().copy() for key, values in load_state_dict(str(file)).items()}
    weight = weights["linear.weight"]
    return Dense(weight, weights.get("linear.bias", np.zeros(len(weight), np.float32)), activation)


def pooling_for(name: str, conventions: Conventions) -> Pooling:
    """Return the function from token states to a text's vector, which `embed` and the frozen learner share."""
    if conventions.pooling not in POOLINGS.values():
        raise UnknownPooling(name, conventions.pooling)
    if others := [module for module, _ in conventions.later_modules if module != "Dense"]:
        raise UnknownPooling(name, others[0])
    layers = [dense_layer(name, folder) for _, folder in conventions.later_modules]
    return Pooling(conventions.pooling, layers, conventions.width)


def pooling_and_prompt(name: str, config: Any) -> dict[str, str]:
    """Return a sentence encoder's `pooling` and `prompt`, or an empty dict for any other model.

    One that we trained further keeps them in its config.
    """
    if hasattr(config, "sentence_encoder"):
        return dict(config.sentence_encoder)
    declared = declared_conventions(name)
    return {"pooling": declared.pooling, "prompt": declared.prompt} if declared else {}


def normalise_first(tokenizer: Any, step: Any) -> None:
    """Put the normalizer `step` before the tokenizer's own."""
    backend = tokenizer.backend_tokenizer
    backend.normalizer = normalizers.Sequence([step, *filter(None, [backend.normalizer])])


def as_generic_tokenizer(tokenizer: Any) -> Any:
    """Return the tokenizer as a generic fast one, so that edits to its backend survive saving and loading.

    A model's own tokenizer class rebuilds the normalizer and the pre-tokenizer when it is loaded.
    """
    from transformers import PreTrainedTokenizerFast

    kept = {key: getattr(tokenizer, key) for key in ("model_input_names", "model_max_length", "padding_side")}
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer.backend_tokenizer, **kept, **tokenizer.special_tokens_map)


def with_prompt(tokenizer: Any, prompt: str) -> Any:
    """Return a tokenizer that puts `prompt` before every text by itself, in a pipeline or an export too."""
    normalise_first(tokenizer, normalizers.Prepend(prompt))
    return as_generic_tokenizer(tokenizer)


def for_unspaced_words(tokenizer: Any) -> Any:
    """Return a tokenizer for tagging a language that is written without spaces.

    SentencePiece puts a space marker before each word that it is given. Without it, the model sees running text.
    """
    if "Metaspace" not in str(tokenizer.backend_tokenizer.pre_tokenizer):
        return tokenizer
    tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
    return as_generic_tokenizer(tokenizer)


def drop_prompt(tokenizer: Any) -> None:
    """Undo `with_prompt`."""
    _prompt, *rest = tokenizer.backend_tokenizer.normalizer
    tokenizer.backend_tokenizer.normalizer = normalizers.Sequence(rest)
