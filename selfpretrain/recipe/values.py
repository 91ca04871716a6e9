"""Turn the text of a YAML scalar or a flag into the type that its key declares."""

import enum
import json
import math
import types
import typing
from typing import Any, Literal, Union

BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def options(annotation: Any) -> tuple[Any, ...]:
    return typing.get_args(annotation) if typing.get_origin(annotation) in (Union, types.UnionType) else (annotation,)


def number(value: Any) -> float:
    if isinstance(value, bool) or not math.isfinite(parsed := float(value)):
        raise ValueError
    return parsed


def untyped(value: Any) -> Any:
    """Free-form blocks, such as a DeepSpeed config, have no schema: read their scalars as JSON would."""
    if isinstance(value, dict):
        return {key: untyped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [untyped(item) for item in value]
    try:
        return json.loads(value)
    except (ValueError, TypeError):
        return value


def choices(annotation: Any) -> list[Any]:
    if typing.get_origin(annotation) is Literal:
        return list(typing.get_args(annotation))
    if isinstance(annotation, type) and issubclass(annotation, enum.Enum):
        return [member.value for member in annotation]
    return []


def convert_one(value: Any, annotation: Any) -> Any:
    base = typing.get_origin(annotation) or annotation
    scalar = not isinstance(value, list | dict)
    if value in choices(annotation):
        return value
    if base is list and not isinstance(value, dict):
        return [convert_one(item, typing.get_args(annotation)[0]) for item in ([value] if scalar else value)]
    if base is dict and isinstance(block := untyped(value), dict):
        counts = typing.get_args(annotation)[1:] == (int,)
        return {key: convert_one(item, int) for key, item in block.items()} if counts else block
    if base is bool and str(value).lower() in BOOLEANS:
        return BOOLEANS[str(value).lower()]
    if base is int and scalar and number(value).is_integer():
        return int(number(value))
    if base is float and scalar:
        return number(value)
    if base is str and scalar and value is not None:
        return str(value)
    raise ValueError


def convert(value: Any, annotation: Any) -> Any:
    """Raise ValueError with a description of what was expected."""
    allowed = options(annotation)
    if value is None and type(None) in allowed:
        return None
    if any(choices(option) for option in allowed) and Literal[False] not in allowed:
        allowed = tuple(option for option in allowed if option is not str)  # `SchedulerType | str` means the enum
    for option in allowed:
        try:
            return convert_one(value, option)
        except (ValueError, TypeError):
            continue
    words = {
        bool: "true or false",
        int: "a whole number",
        float: "a number",
        str: "text",
        list: "a list",
        dict: "a map",
    }
    expected = [
        f"one of {', '.join(map(str, choices(option)))}" if choices(option) else words.get(base)
        for option in allowed
        for base in [typing.get_origin(option) or option]
    ]
    raise ValueError(" or ".join(filter(None, expected)))
