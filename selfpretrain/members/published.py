"""Arms that start from outside weights. They get settings that suit their checkpoint, and none of the small models'."""

import dataclasses
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from selfpretrain.data.task import TaskData
from selfpretrain.data.vocabulary import check_unknown_share
from selfpretrain.errors import CollapseError, InputError
from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.job import Job
from selfpretrain.fitting.member import MemberType, Trained
from selfpretrain.fitting.plan import FOR_PUBLISHED_IF_ASKED, OF_THE_MACHINE
from selfpretrain.fitting.sizing import LOGGED_SHARE
from selfpretrain.fitting.table import Row
from selfpretrain.kinds import KINDS
from selfpretrain.members import encoder
from selfpretrain.modeling.loading import check_encoder, load_config, load_tokenizer, load_weights
from selfpretrain.modeling.suited_settings import (
    IN_A_HURRY,
    SAVING_TIME,
    SMALL_BATCH,
    brisk_factor,
    suit_finetuning,
    suitable_epochs,
)
from selfpretrain.recipe.merge import Recipe, load_recipe
from selfpretrain.runs.jobs import model_identity
from selfpretrain.runs.starts import commit_of
from selfpretrain.storage import digest, id_and_commit, write_atomically

RATE_FACTORS = (0.5, 1.5)  # of the rate that suits the checkpoint
# What every arm must share for a fair comparison, and what the user's own flags may set as well.
SHARED = """max_train_samples max_eval_samples class_weights metric_for_best_model version_2_with_negative n_best_size
    max_answer_length null_score_diff_threshold extra variant seed""".split()
SHARED += OF_THE_MACHINE
# Within the budget, `fit` itself scores the test rows, once.
ON_A_BUDGET = SAVING_TIME | {"save_steps": 0.25, "do_train": True}
FEWEST_TOKENS_A_STEP = 200  # with fewer, the optimizer's own work would be much of a step
FEWEST_EPOCHS, MOST_EPOCHS = 4, 10
SCORING_MARGIN = 1.15  # a finetuned encoder may have gained a layer for its pooling
LEAST_OF_ESTIMATE = 0.8  # for a run's seconds, as one that was resumed counts only its last sitting
MOST_ROWS_TO_CALIBRATE, START_SECONDS = 500, 8


def check_published(name: str, task: TaskData) -> None:
    """Load it as its script will, so that a model which cannot do the job costs none of the budget."""
    config, kind = load_config(name), KINDS[task.kind]
    check_encoder(name, config)
    if len(tokenizer := load_tokenizer(name, **kind.tokenizer_options)) > config.vocab_size:
        raise InputError(f"{name} has fewer token ids than its tokenizer.")
    check_unknown_share(name, tokenizer, task)
    load_weights(getattr(transformers, f"AutoModelFor{kind.head}"), name, config)


def version_of(name: str) -> str:
    """It changes whenever the checkpoint does."""
    return digest([model_identity(name), commit_of(name)])[:8]


def flags_for(job: Job) -> dict[str, Any]:
    ours = job.plan.recipe
    flags = {f"data.{key}": value for key, value in ours.section("data").items()}
    shared = {key: value for key, value in ours.section("finetune").items() if key in SHARED}
    flags |= {f"extra.{key}": value for key, value in shared.pop("extra", {}).items()} | shared
    asked = [key for key in FOR_PUBLISHED_IF_ASKED if f"finetune.{key}" in job.plan.flags]
    return flags | {key: job.plan.flags[f"finetune.{key}"] for key in asked}


def flags_on_a_budget(job: Job) -> dict[str, Any]:
    length, asked = job.published["length"], flags_for(job)
    flags = ON_A_BUDGET | {"max_seq_length": length, "logging_steps": LOGGED_SHARE}
    flags |= {} if job.scorer.kind.whole_texts else {"doc_stride": length // 4}
    flags |= job.scorer.kind.published_settings | ({"unspaced_words": True} if job.published["unspaced"] else {})
    if job.plan.recipe.fit.published_hurry:
        is_long = SMALL_BATCH * encoder.pace_of(job).tokens_a_row >= FEWEST_TOKENS_A_STEP
        flags |= IN_A_HURRY | ({"batch_size": SMALL_BATCH} if is_long else {})
    epochs = suitable_epochs(load_recipe(None, flags | asked, "finetune"), job.task)
    flags["num_train_epochs"] = int(np.clip(epochs, FEWEST_EPOCHS, MOST_EPOCHS))
    if "max_steps" in asked:
        del flags["num_train_epochs"]
    return flags | asked | {"max_eval_samples": min(MOST_ROWS_TO_CALIBRATE, len(job.validation))}


def recipe_for(name: str, job: Job, flags: dict[str, Any]) -> Recipe:
    recipe = load_recipe(None, flags | {"model_name_or_path": name}, "finetune")
    suit_finetuning(recipe, name, job.task)
    factors = (1,) if "model" in recipe.parts else RATE_FACTORS  # one of our own small models keeps its part's rate
    rates = [float(f"{recipe.finetune.asked.learning_rate * factor:.2g}") for factor in factors]
    recipe.finetune.learning_rates = recipe.finetune.learning_rates or rates
    return recipe


def finetune(job: Job, runs: str, recipe: Recipe, rates: list[float], deadline: Deadline) -> Trained:
    write_atomically(file := job.plan.folder / f"{runs}.yaml", recipe.to_yaml())
    scripts = dataclasses.replace(job.scripts, recipe_file=file)
    best, *_ = scripts.tune(runs, {}, rates, deadline, deadline.seconds / 2)

    def again(name: str, deadline: Deadline, **changes: Any) -> Trained | None:
        ends = scripts.result(best.name).get("revised_ends")
        same = {"learning_rate": best.facts["learning_rate"], "revised_ends": ends}
        return scripts.finetune(name, same | changes, scripts.limit("finetune", deadline.left))

    best.again, best.recipe_file = again, file
    return best


def rows_seen(job: Job, run: Trained, recipe: Recipe) -> int:
    return int(job.scripts.result(run.name)["steps"]) * recipe.finetune.batch_size


def rate_on_a_budget(job: Job, recipe: Recipe) -> float:
    factor = 1 if "model" in recipe.parts else brisk_factor(job.task, bool(job.plan.recipe.fit.published_hurry))
    return float(f"{factor * recipe.finetune.asked.learning_rate:.2g}")


def finetune_on_a_budget(job: Job, row: Row, start: str, deadline: Deadline) -> Iterator[Trained]:
    """The first such run sets the steps of the later ones."""
    decided, recipe = job.plan.recipe.fit, recipe_for(start, job, flags_on_a_budget(job))
    recipe.finetune.revised_ends = decided.published_ends
    deadline.seconds -= SCORING_MARGIN * encoder.seconds_to_score(job) + encoder.LOADING_SECONDS
    try:
        best = finetune(job, row.name, recipe, [rate_on_a_budget(job, recipe)], deadline)
    except CollapseError as error:
        job.plan.note(str(error))
        return
    decided.published_ends = decided.published_ends or job.scripts.result(best.name).get("revised_ends")
    best.seconds = max(best.seconds, LEAST_OF_ESTIMATE * encoder.pace_of(job).to_train(rows_seen(job, best, recipe)))
    best.tried = {}  # its script saw only some of the validation rows
    yield best


def train(job: Job, row: Row, deadline: Deadline) -> Iterator[Trained]:
    """It starts from the row that it needs, or else from what its key names. Against the clock, one rate is tried."""
    if row.needs:
        yield from finetune_on_a_budget(job, row, job.done[row.needs[0]].start, deadline)
        return
    name = job.asked(row)
    recipe, version = recipe_for(name, job, flags_for(job)), version_of(name)
    runs = "-".join([row.name, re.sub(r"\W+", "-", Path(id_and_commit(name)[0]).name).strip("-")[-40:], version])
    best = finetune(job, runs, recipe, (recipe.finetune.learning_rates or [])[-1 if deadline.is_set else 0 :], deadline)
    best.facts |= {"name": name, "version": version}
    yield best


def wanted_seconds(job: Job) -> float:
    """To finetune the encoder for all its epochs, and to score it."""
    flags = flags_on_a_budget(job)
    if "max_steps" in flags:
        rows = float(flags["max_steps"]) * int(flags["batch_size"])
    else:
        rows = float(flags["num_train_epochs"]) * len(job.train)
    return START_SECONDS + encoder.pace_of(job).to_train(rows) + encoder.seconds_to_score(job)


def least_seconds(job: Job, row: Row) -> float:
    """A row with a key runs only if that names a model."""
    return wanted_seconds(job) if row.needs else math.inf


TYPE = MemberType(train=train, least_seconds=least_seconds)
