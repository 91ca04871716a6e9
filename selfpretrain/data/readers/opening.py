"""Detect a file's format, and open it as a table. The content decides the format; the extension only breaks ties."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

from selfpretrain.config.schema import Data
from selfpretrain.data.readers.annotation_tools.class_folders import class_folders_table, documents_in
from selfpretrain.data.readers.annotation_tools.fasttext import fasttext_table, is_fasttext
from selfpretrain.data.readers.annotation_tools.predictions import prediction_file_separator, restore_extra_cells
from selfpretrain.data.readers.annotation_tools.word_rows import is_header_of_words
from selfpretrain.data.readers.conll import conll_table, is_one_word_a_line, looks_like_conll, split_line
from selfpretrain.data.readers.delimited import delimited_table, find_separator, prediction_file_table
from selfpretrain.data.readers.files import MAX_LINE, blocks, expand, find_encoding, lines, suffix
from selfpretrain.data.readers.json_records import (
    MAX_DOCUMENT,
    PYTHON_START,
    is_spacy_tuple,
    json_table,
    jsonl_table,
    strip_trailing_comma,
)
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.table import Rows, Table

HEAD_LINES, HEAD_SIZE = 1000, 2_000_000  # the most lines and characters from which the format is detected
JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{"\]]|\[\s*\[\s*")')  # as in {" or [{ or [" or [["
JSON_LINES = (".jsonl", ".ndjson")


def text_table(path: Path, encoding: str) -> Table:
    """Open plain text, in which each line that is not blank is a row."""

    def rows() -> Rows:
        return ((number, {"text": line}) for number, line in enumerate(lines(path, encoding), 1) if line.strip())

    return Table(str(path), rows, "plain text", ["text"], fixed_columns=True)


def is_json_record(line: str) -> bool:
    try:
        return isinstance(value := json.loads(strip_trailing_comma(line), strict=False), dict) or is_spacy_tuple(value)
    except (ValueError, RecursionError):
        return False


def find_format(path: Path, head: list[str]) -> str | None:
    """Return "json", "jsonl", "fasttext" or "conll", or None for a file that is delimited or plain text."""
    if not (nonblank := [line for line in head if line.strip()]):
        return None
    start = "".join(line[:100] for line in nonblank[:3])
    if PYTHON_START.match(start):  # spaCy's training tuples as Python source, which `json_table` reads too
        return "json"
    if JSON_START.match(start) or suffix(path) in (".json", *JSON_LINES):
        is_record = [is_json_record(line) for line in nonblank[:20]] if len(nonblank) > 1 else []
        has_record_lines = sum(is_record) > 1 or is_record[:1] == [True] or suffix(path) in JSON_LINES
        is_one_list = nonblank[0].lstrip().startswith("[") and is_record[:1] != [True]
        return "jsonl" if has_record_lines and not is_one_list else "json"
    if is_fasttext(path, nonblank):
        return "fasttext"
    # A header that names a word column and a sentence column marks a delimited table, though its rows look like CoNLL.
    return "conll" if looks_like_conll(path, head) and not is_header_of_words(split_line(nonblank[0])) else None


def head_of(path: Path, encoding: str) -> list[str]:
    """Return the first lines, from which the format is detected. Only a JSON document may exceed `MAX_LINE`."""
    start = next(blocks(path), b"")[:1000].decode(encoding, "ignore")
    is_document = JSON_START.match(start.removeprefix("\ufeff")) and suffix(path) not in JSON_LINES
    head, size = [], 0
    for line in itertools.islice(lines(path, encoding, MAX_DOCUMENT if is_document else MAX_LINE), HEAD_LINES):
        head.append(line)
        if (size := size + len(line)) > HEAD_SIZE and len(head) >= 3:
            break
    return head


def text_file_table(path: Path, encoding: str, options: Data) -> Table:
    """Open a text file with the reader for its format."""
    head = head_of(path, encoding)
    if not any(line.strip() for line in head):
        raise InputError(f"{path}: no rows.")
    # A table that `predict` or `review` wrote is known by its header. Its cells could mislead the guesses below.
    if not options.file_format and (separator := prediction_file_separator(head)):
        return prediction_file_table(path, encoding, separator, options)
    if sum("\0" in line for line in head) > len(head) / 4:
        raise InputError(f"{path}: not a text, Parquet or xlsx file. If it is UTF-16, pass --encoding utf-16-le.")
    file_format = options.file_format or ("delimited" if options.delimiter else find_format(path, head))
    if file_format == "json":
        return json_table(path, encoding)
    if file_format == "jsonl":
        return jsonl_table(path, encoding)
    if file_format == "conll" or (not file_format and options.kind == "ner" and is_one_word_a_line(path, head)):
        return conll_table(path, encoding, head, options)
    if file_format == "fasttext":
        return fasttext_table(path, encoding, head)
    if file_format == "text":
        return text_table(path, encoding)
    separator = "\t" if options.delimiter in ("tab", "\\t") else options.delimiter or find_separator(path, head)
    if separator and (len(separator) != 1 or separator in '"\n\r'):
        raise InputError(f"--delimiter must be one character or `tab`, not {separator!r}.")
    if separator is None and (file_format or suffix(path) in (".csv", ".tsv")):
        separator = "\t"  # one column, whose commas are text
    return delimited_table(path, encoding, head, separator, options) if separator else text_table(path, encoding)


def open_table(path: Path, options: Data) -> Table:
    """Open one file. Parquet and Excel files are known by their first bytes, and anything else is text."""
    start = next(blocks(path), b"")
    if start.startswith(b"PAR1"):
        from selfpretrain.data.readers.parquet import parquet_table

        return parquet_table(path, options)
    if suffix(path) == ".spacy":
        raise InputError(f"{path}: spaCy's binary format. Write each `doc.to_json()` as a line of JSON instead.")
    if start.startswith(b"PK\x03\x04"):  # a zip archive, which is what an xlsx file is
        from selfpretrain.data.readers.spreadsheet import xlsx_table

        return xlsx_table(path, options)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path}: an old or encrypted Office file. Save it as xlsx or CSV.")
    encoding = find_encoding(path, options.encoding)
    # `predict` keeps the surplus cells of an overlong row in a column. Put them back, so that the row is skipped again.
    # Its output may be JSON, or saved anew by a spreadsheet, so every format is checked. Other tables pass unchanged.
    table = restore_extra_cells(text_file_table(path, encoding, options))
    if not encoding.startswith("utf-8"):
        table.encoding = encoding
        table.form += f", {encoding}"
    return table


def is_table_file(path: Path, options: Data) -> bool:
    """Return whether a file in a class's folder holds many rows, and not one text."""
    head = head_of(path, find_encoding(path, options.encoding))
    nonblank = [line for line in head if line.strip()]
    has_tabs = len(nonblank) > 1 and all("\t" in line.strip() for line in nonblank)
    return has_tabs or find_format(path, head) is not None


def open_tables(names: list[str], options: Data) -> Iterator[Table]:
    """Yield a table for each file, but a single table for a folder that has a subfolder for each class."""
    opened: set[Path] = set()
    for name in names:
        folder, paths = Path(name).expanduser(), [path for path in expand([name]) if path not in opened]
        opened.update(paths)
        may_be_classes = folder.is_dir() and options.kind in (None, "classification") and not options.file_format
        documents = documents_in(folder, paths) if may_be_classes else []
        if documents and not all(is_table_file(path, options) for path in documents[:5]):
            yield class_folders_table(folder, documents, len(paths) - len(documents), options)
        else:
            yield from (open_table(path, options) for path in paths)
