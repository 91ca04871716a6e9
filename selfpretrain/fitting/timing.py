"""Choose the model and its settings. A few real steps show the machine's speed, and fill the caches on the way."""

import tempfile
from pathlib import Path
from typing import Any

from selfpretrain.data.task import TaskData
from selfpretrain.fitting import sizing
from selfpretrain.fitting.plan import Plan
from selfpretrain.recipe.merge import Recipe
from selfpretrain.recipe.request import is_recipe, requested_recipe
from selfpretrain.runs.folder import RESULT, read_stored
from selfpretrain.runs.worker import Worker

PROBE = "--max_steps 9 --logging_steps 3 --eval_strategy no --save_strategy no --disable_tqdm --do_train".split()
PROBE += ["--learning_rate", "0", "--report_to", "none"]  # it cannot diverge, and is no run to track
PRETRAINING_SHARE = 0.5  # of the budget, roughly
OWN_SHARE = 0.5  # of that, beside a published encoder
# What the clock decided for an earlier fit, and its recipe.yaml holds. A new budget decides them anew.
BY_THE_CLOCK = """pretrain.revised_ends finetune.revised_ends finetune.learning_rates fit.reader_steps fit.extra_seeds
    fit.longer_ends fit.student_rows fit.student_ends fit.published_ends fit.published_seeds fit.published_length
    fit.published_hurry fit.published_student_rows fit.published_student_ends fit.frozen_steps
    fit.tapt_steps fit.published_finetunes fit.own_networks fit.validation_rows""".split()


def probe(worker: Worker, recipe: Recipe) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "probe.yaml")).write_text(recipe.to_yaml(), encoding="utf-8")
        return worker.run(f"pretrain_{recipe.pretrain.objective}", file, *PROBE, "--output_dir", Path(folder, "run"))


def recipe_with(names: list[str], flags: dict[str, Any], chosen: dict[str, Any]) -> Recipe:
    """The user's own flags outrank whatever was chosen for them."""
    if "pretrain.num_train_epochs" in flags:
        chosen = {key: value for key, value in chosen.items() if key != "pretrain.max_steps"}
    recipe = requested_recipe(names, chosen | flags)
    recipe.suit(recipe.data.kind)
    return recipe


def is_taken_as_it_is(names: list[str], plan: Plan) -> bool:
    """A recipe file, or a model that is not one of the small ones, keeps its own batches and lengths."""
    return any(map(is_recipe, names)) or plan.flags.get("model", "tiny") not in sizing.LADDER


def settings_for(model: str, names: list[str], plan: Plan, task: TaskData) -> dict[str, Any]:
    """What follows from the data alone."""
    chosen: dict[str, Any] = dict.fromkeys(BY_THE_CLOCK)
    if is_taken_as_it_is(names, plan):
        return chosen
    lengths = sizing.text_lengths(task)
    chosen |= {"model": model, **sizing.choose_lengths(lengths, model, task)}
    if task.kind != "text":
        labels = len(task.finetuning_rows("train", plan.decided))
        chosen |= sizing.choose_for_task(task, labels, bool(plan.decided.finetune.class_weights))
        chosen |= sizing.choose_noise(task, labels * lengths.mean())
    return chosen


def recipe_for_the_encoder_alone(names: list[str], plan: Plan, task: TaskData) -> Recipe | None:
    """None if our own networks are to be trained too. Without them, there is no speed to measure."""
    if not plan.decided.fit.published_encoder:
        return None
    from selfpretrain.fitting import encoders

    if encoders.leaves_time(plan.decided, plan.flags, task, plan.budget.seconds):
        return None
    chosen = settings_for(plan.flags.get("model", "tiny"), names, plan, task) | {"fit.own_networks": False}
    chosen["fit.validation_rows"] = encoders.validation_rows(plan.decided, task, plan.budget.seconds)
    return recipe_with(names, plan.flags, chosen)


def sized_recipe(names: list[str], plan: Plan, worker: Worker, task: TaskData) -> Recipe:
    seconds, model = plan.budget.seconds, plan.flags.get("model", "tiny")
    if labels := task.kind != "text" and len(task.finetuning_rows("train", plan.decided)):
        seconds *= PRETRAINING_SHARE * (OWN_SHARE if plan.decided.fit.published_encoder else 1)
    as_it_is, chosen = is_taken_as_it_is(names, plan), settings_for(model, names, plan, task)

    if reused := read_stored(plan.folder / "pretrain" / RESULT):
        chosen["pretrain.max_steps"] = reused["steps"]
    else:
        result = probe(worker, recipe_with(names, plan.flags, chosen))
        if not as_it_is and "model" not in plan.flags:
            model = sizing.choose_model(sizing.Pace.of(result), result["corpus_tokens"], seconds)
            if model != "tiny":
                chosen = settings_for(model, names, plan, task)
                result = probe(worker, recipe_with(names, plan.flags, chosen))
        pace, held_out = sizing.Pace.of(result), len(task.splits.get("validation", ())) / sum(map(len, task.corpus))
        chosen |= sizing.choose_pretraining(pace, held_out, seconds)
        if labels and not as_it_is and plan.is_timed("pretrain"):  # with none, the gist's vector is what is wanted
            chosen |= sizing.choose_losses(pace, seconds)
    if labels:
        chosen |= sizing.choose_finetuning(task, labels, recipe_with(names, plan.flags, chosen).finetune.batch_size)
    return recipe_with(names, plan.flags, chosen)
