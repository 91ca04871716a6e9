"""Write a system as `selfpretrain_runtime/serving/exported.py` reads it, and check it against the original."""

import dataclasses
import shutil
from pathlib import Path
from typing import Any

from selfpretrain.inference.exporting.graphs import Exported, Graphs, require_alike, write_int8
from selfpretrain.inference.saved import Saved
from selfpretrain.models.applying import built_graph
from selfpretrain.models.config_facts import kind_of
from selfpretrain.models.loading import load_tokenizer
from selfpretrain.models.plain_loading import plain_config
from selfpretrain.storage import write_json
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.kinds.decoder import Decoder
from selfpretrain_runtime.members.network import Network
from selfpretrain_runtime.members.types import MEMBER_TYPES, type_name_of
from selfpretrain_runtime.serving import exported
from selfpretrain_runtime.serving.rows import example_of
from selfpretrain_runtime.side_columns import side_columns_of
from selfpretrain_runtime.system import Model, System

# Texts that an export is checked on, beside the first few validation rows.
SHORT, LONG = "Is it Ms. Müller's 2nd card? 東京 😀", "one word, and then another word. " * 120
ROWS_CHECKED = 32


def stored_decoder(decoder: Decoder) -> dict[str, Any]:
    return {"type": type(decoder).__name__} | dataclasses.asdict(decoder)


def write_transformer(model: Model, source: str, graphs: Graphs, folder: Path, int8: bool) -> dict[str, Any]:
    """Write a member's transformer as ONNX, if it has one, and return what member.json says of it."""
    if not (encoder := MEMBER_TYPES[type_name_of(model)].transformer_of(model)):
        return {}
    tokenizer, config, file = encoder.tokenizer, plain_config(source), folder / exported.GRAPH
    tokenizer.backend_tokenizer.save(str(folder / exported.TOKENIZER), pretty=False)
    head = kind_of(source, config).head if isinstance(model, Network) else None
    if graph := built_graph(source, head, tokenizer, int8):
        graph.save(file)
    else:
        graphs.write(Exported(source, head, tokenizer.model_input_names), load_tokenizer(source), file)
        if int8:
            write_int8(file, file)
    stored = {"inputs": tokenizer.model_input_names, "padding": tokenizer.pad_token_id, "width": config.hidden_size}
    # The key `int8` marks a traced graph in int8, which rounds by the whole batch and so takes one row at a time.
    return stored | {"limits": dataclasses.asdict(encoder.limits), "int8": int8 and not graph}


def write_member(model: Model, source: str, graphs: Graphs, folder: Path, int8: bool = False) -> None:
    """Export the member that was loaded from `source`: copy its arrays, and write any transformer as ONNX."""
    folder.mkdir(parents=True)
    stored: dict[str, Any] = {"type": type_name_of(model)}
    for name in MEMBER_TYPES[stored["type"]].files:
        shutil.copyfile(Path(source, name), folder / name)
    if isinstance(model, Network):
        stored["decoder"] = stored_decoder(model.decoder)
    write_json(folder / exported.MEMBER, stored | write_transformer(model, source, graphs, folder, int8))


def write_description(system: System, folder: Path) -> None:
    """Write system.json, and delete the folders of members that the system does not have."""
    stored = {"format": exported.FORMAT, "kind": system.kind, "decoder": stored_decoder(system.decoder)}
    stored |= {"members": list(system.models), "weightings": list(map(dataclasses.asdict, system.weightings))}
    write_json(folder / exported.FILE, stored | {"trained": system.trained})
    for member in (folder / exported.MEMBERS).iterdir():
        if member.name not in system.models:
            shutil.rmtree(member)


def made_up_rows(system: System) -> list[Any]:
    """Return a short row and a long one, in the form that the system's kind of task takes."""
    sides = len(system.trained.get("text_columns", [""]))  # 2 for pairs
    forms = {
        "ner": lambda text: text,
        "qa": lambda text: {"question": "Whose is it?", "context": text},
        "choice": lambda text: {"context": text, "choices": ["It is hers.", "It is not."]},
    }
    as_row = forms.get(system.kind, lambda text: text if sides == 1 else [text] * sides)
    if features := side_columns_of(system.trained):
        empty_cells = {column.name: None for column in features}
        return [dict.fromkeys(system.trained["text_columns"], text) | empty_cells for text in (SHORT, LONG)]
    return [as_row(SHORT), as_row(LONG)]


def write_system(
    saved: Saved, system: System, validation: list[Example], graphs: Graphs, folder: Path, threads: int | None
) -> System:
    """Export a system, check its logits against the original's, and return it as the runtime loads it."""
    for name, model in system.models.items():
        source = str(saved.ensemble_folder / name) if saved.ensemble_folder else saved.network
        write_member(model, source, graphs, folder / exported.MEMBERS / name)
    write_description(system, folder)

    opened, made_up = exported.open_export(folder, threads), [example_of(row, system) for row in made_up_rows(system)]
    for examples in filter(None, (made_up, validation[:ROWS_CHECKED])):
        wanted, found = system.member_logits(examples), opened.member_logits(examples)
        for name in wanted:
            require_alike(wanted[name], found[name], name)
        require_alike(system.combined(wanted, examples), opened.combined(found, examples), "the whole system")
    return opened
