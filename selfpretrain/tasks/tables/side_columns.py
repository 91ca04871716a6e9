"""Find the columns of `--features`, `--time` and `--weight`, and tell from their cells what each holds."""

import contextlib
import dataclasses
import re
from typing import Any

from selfpretrain.config.schema import Data
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.columns import Columns, Layout, is_identifier, is_prose, listing, matching, resolve
from selfpretrain.tasks.tables.label_formats import find_decimal
from selfpretrain.tasks.tables.labels import Example, Remark
from selfpretrain.tasks.tables.table import BadRow, LeftOut, Record, Table
from selfpretrain_runtime.side_columns import MISSING, SideColumn, side_columns_of

LEAST_READABLE = 0.95  # of its cells, for a column to count as numbers or dates. The other rows are reported as bad.
DAY_AND_MONTH = re.compile(r"\s*(\d{1,2})[-/.](\d{1,2})[-/.]\d{2,4}")


def reads_as(column: SideColumn, cells: list[Any]) -> bool:
    """Return whether nearly all the cells are of the column's type."""
    readable = 0
    for cell in cells:
        with contextlib.suppress(ValueError):
            column.read(cell)
            readable += 1
    return bool(cells) and readable >= LEAST_READABLE * len(cells)


def is_day_first(table: Table, name: str) -> bool:
    """Return whether a column writes the day before the month. Only a day above 12 can show that."""
    matches = filter(None, (DAY_AND_MONTH.match(str(cell)) for cell in table.all_values(name)))
    pairs = {(int(match[1]), int(match[2])) for match in matches}
    day_first, month_first = (any(pair[place] > 12 for pair in pairs) for place in (0, 1))
    where = f"{table.source}, column {name}"
    if day_first and month_first:
        raise InputError(f"{where}: some dates have the day first, and some the month. Write them all in one way.")
    if not day_first and not month_first and any(first != second for first, second in pairs):
        raise InputError(f"{where}: its dates may have the day or the month first. Pass --day_first true or false.")
    return day_first


def detect(table: Table, name: str, options: Data) -> SideColumn:
    """Return how to read a column: as dates, as numbers, or else as categories."""
    filled = table.values(name) or list(table.all_values(name))
    cells = [cell for cell in filled if str(cell).strip().casefold() not in MISSING]
    if any(reads_as(SideColumn(name, "number", mark), cells) for mark in ".,"):
        return SideColumn(name, "number", options.decimal or find_decimal(cells, f"{table.source}, column {name}"))
    if reads_as(SideColumn(name, "date"), cells):
        day_first = is_day_first(table, name) if options.day_first is None else options.day_first
        return SideColumn(name, "date", day_first=day_first)
    return SideColumn(name, "category")


def find_features(table: Table, options: Data, trained: Layout) -> list[SideColumn]:
    """Return the feature columns. A later file must have those of training, or name as many of its own."""
    asked = resolve(table, options.feature_column_names or [], "features")
    if not trained:
        return [detect(table, name, options) for name in dict.fromkeys(asked)]
    features = side_columns_of(trained)
    if asked and len(set(asked)) != len(features):
        raise InputError(f"--features: the model reads {len(features)} such column(s), and not {len(asked)}.")
    if set(asked) == {column.name for column in features}:  # in any order
        return features
    if missing := [column.name for column in features if not asked and len(matching(table, column.name)) != 1]:
        raise InputError(f"{table.source} lacks the column {missing[0]}, which the model reads. {listing(table)}")
    names = list(dict.fromkeys(asked)) or [matching(table, column.name)[0] for column in features]
    return [dataclasses.replace(column, name=name) for column, name in zip(features, names, strict=True)]


def find_numeric(table: Table, options: Data, flag: str, trained: Layout) -> SideColumn | None:
    """Return the column of `--time` or of `--weight`. Only the first training file must have it."""
    asked = getattr(options, f"{flag}_column_name")
    if not asked or (trained and not matching(table, asked)):
        return None
    [name] = resolve(table, [asked], flag)
    column = SideColumn(**trained[flag] | {"name": name}) if flag in trained else detect(table, name, options)
    if column.type == "category" or (flag, column.type) == ("weight", "date"):
        wanted = "dates or numbers" if flag == "time" else "numbers"
        raise InputError(f"{table.source}: the column {name} does not hold {wanted} (--{flag}).")
    return column


def read_side_cells(record: Record, columns: Columns, remark: Remark) -> Example:
    """Return the `features`, the `time` and the `weight` of a row, as far as the table has them."""
    try:
        features = [column.read(record.get(column.name)) for column in columns.features]
        time, weight = (column and column.read(record.get(column.name)) for column in (columns.time, columns.weight))
    except ValueError as problem:
        raise BadRow(str(problem)) from None
    cells: Example = {"features": features} if features else {}
    if columns.time and time is None:
        remark(f"no {columns.time.name}, so it is never held out")
    if time:
        cells["time"] = float(time)
    if columns.weight:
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
    return [
        name
        for name in varying
        if reads_as(SideColumn(name, "date"), table.values(name))
        or not (is_identifier(table, name) or is_prose(table.values(name)) and is_mostly_unique(table.values(name)))
    ]


def is_mostly_unique(cells: list[Any]) -> bool:
    return len(set(map(str, cells))) > 0.8 * len(cells)
