"""Our own encoder, finetuned by its script: from the pretraining that the step names, or else from random weights."""

import math

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.planning import sizing
from selfpretrain.automl.planning.planner import Step
from selfpretrain.automl.scripts import Changes
from selfpretrain.inference.fits.member import Member

NEAR_THE_BEST = 0.015  # a run at another learning rate that is this close joins the ensemble


def rates_to_try(inputs: Inputs, deadline: Deadline) -> list[float]:
    """Return the learning rates for a pretrained encoder, the likeliest first."""
    settings = inputs.recipe.finetune
    if settings.learning_rates or inputs.scripts.user_set_learning_rates or not deadline.is_set:
        return settings.learning_rates or [settings.trainer_settings.learning_rate]
    steps = settings.trainer_settings.num_train_epochs * math.ceil(len(inputs.train) / settings.batch_size)
    return sizing.learning_rates(settings.trainer_settings.learning_rate, sizing.LEARNING_RATE_FACTORS, steps)


def train(step: Step, inputs: Inputs, deadline: Deadline) -> list[Member]:
    """Finetune once with another seed, or else at several learning rates, keeping the runs near the best."""
    scripts, settings = inputs.scripts, step.settings
    changes: Changes = {"model_name_or_path": inputs.folder / step.start} if step.start else {"init": "random"}
    changes |= {key: settings[key] for key in ("revised_ends", "learning_rate", "seed") if settings.get(key)}
    if "seed" in settings:
        member = scripts.finetune(step.name, changes, deadline if scripts.is_timed("finetune") else Deadline())
        return [member] if member else []

    # `learning_rates` are kept as for a pretrained encoder, so that `self` can take over those of `random`.
    [factor] = [1] if step.start else sizing.rates_from_random([1], inputs.recipe.finetune)
    rates = [factor * rate for rate in settings.get("learning_rates") or rates_to_try(inputs, deadline)]
    best, *others = scripts.tune(step.name, changes, rates, deadline)
    tried = [rate / factor for rate in rates if f"{rate:g}" in best.tried] or [best.facts["learning_rate"] / factor]
    best.settings |= {"learning_rates": tried, "learning_rate": best.facts["learning_rate"]}
    return [best, *(run for run in others if run.validation >= best.validation - NEAR_THE_BEST)]
