"""Changes that a recipe makes to a table before its columns are chosen: `skip_documents` and `test_label_file`."""

import dataclasses
from pathlib import Path

from selfpretrain.config.schema import Data
from selfpretrain.data.readers.opening import open_table
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.columns import matching, named
from selfpretrain.tasks.tables.labels import class_name
from selfpretrain.tasks.tables.table import DOCUMENT, BadRow, LeftOut, Record, Rows, Table


def without_documents(table: Table, prefix: str | None) -> Table:
    """Leave out the sentences of the OntoNotes documents whose id starts with `prefix`."""

    def rows() -> Rows:
        for line, record in table.rows():
            unwanted = not isinstance(record, BadRow) and str(record.get(DOCUMENT)).startswith(str(prefix))
            yield line, LeftOut(f"their document's id starts with {prefix}") if unwanted else record

    return dataclasses.replace(table, rows=rows) if prefix else table


def id_column(table: Table) -> str:
    """Return the column by which a test file and its label file are joined."""
    if not (found := named(table, column_names.IDS)):
        raise InputError(f"{table.source}: test_label_file is joined by a column called id, and there is none.")
    return found[0]


def labels_by_id(table: Table) -> dict[str, Record]:
    """Return the records of a label file by their id."""
    key, found = id_column(table), {}
    for line, record in table.rows():
        if isinstance(record, BadRow) or str(record.get(key)) in found:
            raise InputError(f"{table.source}, {table.unit} {line}: the row is unreadable, or its id is a repeat.")
        found[str(record.pop(key, None))] = record
    return found


def with_labels(table: Table, path: Path, options: Data) -> Table:
    """Join labels that come in a file of their own, as Kaggle's do. A row labelled -1 there is left out."""
    if any(matching(table, name) for name in options.label_column_name or []):
        return table
    if not path.is_file():
        raise InputError(f"test_label_file: {table.source} has no labels, and there is no {path}.")
    label_table = open_table(path, options)
    key, labels = id_column(table), labels_by_id(label_table)

    def joined(record: Record) -> Record | BadRow:
        if (cells := labels.get(str(record.get(key)))) is None:
            return BadRow(f"its id is not in {path.name}")
        unscored = set(map(class_name, cells.values())) == {"-1"}
        return LeftOut(f"{path.name} labels them -1") if unscored else record | cells

    def rows() -> Rows:
        return ((line, record if isinstance(record, BadRow) else joined(record)) for line, record in table.rows())

    added = [column for column in label_table.columns if column not in (id_column(label_table), *table.columns)]
    return dataclasses.replace(table, rows=rows, columns=table.columns + added)
