"""Write a table again with its cells as they were, for `correct`. Nothing is escaped, as it is the user's own file."""

import codecs
import csv
from pathlib import Path
from typing import Any

from selfpretrain.errors import InputError
from selfpretrain.formats.delimited import SEPARATORS
from selfpretrain.formats.files import blocks
from selfpretrain.formats.table import EXTRA, Record, Table
from selfpretrain.outputs import Outputs
from selfpretrain.prediction.tables import cells_of
from selfpretrain.prediction.writers import as_json_text

LONGEST_CELL = 32_767  # characters, in a workbook


def check_ending(table: Table, output: str) -> None:
    """In a new CSV, a spreadsheet would run a text that was safe where it came from."""
    is_delimited = "-separated" in table.form or table.form.startswith("one column")
    endings = [".csv", ".tsv"] * is_delimited + [".jsonl", ".xlsx"]
    if Path(output).suffix.lower() not in endings:
        raise InputError(f"--output: for {table.source}, {output} must end in {', '.join(endings)}.")


def flat(cell: Any) -> Any:
    return as_json_text(cell) if isinstance(cell, list | dict) else cell


def write_delimited(table: Table, rows: list[list[Any]], ending: str, file: Path) -> None:
    """With the separator, the line ends and the byte-order mark of the original."""
    start = next(blocks(Path(table.source).expanduser()), b"")
    own = next((mark for mark, word in SEPARATORS.items() if table.form.startswith(word)), ",")
    separator = "\t" if ending == ".tsv" else own if own != "\t" or table.source.lower().endswith(".csv") else ","
    line_end = "\r\n" if start.partition(b"\n")[0].endswith(b"\r") else "\n"
    encoding = "utf-8-sig" if start.startswith(codecs.BOM_UTF8) else "utf-8"
    with file.open("w", encoding=encoding, newline="") as opened:
        csv.writer(opened, delimiter=separator, lineterminator=line_end).writerows(rows)


def write_workbook(rows: list[list[Any]], file: Path) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = openpyxl.Workbook()
    for number, row in enumerate(rows, 1):
        for place, value in enumerate(row, 1):
            if isinstance(value, str) and (len(value) > LONGEST_CELL or ILLEGAL_CHARACTERS_RE.search(value)):
                raise InputError(f"--output: a workbook cannot hold row {number}. Write a .jsonl file.")
            cell = book.active.cell(number, place, None if value == "" else value)
            cell.data_type = "s" if value and isinstance(value, str) else cell.data_type  # and never a formula
    book.save(file)


def write_copy(table: Table, records: list[Record], columns: list[str], outputs: Outputs, output: Path) -> None:
    ending = output.suffix.lower()
    header = columns if table.has_header else [f"column_{name}" if name.isdigit() else name for name in columns]
    with outputs.file(output) as file:
        if ending == ".jsonl":
            lines = (as_json_text(cells_of(record)) + "\n" for record in records)
            file.write_text("".join(lines), encoding="utf-8", errors="backslashreplace")
            return
        if late := {name for record in records for name in record if name[:1] != "\0"} - set(columns):
            raise InputError(f"--output: only some late rows have {late.pop()}. Write a .jsonl file.")
        rows = [header, *([flat(own.get(name)) for name in columns] + own.get(EXTRA, []) for own in records)]
        if ending == ".xlsx":
            write_workbook(rows, file)
        else:
            write_delimited(table, rows, ending, file)
