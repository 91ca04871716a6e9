"""From rows of cells, in a delimited file or a spreadsheet, to a table: titles, the header and ragged rows."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator

from selfpretrain.config.schema import Data
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.column_names import KNOWN, plain
from selfpretrain.tasks.tables.prediction_columns import has_probabilities
from selfpretrain.tasks.tables.table import EXTRA, SAMPLE_ROWS, BadRow, Rows, Table, check_width

MAX_TITLE_ROWS = 10
FENCE = "```"
NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)

Grid = Iterator[tuple[int, list[str] | BadRow]]


def filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def is_header(row: list[str], body: list[list[str]], wanted: set[str]) -> bool | None:
    """None when nothing tells. `wanted` holds the column names that are known or were asked for."""
    cells = [cell.strip() for cell in row]
    odd_one_out = False
    for position, cell in enumerate(cells):
        below = Counter(other[position].strip() for other in body if len(other) > position and other != row)
        below.pop("", None)
        if not cell or not below:
            continue
        numeric = all(NUMBER.fullmatch(value) for value in below)
        if (numeric and NUMBER.fullmatch(cell)) or (cell in below and not wanted >= {*map(plain, cells)} - {""}):
            return False
        odd_one_out |= numeric or len(below) <= below.total() / 2
    if any(plain(cell) in wanted for cell in cells):
        return True
    if any(len(cell.split()) > 4 or NUMBER.fullmatch(cell) for cell in cells):
        return False if not odd_one_out or all(len(cell) < 200 for cell in cells) and len(body) < 50 else None
    return True if odd_one_out else None


def find_header(head: list[tuple[int, list[str]]], source: str, options: Data) -> int | None:
    """Return the header's index in `head`, below any title rows."""
    if options.header is False:
        return None
    if has_probabilities(head[0][1]):  # `predict` or `review` wrote it
        return 0
    asked = [*(options.text_column_names or []), *(options.label_column_name or [])]
    wanted = KNOWN | {plain(name) for name in asked if not name.isdigit()}
    rows = [cells for _, cells in head]
    usual = Counter(map(filled, rows)).most_common(1)[0][0]
    first = next(index for index, cells in enumerate(rows) if filled(cells) >= min(2, usual))
    for index in range(first, min(len(rows), MAX_TITLE_ROWS)):
        named = sum(plain(cell) in wanted for cell in rows[index])
        full = filled(rows[index]) >= usual - 1
        if named and full and is_header(rows[index], rows[index + 1 :], wanted):
            if index == first or named >= 2 and rows[index] != rows[first]:
                return index
    verdict = options.header or is_header(rows[first], rows[first + 1 :], wanted)
    if verdict is None:
        raise InputError(
            f"{source}, line {head[first][0]}: cannot tell whether this is a header. Pass --header true or false."
        )
    return first if verdict else None


def column_names(header: list[str], width: int) -> list[str]:
    names: list[str] = []
    for position in range(1, width + 1):
        name = header[position - 1].strip() if position <= len(header) else ""
        names.append(f"{name} ({position})" if name in names else name or str(position))
    return names


def grid_table(source: str, grid: Callable[[], Grid], form: str, options: Data, unit: str = "line") -> Table:
    start = itertools.islice(grid(), SAMPLE_ROWS)
    head = [(line, cells) for line, cells in start if not isinstance(cells, BadRow) and filled(cells)]
    if not head:
        raise InputError(f"{source}: no rows.")
    check_width(source, filled(head[0][1]))
    is_fenced = head[0][1][0].startswith(FENCE) and len(head[0][1]) == 1 and len(head) > 1  # pasted from a chat
    header_line, head = (head[0][0], head[1:]) if is_fenced else (0, head)
    index = find_header(head, source, options)
    header_line, header = (header_line, []) if index is None else head[index]
    width = len(header) or Counter(len(cells) for _, cells in head).most_common(1)[0][0]
    named = index is None and len(options.column_names or []) == width
    columns = column_names(options.column_names or [] if named else header, width)

    def rows() -> Rows:
        for line, cells in grid():
            if line <= header_line or (is_fenced and cells == [FENCE]):
                continue
            if isinstance(cells, BadRow):
                yield line, cells
            elif cells == header:
                yield line, BadRow("a repeat of the header")
            elif "".join(cells).strip() or (width == 1 and cells):  # `""` is a row of a one-column table
                record: dict[str, object] = dict(zip(columns, cells, strict=False))
                if len(cells) > width and filled(cells[width:]):
                    record[EXTRA] = cells[width:]
                yield line, record

    where = "no header" if index is None else f"header on {unit} {header_line}"
    return Table(source, rows, f"{form}, {where}", columns, unit, has_header=index is not None)
