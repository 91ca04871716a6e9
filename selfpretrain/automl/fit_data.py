"""Read the data of a `fit`, refuse what it cannot do, and cut the one split that every member uses."""

import logging
from pathlib import Path
from typing import Any

from selfpretrain.automl import reuse
from selfpretrain.config.merge import Recipe
from selfpretrain.config.request import requested_recipe
from selfpretrain.data.pieces import has_many_pieces
from selfpretrain.data.task import TaskData, load_task
from selfpretrain.errors import InputError
from selfpretrain.models.checkpoint_origin import outside_weights
from selfpretrain.tasks import KINDS
from selfpretrain.training.runs.jobs import (
    objective_choice,
    possible_objectives,
    pretraining_start,
    settings_from_labels,
)

log = logging.getLogger(__name__)

FEWEST_ROWS, TEST_SHARE, MOST_TEST_ROWS = 30, 0.2, 10_000


def settle_data(names: list[str], flags: dict[str, Any]) -> tuple[Recipe, TaskData]:
    """What was decided is added to `flags`."""
    recipe = requested_recipe(names, flags)
    if recipe.data.tasks or recipe.data.kind == "text":
        raise InputError("fit takes one labelled task. Use `selfpretrain multitask` or a pretraining script instead.")
    if any(stage.asked.push_to_hub for stage in (recipe.pretrain, recipe.finetune)):
        raise InputError("push_to_hub: fit makes several models. Afterwards, upload the best with `selfpretrain push`.")
    if recipe.finetune.model_name_or_path or recipe.finetune.init != "pretrained":
        raise InputError("fit sets the arms itself. To build on a checkpoint, pass --published; to compare, --against.")
    if recipe.finetune.hurry:
        raise InputError("hurry is for the finetuning scripts. fit hurries by itself, as far as its --budget asks.")
    if recipe.fit.own_networks is False and (recipe.finetune.pretrained or not recipe.fit.published_encoder):
        raise InputError("own_networks: false is for a fit with --published, and without --pretrained.")
    if outside_weights(start := pretraining_start(recipe)):
        raise InputError(
            f"fit pretrains from random weights, and {start} holds outside ones. "
            "To build on it, pass --published. To compare with it, pass --against."
        )
    if not (recipe.data.train_file or recipe.data.dataset_name):
        raise InputError("usage: selfpretrain fit FILE|RECIPE [--budget 10m]")
    task = load_task(recipe.data, "required")
    rows = sum(len(split) for split in task.splits.values() if split.stored is task.splits["train"].stored)
    if rows < FEWEST_ROWS:
        raise InputError(f"{task.reports[0].source}: fit needs {FEWEST_ROWS} labelled rows or more, and it has {rows}.")
    if "test" in task.splits and not task.splits["test"].marks["labelled"].any():
        raise InputError(
            f"{task.splits['test'].source} has no labels to score. Leave it out, then use `selfpretrain predict`."
        )
    if "test" not in task.splits and recipe.data.test_size is None:
        flags["data.test_size"] = min(MOST_TEST_ROWS, round(TEST_SHARE * rows))
    if recipe.data.stratify is None and not recipe.file:
        flags["data.stratify"] = True
    if recipe.data.group_pieces is None and not recipe.file and has_many_pieces(task.splits["train"].stored):
        log.info("Many rows are pieces of longer ones. Each stays on the same side of the split as its whole.")
        flags["data.group_pieces"] = True
    flags["data.kind"] = task.kind
    flags |= settings_from_labels(recipe, task)
    if not (recipe.finetune.pretrained or recipe.fit.published_encoder):
        log.info(objective_choice(recipe))
    flags["pretrain.objective"] = possible_objectives(recipe)[0]
    return split_data(names, flags)


def split_data(names: list[str], flags: dict[str, Any]) -> tuple[Recipe, TaskData]:
    recipe = requested_recipe(names, flags)
    task = load_task(recipe.data, "required", quiet=True)
    if missing := [role for role in ("validation", "test") if role not in task.splits]:
        texts = "texts that --pretrained has not seen" if recipe.data.sides_file else "distinct texts or groups"
        raise InputError(
            f"{task.reports[0].source}: too few {texts} to hold out a {missing[0]} split. Pass --{missing[0]}_file."
        )
    check_labels_differ(task, recipe)
    return recipe, task


def unseen_flags(recipe: Recipe, source: Path | None) -> dict[str, Any]:
    """So that no row is scored which was trained or pretrained on. A published data set keeps its own splits."""
    flags: dict[str, Any] = {"data.sides_file": reuse.earlier_sides(source)} if source else {}
    is_published = recipe.data.dataset_name or "task" in recipe.parts
    return flags | ({"data.unseen_only": True} if recipe.data.unseen_only is None and not is_published else {})


def check_labels_differ(task: TaskData, recipe: Recipe) -> None:
    train = task.finetuning_rows("train", recipe)
    if not KINDS[task.kind].columns and all(label == train.labels[0] for label in train.labels):
        what = "one class only" if task.kind == "classification" else "the same label"
        raise InputError(f"{train.source}: all its training rows have {what}, so there is nothing to tell apart.")
