"""The better of the rows that it needs, trained again from other seeds."""

import math
from collections.abc import Iterator

from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.job import Job
from selfpretrain.fitting.member import MemberType, Trained
from selfpretrain.fitting.table import Row

MOST_IN_FAMILY = 4


def least_seconds(job: Job, row: Row) -> float:
    """It is not known until those rows have run."""
    if not set(row.needs) & set(job.done):
        return math.inf
    arm = job.better_of(row.needs)
    return arm.seconds + job.seconds_to_join(arm)


def train(job: Job, row: Row, deadline: Deadline) -> Iterator[Trained]:
    arm = job.better_of(row.needs)
    assert arm.again
    if job.asked(row) is None:
        job.settle(row, max(0, MOST_IN_FAMILY - sum(own.family == arm.family for own in job.best.members.values())))
    for done in range(job.asked(row)):
        seed = job.plan.recipe.finetune.asked.seed + 1 + done
        name = f"{row.name if arm.type == 'network' else arm.family}-{seed}"
        is_settled = f"fit.{row.key}" in job.plan.flags or (job.plan.folder / name).is_dir()
        if not is_settled and deadline.left < least_seconds(job, row):
            job.settle(row, done)
            return
        if another := arm.again(name, deadline, seed=seed):
            another.family = arm.family
            deadline.seconds -= arm.seconds_a_row * len(job.best.shown["test"])
            yield another


TYPE = MemberType(train=train, least_seconds=least_seconds)
