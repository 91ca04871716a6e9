"""Arrange a study's cells into the tables that its layouts ask for.

A cell is one point of a study's grid, such as an arm on a task, with all its runs. A number in a table is an entry.
A benefit is a score's gain over the arm `random`, in percent of a reference arm's gain.
"""

import itertools
from dataclasses import dataclass
from statistics import fmean

from selfpretrain.studies.entries import (
    NOT_PLANNED,
    Entry,
    benefit_entry,
    mean_entry,
    model_size,
    pair_entry,
    score_entry,
    skipped_rows,
)
from selfpretrain.studies.expansion import Cell
from selfpretrain.studies.layout import RANDOM, SELF, Layout

BENEFIT, MEAN = "benefit %", "mean"  # the labels of the columns and rows that a table may add
RowLabels = tuple[str, ...]  # one label for each axis in the layout's `rows`
Rows = dict[RowLabels, dict[str, Entry]]  # by row, and then by column
Source = tuple[Cell, str | None]  # a cell, and for a multitask cell one of its tasks
Sources = dict[RowLabels, dict[str, list[Source]]]  # by row, and then by column


@dataclass
class Table:
    """A table's entries, and the facts that are printed under it."""

    layout: Layout
    rows: Rows
    metrics: dict[str, str]  # by task
    skipped: dict[str, int]  # the number of test rows that were skipped as unusable when the file was read, by task
    sizes: dict[str, str]  # the size of each arm's model, if they differ

    @property
    def columns(self) -> list[str]:
        return list(next(iter(self.rows.values())))


def place_cells(layout: Layout, cells: list[Cell]) -> Sources:
    """Find the row and column of each cell that belongs in a table. A multitask cell has a place for each task."""
    sources: Sources = {}
    for cell in cells:
        if layout.split == "extra_test" and not cell.has_extra_test:  # a second test split, such as MNLI's mismatched
            continue
        for task in [*cell.metrics] or [""]:  # a multitask cell's tasks, and "" for any other cell
            labels = cell.labels | ({"task": task} if task else {})
            if layout.only.items() <= labels.items() and {*layout.rows, layout.columns} <= set(labels):
                row = tuple(labels[axis] for axis in layout.rows)
                sources.setdefault(row, {}).setdefault(labels[layout.columns], []).append((cell, task))
    return sources


def columns_of(sources: Sources) -> list[str]:
    """Return the columns that any row has, in the order in which they first occur."""
    return list(dict.fromkeys(column for by_column in sources.values() for column in by_column))


def score_rows(layout: Layout, sources: Sources) -> tuple[Rows, dict[str, str]]:
    """Return a table's scores, and each task's metric. Cells that share a place, as GLUE's tasks may, are averaged."""
    metrics = {}

    def score(cell: Cell, task: str | None) -> Entry:
        entry = score_entry(cell, layout.split, task)
        if entry.metric and (name := task or cell.labels.get("task")):
            metrics[name] = entry.metric
        return entry

    rows: Rows = {row: {} for row in sources}
    for row, column in itertools.product(sources, columns_of(sources)):
        rows[row][column] = mean_entry([score(*source) for source in sources[row].get(column, [])])
    return rows, metrics


def pair_rows(layout: Layout, sources: Sources) -> Rows:
    """Score each pair of columns by ensemble accuracy or error inconsistency. A column with itself pairs its seeds."""
    columns = columns_of(sources)
    pairs = [*zip(columns, columns, strict=True), *itertools.combinations(columns, 2)]
    rows: Rows = {row: {} for row in sources}
    for row, (first, second) in itertools.product(sources, pairs):
        matched = zip(sources[row].get(first, []), sources[row].get(second, []), strict=False)
        entries = [pair_entry(cell, other_cell, layout.form) for (cell, _), (other_cell, _) in matched]
        rows[row][f"{first} + {second}"] = mean_entry(entries)
    return rows


def with_benefit_column(row: dict[str, Entry], reference: str) -> dict[str, Entry]:
    """Insert the benefit of `self` after the reference's column, if the row has the three arms that it needs."""
    if not {SELF, RANDOM, reference} <= set(row):
        return row
    entries = list(row.items())
    entries.insert(list(row).index(reference) + 1, (BENEFIT, benefit_entry(row[SELF], row[RANDOM], row[reference])))
    return dict(entries)


def as_benefits(rows: Rows, reference: str) -> Rows:
    """Turn every score into a benefit over the rows `random` and `reference`, and drop those two rows."""

    def benefit(entry: Entry, column: str) -> Entry:
        baselines = (rows.get((label,), {}).get(column, Entry(missing=NOT_PLANNED)) for label in (RANDOM, reference))
        return benefit_entry(entry, *baselines)

    return {
        row: {column: benefit(entry, column) for column, entry in entries.items()}
        for row, entries in rows.items()
        if row not in ((RANDOM,), (reference,))
    }


def mean_row(rows: list[dict[str, Entry]]) -> dict[str, Entry]:
    """Average each column, and the paper's numbers too if every row has one."""
    means = {}
    for column in rows[0]:
        means[column] = mean_entry([row[column] for row in rows])
        in_paper = [number for row in rows if (number := row[column].paper) is not None]
        means[column].paper = fmean(in_paper) if len(in_paper) == len(rows) else None
    return means


def unequal_sizes(cells: list[Cell]) -> dict[str, str]:
    """Return the size of each arm's model, if the arms differ in size. Otherwise return nothing.

    A table that varies the size within an arm shows the sizes itself, and gets nothing either.
    """
    sizes_by_arm: dict[str, set[str]] = {}
    for cell in cells:
        arm = cell.labels.get("arm") or cell.labels.get("corpus")  # studies of corpora list their baselines there too
        if arm and (size := model_size(cell)):
            sizes_by_arm.setdefault(arm, set()).add(size)
    if any(len(sizes) > 1 for sizes in sizes_by_arm.values()):
        return {}
    size_by_arm = {arm: size for arm, [size] in sizes_by_arm.items()}
    return size_by_arm if len(set(size_by_arm.values())) > 1 else {}


def build_table(layout: Layout, cells: list[Cell]) -> Table | None:
    """Build one table, or return None if the flags have narrowed the study so far that it has no cell for it."""
    sources = place_cells(layout, cells)
    if layout.form in ("scores", "benefits"):
        rows, metrics = score_rows(layout, sources)
    else:
        rows, metrics = pair_rows(layout, sources), {}
    if layout.benefit and layout.form == "benefits":
        rows = as_benefits(rows, layout.benefit)
    elif layout.benefit:
        rows = {row: with_benefit_column(entries, layout.benefit) for row, entries in rows.items()}
    if not rows:
        return None

    for row, entries in rows.items():
        if layout.mean == "columns":
            entries[MEAN] = mean_entry(list(entries.values()))
        for column, entry in entries.items():
            entry.paper = layout.paper.get(" ".join(row), {}).get(column)
    if layout.mean == "rows":
        labels = tuple(MEAN if index == 0 else "" for index in range(len(layout.rows)))
        rows[labels] = mean_row(list(rows.values()))

    shown = [source for by_column in sources.values() for source in itertools.chain(*by_column.values())]
    skipped = {
        task or cell.labels.get("task", "the data"): count
        for cell, task in shown
        if (count := skipped_rows(cell, layout.split, task))
    }
    return Table(layout, rows, metrics, skipped, unequal_sizes([cell for cell, _ in shown]))
