"""Read Label Studio's flat exports, JSON-MIN and CSV.

They have a record for each annotation, in which the task's fields and the annotator's results are mixed. Most of the
work is to tell the two apart.
"""

import contextlib
import json
from typing import Any

from selfpretrain.config.schema import Data
from selfpretrain.data.readers.annotation_tools.answers import (
    MALFORMED,
    Answer,
    Export,
    Item,
)
from selfpretrain.data.readers.annotation_tools.label_studio import (
    add_value,
    find_texts,
    handle_unreadable_questions,
    read_value,
    unsupported_region,
)
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.prediction_columns import added_columns
from selfpretrain.tasks.tables.table import BadRow, Record, Table, is_blank

# The columns that Label Studio itself adds to a flat export.
BOOKKEEPING = {"annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement", "history"}
LONGEST_CLASS = 6  # words; a longer cell is taken for text, and not for a choice
LABEL_NAMES = column_names.LABELS + column_names.LIKELY_LABELS


def is_flat(table: Table) -> bool:
    """Return whether a table is the JSON-MIN or the CSV export."""
    return {"id", "annotator", "annotation_id"} <= set(table.columns)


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
