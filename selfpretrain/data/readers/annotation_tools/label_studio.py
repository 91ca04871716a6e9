"""Read Label Studio's exports.

Its JSON has a record for each task, which is one text with all its annotations: see `read_tasks`. JSON-MIN and CSV are
"flat", with a record for each annotation, in which the task's fields and the annotator's results are mixed: see
`read_flat`.
"""

import contextlib
import dataclasses
import json
from collections import Counter
from typing import Any

from selfpretrain.config.schema import Data
from selfpretrain.data.readers.annotation_tools.answers import (
    MALFORMED,
    Answer,
    AnswerType,
    Export,
    Item,
    ask_about_missing_labels,
)
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.prediction_columns import added_columns
from selfpretrain.tasks.tables.table import NOTE, BadRow, Question, Record, Rows, Table, is_blank

# The columns that Label Studio itself adds to a flat export.
BOOKKEEPING = {"annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement", "history"}
LONGEST_CLASS = 6  # words; a longer cell is taken for text, and not for a choice
LABEL_NAMES = column_names.LABELS + column_names.LIKELY_LABELS
ALL_OUTSIDE = "every tag is O, which Label Studio's CoNLL also has for a task that nobody has annotated"


def is_tasks(table: Table) -> bool:
    """Return whether a table is the full JSON export."""
    has_results = bool({"annotations", "completions", "predictions"} & set(table.columns))
    is_shaped = "data" in table.columns and (has_results or set(table.columns) <= {"id", "data", "meta"})
    has_own_text = bool(set(map(column_names.plain, table.columns)) & set(column_names.TEXTS))
    return is_shaped and not has_own_text and any(isinstance(cell, dict) for cell in table.values("data"))


def is_flat(table: Table) -> bool:
    """Return whether a table is the JSON-MIN or the CSV export."""
    return {"id", "annotator", "annotation_id"} <= set(table.columns)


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


def result_values(cell: Any) -> list[Record]:
    """Return the result values in a cell of a flat export.

    A single choice is written as its name, and anything else as in the full export. CSV holds those as JSON.
    """
    if isinstance(cell, str) and cell.startswith(("{", "[{")):
        with contextlib.suppress(ValueError):
            cell = json.loads(cell)
    if is_blank(cell):
        return []
    values = cell if isinstance(cell, list) else [cell]
    return [value if isinstance(value, dict) else {"choices": [value]} for value in values]


def is_annotated(record: Record) -> bool:
    return not is_blank(record.get("annotation_id"))


def is_label(value: Record) -> bool:
    with contextlib.suppress(*MALFORMED):
        return read_value(value) is not None or unsupported_region(value) is not None
    return False


def content_columns(table: Table) -> list[str]:
    """Return the columns of the task's fields and the annotation's results, which look alike when flat."""
    others = BOOKKEEPING | {"id", *added_columns(table.columns)}
    return [column for column in table.columns if column not in others and not column.startswith("_data_")]


def is_filled_before_annotation(table: Table, column: str) -> bool:
    """Return whether tasks that nobody has annotated have this column, so that it was imported."""
    return any(not is_blank(record.get(column)) for record in table.sample if not is_annotated(record))


def columns_that_differ(table: Table) -> set[str]:
    """Return the columns that differ between the annotations of one task, and so must be results."""
    firsts: dict[str, Record] = {}
    found, columns = set(), content_columns(table)
    for _, record in table.rows():
        if not isinstance(record, BadRow):
            first = firsts.setdefault(str(record.get("id")), record)
            found |= {column for column in columns if record.get(column) != first.get(column)}
    return found


def looks_like_choices(table: Table, column: str) -> bool:
    """Return whether a column is named like a label, or holds short values that recur."""
    cells, name = list(map(str, table.values(column))), column_names.plain(column)
    is_short = all(len(cell.split()) <= LONGEST_CLASS for cell in cells)
    is_repeated = len(set(cells)) < len(cells) and name not in column_names.TEXTS + column_names.LIKELY_TEXTS
    return name in LABEL_NAMES or (is_short and is_repeated)


def class_names_in(table: Table, column: str) -> set[str]:
    found: set[str] = set()
    for value in (value for cell in table.values(column) for value in result_values(cell)):
        with contextlib.suppress(*MALFORMED):
            found.update(map(str, value.get("choices") or value.get("labels") or []))
    return found


def without_imported(table: Table, questions: list[str]) -> list[str]:
    """Drop the questions that are imported labels, if annotators have given the same classes in another.

    JSON-MIN writes the imported fields before `id`, and the annotators' results after it.
    """
    if not table.form.startswith("JSON"):
        return questions
    imported = table.columns[: table.columns.index("id")]
    given = {name for column in questions if column not in imported for name in class_names_in(table, column)}
    return [column for column in questions if column not in imported or not class_names_in(table, column) & given]


def flat_questions(table: Table, differing: set[str], options: Data) -> list[str]:
    """Return the columns of a flat export that may hold labels.

    Only its cells tell a choice from a field of the task. If there are several such columns, the user is asked later.
    `differing` is the result of `columns_that_differ`.
    """
    asked_for = set(map(column_names.plain, options.label_column_name or []))
    asked: list[str] = []  # named by the user
    found: list[str] = []  # filled only in annotated tasks
    imported: list[str] = []  # filled before annotation, and yet like labels
    for column in content_columns(table):
        cells = table.values(column)
        is_structured = any(  # some cell holds more than the name of one choice
            value != {"choices": [cell]} and is_label(value) for cell in cells for value in result_values(cell)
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
    """Return the columns in which annotators typed free text.

    These differ between annotators, so they must be ignored when the annotations of one task are brought together.
    """
    fields = [column for column in content_columns(table) if column not in questions]
    constant_cells = [str(cell) for column in fields if column not in differing for cell in table.values(column)]
    if not any(len(cell.split()) > 1 or not cell.isascii() for cell in constant_cells):
        return set()  # even the text differs, so the ids are not those of tasks
    texts = {*column_names.TEXTS, *map(column_names.plain, options.text_column_names or [])}
    notes = {column for column in fields if column in differing and column_names.plain(column) not in texts}
    return {column for column in notes if not is_filled_before_annotation(table, column)}


def flat_answers(record: Record, questions: list[str], export: Export) -> dict[str, Answer]:
    answers: dict[str, Answer] = {}
    for question in questions:
        for value in result_values(record.get(question)):
            add_value(answers, question, value, export)
    return answers


def read_flat(table: Table, options: Data) -> Export:
    """Read a JSON-MIN or CSV export. Rows that have the same fields are annotations of one task."""
    export, differing = Export("Label Studio"), columns_that_differ(table)
    questions = flat_questions(table, differing, options)
    notes = flat_notes(table, questions, differing, options)
    export.ignored.update(f"the notes in {column}" for column in notes)
    not_fields = {*BOOKKEEPING, *questions, *notes}
    tasks: dict[str, Item] = {}
    for line, record in table.rows():
        try:
            if isinstance(record, BadRow):
                raise ValueError
            answers = flat_answers(record, questions, export)
        except MALFORMED:
            export.add_bad_row(line, record)
            continue
        fields = {name: cell for name, cell in record.items() if name not in not_fields}
        if (key := str(fields)) not in tasks:
            export.items.append(tasks.setdefault(key, Item(line, record, fields)))
        if is_annotated(record):
            tasks[key].answers.append(answers)
    find_texts(export)
    handle_unreadable_questions(export, options)
    if not table.form.startswith("JSON"):
        refuse_overwritten_questions(table, export)
    return export


def refuse_overwritten_questions(table: Table, export: Export) -> None:
    """Mark as unreadable the questions of a CSV export whose annotations are not in the file.

    In CSV, an imported field overwrites a result of the same name.
    """
    for question in export.answer_types:
        if is_filled_before_annotation(table, question):
            export.unreadable[question] = (
                f"{question} has labels for tasks that nobody has annotated, so they were imported. "
                "Label Studio's CSV writes those in place of the annotators'. Export the project as JSON"
            )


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
