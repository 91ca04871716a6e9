"""Predict or embed a table a few rows at a time. One row comes out for each that goes in."""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from selfpretrain.data.classes import label_type_of, typed_classes
from selfpretrain.data.examples import convert_row
from selfpretrain.formats.table import EXTRA, NOTE, ORIGINAL, BadRow, Record, Table
from selfpretrain.kinds import KINDS
from selfpretrain.kinds.columns import Columns
from selfpretrain.outputs import Outputs
from selfpretrain.prediction import inputs
from selfpretrain.prediction.embedding import Embedder
from selfpretrain.prediction.labelling import Labeller
from selfpretrain.prediction.saved import Saved
from selfpretrain.prediction.system import load_system
from selfpretrain.prediction.writers import array_writer, outputs_for, row_writer
from selfpretrain.recipe.flags import pop_switch
from selfpretrain_runtime.system import System

log = logging.getLogger(__name__)

EXTRA_COLUMN = "extra_cells"


def free_names(table: Table, wanted: Iterable[str]) -> dict[str, str]:
    """An input column is never overwritten."""
    names = {}
    for output in wanted:
        names[output] = output
        while names[output] in table.columns:
            names[output] = f"new_{names[output]}"
    return names


def added_names(table: Table, columns: Columns, labeller: Labeller) -> dict[str, str]:
    return free_names(table, [*labeller.outputs, *["entities"] * columns.raw_text])


def cells_of(record: Record | BadRow) -> Record:
    cells = {} if isinstance(record, BadRow) else dict(record)
    for key in (NOTE, ORIGINAL):
        cells.pop(key, None)
    if extra := record.args[1:] if isinstance(record, BadRow) else cells.pop(EXTRA, None):
        cells[EXTRA_COLUMN] = list(extra)
    return cells


def write_rows(
    rows: Iterable[Record], table: Table, added: Iterable[str], outputs: Outputs, output: str | None
) -> None:
    """With the table's own columns first."""
    extra = [EXTRA_COLUMN] * any(EXTRA in record for record in table.sample)
    as_json = table.form.startswith(("JSON", "CoNLL", "Parquet"))
    with row_writer(outputs, output, [*table.columns, *extra, *added], as_json) as write:
        for row in rows:
            write(row)


def report_cuts(table: Table, model: System | Embedder) -> None:
    if cuts := model.remark_on_cuts():
        log.warning("%s: %s", table.source, cuts)


def label_writer(table: Table, system: System) -> Callable[[Record], Record]:
    """A prediction gets the type of the table's own labels, so that the two compare, or else that of training's."""
    column, label_type = system.trained.get("label_column"), system.trained.get("label_type")
    if not label_type:
        return lambda row: row
    if column in table.columns and (cells := table.values(column)):
        label_type = label_type_of(cells)
    labels = dict(zip(system.decoder.classes, typed_classes(system.decoder.classes, label_type), strict=True))

    def typed(row: Record) -> Record:
        given = row["prediction"]
        return row | {"prediction": [labels[name] for name in given] if isinstance(given, list) else labels.get(given)}

    return typed


def predicted_rows(table: Table, columns: Columns, labeller: Labeller) -> Iterator[Record]:
    """A row that cannot be read keeps its place, with an empty prediction."""
    names, typed = added_names(table, columns, labeller), label_writer(table, labeller.system)
    finer = dataclasses.replace(columns, spans=True) if columns.raw_text and not columns.spans else None
    for chunk in inputs.chunks(table, finer or columns, "not predicted"):
        examples = list(chunk.examples.values())
        if finer:
            spaced = [convert_row(chunk.records[place], table, columns, lambda _: None) for place in chunk.examples]
        found = labeller(spaced, examples) if finer else labeller(examples)
        predictions = dict(zip(chunk.examples, map(typed, found), strict=True))
        for place, record in enumerate(chunk.records):
            yield cells_of(record) | {name: predictions.get(place, {}).get(output) for output, name in names.items()}
    report_cuts(table, labeller.system)


def embedded_chunks(table: Table, columns: Columns, embedder: Embedder) -> Iterator[np.ndarray]:
    for chunk in inputs.chunks(table, columns, "its vector is zero"):
        yield chunk.spread(embedder(list(map(KINDS[columns.kind].texts, chunk.examples.values()))), 0)
    report_cuts(table, embedder)


def predict_file(
    model: str, name: str, output: str | None, flags: dict[str, Any], every_class: bool, min_probability: float | None
) -> None:
    outputs = outputs_for("predict", model, name, output, pop_switch(flags, "overwrite"))
    system = load_system(Saved(model))
    labeller = Labeller(system, every_class, min_probability)
    options = inputs.reading_options(flags, KINDS[system.kind])
    table = inputs.open_input(name, options)
    columns = inputs.input_columns(table, options, KINDS[system.kind], system.trained)
    inputs.announce(table, columns)
    added = added_names(table, columns, labeller).values()
    write_rows(predicted_rows(table, columns, labeller), table, added, outputs, output)
    if min_probability:
        log.info("%s rows are less sure than %g, and have no prediction.", f"{labeller.withheld:,}", min_probability)


def embed_file(model: str, name: str, output: str, flags: dict[str, Any]) -> None:
    outputs = outputs_for("embed", model, name, output, pop_switch(flags, "overwrite"), (".npy",))
    embedder, options = Embedder(Saved(model)), inputs.reading_options(flags, None)
    table = inputs.open_input(name, options)
    columns = inputs.columns_to_embed(table, options, embedder.trained)
    inputs.announce(table, columns)
    with array_writer(outputs, output, embedder.width) as write:
        for vectors in embedded_chunks(table, columns, embedder):
            write(vectors)
