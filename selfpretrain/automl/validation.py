"""The validation rows of a fit, on which every choice is made."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from selfpretrain.config.merge import Recipe
from selfpretrain.data.splits import Split
from selfpretrain.data.task import TaskData
from selfpretrain.inference.fits.calibration_records import Families, HeldOut
from selfpretrain.inference.fits.ensemble_weights import fit_ensemble
from selfpretrain.inference.fits.member import Member
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.metrics.calibration import Validation
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.system import Model, Weighting, logits_on


def families_of(members: list[Member]) -> Families:
    """Group the members' validation logits by family: the runs that differ only in their seed or learning rate."""
    families: dict[str, dict[str, np.ndarray]] = {}
    for member in members:
        assert member.logits is not None
        families.setdefault(member.family or member.name, {})[member.name] = member.logits
    return list(families.values())


@dataclass
class ValidationSet:
    """The validation rows, with the means to score logits for them and to fit ensemble weights on them."""

    scorer: Scorer
    examples: list[Example]  # as the members are shown them: for tagging, without unknown punctuation
    groups: list[int]  # duplicates of a row share a number
    balanced: bool  # whether the classes are weighted

    @classmethod
    def of(cls, task: TaskData, train: Split, recipe: Recipe) -> "ValidationSet":
        """Build the validation set of a task. The training rows decide how logits are decoded."""
        kind, split = KINDS[task.kind], task.finetuning_rows("validation", recipe)
        decoding = train.input_format | kind.decoding(recipe.finetune, train.labels) | {"classes": task.classes}
        scorer = Scorer(kind, kind.decoder.of(decoding), task.class_ids, task.metric)
        examples = scorer.decoder.shown(list(split.examples()))
        return cls(scorer, examples, split.groups.tolist(), bool(recipe.finetune.class_weights))

    @cached_property
    def labels(self) -> Validation:
        """The labels, in the form in which temperatures and ensemble weights are fitted to them."""
        return self.scorer.labels_to_fit(self.examples, self.balanced)

    @cached_property
    def logit_rows(self) -> int:
        """The number of rows of logits for these examples. An example may have one for each word or choice."""
        return sum(map(self.scorer.decoder.rows_of, self.examples))

    @property
    def held_out(self) -> HeldOut:
        """The same rows, in the form that is saved for `export` to check itself on."""
        return HeldOut(self.examples, self.scorer.class_ids, self.scorer.metric, self.balanced, self.groups)

    def score(self, logits: np.ndarray) -> float:
        """Return the score of these logits, after tuning any threshold of the decoder on them."""
        return self.scorer.tuned(logits, self.examples).score(logits, self.examples)

    def logits_of(self, member: Member, model: Model) -> np.ndarray:
        """Return a member's logits for these rows. Those that its training left are reused, to save a pass."""
        if member.logits is not None and len(member.logits) == self.logit_rows:
            return member.logits
        return logits_on(model, self.examples)

    def weightings(self, members: list[Member]) -> list[Weighting]:
        """Fit the members' temperatures and ensemble weights."""
        return fit_ensemble(families_of(members), self.labels)
