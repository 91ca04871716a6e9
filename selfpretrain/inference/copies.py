"""Write a table again with a few cells changed and all else as it was, for `selfpretrain correct`."""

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
PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,11})(\.\d*[1-9])?")  # a spreadsheet shows such a number unchanged


def check_ending(table: Table, output: str) -> None:
    """Refuse an output in another format than the table's or JSON Lines.

    In a new CSV, a spreadsheet would run as a formula a text that was safe where it came from.
    """
    endings = []
    if "-separated" in table.form or table.form.startswith("one column"):
        endings += [".csv", ".tsv"]
    if SHEET.fullmatch(table.form):
        endings.append(".xlsx")
    endings.append(".jsonl")
    if Path(output).suffix.lower() not in endings:
        raise InputError(f"--output: for {table.source}, {output} must end in {' or '.join(endings)}.")


def write_delimited(table: Table, records: list[Record], columns: list[str], ending: str, file: Path) -> None:
    """Write a CSV or TSV with the separator, the line ends and the encoding of the original."""
    header = columns if table.has_header else [f"column_{name}" if name.isdigit() else name for name in columns]
    rows = [header, *([record.get(name) or "" for name in columns] + record.get(EXTRA, []) for record in records)]
    if has_probabilities(table.columns):  # `predict` wrote it, and reading it undid the escaping of formulas
        rows = [list(map(escape, row)) for row in rows]
    start = next(blocks(Path(table.source).expanduser()), b"")
    separator = next((mark for mark, word in SEPARATORS.items() if table.form.startswith(word)), ",")
    if ending == ".tsv":
        separator = "\t"
    elif separator == "\t" and not table.source.lower().endswith(".csv"):  # only a tabbed .csv keeps its tabs
        separator = ","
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
    """Write a copy of the workbook with the changed cells.

    A formula becomes its saved value, which would be lost otherwise. One that has no saved value stays a formula.
    """
    import openpyxl

    found = SHEET.fullmatch(table.form)
    assert found
    sheet_name, header_row = found[1], int(found[2])
    with open_bytes(Path(table.source).expanduser()) as source:
        book, formulas = openpyxl.load_workbook(source, data_only=True), openpyxl.load_workbook(source)
    for cell in (cell for worksheet in formulas.worksheets for row in worksheet.iter_rows() for cell in row):
        if cell.data_type == "f" and (same := book[cell.parent.title][cell.coordinate]).value is None:
            same.value = cell.value
    sheet = book[sheet_name]
    added = [name for name in columns if name not in table.columns]
    places = {name: place for place, name in enumerate(table.columns, 1)}
    places |= {name: place for place, name in enumerate(added, sheet.max_column + 1)}
    for line, cells in ({header_row: {name: name for name in added}} | changes).items():
        for name, value in cells.items():
            cell = sheet.cell(line, places[name])
            is_number = type(value) is str and PLAIN_NUMBER.fullmatch(value)  # a cell that was `TypedText` stays text
            cell.value = float(value) if is_number else value and str(value)
            cell.data_type = "s" if value and not is_number else cell.data_type  # and never a formula
    book.save(file)


def write_copy(
    table: Table, rows: dict[int, Record], changes: dict[int, Record], outputs: Outputs, output: Path
) -> None:
    """Write the table in the format that `output` ends in. `rows` and `changes` are keyed by line number."""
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
