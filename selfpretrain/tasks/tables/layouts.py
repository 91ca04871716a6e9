"""The columns of a table as a whole: first as the kinds that have columns of their own, then as labelled text."""

import dataclasses
from typing import Any, cast

from selfpretrain.config.schema import Data
from selfpretrain.config.scripts import Kind
from selfpretrain.errors import InputError
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.tables import column_names, renames
from selfpretrain.tasks.tables.columns import CHECKED, Columns, Layout, asked_label, listing, matching, named, resolve
from selfpretrain.tasks.tables.spans import require_one_reading
from selfpretrain.tasks.tables.table import Table
from selfpretrain.tasks.text import whole_text_columns


def structured_columns(table: Table, options: Data, kind: Kind | None, labels: str, trained: Layout) -> Columns | None:
    flagged = None
    if options.text_column_names and not table.fixed_columns:
        flagged = resolve(table, options.text_column_names, "text_column_names")
    for name, own in ((name, candidate.columns) for name, candidate in KINDS.items() if candidate.columns):
        text = own.find_text(table, kind == name)
        if kind is None and own.claims:
            text = own.claims(table, options, flagged) or text
        if kind == name or (kind is None and text and flagged in (None, text)):
            text = flagged or text
            break
    else:
        return None
    if len(text) not in own.text_count:
        raise InputError(
            f"{table.source} ({table.form}): for {name}, name {own.text_order} "
            f"with --text_column_names. {listing(table)}"
        )
    label = asked_label(table, options, labels == "required")
    columns = Columns(cast(Kind, name), text, own.find_label(table, text) if label is None else label)
    own.complete(columns, table, options, trained)
    return columns


def layout_of(table: Table, columns: Columns) -> Layout:
    of_spans = {"spans": columns.spans, "word_rules": columns.word_rules}
    return {
        "text_columns": columns.text,
        "label_columns": columns.label,
        "other_columns": [
            column_names.plain(name) for name in table.columns if name not in columns.text + columns.label
        ],
        "columns": len(table.columns),
        "header": table.has_header,
        "choice_answers": columns.choice_answers,
    } | {key: value for key, value in of_spans.items() if value}


def options_like(table: Table, options: Data, trained: Layout) -> Data:
    """Ask for training's columns if this table has them: by name under a header, by place in a table as wide."""
    comparable = table.has_header == trained["header"] and (
        table.has_header or len(table.columns) == trained["columns"]
    )
    for key, columns in (("text_column_names", "text_columns"), ("label_column_name", "label_columns")):
        wanted: Any = trained.get(columns)
        found = wanted and all(name in table.columns or named(table, [column_names.plain(name)]) for name in wanted)
        if comparable and found and not getattr(options, key):
            options = dataclasses.replace(options, **{key: wanted})
    return options


def asked_question(table: Table, options: Data, kind: Kind | None, labels: str, trained: Layout) -> str | None:
    """The one of an export's questions that is to be learnt. None if the label is another column, or is not needed."""
    offered = [name for name, question in table.questions.items() if question.is_offered]
    if options.label_column_name and not table.fixed_columns:
        asked = matching(table, options.label_column_name[0])
        return next((name for name in asked if name in offered), None)
    has_spans = {name: question.kind in ("ner", "qa") for name, question in table.questions.items()}
    found = [name for name in offered if not kind or has_spans[name] == (kind in ("ner", "qa"))]
    found = [name for name in found if name in trained.get("label_columns", [])] or found
    if len(found) > 1 and labels != "unused":
        raise InputError(
            f"{table.source} ({table.form}) answers several questions: {', '.join(found)}. Pick one with --label."
        )
    return found[0] if len(found) == 1 else None


def find_columns(table: Table, options: Data, kind: Kind | None, labels: str, trained: Layout) -> Columns:
    """`labels` is `required`, `optional` (a test file) or `unused` (pretraining, where doubt does no harm).

    `trained` is the layout of the first training file, if this is a later one; it must not be read differently.
    """
    asked = [*(options.text_column_names or []), *(options.label_column_name or []), options.group_column_name or ""]
    for path in (*asked, *trained.get("text_columns", []), *trained.get("label_columns", [])):
        table.reach(path)
    if table.questions and kind != "text" and (name := asked_question(table, options, kind, labels, trained)):
        question = table.questions[name]
        if question.refusal and labels != "unused":
            raise InputError(question.refusal)
        texts = options.text_column_names or question.texts or None
        kind, options = (
            kind or question.kind,
            dataclasses.replace(options, label_column_name=[name], text_column_names=texts),
        )
    group = None
    if options.group_column_name and (labels != "optional" or matching(table, options.group_column_name)):
        [group] = resolve(table, [options.group_column_name], "group_column_name")
    whole_text = trained and not (kind and KINDS[kind].columns)
    if whole_text:
        options = options_like(table, options, trained)
    columns = structured_columns(table, options, kind, labels, trained)
    columns = columns or whole_text_columns(table, options, kind, labels, group)
    if whole_text and not options.text_column_names and len(columns.text) != len(trained["text_columns"]):
        if trained.get("label_columns", True):  # a corpus may mix single texts and pairs
            raise InputError(
                f"{table.source}: training has {len(trained['text_columns'])} text column(s), and this seems to have "
                f"{len(columns.text)}. Name them with --text_column_names. {listing(table)}"
            )
    if whole_text and table.has_header and not options.label_column_name:
        columns.label = [
            name for name in columns.label if column_names.plain(name) not in trained.get("other_columns", [])
        ]
    if columns.spans and columns.label and not columns.offsets and labels != "unused":
        require_one_reading(table, columns.text[0], columns.label[0])
    is_first_training_file = labels == "required" and not trained
    are_classes_settled = options.exact_labels or options.labels or table.classes
    columns.asks_about_lookalikes = is_first_training_file and not are_classes_settled
    columns.checked = next((name for name in named(table, [CHECKED]) if name not in columns.text + columns.label), None)
    if options.rename and columns.label:
        if not KINDS[columns.kind].decoder.names_classes:
            raise InputError(f"--rename: {table.source} is read as {columns.kind}, which has no classes.")
        columns.renames = renames.parse(options.rename)
    columns.id, columns.group = next(iter(named(table, column_names.IDS)), None), group
    return columns
