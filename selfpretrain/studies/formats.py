"""A study's tables as Markdown, CSV and LaTeX. Names from the user stay text in each."""

import csv
import io
import re
from collections.abc import Callable

from selfpretrain.inference.writers import spreadsheet_cell
from selfpretrain.studies.entries import NOT_PLANNED, Entry
from selfpretrain.studies.tables import Table

LEGEND = (
    "Percent: the mean ± standard deviation over finetuning seeds, at the learning rate that did best on validation. "
    "A figure in parentheses is the paper's. † marks an entry with unfinished jobs."
)
LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
}


def markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&$~!]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def latex(text: str) -> str:
    return "".join(LATEX.get(letter, letter) for letter in " ".join(text.split()))


def entry_text(entry: Entry) -> str:
    spread = "" if entry.spread is None else f" ± {entry.spread:.2f}"
    ours = f"{entry.mean:.2f}{spread}{'†' * entry.partial}" if entry.values else entry.missing
    return ours + ("" if entry.paper is None else f" ({entry.paper:.2f})")


def grid(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    body = [[*row, *map(entry_text, own.values())] for row, own in table.rows.items()]
    return [list(map(escape, line)) for line in [[*table.layout.rows, *table.columns], *body]]


def grouped(values: dict[str, str]) -> str:
    """Each value once, with the names that have it."""
    by_value: dict[str, list[str]] = {}
    for name, value in values.items():
        by_value.setdefault(value, []).append(name)
    return "; ".join(f"{value} for {', '.join(names)}" for value, names in by_value.items())


def remarks(table: Table) -> str:
    sentences = [table.layout.note]
    if table.metrics:
        sentences.append(f"Metrics: {grouped(table.metrics)}.")
    if table.sizes:
        sentences.append(f"The models differ in size: {grouped(table.sizes)}.")
    for task, count in table.skipped.items():
        sentences.append(f"Scores on {task} leave out {count:,} unusable test row(s), which published ones may count.")
    if reference := table.layout.benefit:
        sentences.append(
            f"Benefit is 100 x (pretrained - random) / ({reference} - random), where {reference} beats random."
        )
    return " ".join(filter(None, sentences))


def markdown_table(table: Table) -> str:
    header, *body = grid(table, markdown)
    rule = ["---"] * len(table.layout.rows) + ["--:"] * len(table.columns)
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *body])


def latex_table(table: Table, preface: str) -> str:
    header, *body = (" & ".join(line) + r" \\" for line in grid(table, latex))
    shape = "l" * len(table.layout.rows) + "r" * len(table.columns)
    caption = latex(f"{table.layout.title or table.layout.name}. {preface} {LEGEND} {remarks(table)}")
    lines = [r"% Needs \usepackage{booktabs}", r"\begin{table*}", r"\centering\small", rf"\begin{{tabular}}{{{shape}}}"]
    lines += [r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join([*lines, rf"\caption{{{caption}}}", r"\end{table*}", ""])


def csv_table(table: Table) -> str:
    """One line an entry."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    facts = ["ours", "deviation", "runs", "paper", "metric", "learning_rate", "status"]
    writer.writerow(map(spreadsheet_cell, [*table.layout.rows, table.layout.columns, *facts]))
    for row, own in table.rows.items():
        for column, entry in own.items():
            figures = [entry.mean if entry.values else None, entry.spread, len(entry.values), entry.paper]
            status = ("partial" if entry.partial else "complete") if entry.values else entry.missing
            rounded = [None if figure is None else round(figure, 4) for figure in figures]
            if status != NOT_PLANNED:
                writer.writerow(map(spreadsheet_cell, [*row, column, *rounded, entry.metric, entry.rate, status]))
    return buffer.getvalue()
