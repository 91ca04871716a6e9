"""Write a table again with a few cells changed, and the others as they were."""

import codecs
import csv
import re
from pathlib import Path

from selfpretrain.data.readers.annotation_tools.predictions import escape
from selfpretrain.data.readers.delimited import SEPARATORS
from selfpretrain.data.readers.files import blocks, open_bytes
from selfpretrain.errors import InputError
from selfpretrain.inference.tables import cells_of
from selfpretrain.inference.writers import as_json_text
from selfpretrain.outputs import Outputs
from selfpretrain.tasks.tables.prediction_columns import has_probabilities
from selfpretrain.tasks.tables.table import EXTRA, Record, Table

SHEET = re.compile(r"xlsx, sheet (.*), header on row (\d+)")  # as a table's `form` has it
PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,11})(\.\d*[1-9])?")


def check_ending(table: Table, output: str) -> None:
    """In a new CSV, a spreadsheet would run a text that was safe where it came from."""
    is_delimited = "-separated" in table.form or table.form.startswith("one column")
    endings = [".csv", ".tsv"] * is_delimited + [".xlsx"] * bool(SHEET.fullmatch(table.form)) + [".jsonl"]
    if Path(output).suffix.lower() not in endings:
        raise InputError(f"--output: for {table.source}, {output} must end in {' or '.join(endings)}.")


def write_delimited(table: Table, records: list[Record], columns: list[str], ending: str, file: Path) -> None:
    """With the separator, the line ends and the encoding of the original."""
    header = columns if table.has_header else [f"column_{name}" if name.isdigit() else name for name in columns]
    rows = [header, *([own.get(name) or "" for name in columns] + own.get(EXTRA, []) for own in records)]
    if has_probabilities(table.columns):  # the reader took our apostrophes off
        rows = [list(map(escape, row)) for row in rows]
    start = next(blocks(Path(table.source).expanduser()), b"")
    own = next((mark for mark, word in SEPARATORS.items() if table.form.startswith(word)), ",")
    separator = "\t" if ending == ".tsv" else own if own != "\t" or table.source.lower().endswith(".csv") else ","
    line_end = "\r\n" if b"\r" in start.partition(b"\n")[0] else "\n"
    encoding = table.encoding or ("utf-8-sig" if start.startswith(codecs.BOM_UTF8) else "utf-8")
    try:
        with file.open("w", encoding=encoding, newline="") as opened:
            csv.writer(opened, delimiter=separator, lineterminator=line_end).writerows(rows)
    except UnicodeEncodeError:
        raise InputError(
            f"{table.source} is {encoding}, which lacks a letter of a new label. Save it as UTF-8."
        ) from None


def write_workbook(table: Table, changes: dict[int, Record], columns: list[str], file: Path) -> None:
    """A formula becomes its saved value, which would be lost otherwise. One that has none stays a formula."""
    import openpyxl

    found = SHEET.fullmatch(table.form)
    assert found
    with open_bytes(Path(table.source).expanduser()) as source:
        book, formulas = openpyxl.load_workbook(source, data_only=True), openpyxl.load_workbook(source)
    for cell in (cell for own in formulas.worksheets for row in own.iter_rows() for cell in row):
        if cell.data_type == "f" and (same := book[cell.parent.title][cell.coordinate]).value is None:
            same.value = cell.value
    sheet = book[found[1]]
    added = [name for name in columns if name not in table.columns]
    places = {name: place for place, name in enumerate(table.columns, 1)}
    places |= {name: place for place, name in enumerate(added, sheet.max_column + 1)}
    for line, cells in ({int(found[2]): {name: name for name in added}} | changes).items():
        for name, value in cells.items():
            cell = sheet.cell(line, places[name])
            is_number = type(value) is str and PLAIN_NUMBER.fullmatch(value)  # and not a text cell's
            cell.value = float(value) if is_number else value and str(value)
            cell.data_type = "s" if value and not is_number else cell.data_type  # and never a formula
    book.save(file)


def write_copy(
    table: Table, rows: dict[int, Record], changes: dict[int, Record], outputs: Outputs, output: Path
) -> None:
    """`rows` and `changes` are by line."""
    ending, records = output.suffix.lower(), [record | changes.get(line, {}) for line, record in rows.items()]
    columns = list(dict.fromkeys([*table.columns, *(name for cells in changes.values() for name in cells)]))
    with outputs.file(output) as file:
        if ending == ".jsonl":
            lines = (as_json_text(cells_of(record)) + "\n" for record in records)
            file.write_text("".join(lines), encoding="utf-8", errors="backslashreplace")
        elif ending == ".xlsx":
            write_workbook(table, changes, columns, file)
        else:
            write_delimited(table, records, columns, ending, file)
