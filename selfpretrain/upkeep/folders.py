"""The folder that `evaluate` or `export` writes into."""

from pathlib import Path

from selfpretrain.errors import InputError

SIGNS_OF_A_MODEL = ("run.json", "plan.json", "blend.json", "*.safetensors", "pytorch_model*.bin")


def check_output_dir(name: str) -> None:
    """A model's own result.json, report.html and config.json must not be written over."""
    folder = Path(name)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--output_dir: {name} is a file. Name a folder.")
    if any(any(folder.glob(pattern)) for pattern in SIGNS_OF_A_MODEL):
        raise InputError(f"--output_dir: {name} holds a model or a run. Choose a new folder.")
