"""Label Studio's JSON has one record a task. Its JSON-MIN and CSV have one an annotation."""

import contextlib
import json
from typing import Any

from selfpretrain.formats import names
from selfpretrain.formats.exports.answers import MISSHAPEN, Answer, Export, Item, Sort
from selfpretrain.formats.table import BadRow, Record, Table, is_blank
from selfpretrain.recipe.schema import Data

BOOKKEEPING = {"annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement", "history"}
LONGEST_CLASS = 6  # words, of a cell that may be a choice


def is_tasks(table: Table) -> bool:
    has_results = bool({"annotations", "completions", "predictions"} & set(table.columns))
    is_shaped = "data" in table.columns and (has_results or set(table.columns) <= {"id", "data", "meta"})
    has_own_text = bool(set(map(names.plain, table.columns)) & set(names.TEXTS))
    return is_shaped and not has_own_text and any(isinstance(cell, dict) for cell in table.values("data"))


def is_flat(table: Table) -> bool:
    return {"id", "annotator", "annotation_id"} <= set(table.columns)


def read_value(value: Record) -> tuple[Sort, list[Any]] | None:
    """None for what is no label of a text, such as a comment, a relation or a choice about one span."""
    if "labels" in value and isinstance(value.get("start"), int):
        return "spans", [(value["start"], value["end"], str(name), value.get("text")) for name in value["labels"] or []]
    if "start" in value:
        return None
    if "choices" in value:
        return "classes", list(map(str, value["choices"]))
    if "taxonomy" in value:
        return "classes", [" > ".join(path) for path in value["taxonomy"]]
    if value.get("rating") is not None:
        return "classes", [str(value["rating"])]
    return ("number", [float(value["number"])]) if value.get("number") is not None else None


def add_value(answers: dict[str, Answer], question: str, value: Record, export: Export) -> None:
    if found := read_value(value):
        export.sorts.setdefault(question, found[0])
        answers[question] = answers.get(question, frozenset()).union(found[1])
    else:
        export.passed_over.add(f"the notes or links in {question}")


def answers_in(annotation: Record, export: Export) -> dict[str, Answer]:
    answers: dict[str, Answer] = {}
    for result in annotation.get("result") or []:
        question = result.get("from_name") or result["type"]
        add_value(answers, question, result.get("value") or {}, export)
        export.texts.setdefault(question, [result.get("to_name")])
    return answers


def task_item(line: int, task: Record, export: Export) -> Item:
    annotations = task.get("annotations") or task.get("completions") or []
    done = [own for own in annotations if not (own.get("was_cancelled") or own.get("skipped"))]
    done = [own for own in done if own.get("last_action") != "rejected"]
    trusted = [own for own in done if own.get("ground_truth")] or done
    item = Item(line, task, task["data"] | {"id": task["data"].get("id", task.get("id"))})
    item.answers = [answers_in(annotation, export) for annotation in trusted]
    if task.get("predictions"):
        export.passed_over.add("a model's predictions")
        item.why = "it has only a model's prediction"
    if annotations:
        item.why = "it was skipped or rejected"
    return item


def find_texts(export: Export) -> None:
    """A choice names one text, though it may be about two. Spans called Answer, beside a question, answer it."""
    items = export.sound_items()
    fields = {names.plain(name): name for item in items for name in item.fields}
    cells = ((name, cell) for item in items[:100] for name, cell in item.fields.items() if isinstance(cell, str))
    prose = {
        name for name, cell in cells if len(cell.split()) > 2 or any(names.plain(name) in own for own in names.PAIRS)
    }
    for question, sort in export.sorts.items():
        if sort != "spans":
            if len(prose) > 1:
                export.texts.pop(question, None)
            continue
        labels = {span[2].lower() for item in items for own in item.answers for span in own.get(question, ())}
        passages = [fields[name] for name in ("context", "passage", "text") if name in fields]
        if labels == {"answer"} and "question" in fields and passages:
            export.sorts[question], export.texts[question] = "passages", [fields["question"], passages[0]]


def read_tasks(table: Table) -> Export:
    export = Export("Label Studio")
    for line, task in table.rows():
        try:
            export.items.append((line, task) if isinstance(task, BadRow) else task_item(line, task, export))
        except MISSHAPEN:
            export.refuse(line, task)
    find_texts(export)
    return export


def values_in(cell: Any) -> list[Record]:
    """A lone choice is written as its name, and anything else as in a task's results. CSV has those as JSON."""
    if isinstance(cell, str) and cell.startswith(("{", "[{")):
        with contextlib.suppress(ValueError):
            cell = json.loads(cell)
    if is_blank(cell):
        return []
    return [
        own if isinstance(own, dict) else {"choices": [own]} for own in (cell if isinstance(cell, list) else [cell])
    ]


def flat_questions(table: Table, options: Data) -> list[str]:
    """Only its cells tell a choice from a field of the task. Where several columns may be one, the user is asked."""
    unannotated = [record for record in table.sample if is_blank(record.get("annotation_id"))]
    asked = set(map(names.plain, options.label_column_name or []))
    sure, possible = [], []
    for column in (column for column in table.columns if column not in BOOKKEEPING | {"id"} and column[:6] != "_data_"):
        cells, name = table.values(column), names.plain(column)
        is_structured = any(
            value != {"choices": [cell]} and is_label(value) for cell in cells for value in values_in(cell)
        )
        if name in asked or is_structured:
            sure.append(column)
        elif all(is_blank(record.get(column)) for record in unannotated):
            is_short = all(len(str(cell).split()) <= LONGEST_CLASS for cell in cells)
            is_repeated = len(set(map(str, cells))) < len(cells) and name not in names.TEXTS + names.LIKELY_TEXTS
            possible += [column] * (name in names.LABELS + names.LIKELY_LABELS or (is_short and is_repeated))
    return sure + possible


def is_label(value: Record) -> bool:
    with contextlib.suppress(*MISSHAPEN):
        return read_value(value) is not None
    return False


def read_flat(table: Table, options: Data) -> Export:
    export, questions = Export("Label Studio"), flat_questions(table, options)
    tasks: dict[str, Item] = {}
    for line, record in table.rows():
        try:
            if isinstance(record, BadRow):
                raise ValueError
            answers: dict[str, Answer] = {}
            for question in questions:
                for value in values_in(record.get(question)):
                    add_value(answers, question, value, export)
        except MISSHAPEN:
            export.refuse(line, record)
            continue
        fields = {name: cell for name, cell in record.items() if name not in BOOKKEEPING and name not in questions}
        if (key := str(fields)) not in tasks:
            export.items.append(tasks.setdefault(key, Item(line, record, fields)))
        if answers or not is_blank(record.get("annotation_id")):
            tasks[key].answers.append(answers)
    find_texts(export)
    return export
