"""The best system so far. Each new member is blended in at once, so the folder can predict at any time."""

import dataclasses
import filecmp
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.data.task import Split, TaskData
from selfpretrain.fitting import trust
from selfpretrain.fitting.blending import fit_blend
from selfpretrain.fitting.member import MODEL_FILES, Trained
from selfpretrain.kinds import KINDS
from selfpretrain.kinds.kind import TEXTS
from selfpretrain.kinds.scorer import Scorer
from selfpretrain.outputs import succeeding
from selfpretrain.recipe.merge import Recipe
from selfpretrain.runs import seen
from selfpretrain.runs.folder import FORMAT, read_stored
from selfpretrain.storage import write_json
from selfpretrain_runtime.familiarity import Familiar
from selfpretrain_runtime.system import Model, Weighting, blended, logits_on

FOLDER, FILE = "best", "blend.json"
MOST_FOR_WORDS = 10_000  # rows. They show which words are common.


@dataclasses.dataclass
class Blend:
    weightings: list[Weighting]
    tuned: Scorer  # its decoder suits the blend
    score: float = -np.inf  # on validation


class Best:
    def __init__(self, home: Path, task: TaskData, train: Split, recipe: Recipe, load: Callable[[Path], Model]) -> None:
        self.home, self.train, self.load = home, train, load
        kind, self.balanced = KINDS[task.kind], bool(recipe.finetune.class_weights)
        decoder = kind.decoder.of(
            train.habits | kind.decoding(recipe.finetune, train.labels) | {"classes": task.classes}
        )
        self.scorer = Scorer(kind, decoder, task.class_ids, task.metric)
        splits = {role: task.finetuning_rows(role, recipe) for role in ("validation", "test")}
        self.shown = {role: decoder.shown(list(split.examples())) for role, split in splits.items()}
        self.groups = splits["validation"].groups.tolist()
        self.labels = self.scorer.labels_to_fit(self.shown["validation"], self.balanced)

        self.members: dict[str, Trained] = {}
        self.logits: dict[str, np.ndarray] = {}  # on validation, as are the scores
        self.scores: dict[str, float] = {}
        self.whole = self.own = Blend([], self.scorer)  # the second holds no outside weights

    @property
    def weightings(self) -> list[Weighting]:
        return self.whole.weightings

    @property
    def own_members(self) -> list[str]:
        return [name for name, member in self.members.items() if not member.outside_weights]

    def score_of(self, logits: np.ndarray) -> float:
        return self.scorer.tuned(logits, self.shown["validation"]).score(logits, self.shown["validation"])

    def families(self, names: list[str]) -> trust.Families:
        families: dict[str, dict[str, np.ndarray]] = {}
        for name in names:
            families.setdefault(self.members[name].family or name, {})[name] = self.logits[name]
        return list(families.values())

    def blend_of(self, names: list[str]) -> list[Weighting]:
        return fit_blend(self.families(names), self.labels)

    @property
    def held_out(self) -> trust.HeldOut:
        return trust.HeldOut(
            self.shown["validation"], self.scorer.class_ids, self.scorer.metric, self.balanced, self.groups
        )

    def add(self, member: Trained) -> float:
        """It is scored and timed as `predict` would run it. Returns its own score."""
        member.record()  # so that its type can be read
        if (logits := member.logits) is None:
            model, validation, started = self.load(member.folder), self.shown["validation"], time.monotonic()
            logits = logits_on(model, validation)
            member.seconds_a_row = (time.monotonic() - started) / len(validation)
        name = member.name
        self.members[name], self.logits[name], self.scores[name] = member, logits, self.score_of(logits)
        member.tried = member.tried or {"": self.scores[name]}
        member.record()
        self.blend_again(member)
        return self.scores[name]

    def tuned_blend(self, names: list[str]) -> Blend:
        weightings, validation = self.blend_of(names), self.shown["validation"]
        together = blended(weightings, self.logits)
        tuned = self.scorer.tuned_for_blend(together, validation)
        return Blend(weightings, tuned, tuned.score(together, validation))

    def is_gain(self, blend: Blend, before: Blend) -> bool:
        """A blend that does worse on validation is not taken. Its new member gets another chance with the next."""
        return blend.score >= before.score

    def blend_again(self, new: Trained) -> None:
        blend = own = self.tuned_blend(list(self.members))
        if not new.outside_weights:
            if self.own_members != list(self.members):
                own = self.tuned_blend(self.own_members)
            self.own = own if self.is_gain(own, self.own) else self.own
            blend = blend if self.is_gain(blend, own) else own
        if not self.is_gain(blend, self.whole):
            return
        self.whole = blend

        published = (read_stored(self.home / FILE) or {}).get("validation")
        if published is None:
            with succeeding(self.home) as partial:
                self.publish(partial)
        elif blend.score >= published:  # a resumed fit adds its finished members again
            self.publish(self.home)

    def finish(self) -> None:
        """Only the last blend gets the records that `--precision` and `familiarity` need."""
        sample = self.train.subset(MOST_FOR_WORDS, 0).examples()
        words = Familiar.of_words(sample) if self.scorer.kind.head == TEXTS else None
        families, together = self.families([own.name for own in self.weightings]), blended(self.weightings, self.logits)
        self.publish(self.home, trust.records(self.whole.tuned, self.held_out, families, together, words))

    def publish(self, home: Path, records: dict[str, Any] | None = None) -> None:
        """The members come before the file that names them, and leave after it."""
        if not (home / seen.BLENDS_FILE).is_file():
            seen.save_for_blend(home, self.train)
        names = [own.name for own in self.weightings]
        for name in names:
            files = [file for pattern in MODEL_FILES for file in self.members[name].folder.glob(pattern)]
            if not all(is_copied(file, home / name) for file in files):
                with succeeding(home / name) as partial:
                    for file in files:
                        shutil.copy2(file, partial)
        decoder = dataclasses.asdict(self.whole.tuned.decoder)
        stored = {"format": FORMAT, "kind": self.scorer.kind.name, "classes": decoder.pop("classes")}
        stored |= {"members": list(map(dataclasses.asdict, self.weightings)), "validation": self.whole.score}
        write_json(home / FILE, stored | {"trained": self.train.habits | decoder | (records or {})})
        for other in home.iterdir():
            if other.is_dir() and other.name not in names:
                shutil.rmtree(other)


def is_copied(file: Path, folder: Path) -> bool:
    return (folder / file.name).is_file() and filecmp.cmp(file, folder / file.name)
