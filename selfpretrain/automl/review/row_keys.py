"""The column by which `correct` finds a row that `review` listed. A spreadsheet leaves it alone, as it is no number."""

import re
from typing import Any, NamedTuple

from selfpretrain.data.readers.annotation_tools.predictions import json_in
from selfpretrain.inference.writers import as_json_text
from selfpretrain.storage import digest
from selfpretrain.tasks.tables.labels import class_name
from selfpretrain.tasks.tables.table import ORIGINAL, Record, is_blank

COLUMN = "row_key"
FORM = re.compile(r"row(\d+)-([0-9a-f]{12})-([0-9a-f]{6})-([0-9a-f]{8})")


class Key(NamedTuple):
    place: int
    # The rest are digests:
    cells: str  # of the row in its file
    columns: str  # of the names of the label columns
    labels: str  # of the labels as they were listed, by which an edit shows


def exact(cell: Any) -> str:
    if is_blank(cell):
        return ""
    return as_json_text(cell) if isinstance(cell := json_in(cell), list | dict) else class_name(cell)


def of_cells(record: Record) -> str:
    """A name with a dot may be a path that a flag has made a column of."""
    cells = record.get(ORIGINAL, record).items()
    return digest([str(cell) for name, cell in cells if not {"\0", "."} & set(name) and not is_blank(cell)])[:12]


def of_columns(labels: list[str]) -> str:
    return digest(sorted(labels))[:6]


def of_labels(record: Record, labels: list[str]) -> str:
    return digest([exact(record.get(name)) for name in sorted(labels)])[:8]


def key_for(place: int, record: Record, labels: list[str]) -> str:
    return f"row{place + 1}-{of_cells(record)}-{of_columns(labels)}-{of_labels(record, labels)}"


def key_in(row: Record) -> Key | None:
    """The last is the newest, if a review was itself reviewed."""
    cells = [str(cell).strip() for name, cell in row.items() if name.endswith(COLUMN)]
    found = FORM.fullmatch(cells[-1]) if cells else None
    return Key(int(found[1]) - 1, found[2], found[3], found[4]) if found else None
