"""Open a file as a table. Its content decides the format; the extension only breaks ties."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

from selfpretrain.config.schema import Data
from selfpretrain.data.readers.annotation_tools.class_folders import class_folders_table, documents_in
from selfpretrain.data.readers.annotation_tools.fasttext import fasttext_table, is_fasttext
from selfpretrain.data.readers.annotation_tools.predictions import own_separator, with_extra_cells
from selfpretrain.data.readers.annotation_tools.word_rows import is_header_of_words
from selfpretrain.data.readers.conll import cells_of, conll_table, is_one_word_a_line, looks_like_conll
from selfpretrain.data.readers.delimited import delimited_table, find_separator, own_table
from selfpretrain.data.readers.files import MAX_LINE, blocks, expand, find_encoding, known_encoding, lines, suffix
from selfpretrain.data.readers.json_records import (
    MAX_DOCUMENT,
    PYTHON_START,
    is_tuple,
    json_table,
    jsonl_table,
    without_last_comma,
)
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.table import Rows, Table

HEAD_LINES = 1000
HEAD_SIZE = 2_000_000  # characters
JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{"\]]|\[\s*\[\s*")')
JSON_LINES = (".jsonl", ".ndjson")


def text_table(path: Path, encoding: str) -> Table:
    def rows() -> Rows:
        return ((number, {"text": line}) for number, line in enumerate(lines(path, encoding), 1) if line.strip())

    return Table(str(path), rows, "plain text", ["text"], fixed_columns=True)


def is_json_record(line: str) -> bool:
    try:
        return isinstance(value := json.loads(without_last_comma(line), strict=False), dict) or is_tuple(value)
    except (ValueError, RecursionError):
        return False


def find_format(path: Path, head: list[str]) -> str | None:
    """None leaves the choice between delimited and plain text to the search for a separator."""
    if not (written := [line for line in head if line.strip()]):
        return None
    start = "".join(line[:100] for line in written[:3])
    if PYTHON_START.match(start):
        return "json"
    if JSON_START.match(start) or suffix(path) in (".json", *JSON_LINES):
        records = [is_json_record(line) for line in written[:20]] if len(written) > 1 else []
        whole_lines = sum(records) > 1 or records[:1] == [True] or suffix(path) in JSON_LINES
        is_one_list = written[0].lstrip().startswith("[") and records[:1] != [True]
        return "jsonl" if whole_lines and not is_one_list else "json"
    if is_fasttext(path, written):
        return "fasttext"
    return "conll" if looks_like_conll(path, head) and not is_header_of_words(cells_of(written[0])) else None


def head_of(path: Path, encoding: str) -> list[str]:
    """The lines from which the format is told. Only one JSON document may have a longer line than usual."""
    start = next(blocks(path), b"")[:1000].decode(encoding, "ignore")
    is_document = JSON_START.match(start.removeprefix("\ufeff")) and suffix(path) not in JSON_LINES
    head, size = [], 0
    for line in itertools.islice(lines(path, encoding, MAX_DOCUMENT if is_document else MAX_LINE), HEAD_LINES):
        head.append(line)
        if (size := size + len(line)) > HEAD_SIZE and len(head) >= 3:
            break
    return head


def text_file_table(path: Path, encoding: str, options: Data) -> Table:
    head = head_of(path, encoding)
    if not any(line.strip() for line in head):
        raise InputError(f"{path}: no rows.")
    if not options.file_format and (separator := own_separator(head)):
        return own_table(path, encoding, separator, options)
    if sum("\0" in line for line in head) > len(head) / 4:
        raise InputError(f"{path}: not a text, Parquet or xlsx file. If it is UTF-16, pass --encoding utf-16-le.")
    form = options.file_format or ("delimited" if options.delimiter else find_format(path, head))
    if form == "json":
        return json_table(path, encoding)
    if form == "jsonl":
        return jsonl_table(path, encoding)
    if form == "conll" or (not form and options.kind == "ner" and is_one_word_a_line(path, head)):
        return conll_table(path, encoding, head, options)
    if form == "fasttext":
        return fasttext_table(path, encoding, head)
    if form == "text":
        return text_table(path, encoding)
    separator = {"tab": "\t", "\\t": "\t"}.get(options.delimiter or "", options.delimiter) or find_separator(path, head)
    if separator and (len(separator) != 1 or separator in '"\n\r'):
        raise InputError(f"--delimiter must be one character or `tab`, not {separator!r}.")
    if separator is None and (form or suffix(path) in (".csv", ".tsv")):
        separator = "\t"  # one column, whose commas are text
    return delimited_table(path, encoding, head, separator, options) if separator else text_table(path, encoding)


def open_table(path: Path, options: Data) -> Table:
    start = next(blocks(path), b"")
    if start.startswith(b"PAR1"):
        from selfpretrain.data.readers.parquet import parquet_table

        return parquet_table(path, options)
    if suffix(path) == ".spacy":
        raise InputError(f"{path}: spaCy's binary format. Write each `doc.to_json()` as a line of JSON instead.")
    if start.startswith(b"PK\x03\x04"):
        from selfpretrain.data.readers.spreadsheet import xlsx_table

        return xlsx_table(path, options)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path}: an old or encrypted Office file. Save it as xlsx or CSV.")
    encoding = known_encoding(options.encoding) if options.encoding else find_encoding(path)
    table = with_extra_cells(text_file_table(path, encoding, options))
    if not encoding.startswith("utf-8"):
        table.encoding = encoding
        table.form += f", {encoding}"
    return table


def holds_rows(path: Path, options: Data) -> bool:
    """Whether it is a table of its own, and not one text."""
    head = head_of(path, known_encoding(options.encoding) if options.encoding else find_encoding(path))
    written = [line for line in head if line.strip()]
    has_tabs = len(written) > 1 and all("\t" in line.strip() for line in written)
    return has_tabs or find_format(path, head) is not None


def open_tables(names: list[str], options: Data) -> Iterator[Table]:
    """One for each file, but one for all of a folder that is laid out by class."""
    opened: set[Path] = set()
    for name in names:
        folder, paths = Path(name).expanduser(), [path for path in expand([name]) if path not in opened]
        opened.update(paths)
        may_be_classes = folder.is_dir() and options.kind in (None, "classification") and not options.file_format
        documents = documents_in(folder, paths) if may_be_classes else []
        if documents and not all(holds_rows(path, options) for path in documents[:5]):
            yield class_folders_table(folder, documents, len(paths) - len(documents), options)
        else:
            yield from (open_table(path, options) for path in paths)
