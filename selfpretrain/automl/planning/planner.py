"""Decide what to train in the time that is left. `plan` is pure: it reads no clock and no file, and needs no torch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from selfpretrain.automl.planning.facts import Encoder, Facts
from selfpretrain.automl.planning.portfolio import Candidate
from selfpretrain.automl.planning.setup import WINDOW, Setup
from selfpretrain.automl.planning.time_sharing import Claim, share_out

SCRIPT_SECONDS = 3  # to load a network, and to save it
SEEDS = 3  # that follow the first
LABELS_A_ROW = 5  # to tag or to answer
FEW_EPOCHS = 4
SLACK_SHARE = 0.1  # of the time that is left
MOST_LABELS_FOR_RELATED = 5000  # with more, a larger encoder gains more than the related checkpoint's head start
LEAST_ROWS_FROM_RELATED = 40  # its head is trained already


@dataclass(frozen=True)
class Step:
    """All that a learner is told."""

    name: str  # of its folder
    learner: str
    seconds: float  # that it is expected to take, at most
    limit: float  # the seconds after which it is cut short
    encoder: str | None = None  # the published one that it holds
    length: int = 0  # tokens that this reads at a time
    start: str | None = None  # the folder that it starts from
    teachers: tuple[str, ...] = ()  # folders
    family: str = ""  # the step of which it is another seed
    rows: int | None = None  # that it can read in its time, with each epoch counted
    like_seconds: float = 0  # that the run which it must match is expected to take
    to_beat: float | None = None  # the best validation score so far
    settings: Mapping[str, Any] = field(default_factory=dict)  # the learner's own. They make it repeat a run.

    @property
    def outline(self) -> dict[str, Any]:
        """What a user is shown of it."""
        return {
            "name": self.name,
            "seconds": None if self.seconds == math.inf else self.seconds,
            "encoder": self.encoder,
        }


@dataclass(frozen=True)
class Done:
    """A finished step. Its settings are those that it came to."""

    step: Step
    folders: tuple[str, ...]  # that it made, the best first. None if it failed.
    score: float | None = None  # on validation
    seconds: float = 0  # that the step took
    run_seconds: float = 0  # that one of its runs took


@dataclass(frozen=True)
class Options:
    portfolio: Sequence[Candidate]
    setup: Setup
    asked: Mapping[str, Any] = field(default_factory=dict)  # what the user has set in the recipe's fit section
    seed: int = 42
    own_weights: float = 0.26  # of our own encoder, in millions
    stored: frozenset[str] = frozenset()  # the steps whose folders an earlier fit has finished
    begun: str | None = None  # the step at which an earlier sitting was stopped


class Planner:
    """The work of one call of `plan`."""

    def __init__(self, facts: Facts, seconds: float, options: Options, done: Sequence[Done]) -> None:
        self.facts, self.seconds, self.options, self.setup = facts, seconds, options, options.setup
        self.done = {own.step.name: own for own in done}

    def best_of(self, names: Sequence[str]) -> Done | None:
        finished = [self.done[name] for name in names if name in self.done and self.done[name].folders]
        return max(finished, key=lambda own: own.score or 0, default=None)

    def asked(self, candidate: Candidate) -> Any:
        return self.options.asked.get(candidate.option or "")

    def is_required(self, candidate: Candidate) -> bool:
        """What the user has asked for is, and so is the step that it builds on."""
        needed = [own.needs[0] for own in self.options.portfolio if own.needs and self.asked(own)]
        is_kept = candidate.name in (*self.options.stored, self.options.begun, *needed)
        return candidate.required or bool(self.asked(candidate)) or is_kept

    def is_wanted(self, candidate: Candidate) -> bool:
        if self.asked(candidate) == 0 or (candidate.only_if_asked and not self.asked(candidate)):
            return False
        if candidate.extra and self.seconds == math.inf and not self.is_required(candidate):
            return False
        if candidate.network == "own":
            return self.setup.own_networks
        return not candidate.network or getattr(self.setup, candidate.network) is not None

    def with_seeds(self, candidate: Candidate) -> list[Candidate]:
        """Return a candidate for each further seed, or else the candidate itself."""
        if not candidate.seeds_of:
            return [candidate]
        seeds = range(self.options.seed + 1, self.options.seed + 1 + (self.asked(candidate) or SEEDS))
        return [replace(candidate, name=f"{candidate.folder or candidate.name}-{seed}") for seed in seeds]

    def waiting(self) -> list[Candidate]:
        """Return the candidates that may still run, in their order."""
        every = [own for candidate in self.options.portfolio for own in self.with_seeds(candidate)]
        return [own for own in every if own.name not in self.done and self.is_wanted(own)]

    def starts_from_related(self, candidate: Candidate) -> bool:
        related, general = self.setup.related, self.setup.finetuned
        if candidate.network != "finetuned" or not related or not general or not self.best_of(["related"]):
            return False
        return self.facts.labelled_rows <= MOST_LABELS_FOR_RELATED or general.weights <= related.weights

    def encoder_of(self, candidate: Candidate) -> Encoder | None:
        if candidate.network in (None, "own"):
            return None
        return self.setup.related if self.starts_from_related(candidate) else getattr(self.setup, candidate.network)

    def length_of(self, candidate: Candidate) -> int:
        is_related = self.setup.related is not None and self.encoder_of(candidate) == self.setup.related
        return WINDOW if is_related and "published_length" not in self.options.asked else self.setup.length

    def seconds_a_row(self, candidate: Candidate, trains: bool) -> float:
        if not candidate.network:
            return candidate.cost * self.facts.seconds_a_row_without_network
        encoder = self.encoder_of(candidate)
        weights = encoder.weights if encoder else self.options.own_weights
        return self.facts.seconds_a_row(weights, self.length_of(candidate), trains)

    def seconds_for(self, candidate: Candidate, rows: float) -> float:
        """Return the time to read so many rows, and then the validation rows."""
        validating = self.setup.validation_rows * self.seconds_a_row(candidate, trains=False)
        starting = SCRIPT_SECONDS if candidate.network else 0
        return starting + rows * self.seconds_a_row(candidate, candidate.trains) + validating

    def rows_in(self, candidate: Candidate, seconds: float) -> int | None:
        rows = (seconds - self.seconds_for(candidate, 0)) / self.seconds_a_row(candidate, candidate.trains)
        return None if rows == math.inf else max(1, round(rows))

    def most_rows(self, candidate: Candidate) -> float:
        labelled = self.facts.labelled_rows
        return min(
            candidate.most_rows, candidate.most_epochs * labelled, max(candidate.enough_rows, FEW_EPOCHS * labelled)
        )

    def least_rows(self, candidate: Candidate) -> float:
        by_labels = candidate.least_labels / (1 if self.facts.whole_texts else LABELS_A_ROW)
        if self.starts_from_related(candidate):
            by_labels = min(by_labels, LEAST_ROWS_FROM_RELATED)
        rows = max(candidate.least_rows, candidate.least_epochs * self.facts.labelled_rows, by_labels)
        return min(rows, self.most_rows(candidate))

    def claim_of(self, candidate: Candidate, earlier: Mapping[str, Claim]) -> Claim:
        """Return how much time a candidate needs, and how much it can use."""
        is_spare = candidate.wants_unlabelled and self.facts.unlabelled_rows < self.facts.labelled_rows
        claim = Claim(
            share=0 if is_spare else candidate.share,
            least=self.seconds_for(candidate, self.least_rows(candidate)),
            most=self.seconds_for(candidate, self.most_rows(candidate)),
            required=self.is_required(candidate),
            needs=() if self.best_of(candidate.needs) else candidate.needs,
        )
        if candidate.name in self.options.stored:
            return replace(claim, least=0, most=0)
        if pattern := self.best_of(candidate.seeds_of or candidate.like):
            seconds = candidate.like_cost * (pattern.run_seconds if candidate.seeds_of else pattern.seconds)
            if candidate.least_rows:  # its own work comes before the like run
                return replace(claim, least=claim.least + seconds)
            return replace(claim, least=seconds, most=seconds, wanted=seconds if claim.required else 0)
        if candidate.seeds_of:
            seconds = max((earlier[name].most for name in candidate.seeds_of if name in earlier), default=math.inf)
            return replace(claim, least=seconds, most=seconds)
        by_class = candidate.wanted_rows_a_class * self.facts.classes
        rows = max(candidate.wanted_rows, by_class, candidate.wanted_epochs * self.facts.labelled_rows)
        wanted = self.seconds_for(candidate, min(rows, self.most_rows(candidate))) if rows else 0
        return replace(claim, wanted=min(wanted, candidate.most_wanted_share * self.seconds))

    def limit_for(self, seconds: float, claim: Claim) -> float:
        """A step that was given all that it should need may take longer, as that is only an estimate."""
        slack = min(seconds + SCRIPT_SECONDS, SLACK_SHARE * self.seconds) if seconds >= claim.most else 0
        return min(self.seconds, seconds + slack)

    def step_of(self, candidate: Candidate, claim: Claim, seconds: float) -> Step:
        asked, encoder = self.asked(candidate), self.encoder_of(candidate)
        has_fixed_length = isinstance(asked, int) and not isinstance(asked, bool)
        pattern = self.best_of(candidate.seeds_of or candidate.like)
        is_match = pattern and not candidate.least_rows  # which only the end of the budget may cut short
        limit = math.inf if has_fixed_length else self.seconds if is_match else self.limit_for(seconds, claim)
        if candidate.seeds_of and pattern:
            settings = {**pattern.step.settings, "seed": int(candidate.name.rpartition("-")[2])}
            again = replace(pattern.step, name=candidate.name, family=pattern.step.name, settings=settings)
            return replace(again, seconds=seconds, limit=limit)

        source = self.best_of(["related"] if self.starts_from_related(candidate) else [])
        source = self.best_of(candidate.starts_from) or source
        settings = dict(pattern.step.settings) if pattern else {}
        if candidate.teachers and source:
            settings["arm"] = dict(source.step.settings)
        if has_fixed_length or isinstance(asked, str):
            settings["asked"] = asked
        teachers = [self.best_of([name]) for name in candidate.teachers]
        return Step(
            name=candidate.name,
            learner=candidate.learner,
            seconds=seconds,
            limit=limit,
            encoder=encoder.name if encoder else None,
            length=self.length_of(candidate) if encoder else 0,
            start=source.folders[0] if source else None,
            teachers=tuple(own.folders[0] for own in teachers if own),
            rows=self.rows_in(candidate, seconds),
            like_seconds=candidate.like_cost * pattern.seconds if pattern else 0,
            to_beat=max((own.score for own in self.done.values() if own.score is not None), default=None),
            settings=settings,
        )


def plan(facts: Facts, seconds: float, options: Options, done: Sequence[Done] = ()) -> list[Step]:
    """Return the steps for so many seconds, in their order. Only the first is final, as the others may build on it."""
    planner, claims = Planner(facts, max(0, seconds), options, done), dict[str, Claim]()
    candidates = planner.waiting()
    for candidate in candidates:
        claims[candidate.name] = planner.claim_of(candidate, claims)
    given = share_out(claims, planner.seconds)
    return [planner.step_of(own, claims[own.name], given[own.name]) for own in candidates if own.name in given]
