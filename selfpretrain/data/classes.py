"""The one way in which labels are matched to a model's classes, which are text, and get their type back."""

from collections.abc import Iterable
from typing import Any


def same_names(labels: Iterable[str], classes: list[str]) -> dict[str, int]:
    """The place of each label that is a class's name. Letter case counts only where it tells two of them apart."""
    labels = list(labels)
    exact = {label: classes.index(label) for label in set(labels) & set(classes)}
    places = {name.casefold(): place for place, name in enumerate(classes)}
    folded = {label: places[label.casefold()] for label in labels if label.casefold() in places}
    return folded | exact


def class_ids_for(classes: list[str], labels: Iterable[str]) -> dict[str, int]:
    """By name. Numbers stand for the classes' places only if all labels are such places, and none is a name."""
    labels = list(labels)
    named = same_names(labels, classes)
    places = {str(place): place for place in range(len(classes))}
    by_place = places if not named and set(labels) <= set(places) else {}
    return by_place | named | {name: place for place, name in enumerate(classes)}


def label_type_of(cells: list[Any]) -> str:
    """`bool`, `int`, `float` or `str`. pandas turns whole numbers into floats where a cell is empty."""
    labels = [label for cell in cells for label in (cell if isinstance(cell, list) else [cell])]
    types = {type(label) for label in labels}
    if types == {bool}:
        return "bool"
    if not types or not types <= {int, float}:
        return "str"
    return "int" if all(label % 1 == 0 for label in labels) else "float"
