"""Read the JSON records that runs and fits leave in their folders, and check that a copied folder is whole."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from safetensors import SafetensorError, safe_open

from selfpretrain.errors import InputError
from selfpretrain.storage import read_json

FORMAT = 1

IDENTITY, RESULT = "run.json", "result.json"

NETWORK_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")

WarningCode = Literal[
    "constant_output",
    "near_chance",
    "collapse",
    "plateau",
    "cut_texts",
    "new_head",
    "not_scored",
    "unseen_gpu",
    "unread_key",
    "other",
]


def read_stored(path: Path) -> dict[str, Any] | None:
    if not path.is_file():
        return None
    try:
        stored = read_json(path)
        newer = stored["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or was not written by selfpretrain.") from None
    if newer:
        raise InputError(f"{path} has format {stored['format']}; upgrade selfpretrain to read it.")
    return dict(stored)


def has_warning(result: dict[str, Any], code: WarningCode) -> bool:
    """The first release stored no codes. Of its warnings, only this one is ever asked about."""
    early = ["constant_output" for message in result["warnings"] if "row the same answer" in message]
    return code in result.get("warning_codes", early)


def check_whole(folder: Path, needed: Sequence[str]) -> None:
    """A library would blame another file for one that is missing or cut short, or go on without it."""
    for path in (folder / name for name in needed):
        if not path.is_file():
            raise InputError(f"{path} is missing. Copy the whole folder.")
        try:
            if path.suffix == ".json":
                read_json(path)
            else:
                safe_open(path, "numpy")
        except (ValueError, SafetensorError):
            raise InputError(f"{path} is damaged or cut short. Copy it again.") from None
