"""The learner `table` without the text. The ensemble can add what it knows to any model of the text."""

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.learners import table
from selfpretrain.automl.planning.planner import Step
from selfpretrain.inference.fits.member import Member


def train(step: Step, inputs: Inputs, deadline: Deadline) -> list[Member]:
    return table.train(step, inputs, deadline, reads_text=False)
