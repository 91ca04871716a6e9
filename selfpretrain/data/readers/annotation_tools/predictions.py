"""Read back the tables that `predict` and `review` write: the input's columns, followed by the added ones.

Cells that a spreadsheet would run as formulas are escaped when they are written, and unescaped here.
"""

import contextlib
import csv
import dataclasses
import re
from collections.abc import Callable
from typing import Any

from selfpretrain.data.readers.json_records import parse_json
from selfpretrain.tasks.tables.prediction_columns import EXTRA_COLUMN, added_columns
from selfpretrain.tasks.tables.table import EXTRA, BadRow, Record, Rows, Table, is_blank

QUOTED_CELL = r'"(?:[^"]|"")*"'
QUOTED_HEADER = re.compile(rf"{QUOTED_CELL}(?:(?P<separator>[,\t]){QUOTED_CELL})+\n")
FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
NUMBER = re.compile(r"[-+]\d+([.,]\d+)?(e[-+]?\d+)?", re.IGNORECASE)


def needs_escape(text: str) -> bool:
    """Return whether a spreadsheet would take a text for a formula.

    Leading apostrophes are ignored, so that `unescape` can tell the text's own from the one that `escape` added.
    """
    bare = text.lstrip("'")
    return bool(FORMULA.match(bare)) and not NUMBER.fullmatch(bare)


def escape(text: str) -> str:
    """Put an apostrophe before a text that a spreadsheet would otherwise run as a formula."""
    return f"'{text}" if needs_escape(text) else text


def unescape(text: str) -> str:
    return text.removeprefix("'") if needs_escape(text) else text


def prediction_file_separator(head: list[str]) -> str | None:
    """Return the separator if the header is as we write it, or else None.

    Our header has every name in quote marks, and ends in a column that `predict` or `review` adds.
    """
    if not (header := QUOTED_HEADER.match("".join(head))):
        return None
    columns = next(csv.reader([header[0]], delimiter=header["separator"]))
    return header["separator"] if columns[-1] in added_columns(columns) else None


def json_in(cell: Any) -> Any:
    """Return the list or dictionary that a cell holds as JSON. Any other cell is returned as it is."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with contextlib.suppress(ValueError, RecursionError):
            return parse_json(cell)
    return cell


def map_records(table: Table, change: Callable[[Record], Record], columns: list[str]) -> Table:
    """Return a table with new columns, in which `change` is applied to every readable record."""

    def rows() -> Rows:
        return ((line, record if isinstance(record, BadRow) else change(record)) for line, record in table.rows())

    return dataclasses.replace(table, rows=rows, columns=columns)


def without_escapes(table: Table) -> Table:
    """Undo `escape` in every cell and column name."""

    def unescaped(record: Record) -> Record:
        cells = {unescape(name): cell if name == EXTRA else unescape(cell) for name, cell in record.items()}
        # Fields that first appear far down a JSON file have no column, and are written as a map in one more cell.
        if len(cells.get(EXTRA, [])) == 1 and isinstance(late := json_in(cells[EXTRA][0]), dict):
            del cells[EXTRA]
            cells |= late
        return cells

    return map_records(table, unescaped, list(map(unescape, table.columns)))


def restore_extra_cells(table: Table) -> Table:
    """Give a row that was skipped for having too many cells those cells back.

    It is then skipped again. Otherwise its shifted label would pass for a good one.
    """
    if not (added := added_columns(table.columns)):
        return table

    def restored(record: Record) -> Record:
        extra = json_in(record.get(EXTRA_COLUMN))
        was_predicted = not all(is_blank(record.get(name)) for name in added)
        if was_predicted or not isinstance(extra, list):
            return record
        return {name: cell for name, cell in record.items() if name != EXTRA_COLUMN} | {EXTRA: extra}

    return map_records(table, restored, table.columns)


def before_prediction(table: Table) -> Table:
    """Return the records as they were before prediction, so that a tool's export is recognised again."""
    if not (added := added_columns(table.columns)):
        return table
    is_json = table.form.startswith("JSON")

    def original(record: Record) -> Record:
        cells = {name: cell for name, cell in record.items() if name not in added}
        if is_json:
            return cells
        return {name: cell if name == "text" else json_in(cell) for name, cell in cells.items() if cell != ""}

    earlier = map_records(table, original, [name for name in table.columns if name not in added])
    return earlier if is_json else dataclasses.replace(earlier, form=f"JSON cells, {table.form}")
