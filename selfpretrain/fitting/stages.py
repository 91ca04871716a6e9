"""`selfpretrain fit`: from labelled data to a model and a verdict, within a time budget."""

import contextlib
import json
import logging
import os
import re
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from selfpretrain.data.task import TaskData, check_classes, load_task
from selfpretrain.errors import InputError, RunError, writing
from selfpretrain.fitting import reuse, sizing
from selfpretrain.fitting.plan import Plan
from selfpretrain.kinds import KINDS
from selfpretrain.outputs import Outputs
from selfpretrain.prediction import blend
from selfpretrain.recipe.flags import SHORT, pop_name, pop_switch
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
from selfpretrain.runs.starts import find_pretrained, outside_weights
from selfpretrain.runs.worker import Worker
from selfpretrain.storage import digest, read_json

if TYPE_CHECKING:
    from selfpretrain.fitting.best import Best

log = logging.getLogger(__name__)

DEFAULT_BUDGET, BUDGET_WITHOUT_PRETRAINING = "10m", "5m"
FEWEST_ROWS, TEST_SHARE, MOST_TEST_ROWS = 30, 0.2, 10_000
EXTRA_KEYS = ("extra_seeds", "longer_ends", "reader_steps", "student_rows", "student_ends")
SUMMARY, REPORT = "summary.json", "report.html"


def settle_data(names: list[str], flags: dict[str, Any]) -> tuple[Recipe, TaskData]:
    """Read the data and cut the one split that every arm uses. What was decided is added to `flags`."""
    recipe = requested_recipe(names, flags)
    if recipe.data.tasks or recipe.data.kind == "text":
        raise InputError("fit takes one labelled task. Use `selfpretrain multitask` or a pretraining script instead.")
    if any(stage.asked.push_to_hub for stage in (recipe.pretrain, recipe.finetune)):
        raise InputError("push_to_hub: fit makes several models. Afterwards, upload the best with `selfpretrain push`.")
    if recipe.finetune.model_name_or_path or recipe.finetune.init != "pretrained":
        raise InputError("fit sets the arms itself. To compare with a checkpoint, pass --against.")
    if outside_weights(start := pretraining_start(recipe)):
        raise InputError(
            f"fit pretrains from random weights, and {start} holds outside ones. To compare with it, pass --against. "
            "To build on it, further pretrain it with `selfpretrain pretrain_mlm`, and pass that run as --pretrained."
        )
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
    return split_data(names, flags)


def split_data(names: list[str], flags: dict[str, Any]) -> tuple[Recipe, TaskData]:
    recipe = requested_recipe(names, flags)
    task = load_task(recipe.data, "required", quiet=True)
    if missing := [role for role in ("validation", "test") if role not in task.splits]:
        texts = "texts that --pretrained has not seen" if recipe.data.sides_file else "distinct texts or groups"
        raise InputError(
            f"{task.reports[0].source}: too few {texts} to hold out a {missing[0]} split. Pass --{missing[0]}_file."
        )
    check_labels_differ(task, recipe)
    return recipe, task


def unseen_flags(recipe: Recipe, source: Path | None) -> dict[str, Any]:
    """So that no row is scored which was trained or pretrained on. A published data set keeps its own splits."""
    flags: dict[str, Any] = {"data.sides_file": reuse.earlier_sides(source)} if source else {}
    is_published = recipe.data.dataset_name or "task" in recipe.parts
    return flags | ({"data.unseen_only": True} if recipe.data.unseen_only is None and not is_published else {})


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


def earlier_pretraining(names: list[str], flags: dict[str, Any], from_recipe: bool) -> Path | None:
    """The run that `--pretrained` names. What follows from it is added to `flags`."""
    settings = requested_recipe(names, flags).finetune
    if not (earlier := settings.pretrained or settings.tapt_run):
        return None
    source = find_pretrained(earlier)
    if outside_weights(str(source)):
        flags |= {"finetune.pretrained": None, "finetune.tapt_run": str(source)}
    else:
        flags |= reuse.settings_of(source, flags, from_recipe) | {"finetune.pretrained": earlier}
    return source


def is_compared(summary: dict[str, Any], against: str | None) -> bool:
    """Whether a finished fit has that arm already, from the checkpoint as it is today."""
    from selfpretrain.fitting.published import version_of

    arm = summary["arms"].get("against", {})
    return not against or (arm.get("name") == against and arm.get("version") in (None, version_of(against)))


def run_fit(names: list[str], flags: dict[str, Any]) -> dict[str, Any]:
    share_the_cores()  # it is read when torch is first imported, here and in the worker
    from selfpretrain.runs.hardware import unseen_gpu

    started, flags = time.monotonic(), dict(flags)
    from_recipe, given = len(names) == 1 and is_recipe(names[0]), flags.pop("budget", None)
    against, output, scripts = (pop_name(flags, key) for key in ("against", "output_dir", "scripts"))
    outputs = Outputs("fit", overwrite=pop_switch(flags, "overwrite"), own_folder=True)
    if scripts and (own := [key for key in flags if "." not in key and not type_of_flag(SHORT.get(key, key), True)]):
        raise InputError(
            f"--{own[0]}: unknown key. Write a script's own as --pretrain.extra.KEY or --finetune.extra.KEY."
        )
    requested_recipe(names, flags)  # first, so that an error names the flag as it was typed
    flags = {flag_key(SHORT.get(flag, flag), "finetune"): value for flag, value in flags.items()}
    source = earlier_pretraining(names, flags, from_recipe)
    default = BUDGET_WITHOUT_PRETRAINING if flags.get("finetune.pretrained") else DEFAULT_BUDGET
    budget = sizing.parse_budget(given or default) if given or not from_recipe else None
    recipe, task = settle_data(names, flags)

    used = [f"pretrain_{recipe.pretrain.objective}", str(KINDS[task.kind].script)]
    remark_on_edits(used, scripts)
    edits = {name: code for name in used if (code := edited_digest(script_file(name, scripts)))}
    beside_recipe = [*edits.values(), *[model_identity(str(source))] * bool(source)]

    def place_for(recipe: Recipe, task: TaskData) -> tuple[str, Path]:
        request = request_digest(recipe, task, budget, beside_recipe)
        name = re.sub(r"[^\w.]+", "-", f"{data_name(recipe)}-{request[:12]}")
        return request, Path(output or Path("runs", "fit", name))

    request, folder = place_for(recipe, task)
    if (read_stored(folder / "plan.json") or {}).get("request") != request:  # or it goes on with the split that it has
        flags |= unseen_flags(recipe, source)
        recipe, task = split_data(names, flags)
        request, folder = place_for(recipe, task)
    check_classes(task)
    for name in filter(None, (against, recipe.finetune.tapt_run)):
        from selfpretrain.fitting.published import check_published

        checking = time.monotonic()
        check_published(name, task)
        started += time.monotonic() - checking  # a download is not part of the budget

    with writing(folder), locked(folder):
        plan = Plan(folder, request, names, flags, budget, started)
        if (summary := read_stored(folder / SUMMARY)) and is_compared(summary, against):
            log.info("%s is finished already.", folder)
            return summary | {"folder": str(folder)}
        outputs.check(folder / SUMMARY, folder / REPORT)
        sides = reuse.save_sides(folder, task, recipe.data)
        if recipe.data.sides_file:
            flags["data.sides_file"] = str(sides)
        if source and recipe.finetune.pretrained:
            reuse.take_over(source, folder)
        if not recipe.pretrain.asked.use_cpu and (unseen := unseen_gpu()):
            log.warning("warning: %s", unseen)  # the worker's own warnings are not shown
        notes = [f"run_{name}.py was edited, so this is not the shipped method." for name in edits]
        with kept_if_stopped(plan):
            arms, best = carry_out(plan, task, from_recipe, against, scripts)
            return conclude(plan, task, arms, best, notes, outputs)


def carry_out(
    plan: Plan, task: TaskData, from_recipe: bool, against: str | None, scripts: str | None
) -> tuple[dict[str, Any], "Best | None"]:
    with Worker(scripts=scripts) as worker:
        from selfpretrain.fitting.published import finetune_published  # these imports overlap the worker's
        from selfpretrain.fitting.schedule import Schedule

        schedule = Schedule(plan, worker, task, from_recipe)
        arms = schedule.run()
        if against:
            arms["against"] = finetune_published("offshelf", against, schedule.arms)
    return arms, schedule.best


@contextlib.contextmanager
def kept_if_stopped(plan: Plan) -> Iterator[None]:
    try:
        yield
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


def conclude(
    plan: Plan, task: TaskData, arms: dict[str, Any], best: "Best | None", notes: list[str], outputs: Outputs
) -> dict[str, Any]:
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
    recipe, products = plan.recipe(chosen), hand_over(plan.folder, task, arms, best)
    if products["model"].facts["run"] == arms.get("tapt", {}).get("run"):
        model_arm = "tapt"
    summary = summarise(plan.folder, recipe, task, arms, products, plan.budget or plan.spent)
    summary |= {"model_arm": model_arm, "budget_seconds": plan.budget, "seconds": round(plan.spent)}
    if not plan.blends:  # it comes to the verdict that its own release would have given
        summary["verdict"] = [verdict(name, difference) for name, difference in summary["differences"].items()]
    if earlier := recipe.finetune.pretrained:
        summary["pretrained"], note = reuse.account_of(earlier, plan.folder, task)
        notes = [note, *notes]
        if recipe.data.unlabeled_file:
            summary["verdict"].append(reuse.on_unlabelled_text(summary, recipe.finetune.student_rows or 0))
    summary["notes"] = plan.notes + notes + summary["notes"]
    outputs.write_text(plan.folder / REPORT, report_page(plan.folder, summary, task, products))
    outputs.write_text(plan.folder / SUMMARY, json.dumps(summary, indent=2, ensure_ascii=False) + "\n")
    return summary
