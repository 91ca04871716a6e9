"""What every learner is given beside its step: the data, the recipe, and the means to run the scripts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.scripts import Scripts
from selfpretrain.automl.validation import ValidationSet
from selfpretrain.config.merge import Recipe
from selfpretrain.data.splits import Split
from selfpretrain.data.task import TaskData
from selfpretrain.inference.fits.member import Member
from selfpretrain.inference.fits.migration import read_member
from selfpretrain.models.placement import Placement
from selfpretrain.outputs import atomic_directory
from selfpretrain.storage import follow_umask
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.labels import Example

FEWEST_ROWS = 300  # in a sample to learn from, however short the time is


def placement_of(recipe: Recipe) -> Placement:
    """Return the device and the threads that a fit applies its networks on."""
    return Placement(recipe.finetune.requested_device, recipe.finetune.threads)


@dataclass
class Inputs:
    """The data and settings that are the same for every step of a fit."""

    task: TaskData
    train: Split  # the labelled rows that the fit may learn from
    validation: ValidationSet
    recipe: Recipe
    scripts: Scripts

    @property
    def folder(self) -> Path:
        """The fit's folder. Each member has a folder of its own inside it."""
        return self.scripts.folder

    @property
    def scorer(self) -> Scorer:
        return self.validation.scorer

    @property
    def placement(self) -> Placement:
        return placement_of(self.recipe)

    @property
    def keeps_case(self) -> bool:
        """Whether a model should tell capitals from small letters."""
        return self.task.is_cased or self.recipe.encoder.lowercase is False

    @cached_property
    def examples(self) -> list[Example]:
        """The labelled training rows."""
        return list(self.train.examples())

    def sample(self, rows: int | None) -> list[Example]:
        """Return a stratified sample of the labelled training rows, or all of them if `rows` is None."""
        rows = max(rows or len(self.train), FEWEST_ROWS)
        return self.examples if rows >= len(self.train) else list(self.train.subset(rows, seed=0).examples())

    def score(self, logits: np.ndarray) -> float:
        """Return the validation score of logits for the validation rows."""
        return self.validation.score(logits)

    def load_or_train(self, name: str, train: Callable[[Path], Member]) -> Member:
        """Return the finished member of this name, or else call `train` to fill its folder.

        This is for members that no script trains. The folder appears only once it is complete.
        """
        if stored := read_member(self.folder / name):
            return stored
        timer = Deadline()
        with atomic_directory(self.folder / name) as partial:
            member = train(partial)
            member.seconds = timer.spent
            member.record(partial)
            follow_umask(partial.glob("*.safetensors"))
        return replace(member, folder=self.folder / name)
