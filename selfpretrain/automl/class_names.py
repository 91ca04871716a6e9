"""Read `fit --classes`: the names of the classes, each with an optional description."""

import re
from typing import Any

from selfpretrain.config.merge import Recipe
from selfpretrain.config.schema import Data
from selfpretrain.data.readers.opening import open_tables
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.columns import named, without_predictions
from selfpretrain.tasks.tables.labels import class_name, text_of
from selfpretrain.tasks.tables.table import EXTRA, BadRow

SEPARATOR = "\t"  # between a name and its description, in a recipe's `classes`
HEADINGS = {"name", "names", "class", "classes", "label", "labels", "category", "categories", "intent", "topic"}


def in_words(name: str) -> str:
    """Return a class's name as words. `card_arrival` and `cardArrival` each read as two."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip()


def read_entries(file: str) -> list[str]:
    """Return the classes in a file. A line is `name` or `name: description`, and a table has those as two columns."""
    entries: list[str] = []
    for table in open_tables([file], Data(kind="text", header=False)):
        for line, record in table.rows():
            if isinstance(record, BadRow) or EXTRA in record or len(table.columns) > 2:
                raise InputError(f"{file}, {table.unit} {line}: expected a class's name, and at most a description.")
            cells = [text_of(record.get(name)) for name in table.columns]
            cells = re.split(r"\t|: ", cells[0], maxsplit=1) if len(cells) == 1 else cells
            is_heading = not entries and len(table.columns) > 1 and cells[1].lower().startswith("descr")
            is_heading |= not entries and set(in_words(cells[0]).lower().split()) <= HEADINGS
            if cells[0] and not is_heading:
                entries.append(SEPARATOR.join(filter(None, map(str.strip, cells))))
    return entries


def descriptions_of(entries: list[str]) -> dict[str, str]:
    """Return the text that stands for each class, by its name: the name in words, and then any description."""
    parts = [entry.partition(SEPARATOR) for entry in entries]
    return {class_name(name): ": ".join(filter(None, [in_words(name), more])) or name for name, _, more in parts}


def label_column(recipe: Recipe, classes: list[str]) -> str:
    """Return the column of any labels. If there is none, return the name that `review` gives the one it adds.

    It has the usual name, or else mostly holds the classes. A label there that is no class is then reported.
    """
    table = next(iter(open_tables(recipe.data.train_file or [], recipe.data)))
    known, usual = {name.casefold() for name in classes}, named(table, column_names.LABELS)
    for name in [*usual, *without_predictions(table, table.columns)]:
        cells = [cell for cell in table.values(name) or table.all_values(name) if not isinstance(cell, list | dict)]
        if cells and (name in usual or 2 * sum(class_name(cell).casefold() in known for cell in cells) > len(cells)):
            return name
    return next(iter(usual), "label")


def class_flags(recipe: Recipe) -> dict[str, Any]:
    """Return the settings that follow from `--classes`. With them, the recipe no longer needs a file of classes."""
    given = recipe.fit.classes or []
    entries = read_entries(given[0]) if len(given) == 1 else given
    classes = list(descriptions_of(entries))
    if len(classes) < 2 or len(classes) < len(entries):
        raise InputError("--classes: name two classes or more, and each only once.")
    if not recipe.fit.published_encoder:
        raise InputError("--classes needs a published encoder to tell what the names mean. Pass --published auto.")
    if recipe.data.kind not in (None, "classification") or not recipe.data.train_file:
        raise InputError("--classes is for a file of texts that each have one class.")
    label = recipe.data.label_column_name or label_column(recipe, classes)
    return {
        "fit.classes": entries,
        "data.labels": classes,
        "data.kind": "classification",
        "data.label_column_name": label,
    }
