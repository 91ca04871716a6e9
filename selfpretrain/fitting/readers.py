"""The readers of a `fit` for entities or questions: train one, keep it in its folder, and blend it in."""

import logging
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from selfpretrain.data.task import Split
from selfpretrain.errors import InputError
from selfpretrain.fitting.best import Best, class_logits
from selfpretrain.fitting.plan import Plan
from selfpretrain.members.reader import Reader
from selfpretrain.members.reader_training import Course
from selfpretrain.members.stacking import ANSWERS, answer_rows
from selfpretrain.members.states import States
from selfpretrain.runs.folder import FORMAT, RESULT, read_stored
from selfpretrain.scoring.scored_split import save_scored
from selfpretrain.storage import write_json

log = logging.getLogger(__name__)

READER, PLAIN_READER = "reader", "plain_reader"
TRAINING_SHARE = 0.85  # of a reader's time; the rest is for scoring it


@dataclass
class Readers:
    plan: Plan
    best: Best
    train: Split
    seconds: float = 0  # that the last one took

    @property
    def answers_questions(self) -> bool:
        return self.best.stacking.kind.head == ANSWERS

    def course(self, encoder: Path | None) -> Course:
        examples, states = list(self.train.examples()), States(encoder) if encoder else None
        if self.answers_questions:
            return Course(Reader.for_answers(examples, states), examples, list(map(answer_rows, examples)))
        stacking = self.best.stacking
        tags = stacking.split(stacking.truth(examples), examples)
        return Course(Reader.for_tags(examples, len(stacking.classes), states), examples, tags)

    def teach(self, folder: Path, encoder: Path | None, seed: int, seconds: float) -> None:
        """The first reader's steps are given to every later one."""
        started, steps, test = time.monotonic(), self.plan.recipe().finetune.reader_steps, self.best.task.splits["test"]
        torch.manual_seed(seed)
        course = self.course(encoder)
        is_given = "finetune.reader_steps" in self.plan.flags
        allowed = float("inf") if is_given else TRAINING_SHARE * seconds - (time.monotonic() - started)
        taken = course.train(seed, allowed, steps)
        self.plan.decide({"finetune.reader_steps": steps or taken})

        shutil.rmtree(folder, ignore_errors=True)
        course.reader.save(folder)
        on_validation = class_logits(course.reader, self.best.validation.examples())
        on_test = class_logits(course.reader, test.examples())
        np.save(folder / "validation_logits.npy", on_validation)
        np.save(folder / "test_logits.npy", on_test)
        scored = self.best.stacking.scored(on_test, list(test.examples()))
        save_scored(folder, "test", test.ids, scored)
        arm = {"score": scored.metrics[self.best.metric], "test": scored.metrics, "run": folder.name, "steps": taken}
        arm |= {"validation": {str(taken): self.best.score_of(on_validation)}, "seconds": time.monotonic() - started}
        arm |= {"planned_steps": course.wanted_steps, "steps_an_epoch": course.steps_an_epoch}
        write_json(folder / RESULT, {"format": FORMAT, "arm": arm})

    def finished(self, name: str) -> dict[str, Any] | None:
        return read_stored(self.plan.folder / name / RESULT)

    def arm(self, name: str, seconds: float, seed: int) -> dict[str, Any]:
        """By name, and empty if it cannot be made. Only the plain reader goes without the pretrained encoder."""
        folder, is_plain = self.plan.folder / name, name == PLAIN_READER
        if not self.finished(name):
            self.plan.announce("A reader, without pretraining" if is_plain else "A reader, on the pretrained encoder")
            try:
                self.teach(folder, None if is_plain else self.plan.folder / "pretrain", seed, seconds)
            except InputError as error:  # an edited script's own architecture
                log.warning("There is no such reader. %s", error)
                return {}
        arm = (self.finished(name) or {})["arm"]
        self.seconds = arm["seconds"]
        self.best.add_scored(folder, PLAIN_READER if is_plain else READER)
        self.plan.best_score = self.best.score
        log.info("%s: validation %.1f", name, 100 * self.best.candidates[name].score)
        return {name: arm}
