"""Pretrain the encoder on the training text. It predicts nothing itself, and later steps build on it."""

import shutil

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.planning.planner import Step
from selfpretrain.automl.planning.sizing import lower_learning_rate
from selfpretrain.automl.scripts import Changes, Scripts
from selfpretrain.config.merge import Recipe
from selfpretrain.errors import CollapseError
from selfpretrain.inference.fits.member import Member
from selfpretrain.storage import write_atomically

RESTARTS = 2  # after a collapse


def pretrain(scripts: Scripts, recipe: Recipe, name: str, deadline: Deadline) -> Member:
    """Run the pretraining script. A run that collapses is started again at a lower learning rate, in the time left."""
    settings, deadline = recipe.pretrain, deadline if scripts.is_timed("pretrain") else Deadline()
    for restarts in range(RESTARTS + 1):
        changes: Changes = {"stop_on_collapse": restarts < RESTARTS}
        try:
            scripts.run(f"pretrain_{settings.objective}", name, changes, deadline)
            break
        except CollapseError:
            if restarts == RESTARTS:
                raise
            learning_rate = settings.trainer_settings.learning_rate
            settings.trainer["learning_rate"] = lower = lower_learning_rate(learning_rate)
            write_atomically(scripts.recipe_file, recipe.to_yaml())
            scripts.note(
                f"Pretraining collapsed at learning rate {learning_rate:g}, and was started again at {lower:g}."
            )
            shutil.rmtree(scripts.folder / name)
    settings.revised_ends = scripts.result(name).get("revised_ends")  # so that the script repeats it from the recipe
    return Member(scripts.folder / name, type=None)


def train(step: Step, inputs: Inputs, deadline: Deadline) -> list[Member]:
    return [pretrain(inputs.scripts, inputs.recipe, step.name, deadline)]
