"""Finetune a published encoder that an earlier run has further pretrained. It is the arm `tapt`."""

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.learners import published
from selfpretrain.automl.planning.planner import Step
from selfpretrain.inference.fits.member import Member


def train(step: Step, inputs: Inputs, deadline: Deadline) -> list[Member]:
    return [published.finetune_named(step.name, str(inputs.recipe.fit.tapt_run), inputs, deadline)]
