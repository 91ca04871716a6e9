"""Read a checkpoint's config and tokenizer without transformers, whose import takes seconds.

Where the files alone do not show what transformers would make of them, it is asked after all.
"""

from types import SimpleNamespace
from typing import Any

import tokenizers
from tokenizers.pre_tokenizers import BertPreTokenizer

from selfpretrain.models import onnx_graph
from selfpretrain.models.files import model_file, reading
from selfpretrain.storage import read_json
from selfpretrain_runtime.encoding import PlainTokenizer

# A config.json leaves these out when they have their default values.
CONFIG_DEFAULTS = {"model_type": None, "architectures": None, "problem_type": None}
DEFAULT_LABELS = {"0": "LABEL_0", "1": "LABEL_1"}
WITHOUT_TYPES, WITH_TYPES = ["input_ids", "attention_mask"], ["input_ids", "token_type_ids", "attention_mask"]
# The inputs that each class of tokenizer gives, unless its settings name them.
INPUTS = dict.fromkeys(
    ("TokenizersBackend", "DistilBertTokenizer", "RobertaTokenizer", "XLMRobertaTokenizer", "MPNetTokenizer"),
    WITHOUT_TYPES,
) | {"BertTokenizer": WITH_TYPES}


def plain_config(name: str) -> Any:
    """Return a checkpoint's config, with the attributes that applying it takes. It is no object to build a model of."""
    file = model_file(name, "config.json")
    with reading(name):
        stored = CONFIG_DEFAULTS | (read_json(file) if file else {})
    is_known = onnx_graph.knows(SimpleNamespace(**stored))
    if not (is_known and onnx_graph.states_its_sizes(stored)) or "num_labels" in stored:
        from selfpretrain.models.loading import load_config

        return load_config(name)
    labels = {int(number): label for number, label in (stored.get("id2label") or DEFAULT_LABELS).items()}
    width = stored.get("hidden_size", stored.get("dim"))
    return SimpleNamespace(**stored | {"id2label": labels, "num_labels": len(labels), "hidden_size": width})


def named_tokens(settings: dict[str, Any]) -> set[str]:
    """Return the special and the added tokens that a tokenizer's settings name."""
    named = [value for key, value in settings.items() if key.endswith("_token") and isinstance(value, str | dict)]
    for key in ("added_tokens_decoder", "additional_special_tokens", "extra_special_tokens"):
        listed = settings.get(key) or []
        named += listed.values() if isinstance(listed, dict) else listed
    return {token if isinstance(token, str) else token["content"] for token in named}


def is_complete(name: str, backend: Any, settings: dict[str, Any]) -> bool:
    """Whether tokenizer.json has a vocabulary, and every token that transformers would add to it."""
    added = {token.content for token in backend.get_added_tokens_decoder().values()}
    wanted = named_tokens(settings) | {settings["pad_token"]}
    if file := model_file(name, "added_tokens.json"):
        wanted |= set(read_json(file))
    return wanted <= added and backend.get_vocab_size() > len(added) + 1


def needs_no_changes(backend: Any, settings: dict[str, Any], options: dict[str, Any]) -> bool:
    """Whether tokenizer.json holds the tokenizer that transformers would build from these settings and options."""
    if settings["tokenizer_class"] == "TokenizersBackend":  # which is that file, and takes no options
        return True
    if settings["tokenizer_class"] == "BertTokenizer":  # it has no spaces to add, which is all that an option asks
        normalizer = backend.normalizer
        found = [getattr(normalizer, key, "") for key in ("lowercase", "strip_accents", "handle_chinese_chars")]
        lowercase, chinese = (settings.get(key, True) for key in ("do_lower_case", "tokenize_chinese_chars"))
        is_bert = isinstance(backend.pre_tokenizer, BertPreTokenizer) and backend.post_processor is not None
        return is_bert and found == [lowercase, settings.get("strip_accents"), chinese]
    is_from_version_5 = "backend" in settings  # which saves a tokenizer as it has built it
    return is_from_version_5 and all(settings.get(key) == value for key, value in options.items())


def read_tokenizer(name: str, options: dict[str, Any]) -> PlainTokenizer | None:
    """Return the tokenizer in a checkpoint's tokenizer.json, or None if transformers would build another."""
    file, settings_file = model_file(name, "tokenizer.json"), model_file(name, "tokenizer_config.json")
    if not (file and settings_file):
        return None
    settings = read_json(settings_file)
    if settings.get("tokenizer_class") not in INPUTS or not isinstance(settings.get("pad_token"), str):
        return None
    backend = tokenizers.Tokenizer.from_buffer(file.read_bytes())
    inputs = settings.get("model_input_names", INPUTS[settings["tokenizer_class"]])
    length = settings.get("model_max_length")
    if not (length and is_complete(name, backend, settings) and needs_no_changes(backend, settings, options)):
        return None
    backend.encode_special_tokens = settings.get("split_special_tokens", False)
    padding: Any = backend.token_to_id(settings["pad_token"])  # `is_complete` has found it
    return PlainTokenizer(backend, inputs, padding, length)


def plain_tokenizer(name: str, **options: Any) -> Any:
    """Return a checkpoint's tokenizer, as the runtime's `Tokenizer` with a `model_max_length`."""
    with reading(name):
        if tokenizer := read_tokenizer(name, options):
            return tokenizer
    from selfpretrain.models.loading import load_tokenizer

    return load_tokenizer(name, **options)
