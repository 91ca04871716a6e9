"""Execute a plan: train one step, add its models to the ensemble, and plan again with the time that is left."""

import logging
import math
from dataclasses import replace
from functools import partial

from selfpretrain.automl import ensemble
from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.display import Display
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.learners import learner_named
from selfpretrain.automl.planning.facts import Facts
from selfpretrain.automl.planning.planner import Done, Options, Step, plan
from selfpretrain.automl.state import State
from selfpretrain.errors import InputError
from selfpretrain.inference.fits.layout import ENSEMBLE_FOLDER
from selfpretrain.inference.fits.loading import load_member
from selfpretrain.inference.fits.member import LOGITS, Member
from selfpretrain.inference.fits.migration import read_member

log = logging.getLogger(__name__)

# Kept back for the last member to join the ensemble. A network must be loaded and copied, unlike the first members.
LEAST_JOINING_SECONDS = 1.5


class Executor:
    """Runs the steps of a fit, and keeps its state and its ensemble up to date on disk."""

    def __init__(self, state: State, inputs: Inputs) -> None:
        self.state, self.inputs, self.display = state, inputs, Display(state.budget)
        load = partial(load_member, placement=inputs.placement)
        self.ensemble = ensemble.Ensemble(state.folder / ENSEMBLE_FOLDER, inputs.train, inputs.validation, load)
        self.best_by_step: dict[str, Member] = {}
        self.joining_seconds = LEAST_JOINING_SECONDS  # the longest that a member has taken to join the ensemble

    def add_to_ensemble(self, member: Member) -> None:
        """Add a member, and log its validation score. One that cannot be loaded is left out, with a warning."""
        timer, is_first = Deadline(), not self.ensemble.members
        had_logits = member.logits is not None
        try:
            score = self.ensemble.add(member)
        except InputError as error:  # its class is defined in an edited script
            log.warning("%s cannot join the ensemble. %s", member.name, error)
            (member.folder / LOGITS).unlink(missing_ok=True)
            return
        log.info("%s: validation %s %.1f", member.name, self.inputs.scorer.metric, 100 * score)
        if is_first:
            log.info("%s can predict from now on, even if you stop it with Ctrl-C.", self.state.folder)
        self.display.best = self.ensemble.highest
        if had_logits:  # otherwise the time includes a pass over the validation rows
            self.joining_seconds = max(self.joining_seconds, timer.spent)

    def add_members(self, step_name: str, members: list[Member]) -> None:
        """Record the members of a step, the best first. Those that can predict join the ensemble."""
        for member in members:
            self.best_by_step.setdefault(step_name, member)
            if member.type:
                self.add_to_ensemble(member)
            else:
                member.record()

    def execute(self, step: Step) -> None:
        """Train one step, and record it in the state."""
        if self.state.current and self.state.current.name == step.name:  # it was interrupted, and keeps its settings
            step = replace(self.state.current, seconds=step.seconds, limit=step.limit)
        self.state.current = step
        self.state.save()
        self.display.announce(f"Training {step.name}")
        deadline = Deadline(step.limit)  # `step.seconds` is the time that it should take, and `limit` the most
        members = learner_named(step.learner).train(step, self.inputs, deadline)
        for member in members:
            member.family = step.family or member.family  # the seeds of one model share an ensemble weight
        self.add_members(step.name, members)

        if members:
            best = members[0]
            done = Done(
                step=replace(step, settings={**step.settings, **best.settings}),
                folders=tuple(member.name for member in members),
                score=best.validation if best.tried else None,  # a pretraining has no validation scores
                seconds=max(deadline.spent, best.seconds),  # it may have been trained before the fit was resumed
                run_seconds=best.seconds,
            )
        else:
            done = Done(step, folders=(), seconds=deadline.spent)
        self.state.done.append(done)
        self.state.current = None
        self.state.save()

    def restore(self, step_name: str, folders: tuple[str, ...]) -> None:
        """Add the members of a step that was finished before the fit was resumed."""
        members = [read_member(self.state.folder / folder) for folder in folders]
        if None in members:
            raise InputError(
                f"{self.state.folder}: {step_name} is finished, but its folder is gone. Choose a new folder."
            )
        self.add_members(step_name, list(filter(None, members)))

    def seconds_to_plan(self) -> float:
        return self.state.seconds_left - self.joining_seconds

    def run(self, facts: Facts, options: Options) -> None:
        """Execute steps until the planner has none left, or repeat the steps of an earlier fit without a clock."""
        state, repeated = self.state, self.state.repeated
        with self.display.running():
            for done in state.done:
                self.restore(done.step.name, done.folders)
            for step in repeated[len(state.done) :]:
                self.execute(replace(step, seconds=math.inf, limit=math.inf))
            while not repeated and (steps := plan(facts, self.seconds_to_plan(), options, state.done)):
                self.execute(steps[0])
            for name in state.stored_folders:  # an earlier release trained it, and the portfolio may have no such step
                if name not in self.ensemble.members and (member := read_member(state.folder / name)):
                    self.add_members(name, [member])
        state.fit_seconds = state.fit_seconds or state.budget.spent
        state.save()
