"""Pretrain the encoder on the training text. It predicts nothing itself, and later rows build on it."""

import shutil

from selfpretrain.errors import CollapseError
from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.member import MemberType, Trained
from selfpretrain.fitting.scripts import Scripts
from selfpretrain.fitting.sizing import lower_rate

LEAST_SHARE = 0.1  # of the budget
RESTARTS = 2


def pretrain(scripts: Scripts, name: str, deadline: Deadline) -> Trained:
    """A run that collapses is stopped early, and started again at a lower rate in the time that is left."""
    plan, settings = scripts.plan, scripts.plan.recipe.pretrain
    while not scripts.result(name):
        may_restart = len(plan.notes) < RESTARTS
        limit = scripts.limit("pretrain", deadline.left, plan.budget.share(LEAST_SHARE))
        try:
            scripts.run(f"pretrain_{settings.objective}", name, {"stop_on_collapse": may_restart}, limit)
        except CollapseError:
            if not may_restart:
                raise
            rate = settings.asked.learning_rate
            settings.trainer["learning_rate"] = lower = lower_rate(rate)
            plan.note(f"Pretraining collapsed at learning rate {rate:g}, and was started again at {lower:g}.")
            shutil.rmtree(plan.folder / name)
    settings.revised_ends = scripts.result(name).get("revised_ends")
    return Trained(plan.folder / name, None)


TYPE = MemberType(train=lambda job, row, deadline: [pretrain(job.scripts, row.name, deadline)])
