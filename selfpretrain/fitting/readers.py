"""The readers of a `fit` for entities or questions: train one, keep it in its folder, and blend it in."""

import logging
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.data.task import Split
from selfpretrain.errors import InputError
from selfpretrain.fitting.best import Best
from selfpretrain.fitting.plan import Plan
from selfpretrain.members.reader import Reader
from selfpretrain.members.reader_network import Row
from selfpretrain.members.reader_training import Course
from selfpretrain.members.stacking import ANSWERS, answer_rows
from selfpretrain.members.states import States
from selfpretrain.prediction.blend import in_chunks
from selfpretrain.runs.folder import FORMAT, RESULT, read_stored
from selfpretrain.scoring.scored_split import save_scored
from selfpretrain.storage import write_json

log = logging.getLogger(__name__)

READER, PLAIN_READER = "reader", "plain_reader"
TITLES = {READER: "A reader on the pretrained encoder", PLAIN_READER: "A reader without pretraining"}
MOST_SEEDS = 4
TRAINING_SHARE = 0.85  # of a reader's time; the rest is for scoring it


@dataclass
class Prepared:
    """What readers that differ by their seed alone have in common."""

    course: Course
    validation: list[list[Row]]  # in the chunks that `predict` uses, so that even the rounding is the same
    test: list[list[Row]]


@dataclass
class Readers:
    plan: Plan
    best: Best
    train: Split
    seconds: float = 0  # that the last one took, once its rows were prepared
    prepared: dict[str, Prepared] = field(default_factory=dict)  # by family

    @property
    def answers_questions(self) -> bool:
        return self.best.stacking.kind.head == ANSWERS

    def course(self, states: States | None) -> Course:
        examples, stacking = list(self.train.examples()), self.best.stacking
        if self.answers_questions:
            return Course(Reader.for_answers(examples, states), examples, list(map(answer_rows, examples)))
        tags = stacking.split(stacking.truth(examples), examples)
        return Course(Reader.for_tags(examples, stacking.classes, states), examples, tags)

    def prepare(self, family: str) -> Prepared:
        if family not in self.prepared:
            course = self.course(None if family == PLAIN_READER else States(self.plan.folder / "pretrain"))
            splits = (self.best.validation, self.best.task.splits["test"])
            rows = [list(map(course.reader.rows, in_chunks(split.examples()))) for split in splits]
            self.prepared[family] = Prepared(course, *rows)
        return self.prepared[family]

    def teach(self, folder: Path, family: str, seed: int, seconds: float) -> None:
        """The first reader's steps are given to every later one."""
        deadline, prepared = time.monotonic() + seconds, self.prepare(family)
        started, steps, course = time.monotonic(), self.plan.recipe().finetune.reader_steps, prepared.course
        is_given = "finetune.reader_steps" in self.plan.flags or not self.plan.budget
        taken = course.train(seed, float("inf") if is_given else TRAINING_SHARE * (deadline - started), steps)
        self.plan.decide({"finetune.reader_steps": steps or taken})

        shutil.rmtree(folder, ignore_errors=True)
        course.reader.save(folder)
        on_validation, on_test = (
            np.concatenate(list(map(course.reader.logits_of, rows))) for rows in (prepared.validation, prepared.test)
        )
        np.save(folder / "validation_logits.npy", on_validation)
        np.save(folder / "test_logits.npy", on_test)
        test = self.best.task.splits["test"]
        scored = self.best.stacking.scored(on_test, list(test.examples()))
        save_scored(folder, "test", test.ids, scored)
        arm = {"score": scored.metrics[self.best.metric], "test": scored.metrics, "run": folder.name, "steps": taken}
        arm |= {"validation": {str(taken): self.best.score_of(on_validation)}, "seconds": time.monotonic() - started}
        arm |= {"planned_steps": course.wanted_steps, "steps_an_epoch": course.steps_an_epoch}
        write_json(folder / RESULT, {"format": FORMAT, "arm": arm})

    def finished(self, name: str) -> dict[str, Any] | None:
        return read_stored(self.plan.folder / name / RESULT)

    def arm(self, family: str, name: str, seconds: float, seed: int) -> dict[str, Any]:
        """By name, and empty if it cannot be made."""
        folder = self.plan.folder / name
        if not self.finished(name):
            self.plan.announce(f"{TITLES[family]}, seed {seed}")
            try:
                self.teach(folder, family, seed, seconds)
            except InputError as error:  # an edited script's own architecture
                log.warning("There is no such reader. %s", error)
                return {}
        arm = (self.finished(name) or {})["arm"]
        self.seconds = arm["seconds"]
        self.best.add_scored(folder, family)
        self.plan.best_score = self.best.score
        log.info("%s: validation %.1f", name, 100 * self.best.candidates[name].score)
        return {name: arm}

    def arms_after_pretraining(self, seed: int, spare: Callable[[], float]) -> dict[str, Any]:
        """Whatever time the pretrained reader leaves goes to further seeds of the better kind."""
        plan, asked = self.plan, self.plan.recipe().finetune.extra_seeds
        arm = self.arm(READER, READER, spare(), seed)
        families = [name for name in (READER, PLAIN_READER) if name in self.best.candidates]
        most = MOST_SEEDS - 1 if asked is None and plan.budget else asked or 0
        for done in range(most if families else 0):
            family = min(families, key=self.best.rank)
            name, is_ours = f"{family}-{seed + 1 + done}", "finetune.extra_seeds" not in plan.flags
            if is_ours and spare() < self.seconds and not self.finished(name):
                most = done
                break
            self.arm(family, name, spare(), seed + 1 + done)
        plan.decide({"finetune.extra_seeds": most})
        return arm
