"""Arms that start from outside weights. They get settings that suit their checkpoint, and none of the small models'."""

import dataclasses
import math
import re
from collections.abc import Iterator
from pathlib import Path

import transformers

from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError
from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.job import Job
from selfpretrain.fitting.member import MemberType, Trained
from selfpretrain.fitting.table import Row
from selfpretrain.kinds import KINDS
from selfpretrain.modeling.loading import check_encoder, load_config, load_tokenizer, load_weights
from selfpretrain.modeling.suited_settings import suit_finetuning
from selfpretrain.recipe.merge import Recipe, load_recipe
from selfpretrain.runs.jobs import model_identity
from selfpretrain.runs.starts import commit_of
from selfpretrain.storage import digest, write_atomically

RATE_FACTORS = (0.5, 1.5)  # of the rate that suits the checkpoint
# What every arm must share for a fair comparison, and what the user's own flags may set as well.
SHARED = """max_train_samples max_eval_samples class_weights metric_for_best_model version_2_with_negative n_best_size
    max_answer_length null_score_diff_threshold extra variant seed bf16 fp16 use_cpu disable_tqdm""".split()
IF_ASKED = ("max_steps", "num_train_epochs", "batch_size", "max_seq_length", "windows", "doc_stride")


def check_published(name: str, task: TaskData) -> None:
    """Load it as its script will, so that a model which cannot do the job costs none of the budget."""
    config, kind = load_config(name), KINDS[task.kind]
    check_encoder(name, config)
    if len(load_tokenizer(name, **kind.tokenizer_options)) > config.vocab_size:
        raise InputError(f"{name} has fewer token ids than its tokenizer.")
    load_weights(getattr(transformers, f"AutoModelFor{kind.head}"), name, config)


def version_of(name: str) -> str:
    """It changes whenever the checkpoint does."""
    return digest([model_identity(name), commit_of(name)])[:8]


def recipe_for(name: str, job: Job) -> Recipe:
    ours = job.plan.recipe
    flags = {f"data.{key}": value for key, value in ours.section("data").items()} | {"model_name_or_path": name}
    shared = {key: value for key, value in ours.section("finetune").items() if key in SHARED}
    flags |= {f"extra.{key}": value for key, value in shared.pop("extra", {}).items()} | shared
    asked = {key: job.plan.flags[f"finetune.{key}"] for key in IF_ASKED if f"finetune.{key}" in job.plan.flags}
    recipe = load_recipe(None, flags | asked, "finetune")
    suit_finetuning(recipe, name, job.task)
    factors = (1,) if "model" in recipe.parts else RATE_FACTORS  # one of our own small models keeps its part's rate
    rates = [float(f"{recipe.finetune.asked.learning_rate * factor:.2g}") for factor in factors]
    recipe.finetune.learning_rates = recipe.finetune.learning_rates or rates
    return recipe


def train(job: Job, row: Row, deadline: Deadline) -> Iterator[Trained]:
    """Against the clock, only the highest rate is tried."""
    name = job.asked(row)
    recipe, version = recipe_for(name, job), version_of(name)
    runs = "-".join([row.name, re.sub(r"\W+", "-", Path(name).name).strip("-")[-40:], version])
    write_atomically(file := job.plan.folder / f"{runs}.yaml", recipe.to_yaml())
    rates = (recipe.finetune.learning_rates or [])[-1 if deadline.is_set else 0 :]
    best, *_ = dataclasses.replace(job.scripts, recipe_file=file).tune(runs, {}, rates, deadline, deadline.seconds / 2)
    best.facts |= {"name": name, "version": version}
    yield best


TYPE = MemberType(train=train, least_seconds=lambda job, row: math.inf)  # it runs only if its key names a model
