"""Load configs, tokenizers and weights from a folder or the Hub, or build a config from a recipe's architecture."""

import contextlib
import os
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import HfApi, get_cached_repo_tree, hf_hub_download, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import (
    CachedRepoTreeNotFoundError,
    EntryNotFoundError,
    HfHubHTTPError,
    LocalEntryNotFoundError,
)
from safetensors import SafetensorError
from transformers import AutoConfig, AutoTokenizer

from selfpretrain.config.schema import Encoder, Stage
from selfpretrain.config.scripts import Kind
from selfpretrain.errors import InputError
from selfpretrain.storage import id_and_commit
from selfpretrain.tasks.kind import TAGS, TaskKind
from selfpretrain.tasks.tables.tags import in_bio
from selfpretrain_runtime.kinds.decoder import Decoder

# The keys of a recipe's `encoder` section that go into a new config as they are.
ARCHITECTURE = """num_hidden_layers hidden_size num_attention_heads intermediate_size embedding_size
    max_position_embeddings type_vocab_size layer_norm_eps""".split()
FROM_ELSEWHERE = {"from_elsewhere": True}  # stands in for `config.selfpretrain` in a model that we did not train
# Each dropout key of a recipe, and its names in the configs of different model types.
DROPOUT_NAMES = {
    "dropout": ("hidden_dropout_prob", "dropout", "summary_last_dropout"),
    "attention_dropout": ("attention_probs_dropout_prob", "attention_dropout"),
}


@contextlib.contextmanager
def loading(name: str) -> Iterator[None]:
    """Wrap a load: hide transformers' expected report of new head weights, and turn its errors into InputErrors."""
    if name.startswith((".", "/", "~")) and not Path(name).is_dir():
        raise InputError(f"{name}: no such model folder.")
    # Given only pytorch_model.bin, transformers would ask the Hub to open a pull request on that repository.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError, pickle.UnpicklingError) as error:
        raise InputError(f"{name}: cannot load it as a folder or a Hub model. {str(error).splitlines()[0]}") from None
    finally:
        transformers.logging.set_verbosity(verbosity)


def is_known_to_lack(repository: str, file: str, commit: str | None) -> bool:
    """Whether the local Hub cache records that the model has no such file."""
    if (known := try_to_load_from_cache(repository, file, revision=commit)) is not None:
        return not isinstance(known, str)  # a path, or else the cache's marker for a missing file
    try:
        return file not in [listed.path for listed in get_cached_repo_tree(repository, revision=commit)]
    except CachedRepoTreeNotFoundError:
        return False


def model_file(name: str, file: str) -> Path | None:
    """Return a model's file from its folder or from the Hub, or None if the model has no such file."""
    if Path(name).is_dir():
        return Path(name, file) if Path(name, file).is_file() else None
    repository, commit = id_and_commit(name)
    with loading(name):
        if commit and is_known_to_lack(repository, file, commit):  # without a network, asking again takes long
            return None
        try:
            return Path(hf_hub_download(repository, file, revision=commit))
        except LocalEntryNotFoundError as error:
            # A mirror of the Hub may answer with a plain 404, which the client takes for a lost connection.
            is_not_found = isinstance(error.__cause__, HfHubHTTPError) and error.__cause__.response.status_code == 404
            if is_not_found or is_known_to_lack(repository, file, commit):
                return None
            raise InputError(
                f"{name} is not a folder, the Hub cannot be reached, and the cache does not say whether it has {file}. "
                f"With a network, run this command once, or fetch the whole model with `hf download {repository}`."
            ) from None
        except EntryNotFoundError:
            return None


def download_model(name: str) -> str:
    """Download one format of the weights, with any ELECTRA generator and tokenizer, and return the local folder."""
    if Path(name).is_dir():
        return name
    repository, commit = id_and_commit(name)
    with loading(name):
        files = HfApi().list_repo_files(repository, revision=commit)
        weights = "*.safetensors" if "model.safetensors" in files else "pytorch_model*.bin"
        wanted = [weights, "*.json", "*.txt", "*.model", "recipe.yaml"]
        unwanted = ["checkpoint-*", "onnx/*", "coreml/*"]
        return snapshot_download(repository, revision=commit, allow_patterns=wanted, ignore_patterns=unwanted)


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


def row_names(config: Any) -> list[str]:
    """Return the class names in the order of the head's outputs."""
    return [config.id2label[index] for index in sorted(config.id2label)]


def span_decoder_of(config: Any) -> dict[str, Any]:
    """Return the settings that decode answer spans. A model that we did not train is allowed to find no answer."""
    return dict(getattr(config, "span_decoder", {"null_score_diff_threshold": 0.0}))


def decoder_of(config: Any, kind: TaskKind) -> Decoder:
    """Return the Decoder that turns this model's logits into predictions."""
    trained = getattr(config, "selfpretrain", FROM_ELSEWHERE)
    classes, scheme = row_names(config), None
    if kind.head == TAGS and trained.get("from_elsewhere"):  # our own taggers always learn BIO tags
        classes, scheme = in_bio(classes)
    return kind.decoder.of(trained | {"classes": classes, "scheme": scheme, "span_decoder": span_decoder_of(config)})


def kind_of_classifier(config: Any) -> Kind:
    """Tell from a sequence classifier's config whether it is for classes, several labels or regression."""
    if config.problem_type == "multi_label_classification":
        return "multilabel"
    return "regression" if config.num_labels == 1 else "classification"


def longest_input(config: Any) -> int:
    """Return the most tokens that a model can read. RoBERTa's positions start after its padding id."""
    is_like_roberta = "roberta" in config.model_type or config.model_type in ("camembert", "mpnet")
    unused = config.pad_token_id + 1 if is_like_roberta else 0
    return int(getattr(config, "max_position_embeddings", 10**9)) - unused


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
