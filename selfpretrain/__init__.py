"""Pretrain a text encoder on your own data. These names are the whole public Python interface."""

import importlib
from typing import TYPE_CHECKING, Any

from selfpretrain.api import fit, load, predict
from selfpretrain.errors import InputError, RunError

if TYPE_CHECKING:
    from selfpretrain.estimators import TextClassifier, TextEmbedder, TextRegressor

__all__ = [
    "InputError",
    "RunError",
    "TextClassifier",
    "TextEmbedder",
    "TextRegressor",
    "__version__",
    "fit",
    "load",
    "predict",
]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """The estimators come on demand, as importing scikit-learn would slow every command."""
    if name not in __all__:
        raise AttributeError(f"module 'selfpretrain' has no attribute {name!r}")
    return getattr(importlib.import_module("selfpretrain.estimators"), name)
