"""The one shape that every format is read into, and the account of its bad rows, which never quotes a text."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from selfpretrain.config.scripts import Kind
from selfpretrain.errors import InputError

log = logging.getLogger(__name__)

MOST_LOGGED, MOST_PLACES = 20, 5
ALWAYS_TOLERATED = 5  # bad rows, so that one slip does not stop a very small file


class BadRow(Exception):
    """A row that cannot be used; the message says why. A second argument holds its line, if it has no cells."""

    def __str__(self) -> str:
        return str(self.args[0])


class NoText(BadRow):
    """Raw exports have many such rows, so they are no sign of a misread file either."""


class LeftOut(BadRow):
    """A sound row that the recipe excludes. These are counted, and are no sign of a misread file."""


@dataclass
class Report:
    source: str
    unit: str = "line"
    rows: int = 0
    skipped: int = 0
    choices: list[str] = field(default_factory=list)
    places: dict[str, list[list[int]]] = field(default_factory=dict)  # remark -> runs of line numbers
    left_out: dict[str, int] = field(default_factory=dict)  # reason -> rows
    empty: int = 0  # of the skipped rows, those with no text
    warnings: list[str] = field(default_factory=list)

    def remark(self, line: int, remark: str) -> None:
        runs = self.places.setdefault(remark, [])
        if runs and runs[-1][1] in (line - 1, line):
            runs[-1][1] = line
        else:
            runs.append([line, line])

    def remarker(self, line: int) -> Callable[[str], None]:
        return lambda remark: self.remark(line, remark)

    def skip(self, line: int, reason: BadRow) -> None:
        self.skipped += 1
        self.empty += isinstance(reason, NoText)
        self.remark(line, f"skipped, {reason}")

    def remarks(self, most: int | None = MOST_PLACES) -> list[str]:
        """One line for each remark, listing at most `most` places."""
        described = [f"{self.source}: warning: {warning}" for warning in self.warnings]
        described += [f"{self.source}: {count:,} rows left out, as {why}" for why, count in self.left_out.items()]
        for remark, runs in self.places.items():
            count = sum(last - first + 1 for first, last in runs)
            shown = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs[:most])
            more = ", ..." if most and len(runs) > most else ""
            more += f" ({count:,} in all)" * (count > MOST_PLACES)
            described.append(f"{self.source}, {self.unit}{'s' * (count > 1)} {shown}{more}: {remark}")
        return described

    def log(self) -> None:
        log.info("%s: %s rows (%s)", self.source, f"{self.rows:,}", "; ".join(self.choices))
        for remark in (remarks := self.remarks())[:MOST_LOGGED]:
            log.warning("%s", remark)
        if len(remarks) > MOST_LOGGED:
            log.warning("%s: and %s more; `selfpretrain check` lists all.", self.source, len(remarks) - MOST_LOGGED)

    def require_mostly_good(self, max_bad_share: float) -> None:
        total = self.rows + self.skipped
        if not total and self.left_out:
            return
        if not total:
            raise InputError(f"{self.source}: no rows.")
        excused = self.empty if max_bad_share else 0
        counted = total - excused
        tolerated = max(max_bad_share * counted, min(ALWAYS_TOLERATED, total / 2) if max_bad_share else 0)
        if self.skipped - excused > tolerated or not self.rows:
            reasons = [line for line in self.remarks() if ": skipped, " in line][:5]
            raise InputError(
                f"{self.source}: {self.skipped:,} of {total:,} rows are unusable, more than --max_bad_share "
                f"({max_bad_share:g}) allows.\n  " + "\n  ".join(reasons)
            )


SAMPLE_ROWS = 5000
MAX_COLUMNS = 5000
EXTRA = "\0extra"  # the key under which a row keeps cells beyond the table's width
DOCUMENT = "\0document"  # and the id of the OntoNotes document that it is from
NOTE = "\0note"  # by label column, why the label is missing, or what was done to get it
ORIGINAL = "\0original"  # the record as a tool wrote it

Record = dict[str, Any]
Rows = Iterator[tuple[int, Record | BadRow]]  # with line numbers


@dataclass
class Question:
    """A column that the format itself knows to hold labels."""

    kind: Kind
    texts: list[str]  # the columns that it is about, if that is known
    refusal: str | None = None  # why its labels cannot be used as they stand
    offsets: str | None = None  # how the tool counts an emoji, if that is known
    is_offered: bool = True  # false where the format only knows its kind, and not that it is the label


@dataclass
class Table:
    source: str
    rows: Callable[[], Rows]  # starts a new pass
    form: str
    columns: list[str] = field(default_factory=list)  # taken from the first rows when not given
    unit: str = "line"
    has_header: bool = True
    fixed_columns: bool = False  # the format defines them, so column flags do not apply
    classes: dict[str, list[str]] = field(default_factory=dict)  # column -> class names in their published order
    questions: dict[str, Question] = field(default_factory=dict)
    remarks: dict[int, str] = field(default_factory=dict)  # by line; filled in as the rows are read
    encoding: str | None = None  # of a text file that is not UTF-8
    has_open_columns: bool = False  # any row may bring a new one

    def __post_init__(self) -> None:
        self.columns = self.columns or list(dict.fromkeys(key for record in self.sample for key in record))
        check_width(self.source, len(self.columns))

    @cached_property
    def sample(self) -> list[Record]:
        """The first rows, and for each column that is empty in those, the first rows that fill it."""
        rows, records = self.rows(), []
        for _, record in itertools.islice(rows, SAMPLE_ROWS):
            if not isinstance(record, BadRow):
                check_width(self.source, len(record) - (EXTRA in record))
                records.append(record)
        names = {*self.columns, *(name for record in records for name in record)}
        filled = {name for name in names if any(not is_blank(record.get(name)) for record in records)}
        if not self.has_open_columns and filled >= set(self.columns):
            return records
        late = Counter[str]()
        for _, record in rows:
            unfilled = () if isinstance(record, BadRow) else record.keys() - filled - {EXTRA}
            if brought := [name for name in unfilled if not is_blank(cast(Record, record)[name])]:
                records.append(cast(Record, record))
                late.update(brought)
                filled.update(name for name in brought if late[name] == SAMPLE_ROWS)
                check_width(self.source, len(late))
        return records

    def reach(self, path: str) -> None:
        """Make a column of a path into nested records, such as `data.text`, if it leads anywhere."""
        if "." not in path or path in self.columns or all(cell_at(record, path) is None for record in self.sample):
            return
        plain_rows = self.rows

        def rows() -> Rows:
            for line, record in plain_rows():
                yield line, record if isinstance(record, BadRow) else record | {path: cell_at(record, path)}

        self.rows, self.columns = rows, [*self.columns, path]
        del self.sample

    def values(self, column: str) -> list[Any]:
        """The sample's cells that are not blank."""
        cells = (record.get(column) for record in self.sample)
        return [cell for cell in cells if not is_blank(cell)]

    def all_values(self, column: str) -> Iterator[Any]:
        """As `values`, but of every row."""
        cells = (record.get(column) for _, record in self.rows() if not isinstance(record, BadRow))
        return (cell for cell in cells if not is_blank(cell))


def check_width(source: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{source}: {columns:,} columns, over the limit of {MAX_COLUMNS:,}.")


def cell_at(record: Record, path: str) -> Any:
    """A number in the path counts a list's items from 0."""
    cell = record.get(ORIGINAL, record)
    for step in re.findall(r"[^.\[\]]+", path):
        if isinstance(cell, list):
            cell = cell[int(step)] if step.isdecimal() and int(step) < len(cell) else None
        else:
            cell = cell.get(step) if isinstance(cell, dict) else None
    return cell


def mended(value: Any) -> Any:
    """With `?` for each half of a character, such as a cut emoji. JSON and Python can spell one, and UTF-8 cannot."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode("utf-8", "replace").decode()
    if isinstance(value, list):
        return [mended(item) for item in value]
    if isinstance(value, dict):
        return {mended(key): mended(item) for key, item in value.items()}
    return value


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip()) or cell != cell  # NaN differs from itself
