"""Read the data that a script needs, and refuse data or settings that are for another script."""

import logging
from pathlib import Path
from typing import Any

from selfpretrain.config.merge import Recipe
from selfpretrain.config.scripts import TaskOrTasks, stage_of
from selfpretrain.data.corpus.substitution import use_outside_text
from selfpretrain.data.task import TaskData, labels_needed, load_task
from selfpretrain.errors import InputError
from selfpretrain.storage import read_json
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.kind import ANSWERS
from selfpretrain.tasks.qa import longest_answer

log = logging.getLogger(__name__)


def check_kind(script: str, kind: TaskOrTasks) -> None:
    """Refuse data that is for another script, and name that script."""
    if (right := KINDS[kind].script) != script:
        instead = f"run_{right}.py" if right else "a pretraining script, having no labels"
        raise InputError(f"The data's kind is {kind}, which is for {instead}, not run_{script}.py.")


def load_data(script: str, recipe: Recipe) -> TaskData:
    """Read the splits and the pretraining text that this script needs."""
    data, pretraining = recipe.data, stage_of(script) == "pretrain"
    if not pretraining:
        task = load_labelled(script, recipe)
    elif data.outside_size and not (data.dataset_name or data.train_file or data.unlabeled_file or data.tasks):
        task = TaskData("text", splits={}, corpus=[], found_classes=[], reports=[])  # there is only outside text
    else:
        task = load_task(data, labels_needed(recipe, "pretrain"))
    # Finetuning reads the outside text only to find its pretraining run.
    if (data.outside_file or data.outside_size) and (pretraining or not recipe.finetune.model_name_or_path):
        use_outside_text(task, data)
        task.ignores_task = pretraining and data.outside_size == "all"
    if pretraining and recipe.pretrain.trainer_settings.do_train is False:
        if not task.of_role("validation"):
            raise InputError("--do_eval needs a validation split. Pass --validation_file.")
        task.corpus = task.corpus or task.of_role("validation")  # for the counts of tokens
    if pretraining and not task.corpus:
        raise InputError("No text to pretrain on: give --train_file or --dataset_name.")
    return task


def settings_from_labels(recipe: Recipe, task: TaskData) -> dict[str, Any]:
    """Return by dotted key the defaults that the training labels overrule. A stored recipe has settled them."""
    settings: dict[str, Any] = {}
    if recipe.chosen is None or "train" not in task.splits:
        return settings
    if task.is_cased and recipe.encoder.lowercase and "encoder.lowercase" not in recipe.origins:
        log.info("Rows that differ only by case have other labels, so case is kept.")
        settings["encoder.lowercase"] = False
    if KINDS[task.kind].head == ANSWERS and "finetune.max_answer_length" not in recipe.chosen:
        longest = longest_answer(task.splits["train"].labels)
        settings["finetune.max_answer_length"] = max(longest, recipe.finetune.max_answer_length)
    return settings


def layout_of_checkpoint(recipe: Recipe) -> dict[str, Any]:
    """Return the columns that a checkpoint was trained on, if there is no training file to show where the text is."""
    file = Path(recipe.finetune.model_name_or_path or "", "config.json")
    if (
        recipe.data.train_file
        or recipe.data.dataset_name
        or not recipe.finetune.model_name_or_path
        or not file.is_file()
    ):
        return {}
    trained = read_json(file).get("selfpretrain", {})
    return trained if "text_columns" in trained else {}


def load_labelled(script: str, recipe: Recipe) -> TaskData:
    """Read a finetuning script's data, and check that the script and the recipe's keys suit its kind of task."""
    if recipe.data.tasks or recipe.data.kind:
        check_kind(script, "multitask" if recipe.data.tasks else recipe.data.kind or "text")
    elif script == "multitask":
        raise InputError("run_multitask.py needs a list under data.tasks; see recipes/multitask/default.yaml.")
    script_kinds: list[Any] = [name for name, kind in KINDS.items() if kind.script == script]
    layout = layout_of_checkpoint(recipe)
    task = load_task(recipe.data, "required", script_kinds[0] if len(script_kinds) == 1 else None, layout=layout)
    if task.kind == "text" and "train" not in task.splits and (name := recipe.finetune.model_name_or_path):
        # The files have no labels to show the kind, so the checkpoint decides it.
        from selfpretrain.models.config_facts import kind_of_classifier
        from selfpretrain.models.loading import load_config

        task = load_task(recipe.data, "required", kind_of_classifier(load_config(name)), quiet=True, layout=layout)
    check_kind(script, task.kind)
    for key in {key for kind in KINDS.values() for key in kind.keys} - set(KINDS[task.kind].keys):
        if getattr(recipe.finetune, key):
            kinds = [name for name, kind in KINDS.items() if key in kind.keys and kind.script]
            raise InputError(f"finetune.{key} is for {' and '.join(kinds)}, not {task.kind}.")
    for name, part in task.tasks.items():
        if KINDS[part.kind].script != "finetune":
            raise InputError(
                f"data.tasks: {name} is {part.kind}; tasks must be classification, multilabel, regression."
            )
    return task
