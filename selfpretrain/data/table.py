"""The one shape that every format is read into."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from selfpretrain.data.report import BadRow
from selfpretrain.errors import InputError

SAMPLE_ROWS = 5000
MAX_COLUMNS = 5000
EXTRA = "\0extra"  # the key under which a row keeps cells beyond the table's width
DOCUMENT = "\0document"  # and the id of the OntoNotes document that it is from

Record = dict[str, Any]
Rows = Iterator[tuple[int, Record | BadRow]]  # with line numbers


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

    def __post_init__(self) -> None:
        self.columns = self.columns or list(dict.fromkeys(key for record in self.sample for key in record))
        if len(self.columns) > MAX_COLUMNS:
            raise InputError(f"{self.source}: {len(self.columns):,} columns, over the limit of {MAX_COLUMNS:,}.")

    @cached_property
    def sample(self) -> list[Record]:
        return [row for _, row in itertools.islice(self.rows(), SAMPLE_ROWS) if not isinstance(row, BadRow)]

    def values(self, column: str) -> list[Any]:
        """The sample's cells that are not blank."""
        cells = (record.get(column) for record in self.sample)
        return [cell for cell in cells if not is_blank(cell)]


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip()) or cell != cell  # NaN differs from itself
