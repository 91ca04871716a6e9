"""One file for each `type` of recipes/fit.yaml. It says how such a member is trained, and how it is loaded."""

import importlib
import pkgutil
from pathlib import Path

from selfpretrain.errors import InputError
from selfpretrain.fitting.member import MemberType
from selfpretrain.fitting.migration import type_of_member
from selfpretrain_runtime.system import Model


def member_type(name: str) -> MemberType:
    """Only its own file is imported, as some take seconds."""
    is_here = name in [module.name for module in pkgutil.iter_modules(__path__)]
    found = is_here and getattr(importlib.import_module(f"{__name__}.{name}"), "TYPE", None)
    if not found:
        raise InputError(f"{name} is not a type of member that this selfpretrain knows.")
    return found


def load_member(folder: Path, device: str | None) -> Model:
    load = member_type(type_of_member(folder)).load
    assert load
    return load(folder, device)
