"""`selfpretrain fit`: from labelled data to a model and a verdict, within a time budget.

`run_fit` is the entry point. Throughout, `names` are the command's positional arguments: data files, or a recipe.
"""

import contextlib
import logging
import math
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from selfpretrain import thread_settings  # noqa: F401
from selfpretrain.automl import fit_request, reuse
from selfpretrain.automl.class_names import class_flags
from selfpretrain.automl.deadline import Deadline, parse_budget
from selfpretrain.automl.display import plan_text
from selfpretrain.automl.executor import Executor
from selfpretrain.automl.fit_data import leak_guard_flags, settle_data, split_data
from selfpretrain.automl.fit_request import PUBLISHED, RENAME
from selfpretrain.automl.frame_files import FrameFiles
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.planning import encoders, sizing
from selfpretrain.automl.planning.facts import Facts
from selfpretrain.automl.planning.measuring import measure
from selfpretrain.automl.planning.planner import Options, Step, plan
from selfpretrain.automl.planning.portfolio import read_portfolio
from selfpretrain.automl.planning.setup import Setup, choose_setup
from selfpretrain.automl.scripts import Scripts
from selfpretrain.automl.state import State, claim, read_done
from selfpretrain.automl.validation import ValidationSet
from selfpretrain.config.flags import pop_name, pop_switch
from selfpretrain.config.request import is_recipe, requested_recipe
from selfpretrain.data.task import TaskData, check_classes
from selfpretrain.errors import RunError, writing
from selfpretrain.inference.fits import migration
from selfpretrain.inference.fits.layout import ENSEMBLE_FILE, ENSEMBLE_FOLDER, RECIPE, REPORT, SUMMARY
from selfpretrain.outputs import Outputs
from selfpretrain.records import read_stored
from selfpretrain.tasks import KINDS
from selfpretrain.training.runs.folder import locked
from selfpretrain.training.runs.identity import model_identity
from selfpretrain.training.runs.worker import Worker

log = logging.getLogger(__name__)

DEFAULT_BUDGET, BUDGET_WITHOUT_PRETRAINING = "10m", "5m"


def refund_test_reading(task: TaskData, budget: Deadline, reading_seconds: float) -> None:
    """Give the budget back the time that a test file took to read, so that its size does not decide what is trained."""
    test, train = task.splits["test"], task.splits["train"]
    if test.stored is not train.stored:  # the test rows have a file of their own
        test_rows = len(test) + len(task.left_out("test"))
        other_rows = len(task.splits["validation"]) + sum(map(len, task.corpus))
        budget.started += reading_seconds * test_rows / (test_rows + other_rows)


def steps_to_repeat(names: list[str], budget: Deadline, flags: dict[str, Any]) -> tuple[Setup | None, list[Step]]:
    """Return the setup and the steps of a finished fit, if the user has named its recipe and changed nothing."""
    stored = fit_request.plan_of_named_recipe(names) or {}
    # A fit with `stored_folders` was begun by a release that did not record its steps.
    is_repeatable = stored.get("fit_seconds") and not stored["stored_folders"]
    if budget.is_set or fit_request.changed_settings(flags) or not is_repeatable:
        return None, []
    return Setup.of(stored["setup"]), [done.step for done in read_done(stored) if done.folders]


def prepare(names: list[str], state: State, task: TaskData, scripts_dir: str | None) -> tuple[Facts, Options]:
    """Measure the data and the device, and put the choices for the whole fit into `state`. No file is written."""
    budget, recipe = state.budget, state.recipe
    finished = migration.steps_that_made(state.stored_folders)
    if recipe.finetune.pretrained:
        finished |= {"pretrain"}
    requested = fit_request.planner_settings(recipe, state.flags)
    if "random" in finished:  # the fit began with our own encoder, so it goes on with it
        requested.setdefault("own_networks", True)

    with budget.paused():  # this may call the Hub
        if recipe.fit.published_encoder and not state.setup:
            state.flags[PUBLISHED] = recipe.fit.published_encoder = encoders.pin_commit(recipe.fit.published_encoder)
        allowed = state.setup.encoders if state.setup else encoders.allowed_encoders(recipe, task)
    facts = measure(task, recipe, tuple(allowed))
    state.setup = state.setup or choose_setup(facts, budget.seconds, requested)
    if not state.is_sized:
        state.recipe, state.is_sized = sizing.sized_recipe(names, state.flags, task, facts, budget.seconds), True
    if state.setup.validation_rows < facts.validation_rows:
        state.recipe.fit.validation_rows = state.setup.validation_rows
    return facts, Options(
        portfolio=read_portfolio(task.kind, scripts_dir),
        setup=state.setup,
        requested=requested,
        seed=state.recipe.finetune.trainer_settings.seed,
        own_weights=sizing.own_weights(state.recipe),
        finished=finished,
        interrupted=state.current.name if state.current else None,
    )


def train_models(
    state: State, task: TaskData, facts: Facts, options: Options, worker: Worker, script_is_edited: bool
) -> Executor:
    """Execute the plan within the budget, and then finetune the checkpoint that `--against` names."""
    recipe, script = state.recipe, str(KINDS[task.kind].script)
    worker.load(script)  # its imports then overlap the first steps
    scripts = Scripts(worker, state.folder, state.folder / RECIPE, script, state.flags, state.note)
    scripts = replace(scripts, shows_progress=not state.budget.is_set, scores_test=script_is_edited)
    train = task.finetuning_rows("train", recipe)
    executor = Executor(state, Inputs(task, train, ValidationSet.of(task, train, recipe), recipe, scripts))
    executor.run(facts, options)
    if recipe.fit.against:
        from selfpretrain.automl.learners.published import finetune_named

        log.info("Finetuning %s, outside the budget", recipe.fit.against)
        inputs = replace(executor.inputs, scripts=replace(scripts, shows_progress=True, scores_test=True))
        executor.best_by_step["against"] = finetune_named("against", recipe.fit.against, inputs, Deadline())
    return executor


def run_fit(
    names: list[str], flags: dict[str, Any], budget: Deadline, frames: FrameFiles | None = None
) -> dict[str, Any]:
    """Run or resume a fit, and return its summary. With the flag `plan`, return the planned steps instead.

    The caller starts the clock of `budget`, so that the imports count too. Its length is set here.
    """
    # 1. What the user asks for
    flags = dict(flags)
    budget_text = flags.pop("budget", None)
    output, scripts_dir = pop_name(flags, "output_dir"), pop_name(flags, "scripts")
    outputs = Outputs("fit", overwrite=pop_switch(flags, "overwrite"), own_folder=True)
    only_plans = pop_switch(flags, "plan")
    flags = fit_request.dotted_flags(names, flags, scripts_dir)
    typed_flags = {key: value for key, value in flags.items() if key != "fit.against"}
    budget_text = budget_text or fit_request.earlier_budget(names, typed_flags)
    flags = fit_request.flags_of_earlier_fit(names, bool(budget_text)) | fit_request.original_defaults(output) | flags
    pretrained = fit_request.resolve_pretrained(names, flags)
    if budget_text or not any(map(is_recipe, names)):  # a recipe without a budget runs as it stands
        skips_pretraining = flags.get("finetune.pretrained") and not flags.get(PUBLISHED)
        default = BUDGET_WITHOUT_PRETRAINING if skips_pretraining else DEFAULT_BUDGET
        budget.seconds = parse_budget(budget_text or default)

    if (recipe := requested_recipe(names, flags)).fit.classes:
        from selfpretrain.automl.from_names import fit_from_names

        flags |= class_flags(recipe)
        fit_request.check_machine(recipe := requested_recipe(names, flags))
        if summary := fit_from_names(recipe, flags, budget, output, outputs, only_plans, frames):
            return summary

    # 2. The data, its split and the folder
    reading = Deadline()
    recipe, task = settle_data(names, flags)
    fit_request.check_machine(recipe)
    fit_request.check_renames(typed_flags.get(RENAME), pretrained, task)
    edits = fit_request.edited_files(recipe, task, scripts_dir)
    other_inputs: list[Any] = list(edits.values())
    if pretrained:
        other_inputs.append(model_identity(str(pretrained)))
    request, folder = fit_request.digest_and_folder(recipe, task, budget, other_inputs, output)
    stored = migration.read_plan(folder) or {}  # plan.json, whose keys `State.save` writes
    if stored and [Path(name).resolve() for name in names] == [(folder / RECIPE).resolve()]:  # its own recipe is named
        fit_request.check_resumable(folder, task, typed_flags, scripts_dir)
        request, flags = stored["request"], stored["flags"] | flags
        budget.seconds = parse_budget(budget_text) if budget_text else stored["budget"] or math.inf
    elif stored.get("request") != request:  # a fit that resumes keeps the split that it has
        flags |= leak_guard_flags(recipe, pretrained)
        recipe, task = split_data(names, flags)
        request, folder = fit_request.digest_and_folder(recipe, task, budget, other_inputs, output)
    check_classes(task)
    refund_test_reading(task, budget, reading.spent)
    resumes = stored.get("request") == request
    if resumes and not only_plans and (summary := fit_request.finished_summary(folder, recipe.fit.against)):
        log.info("%s is finished already.", folder)
        return summary | {"folder": str(folder)}

    # 3. Measure and plan
    recipe.suit(task.kind)
    setup, repeated = steps_to_repeat(names, budget, typed_flags)
    state = State(folder, request, flags, budget, recipe, is_sized=not budget.is_set, setup=setup, repeated=repeated)
    if resumes:
        state.go_on_from(stored)
    facts, options = prepare(names, state, task, scripts_dir)
    if only_plans:
        steps = state.repeated or plan(facts, state.seconds_left, options, state.done)
        return {"steps": [step.outline for step in steps], "text": plan_text(steps, options.setup, budget)}
    with budget.paused():  # a download is not part of the budget
        parameter_counts = encoders.download_and_check(options.setup, state.recipe, task)

    # 4. Execute, and report
    with writing(folder), locked(folder):
        claim(folder, request, [candidate.name for candidate in options.portfolio] + ["against"])
        outputs.check(folder / SUMMARY, folder / REPORT)
        if frames and frames.written:  # the recipe must name lasting copies of the DataFrames
            with_copies, task = split_data(frames.copy_into(folder, task, names), frames.copy_into(folder, task, flags))
            state.recipe.data = with_copies.data
        if resumes and "done" not in stored:  # begun by a release that did not record its steps
            migration.remove_unfinished_finetuning(folder)
        state.save()
        sides_file = reuse.save_sides(folder, task, state.recipe.data)
        if state.recipe.data.sides_file:
            state.recipe.data.sides_file = str(sides_file)
        if pretrained and recipe.finetune.pretrained:
            reuse.copy_pretraining(pretrained, folder)
        with saved_if_stopped(state):
            with Worker(scripts=scripts_dir) as worker:
                script_is_edited = f"run_{KINDS[task.kind].script}.py" in edits
                executor = train_models(state, task, facts, options, worker, script_is_edited)
            from selfpretrain.automl.reporting.fit_summary import conclude

            notes = [f"{name} was edited, so this is not the shipped method." for name in edits]
            return conclude(executor, options, parameter_counts, notes, outputs)


@contextlib.contextmanager
def saved_if_stopped(state: State) -> Iterator[None]:
    """On Ctrl-C or a failed run, save the state, and tell the user how to use the model so far."""
    try:
        yield
    except (KeyboardInterrupt, RunError):
        if score := (read_stored(state.folder / ENSEMBLE_FOLDER / ENSEMBLE_FILE) or {}).get("validation"):
            log.warning(
                "The best model so far scores %.1f on validation. Run the same command to resume, or use it now:\n  %s",
                100 * score,
                shlex.join(["selfpretrain", "predict", str(state.folder), "FILE"]),
            )
        with contextlib.suppress(RunError):  # the disk may be full
            state.save()
        raise
