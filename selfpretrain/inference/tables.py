"""`predict` and `embed` for a table, a chunk at a time. One row comes out for each that goes in."""

import dataclasses
import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from selfpretrain.config.flags import pop_switch
from selfpretrain.config.schema import Data
from selfpretrain.data.classes import label_type_of
from selfpretrain.inference import inputs
from selfpretrain.inference.embedding import Embedder
from selfpretrain.inference.saved import Saved
from selfpretrain.inference.system import load_system, renamed_as_asked
from selfpretrain.inference.writers import array_writer, outputs_for, row_writer
from selfpretrain.models.placement import Placement
from selfpretrain.outputs import Outputs
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.ner import items_of
from selfpretrain.tasks.tables.columns import Columns
from selfpretrain.tasks.tables.labels import Example, text_of
from selfpretrain.tasks.tables.table import EXTRA, NOTE, ORIGINAL, BadRow, Record, Table
from selfpretrain_runtime.labelling import Labeller, PredictOptions
from selfpretrain_runtime.system import System

log = logging.getLogger(__name__)

EXTRA_COLUMN = "extra_cells"  # for the cells of a row that is longer than the header


def free_names(table: Table, wanted: Iterable[str]) -> dict[str, str]:
    """Map each output to a column name that the table lacks, so that no input column is overwritten."""
    names = {}
    for output in wanted:
        names[output] = output
        while names[output] in table.columns:
            names[output] = f"new_{names[output]}"
    return names


def added_names(table: Table, columns: Columns, labeller: Labeller) -> dict[str, str]:
    """Map each output of `predict` to the name of its column."""
    return free_names(table, [*labeller.outputs, "entities"] if columns.raw_text else labeller.outputs)


def cells_of(record: Record | BadRow) -> Record:
    """Return the cells of an input row that go into the output, and a `BadRow`'s line if it has kept that."""
    cells = {} if isinstance(record, BadRow) else dict(record)
    for key in (NOTE, ORIGINAL):  # the file reader's own notes
        cells.pop(key, None)
    if extra := record.args[1:] if isinstance(record, BadRow) else cells.pop(EXTRA, None):
        cells[EXTRA_COLUMN] = list(extra)
    return cells


def write_rows(
    rows: Iterable[Record], table: Table, added: Iterable[str], outputs: Outputs, output: str | None
) -> None:
    """Write rows to a file or to standard output, with the table's own columns before the `added` ones."""
    extra = [EXTRA_COLUMN] if any(EXTRA in record for record in table.sample) else []
    as_json = table.form.startswith(("JSON", "CoNLL", "Parquet"))
    with row_writer(outputs, output, [*table.columns, *extra, *added], as_json) as write:
        for row in rows:
            write(row)


def warn_of_truncation(table: Table, model: System | Embedder) -> None:
    """Warn if the model has truncated texts since the last such call."""
    if warning := model.truncation_warning():
        log.warning("%s: %s", table.source, warning)


def pop_predict_options(flags: dict[str, Any]) -> PredictOptions:
    """Take the flags of `PredictOptions` out of a command's."""
    return PredictOptions(
        **{option.name: flags.pop(option.name) for option in dataclasses.fields(PredictOptions) if option.name in flags}
    )


def match_label_type(table: Table, labeller: Labeller) -> None:
    """Have predictions take the type of the table's own labels, if it has any, so that the two compare equal."""
    column = labeller.system.trained.get("label_column")
    if labeller.label_type and column in table.columns and (cells := table.values(column)):
        labeller.label_type = label_type_of(cells)


def as_given(record: Any, columns: Columns, labeller: Labeller) -> Example:
    """Return what the labeller needs of a row beyond its example: the text as the user wrote it.

    That is `spaced`, the words between its spaces, for a tagger, and `given`, the unstripped texts, for `--explain`.
    """
    if columns.raw_text and not columns.spans:
        return {"spaced": items_of(record.get(columns.text[0]))}
    if labeller.options.explain:
        return {"given": [text_of(record.get(name), strip=False) for name in columns.text]}
    return {}


def predicted_rows(table: Table, columns: Columns, labeller: Labeller) -> Iterator[Record]:
    """Yield each row with its predictions. One that cannot be read keeps its place, with an empty prediction."""
    names = added_names(table, columns, labeller)
    match_label_type(table, labeller)
    for chunk in inputs.chunks(table, dataclasses.replace(columns, spans=columns.raw_text), "not predicted"):
        examples = [
            example | as_given(chunk.records[place], columns, labeller) for place, example in chunk.examples.items()
        ]
        predictions = dict(zip(chunk.examples, labeller(examples), strict=True))
        for place, record in enumerate(chunk.records):
            yield cells_of(record) | {name: predictions.get(place, {}).get(output) for output, name in names.items()}
    warn_of_truncation(table, labeller.system)
    if drift := labeller.drift.remark():
        log.warning("warning: %s: %s", table.source, drift)


def embedded_chunks(table: Table, columns: Columns, embedder: Embedder) -> Iterator[np.ndarray]:
    """Yield the vectors of a table's rows, a chunk at a time."""
    for chunk in inputs.chunks(table, columns, "its vector is zero"):
        yield chunk.spread(embedder(list(map(KINDS[columns.kind].texts, chunk.examples.values()))), 0)
    warn_of_truncation(table, embedder)


def write_predictions(labeller: Labeller, table: Table, options: Data, outputs: Outputs, output: str | None) -> None:
    """Predict a table, and write it out with the added columns."""
    columns = inputs.input_columns(table, options, KINDS[labeller.system.kind], labeller.system.trained)
    inputs.announce(table, columns)
    added = added_names(table, columns, labeller).values()
    write_rows(predicted_rows(table, columns, labeller), table, added, outputs, output)


def predict_file(model: str, name: str, output: str | None, flags: dict[str, Any]) -> None:
    """Run `selfpretrain predict` on the file `name`. Without `output`, the rows go to standard output."""
    outputs = outputs_for("predict", model, name, output, pop_switch(flags, "overwrite"))
    predict_options = pop_predict_options(flags)
    system = load_system(saved := Saved(model), Placement.pop_from(flags))
    options = inputs.reading_options(flags, KINDS[system.kind])
    system = renamed_as_asked(system, options.rename, options.rename and saved.data_options.rename)
    labeller = Labeller(system, predict_options)
    if promise := labeller.promise:
        expected = "For a precision of %g, an answer needs a probability of %.3f. Expect about %.0f%% to be given."
        log.info(expected, predict_options.precision, promise.threshold, 100 * promise.share)
    write_predictions(labeller, inputs.open_input(name, options), options, outputs, output)
    if promise or predict_options.min_probability:
        log.info("Answers were held back in %s rows.", f"{labeller.withheld:,}")


def embed_file(model: str, name: str, output: str, flags: dict[str, Any]) -> None:
    """Run `selfpretrain embed` on the file `name`."""
    outputs = outputs_for("embed", model, name, output, pop_switch(flags, "overwrite"), endings=(".npy",))
    embedder = Embedder(Saved(model), Placement.pop_from(flags), fast=pop_switch(flags, "fast"))
    options = inputs.reading_options(flags, kind=None)
    table = inputs.open_input(name, options)
    columns = inputs.columns_to_embed(table, options, embedder.trained)
    inputs.announce(table, columns)
    with array_writer(outputs, output, embedder.width) as write:
        for vectors in embedded_chunks(table, columns, embedder):
            write(vectors)
