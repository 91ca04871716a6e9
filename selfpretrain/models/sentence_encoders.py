"""How a sentence-transformers model says that its vectors are made, and how a stock classifier can make them so."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from tokenizers import normalizers, pre_tokenizers
from torch import nn
from transformers import PreTrainedTokenizerFast
from transformers.modeling_utils import load_state_dict

from selfpretrain.errors import InputError
from selfpretrain.models.loading import model_file
from selfpretrain.storage import read_json
from selfpretrain_runtime.members.pooling import ACTIVATIONS, Dense, Pooling

# Vectors get a length of 1, after which the two means are the same, unless a layer comes between.
POOLINGS = {"cls": "first", "cls_token": "first", "max": "max", "max_tokens": "max"}
POOLINGS |= dict.fromkeys(("mean", "mean_tokens", "mean_sqrt_len_tokens"), "mean")
# Their attention can be made even. MPNet and DeBERTa add a bias by distance to every layer's.
TAKE_A_POOLING_LAYER = ("bert", "roberta", "xlm-roberta", "camembert", "electra", "distilbert")
# E5's settings declare no prompt, but its card asks for this one, also where the vectors are features.
QUERY_PROMPT, CARD_ASKS_FOR_IT = "query: ", b'should start with "query: "'
MEAN_OVER_OWN = 256  # so that a token's own vector hardly counts, and fp16 still holds the sum


@dataclass
class Conventions:
    pooling: str  # first, mean or max, or else as the checkpoint words it
    length: int  # 0 where none is declared
    windows: bool = False  # a longer text is read on, and not cut
    prompt: str = ""
    lowercase: bool = False
    later_modules: list[tuple[str, str]] = field(default_factory=list)  # each one's type, such as Dense, and folder
    width: int | None = None  # where it keeps only the first numbers of a vector


def settings_in(name: str, file: str) -> Any:
    return read_json(path) if (path := model_file(name, file)) else {}


def declared_conventions(name: str) -> Conventions | None:
    """None for any other model."""
    listed = [(own["type"].rpartition(".")[2], own["path"]) for own in settings_in(name, "modules.json")]
    if not (modules := dict(listed)):
        return None
    if listed[-1][0] == "Normalize":  # every vector gets a length of 1 anyway
        listed.pop()
    later = [own for own in listed if own[0] not in ("Transformer", "Pooling")]
    pooling = settings_in(name, f"{modules['Pooling']}/config.json") if "Pooling" in modules else {}
    switched_on = [key.removeprefix("pooling_mode_") for key in pooling if key.startswith("pooling_") and pooling[key]]
    mode = str(pooling.get("pooling_mode") or " and ".join(switched_on) or ("mean" if pooling else "nothing"))
    about = settings_in(name, "config_sentence_transformers.json")
    prompt = about.get("prompts", {}).get(about.get("default_prompt_name")) or ""
    if not prompt and (card := model_file(name, "README.md")) and CARD_ASKS_FOR_IT in card.read_bytes():
        prompt = QUERY_PROMPT
    if prompt and not pooling.get("include_prompt", True):
        mode += " without the prompt"
    reading = settings_in(name, "sentence_bert_config.json")
    return Conventions(
        mode if later and "sqrt" in mode else POOLINGS.get(mode, mode),
        reading.get("max_seq_length") or 0,
        prompt=prompt,
        lowercase=bool(reading.get("do_lower_case")),
        later_modules=later,
        width=about.get("truncate_dim"),
    )


class UnknownPooling(InputError):
    def __init__(self, name: str, step: str) -> None:
        super().__init__(f"{name} makes its vectors by {step}, which only sentence-transformers itself can do.")


def dense_layer(name: str, folder: str) -> Dense:
    activation = settings_in(name, f"{folder}/config.json").get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in ACTIVATIONS:
        raise UnknownPooling(name, activation)
    if not (file := model_file(name, f"{folder}/model.safetensors") or model_file(name, f"{folder}/pytorch_model.bin")):
        raise InputError(f"{name} lacks the weights of its {folder}.")
    weights = {key: values.float().numpy().copy() for key, values in load_state_dict(str(file)).items()}
    weight = weights["linear.weight"]
    return Dense(weight, weights.get("linear.bias", np.zeros(len(weight), np.float32)), activation)


def pooling_for(name: str, conventions: Conventions) -> Pooling:
    """Return the function that both `embed` and the frozen member make their vectors with."""
    if conventions.pooling not in POOLINGS.values():
        raise UnknownPooling(name, conventions.pooling)
    if others := [module for module, _ in conventions.later_modules if module != "Dense"]:
        raise UnknownPooling(name, others[0])
    layers = [dense_layer(name, folder) for _, folder in conventions.later_modules]
    return Pooling(conventions.pooling, layers, conventions.width)


def pooling_and_prompt(name: str, config: Any) -> dict[str, str]:
    """Empty unless it is a sentence encoder. One that we trained further keeps them in its config."""
    if hasattr(config, "sentence_encoder"):
        return dict(config.sentence_encoder)
    declared = declared_conventions(name)
    return {"pooling": declared.pooling, "prompt": declared.prompt} if declared else {}


def normalise_first(tokenizer: Any, step: Any) -> None:
    backend = tokenizer.backend_tokenizer
    backend.normalizer = normalizers.Sequence([step, *filter(None, [backend.normalizer])])


def as_it_stands(tokenizer: Any) -> Any:
    """A model's own class of tokenizer would undo any change to its steps when it is loaded."""
    kept = {key: getattr(tokenizer, key) for key in ("model_input_names", "model_max_length", "padding_side")}
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer.backend_tokenizer, **kept, **tokenizer.special_tokens_map)


def with_prompt(tokenizer: Any, prompt: str) -> Any:
    """It adds the prompt itself, in a pipeline or an export too."""
    normalise_first(tokenizer, normalizers.Prepend(prompt))
    return as_it_stands(tokenizer)


def for_unspaced_words(tokenizer: Any) -> Any:
    """SentencePiece marks a space before each word. Without that mark, a tagger reads running text."""
    if "Metaspace" not in str(tokenizer.backend_tokenizer.pre_tokenizer):
        return tokenizer
    tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
    return as_it_stands(tokenizer)


def drop_prompt(tokenizer: Any) -> None:
    """Undoes `with_prompt`."""
    _prompt, *rest = tokenizer.backend_tokenizer.normalizer
    tokenizer.backend_tokenizer.normalizer = normalizers.Sequence(rest)


def can_pool_by_mean(config: Any) -> bool:
    return config.model_type in TAKE_A_POOLING_LAYER or hasattr(config, "classifier_pooling")


def set_pooling(model: Any, by_mean: bool) -> None:
    config = model.config
    if by_mean and not can_pool_by_mean(config):
        raise InputError(f"pool_by_mean: a stock {config.model_type} cannot. Pass --pool_by_mean false.")
    if hasattr(config, "classifier_pooling"):  # ModernBERT's head can do either
        config.classifier_pooling = "mean" if by_mean else "cls"
    elif by_mean and not getattr(config, "pooling_layer", False):
        add_pooling_layer(model)


def drop_pooling_layer(config: Any) -> None:
    """It gives every token the same state."""
    if getattr(config, "pooling_layer", False):
        config.num_hidden_layers, config.pooling_layer = config.num_hidden_layers - 1, False


@torch.no_grad()
def add_pooling_layer(model: Any) -> None:
    """Stock heads read the first token. So add one stock layer, which attends evenly and puts the mean there."""
    config = model.config
    layers = next(part for part in model.base_model.modules() if isinstance(part, nn.ModuleList))
    layer = copy.deepcopy(layers[-1], {id(config): config})
    for weight in layer.parameters():
        weight.zero_()
    for norm in (part for part in layer.modules() if isinstance(part, nn.LayerNorm)):
        norm.reset_parameters()
    _query, _key, value, output, *_ = (part for part in layer.modules() if isinstance(part, nn.Linear))
    nn.init.eye_(value.weight)
    nn.init.eye_(output.weight).mul_(MEAN_OVER_OWN)
    layers.append(layer)
    config.num_hidden_layers, config.pooling_layer = len(layers), True

    if pooler := getattr(model.base_model, "pooler", None):  # it was made for the first token's own vector
        nn.init.eye_(pooler.dense.weight)
        nn.init.zeros_(pooler.dense.bias)
