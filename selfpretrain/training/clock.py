"""Let a run end on time. The steps at which its end was moved are kept, so that it can be repeated exactly."""

import json
import math
import os
import time
from collections import deque
from typing import Any

import numpy as np
from transformers import TrainerCallback

from selfpretrain.config.scripts import stage_of
from selfpretrain.errors import InputError
from selfpretrain.records import IDENTITY, read_stored
from selfpretrain.storage import read_json, write_atomically, write_json
from selfpretrain.training.runs.run import Run
from selfpretrain.training.runs.worker import TIME_LIMIT, TimeLimit

FILE = "revised_ends.json"
FEWEST_STEPS, SECONDS_BETWEEN_LOOKS, LOOKS_REMEMBERED = 8, 0.5, 60
SCORING_SPEED = 3  # a forward pass against a training step
TOLERANCE = 0.05  # of the steps that are left


class Clock(TrainerCallback):
    """The schedule is stretched, and never cut off: whatever of it is left is spread over the steps that are left."""

    def __init__(self, run: Run) -> None:
        limit = json.loads(os.environ.get(TIME_LIMIT, "null"))
        self.run, self.limit = run, TimeLimit(*limit) if limit else None
        given = run.settings.revised_ends or []
        if len(given) % 2 or any(step >= end for step, end in zip(given[::2], given[1::2], strict=True)):
            raise InputError("revised_ends: write pairs of a step and the later step at which the run was to end.")
        resumed = run.checkpoint and (run.folder / FILE).is_file()
        self.revisions: list[int] = read_json(run.folder / FILE) if resumed else list(given)
        self.planned = self.most = 0  # steps: without any revision, and the most that the clock may allow
        self.closing_steps = 0.0  # the scoring that follows the last step, in steps' worth of time
        self.looks: deque[tuple[float, int]] = deque(maxlen=LOOKS_REMEMBERED)

    def pairs_until(self, step: int) -> list[tuple[int, int]]:
        pairs = zip(self.revisions[::2], self.revisions[1::2], strict=True)
        return [(start, min(end, self.planned)) for start, end in pairs if start <= step and start < self.planned]

    def place_in_schedule(self, step: int) -> float:
        place, since, end = 0.0, 0, self.planned
        for start, new_end in [*self.pairs_until(step), (step, 0)]:
            place += (self.planned - place) * (start - since) / max(1, end - since)
            since, end = start, new_end
        return place

    def stretch(self, scheduler: Any, planned: int) -> None:
        self.planned = planned
        self.most = min([planned, *(self.run.settings.revised_ends or [])[-1:]])
        if (self.revisions or self.limit) and hasattr(scheduler, "lr_lambdas"):
            scheduler.lr_lambdas = [
                lambda step, rate=rate: rate(self.place_in_schedule(step) if self.pairs_until(step) else step)
                for rate in scheduler.lr_lambdas
            ]

    def leave_time_to_score(self, tokens: int, train_lengths: np.ndarray) -> None:
        self.closing_steps = tokens / SCORING_SPEED / (train_lengths.mean() * self.run.settings.batch_size)

    def revise(self, step: int, limit: TimeLimit) -> None:
        now = time.time()
        if self.looks and now - self.looks[-1][0] < SECONDS_BETWEEN_LOOKS:
            return
        self.looks.append((now, step))
        if len(self.looks) == 1:
            return
        then, step_then = self.looks[0]
        steps_a_second = (step - step_then) / (now - then)
        affordable = (limit.deadline - now) * steps_a_second - self.closing_steps
        fewest = math.ceil(min(FEWEST_STEPS, steps_a_second * SECONDS_BETWEEN_LOOKS))  # a step may take seconds
        end = int(min(self.most, step + max(fewest, affordable)))
        last_end = self.revisions[-1] if self.revisions else self.planned
        if end > step and abs(end - last_end) > max(fewest - 1, TOLERANCE * (last_end - step)):
            self.revisions = [number for pair in self.pairs_until(step - 1) for number in pair] + [step, end]
            write_json(self.run.folder / FILE, self.revisions)

    def follow(self, args: Any, state: Any) -> None:
        if (pairs := self.pairs_until(state.global_step)) and state.max_steps != pairs[-1][1]:
            state.max_steps = pairs[-1][1]
            state.compute_steps(args, state.max_steps)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.follow(args, state)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.limit and state.global_step < state.max_steps:
            self.revise(state.global_step, self.limit)
        self.follow(args, state)

    def facts(self) -> dict[str, Any]:
        return {"revised_ends": self.revisions, "planned_steps": self.planned} if self.revisions else {}

    def record(self) -> None:
        """Make the folder that of a run which was given these revisions from the start."""
        if self.revisions and self.revisions != self.run.settings.revised_ends:
            self.run.settings.revised_ends = self.revisions
            self.run.identity[f"{stage_of(self.run.script)}.revised_ends"] = self.revisions
            write_atomically(self.run.folder / "recipe.yaml", self.run.recipe.to_yaml())
            stored = read_stored(self.run.folder / IDENTITY) or {}
            write_json(self.run.folder / IDENTITY, stored | {"identity": self.run.identity})
