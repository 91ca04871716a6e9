"""`Table`, the shape that every file format is read into, and `Report`, the account of what became of its rows.

A table is a stream of (line number, record), where a record is a dict from column name to cell:

    (2, {"text": "Where is my card?", "label": "delivery"})
    (3, BadRow("not valid JSON"))

One bad row does not stop the reading, and none is dropped silently:

1. A reader yields a `BadRow` in place of a line that it cannot parse. The code that turns a record into an example
   raises one if the cells make no sense.
2. `read_examples` in `selfpretrain/data/examples.py` catches both, and counts them with `Report.skip`.
3. After the last row, `Report.require_mostly_good` refuses the file if too many rows were bad, because that
   usually means that the whole file was misread.
"""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from selfpretrain.config.scripts import Kind
from selfpretrain.errors import InputError

log = logging.getLogger(__name__)

SAMPLE_ROWS = 5000  # the rows that are inspected to decide how a table is read
MAX_COLUMNS = 5000  # a wider table was almost certainly misread, and would be slow to inspect
ALWAYS_TOLERATED = 5  # bad rows, so that a single mistake does not stop a very small file
MAX_LOGGED_REMARKS = 20  # for one file; `selfpretrain check` prints all
MAX_LISTED_LINES = 5  # line numbers or ranges of them, for one remark

# Keys that a record may have beside its columns. The \0 keeps them apart from real column names.
EXTRA = "\0extra"  # the cells that the row has beyond the table's width
DOCUMENT = "\0document"  # the id of the OntoNotes document that the row is from
NOTE = "\0note"  # for each label column, why its label is missing or how it was derived
ORIGINAL = "\0original"  # the record as an annotation tool wrote it

# --- Rows that are not used


class BadRow(Exception):
    """A row that cannot be used. The message says why, and never quotes the row, whose text may be private.

    A line that could not be split into cells may be given as a second argument, so that `predict` can copy it out.
    """

    def __str__(self) -> str:
        return str(self.args[0])


class NoText(BadRow):
    """A row with no text. Raw exports have many, so they do not count toward `--max_bad_share` unless that is 0."""


class LeftOut(BadRow):
    """A sound row that the recipe excludes. It is counted apart, and never toward `--max_bad_share`."""


Record = dict[str, Any]  # column name -> cell
Rows = Iterator[tuple[int, Record | BadRow]]  # each with its line number

# --- The table


@dataclass
class Question:
    """What a file's format says about a label column. An annotation project has one for each question that it asks."""

    kind: Kind
    texts: list[str]  # the text columns that it is about, if that is known
    refusal: str | None = None  # the error to raise if it is chosen, because its labels cannot be used as they stand
    offsets: str | None = None  # the unit of the tool's character spans, if known: `characters` or `utf-16`
    is_offered: bool = True  # as the label. False for a spreadsheet's column of decimals that are typed as text


@dataclass
class Table:
    """The rows of one file or data set, which can be read any number of times without being held in memory."""

    source: str  # its name, for messages
    rows: Callable[[], Rows]  # each call starts a new pass
    form: str  # its format in words, such as "JSON Lines"
    columns: list[str] = field(default_factory=list)  # taken from the sample if not given
    unit: str = "line"  # what the row numbers count, for messages
    has_header: bool = True
    fixed_columns: bool = False  # the format defines the columns, so the flags that name columns do not apply
    classes: dict[str, list[str]] = field(default_factory=dict)  # column -> class names in their published order
    questions: dict[str, Question] = field(default_factory=dict)  # by column
    remarks: dict[int, str] = field(default_factory=dict)  # line -> the reader's remark; filled in during a pass
    encoding: str | None = None  # of a text file that is not UTF-8
    has_open_columns: bool = False  # any row may bring a new column, as in JSON

    def __post_init__(self) -> None:
        self.columns = self.columns or list(dict.fromkeys(key for record in self.sample for key in record))
        check_width(self.source, len(self.columns))

    @cached_property
    def sample(self) -> list[Record]:
        """The records from which it is decided how to read the table: the first SAMPLE_ROWS, without the bad ones.

        A column may be blank in all of those, as when only the end of a file is labelled. The first SAMPLE_ROWS records
        that fill such a column are added.
        """
        rows, records = self.rows(), []
        for _, record in itertools.islice(rows, SAMPLE_ROWS):
            if not isinstance(record, BadRow):
                check_width(self.source, len(record) - (EXTRA in record))
                records.append(record)
        names = {*self.columns, *(name for record in records for name in record)}
        sampled = {name for name in names if any(not is_blank(record.get(name)) for record in records)}
        if not self.has_open_columns and sampled >= set(self.columns):
            return records

        late_cells = Counter[str]()  # by column
        for _, record in rows:
            if isinstance(record, BadRow):
                continue
            if late_columns := [name for name in record.keys() - sampled - {EXTRA} if not is_blank(record[name])]:
                records.append(record)
                late_cells.update(late_columns)
                sampled.update(name for name in late_columns if late_cells[name] == SAMPLE_ROWS)
                check_width(self.source, len(late_cells))
        return records

    def values(self, column: str) -> list[Any]:
        """Return a column's cells in the sample, without the blank ones."""
        cells = (record.get(column) for record in self.sample)
        return [cell for cell in cells if not is_blank(cell)]

    def all_values(self, column: str) -> Iterator[Any]:
        """Yield a column's cells in the whole table, without the blank ones. This reads the table again."""
        cells = (record.get(column) for _, record in self.rows() if not isinstance(record, BadRow))
        return (cell for cell in cells if not is_blank(cell))

    def add_nested_column(self, path: str) -> None:
        """Add a column for a path into nested records, such as `data.text`. Does nothing if no record has that path."""
        if "." not in path or path in self.columns or all(cell_at(record, path) is None for record in self.sample):
            return
        plain_rows = self.rows

        def rows() -> Rows:
            for line, record in plain_rows():
                yield line, record if isinstance(record, BadRow) else record | {path: cell_at(record, path)}

        self.rows, self.columns = rows, [*self.columns, path]
        del self.sample  # it is taken again, with the new column


def check_width(source: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{source}: {columns:,} columns, over the limit of {MAX_COLUMNS:,}.")


def cell_at(record: Record, path: str) -> Any:
    """Return the value at a path such as `data.text` or `answers[0].text`, or None. List items count from 0."""
    cell = record.get(ORIGINAL, record)
    for step in re.findall(r"[^.\[\]]+", path):
        if isinstance(cell, list):
            cell = cell[int(step)] if step.isdecimal() and int(step) < len(cell) else None
        else:
            cell = cell.get(step) if isinstance(cell, dict) else None
    return cell


def mended(value: Any) -> Any:
    """Replace each lone surrogate, such as half of a truncated emoji, with `?`, also within lists and dicts.

    JSON and Python strings can hold one, but it cannot be written as UTF-8.
    """
    if isinstance(value, str):
        return value if value.isascii() else value.encode("utf-8", "replace").decode()
    if isinstance(value, list):
        return [mended(item) for item in value]
    if isinstance(value, dict):
        return {mended(key): mended(item) for key, item in value.items()}
    return value


def is_blank(cell: Any) -> bool:
    """Return whether a cell is None, NaN, or a string of nothing but white space."""
    return cell is None or (isinstance(cell, str) and not cell.strip()) or cell != cell  # NaN differs from itself


# --- The report


@dataclass
class Report:
    """What became of one table's rows. It names rows by their line numbers, and is saved in `data_report.json`."""

    source: str
    unit: str = "line"
    rows: int = 0  # that became examples
    skipped: int = 0  # bad rows
    choices: list[str] = field(default_factory=list)  # how the table was read: its format and its columns, in words
    places: dict[str, list[list[int]]] = field(default_factory=dict)  # remark -> [first, last] of each range of lines
    left_out: dict[str, int] = field(default_factory=dict)  # reason -> number of `LeftOut` rows
    empty: int = 0  # those of the skipped rows that have no text
    warnings: list[str] = field(default_factory=list)  # about the table as a whole

    def remark(self, line: int, remark: str) -> None:
        """Note something about a line, such as a repair. Consecutive lines with the same remark form one range."""
        ranges = self.places.setdefault(remark, [])
        if ranges and ranges[-1][1] in (line - 1, line):
            ranges[-1][1] = line
        else:
            ranges.append([line, line])

    def remarker(self, line: int) -> Callable[[str], None]:
        """Return a function that notes remarks about this line, for the code that parses its cells."""
        return lambda remark: self.remark(line, remark)

    def skip(self, line: int, reason: BadRow) -> None:
        """Count a bad row, and note why it is bad."""
        self.skipped += 1
        if isinstance(reason, NoText):
            self.empty += 1
        self.remark(line, f"skipped, {reason}")

    def require_mostly_good(self, max_bad_share: float) -> None:
        """Refuse the table if it has no usable row, or more bad rows than `--max_bad_share` allows.

        A share of 0 allows no bad row at all. Any other share ignores the rows with no text, and allows at least
        ALWAYS_TOLERATED bad rows, or half of a table that is smaller still.
        """
        total = self.rows + self.skipped
        if not total and self.left_out:  # the recipe excludes every row, which is no fault of the file
            return
        if not total:
            raise InputError(f"{self.source}: no rows.")
        if max_bad_share:
            bad = self.skipped - self.empty
            allowed = max(max_bad_share * (total - self.empty), min(ALWAYS_TOLERATED, total / 2))
        else:
            bad, allowed = self.skipped, 0
        if bad > allowed or not self.rows:
            reasons = [line for line in self.remarks() if ": skipped, " in line][:5]
            limit = f", more than --max_bad_share ({max_bad_share:g}) allows" if self.rows else ""
            problem = f"{self.source}: {self.skipped:,} of {total:,} rows are unusable{limit}."
            raise InputError("\n  ".join([problem, *reasons]))

    def remarks(self, most: int | None = MAX_LISTED_LINES) -> list[str]:
        """Return a message for each remark, such as "a.csv, lines 3, 7-9: no label", with at most `most` ranges."""
        messages = [f"{self.source}: warning: {warning}" for warning in self.warnings]
        messages += [f"{self.source}: {count:,} rows left out, as {why}" for why, count in self.left_out.items()]
        for remark, ranges in self.places.items():
            count = sum(last - first + 1 for first, last in ranges)
            lines = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges[:most])
            if most and len(ranges) > most:
                lines += ", ..."
            if count > MAX_LISTED_LINES:
                lines += f" ({count:,} in all)"
            unit = f"{self.unit}s" if count > 1 else self.unit
            messages.append(f"{self.source}, {unit} {lines}: {remark}")
        return messages

    def log(self) -> None:
        """Log how the table was read, and warn of the first remarks."""
        log.info("%s: %s rows (%s)", self.source, f"{self.rows:,}", "; ".join(self.choices))
        remarks = self.remarks()
        for remark in remarks[:MAX_LOGGED_REMARKS]:
            log.warning("%s", remark)
        if (unlogged := len(remarks) - MAX_LOGGED_REMARKS) > 0:
            log.warning("%s: and %s more; `selfpretrain check` lists all.", self.source, unlogged)
