"""Read the data of a fit, refuse what `fit` cannot do, and make the one split that every member uses."""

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
from selfpretrain.training.runs.objectives import objective_choice, possible_objectives
from selfpretrain.training.runs.script_data import settings_from_labels
from selfpretrain.training.runs.starting_point import pretraining_start

log = logging.getLogger(__name__)

FEWEST_ROWS = 30  # with a label
TEST_SHARE, MOST_TEST_ROWS = 0.2, 10_000  # held out if there is no test file


def check_recipe(recipe: Recipe) -> None:
    """Refuse settings that make sense for a script, but not for `fit`."""
    if recipe.data.tasks or recipe.data.kind == "text":
        raise InputError("fit takes one labelled task. Use `selfpretrain multitask` or a pretraining script instead.")
    if any(stage.trainer_settings.push_to_hub for stage in (recipe.pretrain, recipe.finetune)):
        raise InputError("push_to_hub: fit makes several models. Afterwards, upload the best with `selfpretrain push`.")
    if recipe.finetune.model_name_or_path or recipe.finetune.init != "pretrained":
        raise InputError(
            "fit chooses the weights that each of its models starts from. "
            "To build on a checkpoint, pass --published. To compare with one, pass --against."
        )
    if recipe.finetune.hurry:
        raise InputError("hurry is for the finetuning scripts. fit decides from its --budget whether to hurry.")
    if recipe.fit.own_networks is False and (recipe.finetune.pretrained or not recipe.fit.published_encoder):
        raise InputError("own_networks: false is for a fit with --published, and without --pretrained.")
    if outside_weights(start := pretraining_start(recipe)):
        raise InputError(
            f"fit pretrains from random weights, and {start} holds outside ones. "
            "To build on it, pass --published. To compare with it, pass --against."
        )
    if not (recipe.data.train_file or recipe.data.dataset_name):
        raise InputError("usage: selfpretrain fit FILE|RECIPE [--budget 10m]")


def settle_data(names: list[str], flags: dict[str, Any]) -> tuple[Recipe, TaskData]:
    """Read the data, choose the settings that follow from it, and return the recipe and the split data.

    The chosen settings are added to `flags`.
    """
    recipe = requested_recipe(names, flags)
    check_recipe(recipe)
    task = load_task(recipe.data, labels="required")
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
        log.info("Many rows are pieces of longer rows. Each is kept in the same split as the row that it is from.")
        flags["data.group_pieces"] = True
    flags["data.kind"] = task.kind
    flags |= settings_from_labels(recipe, task)
    if not (recipe.finetune.pretrained or recipe.fit.published_encoder):
        log.info(objective_choice(recipe))
    flags["pretrain.objective"] = possible_objectives(recipe)[0]
    return split_data(names, flags)


def split_data(names: list[str], flags: dict[str, Any]) -> tuple[Recipe, TaskData]:
    """Load the data with these flags, and check that it has a train, a validation and a test split."""
    recipe = requested_recipe(names, flags)
    task = load_task(recipe.data, labels="required", quiet=True)
    if missing := [split for split in ("validation", "test") if split not in task.splits]:
        texts = "texts that --pretrained has not seen" if recipe.data.sides_file else "distinct texts or groups"
        raise InputError(
            f"{task.reports[0].source}: too few {texts} to hold out a {missing[0]} split. Pass --{missing[0]}_file."
        )
    if not len(task.corpus[0]):
        raise InputError(
            f"{task.reports[0].source}: none of its training rows has a text. Name the column with --text."
        )
    check_labels_differ(task, recipe)
    return recipe, task


def leak_guard_flags(recipe: Recipe, pretrained: Path | None) -> dict[str, Any]:
    """Return the flags that keep trained and pretrained rows out of the scores.

    A published data set keeps its official splits, even where they overlap.
    """
    flags: dict[str, Any] = {}
    if pretrained:
        flags["data.sides_file"] = reuse.earlier_sides_file(pretrained)
    is_published = recipe.data.dataset_name or "task" in recipe.parts  # a Hub data set, or a task that a recipe names
    if recipe.data.unseen_only is None and not is_published:
        flags["data.unseen_only"] = True
    return flags


def check_labels_differ(task: TaskData, recipe: Recipe) -> None:
    """Refuse training rows that all have the same label."""
    train = task.finetuning_rows("train", recipe)
    is_plain_text = not KINDS[task.kind].columns  # or pairs: the kinds whose columns need no finder of their own
    if is_plain_text and all(label == train.labels[0] for label in train.labels):
        what = "one class only" if task.kind == "classification" else "the same label"
        raise InputError(f"{train.source}: all its training rows have {what}, so there is nothing to tell apart.")
