"""Make a run end at a deadline, by moving its last step and compressing its learning-rate schedule to match.

Each move is a "revision": the step at which it was made, and the new last step. The recipe keeps them as
`revised_ends`, so that a timed run can be repeated exactly without a clock.
"""

import json
import math
import os
import time
from collections import deque
from typing import Any

import numpy as np
from transformers import TrainerCallback

from selfpretrain.errors import InputError
from selfpretrain.records import IDENTITY, read_stored
from selfpretrain.storage import read_json, write_atomically, write_json
from selfpretrain.training.runs.run import Run
from selfpretrain.training.runs.worker import TIME_LIMIT, TimeLimit

FILE = "revised_ends.json"
FEWEST_STEPS = 8  # that a revision leaves, so that the learning rate can still come down
SECONDS_BETWEEN_READINGS, READINGS_KEPT = 0.5, 60  # the speed is the mean over the readings that are kept
SCORING_SPEED = 3  # how many times faster a forward pass is than a training step
TOLERANCE = 0.05  # the end moves only by more than this share of the steps that are left


class Clock(TrainerCallback):
    """Measures the speed of training, and revises the last step. What is left of the schedule is never cut off."""

    def __init__(self, run: Run) -> None:
        limit = json.loads(os.environ.get(TIME_LIMIT, "null"))
        self.run, self.limit = run, TimeLimit(*limit) if limit else None
        given = run.settings.revised_ends or []
        if len(given) % 2 or any(step >= end for step, end in zip(given[::2], given[1::2], strict=True)):
            raise InputError("revised_ends: write pairs of a step and the later step at which the run was to end.")
        is_resumed = run.last_checkpoint and (run.folder / FILE).is_file()
        self.revisions: list[int] = read_json(run.folder / FILE) if is_resumed else list(given)  # step, end, step, ...
        self.planned_steps = 0  # without any revision
        self.most_steps = 0  # that a revision may allow: those planned, and at most the recipe's last revised end
        self.scoring_steps = 0.0  # the time of the scoring that follows the last step, in steps
        self.readings: deque[tuple[float, int]] = deque(maxlen=READINGS_KEPT)  # of the time and the step

    def revisions_until(self, step: int) -> list[tuple[int, int]]:
        """Return the revisions made up to this step, each as its step and its new last step."""
        pairs = zip(self.revisions[::2], self.revisions[1::2], strict=True)
        planned = self.planned_steps
        return [(start, min(end, planned)) for start, end in pairs if start <= step and start < planned]

    def place_in_schedule(self, step: int) -> float:
        """Return the step of the planned schedule whose learning rate this step gets.

        Each revision spreads the rest of the planned schedule evenly over the steps that it leaves.
        """
        if not (revisions := self.revisions_until(step)):
            return step
        place, since, end = 0.0, 0, self.planned_steps
        for start, new_end in [*revisions, (step, 0)]:  # the last pair only carries the sum on to `step`
            place += (self.planned_steps - place) * (start - since) / max(1, end - since)
            since, end = start, new_end
        return place

    def attach(self, scheduler: Any, planned_steps: int) -> None:
        """Make the scheduler follow the revisions."""
        self.planned_steps = planned_steps
        self.most_steps = min([planned_steps, *(self.run.settings.revised_ends or [])[-1:]])

        def revised(schedule: Any) -> Any:
            return lambda step: schedule(self.place_in_schedule(step))

        if (self.revisions or self.limit) and hasattr(scheduler, "lr_lambdas"):
            scheduler.lr_lambdas = list(map(revised, scheduler.lr_lambdas))

    def reserve_scoring(self, tokens: float, train_lengths: np.ndarray) -> None:
        """End training early enough to score this many tokens before the deadline."""
        self.scoring_steps = tokens / SCORING_SPEED / (train_lengths.mean() * self.run.settings.batch_size)

    def revise(self, step: int, limit: TimeLimit) -> None:
        """Take a reading if one is due, and move the last step if the speed calls for it."""
        now = time.time()
        if self.readings and now - self.readings[-1][0] < SECONDS_BETWEEN_READINGS:
            return
        self.readings.append((now, step))
        if len(self.readings) == 1:
            return
        first_time, first_step = self.readings[0]
        steps_per_second = (step - first_step) / (now - first_time)
        affordable = (limit.deadline - now) * steps_per_second - self.scoring_steps
        fewest = math.ceil(min(FEWEST_STEPS, steps_per_second * SECONDS_BETWEEN_READINGS))  # a step may take seconds
        end = int(min(self.most_steps, step + max(fewest, affordable)))
        last_end = self.revisions[-1] if self.revisions else self.planned_steps
        if end > step and abs(end - last_end) > max(fewest - 1, TOLERANCE * (last_end - step)):
            earlier = [number for revision in self.revisions_until(step - 1) for number in revision]
            self.revisions = [*earlier, step, end]
            write_json(self.run.folder / FILE, self.revisions)

    def set_max_steps(self, args: Any, state: Any) -> None:
        if (revisions := self.revisions_until(state.global_step)) and state.max_steps != revisions[-1][1]:
            state.max_steps = revisions[-1][1]
            state.compute_steps(args, state.max_steps)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.set_max_steps(args, state)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.limit and state.global_step < state.max_steps:
            self.revise(state.global_step, self.limit)
        self.set_max_steps(args, state)

    def details(self) -> dict[str, Any]:
        """Return what result.json says of the revisions."""
        return {"revised_ends": self.revisions, "planned_steps": self.planned_steps} if self.revisions else {}

    def write_to_recipe(self) -> None:
        """Make the folder that of a run which was given these revisions from the start."""
        if self.revisions and self.revisions != self.run.settings.revised_ends:
            self.run.settings.revised_ends = self.revisions
            self.run.identity[f"{self.run.stage}.revised_ends"] = self.revisions
            write_atomically(self.run.folder / "recipe.yaml", self.run.recipe.to_yaml())
            stored = read_stored(self.run.folder / IDENTITY) or {}
            write_json(self.run.folder / IDENTITY, stored | {"identity": self.run.identity})
