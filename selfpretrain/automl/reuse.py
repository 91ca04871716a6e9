"""`fit --pretrained`: take over an earlier pretraining, so that only the work on the labels is done again.

Throughout, `source` is the folder of that pretraining run. A *sides file* holds the hashes of the texts in each split.
With it, a row stays in the split that it had, and so no test row was ever pretrained on.
"""

import dataclasses
import hashlib
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.automl.state import PRETRAINING_ON_THE_MACHINE
from selfpretrain.config.layers import Setting
from selfpretrain.config.merge import Recipe, load_recipe, model_part_of
from selfpretrain.config.schema import Data
from selfpretrain.data import seen_texts
from selfpretrain.data.splits import hashes_of
from selfpretrain.data.splitting import SIDES, read_sides
from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError
from selfpretrain.outputs import Outputs, atomic_directory
from selfpretrain.storage import cached
from selfpretrain.training.runs.folder import is_shared


def encoder_settings(source: Path, flags: dict[str, Any], from_recipe: bool) -> dict[str, Any]:
    """Return the flags that give this fit the encoder and vocabulary of `source`. Refuse flags that contradict them.

    The arm with random weights must have the same architecture and vocabulary, or the verdict means nothing.
    """
    earlier = load_recipe(str(source / "recipe.yaml"), {}, "pretrain", check_trainer=False)
    settings = {f"encoder.{key}": value for key, value in dataclasses.asdict(earlier.encoder).items()}
    settings |= {"encoder.tokenizer_name": str(source), "encoder.vocabulary": None, "encoder.replace_tokenizer": False}
    if not from_recipe and (model := model_part_of(Setting(source, "finetune.pretrained"))):
        settings["model"] = model
    for key, value in flags.items():
        is_fixed = key.startswith(("pretrain.", "encoder.")) or (key == "model" and key in settings)
        if is_fixed and key not in PRETRAINING_ON_THE_MACHINE and str(value) != str(settings.get(key)):
            raise InputError(f"--{key}: with --pretrained, the encoder and its pretraining are those of {source}.")
    return settings


def recipe_of_enclosing_fit(source: Path) -> Recipe | None:
    """Return the recipe of the fit that `source` is part of, or None if it is a run by itself."""
    if not (source.parent / "plan.json").is_file():
        return None
    return load_recipe(str(source.parent / "recipe.yaml"), {}, "finetune", check_trainer=False)


def copy_pretraining(source: Path, folder: Path) -> None:
    """Copy the pretraining into the new fit's folder, so that this stays whole when the old one is deleted."""
    if (folder / "pretrain").is_dir():
        return
    with atomic_directory(folder / "pretrain") as partial:
        for file in source.iterdir():
            if is_shared(file.name):
                shutil.copyfile(file, partial / file.name)
        if (hashes := seen_texts.seen_by(source)) is not None:
            np.save(partial / seen_texts.FILE, hashes)


def earlier_sides_file(source: Path) -> str | None:
    """Return the sides file of the fit that `source` is part of.

    For a run by itself, make one in which all its text is training text. Return None if it has no record of its text.
    """
    if (source.parent / SIDES).is_file() and source.name == "pretrain":
        return str(source.parent / SIDES)
    if (hashes := seen_texts.seen_by(source)) is None:
        return None

    def save(folder: Path) -> None:
        np.savez(folder / SIDES, train=hashes, validation=hashes[:0], test=hashes[:0])

    return str(cached("sides", hashlib.sha256(hashes.tobytes()).hexdigest(), save) / SIDES)


def save_sides(folder: Path, task: TaskData, options: Data) -> Path:
    """Write this fit's sides file, and return its path. It keeps the earlier fit's rows that this one lacks, too."""
    sides = {split: hashes_of([task.splits[split]]) for split in ("validation", "test")}
    held_out = np.concatenate([task.splits[split].marks["repeat"] for split in sides])  # the hashes of their texts
    sides["train"] = hashes_of(task.corpus)
    earlier = read_sides(options)
    sides = {split: np.union1d(hashes, earlier.get(split, hashes)) for split, hashes in sides.items()}
    sides["train"] = np.setdiff1d(sides["train"], held_out)
    with Outputs("fit", overwrite=True).file(folder / SIDES) as partial, partial.open("wb") as file:
        np.savez(file, **sides)  # type: ignore[arg-type]
    return folder / SIDES


def describe_pretraining(name: str, folder: Path, task: TaskData) -> tuple[dict[str, Any], str]:
    """Return the summary's `pretrained` entry, and a note on how many test rows the reused pretraining saw."""
    hashes = seen_texts.seen_by(folder / "pretrain")
    seen = {f"{split}_rows_seen": seen_texts.count_seen(task.splits[split], hashes) for split in ("test", "validation")}
    count = seen["test_rows_seen"]
    if count is None:
        finding = "It has no record of its text, so whether it saw test rows is not known."
    else:
        finding = f"It saw the text of {count:,} of the {len(task.splits['test']):,} test rows."
    return {"from": name, **seen}, f"The pretraining is that of {name}. {finding}"


def unlabelled_text_finding(summary: dict[str, Any], student_rows: int) -> str:
    """Return a sentence on whether `--unlabeled` text was used. With no pretraining, only a student can use it."""
    kept = [summary["model"]["run"], *(member["name"] for member in summary["best"]["members"])]
    if student_rows > summary["rows"]["train"] and any(name.endswith("student") for name in kept):
        return "The unlabelled text was not pretrained on, as --pretrained skips that. Only the student learnt from it."
    return (
        "The unlabelled text was not used: --pretrained skips pretraining, and no student that learnt from it was "
        "kept. To pretrain on it, leave --pretrained out."
    )
