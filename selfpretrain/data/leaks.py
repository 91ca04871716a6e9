"""Notice a text column that only spells out the label."""

from collections import Counter, defaultdict

from selfpretrain.tasks.tables.columns import Columns
from selfpretrain.tasks.tables.table import Table

FEWEST_ROWS, LEAST_REPEATS, LEAST_SHARE = 30, 3, 0.8  # the share is of the way from guessing to a perfect score


def share_told(pairs: list[tuple[str, str]]) -> float:
    """Of the rows, those whose label is the commonest one of their cell."""
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, label in pairs:
        labels[cell][label] += 1
    return sum(max(counts.values()) for counts in labels.values()) / len(pairs)


def leak_warnings(table: Table, columns: Columns) -> list[str]:
    if columns.kind != "classification" or not columns.label:
        return []
    warnings = []
    for column in columns.text:
        labelled = [record for record in table.sample if columns.label_in(record) is not None]
        pairs = [(str(record.get(column)), str(columns.label_in(record))) for record in labelled]
        values = len({cell for cell, _ in pairs})
        if len(pairs) < FEWEST_ROWS or values * LEAST_REPEATS > len(pairs):
            continue
        told, guessed = share_told(pairs), share_told([("", label) for _, label in pairs])
        if told - guessed >= LEAST_SHARE * (1 - guessed) > 0:
            warnings.append(
                f"the column {column} may give the label away. Its {values:,} values tell it in {told:.0%} of rows. "
                "If new rows will not have it, leave it out of --text."
            )
    return warnings
