"""Read a file's labels as a saved model's classes."""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from typing import Any

from selfpretrain.config.schema import Data
from selfpretrain.inference import inputs
from selfpretrain.inference.saved import Saved
from selfpretrain.inference.system import class_names
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.kind import TAGS
from selfpretrain.tasks.tables import renames
from selfpretrain.tasks.tables.columns import matching
from selfpretrain.tasks.tables.labels import in_order
from selfpretrain.tasks.tables.table import Table
from selfpretrain_runtime.system import System

AS_IN_TRAINING = ("label_delimiter", "choice_answers", "labels", "metric")  # the options that carry over
MOST_NAMED = 20  # classes in one message


def layout_of_training(system: System) -> dict[str, Any]:
    """Return what the model has stored of its training file's columns, if anything."""
    return system.trained if "text_columns" in system.trained else {}


def all_renames(saved: Saved, typed: list[str] | None) -> renames.Renames:
    """Return the renames of a model's training, followed by those that the user has typed."""
    return renames.one_after_another(renames.parse(saved.data_options.rename), renames.parse(typed))


def typed_renames(flags: dict[str, Any]) -> list[str] | None:
    return inputs.reading_options(flags, kind=None).rename


def check_renames(typed: list[str] | None, saved: Saved, systems: list[System], in_file: set[str]) -> None:
    """Refuse a rename of a class that neither the file nor any model has.

    `systems` are as they were trained, and `in_file` has the file's labels, old and new.
    """
    known = in_file.union(renames.parse(saved.data_options.rename), *map(class_names, systems))
    renames.require_known(renames.parse(typed), known)


def open_labelled(saved: Saved, system: System, name: str, flags: dict[str, Any]) -> tuple[Table, Data]:
    """Open a labelled file. Where no flag says otherwise, its labels are read as those of training were."""
    options = inputs.reading_options(flags, KINDS[system.kind])
    options.rename = renames.written(all_renames(saved, options.rename)) or None
    if all(map(str.isdigit, system.decoder.classes)):  # it learnt numbers, so a file's names for them are not wanted
        options.labels = options.labels or system.decoder.classes
    table, training = inputs.open_input(name, options, with_labels=True), saved.data_options
    inherited = {key: getattr(training, key) for key in AS_IN_TRAINING}
    is_as_wide = len(table.columns) == system.trained.get("columns")  # only then do column numbers carry over
    for key in ("text_column_names", "label_column_name"):
        names = getattr(training, key) or []
        for path in names:
            table.add_nested_column(path)
        if all(matching(table, name) and (is_as_wide or not name.isdigit()) for name in names):
            inherited[key] = names or None
    unset = {key: value for key, value in inherited.items() if getattr(options, key) is None}
    return table, dataclasses.replace(options, **unset)


def classes_in(system: System, label: Any) -> set[str]:
    """Return the classes that one row's label mentions. For entities, those are their types."""
    kind = KINDS[system.kind]
    if label is None or not kind.mentions or not system.decoder.names_classes:
        return set()
    return {name for name, *_ in kind.mentions(label)}


def unseen_classes(system: System, labels: Iterable[Any], class_ids: dict[str, int]) -> dict[str, int]:
    """Return the classes that the model lacks, each with its number of rows, the commonest first."""
    known = class_names(system) if KINDS[system.kind].head == TAGS else set(class_ids)
    counts = Counter(name for label in labels for name in classes_in(system, label) - known)
    return {name: counts[name] for name in sorted(in_order(counts), key=lambda name: -counts[name])}


def listed(counts: dict[str, int]) -> str:
    """Format classes with their counts for a message."""
    shown = [f"{name} ({count:,})" for name, count in counts.items()][:MOST_NAMED]
    if len(counts) > MOST_NAMED:
        shown.append(f"and {len(counts) - MOST_NAMED:,} more")
    return ", ".join(shown)
