"""Task-adaptive pretraining (TAPT): the published encoder is further pretrained on the user's text, then finetuned."""

import dataclasses
import math

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.learners import encoder_files, published
from selfpretrain.automl.planning.planner import Step
from selfpretrain.automl.planning.sizing import LOGGED_SHARE
from selfpretrain.automl.state import OF_THE_MACHINE
from selfpretrain.config.merge import Recipe, load_recipe
from selfpretrain.errors import CollapseError
from selfpretrain.inference.fits.member import Member
from selfpretrain.models.config_facts import longest_input
from selfpretrain.models.loading import load_config
from selfpretrain.models.suited_settings import suit_pretraining
from selfpretrain.storage import write_atomically

BATCH, LENGTH, MOST_EPOCHS = 32, 128, 20  # of the pretraining. The length is in tokens.
FEWEST_STEPS = 200  # a new masked-LM head takes the first third of them
HEAD_COST = 1.4  # the time of a masked-LM step, as a multiple of a finetuning step's
SHARED = ("seed", *OF_THE_MACHINE)  # the settings that it takes from the fit's own pretraining


def most_steps(inputs: Inputs) -> int:
    """Return the steps that `MOST_EPOCHS` over the corpus take."""
    return math.ceil(MOST_EPOCHS * sum(map(len, inputs.task.corpus)) / BATCH)


def recipe_for(inputs: Inputs, start: str, steps: int) -> Recipe:
    """Return the recipe that further pretrains the checkpoint `start` with a masked LM."""
    fit_recipe, length = inputs.recipe, min(LENGTH, longest_input(load_config(start)))
    flags = {f"data.{key}": value for key, value in fit_recipe.section("data").items()}
    flags |= {key: value for key, value in fit_recipe.section("pretrain").items() if key in SHARED}
    flags |= {"model_name_or_path": start, "objective": "mlm", "batch_size": BATCH, "logging_steps": LOGGED_SHARE}
    flags |= {"max_seq_length": length, "eval_strategy": "no", "save_steps": 0.25}
    recipe = load_recipe(None, flags | {"max_steps": steps}, "pretrain")
    suit_pretraining(recipe, start)
    return recipe


def planned_steps(step: Step, inputs: Inputs) -> int | None:
    """Return the steps of further pretraining, or None if it is not worth trying on this text."""
    if steps := step.settings.get("pretraining_steps") or step.settings.get("asked"):
        return int(steps)
    # `step.start` means the related checkpoint, which is finetuned as it is.
    # With unspaced words, a tagger would learn characters with spaces between them, and then be given running text.
    if step.start or most_steps(inputs) < FEWEST_STEPS or encoder_files.has_unspaced_words(inputs):
        return None
    # The clock would shrink a far longer schedule together with the head's warm-up, so it is planned to fit.
    affordable = (step.rows or 0) * (1 - step.like_seconds / step.seconds) / BATCH / HEAD_COST
    return int(max(FEWEST_STEPS, min(most_steps(inputs), affordable)))


def train(step: Step, inputs: Inputs, deadline: Deadline) -> list[Member]:
    """Pretrain, unless that is finished already, and then finetune as the `published` learner does."""
    name = f"{step.family or step.name}-pretrain"
    if not inputs.scripts.result(name):
        if not (steps := planned_steps(step, inputs)):
            return []
        file = inputs.folder / f"{name}.yaml"
        if not file.is_file() or not (inputs.folder / name).is_dir():
            write_atomically(file, recipe_for(inputs, str(step.encoder), steps).to_yaml())
        changes = {"revised_ends": ends} if (ends := step.settings.get("pretraining_ends")) else {}
        try:
            scripts = dataclasses.replace(inputs.scripts, recipe_file=file)
            scripts.run("pretrain_mlm", name, changes, Deadline(deadline.left - step.like_seconds))
        except CollapseError:
            inputs.scripts.note("Further pretraining the published encoder on your text diverged.")
            return []
    result, members = inputs.scripts.result(name), published.finetune(step, inputs, str(inputs.folder / name), deadline)
    for member in members:
        member.facts |= {"pretraining_steps": result["steps"], "most_pretraining_steps": most_steps(inputs)}
        member.settings["pretraining_steps"] = result.get("planned_steps", result["steps"])
        member.settings["pretraining_ends"] = result.get("revised_ends")
    return members
