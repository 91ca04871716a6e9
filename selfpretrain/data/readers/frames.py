"""Read data that is already in memory: a DataFrame, or any sequence of texts, pairs or dictionaries."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.table import Record, Table, mended


def to_python(value: Any) -> Any:
    """Return a cell in Python's own types, with None for every kind of missing value."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        value = list(value)
    if isinstance(value, str | list | dict):
        return mended(value)
    return None if pd.isna(value) else value


def column_names(frame: pd.DataFrame) -> list[str]:
    return [mended(str(name)) for name in frame.columns]


def frame_records(frame: pd.DataFrame) -> list[Record]:
    names = column_names(frame)
    return [dict(zip(names, map(to_python, row), strict=True)) for row in frame.itertuples(index=False, name=None)]


def sequence_records(rows: Iterable[Any], lists_are_words: bool) -> tuple[list[Record], list[str]]:
    """Return a record for each row, and the column names that were given to the texts of pairs.

    A row that is a list is a pair of texts, or with `lists_are_words` the words of one text.
    """
    records: list[Record] = []
    pair_columns: list[str] = []
    for row in map(to_python, rows):
        if isinstance(row, dict):
            records.append({str(name): to_python(cell) for name, cell in row.items()})
        elif isinstance(row, list) and not lists_are_words:
            names = [f"text{number + 1}" for number in range(len(row))] if len(row) > 1 else ["text"] * len(row)
            records.append(dict(zip(names, map(to_python, row), strict=True)))
            pair_columns = max(pair_columns, names, key=len)
        else:
            records.append({"text": row})
    return records, pair_columns


def memory_table(texts: Any, lists_are_words: bool = False) -> tuple[Table, list[str]]:
    """Return a table of the texts, and the names of its text columns if the rows are pairs."""
    if isinstance(texts, pd.DataFrame):
        records = frame_records(texts)
        return Table("the DataFrame", lambda: enumerate(records, 1), "DataFrame", column_names(texts), unit="row"), []
    if not isinstance(texts, Iterable):
        raise InputError(f"Expected texts or a DataFrame, not {type(texts).__name__}.")
    records, pair_columns = sequence_records([texts] if isinstance(texts, str | Mapping) else texts, lists_are_words)
    columns = list(dict.fromkeys(name for record in records for name in record)) or ["text"]
    return Table("the texts", lambda: enumerate(records, 1), "list", columns, unit="row"), pair_columns
