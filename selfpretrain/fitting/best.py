"""The best system so far. Each new member is blended in at once, so the folder can predict at any time."""

import dataclasses
import logging
import shutil
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.data.task import Split, TaskData
from selfpretrain.errors import InputError
from selfpretrain.kinds import KINDS
from selfpretrain.kinds.labels import Example
from selfpretrain.members.calibration import Validation, validation_of
from selfpretrain.members.stacking import ANSWERS, TAGS, Stacking
from selfpretrain.outputs import succeeding
from selfpretrain.prediction import blend
from selfpretrain.prediction.blending import fit_blend
from selfpretrain.recipe.schema import Finetune
from selfpretrain.runs import seen
from selfpretrain.runs.folder import FORMAT
from selfpretrain.scoring.spans import SpanDecoder
from selfpretrain.storage import write_json

log = logging.getLogger(__name__)

OUTSIDE_OFFSETS = (0, -0.5, -1, -1.5, -2, -2.5)  # to the logit of O
LEAST_GAIN = 0.003  # in F1, for such an offset to be more than luck


def stacking_for(task: TaskData, settings: Finetune) -> Stacking:
    stacking = Stacking(KINDS[task.kind], task.classes, task.class_ids)
    if stacking.kind.head == ANSWERS:
        may_abstain = settings.version_2_with_negative
        if may_abstain is None:
            may_abstain = any(label and not label["text"] for label in task.splits["train"].labels)
        threshold = settings.null_score_diff_threshold if may_abstain else None
        decoder = SpanDecoder(settings.n_best_size, settings.max_answer_length, threshold)
        stacking.span_decoder = dataclasses.asdict(decoder)
    return stacking


@dataclass
class Candidate:
    folder: Path
    family: str  # models that differ by their seed or their rate alone are one family
    logits: np.ndarray  # on validation
    score: float
    seconds_a_row: float = 0  # to apply a network

    @property
    def is_network(self) -> bool:
        """A stock model. The other members are scored when they are trained."""
        return not (self.folder / "validation_logits.npy").is_file()


@dataclass
class Best:
    folder: Path  # the fit's
    task: TaskData
    stacking: Stacking
    train: Split
    validation: Split
    balanced: bool
    candidates: dict[str, Candidate] = field(default_factory=dict)
    members: list[blend.Member] = field(default_factory=list)
    score: float | None = None  # on validation
    additions: int = 0
    decoder: Stacking = field(init=False)  # `stacking`, with the cut or the offset that suits the blend

    @property
    def metric(self) -> str:
        return self.stacking.kind.metric(self.task.metric)

    @cached_property
    def examples(self) -> list[Example]:
        return list(self.validation.examples())

    @cached_property
    def labels(self) -> Validation:
        return validation_of(self.stacking, self.examples, self.balanced)

    def score_of(self, logits: np.ndarray) -> float:
        return self.stacking.with_best_cut(logits, self.examples).scored(logits, self.examples).metrics[self.metric]

    def rank(self, name: str) -> float:
        return -self.candidates[name].score

    def blend_of(self, names: list[str]) -> list[blend.Member]:
        families: dict[str, dict[str, np.ndarray]] = {}
        for name in names:
            families.setdefault(self.candidates[name].family, {})[name] = self.candidates[name].logits
        return fit_blend(list(families.values()), self.labels)

    def outside_offset_for(self, logits: np.ndarray) -> float:
        """F1 pays for guesses that are less than half sure, so the tag O has to win by a margin."""
        scores: dict[float, float] = {}
        for offset in OUTSIDE_OFFSETS:
            decoder = dataclasses.replace(self.stacking, outside_offset=offset)
            scores[offset] = decoder.scored(logits, self.examples).metrics[self.metric]
            if scores[offset] < max(scores.values()) - LEAST_GAIN:
                break
        return next(offset for offset, score in scores.items() if score >= max(scores.values()) - LEAST_GAIN)

    def add(self, folder: Path, family: str, logits: np.ndarray, seconds_a_row: float = 0) -> None:
        self.candidates[folder.name] = Candidate(folder, family, logits, self.score_of(logits), seconds_a_row)
        self.members = self.blend_of(list(self.candidates))
        together = blend.blended(self.members, {name: own.logits for name, own in self.candidates.items()})
        self.decoder = self.stacking.with_best_cut(together, self.examples)
        if self.stacking.kind.head == TAGS:
            self.decoder = dataclasses.replace(self.stacking, outside_offset=self.outside_offset_for(together))
        self.score = self.decoder.scored(together, self.examples).metrics[self.metric]
        self.additions += 1

        # A resumed fit adds its finished members again, and must not replace a later blend with an earlier one.
        home = self.folder / blend.FOLDER
        published = blend.read_blend(home).get("additions", 0)
        if not published:
            with succeeding(home) as partial:
                self.publish(partial)
        elif self.additions >= published:
            self.publish(home)

    def add_scored(self, folder: Path, family: str | None = None) -> None:
        self.add(folder, family or folder.name, np.load(folder / "validation_logits.npy"))

    def add_network(self, folder: Path, family: str) -> None:
        """It is scored as `predict` would run it."""
        from selfpretrain.prediction.predictor import Predictor

        try:
            model = Predictor(str(folder))
        except InputError as error:  # an edited script's own class
            log.warning("It cannot join the blend. %s", error)
            return
        started = time.monotonic()
        logits = blend.class_logits(model, self.validation.examples())
        self.add(folder, family, logits, (time.monotonic() - started) / len(self.validation))

    def publish(self, home: Path) -> None:
        """The members come before the file that names them, and leave after it."""
        if not (home / seen.BLENDS_FILE).is_file():
            seen.save_for_blend(home, self.train)
        for member in self.members:
            if not (home / member.name).is_dir():
                with succeeding(home / member.name) as partial:
                    for pattern in blend.MEMBER_FILES:
                        for file in self.candidates[member.name].folder.glob(pattern):
                            shutil.copyfile(file, partial / file.name)
        stored: dict[str, Any] = {"format": FORMAT, "kind": self.task.kind, "classes": self.task.classes}
        stored |= {
            "trained": self.train.habits | {"cut": self.decoder.cut, "outside_offset": self.decoder.outside_offset},
            "span_decoder": self.stacking.span_decoder,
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
