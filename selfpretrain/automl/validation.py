"""The validation rows of a fit, on which every choice is made."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from selfpretrain.automl.blending import fit_blend
from selfpretrain.automl.calibration_records import Families, HeldOut
from selfpretrain.automl.member import Member
from selfpretrain.config.merge import Recipe
from selfpretrain.data.task import Split, TaskData
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.metrics.calibration import Validation
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.system import Model, Weighting, logits_on


def families_of(members: list[Member]) -> Families:
    families: dict[str, dict[str, np.ndarray]] = {}
    for member in members:
        assert member.logits is not None
        families.setdefault(member.family or member.name, {})[member.name] = member.logits
    return list(families.values())


@dataclass
class ValidationSet:
    scorer: Scorer
    examples: list[Example]  # as the members are shown them
    groups: list[int]  # copies of a row share a number
    balanced: bool  # whether the classes are weighted

    @classmethod
    def of(cls, task: TaskData, train: Split, recipe: Recipe) -> "ValidationSet":
        kind, split = KINDS[task.kind], task.finetuning_rows("validation", recipe)
        decoding = train.input_format | kind.decoding(recipe.finetune, train.labels) | {"classes": task.classes}
        scorer = Scorer(kind, kind.decoder.of(decoding), task.class_ids, task.metric)
        examples = scorer.decoder.shown(list(split.examples()))
        return cls(scorer, examples, split.groups.tolist(), bool(recipe.finetune.class_weights))

    @cached_property
    def labels(self) -> Validation:
        return self.scorer.labels_to_fit(self.examples, self.balanced)

    @cached_property
    def height(self) -> int:
        """The number of rows in a table of logits."""
        return sum(map(self.scorer.decoder.rows_of, self.examples))

    @property
    def held_out(self) -> HeldOut:
        return HeldOut(self.examples, self.scorer.class_ids, self.scorer.metric, self.balanced, self.groups)

    def score(self, logits: np.ndarray) -> float:
        return self.scorer.tuned(logits, self.examples).score(logits, self.examples)

    def logits_of(self, member: Member, model: Model) -> np.ndarray:
        """Return those that its training has made, if they are for these rows. A second reading would cost time."""
        if member.logits is not None and len(member.logits) == self.height:
            return member.logits
        return logits_on(model, self.examples)

    def weightings(self, members: list[Member]) -> list[Weighting]:
        return fit_blend(families_of(members), self.labels)
