"""Decide how to read a whole table: its kind of task and its columns. `find_columns` is the entry point."""

import dataclasses
from typing import Any, cast

from selfpretrain.config.schema import Data
from selfpretrain.config.scripts import Kind
from selfpretrain.errors import InputError
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.tables import column_names, renames
from selfpretrain.tasks.tables.column_names import plain
from selfpretrain.tasks.tables.columns import (
    CHECKED,
    Columns,
    Layout,
    asked_label,
    asked_text,
    listing,
    matching,
    named,
    resolve,
)
from selfpretrain.tasks.tables.side_columns import find_features, find_numeric
from selfpretrain.tasks.tables.spans import require_unambiguous_offsets
from selfpretrain.tasks.tables.table import Table
from selfpretrain.tasks.text import whole_text_columns


def find_columns(table: Table, options: Data, kind: Kind | None, labels: str, trained: Layout) -> Columns:
    """Return how to read a table. It is tried as NER, multiple choice and QA, and otherwise read as texts or pairs.

    Args:
        options: The user's flags, which outrank anything that is detected.
        kind: The kind of task, or None to detect it.
        labels: `required` (a training file), `optional` (a test file), or `unused` (pretraining, where labels that are
            unclear do no harm).
        trained: The layout of the first training file, if this is a later one. The two must be read alike.
    """
    asked = [*(options.text_column_names or []), *(options.label_column_name or []), options.group_column_name or ""]
    asked += [*(options.feature_column_names or []), options.time_column_name or "", options.weight_column_name or ""]
    asked += [column["name"] for column in trained.get("features", [])]
    for path in (*asked, *trained.get("text_columns", []), *trained.get("label_columns", [])):
        table.add_nested_column(path)

    # An annotation tool's export says itself where its labels are, and of what kind.
    if table.questions and kind != "text" and (name := chosen_question(table, options, kind, labels, trained)):
        question = table.questions[name]
        if question.refusal and labels != "unused":
            raise InputError(question.refusal)
        kind = kind or question.kind
        texts = options.text_column_names or question.texts or None
        options = dataclasses.replace(options, label_column_name=[name], text_column_names=texts)

    group = None
    may_lack_group = labels == "optional"  # a test file
    if options.group_column_name and (not may_lack_group or matching(table, options.group_column_name)):
        [group] = resolve(table, [options.group_column_name], "group_column_name")

    features = find_features(table, options, trained)
    time, weight = (find_numeric(table, options, flag, trained) for flag in ("time", "weight"))
    taken = [*filter(None, [group]), *(column.name for column in (*features, time, weight) if column)]

    # Texts and pairs take their columns from training. A kind with a `ColumnFinder` finds its own.
    follows_training = bool(trained) and not (kind and KINDS[kind].columns)
    if follows_training:
        options = with_training_columns(table, options, trained)
    columns = structured_columns(table, options, kind, labels, trained)
    columns = columns or whole_text_columns(table, options, kind, labels, taken)
    if follows_training:
        align_with_training(columns, table, options, trained)
    if columns.spans and columns.label and not columns.offsets and labels != "unused":
        require_unambiguous_offsets(table, columns.text[0], columns.label[0])

    if (features or weight) and KINDS[columns.kind].columns:
        raise InputError(f"--features and --weight are for classes and numbers, and {table.source} is {columns.kind}.")
    if clash := [column.name for column in features if column.name in columns.text + columns.label]:
        raise InputError(f"--features: {clash[0]} is the text or the label of {table.source}.")
    columns.features, columns.time, columns.weight = features, time, weight

    # What does not depend on the kind of task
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


def chosen_question(table: Table, options: Data, kind: Kind | None, labels: str, trained: Layout) -> str | None:
    """Return which of an export's questions to learn. None if the label is in another column, or is not needed."""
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


def structured_columns(table: Table, options: Data, kind: Kind | None, labels: str, trained: Layout) -> Columns | None:
    """Return the columns by the first kind whose `ColumnFinder` recognises the table, or None if none does."""
    asked = asked_text(table, options)
    for name, candidate in KINDS.items():
        if not (finder := candidate.columns):
            continue
        is_requested = kind == name
        text = finder.find_text(table, is_requested)
        if kind is None and finder.find_text_by_cells:
            text = finder.find_text_by_cells(table, options, asked) or text
        is_recognised = kind is None and text and asked in (None, text)  # unless the user named other columns
        if not is_requested and not is_recognised:
            continue
        text = asked or text
        if len(text) not in finder.text_count:
            raise InputError(
                f"{table.source} ({table.form}): for {name}, name {finder.text_order} "
                f"with --text_column_names. {listing(table)}"
            )
        label = asked_label(table, options, required=labels == "required")
        columns = Columns(cast(Kind, name), text, finder.find_label(table, text) if label is None else label)
        finder.complete(columns, table, options, trained)
        return columns
    return None


# --- Reading a later file as the training file was read


def layout_of(table: Table, columns: Columns) -> Layout:
    """Return what later files need to know of how this one was read. A trained model stores it."""
    optional: Layout = {"spans": columns.spans, "word_rules": columns.word_rules}
    optional |= {"features": list(map(vars, columns.features)), "time": columns.time and vars(columns.time)}
    return {
        "text_columns": columns.text,
        "label_columns": columns.label,
        "other_columns": [plain(name) for name in table.columns if name not in columns.text + columns.label],
        "columns": len(table.columns),
        "header": table.has_header,
        "choice_answers": columns.choice_answers,
    } | {key: value for key, value in optional.items() if value}


def with_training_columns(table: Table, options: Data, trained: Layout) -> Data:
    """Return options that name training's text and label columns, if this table has them and the user named none.

    Tables with headers are matched by name. Tables without are matched by position, if they are equally wide.
    """
    if table.has_header != trained["header"] or not (table.has_header or len(table.columns) == trained["columns"]):
        return options
    for option, key in (("text_column_names", "text_columns"), ("label_column_name", "label_columns")):
        wanted: Any = trained.get(key)
        has_them = wanted and all(name in table.columns or named(table, [plain(name)]) for name in wanted)
        if has_them and not getattr(options, option):
            options = dataclasses.replace(options, **{option: wanted})
    return options


def align_with_training(columns: Columns, table: Table, options: Data, trained: Layout) -> None:
    """Refuse another number of texts than training had, and do not take for the label a column that it ignored."""
    is_labelled = trained.get("label_columns", True)  # a corpus without labels may mix single texts and pairs
    if not options.text_column_names and len(columns.text) != len(trained["text_columns"]) and is_labelled:
        raise InputError(
            f"{table.source}: training has {len(trained['text_columns'])} text column(s), and this seems to have "
            f"{len(columns.text)}. Name them with --text_column_names. {listing(table)}"
        )
    if table.has_header and not options.label_column_name:
        columns.label = [name for name in columns.label if plain(name) not in trained.get("other_columns", [])]
