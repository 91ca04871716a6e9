"""Find the columns of `--features`, `--time` and `--weight`, and tell from their cells what each holds."""

import contextlib
from typing import Any

from selfpretrain.config.schema import Data
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.columns import Columns, Layout, is_identifier, is_prose, listing, matching, resolve
from selfpretrain.tasks.tables.label_formats import find_decimal
from selfpretrain.tasks.tables.labels import Example, Remark
from selfpretrain.tasks.tables.table import BadRow, LeftOut, NoText, Record, Table
from selfpretrain_runtime.side_columns import DAY_AND_MONTH, MISSING, SideColumn, side_columns_of

LEAST_READABLE = 0.95  # of its cells, for a column to count as numbers or dates. The other rows are reported as bad.
AS_CATEGORY = ":category"  # after a column's name, for codes that look like numbers


def reads_as(column: SideColumn, cells: list[Any]) -> bool:
    """Return whether nearly all the cells are of the column's type."""
    readable = 0
    for cell in cells:
        with contextlib.suppress(ValueError):
            column.read(cell)
            readable += 1
    return bool(cells) and readable >= LEAST_READABLE * len(cells)


def holds_dates(cells: list[Any]) -> bool:
    """Return whether nearly all the cells are dates, whichever way each orders the day and the month."""
    in_one_order = [DAY_AND_MONTH.sub("1/1/2000", str(cell), count=1) for cell in cells]
    return reads_as(SideColumn("", "date"), in_one_order)


def is_day_first(table: Table, name: str) -> bool | None:
    """Return whether a column writes the day before the month, or None if that makes no difference to its dates."""
    matches = filter(None, (DAY_AND_MONTH.match(str(cell)) for cell in table.all_values(name)))
    pairs = {(int(match[1]), int(match[2])) for match in matches}
    day_first, month_first = (any(pair[place] > 12 for pair in pairs) for place in (0, 1))
    where = f"{table.source}, column {name}"
    if day_first and month_first:
        raise InputError(f"{where}: some dates have the day first, and some the month. Write them all in one way.")
    if not day_first and not month_first and any(first != second for first, second in pairs):
        raise InputError(f"{where}: its dates may have the day or the month first. Pass --day_first true or false.")
    return day_first if day_first or month_first else None


def detect(table: Table, name: str, options: Data) -> SideColumn:
    """Return how to read a column: as dates, as numbers, or else as categories."""
    filled = table.values(name) or list(table.all_values(name))
    cells = [cell for cell in filled if str(cell).strip().casefold() not in MISSING]
    if holds_dates(cells):  # before numbers, by which 12.2019 would come after 01.2020
        return in_table(SideColumn(name, "date"), table, name, options)
    if marks := [mark for mark in ".," if reads_as(SideColumn(name, "number", mark), cells)]:
        where = f"{table.source}, column {name}"
        return SideColumn(
            name, "number", marks[0] if len(marks) == 1 else options.decimal or find_decimal(cells, where)
        )
    return SideColumn(name, "category")


def in_table(column: SideColumn, table: Table, name: str, options: Data) -> SideColumn:
    """Return how to read a known column in this table, where it has this name. The flags outrank what was stored."""
    day_first = column.day_first if options.day_first is None else options.day_first
    if column.type == "date" and day_first is None:
        day_first = is_day_first(table, name)
    return SideColumn(name, column.type, options.decimal or column.decimal, day_first)


def find_features(table: Table, options: Data, trained: Layout) -> list[SideColumn]:
    """Return the feature columns. A later file must have those of training, or name as many of its own."""
    given = options.feature_column_names or []
    asked = resolve(table, [name.removesuffix(AS_CATEGORY) for name in given], "features")
    if not trained:
        coded = resolve(
            table, [name.removesuffix(AS_CATEGORY) for name in given if name.endswith(AS_CATEGORY)], "features"
        )
        return [
            SideColumn(name, "category") if name in coded else detect(table, name, options)
            for name in dict.fromkeys(asked)
        ]
    features = side_columns_of(trained)
    if asked and len(set(asked)) != len(features):
        raise InputError(f"--features: the model reads {len(features)} such column(s), and not {len(asked)}.")
    if set(asked) == {column.name for column in features}:  # in any order
        asked = []
    if missing := [column.name for column in features if not asked and len(matching(table, column.name)) != 1]:
        raise InputError(f"{table.source} lacks the column {missing[0]}, which the model reads. {listing(table)}")
    names = list(dict.fromkeys(asked)) or [matching(table, column.name)[0] for column in features]
    return [in_table(column, table, name, options) for column, name in zip(features, names, strict=True)]


def find_numeric(table: Table, options: Data, flag: str, trained: Layout) -> SideColumn | None:
    """Return the column of `--time` or of `--weight`. Only the first training file must have it."""
    asked = getattr(options, f"{flag}_column_name")
    if not asked or (trained and not matching(table, asked)):
        return None
    [name] = resolve(table, [asked], flag)
    column = (
        in_table(SideColumn(**trained[flag]), table, name, options) if flag in trained else detect(table, name, options)
    )
    if column.type == "category" or (flag, column.type) == ("weight", "date"):
        wanted = "dates or numbers" if flag == "time" else "numbers"
        raise InputError(f"{table.source}: the column {name} does not hold {wanted} (--{flag}).")
    return column


def read_side_cells(record: Record, columns: Columns, example: Example, remark: Remark) -> Example:
    """Return the `features`, the `time` and the `weight` of a row, as far as the table has them."""
    try:
        features = [column.read(record.get(column.name)) for column in columns.features]
        time, weight = (column and column.read(record.get(column.name)) for column in (columns.time, columns.weight))
    except ValueError as problem:
        raise BadRow(str(problem)) from None
    if features and not any(features) and not any(example["text"]):
        raise NoText("no text")
    cells: Example = {"features": features} if features else {}
    if columns.time and time is None:
        remark(f"no {columns.time.name}, so it is never held out")
    if time:
        cells["time"] = float(time)
    if columns.weight:
        weight = weight if example["label"] is not None else "1"  # only a label is weighted
        if not weight or float(weight) < 0:
            raise BadRow(f"its {columns.weight.name} is empty or below zero")
        if not float(weight):
            raise LeftOut("its weight is 0")
        cells["weight"] = float(weight)
    return cells


def candidate_features(table: Table, columns: Columns) -> list[str]:
    """Return the unused columns that could be features: those that vary, and hold neither ids nor prose."""
    unused = [name for name in table.columns if name not in columns.used]
    varying = [name for name in unused if len({str(record.get(name)) for record in table.sample}) > 1]

    def suits(name: str) -> bool:
        cells = table.values(name)
        is_free_text = is_prose(cells) and len(set(map(str, cells))) > 0.8 * len(cells)  # names of firms repeat
        return holds_dates(cells) or not (is_identifier(table, name) or is_free_text)

    return list(filter(suits, varying))
