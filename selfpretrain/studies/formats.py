"""Write a study's tables as Markdown, CSV and LaTeX. A user's names are escaped, so that they stay text in each."""

import csv
import re
from collections.abc import Callable

import pandas as pd

from selfpretrain.inference.writers import spreadsheet_cell
from selfpretrain.studies.entries import NOT_PLANNED, Entry
from selfpretrain.studies.tables import Table

LEGEND = (
    "Percent: the mean ± standard deviation over seeds, with the hyperparameters that did best on validation. "
    "A figure in parentheses is the paper's. † marks an entry with unfinished jobs."
)
CSV_COLUMNS = ("ours", "deviation", "runs", "paper", "metric", "learning_rate", "status", "epochs")  # after the labels
LATEX_ESCAPES = {
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # this and * would be read as options of the \\ that ends the row before
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
}


def escape_markdown(text: str) -> str:
    """Escape text for Markdown, and put it on one line."""
    return re.sub(r"[\\`*\[\]<>|&$~!]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def escape_latex(text: str) -> str:
    """Escape text for LaTeX, and put it on one line."""
    return "".join(LATEX_ESCAPES.get(letter, letter) for letter in " ".join(text.split()))


def entry_text(entry: Entry) -> str:
    """Format an entry as `mean ± standard deviation (the paper's number)`."""
    text = f"{entry.mean:.2f}" if entry.values else entry.missing
    if entry.std is not None:
        text += f" ± {entry.std:.2f}"
    if entry.values and entry.partial:
        text += "†"
    return text if entry.paper is None else f"{text} ({entry.paper:.2f})"


def text_grid(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    """Return a table's header and rows as escaped text."""
    body = [[*row, *map(entry_text, entries.values())] for row, entries in table.rows.items()]
    return [list(map(escape, line)) for line in [[*table.layout.rows, *table.columns], *body]]


def grouped(values: dict[str, str]) -> str:
    """List each value once with the names that have it, as in `accuracy for qqp, mnli; f1 for squad`."""
    by_value: dict[str, list[str]] = {}
    for name, value in values.items():
        by_value.setdefault(value, []).append(name)
    return "; ".join(f"{value} for {', '.join(names)}" for value, names in by_value.items())


def remarks(table: Table) -> str:
    """Return the sentences that are printed under a table."""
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
    header, *body = text_grid(table, escape_markdown)
    rule = ["---"] * len(table.layout.rows) + ["--:"] * len(table.columns)
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *body])


def latex_table(table: Table, preface: str) -> str:
    """Return a booktabs table. `preface` follows the title in its caption."""
    header, *body = (" & ".join(line) + r" \\" for line in text_grid(table, escape_latex))
    alignment = "l" * len(table.layout.rows) + "r" * len(table.columns)
    caption = escape_latex(f"{table.layout.title or table.layout.name}. {preface} {LEGEND} {remarks(table)}")
    lines = [r"% Needs \usepackage{booktabs}", r"\begin{table*}", r"\centering\small"]
    lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", rf"\caption{{{caption}}}", r"\end{table*}", ""])


def csv_table(table: Table) -> str:
    """Return a CSV file with one line for each entry. A name that a spreadsheet would run gets an apostrophe."""
    lines = []
    for row, entries in table.rows.items():
        for column, entry in entries.items():
            status = entry.missing
            if entry.values:
                status = "partial" if entry.partial else "complete"
            numbers = [entry.mean, entry.std, len(entry.values), entry.paper]
            rounded = [None if number is None else round(number, 4) for number in numbers]
            if status != NOT_PLANNED:
                about = [entry.metric, entry.learning_rate, status, entry.epochs]
                lines.append(map(spreadsheet_cell, [*row, column, *rounded, *about]))
    header = list(map(spreadsheet_cell, [*table.layout.rows, table.layout.columns, *CSV_COLUMNS]))
    frame = pd.DataFrame(lines, columns=header, dtype=object)
    if frame.iloc[:, -1].isna().all():  # the study did not search the epochs
        frame = frame.iloc[:, :-1]
    return frame.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
