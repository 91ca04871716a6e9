"""Read doccano's JSON and CSV. It writes a list even for one label, and an empty list for a text not yet annotated."""

import re
from collections import defaultdict
from typing import Any

from selfpretrain.config.schema import Data
from selfpretrain.data.readers.annotation_tools.answers import AnswerType, Export, Item
from selfpretrain.tasks.tables.table import Record, Table
from selfpretrain.tasks.tables.tags import are_tags

QUESTIONS = ("label", "labels", "cats", "entities")
TOOL_KEYS = {*QUESTIONS, "Comments", "relations", "annotations", "annotation_approver"}
SEPARATOR = re.compile(r"(?<=[^#])#(?=[^#])")
EMPTY_LIST_DOUBT = "its list of labels is empty, which doccano also writes for a text that nobody has annotated"
USUAL_EMPTY_SHARE = 0.25  # the largest share of texts with no label that a finished project is taken to have


def is_marked(table: Table) -> bool:
    """Return whether a table has a column that only doccano writes."""
    return "Comments" in table.columns or "annotation_approver" in table.columns


def is_doccano_label(label: Any) -> bool:
    """Return whether a value is a class name, or a span as doccano writes one."""
    if isinstance(label, list):
        return list(map(type, label)) == [int, int, str]
    return isinstance(label, str) or (isinstance(label, dict) and "start_offset" in label)


def has_doccano_shape(table: Table) -> bool:
    """Return whether a table is just an id, a text and lists of names or spans, as some versions write."""
    if table.columns[:2] not in (["id", "text"], ["id", "data"]) or "labels" in table.columns:
        return False
    cells = [cell for column in QUESTIONS for cell in table.values(column)]
    if not all(isinstance(cell, list) for cell in cells):
        return False
    labels = [label for cell in cells for label in cell]
    is_tagged = any(are_tags(cell) for cell in cells if all(isinstance(label, str) for label in cell))
    return bool(labels) and all(map(is_doccano_label, labels)) and not is_tagged


def is_doccano(table: Table) -> bool:
    if not is_marked(table):
        return table.form.startswith("JSON") and has_doccano_shape(table)
    lists = (isinstance(cell, list) for column in (*QUESTIONS, "annotations") for cell in table.values(column))
    is_csv = table.columns[-2:] == ["label", "Comments"] and any(map(SEPARATOR.search, map(str, table.values("label"))))
    return "id" in table.columns and (any(lists) if table.form.startswith("JSON") else is_csv)


def labels_in(cell: Any) -> list[Any]:
    """Return a cell's labels as a list. The CSV export joins them with `#`."""
    return list(filter(None, SEPARATOR.split(cell))) if isinstance(cell, str) else cell or []


def read_label(label: Any) -> tuple[AnswerType, Any]:
    """Return a label's answer type, and the label as a span or a class name."""
    if isinstance(label, list):
        start, end, name = label
        return "spans", (start, end, str(name), None)
    if isinstance(label, dict) and "start_offset" in label:
        return "spans", (label["start_offset"], label["end_offset"], str(label["label"]), None)
    return "classes", str(label["label"] if isinstance(label, dict) else label)


def item_of(line: int, record: Record, export: Export) -> Item:
    """Read one text. Old versions list all annotators' labels under `annotations`; newer ones write a file each."""
    # Each entry is an annotator (None where the file names none), a question and a label.
    given = [(None, question, label) for question in QUESTIONS for label in labels_in(record.get(question))]
    given += [(label.get("user"), "label", label) for label in record.get("annotations") or []]
    annotators: dict[Any, dict[str, frozenset[Any]]] = defaultdict(dict)
    for annotator, question, label in given:
        export.answer_types[question], part = read_label(label)
        annotators[annotator][question] = annotators[annotator].get(question, frozenset()) | {part}
    if record.get("relations"):
        export.ignored.add("relations")
    fields = {"text" if key == "data" else key: cell for key, cell in record.items() if key not in TOOL_KEYS}
    if not given and record.get("label") == "":  # an empty cell, as in CSV, is no answer at all
        return Item(line, record, fields)
    was_seen = given or record.get("annotation_approver")
    return Item(line, record, fields, list(annotators.values()) or [{}], doubt=None if was_seen else EMPTY_LIST_DOUBT)


def looks_finished(items: list[Item]) -> bool:
    """Return whether all texts seem annotated. Work that stopped halfway leaves many empty, or the last."""
    empty = sum(bool(item.doubt) for item in items)
    return empty <= USUAL_EMPTY_SHARE * len(items) and not any(item.doubt for item in items[-1:])


def read_doccano(table: Table, options: Data) -> Export:
    export = Export("doccano")
    export.add_items(table, lambda line, record: item_of(line, record, export))
    # Data sets from elsewhere have the plain shape too, and there an empty list means "none".
    if not is_marked(table) and not options.missing_labels and looks_finished(export.valid_items()):
        for item in export.valid_items():
            item.doubt = None
    return export
