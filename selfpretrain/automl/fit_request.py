"""What the user asked of `fit`: its flags, what carries over from an earlier fit, and the folder for the work."""

import logging
import re
from pathlib import Path
from typing import Any

from selfpretrain.automl import reuse
from selfpretrain.automl.deadline import Deadline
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
from selfpretrain.inference.fits.migration import SETTLED_BY_OLD_FITS, read_plan
from selfpretrain.models.checkpoint_origin import find_pretrained, outside_weights
from selfpretrain.models.devices import use_threads
from selfpretrain.records import IDENTITY, read_stored
from selfpretrain.storage import digest, read_json
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.tables import renames
from selfpretrain.training.runs.arguments import check_trackers, device_of
from selfpretrain.training.runs.hardware import unseen_gpu
from selfpretrain.training.runs.identity import data_name, identity_of
from selfpretrain.training.runs.starting_point import pretraining_start

log = logging.getLogger(__name__)

FIRST_RUNS = ("random-*", "pretrain", "offshelf-*")  # a fit's first script run is in one of these folders
PUBLISHED, RENAME = "fit.published_encoder", "data.rename"
# A flag that starts with one of these is about our own encoder, so it implies `own_networks`.
ABOUT_OWN_NETWORKS = tuple(
    """model encoder. pretrain. finetune.pretrained finetune.learning_rate fit.student_rows fit.extra_seeds
    fit.against""".split()
)


def dotted_flags(names: list[str], flags: dict[str, Any], scripts_dir: str | None) -> dict[str, Any]:
    """Return the flags under their full recipe keys, such as `finetune.batch_size` for `batch_size`.

    A flag that names no stage goes to finetuning. One about the machine, such as `device`, goes to pretraining too.
    """
    if scripts_dir:
        unknown = [key for key in flags if "." not in key and not type_of_flag(SHORT.get(key, key), check_trainer=True)]
        if unknown:
            raise InputError(
                f"--{unknown[0]}: unknown key. Write a script's own as --pretrain.extra.KEY or --finetune.extra.KEY."
            )
    flags = {PUBLISHED if flag == "published" else flag: value for flag, value in flags.items()}
    requested_recipe(names, flags)  # validate first, so that an error names the flag as it was typed
    for_pretraining = {f"pretrain.{flag}": flags[flag] for flag in OF_THE_MACHINE if flag in flags}
    return for_pretraining | {flag_key(SHORT.get(flag, flag), "finetune"): value for flag, value in flags.items()}


def check_machine(recipe: Recipe) -> None:
    """Refuse a missing device or tracker before any script needs it, and set the number of threads."""
    for stage in (recipe.pretrain, recipe.finetune):
        device_of(stage)
        check_trackers(stage)
    use_threads(recipe.finetune.threads)
    if recipe.finetune.requested_device != "cpu" and (unseen := unseen_gpu()):
        log.warning("warning: %s", unseen)  # the worker's own warnings are not shown


def plan_of_named_recipe(names: list[str]) -> dict[str, Any] | None:
    """Return the plan.json of the fit whose recipe.yaml the user has named, or None if they named something else."""
    return read_plan(Path(names[0]).parent) if len(names) == 1 and Path(names[0]).name == RECIPE else None


def changes_result(flag: str) -> bool:
    """Return whether a dotted flag can change what is trained, unlike one about logging or saving."""
    return flag.startswith("fit.") or not is_incidental(flag.partition(".")[2])


def changed_settings(flags: dict[str, Any]) -> list[str]:
    """Return the flags that change how a fit trains. Data flags do not count, as other data can take the same steps."""
    return [flag for flag in flags if not flag.startswith("data.") and (changes_result(flag) or is_remembered(flag))]


def earlier_budget(names: list[str], flags: dict[str, Any]) -> str | None:
    """Return the budget of the fit whose recipe is named, if a changed setting means that it must be planned anew."""
    stored = plan_of_named_recipe(names) or {}
    return f"{stored['budget']:f}s" if "done" in stored and stored["budget"] and changed_settings(flags) else None


def flags_of_earlier_fit(names: list[str], has_budget: bool) -> dict[str, Any]:
    """Return the flags to restore when the user names an earlier fit's recipe.yaml.

    That file does not say which values the user chose, and which the fit chose. plan.json does. With a new budget,
    the fit's own choices are reset.
    """
    if not (stored := plan_of_named_recipe(names)):
        return {}
    for_published = {f"finetune.{key}" for key in FOR_PUBLISHED_IF_ASKED}
    chosen_by_fit = ["fit.validation_rows"] if "done" in stored else SETTLED_BY_OLD_FITS  # old ones lack `done`
    reset = {key: stored["flags"].get(key) for key in chosen_by_fit} if has_budget else {}
    return reset | {key: value for key, value in stored["flags"].items() if key in for_published}


def planner_settings(recipe: Recipe, flags: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of the recipe's fit section that the user has set, or that their other flags imply."""
    settings = {key: value for key, value in recipe.section("fit").items() if value is not None}
    if "finetune.max_seq_length" in flags:
        settings["published_length"] = recipe.finetune.max_seq_length
    if recipe.finetune.max_eval_samples:
        settings["validation_rows"] = recipe.finetune.max_eval_samples
    given = {key for key, value in flags.items() if str(value) not in ("None", "0")}  # those switch a thing off
    given -= {"pretrain.objective", *PRETRAINING_ON_THE_MACHINE}  # `fit` sets those itself
    if any(key.startswith(ABOUT_OWN_NETWORKS) for key in given):
        settings.setdefault("own_networks", True)
    return settings


def original_defaults(output: str | None) -> dict[str, Any]:
    """Return some defaults as they were when the fit in this folder began, so that it reads and splits as it did."""
    folder = Path(output or "")
    has_begun = any(folder.glob("*/run.json")) or (folder / SUMMARY).is_file()
    if not output or not has_begun or not read_plan(folder) or not (folder / RECIPE).is_file():
        return {}
    original = load_recipe(str(folder / RECIPE), {}, "finetune", check_trainer=False)
    flags = {f"data.{key}": getattr(original.data, key) for key in ("group_near_copies", "learn_word_rules")}
    return flags | {"finetune.max_answer_length": original.finetune.max_answer_length}


def carry_over(earlier: Recipe, recipe: Recipe, flags: dict[str, Any]) -> None:
    """Add an earlier fit's published encoder and class renames to `flags`, unless the user has switched them off."""
    if PUBLISHED not in flags and not recipe.fit.published_encoder and earlier.fit.published_encoder:
        log.info("The earlier fit had a published encoder, so this one has too. Pass --published null to leave it out.")
        flags[PUBLISHED] = earlier.fit.published_encoder
    if (kept := renames.parse(earlier.data.rename)) and (RENAME not in flags or flags[RENAME] is not None):
        log.info("The earlier fit had %s, so this one has too. Pass --rename null to drop it.", renames.as_flag(kept))
        flags[RENAME] = renames.written(renames.one_after_another(kept, renames.parse(recipe.data.rename)))


def check_renames(typed: Any, pretrained: Path | None, task: TaskData) -> None:
    """Refuse a `--rename` of an unknown class. Classes that an earlier fit renamed count as known."""
    if names := renames.parse([typed] if isinstance(typed, str) else typed):
        earlier = reuse.recipe_of_enclosing_fit(pretrained) if pretrained else None
        kept = renames.parse(earlier.data.rename) if earlier else {}
        renames.require_known(names, {*task.found_classes, *renames.met_in(task.reports, names), *kept, *kept.values()})


def resolve_pretrained(names: list[str], flags: dict[str, Any]) -> Path | None:
    """Return the folder of the run that `--pretrained` names, and add the settings that follow from it to `flags`."""
    recipe = requested_recipe(names, flags)
    if not (earlier := recipe.finetune.pretrained or recipe.fit.tapt_run):
        return None
    source = find_pretrained(earlier)
    if outside_weights(str(source)):  # it is not self-pretrained, so it joins as the arm `tapt`
        flags |= {"finetune.pretrained": None, "fit.tapt_run": str(source)}
    else:
        flags |= reuse.encoder_settings(source, flags, bool(recipe.file)) | {"finetune.pretrained": earlier}
        if earlier_recipe := reuse.recipe_of_enclosing_fit(source):
            carry_over(earlier_recipe, recipe, flags)
    return source


def edited_files(recipe: Recipe, task: TaskData, scripts_dir: str | None) -> dict[str, str]:
    """Return the digest of each script or portfolio that this fit uses and the user has edited, by its name."""
    used = [f"pretrain_{recipe.pretrain.objective}", str(KINDS[task.kind].script)]
    remark_on_edits(used, scripts_dir)
    edits = {f"run_{name}.py": code for name in used if (code := edited_digest(script_file(name, scripts_dir)))}
    portfolio = read_portfolio(task.kind, scripts_dir)
    if portfolio != read_portfolio(task.kind):
        edits["recipes/fit.yaml"] = digest(repr(portfolio))
    return edits


def digest_and_folder(
    recipe: Recipe, task: TaskData, budget: Deadline, other_inputs: list[Any], output: str | None
) -> tuple[str, Path]:
    """Return a digest of what the user asked for, and the folder of the fit.

    A fit resumes if its digest is the same, so the digest leaves out whatever may change when it does.
    """
    stages = [
        identity_of(recipe, "pretrain", task, pretraining_start(recipe)),
        identity_of(recipe, "finetune", task, start=None),
    ]
    settings = [{key: value} for key, value in recipe.section("fit").items() if key not in ("tapt_run", "against")]
    seconds = budget.seconds if budget.is_set else None
    request = digest([stages, recipe.finetune.learning_rates, seconds, *other_inputs, *settings])
    name = re.sub(r"[^\w.]+", "-", f"{data_name(recipe)}-{request[:12]}")
    return request, Path(output or Path("runs", "fit", name))


def check_resumable(folder: Path, task: TaskData, flags: dict[str, Any], scripts_dir: str | None) -> None:
    """Refuse to resume a fit from its own recipe.yaml if the settings, the data or the scripts have changed.

    The request's digest cannot tell, as it depends on defaults that may differ between releases.
    """
    if changed := list(filter(changes_result, flags)):
        raise InputError(f"--{changed[0]}: {folder} can only resume with its original settings. Choose a new folder.")
    runs = [read_json(file) for pattern in FIRST_RUNS for file in folder.glob(f"{pattern}/{IDENTITY}")]
    fingerprints = {}
    if runs:
        fingerprints = {key.removeprefix("data."): value for key, value in runs[0]["identity"].items()}
    elif summary := read_stored(folder / SUMMARY):  # it finetuned nothing
        fingerprints = summary["provenance"]["splits"]
    if "train" not in fingerprints:
        raise InputError(f"{folder} was stopped before its first run. Give the command that began it.")
    if any(fingerprints.get(name) != split.fingerprint(labels=True) for name, split in task.splits.items()):
        raise InputError(f"--output_dir: the data has changed since {folder} was begun. Choose a new folder.")
    for run in runs:
        if "code" in run and not is_same_code(run["code"], script_digest(script_file(run["script"], scripts_dir))):
            raise InputError(f"{folder} was begun with another run_{run['script']}.py. Name its folder with --scripts.")


def finished_summary(folder: Path, against: str | None) -> dict[str, Any] | None:
    """Return the summary of a finished fit, or None if there is still work to do.

    There is if `--against` names a checkpoint that the summary lacks, or that has changed since.
    """
    if not (summary := read_stored(folder / SUMMARY)) or not against:
        return summary
    from selfpretrain.automl.learners.published import version_of

    arm = summary["arms"].get("against", {})
    return summary if arm.get("name") == against and arm.get("version") in (None, version_of(against)) else None
