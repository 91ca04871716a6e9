"""`selfpretrain fit`: from labelled data to a model and a verdict, within a time budget."""

import contextlib
import logging
import math
import re
import shlex
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from selfpretrain import calm_threads  # noqa: F401
from selfpretrain.commands import reuse
from selfpretrain.commands.fit_data import settle_data, split_data, unseen_flags
from selfpretrain.commands.frame_files import FrameFiles
from selfpretrain.data.task import TaskData, check_classes
from selfpretrain.errors import InputError, RunError, writing
from selfpretrain.fitting import best, sizing
from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.job import Job
from selfpretrain.fitting.migration import read_plan
from selfpretrain.fitting.plan import FOR_PUBLISHED_IF_ASKED, OF_THE_MACHINE, RECIPE, REPORT, SUMMARY, Plan, claim
from selfpretrain.fitting.scheduler import Scheduler
from selfpretrain.fitting.scripts import Scripts
from selfpretrain.fitting.table import Row, read_table
from selfpretrain.fitting.timing import recipe_for_the_encoder_alone, sized_recipe
from selfpretrain.kinds import KINDS, renames
from selfpretrain.members import load_member, member_type
from selfpretrain.modeling.devices import use_threads
from selfpretrain.outputs import Outputs
from selfpretrain.recipe.flags import SHORT, pop_name, pop_switch
from selfpretrain.recipe.identity import is_incidental
from selfpretrain.recipe.keys import flag_key, type_of_flag
from selfpretrain.recipe.merge import Recipe, load_recipe
from selfpretrain.recipe.request import is_recipe, requested_recipe
from selfpretrain.recipe.script_code import edited_digest, is_same_code, script_digest
from selfpretrain.recipe.scripts import remark_on_edits, script_file
from selfpretrain.runs.arguments import check_trackers, device_of
from selfpretrain.runs.folder import IDENTITY, locked, read_stored
from selfpretrain.runs.hardware import unseen_gpu
from selfpretrain.runs.jobs import data_name, identity_of, model_identity, pretraining_start
from selfpretrain.runs.starts import find_pretrained, outside_weights
from selfpretrain.runs.worker import Worker
from selfpretrain.storage import digest, read_json

log = logging.getLogger(__name__)

DEFAULT_BUDGET, BUDGET_WITHOUT_PRETRAINING = "10m", "5m"
FIRST_RUNS = ("random-*", "pretrain", "offshelf-*")
PUBLISHED, RENAME = "fit.published_encoder", "data.rename"


def dotted_flags(names: list[str], flags: dict[str, Any], scripts: str | None) -> dict[str, Any]:
    if scripts and (own := [key for key in flags if "." not in key and not type_of_flag(SHORT.get(key, key), True)]):
        raise InputError(
            f"--{own[0]}: unknown key. Write a script's own as --pretrain.extra.KEY or --finetune.extra.KEY."
        )
    flags = {PUBLISHED if flag == "published" else flag: value for flag, value in flags.items()}
    requested_recipe(names, flags)  # first, so that an error names the flag as it was typed
    for_pretraining = {f"pretrain.{flag}": flags[flag] for flag in OF_THE_MACHINE if flag in flags}
    return for_pretraining | {flag_key(SHORT.get(flag, flag), "finetune"): value for flag, value in flags.items()}


def check_machine(recipe: Recipe) -> None:
    """Refuse a missing device or tracker now, and not once a script needs it."""
    for stage in (recipe.pretrain, recipe.finetune):
        device_of(stage)
        check_trackers(stage)
    use_threads(recipe.finetune.threads)
    if recipe.finetune.asked_device != "cpu" and (unseen := unseen_gpu()):
        log.warning("warning: %s", unseen)  # the worker's own warnings are not shown


def flags_of_earlier_fit(names: list[str]) -> dict[str, Any]:
    """Return the flags for its published encoder that a fit's recipe.yaml cannot tell from the fit's own choices."""
    stored = read_plan(Path(names[0]).parent) if len(names) == 1 and Path(names[0]).name == RECIPE else None
    asked = {f"finetune.{key}" for key in FOR_PUBLISHED_IF_ASKED}
    return {key: value for key, value in (stored or {}).get("flags", {}).items() if key in asked}


def defaults_as_begun(output: str | None) -> dict[str, Any]:
    """Return the defaults that a fit in this folder began with, so that it goes on with its own words and split."""
    folder = Path(output or "")
    has_begun = any(folder.glob("*/run.json")) or (folder / SUMMARY).is_file()
    if not output or not has_begun or not read_plan(folder) or not (folder / RECIPE).is_file():
        return {}
    begun = load_recipe(str(folder / RECIPE), {}, "finetune", check_trainer=False)
    flags = {f"data.{key}": getattr(begun.data, key) for key in ("group_near_copies", "learn_word_rules")}
    return flags | {"finetune.max_answer_length": begun.finetune.max_answer_length}


def carry_over(before: Recipe, recipe: Recipe, flags: dict[str, Any]) -> None:
    if PUBLISHED not in flags and not recipe.fit.published_encoder and before.fit.published_encoder:
        log.info("The earlier fit had a published encoder, and so has this. --published null leaves it out.")
        flags[PUBLISHED] = before.fit.published_encoder
    if (kept := renames.parse(before.data.rename)) and flags.get(RENAME, True) is not None:
        log.info("The earlier fit had %s, and so has this. --rename null leaves that out.", renames.as_flag(kept))
        flags[RENAME] = renames.written(renames.one_after_another(kept, renames.parse(recipe.data.rename)))


def check_renames(typed: Any, source: Path | None, task: TaskData) -> None:
    """Those of an earlier fit may have nothing left to rename."""
    if names := renames.parse([typed] if isinstance(typed, str) else typed):
        kept = renames.parse(before.data.rename) if source and (before := reuse.fit_around(source)) else {}
        renames.require_known(names, {*task.found_classes, *renames.met_in(task.reports, names), *kept, *kept.values()})


def earlier_pretraining(names: list[str], flags: dict[str, Any]) -> Path | None:
    """The run that `--pretrained` names. What follows from it is added to `flags`."""
    recipe = requested_recipe(names, flags)
    if not (earlier := recipe.finetune.pretrained or recipe.fit.tapt_run):
        return None
    source = find_pretrained(earlier)
    if outside_weights(str(source)):
        flags |= {"finetune.pretrained": None, "fit.tapt_run": str(source)}
    else:
        flags |= reuse.settings_of(source, flags, bool(recipe.file)) | {"finetune.pretrained": earlier}
        if before := reuse.fit_around(source):
            carry_over(before, recipe, flags)
    return source


def edits_of(recipe: Recipe, task: TaskData, scripts: str | None) -> dict[str, str]:
    """The digest of each file that the user has edited, of those that this fit runs on."""
    used = [f"pretrain_{recipe.pretrain.objective}", str(KINDS[task.kind].script)]
    remark_on_edits(used, scripts)
    edits = {f"run_{name}.py": code for name in used if (code := edited_digest(script_file(name, scripts)))}
    rows = read_table(scripts)
    return edits | ({"recipes/fit.yaml": digest(repr(rows))} if rows != read_table() else {})


def place_for(
    recipe: Recipe, task: TaskData, budget: Deadline, beside: list[Any], output: str | None
) -> tuple[str, Path]:
    """A digest of what the user asked for, less whatever may change between two sittings; and its folder."""
    stages = [
        identity_of(recipe, "pretrain", task, pretraining_start(recipe)),
        identity_of(recipe, "finetune", task, None),
    ]
    asked = [{key: value} for key, value in recipe.section("fit").items() if key not in ("tapt_run", "against")]
    request = digest(
        [stages, recipe.finetune.learning_rates, budget.seconds if budget.is_set else None, *beside, *asked]
    )
    name = re.sub(r"[^\w.]+", "-", f"{data_name(recipe)}-{request[:12]}")
    return request, Path(output or Path("runs", "fit", name))


def check_same_work(folder: Path, task: TaskData, flags: dict[str, Any], scripts: str | None) -> None:
    """For a fit that goes on from its own recipe, whatever the defaults are today."""
    if changed := [key for key in flags if key.startswith("fit.") or not is_incidental(key.partition(".")[2])]:
        raise InputError(f"--{changed[0]}: {folder} goes on as it was begun. Choose a new folder.")
    runs = [read_json(file) for pattern in FIRST_RUNS for file in folder.glob(f"{pattern}/{IDENTITY}")]
    known = {key.removeprefix("data."): value for run in runs[:1] for key, value in run["identity"].items()}
    if not runs and (summary := read_stored(folder / SUMMARY)):  # it finetuned nothing
        known = summary["provenance"]["splits"]
    if "train" not in known:
        raise InputError(f"{folder} was stopped before its first run. Give the command that began it.")
    if any(known.get(role) != own.fingerprint(labels=True) for role, own in task.splits.items()):
        raise InputError(f"--output_dir: the data has changed since {folder} was begun. Choose a new folder.")
    for run in runs:
        if "code" in run and not is_same_code(run["code"], script_digest(script_file(run["script"], scripts))):
            raise InputError(f"{folder} was begun with another run_{run['script']}.py. Name its folder with --scripts.")


def is_finished(summary: dict[str, Any], against: str | None) -> bool:
    """Whether it has that arm already, from the checkpoint as it is today."""
    if not against:
        return True
    from selfpretrain.members.published import version_of

    arm = summary["arms"].get("against", {})
    return arm.get("name") == against and arm.get("version") in (None, version_of(against))


def settle_published(recipe: Recipe, task: TaskData, budget: Deadline, begun: Path | None) -> str:
    """A fit that has `begun` goes on with the encoder that it chose, on any machine."""
    from selfpretrain.fitting import encoders

    asked = str(recipe.fit.published_encoder)
    if begun and (begun / RECIPE).is_file() and not Path(asked).is_dir():
        asked = load_recipe(str(begun / RECIPE), {}, "finetune").fit.published_encoder or asked
    return encoders.settled(asked, task, recipe, budget.seconds)


def check_checkpoints(recipe: Recipe, task: TaskData, budget: Deadline) -> None:
    for name in filter(None, (recipe.fit.published_encoder, recipe.fit.against, recipe.fit.tapt_run)):
        from selfpretrain.members.published import check_published

        before = budget.spent
        check_published(name, task)
        budget.started += budget.spent - before  # a download is not part of the budget


def run_fit(
    names: list[str], flags: dict[str, Any], budget: Deadline, frames: FrameFiles | None = None
) -> dict[str, Any]:
    """The caller starts `budget`, so that the seconds of importing this module count too."""
    flags = dict(flags)
    given, output, scripts = flags.pop("budget", None), pop_name(flags, "output_dir"), pop_name(flags, "scripts")
    outputs = Outputs("fit", overwrite=pop_switch(flags, "overwrite"), own_folder=True)
    flags = dotted_flags(names, flags, scripts)
    given_flags = {key: value for key, value in flags.items() if key != "fit.against"}
    flags = flags_of_earlier_fit(names) | defaults_as_begun(output) | flags
    source = earlier_pretraining(names, flags)
    if given or not any(map(is_recipe, names)):
        is_quick = flags.get("finetune.pretrained") and not flags.get(PUBLISHED)
        default = BUDGET_WITHOUT_PRETRAINING if is_quick else DEFAULT_BUDGET
        budget.seconds = sizing.parse_budget(given or default)

    recipe, task = settle_data(names, flags)
    check_machine(recipe)
    check_renames(given_flags.get(RENAME), source, task)
    edits = edits_of(recipe, task, scripts)
    beside = [*edits.values(), *[model_identity(str(source))] * bool(source)]
    request, folder = place_for(recipe, task, budget, beside, output)
    stored = read_plan(folder) or {}
    if stored and [Path(name).resolve() for name in names] == [(folder / RECIPE).resolve()]:
        check_same_work(folder, task, given_flags, scripts)
        request, flags = stored["request"], stored["flags"] | flags
        budget.seconds = sizing.parse_budget(given) if given else stored["budget"] or math.inf
    elif stored.get("request") != request:  # or it goes on with the split that it has
        flags |= unseen_flags(recipe, source)
        recipe, task = split_data(names, flags)
        request, folder = place_for(recipe, task, budget, beside, output)
    check_classes(task)
    if recipe.fit.published_encoder:
        begun = folder if (read_plan(folder) or {}).get("request") == request else None
        flags[PUBLISHED] = recipe.fit.published_encoder = settle_published(recipe, task, budget, begun)
    check_checkpoints(recipe, task, budget)
    rows = [row.with_share(KINDS[task.kind].shares.get(row.name)) for row in read_table(scripts)]

    with writing(folder), locked(folder):
        earlier = claim(folder, request, rows)
        if (summary := read_stored(folder / SUMMARY)) and is_finished(summary, recipe.fit.against):
            log.info("%s is finished already.", folder)
            return summary | {"folder": str(folder)}
        outputs.check(folder / SUMMARY, folder / REPORT)
        if frames and frames.written:
            names, flags = frames.kept_in(folder, task, names), frames.kept_in(folder, task, flags)
            recipe, task = split_data(names, flags)
        recipe.suit(task.kind)
        plan = Plan(folder, request, flags, budget, recipe, is_sized=not budget.is_set)
        if earlier:
            plan.go_on_from(earlier)
        plan.save()
        sides = reuse.save_sides(folder, task, recipe.data)
        if recipe.data.sides_file:
            flags["data.sides_file"] = recipe.data.sides_file = str(sides)
        if source and recipe.finetune.pretrained:
            reuse.take_over(source, folder)
        with kept_if_stopped(plan):
            job = carry_out(names, plan, task, rows, scripts)
            from selfpretrain.commands.fit_summary import conclude

            notes = [f"{name} was edited, so this is not the shipped method." for name in edits]
            return conclude(job, rows, notes, outputs)


def carry_out(names: list[str], plan: Plan, task: TaskData, rows: list[Row], scripts: str | None) -> Job:
    """The first members train on one core, while the worker makes its vocabulary on the others."""
    can_do_without = any(row.key == "own_networks" for row in rows)  # the user may have a table of their own
    if not plan.is_sized and "fit.validation_rows" not in plan.flags:
        plan.decided.fit.validation_rows = None  # an earlier fit's recipe has it for that fit's budget
    if not plan.is_sized and can_do_without and (recipe := recipe_for_the_encoder_alone(names, plan, task)):
        plan.decided, plan.is_sized = recipe, True
    with Worker(scripts=scripts) as worker:
        train = task.finetuning_rows("train", plan.decided)
        load = partial(load_member, device=plan.decided.finetune.asked_device)
        blend = best.Best(plan.folder / best.FOLDER, task, train, plan.decided, load)
        job = Job(plan, task, train, blend, Scripts(worker, plan, str(KINDS[task.kind].script)))
        if not plan.is_sized:
            helper = ThreadPoolExecutor(1)
            plan.sizing = helper.submit(sized_recipe, names, plan, worker, task)
            helper.shutdown(wait=False)
        Scheduler(job, member_type, plan.budget).run(rows)
    return job


@contextlib.contextmanager
def kept_if_stopped(plan: Plan) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, RunError):
        if score := (read_stored(plan.folder / best.FOLDER / best.FILE) or {}).get("validation"):
            log.warning(
                "The best model so far scores %.1f on validation. The same command resumes, or use it as it is:\n  %s",
                100 * score,
                shlex.join(["selfpretrain", "predict", str(plan.folder), "FILE"]),
            )
        with contextlib.suppress(RunError):  # the disk may be full
            plan.save()
        raise
