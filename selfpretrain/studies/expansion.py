"""From a study's grids to its cells, and the jobs that fill them."""

import copy
import itertools
from dataclasses import dataclass, field
from difflib import get_close_matches

from selfpretrain.config.layers import find_file
from selfpretrain.config.merge import Recipe
from selfpretrain.data.task import load_task
from selfpretrain.errors import InputError, suggestion
from selfpretrain.studies.definition import Settings, Study, overlay
from selfpretrain.studies.jobs import Job, Jobs, recipe_of
from selfpretrain.tasks import KINDS
from selfpretrain.training.runs.jobs import check_objective, objective_choice, possible_objectives

ONE_SET_ONLY = ("data.train_file", "data.validation_file", "data.test_file", "data.dataset_name")
KEPT_WITHOUT_TASK = ("data.outside_file", "data.outside_size", "data.split_seed")


@dataclass
class Trial:
    rate: float | None  # None where it is left to suit the checkpoint
    seed: int
    link: str


@dataclass
class Cell:
    labels: dict[str, str]  # by axis
    choose_by: str | None  # the validation figure that picks the learning rate, if not the task's metric
    metrics: dict[str, str | None]  # of a multitask run, by task
    has_extra_test: bool
    trials: list[Trial] = field(default_factory=list)


def task_settings(study: Study, name: str | None) -> Settings:
    """A set is a task part, or else is wholly described under `tasks`."""
    if name is None:  # a multitask recipe, which takes these as flags of its own
        scoped = {name: own for (scope, name), own in study.scoped.items() if scope == "tasks"}
        return {f"tasks.{name}.{key[5:]}": value for name, own in scoped.items() for key, value in own.items()}
    own = study.scoped.get(("tasks", name), {})
    return ({"data.name": name} if own and not is_task(name) else {"task": name}) | own


def settings_of(study: Study, point: Settings, task: str | None) -> Settings:
    """What an axis sets outranks the flags, as it is the experiment. Only the model can be swapped under it."""
    point = {
        key: value for key, value in point.items() if key != "task" and (key != "model" or key not in study.settings)
    }
    general = {key: value for key, value in study.settings.items() if key != "task"}
    arm = study.scoped.get(("arms", (general | point).get("arm", "self")), {})
    settings = overlay(general, task_settings(study, task), arm, point)
    if task is None and "recipe" in settings:
        listed = {entry.name for entry in recipe_of({"recipe": settings["recipe"]}).data.tasks or []}
        settings = {k: v for k, v in settings.items() if not k.startswith("tasks.") or k.split(".")[1] in listed}
    if "data.outside_file" in settings and not recipe_of(settings).data.outside_size:
        del settings["data.outside_file"]  # it is for the arms that pretrain on outside text
    return settings


def pretraining_job(jobs: Jobs, study: Study, point: Settings, task: str | None) -> Job:
    task = point.get("corpus", study.settings.get("corpus", task))
    settings = settings_of(study, point, task)
    settings |= {f"data.{key[7:]}": value for key, value in settings.items() if key.startswith("corpus.")}
    if (recipe := recipe_of(settings)).data.outside_size == "all":  # one run serves every task
        task = None
        settings = {k: v for k, v in settings.items() if k in KEPT_WITHOUT_TASK or k != "task" and k[:5] != "data."}
        recipe = recipe_of(settings)
    choice = objective_choice(recipe)
    check_objective(script := f"pretrain_{possible_objectives(recipe)[0]}", recipe)
    job = jobs.add(script, settings, recipe, None, [task or recipe.data.name or "", recipe.parts.get("arm", "self")])
    job.objective_choice = choice
    return job


def finetuning_script(recipe: Recipe, name: str) -> str:
    for data in recipe.data.tasks or [recipe.data]:
        if not (data.dataset_name or data.test_file or data.test_size):
            raise InputError(f"{name} has no test split. Pass --tasks.{data.name or name}.test_file, or test_size.")
    if recipe.data.tasks:
        return "multitask"
    if not (script := KINDS[recipe.data.kind or load_task(recipe.data, "required", quiet=True).kind].script):
        raise InputError(f"{name} has no labels to finetune on.")
    return script


def released_settings(study: Study, point: Settings) -> Settings:
    """A released model stands in for pretraining on a whole set, in the paper's standard way, and for no other."""
    own = [key for key in point if key.startswith(("corpus.", "encoder.", "pretrain.")) and key != "pretrain.objective"]
    if own:
        raise InputError(f"arm: {study.name} varies {own[0]}, and no model was released for that.")
    if not (corpus := point.get("corpus", study.settings.get("corpus"))):
        return {}
    if not (name := recipe_of(task_settings(study, corpus)).data.released_name):
        raise InputError(f"arm: no model was released for {corpus}.")
    return {"data.released_name": name}


def add_cell(jobs: Jobs, study: Study, labels: dict[str, str], point: Settings) -> Cell:
    task = point.get("task", study.settings.get("task"))
    settings = settings_of(study, point, task)
    recipe = recipe_of(settings)
    if recipe.finetune.init == "released" and not recipe.finetune.model_name_or_path:
        settings |= released_settings(study, point)
        recipe = recipe_of(settings)
    stage, data, name = recipe.finetune, recipe.data, task or recipe.data.name or "data"
    script, before = finetuning_script(recipe, name), None
    if stage.init == "pretrained" and not stage.model_name_or_path:
        before = pretraining_job(jobs, study, point, task)
        settings["finetune.model_name_or_path"] = str(before.link)
    rates = stage.learning_rates or [stage.asked.learning_rate]
    if len(rates) > 1 and data.validation_size == 0 and not data.validation_file:
        raise InputError(f"learning_rates: {name} has no validation split to pick one on. Pass --validation_size.")
    first = stage.asked.seed
    seeds = study.seeds if len(study.seeds) > 1 else range(first, first + study.seeds[0])
    cell = Cell(
        labels,
        stage.asked.metric_for_best_model.removeprefix("eval_") or None,
        {str(entry.name): entry.metric for entry in data.tasks or []},
        bool(data.extra_test_file or data.extra_test_split and data.dataset_name),
    )
    settings.pop("finetune.learning_rates", None)
    has_own_rate = stage.learning_rates or "finetune.learning_rate" in (recipe.chosen or ())
    leaves_rate_open = recipe.follows_checkpoint and not has_own_rate
    for rate, seed in itertools.product(dict.fromkeys(rates), dict.fromkeys(seeds)):
        trial = copy.deepcopy(recipe)
        trial.finetune.trainer |= {"learning_rate": rate, "seed": seed}
        own = settings | {"finetune.learning_rate": rate, "finetune.seed": seed}
        if leaves_rate_open:
            del own["finetune.learning_rate"]
        job = jobs.add(script, own, trial, before, [name, recipe.parts.get("arm", "self")])
        cell.trials.append(Trial(None if leaves_rate_open else rate, seed, str(job.link)))
    return cell


def check_sets(study: Study, points: list[Settings]) -> None:
    sets = {point[key] for point in points for key in ("task", "corpus") if key in point}
    if len(sets) > 1 and (shared := [key[5:] for key in ONE_SET_ONLY if key in study.settings]):
        raise InputError(f"{shared[0]} would go to every set. Name one, as in --tasks.{min(sets)}.{shared[0]}.")
    for scope, name in study.scoped:
        if scope == "arms":
            find_file(name, "arms")
        elif sets and name not in sets and get_close_matches(name, sets, cutoff=0.75) and not is_task(name):
            raise InputError(f"tasks.{name}: the study has no such set.{suggestion(name, sets)}")


def is_task(name: str) -> bool:
    try:
        return bool(find_file(name, "tasks"))
    except InputError:
        return False


def expand_study(study: Study, scripts: str | None = None) -> tuple[list[Cell], list[Job]]:
    """Every recipe is loaded and checked here, before any job starts. Data is read only where its kind is not given."""
    places = [
        dict(zip(grid, labels, strict=True)) for grid in study.grids for labels in itertools.product(*grid.values())
    ]
    points = [
        overlay(*settings)
        for grid in study.grids
        for settings in itertools.product(*(axis.values() for axis in grid.values()))
    ]
    if not points:
        raise InputError(f"{study.name}: the flags leave no cell to run.")
    check_sets(study, points)
    jobs = Jobs(scripts)
    cells = [add_cell(jobs, study, labels, point) for labels, point in zip(places, points, strict=True)]
    return cells, list(jobs.by_key.values())
