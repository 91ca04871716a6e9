"""The best system so far. Each new member is blended in at once, so the folder can predict at any time."""

import dataclasses
import filecmp
import math
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.automl.validation import ValidationSet, families_of
from selfpretrain.data import seen_texts
from selfpretrain.data.task import Split
from selfpretrain.inference.fits import calibration_records
from selfpretrain.inference.fits.layout import ENSEMBLE_FILE
from selfpretrain.inference.fits.member import MODEL_FILES, Member
from selfpretrain.outputs import atomic_directory
from selfpretrain.records import FORMAT, read_stored
from selfpretrain.storage import write_json
from selfpretrain.tasks.kind import TEXTS
from selfpretrain.tasks.scorer import Scorer
from selfpretrain_runtime.familiarity import Familiar
from selfpretrain_runtime.system import Model, Weighting, blended

MOST_FOR_WORDS = 10_000  # rows. They show which words are common.


@dataclasses.dataclass
class Blend:
    weightings: list[Weighting]
    tuned: Scorer  # its decoder suits the blend
    score: float = -np.inf  # on validation


class Ensemble:
    def __init__(self, home: Path, train: Split, validation: ValidationSet, load: Callable[[Path], Model]) -> None:
        self.home, self.train, self.validation, self.load = home, train, validation, load
        self.members: dict[str, Member] = {}
        self.scores: dict[str, float] = {}  # on validation
        self.kept = Blend([], validation.scorer)
        self.highest = -np.inf  # the score of any blend so far

    def add(self, member: Member) -> float:
        """Blend a member in, and return its own score."""
        member.record()  # so that its type can be read
        member.logits = self.validation.logits_of(member, self.load(member.folder))
        self.members[member.name], self.scores[member.name] = member, self.validation.score(member.logits)
        member.tried = member.tried or {"": self.scores[member.name]}
        member.record()
        blend = self.blend_of(list(self.members.values()))
        if not self.is_clearly_worse(blend.score, self.highest):
            self.keep(blend)
        return self.scores[member.name]

    def logits_of(self, weightings: list[Weighting]) -> np.ndarray:
        return blended(weightings, {own.name: np.asarray(self.members[own.name].logits) for own in weightings})

    def blend_of(self, members: list[Member]) -> Blend:
        weightings, examples = self.validation.weightings(members), self.validation.examples
        together = self.logits_of(weightings)
        tuned = self.validation.scorer.tuned_for_blend(together, examples)
        return Blend(weightings, tuned, tuned.score(together, examples))

    def without_outside_weights(self) -> Blend | None:
        own = [member for member in self.members.values() if not member.outside_weights]
        if len(own) == len(self.members):
            return self.kept
        return self.blend_of(own) if own else None

    def is_clearly_worse(self, score: float, before: float) -> bool:
        """Whether it is lower by two standard errors. Or one lucky member would shut out the rest."""
        share = min(1, max(0, before))
        return before - score > 2 * math.sqrt(share * (1 - share) / len(self.validation.examples))

    def keep(self, blend: Blend) -> None:
        self.kept, self.highest = blend, max(self.highest, blend.score)
        published = (read_stored(self.home / ENSEMBLE_FILE) or {}).get("validation")
        if published is None:
            with atomic_directory(self.home) as partial:
                self.publish(partial)
        elif blend.score >= published:  # a resumed fit adds its finished members again
            self.publish(self.home)

    def finish(self) -> None:
        """Publish the last blend, with the records that `--precision` and `familiarity` need."""
        sample, weightings = self.train.subset(MOST_FOR_WORDS, 0).examples(), self.kept.weightings
        words = Familiar.of_words(sample) if self.validation.scorer.kind.head == TEXTS else None
        families, together = families_of([self.members[own.name] for own in weightings]), self.logits_of(weightings)
        records = calibration_records.records(self.kept.tuned, self.validation.held_out, families, together, words)
        self.publish(self.home, records)

    def publish(self, home: Path, records: dict[str, Any] | None = None) -> None:
        """The members come before the file that names them, and leave after it."""
        if not (home / seen_texts.BLENDS_FILE).is_file():
            seen_texts.save_for_blend(home, self.train)
        names = [own.name for own in self.kept.weightings]
        for name in names:
            files = [file for pattern in MODEL_FILES for file in self.members[name].folder.glob(pattern)]
            if not all(is_copied(file, home / name) for file in files):
                with atomic_directory(home / name) as partial:
                    for file in files:
                        shutil.copy2(file, partial)
        decoder = dataclasses.asdict(self.kept.tuned.decoder)
        stored = {"format": FORMAT, "kind": self.kept.tuned.kind.name, "classes": decoder.pop("classes")}
        stored |= {"members": list(map(dataclasses.asdict, self.kept.weightings)), "validation": self.kept.score}
        write_json(home / ENSEMBLE_FILE, stored | {"trained": self.train.input_format | decoder | (records or {})})
        for other in home.iterdir():
            if other.is_dir() and other.name not in names:
                shutil.rmtree(other)


def is_copied(file: Path, folder: Path) -> bool:
    return (folder / file.name).is_file() and filecmp.cmp(file, folder / file.name)
