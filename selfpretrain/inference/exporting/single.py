"""Export the stock network by itself, at the top of the folder, as onnxruntime, Optimum and transformers.js read it."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from selfpretrain.errors import InputError
from selfpretrain.inference.embedding import VECTORS, conventions_of, prepare_texts, vector_width
from selfpretrain.inference.exporting.graphs import Exported, Graphs, hide_vectors
from selfpretrain.inference.saved import EMBEDDING, SINGLE_GRAPH, Saved
from selfpretrain.models.config_facts import NoHead, kind_of, limits_of
from selfpretrain.models.loading import check_encoder, load_config, load_tokenizer
from selfpretrain.models.sentence_encoders import Conventions, pooling_for
from selfpretrain.storage import write_json
from selfpretrain.tasks.kind import ANSWERS, TAGS, TaskKind
from selfpretrain_runtime.encoding import Limits
from selfpretrain_runtime.members.pooling import Pooling


def kind_of_stock(saved: Saved) -> TaskKind | None:
    """Return the kind of task of the stock network, or None for an encoder that was only pretrained."""
    config = load_config(saved.stock_model())
    try:
        return kind_of(saved.network, config)
    except NoHead:
        if getattr(config, "selfpretrain", {}).get("kind"):
            raise
        check_encoder(saved.name, config)
        return None


def write_tokenizer(tokenizer: Any, limits: Limits, kind: TaskKind | None, folder: Path) -> None:
    """Write a tokenizer that pads and truncates by itself. What it cuts off is in an encoding's `overflowing`."""
    standalone = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    standalone.enable_padding(pad_id=tokenizer.pad_token_id, pad_token=tokenizer.pad_token)
    if kind and kind.head == ANSWERS:
        stride = min(limits.overlap, limits.length // 4)  # it must be less than the room that the question leaves
        standalone.enable_truncation(limits.length, stride=stride, strategy="only_second")
    else:
        standalone.enable_truncation(limits.length)
    standalone.save(str(folder / "tokenizer.json"))
    # A model's own class of tokenizer would rebuild it, and lose a prompt or the case.
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": limits.length}
    settings |= {"model_input_names": tokenizer.model_input_names, **tokenizer.special_tokens_map}
    write_json(folder / "tokenizer_config.json", settings)


def remarks(saved: Saved, kind: TaskKind | None, limits: Limits, trained: dict[str, Any]) -> list[str]:
    """Return the sentences on how the network alone differs from `predict`."""
    lines = []
    if saved.ensemble_folder and (summary := saved.summary):
        alone, whole = (f"{100 * summary[name]['score']:.1f}" for name in ("model", "best"))
        lines.append(f"Test {summary['metric']}: {alone} for model/, and {whole} for the blend.")
    if threshold := trained.get("cut"):
        lines.append(f"Give a label whose sigmoid is above {threshold:.3f}. That is `selfpretrain.cut` in config.json.")
    if kind is None:
        lines.append("The checkpoint has no head for labels, so its output is the vectors that `embed` gives.")
    if limits.windows or (kind and kind.head in (TAGS, ANSWERS)):
        lines.append(f"Its tokenizer cuts a text at {limits.length} tokens, where selfpretrain reads on in windows.")
    if trained.get("valid_tags"):
        lines.append("It leaves it to you to decode a valid sequence of tags.")
    return lines


def embedding_of(saved: Saved, tokenizer: Any, config: Any, is_needed: bool) -> tuple[Conventions, Pooling | None]:
    """Return how the network embeds. A classifier whose declared modules `embed` refuses is exported without that."""
    try:
        conventions = conventions_of(saved, tokenizer, config)
        return conventions, pooling_for(saved.network, conventions)
    except InputError:
        if is_needed:
            raise
        return Conventions("first", 0), None


def write_single(saved: Saved, graphs: Graphs, folder: Path) -> str:
    """Write the network's graph, tokenizer and config, and return what to tell the user about them."""
    kind, config = kind_of_stock(saved), load_config(saved.network)
    tokenizer = load_tokenizer(saved.network, **(kind.tokenizer_options if kind else {}))
    conventions, pooling = embedding_of(saved, tokenizer, config, is_needed=not kind)
    if kind:
        limits = limits_of(tokenizer, config)
    else:
        prepare_texts(tokenizer, conventions)
        conventions = replace(conventions, prompt="", lowercase=False)  # the tokenizer now sees to these
        limits = Limits(conventions.length, windows=conventions.windows)
    module = Exported(saved.network, kind.head if kind else None, tokenizer.model_input_names, pooling)
    graphs.write(module, tokenizer, folder / SINGLE_GRAPH)
    outputs = [name for name in module.outputs if not kind or name != VECTORS]
    if outputs != module.outputs:
        hide_vectors(folder / SINGLE_GRAPH)
    if pooling:
        embedding = {"conventions": asdict(conventions), "padding": tokenizer.pad_token_id}
        setattr(config, EMBEDDING, embedding | {"width": vector_width(pooling, config)})
    (folder / "onnx").mkdir()
    shutil.copyfile(folder / SINGLE_GRAPH, folder / "onnx" / SINGLE_GRAPH)  # where transformers.js looks
    write_tokenizer(tokenizer, limits, kind, folder)
    config.to_json_file(folder / "config.json", use_diff=True)
    signature = f"{SINGLE_GRAPH} is the stock network alone, from {', '.join(module.inputs)} to {', '.join(outputs)}."
    return " ".join([signature, *remarks(saved, kind, limits, getattr(config, "selfpretrain", {}))])
