"""The tables that `predict` and `review` write: a file's own columns, and then the added ones."""

import contextlib
import csv
import dataclasses
import re
from collections.abc import Callable
from typing import Any

from selfpretrain.data.readers.json_records import parse_json
from selfpretrain.tasks.tables.prediction_columns import (
    EXTRA_COLUMN,
    added_columns,
)
from selfpretrain.tasks.tables.table import EXTRA, BadRow, Record, Rows, Table, is_blank

QUOTED_CELL = r'"(?:[^"]|"")*"'
QUOTED_HEADER = re.compile(rf"{QUOTED_CELL}(?:(?P<separator>[,\t]){QUOTED_CELL})+\n")
FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
NUMBER = re.compile(r"[-+]\d+([.,]\d+)?(e[-+]?\d+)?", re.IGNORECASE)


def needs_escape(text: str) -> bool:
    """So does a formula that has apostrophes already, or its own could not be told from ours."""
    bare = text.lstrip("'")
    return bool(FORMULA.match(bare)) and not NUMBER.fullmatch(bare)


def escape(text: str) -> str:
    """An apostrophe makes a spreadsheet show text that it would otherwise run."""
    return f"'{text}" if needs_escape(text) else text


def unescape(text: str) -> str:
    return text.removeprefix("'") if needs_escape(text) else text


def own_separator(head: list[str]) -> str | None:
    """None unless the header is as we write it: wholly quoted, and ending in added columns."""
    if not (header := QUOTED_HEADER.match("".join(head))):
        return None
    columns = next(csv.reader([header[0]], delimiter=header["separator"]))
    return header["separator"] if columns[-1] in added_columns(columns) else None


def json_in(cell: Any) -> Any:
    """A list or a map is written into a cell as JSON. Any other cell is returned as it is."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with contextlib.suppress(ValueError, RecursionError):
            return parse_json(cell)
    return cell


def changed(table: Table, change: Callable[[Record], Record], columns: list[str]) -> Table:
    def rows() -> Rows:
        return ((line, record if isinstance(record, BadRow) else change(record)) for line, record in table.rows())

    return dataclasses.replace(table, rows=rows, columns=columns)


def without_escapes(table: Table) -> Table:
    def unescaped(record: Record) -> Record:
        cells = {unescape(name): cell if name == EXTRA else unescape(cell) for name, cell in record.items()}
        # Fields that first appear far down a JSON file have no column, and are written as a map in one more cell.
        if len(cells.get(EXTRA, [])) == 1 and isinstance(late := json_in(cells[EXTRA][0]), dict):
            del cells[EXTRA]
            cells |= late
        return cells

    return changed(table, unescaped, list(map(unescape, table.columns)))


def with_extra_cells(table: Table) -> Table:
    """A row that was unreadable for its extra cells stays so, or its shifted label would pass for a sound one."""
    if not (added := added_columns(table.columns)):
        return table

    def restored(record: Record) -> Record:
        extra = json_in(record.get(EXTRA_COLUMN))
        was_predicted = not all(is_blank(record.get(name)) for name in added)
        if was_predicted or not isinstance(extra, list):
            return record
        return {name: cell for name, cell in record.items() if name != EXTRA_COLUMN} | {EXTRA: extra}

    return changed(table, restored, table.columns)


def before_prediction(table: Table) -> Table:
    """The records that the rows were written from, by which an annotation tool's export is known again."""
    if not (added := added_columns(table.columns)):
        return table
    is_json = table.form.startswith("JSON")

    def original(record: Record) -> Record:
        own = {name: cell for name, cell in record.items() if name not in added}
        if is_json:
            return own
        return {name: cell if name == "text" else json_in(cell) for name, cell in own.items() if cell != ""}

    earlier = changed(table, original, [name for name in table.columns if name not in added])
    return earlier if is_json else dataclasses.replace(earlier, form=f"JSON cells, {table.form}")
