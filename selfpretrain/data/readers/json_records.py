"""JSON Lines, JSON lists of records, and tables that pandas wrote as JSON."""

import ast
import json
import re
from pathlib import Path
from typing import Any

from selfpretrain.data.readers.files import lines
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.table import BadRow, Record, Rows, Table, mended

MAX_DOCUMENT = 2_000_000_000  # characters; one JSON document has to be parsed whole
PYTHON_START = re.compile(r"""\s*(\w+\s*=\s*)?\[\s*\(\s*["']""")
SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def parse_json(text: str) -> Any:
    value = json.loads(text, strict=False)
    return mended(value) if SURROGATE.search(text) else value


def is_tuple(value: Any) -> bool:
    """spaCy's training examples are a text and its annotations."""
    return isinstance(value, list | tuple) and list(map(type, value)) == [str, dict]


def as_record(value: Any) -> Record | BadRow:
    if isinstance(value, str):
        return {"text": value}
    if is_tuple(value):
        return value[1] | {"text": value[0]}
    return value if isinstance(value, dict) else BadRow("not a JSON object", value)


def without_last_comma(line: str) -> str:
    """As is left by cutting the records out of a list, or by typing one."""
    line = line.rstrip().removesuffix(",")
    return re.sub(r",\s*}$", "}", line) if line.endswith((",}", ", }")) else line


def jsonl_table(path: Path, encoding: str) -> Table:
    def rows() -> Rows:
        for number, line in enumerate(lines(path, encoding), 1):
            if line.strip():
                try:
                    yield number, as_record(parse_json(without_last_comma(line)))
                except (ValueError, RecursionError):
                    yield number, BadRow("not valid JSON", line.rstrip("\n"))

    return Table(str(path), rows, "JSON Lines", has_open_columns=True)


def records_of(document: Any, path: Path) -> list[Any]:
    if isinstance(document, list):
        return document
    if isinstance(document, dict) and isinstance(rasa := document.get("rasa_nlu_data"), dict):
        examples = records_of(rasa.get("common_examples"), path)  # Rasa leaves `entities` out where there are none
        return [own | {"entities": own.get("entities", [])} if isinstance(own, dict) else own for own in examples]
    if isinstance(document, dict) and document:
        values = list(document.values())
        if {"columns", "data"} <= set(document):  # pandas, orient="split"
            return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
        is_task = isinstance(document.get("data"), dict) and "annotations" in document  # of Label Studio
        if is_task or isinstance(document.get("text"), str):
            return [document]
        lists = [value for value in values if isinstance(value, list) and value]
        nested = [value for value in lists if isinstance(value[0], dict) or any(map(is_tuple, value[:20]))]
        if len(nested) == 1:
            return nested[0]
        if not nested and all(isinstance(value, dict) for value in values):
            if all(key.isdigit() for key in values[0]):  # pandas, orient="columns"
                return [{name: cells.get(row) for name, cells in document.items()} for row in values[0]]
            return [{"id": key, **value} for key, value in document.items()]
        if not nested:
            return [document]
    raise InputError(f"{path}: expected one list of records, or one record a line.")


def python_list(text: str, path: Path) -> Any:
    """Only literals are read, and nothing is run."""
    try:
        return parse_json(json.dumps(ast.literal_eval(text[text.index("[") :])))
    except (SyntaxError, ValueError, TypeError) as error:
        raise InputError(f"{path}, line {getattr(error, 'lineno', 1)}: not one Python list of plain values.") from None


def json_table(path: Path, encoding: str) -> Table:
    text = "".join(lines(path, encoding, MAX_DOCUMENT))
    try:
        document = python_list(text, path) if PYTHON_START.match(text) else parse_json(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}).") from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply.") from None
    records = records_of(document, path)
    form = "JSON, training tuples" if any(map(is_tuple, records[:20])) else "JSON"
    return Table(str(path), lambda: enumerate(map(as_record, records), 1), form, unit="record", has_open_columns=True)
