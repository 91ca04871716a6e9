"""Write a study's report: its tables and figures, from the jobs that have finished so far."""

from pathlib import Path

from selfpretrain.outputs import Outputs
from selfpretrain.studies.entries import best_runs
from selfpretrain.studies.figures import draw, figure_files
from selfpretrain.studies.formats import LEGEND, csv_table, escape_markdown, latex_table, markdown_table, remarks
from selfpretrain.studies.layout import Layout
from selfpretrain.studies.outline import Outline
from selfpretrain.studies.tables import build_table

CHANGED = "This is not the study as it is defined, so any published figures are for orientation only."


def warning_lines(outline: Outline) -> list[str]:
    """List the warnings of the reported runs, since a score at chance looks like any other in a table."""
    lines = []
    for cell in outline.cells:
        warnings = {warning for result in best_runs(cell).results.values() for warning in result.get("warnings", [])}
        labels = escape_markdown(", ".join(cell.labels.values()))
        lines += [f"- {labels}: {escape_markdown(warning)}" for warning in sorted(warnings)]
    return lines


def table_files(layout: Layout, folder: Path) -> tuple[Path, Path]:
    return folder / f"{layout.name}.csv", folder / f"{layout.name}.tex"


def report_files(outline: Outline, folder: Path) -> list[Path]:
    """Return every file that the report may write."""
    tables = [file for layout in outline.layouts for file in table_files(layout, folder)]
    figures = [file for layout in outline.layouts if layout.figure for file in figure_files(layout, folder)]
    return [folder / "report.md", *tables, *figures]


def write_report(outline: Outline, folder: Path, outputs: Outputs) -> str:
    """Write report.md, and each table's CSV, LaTeX and figure. Return the Markdown."""
    finished, total = outline.progress()
    preface = CHANGED if outline.changes else ""
    progress = f"{finished:,} of {total:,} finetuning runs are finished."
    parts = [f"# {escape_markdown(outline.title)}", f"{progress} {LEGEND}"]
    for layout in outline.layouts:
        csv_file, latex_file = table_files(layout, folder)
        if not (table := build_table(layout, outline.cells)):
            outputs.remove(csv_file)  # they may be left from a wider run of this study
            outputs.remove(latex_file)
            continue
        outputs.write_text(csv_file, csv_table(table))
        outputs.write_text(latex_file, latex_table(table, preface))
        title = escape_markdown(layout.title or layout.name)
        parts += [f"## {title}", markdown_table(table), escape_markdown(remarks(table))]
        if layout.figure:
            parts.append(f"![{escape_markdown(layout.title)}]({draw(table, folder, outputs).name})")
    if warnings := warning_lines(outline):
        parts += ["## Warnings", "\n".join(warnings)]
    if outline.changes:
        parts.insert(1, f"**{CHANGED}** The changes are listed at the end.")
        parts += ["## Changes", "\n".join(f"- {escape_markdown(change)}" for change in outline.changes)]
    text = "\n\n".join(filter(None, parts)) + "\n"
    outputs.write_text(folder / "report.md", text)
    return text
