"""Pretrain a text encoder on your own data. These names are the whole public Python interface."""

from selfpretrain.api import fit, predict
from selfpretrain.errors import InputError, RunError

__all__ = ["InputError", "RunError", "__version__", "fit", "predict"]
__version__ = "0.1.0"
