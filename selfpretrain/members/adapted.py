"""The published encoder, further pretrained on the user's text and then finetuned: the paper's TAPT."""

import dataclasses
import math
import time
from collections.abc import Iterator

from selfpretrain.errors import CollapseError
from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.job import Job
from selfpretrain.fitting.member import MemberType, Trained
from selfpretrain.fitting.plan import OF_THE_MACHINE
from selfpretrain.fitting.sizing import LOGGED_SHARE
from selfpretrain.fitting.table import Row
from selfpretrain.members import encoder, published
from selfpretrain.modeling.suited_settings import suit_pretraining
from selfpretrain.recipe.merge import Recipe, load_recipe
from selfpretrain.runs.worker import TimeLimit
from selfpretrain.storage import write_atomically

BATCH, LENGTH, MOST_PASSES = 32, 128, 20
FEWEST_STEPS = 200  # a new head takes the first third of them
HEAD_COST = 1.4  # of a step, against one of finetuning
SHARED = ("seed", *OF_THE_MACHINE)


def corpus_rows(job: Job) -> int:
    return sum(map(len, job.task.corpus))


def most_steps(job: Job) -> int:
    return math.ceil(MOST_PASSES * corpus_rows(job) / BATCH)


def recipe_for(job: Job, start: str, steps: int) -> Recipe:
    ours = job.plan.recipe
    flags = {f"data.{key}": value for key, value in ours.section("data").items()}
    flags |= {key: value for key, value in ours.section("pretrain").items() if key in SHARED}
    flags |= {"model_name_or_path": start, "objective": "mlm", "batch_size": BATCH, "logging_steps": LOGGED_SHARE}
    flags |= {"max_seq_length": min(LENGTH, job.published["length"]), "eval_strategy": "no", "save_steps": 0.25}
    recipe = load_recipe(None, flags | {"max_steps": steps}, "pretrain")
    suit_pretraining(recipe, start)
    return recipe


def seconds_to_finetune(job: Job) -> float:
    first = job.done.get("offshelf")
    return first.seconds + encoder.seconds_to_score(job) if first else published.wanted_seconds(job)


def train(job: Job, row: Row, deadline: Deadline) -> Iterator[Trained]:
    decided, name = job.plan.recipe.fit, f"{row.name}-pretrain"
    # The clock would shrink a far longer schedule together with the head's warm-up, so it is planned to fit.
    affordable = (deadline.left - seconds_for(job, 0)) / (seconds_for(job, 1) - seconds_for(job, 0))
    steps = decided.tapt_steps or int(max(FEWEST_STEPS, min(most_steps(job), affordable)))
    if not (file := job.plan.folder / f"{name}.yaml").is_file() or not (job.plan.folder / name).is_dir():
        write_atomically(file, recipe_for(job, job.done["encoder"].start, steps).to_yaml())
    limit = None if decided.tapt_steps else TimeLimit(time.time() + deadline.left - seconds_to_finetune(job))
    try:
        dataclasses.replace(job.scripts, recipe_file=file).run("pretrain_mlm", name, {}, limit)
    except CollapseError:
        job.published["tapt_diverged"] = True
        return
    decided.tapt_steps = job.scripts.result(name)["steps"]
    as_long_as_before = Deadline(max(deadline.left, seconds_to_finetune(job)))
    for trained in published.finetune_on_a_budget(job, row, str(job.plan.folder / name), as_long_as_before):
        trained.facts |= {"pretraining_steps": decided.tapt_steps, "most_pretraining_steps": most_steps(job)}
        yield trained


def seconds_for(job: Job, steps: int) -> float:
    return published.START_SECONDS + HEAD_COST * encoder.pace_of(job).to_train(steps * BATCH) + seconds_to_finetune(job)


def least_seconds(job: Job, row: Row) -> float:
    if steps := job.asked(row):
        return seconds_for(job, steps)
    if (job.plan.folder / f"{row.name}-pretrain").is_dir():  # it was stopped, and goes on for as long as it can
        return seconds_for(job, 0)
    if job.published["unspaced"]:  # it would learn characters with spaces between them, and then tag running text
        return math.inf
    return seconds_for(job, FEWEST_STEPS) if most_steps(job) >= FEWEST_STEPS else math.inf


def most_seconds(job: Job, row: Row) -> float:
    """With every row labelled it seldom adds a point, so it then gets only the time that is left over."""
    return seconds_for(job, most_steps(job)) if corpus_rows(job) >= 2 * len(job.train) else 0


TYPE = MemberType(train=train, least_seconds=least_seconds, most_seconds=most_seconds)
