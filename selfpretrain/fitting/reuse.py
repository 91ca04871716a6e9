"""`fit --pretrained`: take over an earlier pretraining, so that only the work on the labels is done again."""

import dataclasses
import shutil
from pathlib import Path
from typing import Any

from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError
from selfpretrain.recipe.layers import Setting
from selfpretrain.recipe.merge import load_recipe, model_part_of
from selfpretrain.runs import seen
from selfpretrain.runs.folder import is_shared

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
        if is_fixed and str(value) != str(settings.get(key)):
            raise InputError(f"--{key}: with --pretrained, the encoder and its pretraining are those of {source}.")
    return settings


def take_over(source: Path, folder: Path) -> None:
    """The copy keeps the new folder whole, when the old one is deleted."""
    if (folder / "pretrain").is_dir():
        return
    partial = folder / ".pretrain.partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    for file in source.iterdir():
        if is_shared(file.name):
            shutil.copyfile(file, partial / file.name)
    if (hashes := seen.seen_by(source)) is not None:
        seen.save_hashes(partial, hashes)
    partial.rename(folder / "pretrain")


def account_of(name: str, folder: Path, task: TaskData) -> tuple[dict[str, Any], str]:
    """The summary's `pretrained`, and a note. The rows are split anew, so earlier training rows may be test rows."""
    hashes = seen.seen_by(folder / "pretrain")
    facts = {f"{role}_rows_seen": seen.count_seen(task.splits[role], hashes) for role in ("test", "validation")}
    count, rows = facts["test_rows_seen"], len(task.splits["test"])
    if count is None:
        finding = "It has no record of its text, so it may have seen test rows."
    else:
        finding = f"It saw the text of {count:,} of the {rows:,} test rows"
        finding += ", without their labels. That may flatter the scores." if count else "."
    return {"from": name, **facts}, f"The pretraining is that of {name}. {finding}"
