"""Warn of label leakage: a text column that only spells out the label."""

from collections import Counter, defaultdict

from selfpretrain.tasks.tables.columns import Columns
from selfpretrain.tasks.tables.table import Table

FEWEST_ROWS = 30  # labelled rows; with fewer, a column may match the labels by chance
LEAST_REPEATS = 3  # rows for each distinct value, on average. A column of unique texts "predicts" any label.
LEAST_SHARE = 0.8  # of the way from the majority class's accuracy to a perfect one


def lookup_accuracy(pairs: list[tuple[str, str]]) -> float:
    """Return the accuracy on (cell, label) pairs of predicting the commonest label of each cell's value."""
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, label in pairs:
        labels[cell][label] += 1
    return sum(max(counts.values()) for counts in labels.values()) / len(pairs)


def leak_warnings(table: Table, columns: Columns) -> list[str]:
    """Return a warning for each text column whose few values nearly decide the class."""
    if columns.kind != "classification" or not columns.label:
        return []
    warnings = []
    for column in columns.text:
        labelled = [record for record in table.sample if columns.label_in(record) is not None]
        pairs = [(str(record.get(column)), str(columns.label_in(record))) for record in labelled]
        values = len({cell for cell, _ in pairs})
        if len(pairs) < FEWEST_ROWS or values * LEAST_REPEATS > len(pairs):
            continue
        accuracy, baseline = lookup_accuracy(pairs), lookup_accuracy([("", label) for _, label in pairs])
        if accuracy - baseline >= LEAST_SHARE * (1 - baseline) > 0:
            warnings.append(
                f"the column {column} may give the label away. Its {values:,} values tell it in {accuracy:.0%} of "
                "rows. If new rows will not have it, leave it out of --text."
            )
    return warnings
