"""Find the checkpoint that a run starts from: a published model, or the pretraining run of the same recipe."""

import copy
import shlex
from pathlib import Path
from typing import Any

from selfpretrain.config.merge import Recipe
from selfpretrain.config.scripts import Objective
from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError
from selfpretrain.models.checkpoint_origin import exported, find_pretrained
from selfpretrain.records import IDENTITY, RESULT, read_stored
from selfpretrain.tasks import KINDS
from selfpretrain.training.runs.extension import settle_extension
from selfpretrain.training.runs.folder import differences
from selfpretrain.training.runs.identity import identity_of, run_folder, with_commits
from selfpretrain.training.runs.objectives import possible_objectives

MOST_DIFFERENCES, MOST_HINTS = 6, 5  # the keys in which a similar run may differ, and the runs that are named


def published(recipe: Recipe) -> str:
    """Return the off-the-shelf model of the recipe's architecture."""
    if not recipe.encoder.published:
        raise InputError(
            f"encoder.published is not set for the model {recipe.parts.get('model')}, so it has no off-the-shelf "
            "weights. Pass --model_name_or_path."
        )
    return recipe.encoder.published


def pretraining_start(recipe: Recipe) -> str | None:
    """Return the checkpoint that pretraining starts from, or None for random weights."""
    return recipe.pretrain.model_name_or_path or (published(recipe) if recipe.pretrain.init == "published" else None)


def similar_run_hints(identities: list[dict[str, Any]]) -> list[str]:
    """Return hints that name finished runs on the same text with other settings, and the flags that select them."""
    hints = []
    for result in sorted(Path("runs", "pretrain").glob(f"*/{RESULT}")):
        stored_identity = (read_stored(result.with_name(IDENTITY)) or {}).get("identity", {})
        changed = min((differences(identity, stored_identity) for identity in identities), key=len)
        if len(changed) <= MOST_DIFFERENCES and all(key.startswith(("pretrain.", "encoder.")) for key in changed):
            words = []
            for key in changed:
                value = stored_identity.get(key, "null")
                words += [f"--{key}", *map(str, value if isinstance(value, list) else [value])]
            flags = shlex.join(words)
            hints.append(f"To use {result.parent}, add: {flags}" if flags else f"Found {result.parent}")
    return hints[:MOST_HINTS]


def as_pretrained_by(objective: Objective, recipe: Recipe) -> Recipe:
    """Return a copy of the recipe with the settings that this objective's script would give it."""
    settled = copy.deepcopy(recipe)
    settled.pretrain.objective = objective
    if start := pretraining_start(settled):
        from selfpretrain.models.suited_settings import suit_pretraining

        suit_pretraining(settled, start)
    return settled


def find_pretraining(recipe: Recipe, task: TaskData) -> str:
    """Return the finished pretraining run of this same recipe. If the recipe names no objective, either will do."""
    start, objectives = pretraining_start(recipe), possible_objectives(recipe)
    if not (recipe.encoder.model_type or recipe.pretrain.objective):  # the checkpoint may be an ELECTRA
        objectives.append("electra")
    identities, found = [], {}
    for objective in objectives:
        settled = as_pretrained_by(objective, recipe)
        identities.append(identity := with_commits(settled, "pretrain", identity_of(settled, "pretrain", task, start)))
        settle_extension(settled, identity)
        folder = run_folder(settled, "pretrain", identity, start)
        if (folder / RESULT).is_file() and (read_stored(folder / IDENTITY) or {}).get("identity") == identity:
            found[str(folder)] = settled.pretrain
    if len(found) > 1:
        raise InputError(f"Both {' and '.join(found)} fit this recipe. Pass --pretrain.objective electra or mlm.")
    if not found:
        command = recipe.command(f"pretrain_{objectives[0]}", "pretrain")
        if KINDS[task.kind].columns and not recipe.data.kind:  # run_qa.py implies its kind, and pretraining does not
            command += f" --kind {task.kind}"
        advice = [*similar_run_hints(identities), "To finetune any other checkpoint, pass --model_name_or_path."]
        raise InputError(
            "\n".join([f"This recipe has no finished pretraining run. Make it with:\n  {command}", *advice])
        )
    [(name, settings)] = found.items()
    if start or settings.extended_at:  # so that the stored recipe finds it again
        recipe.pretrain = settings
    return name


def starting_point(recipe: Recipe, stage: str, task: TaskData) -> str | None:
    """Return the checkpoint that a stage starts from, or None for random weights."""
    if stage == "pretrain":
        return pretraining_start(recipe)
    if recipe.finetune.model_name_or_path:
        return exported(recipe.finetune.model_name_or_path)
    if recipe.finetune.init == "random":
        return None
    if recipe.finetune.pretrained:
        return str(find_pretrained(recipe.finetune.pretrained))
    if recipe.finetune.init == "released":
        if not (recipe.encoder.released_prefix and recipe.data.released_name):
            raise InputError(
                "arm: released needs one of the paper's models and tasks, or --released_name. "
                "`selfpretrain models` lists them."
            )
        return recipe.encoder.released_prefix + recipe.data.released_name
    return published(recipe) if recipe.finetune.init == "published" else find_pretraining(recipe, task)
