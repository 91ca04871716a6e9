"""`selfpretrain fit`: from labelled data to a model and a verdict, within a time budget."""

import contextlib
import logging
import math
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from selfpretrain import thread_settings  # noqa: F401
from selfpretrain.automl import ensemble, fit_request, migration, reuse
from selfpretrain.automl.deadline import Deadline, parse_budget
from selfpretrain.automl.display import plan_text
from selfpretrain.automl.executor import Executor
from selfpretrain.automl.fit_data import settle_data, split_data, unseen_flags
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
from selfpretrain.automl.state import RECIPE, REPORT, SUMMARY, State, claim, read_done
from selfpretrain.automl.validation import ValidationSet
from selfpretrain.config.flags import pop_name, pop_switch
from selfpretrain.config.request import is_recipe
from selfpretrain.data.task import TaskData, check_classes
from selfpretrain.errors import RunError, writing
from selfpretrain.outputs import Outputs
from selfpretrain.records import read_stored
from selfpretrain.tasks import KINDS
from selfpretrain.training.runs.folder import locked
from selfpretrain.training.runs.jobs import model_identity
from selfpretrain.training.runs.worker import Worker

log = logging.getLogger(__name__)

DEFAULT_BUDGET, BUDGET_WITHOUT_PRETRAINING = "10m", "5m"


def credit_test_file(task: TaskData, budget: Deadline, reading_seconds: float) -> None:
    """Give back the time that a test file took to read, so that its size does not decide what is trained."""
    test, train = task.splits["test"], task.splits["train"]
    if test.stored is not train.stored:
        test_rows = len(test) + len(task.left_out("test"))
        other_rows = len(task.splits["validation"]) + sum(map(len, task.corpus))
        budget.started += reading_seconds * test_rows / (test_rows + other_rows)


def earlier_steps(names: list[str], budget: Deadline, flags: dict[str, Any]) -> tuple[Setup | None, list[Step]]:
    """Return the setup and the steps of a finished fit, if the user has named its recipe and changed nothing."""
    stored = fit_request.plan_beside(names) or {}
    if (
        budget.is_set
        or fit_request.changed_settings(flags)
        or not stored.get("fit_seconds")
        or stored["stored_folders"]
    ):
        return None, []
    return Setup.of(stored["setup"]), [done.step for done in read_done(stored) if done.folders]


def prepare(names: list[str], state: State, task: TaskData, scripts: str | None) -> tuple[Facts, Options]:
    """Measure the data and the device, and make the choices that hold for the whole fit. It writes no file."""
    budget, recipe = state.budget, state.recipe
    stored = migration.steps_that_made(state.stored_folders) | ({"pretrain"} if recipe.finetune.pretrained else set())
    asked = ({"own_networks": True} if "random" in stored else {}) | fit_request.asked_of_the_planner(
        recipe, state.flags
    )
    with budget.paused():  # it may ask the Hub
        if recipe.fit.published_encoder and not state.setup:
            state.flags[PUBLISHED] = recipe.fit.published_encoder = encoders.pinned(recipe.fit.published_encoder)
        suited = state.setup.encoders if state.setup else encoders.suited_encoders(recipe, task)
    facts = measure(task, recipe, tuple(suited))
    state.setup = state.setup or choose_setup(facts, budget.seconds, asked)
    if not state.is_sized:
        state.recipe, state.is_sized = sizing.sized_recipe(names, state.flags, task, facts, budget.seconds), True
    if state.setup.validation_rows < facts.validation_rows:
        state.recipe.fit.validation_rows = state.setup.validation_rows
    seed, own_weights = state.recipe.finetune.asked.seed, sizing.own_weights(state.recipe)
    portfolio, begun = read_portfolio(task.kind, scripts), state.current.name if state.current else None
    return facts, Options(portfolio, state.setup, asked, seed, own_weights, stored, begun)


def carry_out(
    state: State, task: TaskData, facts: Facts, options: Options, worker: Worker, is_edited: bool
) -> Executor:
    """Train the steps within the budget, and then the rival that `--against` names."""
    recipe, script = state.recipe, str(KINDS[task.kind].script)
    worker.load(script)  # its imports then overlap the first steps
    scripts = Scripts(worker, state.folder, state.folder / RECIPE, script, state.flags, state.note)
    scripts = replace(scripts, shows_progress=not state.budget.is_set, scores_test=is_edited)
    train = task.finetuning_rows("train", recipe)
    executor = Executor(state, Inputs(task, train, ValidationSet.of(task, train, recipe), recipe, scripts))
    executor.run(facts, options)
    if recipe.fit.against:
        from selfpretrain.automl.learners.published import finetune_named

        log.info("Finetuning %s, outside the budget", recipe.fit.against)
        inputs = replace(executor.inputs, scripts=replace(scripts, shows_progress=True, scores_test=True))
        executor.made["against"] = finetune_named("against", recipe.fit.against, inputs, Deadline())
    return executor


def run_fit(
    names: list[str], flags: dict[str, Any], budget: Deadline, frames: FrameFiles | None = None
) -> dict[str, Any]:
    """Return the summary, or with `plan` the steps. The caller starts `budget`, so that the imports count too."""
    # 1. What the user asks for
    flags = dict(flags)
    given, output, scripts = flags.pop("budget", None), pop_name(flags, "output_dir"), pop_name(flags, "scripts")
    outputs = Outputs("fit", overwrite=pop_switch(flags, "overwrite"), own_folder=True)
    only_plans = pop_switch(flags, "plan")
    flags = fit_request.dotted_flags(names, flags, scripts)
    given_flags = {key: value for key, value in flags.items() if key != "fit.against"}
    given = given or fit_request.earlier_budget(names, given_flags)
    flags = fit_request.flags_of_earlier_fit(names, bool(given)) | fit_request.defaults_as_begun(output) | flags
    source = fit_request.earlier_pretraining(names, flags)
    if given or not any(map(is_recipe, names)):
        is_quick = flags.get("finetune.pretrained") and not flags.get(PUBLISHED)
        budget.seconds = parse_budget(given or (BUDGET_WITHOUT_PRETRAINING if is_quick else DEFAULT_BUDGET))

    # 2. The data, its split and the folder
    reading = Deadline()
    recipe, task = settle_data(names, flags)
    fit_request.check_machine(recipe)
    fit_request.check_renames(given_flags.get(RENAME), source, task)
    edits = fit_request.edits_of(recipe, task, scripts)
    beside = [*edits.values(), *[model_identity(str(source))] * bool(source)]
    request, folder = fit_request.place_for(recipe, task, budget, beside, output)
    stored = migration.read_plan(folder) or {}
    if stored and [Path(name).resolve() for name in names] == [(folder / RECIPE).resolve()]:
        fit_request.check_same_work(folder, task, given_flags, scripts)
        request, flags = stored["request"], stored["flags"] | flags
        budget.seconds = parse_budget(given) if given else stored["budget"] or math.inf
    elif stored.get("request") != request:  # or it goes on with the split that it has
        flags |= unseen_flags(recipe, source)
        recipe, task = split_data(names, flags)
        request, folder = fit_request.place_for(recipe, task, budget, beside, output)
    check_classes(task)
    credit_test_file(task, budget, reading.spent)
    goes_on = stored.get("request") == request
    if goes_on and not only_plans and (summary := fit_request.finished_summary(folder, recipe.fit.against)):
        log.info("%s is finished already.", folder)
        return summary | {"folder": str(folder)}

    # 3. Measure and plan
    recipe.suit(task.kind)
    setup, repeated = earlier_steps(names, budget, given_flags)
    state = State(folder, request, flags, budget, recipe, is_sized=not budget.is_set, setup=setup, repeated=repeated)
    if goes_on:
        state.go_on_from(stored)
    facts, options = prepare(names, state, task, scripts)
    if only_plans:
        steps = state.repeated or plan(facts, state.seconds_left, options, state.done)
        return {"steps": [step.outline for step in steps], "text": plan_text(steps, options.setup, budget)}
    with budget.paused():  # a download is not part of the budget
        weights = encoders.checked(options.setup, state.recipe, task)

    # 4. Execute, and report
    with writing(folder), locked(folder):
        claim(folder, request, [candidate.name for candidate in options.portfolio] + ["against"])
        outputs.check(folder / SUMMARY, folder / REPORT)
        if frames and frames.written:
            kept, task = split_data(frames.kept_in(folder, task, names), frames.kept_in(folder, task, flags))
            state.recipe.data = kept.data
        if goes_on and "done" not in stored:
            migration.remove_unfinished_finetuning(folder)
        state.save()
        sides = reuse.save_sides(folder, task, state.recipe.data)
        if state.recipe.data.sides_file:
            state.recipe.data.sides_file = str(sides)
        if source and recipe.finetune.pretrained:
            reuse.take_over(source, folder)
        with kept_if_stopped(state):
            with Worker(scripts=scripts) as worker:
                is_edited = f"run_{KINDS[task.kind].script}.py" in edits
                executor = carry_out(state, task, facts, options, worker, is_edited)
            from selfpretrain.automl.reporting.fit_summary import conclude

            notes = [f"{name} was edited, so this is not the shipped method." for name in edits]
            return conclude(executor, options, weights, notes, outputs)


@contextlib.contextmanager
def kept_if_stopped(state: State) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, RunError):
        if score := (read_stored(state.folder / ensemble.FOLDER / ensemble.FILE) or {}).get("validation"):
            log.warning(
                "The best model so far scores %.1f on validation. The same command resumes, or use it as it is:\n  %s",
                100 * score,
                shlex.join(["selfpretrain", "predict", str(state.folder), "FILE"]),
            )
        with contextlib.suppress(RunError):  # the disk may be full
            state.save()
        raise
