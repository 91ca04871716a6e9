"""Arrange a study's cells as its tables ask."""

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

BENEFIT, MEAN = "benefit %", "mean"
Row = tuple[str, ...]
Found = dict[Row, dict[str, list[tuple[Cell, str | None]]]]  # a multitask cell comes once for each of its tasks


@dataclass
class Table:
    layout: Layout
    rows: dict[Row, dict[str, Entry]]
    metrics: dict[str, str]  # by task
    skipped: dict[str, int]  # test rows that the scores leave out, by task
    sizes: dict[str, str]  # of each arm's model, if they differ

    @property
    def columns(self) -> list[str]:
        return list(next(iter(self.rows.values())))


def find_cells(layout: Layout, cells: list[Cell]) -> Found:
    found: Found = {}
    for cell in cells:
        for task in [*cell.metrics] or [""]:
            labels = cell.labels | ({"task": task} if task else {})
            fits = layout.only.items() <= labels.items() and (layout.split == "test" or cell.has_extra_test)
            if fits and {*layout.rows, layout.columns} <= set(labels):
                row = tuple(labels[axis] for axis in layout.rows)
                found.setdefault(row, {}).setdefault(labels[layout.columns], []).append((cell, task))
    return found


def score_rows(layout: Layout, found: Found, metrics: dict[str, str]) -> dict[Row, dict[str, Entry]]:
    """Cells that fall on one place, as GLUE's eight do, are averaged."""

    def scored(cell: Cell, task: str | None) -> Entry:
        entry = score_entry(cell, layout.split, task)
        if entry.metric and (name := task or cell.labels.get("task")):
            metrics[name] = entry.metric
        return entry

    columns = dict.fromkeys(column for row in found.values() for column in row)
    return {
        row: {column: mean_entry([scored(*place) for place in own.get(column, [])]) for column in columns}
        for row, own in found.items()
    }


def pair_rows(layout: Layout, found: Found) -> dict[Row, dict[str, Entry]]:
    columns = list(dict.fromkeys(column for row in found.values() for column in row))
    pairs = [*zip(columns, columns, strict=True), *itertools.combinations(columns, 2)]
    return {
        row: {
            f"{one} + {other}": mean_entry(
                [
                    pair_entry(a, b, layout.form)
                    for (a, _), (b, _) in zip(own.get(one, []), own.get(other, []), strict=False)
                ]
            )
            for one, other in pairs
        }
        for row, own in found.items()
    }


def with_benefit_column(row: dict[str, Entry], reference: str) -> dict[str, Entry]:
    if not {SELF, RANDOM, reference} <= set(row):
        return row
    entries = list(row.items())
    entries.insert(list(row).index(reference) + 1, (BENEFIT, benefit_entry(row[SELF], row[RANDOM], row[reference])))
    return dict(entries)


def as_benefits(rows: dict[Row, dict[str, Entry]], reference: str) -> dict[Row, dict[str, Entry]]:
    def base(label: str, column: str) -> Entry:
        return rows.get((label,), {}).get(column, Entry(missing=NOT_PLANNED))

    return {
        row: {name: benefit_entry(entry, base(RANDOM, name), base(reference, name)) for name, entry in own.items()}
        for row, own in rows.items()
        if row not in ((RANDOM,), (reference,))
    }


def mean_row(rows: list[dict[str, Entry]]) -> dict[str, Entry]:
    means = {}
    for column in rows[0]:
        means[column] = mean_entry([row[column] for row in rows])
        papers = [paper for row in rows if (paper := row[column].paper) is not None]
        means[column].paper = fmean(papers) if len(papers) == len(rows) else None
    return means


def unequal_sizes(cells: list[Cell]) -> dict[str, str]:
    """Empty if the arms are alike, as they also are where a table varies the size for each of them."""
    found: dict[str, set[str]] = {}
    for cell in cells:
        if (arm := cell.labels.get("arm") or cell.labels.get("corpus")) and (size := model_size(cell)):
            found.setdefault(arm, set()).add(size)
    if any(len(own) > 1 for own in found.values()):
        return {}
    sizes = {arm: own.pop() for arm, own in found.items()}
    return sizes if len(set(sizes.values())) > 1 else {}


def build_table(layout: Layout, cells: list[Cell]) -> Table | None:
    """None when the study, as it was narrowed, has no cell for it."""
    found, metrics = find_cells(layout, cells), dict[str, str]()
    rows = score_rows(layout, found, metrics) if layout.form in ("scores", "benefits") else pair_rows(layout, found)
    if layout.benefit and layout.form == "benefits":
        rows = as_benefits(rows, layout.benefit)
    elif layout.benefit:
        rows = {row: with_benefit_column(own, layout.benefit) for row, own in rows.items()}
    for row, own in rows.items():
        if layout.mean == "columns":
            own[MEAN] = mean_entry(list(own.values()))
        for column, entry in own.items():
            entry.paper = layout.paper.get(" ".join(row), {}).get(column)
    if rows and layout.mean == "rows":
        rows[(MEAN, *[""] * len(layout.rows))[: len(layout.rows)]] = mean_row(list(rows.values()))
    places = [place for row in found.values() for own in row.values() for place in own]
    skipped = {
        task or cell.labels.get("task", "the data"): count
        for cell, task in places
        if (count := skipped_rows(cell, layout.split, task))
    }
    sizes = unequal_sizes([cell for cell, _ in places])
    return Table(layout, rows, metrics, skipped, sizes) if rows else None
