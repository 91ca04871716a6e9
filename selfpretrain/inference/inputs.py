"""Read the rows that a saved model is applied to, from files or from memory, a chunk at a time."""

import dataclasses
import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from selfpretrain.config.request import requested_recipe
from selfpretrain.config.schema import Data
from selfpretrain.data.examples import convert_row
from selfpretrain.data.readers.annotation_tools.recognition import one_example_a_row
from selfpretrain.data.readers.opening import open_tables
from selfpretrain.errors import InputError
from selfpretrain.progress import progress
from selfpretrain.tasks.kind import TaskKind
from selfpretrain.tasks.tables.columns import Columns
from selfpretrain.tasks.tables.labels import Example
from selfpretrain.tasks.tables.layouts import find_columns
from selfpretrain.tasks.tables.table import SAMPLE_ROWS, BadRow, Record, Report, Table
from selfpretrain_runtime.system import CHUNK

log = logging.getLogger(__name__)


def reading_options(flags: dict[str, Any], kind: TaskKind | None) -> Data:
    """Turn a command's flags into the options for reading its input."""
    flags = flags | {"learn_word_rules": None} | ({"kind": kind.name} if kind else {})  # a tagger stores its own
    return requested_recipe([], flags, check_trainer=False).data


def open_input(name: str, options: Data, with_labels: bool = False) -> Table:
    """Open a file as a table. Several files are read as one, if they have the same columns."""
    first, *others = (one_example_a_row(table, options, with_labels) for table in open_tables([name], options))
    if different := [table for table in others if table.columns != first.columns]:
        raise InputError(f"{different[0].source} and {first.source} have different columns. Give them one at a time.")
    if not others:
        return first

    def rows() -> Iterator[tuple[int, Record | BadRow]]:
        return enumerate((record for table in (first, *others) for _, record in table.rows()), 1)

    return dataclasses.replace(first, source=name, unit="row", rows=rows)


def input_columns(table: Table, options: Data, kind: TaskKind, trained: dict[str, Any]) -> Columns:
    """Find the columns to predict from: those asked for, else those of training, else the obvious ones."""
    trained = trained if "text_columns" in trained else {}  # a model from elsewhere has no stored layout
    if options.feature_column_names and "features" not in trained:
        raise InputError("--features: this model reads only text. Of a fit, name the whole folder and not model/.")
    # Labels are only passed on, so doubt about them, such as how answers number the choices, must not stop it.
    options = dataclasses.replace(options, choice_answers="text", rename=None)
    columns = find_columns(table, options, options.kind if kind.columns else "text", labels="unused", trained=trained)
    return dataclasses.replace(columns, label=[], spans=columns.raw_text and bool(trained.get("spans")))


def columns_to_embed(table: Table, options: Data, trained: dict[str, Any]) -> Columns:
    """Find the columns to embed. Any text will do, whatever the model was trained for."""
    is_text_model = "text_columns" in trained and trained.get("kind") in ("classification", "multilabel", "regression")
    layout: dict[str, Any] = trained | {"label_columns": [], "features": []} if is_text_model else {}
    options = dataclasses.replace(options, choice_answers="text")  # how answers number the choices does not matter
    columns = find_columns(table, options, options.kind, labels="unused", trained=layout)
    return dataclasses.replace(columns, label=[])


def announce(table: Table, columns: Columns) -> None:
    log.info("%s: %s; text in %s", table.source, table.form, ", ".join(columns.text))


@dataclass
class Chunk:
    """Some consecutive rows of a table, and the examples that were read from them."""

    records: list[Record | BadRow]
    examples: dict[int, Example]  # by their place among the records; a row that cannot be read has none

    def spread(self, values: np.ndarray, filler: float) -> np.ndarray:
        """Expand values from one for each example to one for each record. An unreadable record gets `filler`."""
        by_record = np.full((len(self.records), *values.shape[1:]), filler, values.dtype)
        by_record[list(self.examples)] = values
        return by_record


def with_progress(table: Table) -> Iterator[tuple[int, Record | BadRow]]:
    """Iterate over a table's rows, with a progress bar if they are many."""
    if len(table.sample) < SAMPLE_ROWS:
        return table.rows()
    total = sum(1 for _ in table.rows())
    return iter(progress(table.source, total, "rows", table.rows()))


def chunks(table: Table, columns: Columns, fate: str, report: Report | None = None) -> Iterator[Chunk]:
    """Yield a table in chunks, and warn of its bad rows at the end. `fate` tells the user what becomes of those."""
    report, rows = report or Report(table.source, table.unit), with_progress(table)
    while lines := list(itertools.islice(rows, CHUNK)):
        chunk = Chunk([record for _, record in lines], {})
        for place, (line, record) in enumerate(lines):
            try:
                chunk.examples[place] = convert_row(record, table, columns, report.remarker(line))
            except BadRow as problem:
                report.remark(line, f"{fate}, {problem}")
        yield chunk
    for line, remark in table.remarks.items():
        report.remark(line, remark)
    for remark in report.remarks():
        log.warning("%s", remark)
