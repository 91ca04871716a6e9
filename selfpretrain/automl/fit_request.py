"""What the user asked of `fit`: its flags, what carries over from an earlier fit, and the folder for the work."""

import logging
import re
from pathlib import Path
from typing import Any

from selfpretrain.automl import reuse
from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.migration import SETTLED_BY_OLD_FITS, read_plan
from selfpretrain.automl.planning.portfolio import read_portfolio
from selfpretrain.automl.state import (
    FOR_PUBLISHED_IF_ASKED,
    OF_THE_MACHINE,
    PRETRAINING_ON_THE_MACHINE,
    RECIPE,
    SUMMARY,
    is_remembered,
)
from selfpretrain.config.flags import SHORT
from selfpretrain.config.identity import is_incidental
from selfpretrain.config.keys import flag_key, type_of_flag
from selfpretrain.config.merge import Recipe, load_recipe
from selfpretrain.config.request import requested_recipe
from selfpretrain.config.script_code import edited_digest, is_same_code, script_digest
from selfpretrain.config.scripts import remark_on_edits, script_file
from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError
from selfpretrain.models.checkpoint_origin import find_pretrained, outside_weights
from selfpretrain.models.devices import use_threads
from selfpretrain.records import IDENTITY, read_stored
from selfpretrain.storage import digest, read_json
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.tables import renames
from selfpretrain.training.runs.arguments import check_trackers, device_of
from selfpretrain.training.runs.hardware import unseen_gpu
from selfpretrain.training.runs.jobs import data_name, identity_of, pretraining_start

log = logging.getLogger(__name__)

FIRST_RUNS = ("random-*", "pretrain", "offshelf-*")
PUBLISHED, RENAME = "fit.published_encoder", "data.rename"
ABOUT_OWN_NETWORKS = tuple(
    """model encoder. pretrain. finetune.pretrained finetune.learning_rate fit.student_rows fit.extra_seeds
    fit.against""".split()
)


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


def plan_beside(names: list[str]) -> dict[str, Any] | None:
    """Return the plan of the fit whose recipe.yaml the user has named, if they have."""
    return read_plan(Path(names[0]).parent) if len(names) == 1 and Path(names[0]).name == RECIPE else None


def changed_settings(flags: dict[str, Any]) -> list[str]:
    """Return the flags that change how it trains. Other data can take the same steps."""
    flags = {key: value for key, value in flags.items() if not key.startswith("data.")}
    return [
        key for key in flags if key.startswith("fit.") or is_remembered(key) or not is_incidental(key.partition(".")[2])
    ]


def earlier_budget(names: list[str], flags: dict[str, Any]) -> str | None:
    """With a changed setting, a fit's steps cannot be repeated. It is planned anew, within the budget that it had."""
    stored = plan_beside(names) or {}
    return f"{stored['budget']:f}s" if "done" in stored and stored["budget"] and changed_settings(flags) else None


def flags_of_earlier_fit(names: list[str], has_budget: bool) -> dict[str, Any]:
    """Return the flags that a fit's recipe.yaml cannot tell from that fit's own choices. A new budget undoes those."""
    if not (stored := plan_beside(names)):
        return {}
    asked = {f"finetune.{key}" for key in FOR_PUBLISHED_IF_ASKED}
    chosen = ["fit.validation_rows"] if "done" in stored else SETTLED_BY_OLD_FITS
    undone = {key: stored["flags"].get(key) for key in chosen if has_budget}
    return undone | {key: value for key, value in stored["flags"].items() if key in asked}


def asked_of_the_planner(recipe: Recipe, flags: dict[str, Any]) -> dict[str, Any]:
    """Return what the user has set in the fit section. A flag that is about our own networks asks for them."""
    asked = {key: value for key, value in recipe.section("fit").items() if value is not None}
    if "finetune.max_seq_length" in flags:
        asked["published_length"] = recipe.finetune.max_seq_length
    if recipe.finetune.max_eval_samples:
        asked["validation_rows"] = recipe.finetune.max_eval_samples
    given = {key for key, value in flags.items() if str(value) not in ("None", "0")}
    given -= {"pretrain.objective", *PRETRAINING_ON_THE_MACHINE}  # `fit` sets those itself
    return ({"own_networks": True} if any(key.startswith(ABOUT_OWN_NETWORKS) for key in given) else {}) | asked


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
    portfolio = read_portfolio(task.kind, scripts)
    return edits | ({"recipes/fit.yaml": digest(repr(portfolio))} if portfolio != read_portfolio(task.kind) else {})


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


def finished_summary(folder: Path, against: str | None) -> dict[str, Any] | None:
    """Return the summary of a finished fit, unless it lacks the arm `against` from the checkpoint as it is today."""
    if not (summary := read_stored(folder / SUMMARY)) or not against:
        return summary
    from selfpretrain.automl.learners.published import version_of

    arm = summary["arms"].get("against", {})
    return summary if arm.get("name") == against and arm.get("version") in (None, version_of(against)) else None
