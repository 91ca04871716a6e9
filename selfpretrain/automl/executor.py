"""Carry a plan out: train one step, blend it in, and plan again with the time that is left."""

import logging
import math
from dataclasses import replace
from functools import partial

from selfpretrain.automl import ensemble
from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.display import Display
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.learners import learner_named, load_member
from selfpretrain.automl.member import LOGITS, Member
from selfpretrain.automl.migration import read_member
from selfpretrain.automl.planning.facts import Facts
from selfpretrain.automl.planning.planner import Done, Options, Step, plan
from selfpretrain.automl.state import State
from selfpretrain.errors import InputError

log = logging.getLogger(__name__)

LEAST_BLENDING_SECONDS = 1.5  # a network must be loaded and copied, unlike the first members


class Executor:
    def __init__(self, state: State, inputs: Inputs) -> None:
        self.state, self.inputs, self.display = state, inputs, Display(state.budget)
        load = partial(load_member, device=inputs.device)
        self.ensemble = ensemble.Ensemble(state.folder / ensemble.FOLDER, inputs.train, inputs.validation, load)
        self.made: dict[str, Member] = {}  # the best member of each step
        self.blending_seconds = LEAST_BLENDING_SECONDS  # the longest that a member took to join, kept for the last

    def blend_in(self, member: Member) -> None:
        timer, is_first = Deadline(), not self.ensemble.members
        has_logits = member.logits is not None
        try:
            score = self.ensemble.add(member)
        except InputError as error:  # an edited script's own class
            log.warning("%s cannot join the ensemble. %s", member.name, error)
            (member.folder / LOGITS).unlink(missing_ok=True)
            return
        log.info("%s: validation %s %.1f", member.name, self.inputs.scorer.metric, 100 * score)
        if is_first:
            log.info("%s can predict from now on, even if you stop it with Ctrl-C.", self.state.folder)
        self.display.best = self.ensemble.highest
        self.blending_seconds = max(self.blending_seconds, timer.spent * has_logits)

    def take(self, name: str, members: list[Member]) -> None:
        for member in members:
            self.made.setdefault(name, member)
            if member.type:
                self.blend_in(member)
            else:
                member.record()

    def execute(self, step: Step) -> None:
        """Train one step, and record it."""
        if self.state.current and self.state.current.name == step.name:  # it was stopped, and goes on as it began
            step = replace(self.state.current, seconds=step.seconds, limit=step.limit)
        self.state.current = step
        self.state.save()
        self.display.announce(f"Training {step.name}")
        deadline = Deadline(step.limit)
        members = learner_named(step.learner).train(step, self.inputs, deadline)
        for member in members:
            member.family = step.family or member.family
        self.take(step.name, members)

        done = Done(step, tuple(member.name for member in members), seconds=deadline.spent)
        if members:
            first, step = members[0], replace(step, settings={**step.settings, **members[0].settings})
            done = replace(done, step=step, score=first.validation if first.tried else None, run_seconds=first.seconds)
            done = replace(done, seconds=max(done.seconds, first.seconds))  # an earlier sitting may have done the work
        self.state.done.append(done)
        self.state.current = None
        self.state.save()

    def take_back(self, name: str, folders: tuple[str, ...]) -> None:
        """Blend in what an earlier sitting has finished."""
        members = [read_member(self.state.folder / folder) for folder in folders]
        if None in members:
            raise InputError(f"{self.state.folder}: {name} is finished, but its folder is gone. Choose a new folder.")
        self.take(name, list(filter(None, members)))

    def seconds_to_plan(self) -> float:
        return self.state.seconds_left - self.blending_seconds

    def run(self, facts: Facts, options: Options) -> None:
        state, repeated = self.state, self.state.repeated
        with self.display.running():
            for done in state.done:
                self.take_back(done.step.name, done.folders)
            for step in repeated[len(state.done) :]:
                self.execute(replace(step, seconds=math.inf, limit=math.inf))
            while not repeated and (steps := plan(facts, self.seconds_to_plan(), options, state.done)):
                self.execute(steps[0])
            for name in state.stored_folders:  # today's portfolio may have no step for it
                if name not in self.ensemble.members and (member := read_member(state.folder / name)):
                    self.take(name, [member])
        state.fit_seconds = state.fit_seconds or state.budget.spent
        state.save()
