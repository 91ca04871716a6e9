"""Read Label Studio's full JSON export, and its CoNLL.

The JSON has a record for each task, which is one text with all its annotations. `label_studio_flat` reads the other
exports, whose results have the same form.
"""

import dataclasses
from collections import Counter
from typing import Any

from selfpretrain.config.schema import Data
from selfpretrain.data.readers.annotation_tools.answers import (
    Answer,
    AnswerType,
    Export,
    Item,
    ask_about_missing_labels,
)
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.table import NOTE, BadRow, Question, Record, Rows, Table

ALL_OUTSIDE = "every tag is O, which Label Studio's CoNLL also has for a task that nobody has annotated"


def is_tasks(table: Table) -> bool:
    """Return whether a table is the full JSON export."""
    has_results = bool({"annotations", "completions", "predictions"} & set(table.columns))
    is_shaped = "data" in table.columns and (has_results or set(table.columns) <= {"id", "data", "meta"})
    has_own_text = bool(set(map(column_names.plain, table.columns)) & set(column_names.TEXTS))
    return is_shaped and not has_own_text and any(isinstance(cell, dict) for cell in table.values("data"))


def is_text_span(value: Record) -> bool:
    return "labels" in value and isinstance(value.get("start"), int)


def unsupported_region(value: Record) -> str | None:
    """Return what a result marks a region of, if that is not plain text. Otherwise return None."""
    keys = [key for key in value if key.endswith("labels") and not is_text_span(value)]
    if not keys:
        return None
    if keys[0] == "paragraphlabels":
        return "Paragraphs"
    return "HyperText" if "startOffset" in value else "an image, a sound or a video"


def read_value(value: Record) -> tuple[AnswerType, list[Any]] | None:
    """Return the answer type and the labels in a result's `value`.

    Return None for what is not a label of a text, such as a comment, a relation or a choice about one span.
    """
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
    """Add a result's labels to one annotator's answers, or note in `export` why it has none."""
    if found := read_value(value):
        export.answer_types.setdefault(question, found[0])
        answers[question] = answers.get(question, frozenset()).union(found[1])
    elif region := unsupported_region(value):
        export.unreadable[question] = (
            f"{question} marks parts of {region}. Only spans that Label Studio's Text tag shows can be read"
        )
    else:
        export.ignored.add(f"the notes or links in {question}")


def answers_in(annotation: Record, export: Export) -> dict[str, Answer]:
    answers: dict[str, Answer] = {}
    for result in annotation.get("result") or []:
        question = result.get("from_name") or result["type"]
        add_value(answers, question, result.get("value") or {}, export)
        export.texts.setdefault(question, [result.get("to_name")])  # the tag that showed the text
    return answers


def task_item(line: int, task: Record, export: Export) -> Item:
    """Read one task. Skipped and rejected annotations do not count, and ground truth replaces the others."""
    annotations = task.get("annotations") or task.get("completions") or []
    done = [entry for entry in annotations if not (entry.get("was_cancelled") or entry.get("skipped"))]
    done = [entry for entry in done if entry.get("last_action") != "rejected"]
    trusted = [entry for entry in done if entry.get("ground_truth")] or done
    item = Item(line, task, task["data"] | {"id": task["data"].get("id", task.get("id"))})
    item.answers = [answers_in(annotation, export) for annotation in trusted]
    if task.get("predictions"):
        export.ignored.add("a model's predictions")
        item.no_label_reason = "it has only a model's prediction"
    if annotations:
        item.no_label_reason = "it was skipped or rejected"
    return item


def field_of_spans(question: str, export: Export) -> str | None:
    """Return the one field that has the spans' texts at their offsets, or None.

    A result names the tag that showed its text, and that name need not be the field's.
    """
    matches: Counter[str] = Counter()
    for item in export.valid_items():
        spans = [span for answers in item.answers for span in answers.get(question, ())]
        for name, cell in item.fields.items():
            if isinstance(cell, str):
                matches[name] += sum(cell.startswith(str(text), start) for start, _, _, text in spans)
    most = max(matches.values(), default=0)
    best = [name for name, count in matches.items() if count == most > 0]
    return best[0] if len(best) == 1 else None


def prose_fields(items: list[Item]) -> set[str]:
    """Return the fields that hold running text, or that are named like one half of a pair."""
    pair_names = {name for pair in column_names.PAIRS for name in pair}
    cells = ((name, cell) for item in items[:100] for name, cell in item.fields.items() if isinstance(cell, str))
    return {name for name, cell in cells if len(cell.split()) > 2 or column_names.plain(name) in pair_names}


def find_texts(export: Export) -> None:
    """Decide which fields each question is about, and whether its spans are entities or the answers of a QA task."""
    items = export.valid_items()
    fields = {column_names.plain(name): name for item in items for name in item.fields}
    prose = prose_fields(items)
    for question, answer_type in export.answer_types.items():
        if answer_type == "pair":  # the model has to see both sides
            export.texts[question] = [name for name in fields.values() if name in prose]
        elif answer_type != "spans":
            if len(prose) > 1:  # a choice names only one text, though it may be about two
                export.texts.pop(question, None)
        else:
            passages = [fields[name] for name in ("context", "passage", "text") if name in fields]
            if marked := field_of_spans(question, export):
                export.texts[question] = passages = [marked]
            spans = (span for item in items for answers in item.answers for span in answers.get(question, ()))
            if {label.lower() for _, _, label, _ in spans} == {"answer"} and "question" in fields and passages:
                export.answer_types[question], export.texts[question] = "passages", [fields["question"], passages[0]]


def handle_unreadable_questions(export: Export, options: Data) -> None:
    """Ignore each question whose regions cannot be read, unless it is wanted as the label.

    If the user names it, or there is no other, it stays a question, so that choosing it raises the error that explains
    why.
    """
    has_readable = bool(export.answer_types)
    for question in export.unreadable:
        if has_readable and question not in (options.label_column_name or []):
            export.ignored.add(f"the regions in {question}")
        else:
            export.answer_types[question] = "spans"


def read_tasks(table: Table, options: Data) -> Export:
    """Read the full JSON export."""
    export = Export("Label Studio")
    export.add_items(table, lambda line, task: task_item(line, task, export))
    find_texts(export)
    handle_unreadable_questions(export, options)
    return export


def conll_export(table: Table, options: Data) -> Table:
    """Apply `--missing_labels` to Label Studio's CoNLL export.

    That format cannot tell a task with no entity from one that nobody has annotated.
    """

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
