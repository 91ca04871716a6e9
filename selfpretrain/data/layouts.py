"""The columns of a table as a whole: first the layouts of NER, QA and multiple choice, then plain labelled text."""

from selfpretrain.data import names
from selfpretrain.data.columns import (
    Columns,
    asked_label,
    holds_ticks,
    is_prose,
    listing,
    matching,
    named,
    resolve,
    whole_text_columns,
)
from selfpretrain.data.labels import class_name, written_list
from selfpretrain.data.table import Table
from selfpretrain.errors import InputError
from selfpretrain.recipe.schema import Data

TEXT_ORDER = {
    "ner": "the column of words",
    "qa": "the question and the context",
    "choice": "the context, then the choices",
}


def holds_lists(table: Table, column: str) -> bool:
    return any(written_list(cell) is not None for cell in table.values(column)[:20])


def ner_text(table: Table, insisted: bool) -> list[str]:
    found = named(table, names.TOKENS + names.TEXTS * insisted)[:1]
    return [column for column in found if insisted or holds_lists(table, column) or named(table, names.TAGS[:4])]


def qa_text(table: Table, insisted: bool) -> list[str]:
    found = named(table, ["question"])[:1] + named(table, ["context", "passage"])[:1]
    answered = named(table, names.SPANS) or not named(table, names.LABELS + names.LIKELY_LABELS)
    return found if len(found) == 2 and (insisted or answered) else []


def choice_text(table: Table, insisted: bool) -> list[str]:
    choices = [column for column in named(table, names.CHOICE_LISTS)[:1] if table.values(column)]
    choices = choices or [
        column
        for column in table.columns
        if names.CHOICE.fullmatch(names.plain(column)) and not holds_ticks(table, column)
    ]
    choices.sort(key=lambda column: (len(names.plain(column)), names.plain(column)))  # answers go by name, not place
    context = named(table, ["sent1", *names.CONTEXTS])[:1]
    if context and (len(choices) > 1 or choices and named(table, names.CHOICE_LISTS)):
        return context + choices
    prose = [column for column in table.columns if is_prose(table.values(column))]
    return prose if len(prose) >= (3 if insisted else 4) and (insisted or not table.has_header) else []


def first_choice_number(table: Table, columns: Columns) -> int:
    """Answers count from 0, unless none is 0 and some equal the number of choices."""
    cells = table.values(columns.label[0]) if columns.label else []
    answers = {class_name(cell) for cell in cells if not isinstance(cell, list | dict)}
    listed = (len(written_list(cell) or []) for cell in table.values(columns.text[1]))
    count = len(columns.text) - 1 if len(columns.text) > 2 else max(listed, default=0)
    return int(
        "0" not in answers and str(count) in answers and sum(class_name(cell) == str(count) for cell in cells) > 1
    )


def structured_columns(table: Table, options: Data, kind: str | None, labels: str) -> Columns | None:
    flagged = None
    if options.text_column_names and not table.fixed_columns:
        flagged = resolve(table, options.text_column_names, "text_column_names")
    for candidate, find in (("ner", ner_text), ("choice", choice_text), ("qa", qa_text)):
        text = find(table, kind == candidate)
        if kind == candidate or (kind is None and text and flagged in (None, text)):
            text = flagged or text
            break
    else:
        return None
    if not text or not {"ner": len(text) == 1, "qa": len(text) == 2, "choice": len(text) >= 2}[candidate]:
        raise InputError(
            f"{table.source} ({table.form}): for {candidate}, name {TEXT_ORDER[candidate]} "
            f"with --text_column_names. {listing(table)}"
        )
    label = asked_label(table, options, labels == "required")
    if label is None:
        label = named(table, {"ner": names.TAGS, "qa": names.SPANS, "choice": names.ANSWERS}[candidate])[:1]
        if candidate == "choice" and not table.has_header and table.columns[-1] not in text:
            label = table.columns[-1:]
    columns = Columns(candidate, text, label, tag_names=options.labels)
    if candidate == "qa":
        columns.answer_start = next(iter(named(table, ["answerstart", "start"])), None)
    if candidate == "choice":
        columns.first_choice = first_choice_number(table, columns)
        if names.plain(text[0]) == "sent1":  # SWAG: sent2 opens every ending
            columns.choice_opening = next(iter(named(table, ["sent2"])), None)
    return columns


def find_columns(table: Table, options: Data, kind: str | None, labels: str) -> Columns:
    """`labels` is `required`, `optional` (a test file) or `unused` (pretraining, where doubt does no harm)."""
    group = None
    if options.group_column_name and (labels != "optional" or matching(table, options.group_column_name)):
        [group] = resolve(table, [options.group_column_name], "group_column_name")
    columns = structured_columns(table, options, kind, labels) or whole_text_columns(
        table, options, kind, labels, group
    )
    columns.id, columns.group = next(iter(named(table, names.IDS)), None), group
    return columns
