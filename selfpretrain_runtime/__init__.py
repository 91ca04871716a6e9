"""All that turns texts into predictions. It needs no torch: a network is a function that it is handed.

`system.py` is the place to start reading. Nothing here imports `selfpretrain`.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selfpretrain_runtime.serving.predictor import Predictor

# onnxruntime reads this when it is imported, and would otherwise report to its makers. `selfpretrain` gets it here too.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def load(folder: "str | os.PathLike[str]", threads: int | None = None) -> "Predictor":
    """Open what `selfpretrain export` wrote. A network runs on `threads` cores, by default on all up to eight."""
    from selfpretrain_runtime.serving.exported import open_export
    from selfpretrain_runtime.serving.predictor import Predictor

    return Predictor(open_export(Path(folder), threads))
