"""Pretrain a text encoder on your own data. These names are the whole public Python interface."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from selfpretrain.api import evaluate, fit, load, predict
from selfpretrain.errors import InputError, RunError

if TYPE_CHECKING:
    from selfpretrain.estimators import TextClassifier, TextEmbedder, TextRegressor
    from selfpretrain.inference.model import Model

__all__ = [
    "InputError",
    "Model",
    "RunError",
    "TextClassifier",
    "TextEmbedder",
    "TextRegressor",
    "__version__",
    "evaluate",
    "fit",
    "load",
    "predict",
]
__version__ = "0.1.0"

# Users' pickles from earlier releases name selfpretrain.prediction.model.Model. This makes that `selfpretrain.Model`.
sys.modules["selfpretrain.prediction"] = sys.modules["selfpretrain.prediction.model"] = sys.modules[__name__]


def __getattr__(name: str) -> Any:
    """Import `Model` and the estimators on demand, as torch and scikit-learn would slow every command."""
    if name not in __all__:
        raise AttributeError(f"module 'selfpretrain' has no attribute {name!r}")
    module = "selfpretrain.inference.model" if name == "Model" else "selfpretrain.estimators"
    return getattr(importlib.import_module(module), name)
