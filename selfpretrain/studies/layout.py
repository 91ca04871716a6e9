"""Read the `tables` of a study's definition."""

import re
import typing
from dataclasses import dataclass, field
from typing import Literal

from selfpretrain.config.layers import Setting
from selfpretrain.config.values import convert
from selfpretrain.errors import InputError, suggestion

RANDOM, SELF = "random", "self"  # the labels of the arms that a benefit is computed from


@dataclass
class Layout:
    """How a study wants one table arranged. The fields are the keys of that table in the YAML file."""

    name: str
    rows: list[str]  # the axes whose labels name a row
    columns: str  # the axis whose labels name a column
    title: str = ""
    note: str = ""
    # A benefit is the gain over RANDOM, in percent of a reference arm's gain. The last two forms score pairs of runs.
    form: Literal["scores", "benefits", "ensembles", "inconsistency"] = "scores"
    split: Literal["test", "extra_test"] = "test"  # `extra_test` is a second test split, as MNLI has
    benefit: str | None = None  # the label of the reference arm. With `form: scores`, it adds a column of benefits
    mean: Literal["rows", "columns"] | None = None  # add the mean over these
    figure: Literal["means", "heatmap", "lines"] | None = None
    figure_name: str | None = None
    only: dict[str, str] = field(default_factory=dict)  # by axis, the one label to show
    paper: dict[str, dict[str, float]] = field(default_factory=dict)  # the paper's numbers, by row and column


def read_layout(name: str, given: dict[str, typing.Any], origin: str) -> Layout:
    """Read and check one table's keys. `origin` says where they were written, for error messages."""
    types, given = typing.get_type_hints(Layout), dict(given)
    paper_columns, paper, only = (given.pop(key, None) for key in ("paper_columns", "paper", "only"))
    for key, value in given.items():
        if key not in types:
            raise InputError(f"{origin}: unknown key {key}.{suggestion(key, types)}")
        try:
            given[key] = convert(value, types[key])
        except ValueError as expected:
            raise InputError(f"{origin}: {key} must be {expected}.") from None
    try:
        layout = Layout(name, **given, only=dict(only or {}))
        for row, numbers in (paper or {}).items():
            pairs = numbers.items() if isinstance(numbers, dict) else zip(paper_columns or [], numbers, strict=True)
            layout.paper[row] = {column: float(number) for column, number in pairs if number}  # text, or None
    except (TypeError, ValueError, AttributeError):
        raise InputError(
            f"{origin}: a table needs `rows` and `columns`. "
            "Each row of `paper` lists one number for each of `paper_columns`."
        ) from None
    if not re.fullmatch(r"[\w-]+", name + (layout.figure_name or "")):
        raise InputError(f"{origin}: its name and figure_name become file names: use letters, digits, _ and -.")
    if layout.form == "benefits" and not layout.benefit:
        raise InputError(f"{origin}: `form: benefits` needs `benefit`, which names the reference arm.")
    if layout.figure == "means" and layout.mean != "rows":
        raise InputError(f"{origin}: `figure: means` needs `mean: rows`.")
    if layout.figure == "lines" and len(layout.rows) != 2:
        raise InputError(f"{origin}: `figure: lines` needs two axes in `rows`.")
    return layout


def read_layouts(tables: Setting | None, grids: list[list[str]]) -> list[Layout]:
    """Read a study's tables. `grids` holds the names of each grid's axes.

    A study with no tables gets one of test scores, whose columns are the first grid's last axis.
    """
    if tables is None:
        return [Layout("scores", grids[0][:-1], grids[0][-1], "Test scores")]
    if not isinstance(tables.value, dict) or not all(isinstance(given, dict) for given in tables.value.values()):
        raise InputError(f"{tables.origin}: tables maps each table's name to its keys.")
    layouts = [read_layout(name, given, f"{tables.origin}, table {name}") for name, given in tables.value.items()]
    axes = {"task", *(axis for grid in grids for axis in grid)}  # a multitask run has tasks without that axis
    for layout in layouts:
        if unknown := {*layout.rows, layout.columns, *layout.only} - axes:
            raise InputError(f"{tables.origin}, table {layout.name}: no grid has the axis {unknown.pop()}.")
    return layouts
