"""CSV, TSV and their relatives: which separator, whether quote marks quote, and the cells of each row."""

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
EXCEL_HINT = re.compile(r"sep=(.)\n")
QUOTE_VOTES = 2000

csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))


def records(source: Iterable[str], separator: str, strict: bool) -> Iterator[tuple[list[str] | None, list[str]]]:
    """Yield each record's cells, or None if its quoting is broken, with the lines that it took."""
    taken: list[str] = []

    def recording() -> Iterator[str]:
        for line in source:
            taken.append(line)
            yield line

    reader = csv.reader(recording(), delimiter=separator, strict=strict, skipinitialspace=separator not in "\t ")
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        yield cells, taken[:]
        taken.clear()


def agreement(head: list[str], separator: str) -> tuple[float, int]:
    """The share of rows that have the commonest number of cells, and that number, quoted or raw."""
    best = (0.0, 1)
    quoted = [cells for cells, _ in records(head, separator, strict=False) if cells]
    for rows in (quoted, [line.split(separator) for line in head]):
        widths = [len(cells) for cells in rows if "".join(cells).strip()]
        titles = next((index for index, width in enumerate(widths[:10]) if width > 1), 0)
        if counts := Counter(width for width in widths[titles:] if width > 1):
            width, count = counts.most_common(1)[0]
            # Tabs are rare in prose, so ragged rows still speak for them.
            best = max(best, ((counts.total() if separator == "\t" else count) / len(widths[titles:]), width))
    return best


def find_separator(path: Path, head: list[str]) -> str | None:
    """None for a file of plain lines."""
    if head and (hint := EXCEL_HINT.fullmatch(head[0])):
        return hint[1]
    shares = {separator: agreement(head, separator)[0] for separator in SEPARATORS}
    for line, separator in itertools.product(head[:10], SEPARATORS):
        names = [plain(cell) for cell in line.split(separator)]
        if shares[separator] > 0.5 and sum(name in KNOWN for name in names) >= 2:
            return separator
    best = max(shares, key=lambda separator: shares[separator])
    declared = suffix(path) in (".csv", ".tsv")
    if shares[best] < (0.6 if declared else 0.9):
        return None
    # In prose a comma or a semicolon has a space after it; between cells it seldom has.
    text = "".join(head)
    is_prose = best != "\t" and text.count(f"{best} ") > 0.9 * text.count(best)
    return None if is_prose and not declared else best


def swallowed_rows(taken: list[str], separator: str, width: int) -> bool:
    """A stray quote mark joins lines that are each a whole row."""
    return len(taken) > 1 and width > 1 and all(line.count(separator) == width - 1 for line in taken)


def repeated_cells(head: list[str], separator: str) -> set[tuple[int, str]]:
    """The values, each with its column, that several lines have. They are labels and the like, and not prose."""
    counts = Counter(cell for line in head for cell in enumerate(line.rstrip("\n").split(separator)))
    return {cell for cell, count in counts.items() if count > 1 and cell[1].strip()}


def find_quoting(path: Path, encoding: str, separator: str, width: int) -> str:
    """Rows that only a CSV writer would produce vote against rows that none would."""
    if separator in ",;":
        return "csv"
    cell = rf'(?:"[^"]*(?:""[^"]*)*"|[^"{re.escape(separator)}\n]*)'
    well_formed = re.compile(rf"{cell}(?:{re.escape(separator)}{cell})*\n?")
    votes: Counter[str] = Counter()
    for cells, taken in records(lines(path, encoding), separator, strict=True):
        if '"' not in (text := "".join(taken)):
            continue
        if cells is None or not well_formed.fullmatch(text) or swallowed_rows(taken, separator, width):
            votes["raw"] += 1
        elif any(mark in value for value in cells for mark in ('"', "\n", separator)) or text.count('"') > 2:
            votes["csv"] += 1
        if votes.total() >= QUOTE_VOTES:
            break
    if min(votes["raw"], votes["csv"]) > max(2, votes.total() / 3):
        raise InputError(
            f"{path}: quote marks enclose cells in {votes['csv']} rows and are plain characters in {votes['raw']}. "
            "Pass --quoting csv or --quoting raw."
        )
    return "raw" if votes["raw"] > votes["csv"] else "csv"


def own_table(path: Path, encoding: str, separator: str, options: Data) -> Table:
    """What `predict` or `review` wrote leaves nothing to guess, and a cell's line ends are part of its text."""
    _, header_lines = next(records(lines(path, encoding, exact=True), separator, strict=False))
    has_own_line_ends = not header_lines[-1].endswith(("\r", "\r\n"))  # or else a program has converted them all

    def grid() -> Grid:
        number = 1
        for cells, taken in records(lines(path, encoding, exact=has_own_line_ends), separator, strict=True):
            if cells is None:
                raise InputError(f"{path}, line {number}: a quote mark is not closed, or has text after it.")
            yield number, cells
            number += len(taken)

    form = f"{SEPARATORS[separator]}-separated, quoted"
    return without_escapes(grid_table(str(path), grid, form, dataclasses.replace(options, header=True)))


def delimited_table(path: Path, encoding: str, head: list[str], separator: str, options: Data) -> Table:
    width = agreement(head, separator)[1]
    check_width(str(path), width)
    quoting = options.quoting or find_quoting(path, encoding, separator, width)
    labels = repeated_cells(head, separator)
    remarks: dict[int, str] = {}

    def raw_grid() -> Grid:
        for number, line in enumerate(lines(path, encoding), 1):
            if number > 1 or not EXCEL_HINT.fullmatch(line):
                yield number, line.removesuffix("\n").split(separator)

    def holds_rows(taken: list[str]) -> bool:
        """Lines of prose may each have the commas of a row. Only real rows have the file's labels too."""
        if options.quoting or len(taken) < 3 or not swallowed_rows(taken[:3], separator, width):
            return False
        return all(labels & set(enumerate(line.rstrip("\n").split(separator))) for line in taken[:2])

    def quoted_grid() -> Grid:
        number = 1
        for cells, taken in records(lines(path, encoding), separator, strict=True):
            if len(taken) > 1 and (cells is None or (len(cells) != width and holds_rows(taken))):
                raise InputError(
                    f"{path}, line {number}: a quote mark opened here runs on to line {number + len(taken) - 1}. "
                    "Close it, or pass --quoting raw if quote marks are plain characters in this file "
                    "(--quoting csv if the cell really spans these lines)."
                )
            if holds_rows(taken):
                remarks[number] = "a quoted cell holds lines that look like rows. If they are, pass --quoting raw"
            if cells is None:  # as in: "Hello" she said,greeting
                cells = taken[0].removesuffix("\n").split(separator)
                yield number, cells if len(cells) == width else BadRow("unbalanced quote marks", taken[0].rstrip("\n"))
            elif number > 1 or not EXCEL_HINT.fullmatch(taken[0]):
                yield number, cells
            number += len(taken)

    layout = f"{SEPARATORS.get(separator, repr(separator))}-separated" if width > 1 else "one column"
    form = f"{layout}, {'raw' if quoting == 'raw' else 'quoted'}"
    table = grid_table(str(path), raw_grid if quoting == "raw" else quoted_grid, form, options)
    table.remarks = remarks
    return without_escapes(table) if has_probabilities(table.columns) else table
