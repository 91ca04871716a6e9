"""How a study asks for a table."""

import re
import typing
from dataclasses import dataclass, field
from typing import Literal

from selfpretrain.config.layers import Setting
from selfpretrain.config.values import convert
from selfpretrain.errors import InputError, suggestion

RANDOM, SELF = "random", "self"  # the labels that a benefit is worked out from


@dataclass
class Layout:
    name: str
    rows: list[str]
    columns: str
    title: str = ""
    note: str = ""
    form: Literal["scores", "benefits", "ensembles", "inconsistency"] = "scores"
    split: Literal["test", "extra_test"] = "test"
    benefit: str | None = None  # the reference's label
    mean: Literal["rows", "columns"] | None = None
    figure: Literal["means", "heatmap", "lines"] | None = None
    figure_name: str | None = None
    only: dict[str, str] = field(default_factory=dict)
    paper: dict[str, dict[str, float]] = field(default_factory=dict)  # by row and column


def read_layout(name: str, given: dict[str, typing.Any], origin: str) -> Layout:
    kinds, given = typing.get_type_hints(Layout), dict(given)
    columns, paper, only = (given.pop(key, None) for key in ("paper_columns", "paper", "only"))
    for key, value in given.items():
        if key not in kinds:
            raise InputError(f"{origin}: unknown key {key}.{suggestion(key, kinds)}")
        try:
            given[key] = convert(value, kinds[key])
        except ValueError as expected:
            raise InputError(f"{origin}: {key} must be {expected}.") from None
    try:
        layout = Layout(name, **given, only=dict(only or {}))
        for row, figures in (paper or {}).items():
            pairs = figures.items() if isinstance(figures, dict) else zip(columns or [], figures, strict=True)
            layout.paper[row] = {column: float(figure) for column, figure in pairs if figure}
    except (TypeError, ValueError, AttributeError):
        raise InputError(
            f"{origin}: it needs rows and columns; `paper` lists numbers, one for each paper_columns."
        ) from None
    if not re.fullmatch(r"[\w-]+", name + (layout.figure_name or "")):
        raise InputError(f"{origin}: its name and figure_name become file names: use letters, digits, _ and -.")
    for asked, needed, has in (
        (layout.form == "benefits", "form: benefits needs benefit", layout.benefit),
        (layout.figure == "means", "figure: means needs mean: rows", layout.mean == "rows"),
        (layout.figure == "lines", "figure: lines needs two axes in rows", len(layout.rows) == 2),
    ):
        if asked and not has:
            raise InputError(f"{origin}: {needed}.")
    return layout


def read_layouts(tables: Setting | None, grids: list[list[str]]) -> list[Layout]:
    """`grids` holds each grid's axes. Without tables, the first grid's last axis makes the columns."""
    if tables is None:
        return [Layout("scores", grids[0][:-1], grids[0][-1], "Test scores")]
    if not isinstance(tables.value, dict) or not all(isinstance(given, dict) for given in tables.value.values()):
        raise InputError(f"{tables.origin}: tables maps each table's name to its keys.")
    layouts = [read_layout(name, given, f"{tables.origin}, table {name}") for name, given in tables.value.items()]
    axes = {"task", *(axis for grid in grids for axis in grid)}
    for layout in layouts:
        if unknown := {*layout.rows, layout.columns, *layout.only} - axes:
            raise InputError(f"{tables.origin}, table {layout.name}: no grid has the axis {unknown.pop()}.")
    return layouts
