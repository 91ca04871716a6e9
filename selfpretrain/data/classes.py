"""Match the labels of a file to a model's classes, which are always text, and record the labels' Python type."""

from collections.abc import Iterable
from typing import Any


def same_names(labels: Iterable[str], classes: list[str]) -> dict[str, int]:
    """Return the class id of each label that is a class's name. An exact match wins over one in another case."""
    labels = list(labels)
    exact = {label: classes.index(label) for label in set(labels) & set(classes)}
    ids = {name.casefold(): index for index, name in enumerate(classes)}
    folded = {label: ids[label.casefold()] for label in labels if label.casefold() in ids}
    return folded | exact


def class_ids_for(classes: list[str], labels: Iterable[str]) -> dict[str, int]:
    """Return a map from labels and class names to class ids.

    The labels 0, 1, 2 and so on are taken as ids, but only if every label is a valid id and none is a class's name.
    """
    labels = list(labels)
    named = same_names(labels, classes)
    ids = {str(index): index for index in range(len(classes))}
    by_id = ids if not named and set(labels) <= set(ids) else {}
    return by_id | named | {name: index for index, name in enumerate(classes)}


def label_type_of(cells: list[Any]) -> str:
    """Return the type of a column's labels: "bool", "int", "float" or "str".

    Whole floats count as "int", because pandas turns integers into floats in a column that has an empty cell.
    """
    labels = [label for cell in cells for label in (cell if isinstance(cell, list) else [cell])]
    types = {type(label) for label in labels}
    if types == {bool}:
        return "bool"
    if not types or not types <= {int, float}:
        return "str"
    return "int" if all(label % 1 == 0 for label in labels) else "float"
