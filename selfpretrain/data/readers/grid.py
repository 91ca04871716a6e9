"""Turn the rows of cells of a delimited file or a spreadsheet into a table: find the header, and skip any titles.

`csv.Sniffer.has_header` is not used, as it is often wrong for columns of free text, and never says that it is unsure.
"""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator

from selfpretrain.config.schema import Data
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.column_names import KNOWN, plain
from selfpretrain.tasks.tables.prediction_columns import has_probabilities
from selfpretrain.tasks.tables.table import EXTRA, SAMPLE_ROWS, BadRow, Rows, Table, check_width

MAX_TITLE_ROWS = 10  # the header is looked for in this many rows
FENCE = "```"  # Markdown's code fence, which surrounds a table that was pasted from a chat
NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)

Grid = Iterator[tuple[int, list[str] | BadRow]]  # each row's line number and cells


def count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def is_header(row: list[str], body: list[list[str]], known_names: set[str]) -> bool | None:
    """Return whether a row is the header of the `body` below it, or None if there is no way to tell.

    `known_names` holds the familiar column names, and those that the user gave.
    """
    cells = [cell.strip() for cell in row]
    are_all_names = known_names >= {*map(plain, cells)} - {""}  # then a cell may recur below, and still be a name
    stands_out = False  # a cell is unlike its column of numbers, or of recurring values
    for position, cell in enumerate(cells):
        below = Counter(other[position].strip() for other in body if len(other) > position and other != row)
        below.pop("", None)
        if not cell or not below:
            continue
        numeric = all(NUMBER.fullmatch(value) for value in below)
        if (numeric and NUMBER.fullmatch(cell)) or (cell in below and not are_all_names):
            return False
        stands_out |= numeric or len(below) <= below.total() / 2
    if any(plain(cell) in known_names for cell in cells):
        return True
    looks_like_data = any(len(cell.split()) > 4 or NUMBER.fullmatch(cell) for cell in cells)
    if not looks_like_data:
        return True if stands_out else None
    is_small_file = len(body) < 50 and all(len(cell) < 200 for cell in cells)  # where any value may occur only once
    return None if stands_out and not is_small_file else False


def find_header(head: list[tuple[int, list[str]]], source: str, options: Data) -> int | None:
    """Return the header's index in `head`, below any title rows, or None if the table has no header."""
    if options.header is False:
        return None
    if has_probabilities(head[0][1]):  # `predict` or `review` wrote it
        return 0
    asked = [*(options.text_column_names or []), *(options.label_column_name or [])]
    known_names = KNOWN | {plain(name) for name in asked if not name.isdigit()}
    rows = [cells for _, cells in head]
    usual_filled = Counter(map(count_filled, rows)).most_common(1)[0][0]
    # A row with a single cell is a title. A longer title is passed over only for a row with two known names.
    first = next(index for index, cells in enumerate(rows) if count_filled(cells) >= min(2, usual_filled))
    for index in range(first, min(len(rows), MAX_TITLE_ROWS)):
        name_count = sum(plain(cell) in known_names for cell in rows[index])
        is_full = count_filled(rows[index]) >= usual_filled - 1
        if name_count and is_full and is_header(rows[index], rows[index + 1 :], known_names):
            if index == first or (name_count >= 2 and rows[index] != rows[first]):
                return index
    verdict = options.header or is_header(rows[first], rows[first + 1 :], known_names)
    if verdict is None:
        raise InputError(
            f"{source}, line {head[first][0]}: cannot tell whether this is a header. Pass --header true or false."
        )
    return first if verdict else None


def column_names(header: list[str], width: int) -> list[str]:
    """Return a distinct name for each column. A column that has no name is called by its number."""
    names: list[str] = []
    for position in range(1, width + 1):
        name = header[position - 1].strip() if position <= len(header) else ""
        names.append(f"{name} ({position})" if name in names else name or str(position))
    return names


def grid_table(source: str, grid: Callable[[], Grid], form: str, options: Data, unit: str = "line") -> Table:
    """Build a table from rows of cells. Each call of `grid` starts a new pass over them.

    A row with too many cells keeps the surplus under the key `EXTRA`, for `data/examples.py` to judge.
    """
    start = itertools.islice(grid(), SAMPLE_ROWS)
    head = [(line, cells) for line, cells in start if not isinstance(cells, BadRow) and count_filled(cells)]
    if not head:
        raise InputError(f"{source}: no rows.")
    check_width(source, count_filled(head[0][1]))
    is_fenced = head[0][1][0].startswith(FENCE) and len(head[0][1]) == 1 and len(head) > 1
    fence_line, head = (head[0][0], head[1:]) if is_fenced else (0, head)
    index = find_header(head, source, options)
    header_line, header = (fence_line, []) if index is None else head[index]
    width = len(header) or Counter(len(cells) for _, cells in head).most_common(1)[0][0]
    given_names = options.column_names or []
    columns = column_names(given_names if index is None and len(given_names) == width else header, width)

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
                if len(cells) > width and count_filled(cells[width:]):
                    record[EXTRA] = cells[width:]
                yield line, record

    where = "no header" if index is None else f"header on {unit} {header_line}"
    return Table(source, rows, f"{form}, {where}", columns, unit, has_header=index is not None)
