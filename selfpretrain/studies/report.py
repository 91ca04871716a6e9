"""`selfpretrain report`: a study's tables and figures, as far as its jobs have come."""

from pathlib import Path

from selfpretrain.outputs import Outputs
from selfpretrain.studies.entries import choose
from selfpretrain.studies.figures import draw, figure_files
from selfpretrain.studies.formats import LEGEND, csv_table, latex_table, markdown, markdown_table, remarks
from selfpretrain.studies.outline import Outline
from selfpretrain.studies.tables import build_table

CHANGED = "This is not the study as it is defined, so any published figures are for orientation only."


def warning_lines(outline: Outline) -> list[str]:
    """A score at chance looks like any other in a table, so the reported runs' own warnings are passed on."""
    return [
        f"- {markdown(', '.join(cell.labels.values()))}: {markdown(warning)}"
        for cell in outline.cells
        for warning in sorted({text for _, result in choose(cell).runs.values() for text in result.get("warnings", [])})
    ]


def report_files(outline: Outline, folder: Path) -> list[Path]:
    tables = [folder / f"{layout.name}.{ending}" for layout in outline.layouts for ending in ("csv", "tex")]
    figures = [file for layout in outline.layouts if layout.figure for file in figure_files(layout, folder)]
    return [folder / "report.md", *tables, *figures]


def write_report(outline: Outline, folder: Path, outputs: Outputs) -> str:
    """Returns the Markdown, which is also left in report.md."""
    finished, total = outline.progress()
    preface = CHANGED if outline.changes else ""
    parts = [f"# {markdown(outline.title)}", f"{finished:,} of {total:,} finetuning runs are finished. {LEGEND}"]
    for layout in outline.layouts:
        written = [folder / f"{layout.name}.{ending}" for ending in ("csv", "tex")]
        if not (table := build_table(layout, outline.cells)):
            for path in written:
                outputs.remove(path)  # from a wider run of this study
            continue
        for path, text in zip(written, (csv_table(table), latex_table(table, preface)), strict=True):
            outputs.write_text(path, text)
        parts += [f"## {markdown(layout.title or layout.name)}", markdown_table(table), markdown(remarks(table))]
        if layout.figure:
            parts.append(f"![{markdown(layout.title)}]({draw(table, folder, outputs).name})")
    if warnings := warning_lines(outline):
        parts += ["## Warnings", "\n".join(warnings)]
    if outline.changes:
        parts.insert(1, f"**{CHANGED}** The changes are listed at the end.")
        parts += ["## Changes", "\n".join(f"- {markdown(change)}" for change in outline.changes)]
    text = "\n\n".join(filter(None, parts)) + "\n"
    outputs.write_text(folder / "report.md", text)
    return text
