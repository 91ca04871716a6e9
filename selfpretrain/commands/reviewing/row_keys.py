"""The column by which `correct` finds a row that `review` listed. A spreadsheet leaves it alone, as it is no number."""

import re
from typing import NamedTuple

from selfpretrain.formats.table import Record, is_blank
from selfpretrain.storage import digest

COLUMN = "row_key"
FORM = re.compile(r"row(\d+)-([0-9a-f]{12})-([0-9a-f]{6})")


class Key(NamedTuple):
    place: int
    digest: str  # of the row's cells
    labels: str  # of the names of the label columns


def digest_of(record: Record) -> str:
    return digest([str(cell) for name, cell in record.items() if name[:1] != "\0" and not is_blank(cell)])[:12]


def digest_of_labels(columns: list[str]) -> str:
    return digest(columns)[:6]


def key_for(place: int, record: Record, labels: list[str]) -> str:
    return f"row{place + 1}-{digest_of(record)}-{digest_of_labels(labels)}"


def key_in(row: Record) -> Key | None:
    """The last is the newest, if a review was itself reviewed."""
    cells = [str(cell).strip() for name, cell in row.items() if name.endswith(COLUMN)]
    found = FORM.fullmatch(cells[-1]) if cells else None
    return Key(int(found[1]) - 1, found[2], found[3]) if found else None
