"""Turns texts into predictions, without torch. `selfpretrain` predicts with this code, and an export has a copy.

A transformer is handed in as a function, which torch or ONNX Runtime computes. Start reading at `system.py`. Nothing
here imports `selfpretrain`.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selfpretrain_runtime.serving.predictor import Predictor

# Switch onnxruntime's telemetry off before it is imported. This covers `selfpretrain` too, which imports this package.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def load(folder: "str | os.PathLike[str]", threads: int | None = None) -> "Predictor":
    """Load a folder that `selfpretrain export` wrote. A network uses `threads` cores, by default all up to eight."""
    from selfpretrain_runtime.serving.exported import open_export
    from selfpretrain_runtime.serving.predictor import Predictor

    return Predictor(open_export(Path(folder), threads))
