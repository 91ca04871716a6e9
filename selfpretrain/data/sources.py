"""Find the files or the Hub split behind each split of a recipe, and read them as a stream of examples."""

import dataclasses
import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from selfpretrain.config.schema import Data
from selfpretrain.config.scripts import Kind
from selfpretrain.data.classes import label_type_of
from selfpretrain.data.examples import classes_of, feature_texts, read_examples
from selfpretrain.data.label_history import LabelHistory
from selfpretrain.data.label_leakage import leak_warnings
from selfpretrain.data.readers.annotation_tools.recognition import one_example_a_row
from selfpretrain.data.readers.files import expand
from selfpretrain.data.readers.hub_sets import hub_table, load_splits
from selfpretrain.data.readers.opening import open_tables
from selfpretrain.data.table_edits import with_labels, without_documents
from selfpretrain.errors import InputError
from selfpretrain.storage import file_digest
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.tables.columns import Columns, listing, matching
from selfpretrain.tasks.tables.label_formats import find_list_separator
from selfpretrain.tasks.tables.labels import NUMBER, Example
from selfpretrain.tasks.tables.layouts import find_columns, layout_of
from selfpretrain.tasks.tables.side_columns import candidate_features
from selfpretrain.tasks.tables.table import Report, Table

TEST_SPLITS = ("test", "extra_test")
SPLIT_NAMES = ("train", "validation", *TEST_SPLITS, "unlabeled")
LOST_FRAME = (  # the advice if a stored recipe names a missing file in the cache's folder `frames`
    "That was the cache's copy of a DataFrame. Give the DataFrame to `fit` again, or save it and pass --train_file. "
    "Models that were made from it still predict."
)


@dataclass
class Source:
    """Where the rows of one split come from: one or more files, or a split of a Hub data set."""

    split: str  # one of `SPLIT_NAMES`
    names: list[str]
    tables: Callable[[], Iterator[Table]]
    content: Callable[[], Any]  # returns a part of the cache key, which changes whenever the rows do


@dataclass
class Reading:
    """What was found out while a source was read. `read_source` fills it in, and the cache saves it as JSON."""

    kind: Kind | None = None
    reports: list[Report] = field(default_factory=list)  # one for each table
    classes: Counter[str] = field(default_factory=Counter)  # how often each class occurs
    class_order: list[str] | None = None  # the classes in the file's own order, if it has one
    layout: dict[str, Any] = field(default_factory=dict)  # how the task's first table was read: see `layout_of`
    overruled: list[int] = field(default_factory=list)  # rows whose text recurs with another label that is checked
    used_columns: dict[str, list[str] | None] = field(default_factory=dict)  # by file; None where its format decides
    unused_columns: list[str] | None = None  # that could be features. They are looked for only if this is a list.


def file_source(split: str, names: list[str], options: Data) -> Source:
    """Return the source for some files, folders or globs. Test files get the labels of `test_label_file`."""
    paths = expand(names)
    label_file = paths[0].parent / options.test_label_file if split == "test" and options.test_label_file else None

    def tables() -> Iterator[Table]:
        for table in open_tables(names, dataclasses.replace(options, kind="text") if split == "unlabeled" else options):
            yield with_labels(table, label_file, options) if label_file else table

    all_paths = [*paths, label_file] if label_file and label_file.is_file() else paths
    return Source(split, list(map(str, paths)), tables, lambda: list(map(file_digest, all_paths)))


def hub_source(split: str, dataset: Any, options: Data) -> Source:
    """Return the source for one split of a Hub data set, which is given as a `datasets.Dataset`."""
    name = f"{options.dataset_name} ({dataset.split})"
    return Source(split, [name], lambda: iter([hub_table(dataset, name)]), lambda: dataset._fingerprint)


def find_sources(options: Data) -> dict[str, Source]:
    """Return the source of each split that the recipe names, train first. A file replaces a Hub split."""
    try:
        files = {split: expand(names) for split in SPLIT_NAMES if (names := getattr(options, f"{split}_file"))}
    except InputError as error:
        hint = LOST_FRAME if f"{os.sep}frames{os.sep}" in str(error) else options.download or ""
        raise InputError(f"{error} {hint}".strip()) from None
    held_out = {path.resolve() for split in ("validation", *TEST_SPLITS) for path in files.get(split, [])}
    if shared := [path for path in files.get("train", []) + files.get("unlabeled", []) if path.resolve() in held_out]:
        raise InputError(f"{shared[0]} is given both to train on and to score on.")
    hub_splits = load_splits(options) if options.dataset_name else {}
    sources = {split: hub_source(split, dataset, options) for split, dataset in hub_splits.items()}
    sources |= {split: file_source(split, getattr(options, f"{split}_file"), options) for split in files}
    if not sources:
        raise InputError("No data: give a recipe, --task, --train_file or --dataset_name.")
    return {split: sources[split] for split in SPLIT_NAMES if split in sources}


def unlabeled_columns(table: Table, options: Data) -> Columns:
    """Choose the text columns of an `unlabeled_file`, which need not have the task's own columns."""
    options = dataclasses.replace(options, label_column_name=None, rename=None, feature_column_names=None)
    options.time_column_name = options.weight_column_name = None
    if options.group_column_name and not matching(table, options.group_column_name):
        options.group_column_name = None
    try:
        columns = find_columns(table, options, kind=None, labels="unused", trained={})
    except InputError:
        options = dataclasses.replace(options, text_column_names=None)
        columns = find_columns(table, options, kind=None, labels="unused", trained={})
    return dataclasses.replace(columns, label=[])


def label_layout(table: Table, columns: Columns) -> dict[str, str]:
    """Return the label column's name and type, so that predictions can be given in the same type."""
    if len(columns.label) != 1 or columns.kind not in ("classification", "multilabel"):
        return {}
    return {"label_column": columns.label[0], "label_type": label_type_of(table.values(columns.label[0]))}


def choose_columns(source: Source, table: Table, options: Data, labels: str, reading: Reading) -> Columns:
    """Choose a table's text and label columns, and note in `reading` the kind, layout and class order they imply."""
    if source.split == "unlabeled":
        columns = unlabeled_columns(table, options)
    else:
        columns = find_columns(table, options, reading.kind, labels, reading.layout)
    if labels == "required" and not columns.label:
        raise InputError(f"{table.source} ({table.form}): no label column. Pass --label_column_name. {listing(table)}")
    reading.kind = "text" if source.split == "unlabeled" else columns.kind
    if len(columns.label) == 1:
        reading.class_order = reading.class_order or table.classes.get(columns.label[0])
    elif columns.label:  # several label columns, whose names are the classes
        reading.class_order = reading.class_order or columns.label
    if reading.class_order and columns.renames:
        reading.class_order = list(dict.fromkeys(columns.renames.get(name, name) for name in reading.class_order))
    reading.layout = reading.layout or layout_of(table, columns) | label_layout(table, columns)
    if reading.unused_columns == [] and columns.label and not (KINDS[columns.kind].columns or table.questions):
        reading.unused_columns = candidate_features(table, columns)
    reading.used_columns[table.source] = None if table.questions or table.fixed_columns else columns.used
    return columns


def check_guessed_classes(source: Source, classes: Counter[str]) -> None:
    """Refuse labels that were taken for classes from the first rows, if later rows hold decimals or lists."""
    are_numbers = all(map(NUMBER.fullmatch, classes))
    has_decimals = are_numbers and any("." in name or "," in name for name in classes)
    if has_decimals or find_list_separator(classes):
        raise InputError(
            f"{source.names[0]}: the first rows have classes as labels, but later ones have decimals or lists. "
            "Pass --kind."
        )


def read_source(source: Source, options: Data, labels: str, reading: Reading) -> Iterator[Example]:
    """Yield the examples of all of a source's tables, and fill in `reading` on the way.

    `labels` is "required", "optional" or "unused". To impose a kind or a layout, set it in `reading` beforehand.
    """
    is_kind_guessed, history = reading.kind is None, None
    if source.split != "train":  # or held-out entities would decide how their own texts are split into words
        options = dataclasses.replace(options, learn_word_rules=None)
    if source.split in TEST_SPLITS:  # scores are not weighted
        options = dataclasses.replace(options, weight_column_name=None)
    for file_number, table in enumerate(source.tables()):
        table = one_example_a_row(
            table, dataclasses.replace(options, kind=reading.kind), classes=reading.layout.get("asked_about")
        )
        table = without_documents(table, options.skip_documents)
        is_kind_guessed &= not table.questions  # a format that marks its labels also gives their kind
        columns = choose_columns(source, table, options, labels, reading)
        report = Report(table.source, table.unit, choices=[table.form, columns.describe()])
        reading.reports.append(report)
        if source.split == "train":
            report.warnings = leak_warnings(table, columns)
            if file_number == 0 and (len(source.names) > 1 or columns.checked):
                history = LabelHistory()

        kind = KINDS[columns.kind]
        for example, line, is_checked in read_examples(table, columns, report, options.max_bad_share):
            if history and not kind.shares_passages:
                history.add(file_number, example, [*kind.texts(example), *feature_texts(example)], line, is_checked)
            if len(source.names) > 1 and not columns.id:
                example["id"] = f"{Path(table.source).name}:{example['id']}"
            if source.split == "unlabeled":
                example = {"id": example["id"], "group": example["group"], "text": kind.texts(example), "label": None}
            reading.classes.update(classes_of(columns.kind, example))
            yield example
        if table.questions:  # Prodigy's later files need to know which labels the first one asked about
            reading.layout.setdefault("asked_about", list(reading.classes))

    if not any(report.rows for report in reading.reports):
        raise InputError(f"{source.names[0]}: the recipe leaves out every row.")
    if history:
        reading.overruled = history.resolve_conflicts(reading.reports)
        history.warn_of_renames(reading.reports)
    if is_kind_guessed and reading.kind == "classification" and labels != "unused":
        check_guessed_classes(source, reading.classes)
