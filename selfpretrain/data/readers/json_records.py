"""Read JSON Lines, JSON documents that hold records, and spaCy's training data as a Python list."""

import ast
import json
import re
from pathlib import Path
from typing import Any

from selfpretrain.data.readers.files import lines
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.table import BadRow, Record, Rows, Table, mended

MAX_DOCUMENT = 2_000_000_000  # characters; one JSON document has to be parsed whole
PYTHON_START = re.compile(r"""\s*(\w+\s*=\s*)?\[\s*\(\s*["']""")  # as in: TRAIN_DATA = [("
SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")  # the escape of one half of a UTF-16 pair, as in an emoji


def parse_json(text: str) -> Any:
    """Parse JSON, allowing raw line breaks in strings. Half of an emoji becomes `?`."""
    value = json.loads(text, strict=False)
    return mended(value) if SURROGATE.search(text) else value


def is_spacy_tuple(value: Any) -> bool:
    """Return whether a value is one of spaCy's training examples: a text and a dictionary of annotations."""
    return isinstance(value, list | tuple) and list(map(type, value)) == [str, dict]


def as_record(value: Any) -> Record | BadRow:
    """Return the record for a JSON value, which may be an object, a bare text or a spaCy tuple."""
    if isinstance(value, str):
        return {"text": value}
    if is_spacy_tuple(value):
        return value[1] | {"text": value[0]}
    return value if isinstance(value, dict) else BadRow("not a JSON object", value)


def strip_trailing_comma(line: str) -> str:
    """Remove a comma after a record, or after its last value. Pasting and typing records leave those."""
    line = line.rstrip().removesuffix(",")
    return re.sub(r",\s*}$", "}", line) if line.endswith((",}", ", }")) else line


def jsonl_table(path: Path, encoding: str) -> Table:
    def rows() -> Rows:
        for number, line in enumerate(lines(path, encoding), 1):
            if line.strip():
                try:
                    yield number, as_record(parse_json(strip_trailing_comma(line)))
                except (ValueError, RecursionError):
                    yield number, BadRow("not valid JSON", line.rstrip("\n"))

    return Table(str(path), rows, "JSON Lines", has_open_columns=True)


def records_of(document: Any, path: Path) -> list[Any]:
    """Return the records in a JSON document: a list, a list under one key, or a layout of Rasa or pandas."""
    if isinstance(document, list):
        return document
    if isinstance(document, dict) and isinstance(rasa := document.get("rasa_nlu_data"), dict):
        examples = records_of(rasa.get("common_examples"), path)  # Rasa leaves `entities` out where there are none
        return [row | {"entities": row.get("entities", [])} if isinstance(row, dict) else row for row in examples]
    if isinstance(document, dict) and document:
        values = list(document.values())
        if {"columns", "data"} <= set(document):  # pandas, orient="split"
            return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
        is_task = isinstance(document.get("data"), dict) and "annotations" in document  # of Label Studio
        if is_task or isinstance(document.get("text"), str):
            return [document]
        lists = [value for value in values if isinstance(value, list) and value]
        nested = [value for value in lists if isinstance(value[0], dict) or any(map(is_spacy_tuple, value[:20]))]
        if len(nested) == 1:
            return nested[0]
        if not nested and all(isinstance(value, dict) for value in values):
            if all(key.isdigit() for key in values[0]):  # pandas, orient="columns"
                return [{name: cells.get(row) for name, cells in document.items()} for row in values[0]]
            return [{"id": key, **value} for key, value in document.items()]  # records by their id
        if not nested:
            return [document]
    raise InputError(f"{path}: expected one list of records, or one record a line.")


def python_list(text: str, path: Path) -> Any:
    """Parse the source code of a Python list. Only literals are read, and nothing is run."""
    try:
        return parse_json(json.dumps(ast.literal_eval(text[text.index("[") :])))  # through JSON, tuples become lists
    except (SyntaxError, ValueError, TypeError) as error:
        raise InputError(f"{path}, line {getattr(error, 'lineno', 1)}: not one Python list of plain values.") from None


def json_table(path: Path, encoding: str) -> Table:
    """Open a file that is one JSON document, or one Python list. It is read into memory whole."""
    text = "".join(lines(path, encoding, MAX_DOCUMENT))
    try:
        document = python_list(text, path) if PYTHON_START.match(text) else parse_json(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}).") from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply.") from None
    records = records_of(document, path)
    form = "JSON, training tuples" if any(map(is_spacy_tuple, records[:20])) else "JSON"
    return Table(str(path), lambda: enumerate(map(as_record, records), 1), form, unit="record", has_open_columns=True)
