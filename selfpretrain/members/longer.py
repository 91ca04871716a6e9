"""The better arm, finetuned for the epochs that the clock took from it."""

import math
from collections.abc import Iterator

from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.job import Job
from selfpretrain.fitting.member import MemberType, Trained
from selfpretrain.fitting.table import Row
from selfpretrain.members import student

LONGER_BY = 1.5  # at least, to be worth its time


def least_seconds(job: Job, row: Row) -> float:
    has_student = student.TYPE.learns(job.scorer.kind) and job.plan.recipe.fit.student_rows != 0
    if has_student and student.least_seconds(job, row) < job.plan.budget.share(row.reserve):
        return math.inf
    return LONGER_BY * job.run_seconds if job.wanted_steps else math.inf


def train(job: Job, row: Row, deadline: Deadline) -> Iterator[Trained]:
    decided, arm = job.plan.recipe.fit, job.better_of(row.needs)
    assert arm.again
    decided.longer_ends = decided.longer_ends or [0, job.wanted_steps]
    deadline.seconds -= job.seconds_to_join(arm)
    if longer := arm.again(row.name, deadline, revised_ends=decided.longer_ends):
        decided.longer_ends = job.scripts.result(row.name)["revised_ends"]
        yield longer


TYPE = MemberType(train=train, least_seconds=least_seconds)
