"""Turn the text of a YAML scalar or a flag into the type that its key declares. pydantic does the checking."""

import enum
import functools
import json
import types
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, ValidationError

BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", list: "a list", dict: "a map"}


def options(annotation: Any) -> tuple[Any, ...]:
    """Return the members of a union, or else the one type."""
    return get_args(annotation) if get_origin(annotation) in (Union, types.UnionType) else (annotation,)


def base_of(annotation: Any) -> Any:
    """Return a type without its limits or its parameters: `list` for `list[str]`."""
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else get_origin(annotation) or annotation


def is_list(annotation: Any) -> bool:
    return list in map(base_of, options(annotation))


def is_switch(annotation: Any) -> bool:
    return set(options(annotation)) - {type(None)} == {bool}


def choices(annotation: Any) -> tuple[Any, ...]:
    """Return the values that an enum or a Literal allows. Any other type gives none."""
    if isinstance(annotation, type) and issubclass(annotation, enum.Enum):
        return tuple(member.value for member in annotation)
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def untyped(value: Any) -> Any:
    """Read the scalars of a block that has no schema, such as a DeepSpeed config, as JSON would."""
    if isinstance(value, dict):
        return {key: untyped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [untyped(item) for item in value]
    try:
        return json.loads(value)
    except (ValueError, TypeError):
        return value


def as_number(value: Any) -> float:
    """Read a number as a float, so that `1e3` can be a whole number. A flag with no value is True, and is refused."""
    return float(str(value))


# What is done to a value before pydantic checks it.
ADAPTERS = {
    int: as_number,
    float: as_number,
    str: lambda value: value if isinstance(value, list | dict | None) else str(value),
    list: lambda value: value if isinstance(value, list | dict) else [value],
    dict: untyped,
}


def adapted(annotation: Any) -> Any:
    """Return the annotation that pydantic checks a value against, with its adapter."""
    if allowed := choices(annotation):
        return Literal[allowed]
    if base_of(annotation) is list:
        annotation = list[adapted(get_args(annotation)[0])]  # type: ignore[misc]
    adapt = ADAPTERS.get(base_of(annotation))
    return Annotated[annotation, BeforeValidator(adapt)] if adapt else annotation


@functools.cache
def checker(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(adapted(annotation), config=ConfigDict(allow_inf_nan=False))


def convert(value: Any, annotation: Any) -> Any:
    """Return the value in the annotation's type, or raise a ValueError that describes what was expected."""
    allowed = options(annotation)
    if value is None and type(None) in allowed:
        return None
    # `SchedulerType | str` means the enum alone, but `str | Literal[False]` allows any text.
    if any(map(choices, allowed)) and Literal[False] not in allowed:
        allowed = tuple(option for option in allowed if option is not str)
    expected = []
    for option in (option for option in allowed if choices(option) or base_of(option) in WORDS):
        try:
            return checker(option).validate_python(value)
        except ValidationError as error:
            if error.errors()[0]["type"] in ("greater_than_equal", "less_than_equal"):
                limits = get_args(option)[1]  # the Interval of an `Annotated` number
                bounds = f"between {limits.ge} and {limits.le}" if limits.le else f"at least {limits.ge}"
                raise ValueError(bounds) from None
        expected.append(WORDS.get(base_of(option)) or f"one of {', '.join(map(str, choices(option)))}")
    raise ValueError(" or ".join(expected))
