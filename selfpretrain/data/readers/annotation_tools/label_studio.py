"""Label Studio's JSON has one record a task. Its JSON-MIN and CSV have one an annotation."""

import contextlib
import dataclasses
import json
from collections import Counter
from typing import Any

from selfpretrain.config.schema import Data
from selfpretrain.data.readers.annotation_tools.answers import (
    MISSHAPEN,
    Answer,
    Export,
    Item,
    Sort,
    ask_about_missing_labels,
)
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.prediction_columns import added_columns
from selfpretrain.tasks.tables.table import NOTE, BadRow, Question, Record, Rows, Table, is_blank

BOOKKEEPING = {"annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement", "history"}
LONGEST_CLASS = 6  # words, of a cell that may be a choice
LABEL_NAMES = column_names.LABELS + column_names.LIKELY_LABELS
ALL_OUTSIDE = "every tag is O, which Label Studio's CoNLL also has for a task that nobody has annotated"


def is_tasks(table: Table) -> bool:
    has_results = bool({"annotations", "completions", "predictions"} & set(table.columns))
    is_shaped = "data" in table.columns and (has_results or set(table.columns) <= {"id", "data", "meta"})
    has_own_text = bool(set(map(column_names.plain, table.columns)) & set(column_names.TEXTS))
    return is_shaped and not has_own_text and any(isinstance(cell, dict) for cell in table.values("data"))


def is_flat(table: Table) -> bool:
    return {"id", "annotator", "annotation_id"} <= set(table.columns)


def is_text_span(value: Record) -> bool:
    return "labels" in value and isinstance(value.get("start"), int)


def other_region(value: Record) -> str | None:
    """The sort of thing that it labels a part of, if that is no plain text."""
    keys = [key for key in value if key.endswith("labels") and not is_text_span(value)]
    if not keys:
        return None
    if keys[0] == "paragraphlabels":
        return "Paragraphs"
    return "HyperText" if "startOffset" in value else "an image, a sound or a video"


def read_value(value: Record) -> tuple[Sort, list[Any]] | None:
    """None for what is no label of a text, such as a comment, a relation or a choice about one span."""
    if is_text_span(value):
        return "spans", [(value["start"], value["end"], str(name), value.get("text")) for name in value["labels"] or []]
    if "start" in value:
        return None
    if value.get("selected") in ("left", "right", "none"):
        return "pair", [value["selected"]] if value["selected"] != "none" else []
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
    elif region := other_region(value):
        export.unread[question] = (
            f"{question} marks parts of {region}. Only spans that Label Studio's Text tag shows can be read"
        )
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


def field_of_spans(question: str, export: Export) -> str | None:
    """The one field that has the spans' texts at their offsets. A result names its tag, which need not be the field."""
    fits: Counter[str] = Counter()
    for item in export.sound_items():
        spans = [span for own in item.answers for span in own.get(question, ())]
        for name, cell in item.fields.items():
            if isinstance(cell, str):
                fits[name] += sum(cell.startswith(str(text), start) for start, _, _, text in spans)
    most = max(fits.values(), default=0)
    best = [name for name, count in fits.items() if count == most > 0]
    return best[0] if len(best) == 1 else None


def find_texts(export: Export) -> None:
    """A choice names one text, though it may be about two. Spans called Answer, beside a question, answer it."""
    items = export.sound_items()
    fields = {column_names.plain(name): name for item in items for name in item.fields}
    cells = ((name, cell) for item in items[:100] for name, cell in item.fields.items() if isinstance(cell, str))
    prose = {
        name
        for name, cell in cells
        if len(cell.split()) > 2 or any(column_names.plain(name) in own for own in column_names.PAIRS)
    }
    for question, sort in export.sorts.items():
        if sort == "pair":  # the model has to see both sides
            export.texts[question] = [name for name in fields.values() if name in prose]
        elif sort != "spans":
            if len(prose) > 1:
                export.texts.pop(question, None)
        else:
            passages = [fields[name] for name in ("context", "passage", "text") if name in fields]
            if marked := field_of_spans(question, export):
                export.texts[question] = passages = [marked]
            labels = {span[2].lower() for item in items for own in item.answers for span in own.get(question, ())}
            if labels == {"answer"} and "question" in fields and passages:
                export.sorts[question], export.texts[question] = "passages", [fields["question"], passages[0]]


def name_unread_questions(export: Export, options: Data) -> None:
    """One is refused if it is asked for, or if there is no other. Otherwise it is passed over."""
    has_readable = bool(export.sorts)
    for question in export.unread:
        if has_readable and question not in (options.label_column_name or []):
            export.passed_over.add(f"the regions in {question}")
        else:
            export.sorts[question] = "spans"


def read_tasks(table: Table, options: Data) -> Export:
    export = Export("Label Studio")
    for line, task in table.rows():
        try:
            export.items.append((line, task) if isinstance(task, BadRow) else task_item(line, task, export))
        except MISSHAPEN:
            export.refuse(line, task)
    find_texts(export)
    name_unread_questions(export, options)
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


def is_annotated(record: Record) -> bool:
    return not is_blank(record.get("annotation_id"))


def is_label(value: Record) -> bool:
    with contextlib.suppress(*MISSHAPEN):
        return read_value(value) is not None or other_region(value) is not None
    return False


def own_columns(table: Table) -> list[str]:
    """The task's fields and the annotation's results, which a flat export does not tell apart."""
    others = BOOKKEEPING | {"id", *added_columns(table.columns)}
    return [column for column in table.columns if column not in others and not column.startswith("_data_")]


def is_filled_before_annotation(table: Table, column: str) -> bool:
    return any(not is_blank(record.get(column)) for record in table.sample if not is_annotated(record))


def columns_that_differ(table: Table) -> set[str]:
    """Between the annotations of one task. They are results, then, and not fields of the task."""
    firsts: dict[str, Record] = {}
    found, columns = set(), own_columns(table)
    for _, record in table.rows():
        if not isinstance(record, BadRow):
            first = firsts.setdefault(str(record.get("id")), record)
            found |= {column for column in columns if record.get(column) != first.get(column)}
    return found


def looks_like_choices(table: Table, column: str) -> bool:
    cells, name = list(map(str, table.values(column))), column_names.plain(column)
    is_short = all(len(cell.split()) <= LONGEST_CLASS for cell in cells)
    is_repeated = len(set(cells)) < len(cells) and name not in column_names.TEXTS + column_names.LIKELY_TEXTS
    return name in LABEL_NAMES or (is_short and is_repeated)


def class_names_in(table: Table, column: str) -> set[str]:
    found: set[str] = set()
    for value in (value for cell in table.values(column) for value in values_in(cell)):
        with contextlib.suppress(*MISSHAPEN):
            found.update(map(str, value.get("choices") or value.get("labels") or []))
    return found


def without_imported(table: Table, questions: list[str]) -> list[str]:
    """JSON-MIN puts what was imported before `id`, and new results after it. A result outranks what it corrects."""
    if not table.form.startswith("JSON"):
        return questions
    imported = table.columns[: table.columns.index("id")]
    given = {name for column in questions if column not in imported for name in class_names_in(table, column)}
    return [column for column in questions if column not in imported or not class_names_in(table, column) & given]


def flat_questions(table: Table, differing: set[str], options: Data) -> list[str]:
    """Only its cells tell a choice from a field of the task. Where several columns may be one, the user is asked."""
    asked_for = set(map(column_names.plain, options.label_column_name or []))
    asked: list[str] = []
    found: list[str] = []
    imported: list[str] = []
    for column in own_columns(table):
        cells = table.values(column)
        is_structured = any(
            value != {"choices": [cell]} and is_label(value) for cell in cells for value in values_in(cell)
        )
        if column_names.plain(column) in asked_for:
            asked.append(column)
        elif not is_structured and not looks_like_choices(table, column):
            continue
        elif not is_filled_before_annotation(table, column):
            found.append(column)
        elif is_structured or column_names.plain(column) in LABEL_NAMES or column in differing:
            imported.append(column)
    results = asked + without_imported(table, found)
    # An imported label is a question too where the annotators' answers have replaced it.
    return results + [column for column in imported if column in differing or not results]


def flat_notes(table: Table, questions: list[str], differing: set[str], options: Data) -> set[str]:
    """What annotators typed freely. It differs among them, and must not keep their annotations of a task apart."""
    fields = [column for column in own_columns(table) if column not in questions]
    steady = [str(cell) for column in fields if column not in differing for cell in table.values(column)]
    if not any(len(cell.split()) > 1 or not cell.isascii() for cell in steady):
        return set()  # even the text differs, so the ids are not those of tasks
    texts = {*column_names.TEXTS, *map(column_names.plain, options.text_column_names or [])}
    notes = {column for column in fields if column in differing and column_names.plain(column) not in texts}
    return {column for column in notes if not is_filled_before_annotation(table, column)}


def flat_answers(record: Record, questions: list[str], export: Export) -> dict[str, Answer]:
    answers: dict[str, Answer] = {}
    for question in questions:
        for value in values_in(record.get(question)):
            add_value(answers, question, value, export)
    return answers


def read_flat(table: Table, options: Data) -> Export:
    export, differing = Export("Label Studio"), columns_that_differ(table)
    questions = flat_questions(table, differing, options)
    notes = flat_notes(table, questions, differing, options)
    export.passed_over.update(f"the notes in {column}" for column in notes)
    not_fields = {*BOOKKEEPING, *questions, *notes}
    tasks: dict[str, Item] = {}
    for line, record in table.rows():
        try:
            if isinstance(record, BadRow):
                raise ValueError
            answers = flat_answers(record, questions, export)
        except MISSHAPEN:
            export.refuse(line, record)
            continue
        fields = {name: cell for name, cell in record.items() if name not in not_fields}
        if (key := str(fields)) not in tasks:
            export.items.append(tasks.setdefault(key, Item(line, record, fields)))
        if is_annotated(record):
            tasks[key].answers.append(answers)
    find_texts(export)
    name_unread_questions(export, options)
    if not table.form.startswith("JSON"):
        refuse_overwritten_questions(table, export)
    return export


def refuse_overwritten_questions(table: Table, export: Export) -> None:
    """In CSV it is the imported field that replaces a result of the same name, so the annotations are not there."""
    for question in export.sorts:
        if is_filled_before_annotation(table, question):
            export.unread[question] = (
                f"{question} has labels for tasks that nobody has annotated, so they were imported. "
                "Label Studio's CSV writes those in place of the annotators'. Export the project as JSON"
            )


def conll_export(table: Table, options: Data) -> Table:
    """Its CoNLL cannot tell a task with no entity from one that nobody has annotated."""

    def is_all_outside(record: Record | BadRow) -> bool:
        return not isinstance(record, BadRow) and set(record["tags"]) == {"O"}

    def rows() -> Rows:
        for line, record in table.rows():
            if options.missing_labels == "unknown" and not isinstance(record, BadRow) and is_all_outside(record):
                record = record | {"tags": None, NOTE: {"tags": ALL_OUTSIDE}}
            yield line, record

    question = Question("ner", ["tokens"])
    doubtful = next((line for line, record in table.rows() if is_all_outside(record)), None)
    if doubtful and not options.missing_labels:
        question.refusal = ask_about_missing_labels(f"{table.source}, line {doubtful}", ALL_OUTSIDE)
    return dataclasses.replace(table, rows=rows, form=f"{table.form}, Label Studio", questions={"tags": question})
