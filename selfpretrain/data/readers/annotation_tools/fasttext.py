"""Read fastText's format: a text on each line, with `__label__x` before or after it."""

import csv
import re
from pathlib import Path

from selfpretrain.data.readers.files import lines, suffix
from selfpretrain.tasks.tables.table import Record, Rows, Table

LABEL = re.compile(r"(?<!\S)__label__(\S+)")
# `__label__a,text` and `text, __label__a` are rows of a CSV, and do not match. A comma is allowed only with a space
# after it, as in `__label__a, text`, or before a last label with a space on both sides, as in `text , __label__a`.
LABEL_FIRST = re.compile(r"""\s*"?__label__[^\s,;|"]+(,?\s|$)""")
LABEL_LAST = re.compile(r"(?<![,;|]) __label__\S+\s*$| , __label__\S+\s*$")
COMMA_AFTER = re.compile(r"\s*(__label__\S+?) ?,(?=\s)")
COMMENT = re.compile(r" __comment__.*", re.DOTALL)  # doccano's export adds these


def is_fasttext(path: Path, nonblank: list[str]) -> bool:
    """Return whether lines are in fastText's format. Most may lack a label, except in a .csv or .tsv file."""
    labelled = sum(bool(LABEL_FIRST.match(line) or LABEL_LAST.search(line)) for line in nonblank)
    has_header = bool(re.fullmatch(r"\w+([,\t]\w+)+\s*", nonblank[0])) and "__label__" not in nonblank[0]
    is_likely = labelled > len(nonblank) / 2 or (labelled > 1 and suffix(path) not in (".csv", ".tsv"))
    return is_likely and not has_header


def record_of(line: str, has_commas: bool) -> Record:
    """Split a line into its text and labels.

    `has_commas` is for files with a comma after each label, which fastText's example scripts leave when they convert a
    CSV.
    """
    # doccano writes the labels, a space and the text, and quotes a line with a comma. With no label, it starts `" `.
    if line.startswith(('"__label__', '" ')) and line.rstrip().endswith('"'):
        line = next(csv.reader([line]))[0]
    labels = []
    while has_commas and (found := COMMA_AFTER.match(line)):
        labels.append(found[1].removeprefix("__label__"))
        line = line[found.end() :]
    line = COMMENT.sub("", line)
    labels += LABEL.findall(line)
    return {"text": LABEL.sub("", line), "label": labels if len(labels) > 1 else "".join(labels)}


def fasttext_table(path: Path, encoding: str, head: list[str]) -> Table:
    labelled = [line for line in head if LABEL_FIRST.match(line)]
    has_commas = sum(bool(COMMA_AFTER.match(line)) for line in labelled) > 0.9 * len(labelled)

    def rows() -> Rows:
        numbered = enumerate(lines(path, encoding), 1)
        return ((number, record_of(line, has_commas)) for number, line in numbered if line.strip())

    return Table(str(path), rows, "fastText", ["text", "label"], fixed_columns=True)
