"""Decide what to train in the time that is left. `plan` is pure: it reads no clock and no file, and needs no torch.

Each candidate of the portfolio that has not run yet makes a `Claim` on the time. `time_sharing` divides the seconds
among the claims, and each candidate that gets enough becomes a `Step`. A number of rows always counts every epoch.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from selfpretrain.automl.planning.facts import Encoder, Facts
from selfpretrain.automl.planning.portfolio import Candidate
from selfpretrain.automl.planning.setup import WINDOW, Setup
from selfpretrain.automl.planning.time_sharing import Claim, share_out

SCRIPT_SECONDS = 3  # for a script to load a network, and to save it
EXTRA_SEEDS = 3  # by default, beside the first
LABELS_PER_ROW = 5  # that a row to tag or to answer is worth, against a row with one label
FEW_EPOCHS = 4  # a candidate may take this many, even if that is past its `enough_rows`
SLACK_SHARE = 0.1  # of the time that is left: the most by which a step may overrun its estimate
MOST_LABELS_FOR_RELATED = 5000  # with more, a larger encoder gains more than the related checkpoint's head start
LEAST_ROWS_FROM_RELATED = 40  # to finetune the related checkpoint on. It needs few, as its head is trained already.
NEED_FEATURES = ("table", "columns")  # the learners that run only with --features


@dataclass(frozen=True)
class Step:
    """One piece of work for a learner. plan.json stores these fields."""

    name: str  # of its candidate, and of its folder
    learner: str  # a module of automl/learners/
    seconds: float  # that it is expected to take, at most
    limit: float  # the seconds after which it is stopped
    encoder: str | None = None  # the published encoder that it uses
    length: int = 0  # of that encoder's longest input, in tokens
    start: str | None = None  # the folder whose weights it starts from
    teachers: tuple[str, ...] = ()  # the folders of the members that label texts for a student
    family: str = ""  # the step that it repeats with another seed
    rows: int | None = None  # that it can read in its time, or None for any number
    like_seconds: float = 0  # the expected time of the run in which it must match an earlier step
    to_beat: float | None = None  # the best validation score so far
    # The learner's own choices, which make it repeat a run. The planner may add `seed`, `asked` (the user's value for
    # the candidate's `option`) and, for a student, `arm` (the settings of the step that it starts from).
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def outline(self) -> dict[str, Any]:
        """The fields that a user is shown."""
        return {
            "name": self.name,
            "seconds": None if self.seconds == math.inf else self.seconds,
            "encoder": self.encoder,
        }


@dataclass(frozen=True)
class Done:
    """A finished step. plan.json stores these fields."""

    step: Step  # with the settings that its learner chose
    folders: tuple[str, ...]  # of the members that it made, the best first. Empty if it failed.
    score: float | None = None  # on validation
    seconds: float = 0  # that the step took
    run_seconds: float = 0  # that one of its runs took


@dataclass(frozen=True)
class Options:
    """What the planner is told beside the measurements. It stays the same from one step to the next."""

    portfolio: Sequence[Candidate]
    setup: Setup
    requested: Mapping[str, Any] = field(default_factory=dict)  # what the user has set in the recipe's fit section
    seed: int = 42
    own_weights: float = 0.26  # of our own encoder, in millions
    finished: frozenset[str] = frozenset()  # the steps that take no time, as an earlier fit has left their folders
    interrupted: str | None = None  # the step at which the fit was stopped


class Planner:
    """The estimates behind one call of `plan`."""

    def __init__(self, facts: Facts, seconds: float, options: Options, done: Sequence[Done]) -> None:
        self.facts, self.seconds, self.options, self.setup = facts, seconds, options, options.setup
        self.done = {entry.step.name: entry for entry in done}

    def best_of(self, names: Sequence[str]) -> Done | None:
        """Return the best of these steps on validation, or None if none has made a model yet."""
        finished = [self.done[name] for name in names if name in self.done and self.done[name].folders]
        return max(finished, key=lambda done: done.score or 0, default=None)

    def requested(self, candidate: Candidate) -> Any:
        """Return the value that the user has given the candidate's `option`, or None."""
        return self.options.requested.get(candidate.option or "")

    def is_required(self, candidate: Candidate) -> bool:
        """Return whether a candidate runs however short the time is.

        The portfolio may say so. It also does if it was begun, or if the user asked for it or for what builds on it.
        """
        needed = [other.needs[0] for other in self.options.portfolio if other.needs and self.requested(other)]
        is_kept = candidate.name in (*self.options.finished, self.options.interrupted, *needed)
        return candidate.required or bool(self.requested(candidate)) or is_kept

    def is_enabled(self, candidate: Candidate) -> bool:
        """Return whether the user's settings allow a candidate, and the setup has the encoder that it needs."""
        if self.requested(candidate) == 0 or (candidate.only_if_asked and not self.requested(candidate)):
            return False
        if candidate.learner in NEED_FEATURES:
            return self.facts.has_features
        if candidate.extra and self.seconds == math.inf and not self.is_required(candidate):
            return False
        if candidate.network == "own":
            return self.setup.own_networks
        return not candidate.network or getattr(self.setup, candidate.network) is not None

    def with_seeds(self, candidate: Candidate) -> list[Candidate]:
        """Return one candidate for each further seed, or else the candidate itself."""
        if not candidate.seeds_of:
            return [candidate]
        first = self.options.seed + 1
        seeds = range(first, first + (self.requested(candidate) or EXTRA_SEEDS))
        return [replace(candidate, name=f"{candidate.folder or candidate.name}-{seed}") for seed in seeds]

    def waiting(self) -> list[Candidate]:
        """Return the candidates that may still run, in their order."""
        candidates = [seeded for candidate in self.options.portfolio for seeded in self.with_seeds(candidate)]
        return [candidate for candidate in candidates if candidate.name not in self.done and self.is_enabled(candidate)]

    def starts_from_related(self, candidate: Candidate) -> bool:
        """Return whether a candidate finetunes the related checkpoint in place of the general encoder."""
        related, general = self.setup.related, self.setup.finetuned
        if candidate.network != "finetuned" or not related or not general or not self.best_of(["related"]):
            return False
        return self.facts.labelled_rows <= MOST_LABELS_FOR_RELATED or general.weights <= related.weights

    def encoder_of(self, candidate: Candidate) -> Encoder | None:
        """Return the published encoder that a candidate uses, if it uses one."""
        if candidate.network in (None, "own"):
            return None
        return self.setup.related if self.starts_from_related(candidate) else getattr(self.setup, candidate.network)

    def length_of(self, candidate: Candidate) -> int:
        """Return the longest input of a candidate's encoder, in tokens."""
        is_related = self.setup.related is not None and self.encoder_of(candidate) == self.setup.related
        return WINDOW if is_related and "published_length" not in self.options.requested else self.setup.length

    def seconds_per_row(self, candidate: Candidate, trains: bool) -> float:
        if not candidate.network:
            return candidate.cost * self.facts.tfidf_seconds_per_row
        encoder = self.encoder_of(candidate)
        weights = encoder.weights if encoder else self.options.own_weights
        return self.facts.seconds_per_row(weights, self.length_of(candidate), trains)

    def seconds_for(self, candidate: Candidate, rows: float) -> float:
        """Return the time that a candidate takes to start, to read so many rows, and to predict the validation rows."""
        validating = self.setup.validation_rows * self.seconds_per_row(candidate, trains=False)
        starting = SCRIPT_SECONDS if candidate.network else 0
        return starting + rows * self.seconds_per_row(candidate, candidate.trains) + validating

    def rows_in(self, candidate: Candidate, seconds: float) -> int | None:
        """Return the rows that a candidate can read in so many seconds, or None if there is no limit."""
        rows = (seconds - self.seconds_for(candidate, 0)) / self.seconds_per_row(candidate, candidate.trains)
        return None if rows == math.inf else max(1, round(rows))

    def most_rows(self, candidate: Candidate) -> float:
        """Return the rows beyond which a candidate gains nothing."""
        labelled = self.facts.labelled_rows
        enough = max(candidate.enough_rows, FEW_EPOCHS * labelled)
        return min(candidate.most_rows, candidate.most_epochs * labelled, enough)

    def least_rows(self, candidate: Candidate) -> float:
        """Return the rows below which a candidate is not worth its time."""
        by_labels = candidate.least_labels / (1 if self.facts.whole_texts else LABELS_PER_ROW)
        if self.starts_from_related(candidate):
            by_labels = min(by_labels, LEAST_ROWS_FROM_RELATED)
        rows = max(candidate.least_rows, candidate.least_epochs * self.facts.labelled_rows, by_labels)
        return min(rows, self.most_rows(candidate))

    def claim_of(self, candidate: Candidate, earlier: Mapping[str, Claim]) -> Claim:
        """Return how much time a candidate needs, and how much it can use. `earlier` has the claims before it."""
        lacks_unlabelled = candidate.wants_unlabelled and self.facts.unlabelled_rows < self.facts.labelled_rows
        claim = Claim(
            share=0 if lacks_unlabelled else candidate.share,
            least=self.seconds_for(candidate, self.least_rows(candidate)),
            most=self.seconds_for(candidate, self.most_rows(candidate)),
            required=self.is_required(candidate),
            needs=() if self.best_of(candidate.needs) else candidate.needs,
        )
        if candidate.name in self.options.finished:
            return replace(claim, least=0, most=0)
        if matched := self.best_of(candidate.seeds_of or candidate.like):  # its time follows from that finished step's
            seconds = candidate.like_cost * (matched.run_seconds if candidate.seeds_of else matched.seconds)
            if candidate.least_rows:  # it has work of its own before the matching run
                return replace(claim, least=claim.least + seconds)
            return replace(claim, least=seconds, most=seconds, wanted=seconds if claim.required else 0)
        if candidate.seeds_of:  # the step that it repeats has not run yet
            seconds = max((earlier[name].most for name in candidate.seeds_of if name in earlier), default=math.inf)
            return replace(claim, least=seconds, most=seconds)
        by_class = candidate.wanted_rows_a_class * self.facts.classes
        rows = max(candidate.wanted_rows, by_class, candidate.wanted_epochs * self.facts.labelled_rows)
        wanted = self.seconds_for(candidate, min(rows, self.most_rows(candidate))) if rows else 0
        return replace(claim, wanted=min(wanted, candidate.most_wanted_share * self.seconds))

    def limit_for(self, seconds: float, claim: Claim) -> float:
        """Return a step's time limit. One that was given all it should need gets slack, as that is only an estimate."""
        slack = min(seconds + SCRIPT_SECONDS, SLACK_SHARE * self.seconds) if seconds >= claim.most else 0
        return min(self.seconds, seconds + slack)

    def step_of(self, candidate: Candidate, claim: Claim, seconds: float) -> Step:
        """Return the step for a candidate that was given so many seconds."""
        requested, encoder = self.requested(candidate), self.encoder_of(candidate)
        has_fixed_length = isinstance(requested, int) and not isinstance(requested, bool)  # as in `--tapt_steps 500`
        matched = self.best_of(candidate.seeds_of or candidate.like)
        if has_fixed_length:
            limit = math.inf
        elif matched and not candidate.least_rows:  # only the end of the budget may make it shorter than its match
            limit = self.seconds
        else:
            limit = self.limit_for(seconds, claim)
        if candidate.seeds_of and matched:
            settings = {**matched.step.settings, "seed": int(candidate.name.rpartition("-")[2])}
            again = replace(matched.step, name=candidate.name, family=matched.step.name, settings=settings)
            return replace(again, seconds=seconds, limit=limit)

        source = self.best_of(candidate.starts_from)
        if not source and self.starts_from_related(candidate):
            source = self.best_of(["related"])
        settings = dict(matched.step.settings) if matched else {}
        if candidate.teachers and source:
            settings["arm"] = dict(source.step.settings)
        if has_fixed_length or isinstance(requested, str):
            settings["asked"] = requested
        teachers = [self.best_of([name]) for name in candidate.teachers]
        return Step(
            name=candidate.name,
            learner=candidate.learner,
            seconds=seconds,
            limit=limit,
            encoder=encoder.name if encoder else None,
            length=self.length_of(candidate) if encoder else 0,
            start=source.folders[0] if source else None,
            teachers=tuple(teacher.folders[0] for teacher in teachers if teacher),
            rows=self.rows_in(candidate, seconds),
            like_seconds=candidate.like_cost * matched.seconds if matched else 0,
            to_beat=max((done.score for done in self.done.values() if done.score is not None), default=None),
            settings=settings,
        )


def plan(facts: Facts, seconds: float, options: Options, done: Sequence[Done] = ()) -> list[Step]:
    """Return the steps for so many seconds, in their order. Only the first is final, as the others may build on it."""
    planner = Planner(facts, max(0, seconds), options, done)
    candidates = planner.waiting()
    claims: dict[str, Claim] = {}
    for candidate in candidates:
        claims[candidate.name] = planner.claim_of(candidate, claims)
    given = share_out(claims, planner.seconds)
    return [
        planner.step_of(candidate, claims[candidate.name], given[candidate.name])
        for candidate in candidates
        if candidate.name in given
    ]
