"""Read CSV, TSV and other delimited text.

The standard library's `csv` parses the cells. This module detects the separator, and whether quote marks enclose cells
("csv" quoting) or are plain characters ("raw"). No library call does that safely: `csv.Sniffer` finds no separator in
some ordinary files, and pandas misreads TSVs with raw quote marks, such as GLUE's, often without an error.
"""

import csv
import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from selfpretrain.config.schema import Data
from selfpretrain.data.readers.annotation_tools.predictions import without_escapes
from selfpretrain.data.readers.files import MAX_LINE, lines, suffix
from selfpretrain.data.readers.grid import Grid, grid_table
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.column_names import KNOWN, plain
from selfpretrain.tasks.tables.prediction_columns import has_probabilities
from selfpretrain.tasks.tables.table import BadRow, Table, check_width

# Rarer characters first: a file whose every row has a tab or a semicolon often has a comma in every row too.
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma"}
EXCEL_HINT = re.compile(r"sep=(.)\n")  # a first line that names the separator
QUOTE_VOTES = 2000  # rows with quote marks, after which the quoting is decided

csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))


def parse_records(source: Iterable[str], separator: str, strict: bool) -> Iterator[tuple[list[str] | None, list[str]]]:
    """Yield each record's cells, or None if its quoting is broken, and the lines that the record spans."""
    raw_lines: list[str] = []

    def recording() -> Iterator[str]:
        for line in source:
            raw_lines.append(line)
            yield line

    reader = csv.reader(recording(), delimiter=separator, strict=strict, skipinitialspace=separator not in "\t ")
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        yield cells, raw_lines[:]
        raw_lines.clear()


def usual_width(head: list[str], separator: str) -> tuple[float, int]:
    """Return the share of rows that have the commonest number of cells, and that number.

    The rows are split both with and without quoting, and the better result counts. Title lines at the top are ignored.
    """
    best = (0.0, 1)
    quoted = [cells for cells, _ in parse_records(head, separator, strict=False) if cells]
    for rows in (quoted, [line.split(separator) for line in head]):
        widths = [len(cells) for cells in rows if "".join(cells).strip()]
        titles = next((index for index, width in enumerate(widths[:10]) if width > 1), 0)
        if counts := Counter(width for width in widths[titles:] if width > 1):
            width, count = counts.most_common(1)[0]
            agreeing = counts.total() if separator == "\t" else count  # prose has few tabs, so ragged rows count too
            best = max(best, (agreeing / len(widths[titles:]), width))
    return best


def find_separator(path: Path, head: list[str]) -> str | None:
    """Return the separator that gives the rows the most even width, or None for plain lines of text.

    A separator that splits one of the first lines into familiar column names wins over the others.
    """
    if head and (hint := EXCEL_HINT.fullmatch(head[0])):
        return hint[1]
    shares = {separator: usual_width(head, separator)[0] for separator in SEPARATORS}
    for line, separator in itertools.product(head[:10], SEPARATORS):
        names = [plain(cell) for cell in line.split(separator)]
        if shares[separator] > 0.5 and sum(name in KNOWN for name in names) >= 2:
            return separator
    best = max(shares, key=lambda separator: shares[separator])
    is_named_as_table = suffix(path) in (".csv", ".tsv")
    if shares[best] < (0.6 if is_named_as_table else 0.9):  # too few rows have one width
        return None
    # In prose a comma or a semicolon has a space after it; between cells it seldom has.
    text = "".join(head)
    is_prose = best != "\t" and text.count(f"{best} ") > 0.9 * text.count(best)
    return None if is_prose and not is_named_as_table else best


def are_whole_rows(raw_lines: list[str], separator: str, width: int) -> bool:
    """Return whether each line of a record has a row's separators, as when a stray quote mark joins rows."""
    return len(raw_lines) > 1 and width > 1 and all(line.count(separator) == width - 1 for line in raw_lines)


def repeated_cells(head: list[str], separator: str) -> set[tuple[int, str]]:
    """Return the (column, value) pairs that several lines have. Those are labels and the like, not prose."""
    counts = Counter(cell for line in head for cell in enumerate(line.rstrip("\n").split(separator)))
    return {cell for cell, count in counts.items() if count > 1 and cell[1].strip()}


def find_quoting(path: Path, encoding: str, separator: str, width: int) -> str:
    """Return "csv" if quote marks enclose cells, and "raw" if they are plain characters.

    Rows that only a CSV writer would produce vote against rows that none would. A close vote is put to the user.
    """
    if separator in ",;":
        return "csv"
    cell = rf'(?:"[^"]*(?:""[^"]*)*"|[^"{re.escape(separator)}\n]*)'
    well_formed = re.compile(rf"{cell}(?:{re.escape(separator)}{cell})*\n?")
    votes: Counter[str] = Counter()
    for cells, raw_lines in parse_records(lines(path, encoding), separator, strict=True):
        if '"' not in (text := "".join(raw_lines)):
            continue
        if cells is None or not well_formed.fullmatch(text) or are_whole_rows(raw_lines, separator, width):
            votes["raw"] += 1
        elif any(mark in value for value in cells for mark in ('"', "\n", separator)) or text.count('"') > 2:
            votes["csv"] += 1  # one quoted cell that needs no quoting may be a quotation, and so has no vote
        if votes.total() >= QUOTE_VOTES:
            break
    if min(votes["raw"], votes["csv"]) > max(2, votes.total() / 3):
        raise InputError(
            f"{path}: quote marks enclose cells in {votes['csv']} rows and are plain characters in {votes['raw']}. "
            "Pass --quoting csv or --quoting raw."
        )
    return "raw" if votes["raw"] > votes["csv"] else "csv"


def prediction_file_table(path: Path, encoding: str, separator: str, options: Data) -> Table:
    """Open a file that `predict` or `review` wrote.

    Its quoting and header are known, and the line ends inside its cells are kept exactly, as offsets may count them.
    """
    _, header_lines = next(parse_records(lines(path, encoding, exact=True), separator, strict=False))
    # We end rows with \n. Any other line end shows that some program has changed them all, also within cells.
    is_unconverted = not header_lines[-1].endswith(("\r", "\r\n"))

    def grid() -> Grid:
        number = 1
        for cells, raw_lines in parse_records(lines(path, encoding, exact=is_unconverted), separator, strict=True):
            if cells is None:
                raise InputError(f"{path}, line {number}: a quote mark is not closed, or has text after it.")
            yield number, cells
            number += len(raw_lines)

    form = f"{SEPARATORS[separator]}-separated, quoted"
    return without_escapes(grid_table(str(path), grid, form, dataclasses.replace(options, header=True)))


def delimited_table(path: Path, encoding: str, head: list[str], separator: str, options: Data) -> Table:
    """Open a delimited file whose separator is known. `head` holds its first lines."""
    width = usual_width(head, separator)[1]
    check_width(str(path), width)
    quoting = options.quoting or find_quoting(path, encoding, separator, width)
    label_cells = repeated_cells(head, separator)
    remarks: dict[int, str] = {}

    def raw_grid() -> Grid:
        for number, line in enumerate(lines(path, encoding), 1):
            if number > 1 or not EXCEL_HINT.fullmatch(line):
                yield number, line.removesuffix("\n").split(separator)

    def swallows_rows(raw_lines: list[str]) -> bool:
        """Return whether a record's lines look like rows that a stray quote mark has joined.

        Lines of prose may also have as many commas as a row, but only real rows have the file's labels too.
        """
        if options.quoting or len(raw_lines) < 3 or not are_whole_rows(raw_lines[:3], separator, width):
            return False
        return all(label_cells & set(enumerate(line.rstrip("\n").split(separator))) for line in raw_lines[:2])

    def quoted_grid() -> Grid:
        number = 1
        for cells, raw_lines in parse_records(lines(path, encoding), separator, strict=True):
            if len(raw_lines) > 1 and (cells is None or (len(cells) != width and swallows_rows(raw_lines))):
                last = number + len(raw_lines) - 1
                raise InputError(
                    f"{path}, line {number}: a quote mark opened here runs on to line {last}. "
                    "Close it, or pass --quoting raw if quote marks are plain characters in this file "
                    "(--quoting csv if the cell really spans these lines)."
                )
            if swallows_rows(raw_lines):
                remarks[number] = "a quoted cell holds lines that look like rows. If they are, pass --quoting raw"
            if cells is None:  # as in: "Hello" she said,greeting
                cells = raw_lines[0].removesuffix("\n").split(separator)
                problem = BadRow("unbalanced quote marks", raw_lines[0].rstrip("\n"))
                yield number, cells if len(cells) == width else problem
            elif number > 1 or not EXCEL_HINT.fullmatch(raw_lines[0]):
                yield number, cells
            number += len(raw_lines)

    layout = f"{SEPARATORS.get(separator, repr(separator))}-separated" if width > 1 else "one column"
    form = f"{layout}, {'raw' if quoting == 'raw' else 'quoted'}"
    table = grid_table(str(path), raw_grid if quoting == "raw" else quoted_grid, form, options)
    table.remarks = remarks
    return without_escapes(table) if has_probabilities(table.columns) else table
