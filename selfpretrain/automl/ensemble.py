"""The ensemble of a running fit. Each new member joins at once, so the folder can predict at any time."""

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
from selfpretrain.data.splits import Split
from selfpretrain.inference.fits import calibration_records
from selfpretrain.inference.fits.layout import ENSEMBLE_FILE
from selfpretrain.inference.fits.member import MODEL_FILES, Member
from selfpretrain.outputs import atomic_directory
from selfpretrain.records import FORMAT, read_stored
from selfpretrain.storage import write_json
from selfpretrain.tasks.kind import TEXTS
from selfpretrain.tasks.scorer import Scorer
from selfpretrain_runtime.familiarity import Familiar
from selfpretrain_runtime.system import Model, Weighting, ensemble_logits

FAMILIARITY_ROWS = 10_000  # training rows whose words are counted for `familiarity`


@dataclasses.dataclass
class Combination:
    """One set of ensemble weights, and its validation score."""

    weightings: list[Weighting]
    tuned: Scorer  # its decoder's thresholds are tuned for these weights
    score: float = -np.inf  # on validation


class Ensemble:
    """Holds a fit's finished members, and keeps their best combination saved in the folder `home`."""

    def __init__(self, home: Path, train: Split, validation: ValidationSet, load: Callable[[Path], Model]) -> None:
        self.home, self.train, self.validation, self.load = home, train, validation, load
        self.members: dict[str, Member] = {}
        self.scores: dict[str, float] = {}  # on validation
        self.kept = Combination([], validation.scorer)
        self.highest = -np.inf  # the best validation score of any combination so far

    def add(self, member: Member) -> float:
        """Score a member, fit the ensemble weights again with it, and return its own validation score."""
        member.record()  # so that its type can be read
        member.logits = self.validation.logits_of(member, self.load(member.folder))
        self.members[member.name], self.scores[member.name] = member, self.validation.score(member.logits)
        member.tried = member.tried or {"": self.scores[member.name]}  # "" names its only setting
        member.record()
        combination = self.combine(list(self.members.values()))
        if not self.is_clearly_worse(combination.score, self.highest):
            self.keep(combination)
        return self.scores[member.name]

    def logits_of(self, weightings: list[Weighting]) -> np.ndarray:
        """Return the validation logits of the members under these weights."""
        return ensemble_logits(
            weightings, {member.name: np.asarray(self.members[member.name].logits) for member in weightings}
        )

    def combine(self, members: list[Member]) -> Combination:
        """Fit ensemble weights for some members, and score the result on validation."""
        weightings, examples = self.validation.weightings(members), self.validation.examples
        logits = self.logits_of(weightings)
        tuned = self.validation.scorer.tuned_for_blend(logits, examples)
        return Combination(weightings, tuned, tuned.score(logits, examples))

    def without_outside_weights(self) -> Combination | None:
        """Return the combination of the members that use no published weights, or None if there are none."""
        from_scratch = [member for member in self.members.values() if not member.outside_weights]
        if len(from_scratch) == len(self.members):
            return self.kept
        return self.combine(from_scratch) if from_scratch else None

    def without_side_columns(self) -> Combination | None:
        """Return the combination of the members that read only text, or None if no member reads more."""
        of_text = [member for member in self.members.values() if member.type != "table"]
        return self.combine(of_text) if 0 < len(of_text) < len(self.members) else None

    def is_clearly_worse(self, score: float, before: float) -> bool:
        """Return whether a score is lower by two standard errors, as if it were an accuracy.

        A smaller fall is accepted, or one lucky member would shut out the rest.
        """
        share = min(1, max(0, before))
        return before - score > 2 * math.sqrt(share * (1 - share) / len(self.validation.examples))

    def keep(self, combination: Combination) -> None:
        """Make a combination the current one, and save it unless the folder holds a better one."""
        self.kept, self.highest = combination, max(self.highest, combination.score)
        saved_score = (read_stored(self.home / ENSEMBLE_FILE) or {}).get("validation")
        if saved_score is None:  # nothing is saved yet, or only the ensemble of another request
            with atomic_directory(self.home) as partial:
                self.publish(partial)
        elif combination.score >= saved_score:  # a resumed fit adds its finished members again
            self.publish(self.home)

    def finish(self) -> None:
        """Save the last combination, with the records that `--precision` and `familiarity` need."""
        sample, weightings = self.train.subset(FAMILIARITY_ROWS, seed=0).examples(), self.kept.weightings
        words = Familiar.of_words(sample) if self.validation.scorer.kind.head == TEXTS else None
        families, logits = families_of([self.members[member.name] for member in weightings]), self.logits_of(weightings)
        records = calibration_records.records(self.kept.tuned, self.validation.held_out, families, logits, words)
        self.publish(self.home, records)

    def publish(self, home: Path, records: dict[str, Any] | None = None) -> None:
        """Save the current combination in `home`.

        The members' folders are written before the file that names them, and removed after it, so it is always whole.
        """
        if not (home / seen_texts.BLENDS_FILE).is_file():
            seen_texts.save_for_blend(home, self.train)
        names = [member.name for member in self.kept.weightings]
        for name in names:
            files = [file for pattern in MODEL_FILES for file in self.members[name].folder.glob(pattern)]
            if not all(is_copied(file, home / name) for file in files):
                with atomic_directory(home / name) as partial:
                    for file in files:
                        shutil.copy2(file, partial)
        decoder = dataclasses.asdict(self.kept.tuned.decoder)
        stored = {"format": FORMAT, "kind": self.kept.tuned.kind.name, "classes": decoder.pop("classes")}
        stored |= {"members": list(map(dataclasses.asdict, self.kept.weightings)), "validation": self.kept.score}
        write_json(
            home / ENSEMBLE_FILE,
            stored | {"trained": self.train.input_format | self.train.side_layout | decoder | (records or {})},
        )
        for other in home.iterdir():
            if other.is_dir() and other.name not in names:
                shutil.rmtree(other)


def is_copied(file: Path, folder: Path) -> bool:
    """Return whether the folder has a file of the same name and content."""
    return (folder / file.name).is_file() and filecmp.cmp(file, folder / file.name)
