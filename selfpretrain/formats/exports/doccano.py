"""doccano's JSON and CSV. It writes a list even for one label, and an empty list for a text not yet seen."""

import re
from collections import defaultdict
from typing import Any

from selfpretrain.formats.exports.answers import MISSHAPEN, Export, Item, Sort
from selfpretrain.formats.table import BadRow, Record, Table

QUESTIONS = ("label", "labels", "cats", "entities")
OWN_KEYS = {*QUESTIONS, "Comments", "relations", "annotations", "annotation_approver"}
JOINED = re.compile(r"(?<=[^#])#(?=[^#])")
EMPTY = "it is read as having none, though doccano writes the same for a text that nobody has seen"


def is_doccano(table: Table) -> bool:
    is_marked = "Comments" in table.columns or "annotation_approver" in table.columns
    lists = (isinstance(cell, list) for column in (*QUESTIONS, "annotations") for cell in table.values(column))
    is_csv = table.columns[-2:] == ["label", "Comments"] and any(map(JOINED.search, map(str, table.values("label"))))
    return is_marked and "id" in table.columns and (any(lists) if table.form.startswith("JSON") else is_csv)


def labels_in(cell: Any) -> list[Any]:
    """Its CSV joins them by #."""
    return list(filter(None, JOINED.split(cell))) if isinstance(cell, str) else cell or []


def read_label(label: Any) -> tuple[Sort, Any]:
    if isinstance(label, list):
        start, end, name = label
        return "spans", (start, end, str(name), None)
    if isinstance(label, dict) and "start_offset" in label:
        return "spans", (label["start_offset"], label["end_offset"], str(label["label"]), None)
    return "classes", str(label["label"] if isinstance(label, dict) else label)


def item_of(line: int, record: Record, export: Export) -> Item:
    """Old versions list everyone's labels under `annotations`. Newer ones write a file for each person."""
    given = [(None, question, label) for question in QUESTIONS for label in labels_in(record.get(question))]
    given += [(label.get("user"), "label", label) for label in record.get("annotations") or []]
    people: dict[Any, dict[str, frozenset[Any]]] = defaultdict(dict)
    for person, question, label in given:
        export.sorts[question], part = read_label(label)
        people[person][question] = people[person].get(question, frozenset()) | {part}
    if record.get("relations"):
        export.passed_over.add("relations")
    fields = {"text" if key == "data" else key: cell for key, cell in record.items() if key not in OWN_KEYS}
    if not given and record.get("label") == "":
        return Item(line, record, fields)
    return Item(line, record, fields, list(people.values()) or [{}], note=None if given else EMPTY)


def read_doccano(table: Table) -> Export:
    export = Export("doccano")
    for line, record in table.rows():
        try:
            export.items.append((line, record) if isinstance(record, BadRow) else item_of(line, record, export))
        except MISSHAPEN:
            export.refuse(line, record)
    return export
