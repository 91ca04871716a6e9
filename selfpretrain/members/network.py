"""The encoder, finetuned by its script: from the pretraining that its row needs, or else from random weights."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from selfpretrain.fitting import sizing
from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.job import Job
from selfpretrain.fitting.member import MemberType, Trained
from selfpretrain.fitting.table import Row
from selfpretrain.modeling.applying import open_network
from selfpretrain.runs.folder import NETWORK_FILES, check_whole
from selfpretrain_runtime.members.network import Network

RATES_SHARE = 0.06  # of the budget. Further learning rates are tried if they all fit in this.
LEAST_SHARE = 0.03  # to train for, even past the deadline
NEAR_THE_BEST = 0.015  # a run at another learning rate that is this close joins the blend


def rates_of(job: Job) -> list[float]:
    settings = job.plan.recipe.finetune
    return settings.learning_rates or [settings.asked.learning_rate]


def set_the_pace(job: Job, row: Row, seconds: float) -> None:
    """The first run shows how many steps and how many rates each arm can have."""
    plan, settings = job.plan, job.plan.recipe.finetune
    chooses_rates = plan.budget.is_set and not settings.learning_rates and not job.scripts.are_rates_asked
    steps = settings.asked.num_train_epochs * math.ceil(len(job.train) / settings.batch_size)
    rates = sizing.learning_rates(settings.asked.learning_rate, (1,), steps) if chooses_rates else rates_of(job)
    rate = sizing.rates_from_random(rates, settings)[0]

    seconds *= 2 if settings.pretrained else 1  # of the time that pretraining would have had
    name, limit = f"{row.name}-{rate:g}", job.scripts.limit("finetune", 0, seconds)
    job.scripts.finetune(name, {"init": "random", "learning_rate": rate}, limit)
    first = job.scripts.result(name)
    settings.revised_ends = settings.revised_ends or first.get("revised_ends")
    job.wanted_steps = first["planned_steps"] if first.get("steps", 0) < first.get("planned_steps", 0) else 0
    # A resumed run counts only its last sitting, but one that the clock shortened has had its whole share.
    job.run_seconds = max(first.get("seconds", 0), seconds if job.wanted_steps and plan.budget.is_set else 0)
    if chooses_rates:
        factors = sizing.rate_factors(job.run_seconds, plan.budget.share(RATES_SHARE))
        settings.learning_rates = sizing.learning_rates(settings.asked.learning_rate, factors, steps)


def start_of(job: Job, row: Row) -> dict[str, Any]:
    return {"model_name_or_path": job.done[row.needs[0]].folder} if row.needs else {"init": "random"}


def train(job: Job, row: Row, deadline: Deadline) -> Iterator[Trained]:
    budget, start = job.plan.budget, start_of(job, row)
    if not job.pacemaker and not row.needs:
        set_the_pace(job, row, deadline.seconds)
        deadline = Deadline(budget.left / 3)
    rates = rates_of(job) if row.needs else sizing.rates_from_random(rates_of(job), job.plan.recipe.finetune)
    best, *others = job.scripts.tune(row.name, start, rates, deadline, budget.share(LEAST_SHARE))

    def again(name: str, deadline: Deadline, **changes: Any) -> Trained | None:
        limit = job.scripts.limit("finetune", deadline.left)
        return job.scripts.finetune(name, start | {"learning_rate": best.facts["learning_rate"]} | changes, limit)

    job.pacemaker, job.run_seconds = job.pacemaker or best, job.run_seconds or best.seconds
    best.again, best.seconds = again, job.run_seconds
    yield best
    yield from (run for run in others if run.validation >= best.validation - NEAR_THE_BEST)


def least_seconds(job: Job, row: Row) -> float:
    return len(rates_of(job)) * (job.run_seconds + job.seconds_to_join(job.pacemaker)) if job.pacemaker else 0


def load(folder: Path, device: str | None) -> Network:
    check_whole(folder, NETWORK_FILES)
    return open_network(str(folder), device)[0]


TYPE = MemberType(train=train, least_seconds=least_seconds, load=load, holds_text=False)
