"""Read a checkpoint's config and tokenizer without transformers, whose import takes seconds.

Where the files alone do not show what transformers would make of them, it is asked after all.
"""

from types import SimpleNamespace
from typing import Any

import tokenizers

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
    stored = CONFIG_DEFAULTS | (read_json(file) if file else {})
    if not onnx_graph.knows(SimpleNamespace(**stored)) or "num_labels" in stored:
        from selfpretrain.models.loading import load_config

        return load_config(name)
    labels = {int(number): label for number, label in (stored.get("id2label") or DEFAULT_LABELS).items()}
    width = stored.get("hidden_size", stored.get("dim"))
    return SimpleNamespace(**stored | {"id2label": labels, "num_labels": len(labels), "hidden_size": width})


def is_as_it_runs(backend: Any, settings: dict[str, Any], options: dict[str, Any]) -> bool:
    """Whether tokenizer.json holds the tokenizer that transformers would build from these settings and options."""
    if settings["tokenizer_class"] == "TokenizersBackend":  # which is that file, and takes no options
        return True
    if settings["tokenizer_class"] == "BertTokenizer":  # it has no spaces to add, which is all that an option asks
        normalizer = backend.normalizer
        found = [getattr(normalizer, key, "") for key in ("lowercase", "strip_accents", "handle_chinese_chars")]
        lowercase, chinese = (settings.get(key, True) for key in ("do_lower_case", "tokenize_chinese_chars"))
        return found == [lowercase, settings.get("strip_accents"), chinese] and backend.post_processor is not None
    is_from_version_5 = "backend" in settings  # which saves a tokenizer as it has built it
    return is_from_version_5 and all(settings.get(key) == value for key, value in options.items())


def plain_tokenizer(name: str, **options: Any) -> Any:
    """Return a checkpoint's tokenizer, as the runtime's `Tokenizer` with a `model_max_length`."""
    file, settings_file = model_file(name, "tokenizer.json"), model_file(name, "tokenizer_config.json")
    settings = read_json(settings_file) if file and settings_file else {}
    if settings.get("tokenizer_class") in INPUTS and isinstance(settings.get("pad_token"), str):
        with reading(name):
            backend = tokenizers.Tokenizer.from_buffer(file.read_bytes())  # type: ignore[union-attr]
        padding = backend.token_to_id(settings["pad_token"])
        if padding is not None and is_as_it_runs(backend, settings, options):
            backend.encode_special_tokens = settings.get("split_special_tokens", False)
            inputs = settings.get("model_input_names", INPUTS[settings["tokenizer_class"]])
            return PlainTokenizer(backend, inputs, padding, settings.get("model_max_length", 10**9))
    from selfpretrain.models.loading import load_tokenizer

    return load_tokenizer(name, **options)
