"""Read Excel workbooks. Cells are read as Excel shows them, so that a code such as 007 keeps its zeros."""

import contextlib
import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import openpyxl
from openpyxl.utils.escape import unescape

from selfpretrain.config.schema import Data
from selfpretrain.data.readers.annotation_tools.predictions import without_escapes
from selfpretrain.data.readers.files import open_bytes
from selfpretrain.data.readers.grid import Grid, grid_table
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.prediction_columns import has_probabilities
from selfpretrain.tasks.tables.table import Question, Table, mended

DECIMALS = re.compile(r"(0+)\.(0+)")  # a number format such as 0.00
LITERAL = r'"[^"0]*"|\\[^0]|[- ()]'  # a part of a number format that is shown as it is
CODE = re.compile(rf"(?:0|{LITERAL})+")  # a number format such as 000 or "A-"000
FRACTION = re.compile(r"\s*\d+\.\d*[1-9]\d*\s*")  # a decimal that is not a whole number


class TypedText(str):
    """The content of a cell whose type in Excel is text, even if it looks like a number."""


@contextlib.contextmanager
def workbook(path: Path) -> Iterator[Any]:
    """Open a workbook for streaming. Formulas give their saved values."""
    try:
        with open_bytes(path) as file:
            with warnings.catch_warnings(action="ignore"):  # they are about styles, which do not matter here
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            yield book
    except (zipfile.BadZipFile, KeyError, ParseError, OSError):
        raise InputError(f"{path}: not a readable xlsx workbook. If it is a zip archive, unpack it.") from None


def shown_number(number: float, number_format: str) -> str:
    """Return a number as text, with the zeros that its format adds, because those tell codes apart.

    An amount is never rounded, and gets no unit.
    """
    if decimals := DECIMALS.fullmatch(number_format):
        shown = f"{number:0{len(number_format)}.{len(decimals[2])}f}"
        return shown if float(shown) == number else str(number)
    places = number_format.count("0")
    if places < 2 or not CODE.fullmatch(number_format) or number < 0 or number % 1:
        return str(number)
    digits = f"{int(number):0{places}}"
    surplus = len(digits) - places  # the first place takes the digits that have none
    template = re.sub(r'["\\]', "", number_format).replace("%", "%%").replace("0", "%s")
    return template % (digits[: surplus + 1], *digits[surplus + 1 :])


def cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        # An emoji may be escaped as two halves, which a trip through UTF-16 joins.
        text = unescape(value).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return TypedText(mended(text).replace("\r\n", "\n"))
    if type(value) in (int, float):
        return shown_number(value, cell.number_format)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else str(value)


def holds_codes(cells: list[str]) -> bool:
    """Return whether a column's decimals, such as 1.1 and 1.10, were all typed as text, and so may be codes."""
    fractions = [cell for cell in cells if FRACTION.fullmatch(cell)]
    return bool(fractions) and all(isinstance(cell, TypedText) for cell in fractions)


def sheet_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some writers record a wrong size, and rows past it would be lost
    return ([cell_text(cell) for cell in row] for row in sheet.iter_rows())


def xlsx_table(path: Path, options: Data) -> Table:
    """Open the sheet that `--sheet` names, or else the only one that is not empty."""
    with workbook(path) as book:
        sheets = [sheet.title for sheet in book.worksheets if any(map(any, sheet_rows(sheet)))]
    if not sheets:
        raise InputError(f"{path}: no rows.")
    if options.sheet not in sheets and (options.sheet or len(sheets) > 1):
        raise InputError(f"{path}: choose one of its sheets ({', '.join(sheets)}) with --sheet.")
    name = options.sheet or sheets[0]

    def grid() -> Grid:
        with workbook(path) as book:
            yield from enumerate(sheet_rows(book[name]), 1)

    table = grid_table(str(path), grid, f"xlsx, sheet {name}", options, unit="row")
    if has_probabilities(table.columns):
        table = without_escapes(table)
    for column in table.columns:
        if holds_codes(table.values(column)):
            table.questions[column] = Question("classification", texts=[], is_offered=False)
    return table
