"""Choose the model and its settings. A few real steps show the machine's speed, and fill the caches on the way."""

import tempfile
from typing import Any

from selfpretrain.data.task import TaskData
from selfpretrain.fitting import sizing
from selfpretrain.fitting.plan import Plan
from selfpretrain.recipe.merge import Recipe
from selfpretrain.runs.folder import RESULT, read_stored
from selfpretrain.runs.worker import Worker

PROBE = "--max_steps 9 --logging_steps 3 --eval_strategy no --save_strategy no --disable_tqdm --do_train".split()
PROBE += ["--learning_rate", "0"]  # so that it cannot diverge
PRETRAINING_SHARE = 0.5  # of the budget, roughly
# What the clock decided for an earlier fit, and its recipe.yaml holds. A new budget decides them anew.
BY_THE_CLOCK = ["pretrain.revised_ends", "finetune.revised_ends", "finetune.reader_steps"]
BY_THE_CLOCK += ["finetune.extra_seeds", "finetune.longer_ends", "finetune.student_rows", "finetune.student_ends"]


def probe(worker: Worker, recipe: Recipe) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        return worker.run(f"pretrain_{recipe.pretrain.objective}", recipe.file, *PROBE, "--output_dir", folder)


def choose_encoder(
    plan: Plan, worker: Worker, task: TaskData, from_recipe: bool, seconds: float, for_task: dict[str, Any]
) -> dict[str, Any]:
    """A recipe, or a model that is not one of the small ones, keeps its own batches and lengths."""
    lengths = sizing.text_lengths(task)
    model, is_chosen = plan.flags.get("model", "tiny"), from_recipe or "model" in plan.flags
    as_it_is = from_recipe or model not in sizing.LADDER

    def settings_for(model: str) -> dict[str, Any]:
        own = {} if as_it_is else {"model": model, **sizing.choose_lengths(lengths, model, task), **for_task}
        return own | dict.fromkeys(BY_THE_CLOCK)

    if reused := read_stored(plan.folder / "pretrain" / RESULT):
        return settings_for(model) | {"pretrain.max_steps": reused["steps"]}
    result = probe(worker, plan.recipe(settings_for(model)))
    if not is_chosen:
        model = sizing.choose_model(sizing.Pace.of(result), result["corpus_tokens"], seconds)
        result = result if model == "tiny" else probe(worker, plan.recipe(settings_for(model)))
    held_out = len(task.splits.get("validation", ())) / sum(map(len, task.corpus))
    pace, has_labels = sizing.Pace.of(result), bool(for_task)  # with none, the gist's vector is what is wanted
    losses = (
        sizing.choose_losses(pace, seconds) if has_labels and not as_it_is and plan.sets_length_of("pretrain") else {}
    )
    return settings_for(model) | losses | sizing.choose_pretraining(pace, held_out, seconds)


def choose_settings(plan: Plan, worker: Worker, task: TaskData, from_recipe: bool) -> dict[str, Any]:
    recipe = plan.recipe()
    labels = len(task.finetuning_rows("train", recipe))
    for_task = sizing.choose_for_task(task, labels, bool(recipe.finetune.class_weights))
    for_task |= sizing.choose_noise(task, labels * sizing.text_lengths(task).mean())
    settings = choose_encoder(plan, worker, task, from_recipe, plan.share(PRETRAINING_SHARE), for_task)
    return settings | sizing.choose_finetuning(task, labels, plan.recipe(settings).finetune.batch_size)
