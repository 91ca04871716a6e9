"""`selfpretrain fit`: from labelled data to a model and a verdict, within a time budget."""

import contextlib
import logging
import os
import re
import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from selfpretrain.data.task import TaskData, check_classes, load_task
from selfpretrain.errors import InputError, RunError, writing
from selfpretrain.fitting import reuse, sizing
from selfpretrain.fitting.plan import Plan
from selfpretrain.kinds import KINDS
from selfpretrain.prediction import blend
from selfpretrain.recipe.flags import SHORT, pop_name
from selfpretrain.recipe.keys import flag_key, type_of_flag
from selfpretrain.recipe.merge import Recipe
from selfpretrain.recipe.request import is_recipe, requested_recipe
from selfpretrain.recipe.script_code import edited_digest
from selfpretrain.recipe.scripts import remark_on_edits, script_file
from selfpretrain.runs.folder import RESULT, locked, read_stored
from selfpretrain.runs.jobs import (
    data_name,
    identity_of,
    model_identity,
    objective_choice,
    possible_objectives,
    pretraining_start,
)
from selfpretrain.runs.starts import find_pretrained
from selfpretrain.runs.worker import Worker
from selfpretrain.storage import digest, read_json, write_atomically, write_json

if TYPE_CHECKING:
    from selfpretrain.fitting.best import Best

log = logging.getLogger(__name__)

DEFAULT_BUDGET, BUDGET_WITHOUT_PRETRAINING = "10m", "5m"
FEWEST_ROWS, TEST_SHARE, MOST_TEST_ROWS = 30, 0.2, 10_000
EXTRA_KEYS = ("extra_seeds", "longer_ends", "reader_steps", "student_rows", "student_ends")


def settle_data(names: list[str], flags: dict[str, Any]) -> tuple[Recipe, TaskData]:
    """Read the data and cut the one split that every arm uses. What was decided is added to `flags`."""
    recipe = requested_recipe(names, flags)
    if recipe.data.tasks or recipe.data.kind == "text":
        raise InputError("fit takes one labelled task. Use `selfpretrain multitask` or a pretraining script instead.")
    if any(stage.asked.push_to_hub for stage in (recipe.pretrain, recipe.finetune)):
        raise InputError("push_to_hub: fit makes several models. Afterwards, upload the best with `selfpretrain push`.")
    if recipe.finetune.model_name_or_path or recipe.finetune.init != "pretrained":
        raise InputError("fit sets the arms itself. To compare with a checkpoint, pass --against.")
    if not (recipe.data.train_file or recipe.data.dataset_name):
        raise InputError("usage: selfpretrain fit FILE|RECIPE [--budget 10m]")
    task = load_task(recipe.data, "required")
    rows = sum(len(split) for split in task.splits.values() if split.stored is task.splits["train"].stored)
    if rows < FEWEST_ROWS:
        raise InputError(f"{task.reports[0].source}: fit needs {FEWEST_ROWS} labelled rows or more, and it has {rows}.")
    if "test" in task.splits and not task.splits["test"].marks["labelled"].any():
        raise InputError(
            f"{task.splits['test'].source} has no labels to score. Leave it out, then use `selfpretrain predict`."
        )
    if "test" not in task.splits and recipe.data.test_size is None:
        flags["data.test_size"] = min(MOST_TEST_ROWS, round(TEST_SHARE * rows))
    if recipe.data.stratify is None and not recipe.file:
        flags["data.stratify"] = True
    flags["data.kind"] = task.kind
    if not recipe.finetune.pretrained:
        log.info(objective_choice(recipe))
    flags["pretrain.objective"] = possible_objectives(recipe)[0]
    recipe = requested_recipe(names, flags)
    task = load_task(recipe.data, "required", quiet=True)
    if missing := [role for role in ("validation", "test") if role not in task.splits]:
        raise InputError(
            f"{task.reports[0].source}: too few distinct texts or groups to hold out a {missing[0]} split."
        )
    check_labels_differ(task, recipe)
    check_classes(task)
    return recipe, task


def check_labels_differ(task: TaskData, recipe: Recipe) -> None:
    train = task.finetuning_rows("train", recipe)
    if not KINDS[task.kind].columns and all(label == train.labels[0] for label in train.labels):
        what = "one class only" if task.kind == "classification" else "the same label"
        raise InputError(f"{train.source}: all its training rows have {what}, so there is nothing to tell apart.")


def request_digest(recipe: Recipe, task: TaskData, budget: float | None, edits: list[Any]) -> str:
    """What the user asked for, less whatever may change between two sittings."""
    stages = [
        identity_of(recipe, "pretrain", task, pretraining_start(recipe)),
        identity_of(recipe, "finetune", task, None),
    ]
    extras = [{key: value} for key in EXTRA_KEYS if (value := getattr(recipe.finetune, key)) is not None]
    return digest([stages, recipe.finetune.learning_rates, budget, *edits, *extras])


def share_the_cores() -> None:
    """OpenMP's threads spin while they wait for each other, which ruins a step if another program takes a core."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")


def run_fit(names: list[str], flags: dict[str, Any]) -> dict[str, Any]:
    share_the_cores()  # it is read when torch is first imported, here and in the worker
    from selfpretrain.runs.hardware import unseen_gpu

    started, flags = time.monotonic(), dict(flags)
    from_recipe = len(names) == 1 and is_recipe(names[0])
    default = BUDGET_WITHOUT_PRETRAINING if flags.get("pretrained") else DEFAULT_BUDGET
    given = flags.pop("budget", None) or (None if from_recipe else default)
    budget = sizing.parse_budget(given) if given else None
    against, output, scripts = (pop_name(flags, key) for key in ("against", "output_dir", "scripts"))
    if scripts and (own := [key for key in flags if "." not in key and not type_of_flag(SHORT.get(key, key), True)]):
        raise InputError(
            f"--{own[0]}: unknown key. Write a script's own as --pretrain.extra.KEY or --finetune.extra.KEY."
        )
    # First, so that an error names the flag as it was typed.
    earlier = requested_recipe(names, flags).finetune.pretrained
    flags = {flag_key(SHORT.get(flag, flag), "finetune"): value for flag, value in flags.items()}
    if source := earlier and find_pretrained(earlier):
        flags |= reuse.settings_of(source, flags, from_recipe)
    recipe, task = settle_data(names, flags)
    if against:
        from selfpretrain.modeling.loading import load_config

        load_config(against)

    used = [f"pretrain_{recipe.pretrain.objective}", str(KINDS[task.kind].script)]
    remark_on_edits(used, scripts)
    edits = {name: code for name in used if (code := edited_digest(script_file(name, scripts)))}
    request = request_digest(recipe, task, budget, [*edits.values(), *[model_identity(str(source))] * bool(source)])
    folder = Path(output or Path("runs", "fit", re.sub(r"[^\w.]+", "-", f"{data_name(recipe)}-{request[:12]}")))
    with writing(folder), locked(folder):
        plan = Plan(folder, request, names, flags, budget, started)
        summary = read_stored(folder / "summary.json")
        if summary and against in (None, summary["arms"].get("against", {}).get("name")):
            log.info("%s is finished already.", folder)
            return summary | {"folder": str(folder)}
        if source:
            reuse.take_over(source, folder)
        if not recipe.pretrain.asked.use_cpu and (unseen := unseen_gpu()):
            log.warning("warning: %s", unseen)  # the worker's own warnings are not shown
        return carry_out(plan, task, from_recipe, against, scripts, list(edits))


def carry_out(
    plan: Plan, task: TaskData, from_recipe: bool, against: str | None, scripts: str | None, edited: list[str]
) -> dict[str, Any]:
    try:
        with Worker(scripts=scripts) as worker:
            from selfpretrain.fitting.schedule import Schedule  # its imports overlap the worker's

            schedule = Schedule(plan, worker, task, from_recipe)
            arms = schedule.run()
            if against:
                arms["against"] = schedule.arms.off_the_shelf(against)
        notes = [f"run_{name}.py was edited, so this is not the shipped method." for name in edited]
        return conclude(plan, task, arms, schedule.best, notes)
    except (KeyboardInterrupt, RunError):
        if kept := blend.read_blend(plan.folder / blend.FOLDER):
            log.warning(
                "The best model so far scores %.1f on validation. The same command resumes, or use it as it is:\n  %s",
                100 * kept["validation"],
                shlex.join(["selfpretrain", "predict", str(plan.folder), "FILE"]),
            )
        with contextlib.suppress(RunError):  # the disk may be full
            plan.save()
        raise


def conclude(plan: Plan, task: TaskData, arms: dict[str, Any], best: "Best | None", notes: list[str]) -> dict[str, Any]:
    from selfpretrain.fitting.handover import better_arm, hand_over
    from selfpretrain.reporting.report import report_page
    from selfpretrain.reporting.summary import summarise
    from selfpretrain.reporting.verdict import verdict

    plan.announce("Scoring and reporting")
    own, model_arm = arms["self"], better_arm(arms)
    chosen = {
        "finetune.learning_rates": list(map(float, own["validation"])),
        "finetune.learning_rate": own["learning_rate"],
        "finetune.revised_ends": read_json(plan.folder / own["run"] / RESULT).get("revised_ends"),
    }
    products = hand_over(plan.folder, task, arms[model_arm]["run"], best)
    summary = summarise(plan.folder, plan.recipe(chosen), task, arms, products, plan.budget or plan.spent)
    summary |= {"model_arm": model_arm, "budget_seconds": plan.budget, "seconds": round(plan.spent)}
    if not plan.blends:  # it comes to the verdict that its own release would have given
        summary["verdict"] = [verdict(name, difference) for name, difference in summary["differences"].items()]
    if earlier := plan.recipe(chosen).finetune.pretrained:
        summary["pretrained"], note = reuse.account_of(earlier, plan.folder, task)
        notes = [note, *notes]
    summary["notes"] = plan.notes + notes + summary["notes"]
    write_atomically(plan.folder / "report.html", report_page(plan.folder, summary, task, products))
    write_json(plan.folder / "summary.json", summary)
    return summary
