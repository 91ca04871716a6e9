"""One module for each `learner` of recipes/fit.yaml. It says how such a model is trained, and how it is loaded."""

import importlib
import pkgutil
from pathlib import Path

from selfpretrain.automl.member import Learner
from selfpretrain.automl.migration import type_of_member
from selfpretrain.errors import InputError
from selfpretrain_runtime.system import Model


def learner_named(name: str) -> Learner:
    """Only its own module is imported, as some take seconds."""
    is_here = name in [module.name for module in pkgutil.iter_modules(__path__)]
    found = is_here and getattr(importlib.import_module(f"{__name__}.{name}"), "LEARNER", None)
    if not found:
        raise InputError(f"{name} is not a learner that this selfpretrain knows.")
    return found


def load_member(folder: Path, device: str | None) -> Model:
    load = learner_named(type_of_member(folder)).load
    assert load
    return load(folder, device)
