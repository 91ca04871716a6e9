"""Expand a study's grids into its cells, and the jobs that fill them.

A `point` is the settings that one cell's labels stand for. A `set` is a data set, and `corpus` the set to pretrain on.
"""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import get_args

from selfpretrain.config.layers import find_file
from selfpretrain.config.merge import Recipe
from selfpretrain.config.scripts import Kind
from selfpretrain.data.task import load_task
from selfpretrain.errors import InputError, suggestion
from selfpretrain.studies.definition import Settings, Study, overlay
from selfpretrain.studies.jobs import Job, Jobs, recipe_of
from selfpretrain.tasks import KINDS
from selfpretrain.training.runs.objectives import check_objective, objective_choice, possible_objectives

# The keys that make sense for one data set only.
ONE_SET_ONLY = ("data.train_file", "data.validation_file", "data.test_file", "data.dataset_name")
# The data keys that still matter when pretraining uses none of the task's text.
KEPT_WITHOUT_TASK = ("data.outside_file", "data.outside_size", "data.split_seed")


@dataclass
class Trial:
    """One finetuning run of a cell. The field names are stored in study.json."""

    rate: float | None  # the learning rate; None if the script chooses one to suit the checkpoint
    seed: int
    link: str  # the path of the link to the run's folder
    epochs: float | None = None  # None unless the study searches `epoch_counts`
    searches: bool = True  # if not, it is run only if the trials that do search find its hyperparameters best

    @property
    def hyperparameters(self) -> tuple[float | None, float | None]:
        return self.rate, self.epochs


@dataclass
class Cell:
    """One combination of a grid's labels, with a trial for each seed and hyperparameters. study.json stores it."""

    labels: dict[str, str]  # by axis
    choose_by: str | None  # the validation metric that picks the learning rate, if not the task's metric
    metrics: dict[str, str | None]  # a multitask run's tasks, each with its metric if one was asked for; else empty
    has_extra_test: bool
    trials: list[Trial] = field(default_factory=list)


def task_settings(study: Study, name: str | None) -> Settings:
    """Return the settings of one data set: its file in recipes/tasks, what the study says under `tasks`, or both."""
    if name is None:  # a multitask recipe, which takes these as flags of its own
        flags: Settings = {}
        for (scope, task), settings in study.scoped.items():
            if scope == "tasks":
                flags |= {f"tasks.{task}.{key.removeprefix('data.')}": value for key, value in settings.items()}
        return flags
    settings = study.scoped.get(("tasks", name), {})
    is_users_own = settings and not is_task(name)  # it has no file, so the study's settings are all there is
    return ({"data.name": name} if is_users_own else {"task": name}) | settings


def for_kind(settings: Settings, kind: str | None) -> Settings:
    """Apply the settings that stand under this kind of task, and drop those that stand under any other."""
    general = {key: value for key, value in settings.items() if key.partition(".")[0] not in get_args(Kind)}
    own = {key.partition(".")[2]: value for key, value in settings.items() if key.partition(".")[0] == kind}
    return overlay(general, own)


def settings_of(study: Study, point: Settings, task: str | None, kind: str | None = None) -> Settings:
    """Return all the settings of a cell's jobs on one task.

    What an axis sets outranks the flags, because it is the experiment. The one exception is `--model`.
    """
    ignored = {"task", "model"} if "model" in study.settings else {"task"}
    point = {key: value for key, value in point.items() if key not in ignored}
    general = {key: value for key, value in study.settings.items() if key != "task"}
    arm = study.scoped.get(("arms", (general | point).get("arm", "self")), {})
    settings = overlay(*(for_kind(layer, kind) for layer in (general, task_settings(study, task), arm, point)))
    if task is None and "recipe" in settings:  # a multitask recipe would refuse settings for a task that it lacks
        listed = {entry.name for entry in recipe_of({"recipe": settings["recipe"]}).data.tasks or []}
        settings = {k: v for k, v in settings.items() if not k.startswith("tasks.") or k.split(".")[1] in listed}
    if "data.outside_file" in settings and not recipe_of(settings).data.outside_size:
        del settings["data.outside_file"]  # it is for the arms that pretrain on outside text
    return settings


def pretraining_job(jobs: Jobs, study: Study, point: Settings, task: str | None, kind: str | None) -> Job:
    """Add and return the pretraining job that a cell's finetuning starts from. `kind` is that of the cell's task."""
    corpus = point.get("corpus", study.settings.get("corpus", task))
    task, kind = corpus, kind if corpus == task else None
    settings = settings_of(study, point, task, kind)
    settings |= {
        key.replace("corpus", "data", 1): value for key, value in settings.items() if key.startswith("corpus.")
    }
    recipe = recipe_of(settings)
    if recipe.data.outside_size == "all":  # it uses none of the task's text, so one run serves every task
        task = None
        dropped = {key for key in settings if key == "task" or key.startswith("data.")} - set(KEPT_WITHOUT_TASK)
        settings = {key: value for key, value in settings.items() if key not in dropped}
        recipe = recipe_of(settings)
    if task:
        recipe.suit(kind or recipe.data.kind)
    choice = objective_choice(recipe)
    script = f"pretrain_{possible_objectives(recipe)[0]}"
    check_objective(script, recipe)
    name_words = [task or recipe.data.name or "", recipe.parts.get("arm", "self")]
    job = jobs.add(script, settings, recipe, after=None, about=name_words)
    job.objective_choice = choice
    return job


def finetuning_script(recipe: Recipe, name: str) -> tuple[str, str | None]:
    """Return the script that finetunes on a recipe's data, and its kind of task. Refuse data that cannot be scored."""
    for data in recipe.data.tasks or [recipe.data]:
        if not (data.dataset_name or data.test_file or data.test_size):
            raise InputError(f"{name} has no test split. Pass --tasks.{data.name or name}.test_file, or test_size.")
    if recipe.data.tasks:
        return "multitask", None
    kind = recipe.data.kind or load_task(recipe.data, labels="required", quiet=True).kind
    if not (script := KINDS[kind].script):
        raise InputError(f"{name} has no labels to finetune on.")
    return script, kind


def released_settings(study: Study, point: Settings) -> Settings:
    """Return the settings that pick the model that the paper's authors released for a cell's corpus.

    Those models were pretrained on a whole data set in the standard way, so a study that varies pretraining is refused.
    """
    for key in point:
        if key.startswith(("corpus.", "encoder.", "pretrain.")) and key != "pretrain.objective":
            raise InputError(f"arm: {study.name} varies {key}, and no model was released for that.")
    if not (corpus := point.get("corpus", study.settings.get("corpus"))):
        return {}
    if not (name := recipe_of(for_kind(task_settings(study, corpus), None)).data.released_name):
        raise InputError(f"arm: no model was released for {corpus}.")
    return {"data.released_name": name}


def add_cell(jobs: Jobs, study: Study, labels: dict[str, str], point: Settings) -> Cell:
    """Add the jobs of one cell, and return the cell."""
    task = point.get("task", study.settings.get("task"))
    recipe = recipe_of(settings_of(study, point, task))
    name = task or recipe.data.name or "data"
    script, kind = finetuning_script(recipe, name)
    settings = settings_of(study, point, task, kind)
    recipe = recipe_of(settings)
    if recipe.finetune.init == "released" and not recipe.finetune.model_name_or_path:
        settings |= released_settings(study, point)
        recipe = recipe_of(settings)
    stage, data = recipe.finetune, recipe.data
    recipe.suit(kind)  # as the script will, so that a job's name and learning rate follow from what it really does
    learning_rates = stage.learning_rates or [stage.trainer_settings.learning_rate]
    for key in ("learning_rates", "epoch_counts"):
        if len(getattr(stage, key) or []) > 1 and data.validation_size == 0 and not data.validation_file:
            raise InputError(f"{key}: {name} has no validation split to pick one on. Pass --validation_size.")
    if stage.epoch_counts and stage.trainer_settings.max_steps > 0:
        raise InputError("epoch_counts: finetune.max_steps would overrule them. Set only one of the two.")
    first_seed = stage.trainer_settings.seed
    seeds = study.seeds if len(study.seeds) > 1 else range(first_seed, first_seed + study.seeds[0])  # one is a count
    pretraining_by_seed: dict[int, Job] = {}
    if stage.init == "pretrained" and not stage.model_name_or_path and study.pretraining_seeds:
        pretraining_by_seed = {
            seed: pretraining_job(jobs, study, point | {"pretrain.seed": seed}, task, kind) for seed in seeds
        }
    elif stage.init == "pretrained" and not stage.model_name_or_path:
        pretraining_by_seed = dict.fromkeys(seeds, pretraining_job(jobs, study, point, task, kind))

    cell = Cell(
        labels,
        choose_by=stage.trainer_settings.metric_for_best_model.removeprefix("eval_") or None,
        metrics={str(entry.name): entry.metric for entry in data.tasks or []},
        has_extra_test=bool(data.extra_test_file or (data.extra_test_split and data.dataset_name)),
    )
    settings.pop("finetune.learning_rates", None)
    settings.pop("finetune.epoch_counts", None)
    # If the recipe names neither a learning rate nor a `model`, the script suits the rate to the checkpoint.
    has_learning_rate = stage.learning_rates or "finetune.learning_rate" in (recipe.chosen or ())
    script_chooses = recipe.follows_checkpoint and not has_learning_rate
    epoch_counts: Sequence[float | None] = stage.epoch_counts or [None]
    for learning_rate, epochs, seed in dict.fromkeys(itertools.product(learning_rates, epoch_counts, seeds)):
        trial_recipe = copy.deepcopy(recipe)
        trial_recipe.finetune.trainer |= {"learning_rate": learning_rate, "seed": seed}
        trial_settings = dict(settings)
        if epochs:
            trial_recipe.finetune.trainer["num_train_epochs"] = trial_settings["finetune.num_train_epochs"] = epochs
        if pretraining := pretraining_by_seed.get(seed):
            trial_settings["finetune.model_name_or_path"] = str(pretraining.link)
        trial_settings |= {"finetune.learning_rate": learning_rate, "finetune.seed": seed}
        if script_chooses:
            del trial_settings["finetune.learning_rate"]
        job = jobs.add(script, trial_settings, trial_recipe, pretraining, [name, recipe.parts.get("arm", "self")])
        searches = seed in seeds[: study.search_seeds]
        cell.trials.append(Trial(None if script_chooses else learning_rate, seed, str(job.link), epochs, searches))
    return cell


def check_sets(study: Study, points: list[Settings]) -> None:
    """Refuse a file that would go to every data set, and a misspelt name under `tasks` or `arms`."""
    sets = {point[key] for point in points for key in ("task", "corpus") if key in point}
    shared = [key.removeprefix("data.") for key in ONE_SET_ONLY if key in study.settings]
    if len(sets) > 1 and shared:
        raise InputError(f"{shared[0]} would go to every set. Name one, as in --tasks.{min(sets)}.{shared[0]}.")
    for scope, name in study.scoped:
        if scope == "arms":
            find_file(name, "arms")
        elif sets and name not in sets and get_close_matches(name, sets, cutoff=0.75) and not is_task(name):
            raise InputError(f"tasks.{name}: the study has no such set.{suggestion(name, sets)}")


def is_task(name: str) -> bool:
    """Return whether a name is one of recipes/tasks."""
    try:
        return bool(find_file(name, "tasks"))
    except InputError:
        return False


def expand_study(study: Study, scripts: str | None = None) -> tuple[list[Cell], list[Job]]:
    """Return a study's cells and jobs.

    Every recipe is loaded and checked here, before any job starts. Data is read only where its kind is not given.
    """
    cell_labels, points = [], []
    for grid in study.grids:
        for combination in itertools.product(*grid.values()):
            labels = dict(zip(grid, combination, strict=True))
            cell_labels.append(labels)
            points.append(overlay(*(grid[axis][label] for axis, label in labels.items())))
    if not points:
        raise InputError(f"{study.name}: the flags leave no cell to run.")
    check_sets(study, points)
    jobs = Jobs(scripts)
    cells = [add_cell(jobs, study, labels, point) for labels, point in zip(cell_labels, points, strict=True)]
    return cells, list(jobs.by_key.values())
