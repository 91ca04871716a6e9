"""All that a member is given: the data, the plan, the scripts, and what the rows before it have made."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.data.task import Split, TaskData
from selfpretrain.errors import InputError
from selfpretrain.fitting.best import Best
from selfpretrain.fitting.member import RECORDED, Trained
from selfpretrain.fitting.migration import member_record
from selfpretrain.fitting.plan import Plan
from selfpretrain.fitting.scripts import Scripts
from selfpretrain.fitting.table import Row
from selfpretrain.kinds.labels import Example
from selfpretrain.kinds.scorer import Scorer
from selfpretrain.outputs import succeeding
from selfpretrain.storage import follow_umask

log = logging.getLogger(__name__)

CLOSING_SECONDS, CLOSING_SHARE = 5, 0.01  # to write the report
LEAST_OUTSIDE_SHARE, USUAL_OUTSIDE_SHARE, MOST_OUTSIDE_SHARE = 0.4, 0.55, 0.65
SHARE_ALONE = 0.7  # without our own networks


@dataclass
class Job:
    plan: Plan
    task: TaskData
    train: Split
    best: Best
    scripts: Scripts
    done: dict[str, Trained] = field(default_factory=dict)  # by row
    # What the first finetuning run has shown
    pacemaker: Trained | None = None
    run_seconds: float = 0
    wanted_steps: int = 0  # if the clock gave it fewer
    published: dict[str, Any] = field(default_factory=dict)  # what is known of the encoder of `--published`

    @property
    def scorer(self) -> Scorer:
        return self.best.scorer

    @property
    def device(self) -> str | None:
        return self.plan.decided.finetune.asked_device

    @property
    def keeps_case(self) -> bool:
        return self.task.is_cased or self.plan.decided.encoder.lowercase is False

    @property
    def has_own_networks(self) -> bool:
        return self.plan.recipe.fit.own_networks is not False

    @cached_property
    def examples(self) -> list[Example]:
        """The labelled training rows."""
        return list(self.train.examples())

    @property
    def validation(self) -> list[Example]:
        return self.best.shown["validation"]

    def score(self, logits: np.ndarray) -> float:
        """On validation."""
        return self.best.score_of(logits)

    def asked(self, row: Row) -> Any:
        """What the user, or an earlier sitting, has settled about it."""
        return getattr(self.plan.recipe.fit, row.key) if row.key else None

    def better_of(self, names: tuple[str, ...]) -> Trained:
        return max((self.done[name] for name in names if name in self.done), key=lambda own: own.validation)

    def kept(self, name: str, train: Callable[[Path], Trained]) -> Trained:
        """For a member that no script trains. `train` fills a folder, unless an earlier sitting has."""
        if self.has_stored(name):
            return self.stored(name)
        self.plan.announce(f"Training {name}")
        started = self.plan.budget.spent
        with succeeding(self.plan.folder / name) as partial:
            trained = train(partial)
            trained.seconds = trained.seconds or self.plan.budget.spent - started
            trained.record(partial)
            follow_umask(partial.glob("*.safetensors"))
        return replace(trained, folder=self.plan.folder / name)

    def has_stored(self, name: str) -> bool:
        return bool(member_record(self.plan.folder / name))

    def stored(self, name: str) -> Trained:
        stored = member_record(folder := self.plan.folder / name) or {}
        return Trained(folder, **{key: stored[key] for key in RECORDED if key in stored})

    def settle(self, row: Row, value: Any) -> None:
        """A later sitting reads it back with `asked`."""
        setattr(self.plan.recipe.fit, str(row.key), value)

    def outside_share(self) -> float:
        """Of the budget. The more the blend leans on outside weights so far, the more time they get."""
        if not self.has_own_networks:
            return SHARE_ALONE
        if not any(own.outside_weights for own in self.best.members.values()):
            return USUAL_OUTSIDE_SHARE
        weight = sum(own.weight for own in self.best.weightings if self.best.members[own.name].outside_weights)
        return min(MOST_OUTSIDE_SHARE, LEAST_OUTSIDE_SHARE + weight / 2)

    def blend_in(self, trained: Trained, is_outside: bool) -> None:
        if is_outside:  # a run of ours from other text names none itself
            trained.outside_weights = trained.outside_weights or [self.published["name"]]
        try:
            score = self.best.add(trained)
        except InputError as error:  # an edited script's own class
            log.warning("%s cannot join the blend. %s", trained.name, error)
            return
        log.info("%s: validation %s %.1f", trained.name, self.scorer.metric, 100 * score)
        if self.plan.best_score is None:
            log.info("%s can predict from now on, even if you stop it with Ctrl-C.", self.plan.folder)
        self.plan.best_score = self.best.whole.score

    def seconds_to_join(self, like: Trained | None) -> float:
        """For one more such model to be scored on validation, and later on the test rows."""
        return like.seconds_a_row * sum(map(len, self.best.shown.values())) if like else 0

    def closing_seconds(self) -> float:
        """To score the blend and the arms on the test rows, and to write the report."""
        names = {own.name for own in self.best.weightings + self.best.own.weightings}
        names |= {own.name for own in self.done.values()}
        paces = [own.seconds_a_row for name, own in self.best.members.items() if name in names]
        budget = self.plan.budget
        reporting = budget.share(CLOSING_SHARE) * (2 if self.published else 1) if budget.is_set else 0
        return CLOSING_SECONDS + reporting + sum(paces) * len(self.best.shown["test"])
