"""Recognise the columns that `predict` and `review` add to a table."""

import re

PREDICTION = re.compile(r"(new_)*prediction")

PROBABILITY = re.compile(r"(new_)*(probability|familiarity|explanation)")  # a number has no probability

ADDED_NAMES = """prediction probability probability_.* answer_start entities familiarity suggestions explanation reason
    doubted suggested row_key""".split()

ADDED = re.compile(rf"(new_)*({'|'.join(ADDED_NAMES)})", re.DOTALL)

EXTRA_COLUMN = "extra_cells"  # holds the cells that a row had beyond its table's width


def added_columns(columns: list[str]) -> list[str]:
    """Empty for a table that has no predictions. A column `prediction` alone is no sign that the next are ours."""
    first = next((place for place, name in enumerate(columns) if PREDICTION.fullmatch(name)), len(columns))
    pattern = ADDED if any(map(PROBABILITY.fullmatch, columns[first:])) else PREDICTION
    return [name for name in columns[first:] if pattern.fullmatch(name)]


def has_probabilities(columns: list[str]) -> bool:
    """By this a table is known as ours even after a spreadsheet has saved it again, without our quote marks."""
    return any(map(PROBABILITY.fullmatch, added_columns(columns)))
