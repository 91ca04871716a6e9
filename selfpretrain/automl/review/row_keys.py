"""The column `row_key`, by which `correct` finds a row that `review` listed.

A key looks like row12-0123456789ab-012345-01234567. A spreadsheet leaves it alone, as it is neither number nor date.
"""

import re
from typing import Any, NamedTuple

from selfpretrain.data.readers.annotation_tools.predictions import json_in
from selfpretrain.inference.writers import as_json_text
from selfpretrain.storage import digest
from selfpretrain.tasks.tables.labels import class_name
from selfpretrain.tasks.tables.table import ORIGINAL, Record, is_blank

COLUMN = "row_key"
PATTERN = re.compile(r"row(\d+)-([0-9a-f]{12})-([0-9a-f]{6})-([0-9a-f]{8})")


class Key(NamedTuple):
    row_index: int  # in the original file, from 0
    cells: str  # a digest of the row in that file
    columns: str  # a digest of the names of the label columns
    labels: str  # a digest of the labels as they were listed, which shows whether they were edited


def exact_text(cell: Any) -> str:
    """Return a cell as text, in one spelling for all file formats."""
    if is_blank(cell):
        return ""
    value = json_in(cell)
    return as_json_text(value) if isinstance(value, list | dict) else class_name(value)


def cells_digest(record: Record) -> str:
    """Return a digest of a row. Names with a dot are left out, as a flag may have made a column of a nested field.

    So are those with a NUL, under which a file's parser keeps notes of its own.
    """
    cells = record.get(ORIGINAL, record).items()
    return digest([str(cell) for name, cell in cells if not {"\0", "."} & set(name) and not is_blank(cell)])[:12]


def columns_digest(labels: list[str]) -> str:
    return digest(sorted(labels))[:6]


def labels_digest(record: Record, labels: list[str]) -> str:
    return digest([exact_text(record.get(name)) for name in sorted(labels)])[:8]


def key_for(index: int, record: Record, labels: list[str]) -> str:
    """Return the key of a row, given its index in the file and the names of the label columns."""
    return f"row{index + 1}-{cells_digest(record)}-{columns_digest(labels)}-{labels_digest(record, labels)}"


def key_in(row: Record) -> Key | None:
    """Return a reviewed row's key, if it has one. If a review was itself reviewed, the last of its keys counts."""
    cells = [str(cell).strip() for name, cell in row.items() if name.endswith(COLUMN)]
    found = PATTERN.fullmatch(cells[-1]) if cells else None
    return Key(int(found[1]) - 1, found[2], found[3], found[4]) if found else None
