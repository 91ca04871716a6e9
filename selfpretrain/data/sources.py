"""The recipe's files or Hub splits, each as a stream of examples with an account of how it was read."""

import dataclasses
import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from selfpretrain.config.schema import Data
from selfpretrain.config.scripts import Kind
from selfpretrain.data.amendments import with_labels, without_documents
from selfpretrain.data.classes import label_type_of
from selfpretrain.data.examples import classes_of, read_examples
from selfpretrain.data.history import History
from selfpretrain.data.leaks import leak_warnings
from selfpretrain.data.readers.annotation_tools.recognition import one_example_a_row
from selfpretrain.data.readers.files import expand
from selfpretrain.data.readers.hub_sets import hub_table, load_splits
from selfpretrain.data.readers.opening import open_tables
from selfpretrain.errors import InputError
from selfpretrain.storage import file_digest
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.tables.columns import Columns, listing, matching
from selfpretrain.tasks.tables.label_formats import find_list_separator
from selfpretrain.tasks.tables.labels import NUMBER, Example
from selfpretrain.tasks.tables.layouts import find_columns, layout_of
from selfpretrain.tasks.tables.table import Report, Table

TEST_ROLES = ("test", "extra_test")
ROLES = ("train", "validation", *TEST_ROLES, "unlabeled")
LOST_FRAME = (
    "That was the cache's copy of a DataFrame. Give the DataFrame to `fit` again, or save it and pass --train_file. "
    "Models that were made from it still predict."
)


@dataclass
class Source:
    role: str
    names: list[str]
    tables: Callable[[], Iterator[Table]]
    content: Callable[[], Any]  # changes whenever the rows do


@dataclass
class Reading:
    """Filled in as the examples are read."""

    kind: Kind | None = None
    reports: list[Report] = field(default_factory=list)
    classes: Counter[str] = field(default_factory=Counter)
    class_order: list[str] | None = None
    layout: dict[str, Any] = field(default_factory=dict)  # of the task's first table
    overruled: list[int] = field(default_factory=list)  # rows whose text has another label that is checked
    used_columns: dict[str, list[str] | None] = field(default_factory=dict)  # by file; None where its format decides


def file_source(role: str, names: list[str], options: Data) -> Source:
    paths = expand(names)
    labels = paths[0].parent / options.test_label_file if role == "test" and options.test_label_file else None

    def tables() -> Iterator[Table]:
        for table in open_tables(names, dataclasses.replace(options, kind="text") if role == "unlabeled" else options):
            yield with_labels(table, labels, options) if labels else table

    read = [*paths, labels] if labels and labels.is_file() else paths
    return Source(role, list(map(str, paths)), tables, lambda: list(map(file_digest, read)))


def hub_source(role: str, split: Any, options: Data) -> Source:
    name = f"{options.dataset_name} ({split.split})"
    return Source(role, [name], lambda: iter([hub_table(split, name)]), lambda: split._fingerprint)


def find_sources(options: Data) -> dict[str, Source]:
    try:
        files = {role: expand(names) for role in ROLES if (names := getattr(options, f"{role}_file"))}
    except InputError as error:
        hint = LOST_FRAME if f"{os.sep}frames{os.sep}" in str(error) else options.download or ""
        raise InputError(f"{error} {hint}".strip()) from None
    held_out = {path.resolve() for role in ("validation", *TEST_ROLES) for path in files.get(role, [])}
    if shared := [path for path in files.get("train", []) + files.get("unlabeled", []) if path.resolve() in held_out]:
        raise InputError(f"{shared[0]} is given both to train on and to score on.")
    splits = load_splits(options) if options.dataset_name else {}
    sources = {role: hub_source(role, split, options) for role, split in splits.items()}
    sources |= {role: file_source(role, getattr(options, f"{role}_file"), options) for role in files}
    if not sources:
        raise InputError("No data: give a recipe, --task, --train_file or --dataset_name.")
    return {role: sources[role] for role in ROLES if role in sources}


def unlabeled_columns(table: Table, options: Data) -> Columns:
    """Extra text need not be laid out like the task's own files."""
    options = dataclasses.replace(options, label_column_name=None, rename=None)
    if options.group_column_name and not matching(table, options.group_column_name):
        options.group_column_name = None
    try:
        columns = find_columns(table, options, None, "unused", {})
    except InputError:
        columns = find_columns(table, dataclasses.replace(options, text_column_names=None), None, "unused", {})
    return dataclasses.replace(columns, label=[])


def label_facts(table: Table, columns: Columns) -> dict[str, str]:
    if len(columns.label) != 1 or columns.kind not in ("classification", "multilabel"):
        return {}
    return {"label_column": columns.label[0], "label_type": label_type_of(table.values(columns.label[0]))}


def read_source(source: Source, options: Data, labels: str, reading: Reading) -> Iterator[Example]:
    """Set `reading.kind` and `layout` beforehand to impose them. `labels` is as for `find_columns`."""
    guessed, history = reading.kind is None, None
    if source.role != "train":  # or held-out entities would decide where their own words are cut
        options = dataclasses.replace(options, learn_word_rules=None)
    for table in source.tables():
        table = one_example_a_row(
            table, dataclasses.replace(options, kind=reading.kind), True, reading.layout.get("asked_about")
        )
        table = without_documents(table, options.skip_documents)
        guessed &= not table.questions
        if source.role == "unlabeled":
            columns = unlabeled_columns(table, options)
        else:
            columns = find_columns(table, options, reading.kind, labels, reading.layout)
        if labels == "required" and not columns.label:
            raise InputError(
                f"{table.source} ({table.form}): no label column. Pass --label_column_name. {listing(table)}"
            )
        reading.kind = "text" if source.role == "unlabeled" else columns.kind
        if len(columns.label) == 1:
            reading.class_order = reading.class_order or table.classes.get(columns.label[0])
        elif columns.label:
            reading.class_order = reading.class_order or columns.label
        reading.layout = reading.layout or layout_of(table, columns) | label_facts(table, columns)
        report = Report(table.source, table.unit, choices=[table.form, columns.describe()])
        reading.used_columns[table.source] = None if table.questions or table.fixed_columns else columns.used
        report.warnings = leak_warnings(table, columns) if source.role == "train" else []
        reading.reports.append(report)
        if reading.class_order and columns.renames:
            reading.class_order = list(dict.fromkeys(columns.renames.get(own, own) for own in reading.class_order))
        if len(reading.reports) == 1 and source.role == "train" and (len(source.names) > 1 or columns.checked):
            history = History()
        for example, line, is_checked in read_examples(table, columns, report, options.max_bad_share):
            if history and not KINDS[columns.kind].shares_passages:
                history.add(len(reading.reports) - 1, example, KINDS[columns.kind].texts(example), line, is_checked)
            if len(source.names) > 1 and not columns.id:
                example["id"] = f"{Path(table.source).name}:{example['id']}"
            if source.role == "unlabeled":
                texts = KINDS[columns.kind].texts(example)
                example = {"id": example["id"], "group": example["group"], "text": texts, "label": None}
            reading.classes.update(classes_of(reading.kind, example))
            yield example
        if table.questions:
            reading.layout.setdefault("asked_about", list(reading.classes))
    if not any(report.rows for report in reading.reports):
        raise InputError(f"{source.names[0]}: the recipe leaves out every row.")
    if history:
        reading.overruled = history.settle_conflicts(reading.reports)
        history.notice_renames(reading.reports)
    if guessed and reading.kind == "classification" and labels != "unused":
        # The kind was told from the first rows; later ones may disagree.
        fractions = all(map(NUMBER.fullmatch, reading.classes)) and any(
            {".", ","} & set(name) for name in reading.classes
        )
        if fractions or find_list_separator(reading.classes):
            raise InputError(f"{source.names[0]}: the labels start as plain classes and do not stay so. Pass --kind.")
