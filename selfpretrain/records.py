"""Read the JSON records that runs and fits leave in their folders, and check that a copied folder is whole."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from safetensors import SafetensorError, safe_open

from selfpretrain.errors import InputError
from selfpretrain.storage import read_json

FORMAT = 1  # the version of the records, which each stores under the key `format`

IDENTITY = "run.json"  # says which run a folder holds; written when the run starts
RESULT = "result.json"  # the scores and warnings; written when the run has finished

NETWORK_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")

WarningCode = Literal[
    "constant_output",  # a finetuned model gives every held-out row the same answer
    "near_chance",  # it scores little better than guessing
    "collapse",  # a pretraining loss is no better than that of a constant output
    "plateau",  # pretraining ended with a loss that a model which ignores context would match
    "cut_texts",  # some texts were truncated
    "new_head",  # a checkpoint's trained head, or one that pretraining needs, was replaced by a new one
    "not_scored",  # the test rows were predicted, but have no labels that fit the model
    "unseen_gpu",  # the machine has a GPU that torch cannot use
    "unread_key",  # the user set a recipe key that the script does not read
    "other",
]


def read_stored(path: Path) -> dict[str, Any] | None:
    """Return a JSON record, or None if there is no such file. Refuse one that is damaged or from a later release."""
    if not path.is_file():
        return None
    try:
        stored = read_json(path)
        is_too_new = stored["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or was not written by selfpretrain.") from None
    if is_too_new:
        raise InputError(f"{path} has format {stored['format']}; upgrade selfpretrain to read it.")
    return dict(stored)


def has_warning(result: dict[str, Any], code: WarningCode) -> bool:
    """Return whether a run's result.json has the warning with this code.

    Results of the first release have no codes. In those, `constant_output` is recognised by its message, and it is the
    only code that callers ask about.
    """
    if "warning_codes" in result:
        return code in result["warning_codes"]
    return code == "constant_output" and any("row the same answer" in message for message in result["warnings"])


def check_whole(folder: Path, needed: Sequence[str]) -> None:
    """Raise an InputError if one of the needed JSON or safetensors files is missing or damaged.

    transformers would give an unclear error, or would silently build a tokenizer with no vocabulary.
    """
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
