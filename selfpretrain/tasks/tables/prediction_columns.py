"""Recognise the columns that `predict` and `review` add to a table.

Each may have the prefix `new_`, once or more, which it gets if the table already has a column of its name.
"""

import re

PREDICTION = re.compile(r"(new_)*prediction")
# These follow `prediction` in our output. A regression has no `probability`, and is recognised by the other two.
PROBABILITY = re.compile(r"(new_)*(probability|familiarity|explanation)")
ADDED_NAMES = """prediction probability probability_.* answer_start entities familiarity suggestions explanation reason
    doubted suggested row_key""".split()
ADDED = re.compile(rf"(new_)*({'|'.join(ADDED_NAMES)})", re.DOTALL)
EXTRA_COLUMN = "extra_cells"  # holds the cells that a row had beyond its table's width


def added_columns(columns: list[str]) -> list[str]:
    """Return the columns that we added, which begin at `prediction`.

    Unless a probability follows that column, the later ones may be the user's own, and are not returned.
    """
    first = next((index for index, name in enumerate(columns) if PREDICTION.fullmatch(name)), len(columns))
    pattern = ADDED if any(map(PROBABILITY.fullmatch, columns[first:])) else PREDICTION
    return [name for name in columns[first:] if pattern.fullmatch(name)]


def has_probabilities(columns: list[str]) -> bool:
    """Return whether `predict` or `review` wrote this table, going by its columns, which a spreadsheet preserves."""
    return any(map(PROBABILITY.fullmatch, added_columns(columns)))
