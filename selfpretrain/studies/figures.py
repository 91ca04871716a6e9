"""Draw a study's figures, each from one of its tables."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from selfpretrain.outputs import Outputs
from selfpretrain.studies.entries import NOT_RUN
from selfpretrain.studies.layout import Layout
from selfpretrain.studies.tables import BENEFIT, MEAN, Table

OURS, PAPER = "#0b6bcb", "#6b7280"  # colours
COLOURS = {"self": OURS, "random": "#c2570c", "offshelf": "#15803d", "bookwiki": "#15803d"}


def means_figure(table: Table) -> Figure:
    """Plot the table's last row, each column's mean over the data sets, beside the paper's."""
    *sets, means = table.rows.values()
    entries = {name: entry for name, entry in means.items() if name != BENEFIT}
    figure = Figure(figsize=(7, 1.3 + 0.4 * len(entries)), layout="constrained")
    axes = figure.subplots()
    positions = range(len(entries))
    scores, stds = [entry.mean for entry in entries.values()], [entry.std or 0 for entry in entries.values()]
    axes.errorbar(scores, positions, xerr=stds, fmt="o", color=OURS, label="ours")
    if any(entry.paper is not None for entry in entries.values()):
        in_paper = [entry.paper or np.nan for entry in entries.values()]
        axes.plot(in_paper, positions, "D", mfc="none", color=PAPER, label="the paper's")
    notes = table.sizes | {name: entry.missing for name, entry in entries.items() if not entry.values}
    axes.set_yticks(positions, [f"{name} ({notes[name]})" if name in notes else name for name in entries])
    count = f"{len(sets)} sets" if len(sets) > 1 else f"{len(sets)} set"
    axes.set(ylim=(len(entries) - 0.5, -0.5), xlabel=f"Mean test score over {count}")
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure


def heatmap_figure(table: Table) -> Figure:
    """Draw the table as a heat map, with each number written in its square."""
    rows, columns = list(table.rows.values()), table.columns
    figure = Figure(figsize=(3.4 + 0.75 * len(columns), 2 + 0.5 * len(rows)), layout="constrained")
    axes = figure.subplots()
    means = np.array([[entry.mean for entry in row.values()] for row in rows])
    shows_benefits = table.layout.form == "benefits"
    scale = Normalize(0, 130) if shows_benefits else Normalize()  # so that one extreme benefit cannot set the scale
    colours = matplotlib.colormaps["Blues"].with_extremes(bad="#eeeeee")
    picture = axes.imshow(means, colours, scale, aspect="auto")
    for y, row in enumerate(rows):
        for x, entry in enumerate(row.values()):
            dagger = "†" if entry.partial else ""
            text = f"{entry.mean:.0f}{dagger}" if entry.values else entry.missing
            text += "" if entry.paper is None else f"\n({entry.paper:.0f})"
            is_dark = entry.values and scale(entry.mean) > 0.55
            axes.text(x, y, text, ha="center", va="center", size=8, color="white" if is_dark else "black")
    if columns[-1] == MEAN:
        axes.axvline(len(columns) - 1.5, color="white", linewidth=4)  # a gap before that column
    axes.set_xticks(range(len(columns)), columns, rotation=40, ha="right")
    axes.set_yticks(range(len(rows)), [" ".join(row) for row in table.rows])
    names = {"task": "Finetuned on", "corpus": "Pretrained on"}
    across, down = (names.get(axis, axis) for axis in (table.layout.columns, " ".join(table.layout.rows)))
    axes.set(xlabel=across, ylabel=down)
    label = "Benefit %" if shows_benefits else "Test score"
    if any(entry.paper is not None for row in rows for entry in row.values()):
        label += "\n(the paper's in parentheses)"
    figure.colorbar(picture, label=label, extend="both" if shows_benefits else "neither")
    return figure


def lines_figure(table: Table) -> Figure:
    """Draw a panel for each label of the first row axis, with a line for each column along the second row axis."""
    panels = list(dict.fromkeys(panel for panel, _ in table.rows))
    figure = Figure(figsize=(1 + 3.4 * len(panels), 3.4), layout="constrained")
    for panel, axes in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
        points = {step: row for (name, step), row in table.rows.items() if name == panel}
        steps = sorted(points, key=int) if all(map(str.isdigit, points)) else list(points)
        for column in table.columns:
            entries = [points[step][column] for step in steps]
            means, stds = [entry.mean for entry in entries], [entry.std or 0 for entry in entries]
            axes.errorbar(range(len(steps)), means, stds, fmt="o-", capsize=3, color=COLOURS.get(column), label=column)
        missing = sum(not entry.values for row in points.values() for entry in row.values())
        axes.set_xticks(range(len(steps)), steps)
        title = f"{panel} ({missing} {NOT_RUN})" if missing else panel
        axes.set(title=title, xlabel=table.layout.rows[1], ylabel="Test score")
        axes.set_xlim(-0.3, len(steps) - 0.7)
        if missing == len(steps) * len(table.columns):
            axes.set_yticks([])
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(table.columns), frameon=False
    )
    return figure


FIGURES = {"means": means_figure, "heatmap": heatmap_figure, "lines": lines_figure}


def figure_files(layout: Layout, folder: Path) -> list[Path]:
    return [folder / f"{layout.figure_name or layout.name}.{ending}" for ending in ("png", "pdf")]


def draw(table: Table, folder: Path, outputs: Outputs) -> Path:
    """Save a table's figure as PNG and PDF, and return the path of the PNG."""
    paths = figure_files(table.layout, folder)
    # With parse_math, matplotlib would read a name with dollar signs as a formula.
    with matplotlib.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = FIGURES[str(table.layout.figure)](table)
        for path in paths:
            with outputs.file(path) as temporary_path:
                figure.savefig(temporary_path, format=path.suffix[1:], dpi=150)
    return paths[0]
