"""The best system so far. Each new member is blended in at once, so the folder can predict at any time."""

import dataclasses
import itertools
import logging
import shutil
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.data.task import Split, TaskData
from selfpretrain.errors import InputError
from selfpretrain.fitting.blending import Validation, fit_blend
from selfpretrain.kinds import KINDS
from selfpretrain.kinds.labels import Example
from selfpretrain.prediction import blend
from selfpretrain.prediction.linear import FILE as LINEAR_FILE
from selfpretrain.runs.folder import FORMAT
from selfpretrain.scoring.scored_split import Scored
from selfpretrain.scoring.whole_text import score_whole_text, targets
from selfpretrain.storage import write_json

log = logging.getLogger(__name__)

MEMBER_FILES = (LINEAR_FILE, "config.json", "model*.safetensors*", "tokenizer*.json")


def in_chunks(examples: Iterable[Example], size: int = blend.CHUNK) -> Iterator[list[Example]]:
    rest = iter(examples)
    while chunk := list(itertools.islice(rest, size)):
        yield chunk


def class_logits(model: Any, examples: Iterable[Example], size: int = blend.CHUNK) -> np.ndarray:
    """In the chunks that `predict` uses, so that even the rounding is the same."""
    return np.concatenate([model.class_logits(chunk) for chunk in in_chunks(examples, size)])


def scored_rows(task: TaskData, split: Split, logits: np.ndarray) -> Scored:
    return score_whole_text(task.kind, logits, split.labels, task.classes, task.class_ids)


@dataclass
class Candidate:
    folder: Path
    family: str  # models that differ by their seed or their rate alone are one family
    logits: np.ndarray  # on validation
    score: float
    seconds_a_row: float = 0  # to apply a network

    @property
    def is_network(self) -> bool:
        return not (self.folder / LINEAR_FILE).is_file()


@dataclass
class Best:
    folder: Path  # the fit's
    task: TaskData
    validation: Split
    balanced: bool
    candidates: dict[str, Candidate] = field(default_factory=dict)
    members: list[blend.Member] = field(default_factory=list)
    score: float | None = None  # on validation
    additions: int = 0

    def score_of(self, logits: np.ndarray) -> float:
        return scored_rows(self.task, self.validation, logits).metrics[KINDS[self.task.kind].metric(self.task.metric)]

    def rank(self, name: str) -> float:
        return -self.candidates[name].score

    def blend_of(self, names: list[str]) -> list[blend.Member]:
        families: dict[str, dict[str, np.ndarray]] = {}
        for name in names:
            families.setdefault(self.candidates[name].family, {})[name] = self.candidates[name].logits
        width = len(self.task.classes)
        truth = targets(self.task.kind, self.validation.labels, self.task.class_ids, width)
        return fit_blend(list(families.values()), Validation.of(self.task.kind, truth, width, self.balanced))

    def add(self, folder: Path, family: str, logits: np.ndarray, seconds_a_row: float = 0) -> None:
        self.candidates[folder.name] = Candidate(folder, family, logits, self.score_of(logits), seconds_a_row)
        self.members = self.blend_of(list(self.candidates))
        by_name = {name: own.logits for name, own in self.candidates.items()}
        self.score = self.score_of(blend.blended(self.members, by_name))
        self.additions += 1
        # A resumed fit adds its finished members again, and must not replace a later blend with an earlier one.
        if self.additions >= blend.read_blend(self.folder / blend.FOLDER).get("additions", 0):
            self.publish()

    def add_linear(self, folder: Path) -> None:
        self.add(folder, folder.name, np.load(folder / "validation_logits.npy"))

    def add_network(self, folder: Path, family: str) -> None:
        """It is scored as `predict` would run it."""
        from selfpretrain.prediction.predictor import Predictor

        try:
            model = Predictor(str(folder))
        except InputError as error:  # an edited script's own class
            log.warning("It cannot join the blend. %s", error)
            return
        started = time.monotonic()
        logits = class_logits(model, self.validation.examples())
        self.add(folder, family, logits, (time.monotonic() - started) / len(self.validation))

    def publish(self) -> None:
        """The members come before the file that names them, and leave after it."""
        home = self.folder / blend.FOLDER
        for member in self.members:
            if not (home / member.name).is_dir():
                (partial := home / f".{member.name}.partial").mkdir(parents=True, exist_ok=True)
                for pattern in MEMBER_FILES:
                    for file in self.candidates[member.name].folder.glob(pattern):
                        shutil.copyfile(file, partial / file.name)
                partial.rename(home / member.name)
        stored: dict[str, Any] = {"format": FORMAT, "kind": self.task.kind, "classes": self.task.classes}
        stored |= {
            "trained": self.task.splits["train"].text_layout,
            "members": list(map(dataclasses.asdict, self.members)),
        }
        write_json(home / blend.FILE, stored | {"additions": self.additions, "validation": self.score})
        for other in home.iterdir():
            if other.is_dir() and all(member.name != other.name for member in self.members):
                shutil.rmtree(other)

    def seconds_to_apply(self, rows: int, networks: int = 1) -> float:
        paces = [own.seconds_a_row for own in self.candidates.values() if own.is_network]
        return rows * networks * (paces[-1] if paces else 0)

    @property
    def networks(self) -> list[str]:
        return [member.name for member in self.members if self.candidates[member.name].is_network]
