"""A published encoder, finetuned. It gets the settings that suit its checkpoint, and none of the small models'."""

import dataclasses
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.learners import encoder_files
from selfpretrain.automl.planning.planner import Step
from selfpretrain.automl.planning.sizing import LOGGED_SHARE, text_lengths
from selfpretrain.automl.scripts import Scripts
from selfpretrain.automl.state import FOR_PUBLISHED_IF_ASKED, OF_THE_MACHINE
from selfpretrain.config.merge import Recipe, load_recipe
from selfpretrain.data.task import TaskData
from selfpretrain.data.vocabulary import check_unknown_share
from selfpretrain.errors import CollapseError, InputError
from selfpretrain.inference.fits.member import Member
from selfpretrain.models.checkpoint_origin import commit_of
from selfpretrain.models.config_facts import longest_input
from selfpretrain.models.loading import check_encoder, load_config, load_tokenizer, load_weights
from selfpretrain.models.suited_settings import (
    NO_DROPOUT,
    SHORT_RUN_SETTINGS,
    short_run_lr_factor,
    suit_finetuning,
    suitable_epochs,
)
from selfpretrain.storage import digest, id_and_commit, write_atomically
from selfpretrain.tasks import KINDS
from selfpretrain.training.runs.identity import model_identity

RATE_FACTORS = (0.5, 1.5)  # of the learning rate that suits the checkpoint
# What every arm must share for a fair comparison, and what the user's own flags may set as well.
SHARED = """max_train_samples class_weights metric_for_best_model version_2_with_negative n_best_size
    max_answer_length null_score_diff_threshold extra variant seed""".split()
SHARED += OF_THE_MACHINE
ON_A_BUDGET = SHORT_RUN_SETTINGS | {"save_steps": 0.25, "logging_steps": LOGGED_SHARE}
FEWEST_TOKENS_A_STEP = 200  # with fewer, the optimizer's own work would be much of a step
ENOUGH_STEPS = 400  # with fewer, a hurried run takes smaller batches
FEWEST_EPOCHS, MOST_EPOCHS = 4, 10
UNHURRIED_EPOCHS = 3  # with time for fewer, it is trained in a hurry: no dropout, and perhaps smaller batches
ROWS_TO_SPARE = 3  # it tokenizes at most so many times the rows that it is expected to read
RELATED_RATE = 0.5  # of the suitable learning rate, for a checkpoint that has learnt a similar task already


def check_published(name: str, task: TaskData) -> int:
    """Check that a checkpoint can do this task, and return its number of parameters.

    It is loaded as its script will load it, so that an unfit model costs none of the budget.
    """
    config, kind = load_config(name), KINDS[task.kind]
    check_encoder(name, config)
    if len(tokenizer := load_tokenizer(name, **kind.tokenizer_options)) > config.vocab_size:
        raise InputError(f"{name} has fewer token ids than its tokenizer.")
    check_unknown_share(name, tokenizer, task)
    return load_weights(getattr(transformers, f"AutoModelFor{kind.head}"), name, config).num_parameters()


def version_of(name: str) -> str:
    """Return a short digest that changes whenever the checkpoint does."""
    return digest([model_identity(name), commit_of(name)])[:8]


def flags_for(inputs: Inputs) -> dict[str, Any]:
    """Return the flags that a published encoder takes over from the fit: its data, `SHARED`, and the user's own."""
    fit_recipe = inputs.recipe
    flags = {f"data.{key}": value for key, value in fit_recipe.section("data").items()}
    shared = {key: value for key, value in fit_recipe.section("finetune").items() if key in SHARED}
    flags |= {f"extra.{key}": value for key, value in shared.pop("extra", {}).items()} | shared
    asked = [key for key in FOR_PUBLISHED_IF_ASKED if f"finetune.{key}" in inputs.scripts.flags]
    flags["max_eval_samples"] = len(inputs.validation.examples)
    return flags | {key: inputs.scripts.flags[f"finetune.{key}"] for key in asked}


def flags_on_a_budget(step: Step, inputs: Inputs, start: str, hurries: bool) -> dict[str, Any]:
    """Return the flags that fit the finetuning of the checkpoint `start` into a step's time."""
    length, asked = min(step.length, longest_input(load_config(start))), flags_for(inputs)
    flags = ON_A_BUDGET | {"max_seq_length": length} | inputs.scorer.kind.published_settings
    if not inputs.scorer.kind.whole_texts:
        flags["doc_stride"] = length // 4
    if encoder_files.has_unspaced_words(inputs):
        flags["unspaced_words"] = True
    if hurries:
        tokens = np.minimum(text_lengths(inputs.task, inputs.train), length).mean()
        flags |= NO_DROPOUT | {"batch_size": batch_in_a_hurry(tokens, step.rows or 0)}
    epochs = suitable_epochs(load_recipe(None, flags | asked, "finetune"), inputs.task)
    if "max_steps" not in asked:
        flags["num_train_epochs"] = int(np.clip(epochs, FEWEST_EPOCHS, MOST_EPOCHS))
    return flags | asked


def batch_in_a_hurry(tokens_a_row: float, rows: int) -> int:
    """Return the batch size. It is halved while the run has too few steps, and the batch has enough tokens."""
    batch = SHORT_RUN_SETTINGS["batch_size"]
    assert isinstance(batch, int)
    while batch > 2 and batch * tokens_a_row >= 2 * FEWEST_TOKENS_A_STEP and rows / batch < ENOUGH_STEPS:
        batch //= 2
    return batch


def recipe_for(name: str, inputs: Inputs, flags: dict[str, Any]) -> Recipe:
    """Return the finetuning recipe that suits a checkpoint, with its learning rates to try."""
    recipe = load_recipe(None, flags | {"model_name_or_path": name}, "finetune")
    suit_finetuning(recipe, name, inputs.task)
    factors = (1,) if "model" in recipe.parts else RATE_FACTORS  # one of our own small models keeps its part's rate
    rates = [float(f"{recipe.finetune.trainer_settings.learning_rate * factor:.2g}") for factor in factors]
    recipe.finetune.learning_rates = recipe.finetune.learning_rates or rates
    return recipe


def scripts_with(recipe: Recipe, inputs: Inputs, name: str) -> Scripts:
    """Write a recipe into the fit's folder, and return a runner of the scripts that uses it."""
    write_atomically(file := inputs.folder / f"{name}.yaml", recipe.to_yaml())
    return dataclasses.replace(inputs.scripts, recipe_file=file)


def finetune(step: Step, inputs: Inputs, start: str, deadline: Deadline) -> list[Member]:
    """Finetune the checkpoint `start` at one learning rate.

    A step that repeats or matches an earlier one has that one's choices in its settings. `step.start` is set only if
    the step builds on the related checkpoint.
    """
    settings, labelled = dict(step.settings), len(inputs.train)
    if "hurries" not in settings:
        rows = step.rows if step.rows and inputs.scripts.is_timed("finetune") else math.inf
        settings["hurries"] = rows < UNHURRIED_EPOCHS * labelled
        settings["flags"] = flags_on_a_budget(step, inputs, start, settings["hurries"])
        settings["flags"] = {key: value for key, value in settings["flags"].items() if key not in flags_for(inputs)}
        if ROWS_TO_SPARE * rows < labelled:
            settings["flags"]["max_train_samples"] = max(int(ROWS_TO_SPARE * rows), len(inputs.task.classes))
    changes = {key: settings[key] for key in ("revised_ends", "seed") if settings.get(key)}
    recipe = recipe_for(start, inputs, flags_for(inputs) | settings["flags"])
    factor = RELATED_RATE if step.start else short_run_lr_factor(inputs.task, settings["hurries"])
    factor = 1 if "model" in recipe.parts else factor  # one of our own small models keeps its part's rate
    learning_rate = settings.get("learning_rate") or float(
        f"{factor * recipe.finetune.trainer_settings.learning_rate:.2g}"
    )
    scripts = scripts_with(recipe, inputs, step.family or step.name)
    if "seed" in settings:  # it repeats an earlier step with another seed
        deadline = deadline if scripts.is_timed("finetune") else Deadline()
        member = scripts.finetune(step.name, changes | {"learning_rate": learning_rate}, deadline)
        return [member] if member else []
    try:
        best, *_ = scripts.tune(
            step.name, changes, scripts.finished_learning_rates(step.name) or [learning_rate], deadline
        )
    except CollapseError as error:
        scripts.note(str(error))
        return []
    best.settings |= {key: settings[key] for key in ("hurries", "flags")}
    best.settings |= {"learning_rate": best.facts["learning_rate"], "recipe": scripts.recipe_file.name}
    return [best]


def finetune_named(prefix: str, name: str, inputs: Inputs, deadline: Deadline) -> Member:
    """Finetune a checkpoint that the user has named for comparison. With a deadline, one learning rate is tried."""
    recipe, version = recipe_for(name, inputs, flags_for(inputs)), version_of(name)
    runs = "-".join([prefix, re.sub(r"\W+", "-", Path(id_and_commit(name)[0]).name).strip("-")[-40:], version])
    rates = (recipe.finetune.learning_rates or [])[-1 if deadline.is_set else 0 :]
    best, *_ = scripts_with(recipe, inputs, runs).tune(runs, {}, rates, deadline)
    best.facts |= {"name": name, "version": version}
    return best


def train(step: Step, inputs: Inputs, deadline: Deadline) -> list[Member]:
    return finetune(step, inputs, str(inputs.folder / step.start if step.start else step.encoder), deadline)
