"""Show what each learner adds, by blending the members of finished fits again without it. Nothing is trained.

python benchmarks/budget/replay.py runs/budget/*/fit-*

A fit's folder records each member's seconds and validation logits. The test logits are added on the first replay.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from selfpretrain.automl.state import read_done
from selfpretrain.automl.validation import ValidationSet
from selfpretrain.config.merge import load_recipe
from selfpretrain.data.task import load_task
from selfpretrain.inference.fits.layout import RECIPE
from selfpretrain.inference.fits.loading import load_member
from selfpretrain.inference.fits.member import Member
from selfpretrain.inference.fits.migration import read_member, read_plan
from selfpretrain.models.placement import Placement
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.system import ensemble_logits, logits_on

TEST_LOGITS = "replay_test_logits.npy"


@dataclass
class Record:
    """The members and the held-out rows of one finished fit."""

    data: str
    validation: ValidationSet
    test: list[Example]
    members: dict[str, list[Member]]  # by candidate
    seconds: dict[str, float]

    @classmethod
    def of(cls, folder: Path) -> "Record":
        recipe = load_recipe(str(folder / RECIPE), {}, "finetune")
        task = load_task(recipe.data, "required", quiet=True)
        validation = ValidationSet.of(task, task.finetuning_rows("train", recipe), recipe)
        record = cls(folder.parent.name, validation, list(task.splits["test"].examples()), {}, {})
        for done in read_done(read_plan(folder)):
            name = re.sub(r"-\d+$", " seeds", done.step.name)
            if members := [member for member in map(read_member, map(folder.joinpath, done.folders)) if member.type]:
                record.members.setdefault(name, []).extend(members)
                record.seconds[name] = record.seconds.get(name, 0) + done.seconds
        return record

    def test_logits(self, member: Member) -> np.ndarray:
        """Return a member's logits on the test rows, which are computed once and then stored."""
        if (
            scored := member.folder / "test_logits.npz"
        ).is_file() and self.validation.scorer.kind.name == "classification":
            return np.load(scored)["logits"]
        if not (file := member.folder / TEST_LOGITS).is_file():
            np.save(
                file,
                logits_on(load_member(member.folder, Placement()), self.validation.scorer.decoder.shown(self.test)),
            )
        return np.load(file)

    def score(self, without: set[str]) -> float:
        """Return the test score, in points, of the ensemble of all candidates but those in `without`."""
        members = {member.name: member for name in self.members.keys() - without for member in self.members[name]}
        if not members:
            return np.nan
        weightings, scorer = (
            self.validation.weightings([members[name] for name in sorted(members)]),
            self.validation.scorer,
        )
        kept = [weighting.name for weighting in weightings]
        on_validation = ensemble_logits(weightings, {name: members[name].logits for name in kept})
        on_test = ensemble_logits(weightings, {name: self.test_logits(members[name]) for name in kept})
        tuned = scorer.tuned_for_blend(on_validation, self.validation.examples)
        return 100 * tuned.score(scorer.decoder.restored(on_test, self.test), self.test)


def main(folders: list[Path]) -> None:
    records, rows = [Record.of(folder) for folder in folders], []
    for record, folder in zip(records, folders, strict=True):
        whole = record.score(set())
        for name, seconds in record.seconds.items():
            adds = whole - record.score({name})
            rows.append({"data": record.data, "fit": folder.name, "learner": name, "seconds": seconds, "adds": adds})
    gains = pd.DataFrame(rows)
    print(gains.pivot(index=["data", "fit"], columns="learner", values="adds").round(1).to_string(na_rep=""))
    columns = {
        "fits": ("adds", "size"),
        "seconds": ("seconds", "mean"),
        "mean": ("adds", "mean"),
        "most": ("adds", "max"),
    }
    print(gains.groupby("learner").agg(**columns).round(1).to_string())

    # Would a portfolio without the learners that add nothing elsewhere do better on a set that it has not seen?
    changes = []
    for record in records:
        elsewhere = gains[gains["data"] != record.data].groupby("learner")["adds"].mean()
        changes.append(record.score(set(elsewhere.index[elsewhere <= 0])) - record.score(set()))
    print(f"Pruned on the other sets, a portfolio gains {np.nanmean(changes):+.2f} points on the one left out.")


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:])))
