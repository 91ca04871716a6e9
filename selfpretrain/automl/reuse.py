"""`fit --pretrained`: take over an earlier pretraining, so that only the work on the labels is done again."""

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
from selfpretrain.data.splits import SIDES
from selfpretrain.data.task import TaskData, hashes_of, read_sides
from selfpretrain.errors import InputError
from selfpretrain.outputs import Outputs, atomic_directory
from selfpretrain.storage import cached
from selfpretrain.training.runs.folder import is_shared

KEY = "finetune.pretrained"


def settings_of(source: Path, flags: dict[str, Any], from_recipe: bool) -> dict[str, Any]:
    """The arm with random weights must have the same architecture and vocabulary, or the verdict means nothing."""
    earlier = load_recipe(str(source / "recipe.yaml"), {}, "pretrain", check_trainer=False)
    settings = {f"encoder.{key}": value for key, value in dataclasses.asdict(earlier.encoder).items()}
    settings |= {"encoder.tokenizer_name": str(source), "encoder.vocabulary": None, "encoder.replace_tokenizer": False}
    if not from_recipe and (model := model_part_of(Setting(source, KEY))):
        settings["model"] = model
    for key, value in flags.items():
        is_fixed = key.startswith("pretrain.") or key.startswith("encoder.") or key == "model" and key in settings
        if is_fixed and key not in PRETRAINING_ON_THE_MACHINE and str(value) != str(settings.get(key)):
            raise InputError(f"--{key}: with --pretrained, the encoder and its pretraining are those of {source}.")
    return settings


def fit_around(source: Path) -> Recipe | None:
    """The recipe of the fit that `source` is in."""
    if not (source.parent / "plan.json").is_file():
        return None
    return load_recipe(str(source.parent / "recipe.yaml"), {}, "finetune", check_trainer=False)


def take_over(source: Path, folder: Path) -> None:
    """The copy keeps the new folder whole, when the old one is deleted."""
    if (folder / "pretrain").is_dir():
        return
    with atomic_directory(folder / "pretrain") as partial:
        for file in source.iterdir():
            if is_shared(file.name):
                shutil.copyfile(file, partial / file.name)
        if (hashes := seen_texts.seen_by(source)) is not None:
            np.save(partial / seen_texts.FILE, hashes)


def earlier_sides(source: Path) -> str | None:
    """A file with the sides of the fit that `source` is in, or else with the text that it was pretrained on."""
    if (source.parent / SIDES).is_file() and source.name == "pretrain":
        return str(source.parent / SIDES)
    if (hashes := seen_texts.seen_by(source)) is None:
        return None

    def save(folder: Path) -> None:
        np.savez(folder / SIDES, train=hashes, validation=hashes[:0], test=hashes[:0])

    return str(cached("sides", hashlib.sha256(hashes.tobytes()).hexdigest(), save) / SIDES)


def save_sides(folder: Path, task: TaskData, options: Data) -> Path:
    """Those of this fit, and the earlier ones of the rows that it does not have."""
    ours = {role: hashes_of([task.splits[role]]) for role in ("validation", "test")}
    held_out = np.concatenate([task.splits[role].marks["repeat"] for role in ours])
    ours["train"] = hashes_of(task.corpus)
    sides = {role: np.union1d(ours[role], read_sides(options).get(role, ours[role])) for role in ours}
    sides["train"] = np.setdiff1d(sides["train"], held_out)
    with Outputs("fit", overwrite=True).file(folder / SIDES) as partial, partial.open("wb") as file:
        np.savez(file, **sides)  # type: ignore[arg-type]
    return folder / SIDES


def account_of(name: str, folder: Path, task: TaskData) -> tuple[dict[str, Any], str]:
    """The summary's `pretrained`, and a note."""
    hashes = seen_texts.seen_by(folder / "pretrain")
    facts = {f"{role}_rows_seen": seen_texts.count_seen(task.splits[role], hashes) for role in ("test", "validation")}
    count = facts["test_rows_seen"]
    if count is None:
        finding = "It has no record of its text, so whether it saw test rows is not known."
    else:
        finding = f"It saw the text of {count:,} of the {len(task.splits['test']):,} test rows."
    return {"from": name, **facts}, f"The pretraining is that of {name}. {finding}"


def on_unlabelled_text(summary: dict[str, Any], student_rows: int) -> str:
    """With no pretraining, only a student can learn from it."""
    systems = [summary["model"]["run"], *(member["name"] for member in summary["best"]["members"])]
    if student_rows > summary["rows"]["train"] and any(name.endswith("student") for name in systems):
        return "The unlabelled text was not pretrained on, as --pretrained skips that. Only the student learnt from it."
    return (
        "The unlabelled text was not used: --pretrained skips pretraining, and no student that learnt from it was "
        "kept. To pretrain on it, leave --pretrained out."
    )
