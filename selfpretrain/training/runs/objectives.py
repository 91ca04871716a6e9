"""Decide which pretraining objective a recipe is for."""

from selfpretrain.config.merge import Recipe
from selfpretrain.config.scripts import SCRIPTS, Objective
from selfpretrain.errors import InputError


def possible_objectives(recipe: Recipe) -> list[Objective]:
    """Return the pretraining objectives that can run this recipe. The one that it is made for comes first."""
    if recipe.pretrain.objective:
        return [recipe.pretrain.objective]
    if recipe.encoder.model_type != "electra":
        return ["mlm"]
    # Only the MLM script has the auxiliary losses.
    return ["mlm", "electra"] if recipe.pretrain.gist_weight or recipe.pretrain.cloze_weight else ["electra", "mlm"]


def objective_choice(recipe: Recipe) -> str:
    """Return a sentence that says which objective `fit` or `study` pretrains with, and why."""
    chosen, *others = possible_objectives(recipe)
    if not others:
        reason = "pretrain.objective says so" if recipe.pretrain.objective else "the model is not an ELECTRA"
        return f"Pretraining by {chosen.upper()}, as {reason}."
    reason = "the recipe's auxiliary losses need it" if chosen == "mlm" else "the recipe has no gist or cloze loss"
    return (
        f"Pretraining by {chosen.upper()}, as {reason}. For the other objective, pass --pretrain.objective {others[0]}."
    )


def check_objective(script: str, recipe: Recipe) -> None:
    """Refuse a recipe that this pretraining script cannot run, and otherwise record the script's objective in it."""
    objective = recipe.pretrain.objective or SCRIPTS[script].objective
    if recipe.encoder.model_type not in (None, "electra") and not recipe.pretrain.model_name_or_path:
        objective = "mlm"
    if objective != SCRIPTS[script].objective:
        raise InputError(
            f"pretrain.objective is {objective}, which is for run_pretrain_{objective}.py, not run_{script}.py."
        )
    if recipe.pretrain.init == "none" and not recipe.pretrain.model_name_or_path:
        raise InputError(
            f"arm: {recipe.parts.get('arm')} has no pretraining. Run the finetuning script, or --arm self."
        )
    if recipe.pretrain.sentence_order and recipe.pretrain.layout != "packed":
        raise InputError("pretrain.sentence_order needs `layout: packed`, in which neighbours share a sequence.")
    recipe.pretrain.objective = objective
