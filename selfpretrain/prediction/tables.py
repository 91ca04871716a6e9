"""Predict a table a few rows at a time. One row comes out for each that goes in."""

import dataclasses
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from selfpretrain.data.examples import convert_row
from selfpretrain.errors import InputError
from selfpretrain.formats.files import expand
from selfpretrain.formats.nested import unnest
from selfpretrain.formats.opening import open_table
from selfpretrain.formats.table import EXTRA, BadRow, Record, Report, Table
from selfpretrain.kinds.columns import Columns
from selfpretrain.kinds.labels import Example
from selfpretrain.kinds.layouts import find_columns
from selfpretrain.prediction.blend import CHUNK
from selfpretrain.prediction.system import System, load_system
from selfpretrain.prediction.writers import row_writer
from selfpretrain.recipe.request import requested_recipe
from selfpretrain.recipe.schema import Data

log = logging.getLogger(__name__)

EXTRA_COLUMN = "extra_cells"


def reading_options(flags: dict[str, Any], predictor: System) -> Data:
    return requested_recipe([], flags | {"kind": predictor.kind.name}, check_trainer=False).data


def input_columns(table: Table, options: Data, predictor: System) -> Columns:
    """The columns that were asked for; else those of training, if this table has them; else the obvious ones."""
    kind = options.kind if predictor.kind.columns else "text"
    trained = predictor.trained if "text_columns" in predictor.trained else {}
    # Any labels in the file are only passed on, so doubt about them must not stop it.
    columns = find_columns(table, dataclasses.replace(options, choice_answers="text"), kind, "unused", trained)
    log.info("%s: %s; text in %s", table.source, table.form, ", ".join(columns.text))
    return dataclasses.replace(columns, label=[], spans=columns.raw_text and bool(trained.get("spans")))


def added_names(table: Table, columns: Columns, predictor: System) -> dict[str, str]:
    """An input column is never overwritten."""
    names = {}
    for output in [*predictor.outputs, *["entities"] * columns.raw_text]:
        names[output] = output
        while names[output] in table.columns:
            names[output] = f"new_{names[output]}"
    return names


def with_entities(predictor: System, examples: list[Example], texts: list[Example]) -> list[dict[str, Any]]:
    """For a tagger that learnt from words, and is given raw text.

    Its tags stay those of the words between spaces, in `examples`. Its entities come from the finer words of `texts`.
    """
    rows = predictor(texts)
    unlike = [place for place, own in enumerate(examples) if own["tokens"] != texts[place]["tokens"]]
    for place, row in zip(unlike, predictor([examples[place] for place in unlike]), strict=True):
        rows[place] |= row
    return rows


def predicted_rows(table: Table, columns: Columns, predictor: System) -> Iterator[Record]:
    """A row that cannot be read keeps its place, with an empty prediction."""
    names, report = added_names(table, columns, predictor), Report(table.source, table.unit)
    finer = dataclasses.replace(columns, spans=True) if columns.raw_text and not columns.spans else None
    rows = table.rows()
    while chunk := list(itertools.islice(rows, CHUNK)):
        examples, texts = {}, []
        for line, record in chunk:
            try:
                example = convert_row(record, table, columns, report.remarker(line))
                texts += [convert_row(record, table, finer, lambda repeated: None)] if finer else []
                examples[line] = example
            except BadRow as problem:
                report.remark(line, f"not predicted, {problem}")
        usable = list(examples.values())
        found = with_entities(predictor, usable, texts) if finer else predictor(usable)
        predictions = dict(zip(examples, found, strict=True))
        for line, record in chunk:
            cells = {} if isinstance(record, BadRow) else dict(record)
            if extra := record.args[1:] if isinstance(record, BadRow) else cells.pop(EXTRA, None):
                cells[EXTRA_COLUMN] = list(extra)
            yield cells | {name: predictions.get(line, {}).get(output) for output, name in names.items()}
    for remark in report.remarks():
        log.warning("%s", remark)
    if cuts := predictor.remark_on_cuts():
        log.warning("%s: %s", table.source, cuts)


def open_input(name: str, options: Data) -> Table:
    """Several files are read as one table, if they have the same columns."""
    first, *others = (unnest(open_table(path, options)) for path in expand([name]))
    if different := [table for table in others if table.columns != first.columns]:
        raise InputError(
            f"{different[0].source} and {first.source} have different columns. Predict them one at a time."
        )
    if not others:
        return first
    records = lambda: (record for table in (first, *others) for _, record in table.rows())  # noqa: E731
    return dataclasses.replace(first, source=name, unit="row", rows=lambda: enumerate(records(), 1))


def predict_file(model: str, name: str, output: str | None, flags: dict[str, Any], every_class: bool) -> None:
    if any(output and Path(output).resolve() == path.resolve() for path in expand([name])):
        raise InputError(f"--output: {output} is the input. Choose another name.")
    predictor = load_system(model, every_class)
    options = reading_options(flags, predictor)
    table = open_input(name, options)
    reading = input_columns(table, options, predictor)
    extra = [EXTRA_COLUMN] * any(EXTRA in record for record in table.sample)
    columns = [*table.columns, *extra, *added_names(table, reading, predictor).values()]
    with row_writer(output, columns, as_json=table.form.startswith(("JSON", "CoNLL", "Parquet"))) as write:
        for row in predicted_rows(table, reading, predictor):
            write(row)
