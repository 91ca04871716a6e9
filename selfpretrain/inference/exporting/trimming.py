"""Make an export smaller and faster by dropping members and quantising them to int8.

It goes as far as the answers on validation hold, or as far as a latency limit asks.
"""

import dataclasses
import logging
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.errors import InputError
from selfpretrain.inference.exporting.graphs import write_int8
from selfpretrain.inference.fits import calibration_records
from selfpretrain.inference.fits.calibration_records import HeldOut
from selfpretrain.inference.fits.ensemble_weights import fit_ensemble
from selfpretrain.inference.system import scorer_of
from selfpretrain.storage import read_json, write_json
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.labelling import Labeller, PredictOptions
from selfpretrain_runtime.serving.exported import GRAPH, MEMBER, MEMBERS, open_member
from selfpretrain_runtime.system import Model, System, ensemble_logits, logits_on

log = logging.getLogger(__name__)

FEWEST_ROWS = 400  # of validation. Fewer cannot show that the answers hold.
MOST_LOSS, MOST_CHANGED = 0.001, 0.005  # the score that may be lost, and the share of answers that may change
SAME_NUMBER = 0.1  # a predicted number counts as unchanged within so many standard deviations
FEWEST_BYTES_FOR_INT8 = 30e6  # a smaller network gains no speed
TIMED_ROWS, TIMED_SECONDS = 40, 1.5  # at most, for one measurement of latency


def seconds_for_one(apply: Callable[[list[Example]], object], examples: list[Example]) -> float:
    """Return the median latency of `apply` on a single example."""
    seconds = list[float]()
    for example in examples[:TIMED_ROWS]:
        started = time.perf_counter()
        apply([example])
        seconds.append(time.perf_counter() - started)
        if len(seconds) > 4 and sum(seconds) > TIMED_SECONDS:
            break
    return float(np.median(seconds))


@dataclasses.dataclass
class Version:
    """One member, as it was exported or in int8."""

    model: Model
    folder: Path
    logits: np.ndarray  # on validation
    seconds: float  # to predict one row


@dataclasses.dataclass
class Trial:
    """A candidate system, with its score and its answers on validation."""

    system: System
    versions: dict[str, Version]
    score: float
    answers: list[Any]

    @property
    def seconds(self) -> float:
        return sum(version.seconds for version in self.versions.values())


class Trimmer:
    """Searches for a smaller system. `whole` is the untrimmed one, which every trial is compared with."""

    def __init__(self, system: System, held_out: HeldOut, folder: Path, scratch: Path, threads: int | None) -> None:
        self.threads = threads
        self.held_out, self.examples, self.folder, self.scratch = held_out, held_out.examples, folder, scratch
        self.scorer = dataclasses.replace(scorer_of(system, held_out.class_ids), asked_metric=held_out.metric)
        versions = {name: self.version(model, folder / MEMBERS / name) for name, model in system.models.items()}
        self.whole = self.trial(system, versions)
        self.in_int8: dict[str, Version] = {}

    def version(self, model: Model, folder: Path) -> Version:
        """Measure a member's validation logits and its latency."""
        return Version(model, folder, logits_on(model, self.examples), seconds_for_one(model.logits, self.examples))

    def trial(self, system: System, versions: dict[str, Version], **changes: Any) -> Trial:
        """Score the system with these versions of its members, and these changes to its fields."""
        system = dataclasses.replace(system, **changes)
        versions = {member.name: versions[member.name] for member in system.weightings}
        system.models = {name: version.model for name, version in versions.items()}
        logits = ensemble_logits(system.weightings, {name: version.logits for name, version in versions.items()})
        scored = dataclasses.replace(self.scorer, decoder=system.decoder).scored(logits, self.examples)
        answers = [row["prediction"] for row in scored.predictions]
        return Trial(system, versions, scored.metrics[self.scorer.metric], answers)

    def holds(self, trial: Trial) -> bool:
        """Return whether a trial keeps both the score and nearly all the answers. The score may be level by luck."""
        if trial.system.kind == "regression":
            changed = np.abs(np.subtract(trial.answers, self.whole.answers)) > SAME_NUMBER * np.std(self.whole.answers)
        else:
            changed = np.array([one != other for one, other in zip(trial.answers, self.whole.answers, strict=True)])
        return trial.score >= self.whole.score - MOST_LOSS and changed.mean() <= MOST_CHANGED

    def smaller(self, name: str) -> Version:
        """Return a member's int8 version, or the member itself if it is too small to gain from that."""
        plain = self.whole.versions[name]
        if name not in self.in_int8:
            self.in_int8[name] = plain
            if (plain.folder / GRAPH).is_file() and (plain.folder / GRAPH).stat().st_size >= FEWEST_BYTES_FOR_INT8:
                log.info("Trying %s in int8.", name)
                folder = shutil.copytree(plain.folder, self.scratch / name, ignore=shutil.ignore_patterns(GRAPH))
                write_int8(plain.folder / GRAPH, folder / GRAPH)
                write_json(folder / MEMBER, read_json(folder / MEMBER) | {"int8": True})
                self.in_int8[name] = self.version(open_member(folder, self.threads), folder)
        return self.in_int8[name]

    def without(self, trial: Trial, name: str) -> Trial:
        """Return the trial with one member dropped, and the others' weights scaled up."""
        rest = [member for member in trial.system.weightings if member.name != name]
        total = sum(member.weight for member in rest)
        weightings = [dataclasses.replace(member, weight=member.weight / total) for member in rest]
        return self.trial(trial.system, trial.versions, weightings=weightings)

    def harmlessly(self) -> Trial:
        """Trim as far as the answers hold. Members that cost most for their weight are the first to go or shrink."""
        kept = self.whole
        if len(self.examples) < FEWEST_ROWS:
            return kept
        for member in sorted(
            kept.system.weightings, key=lambda member: member.weight / self.whole.versions[member.name].seconds
        ):
            if len(kept.versions) > 1 and self.holds(trial := self.without(kept, member.name)):
                kept = trial
            elif self.holds(trial := self.trial(kept.system, kept.versions | {member.name: self.smaller(member.name)})):
                kept = trial
        is_same = kept.versions.keys() == self.whole.versions.keys() and not any(
            map(self.is_int8, kept.versions.values())
        )
        return self.whole if is_same else self.with_new_records(kept)

    def is_int8(self, version: Version) -> bool:
        return version.folder.parent != self.folder / MEMBERS  # int8 versions lie in `scratch`

    def refitted(self, versions: dict[str, Version]) -> Trial:
        """Return the trial of these members with their ensemble weights fitted anew."""
        logits = {name: version.logits for name, version in versions.items()}
        labels = self.scorer.labels_to_fit(self.examples, self.held_out.balanced)
        weightings = fit_ensemble([{name: values} for name, values in logits.items()], labels)
        tuned = self.scorer.tuned_for_blend(ensemble_logits(weightings, logits), self.examples)
        return self.trial(self.whole.system, versions, weightings=weightings, decoder=tuned.decoder)

    def seconds_of(self, trial: Trial) -> float:
        """Measure a trial's latency from end to end."""
        return seconds_for_one(Labeller(trial.system, PredictOptions()), self.examples)

    def within(self, seconds: float) -> Trial:
        """Return the best system that predicts one row within `seconds`.

        It is a greedy search: from each member as the first, others join one at a time while the latency allows.
        """
        kept = self.harmlessly()
        if (whole_seconds := self.seconds_of(kept)) <= seconds:
            return kept
        versions = {name: self.smaller(name) for name in self.whole.versions}
        overhead = max(0, whole_seconds - kept.seconds)  # the time that a row takes outside the members
        room, tried = seconds - overhead, dict[frozenset[str], Trial]()

        def trial_of(names: frozenset[str]) -> Trial:
            if names not in tried:
                tried[names] = self.refitted({name: versions[name] for name in versions if name in names})
            return tried[names]

        def fits(names: frozenset[str]) -> bool:
            return sum(versions[name].seconds for name in names) <= room

        for first in versions:
            trial_of(chosen := frozenset([first]))
            while larger := [chosen | {name} for name in versions if name not in chosen and fits(chosen | {name})]:
                chosen = max(larger, key=lambda names: trial_of(names).score)
        ranked = sorted(tried.values(), key=lambda trial: (-trial.score, trial.seconds))
        for trial in ranked:
            if trial.seconds <= seconds and self.seconds_of(trial) <= seconds:
                return self.with_new_records(trial)
        fastest = 1000 * self.seconds_of(min(ranked, key=lambda trial: trial.seconds))
        raise InputError(f"--max_latency_ms: even the fastest member takes {fastest:.2g} ms a text on this machine.")

    def with_new_records(self, trial: Trial) -> Trial:
        """Return the trial with the records for `--precision` and `familiarity` made for its own members."""
        system, logits = trial.system, {name: version.logits for name, version in trial.versions.items()}
        scorer = dataclasses.replace(self.scorer, decoder=system.decoder)
        families = [{name: values} for name, values in logits.items()]
        combined = ensemble_logits(system.weightings, logits)
        records = calibration_records.records(scorer, self.held_out, families, combined, system.familiar)
        trained = system.trained | dataclasses.asdict(system.decoder) | records
        return dataclasses.replace(trial, system=dataclasses.replace(system, trained=trained))

    def describe(self, trial: Trial) -> str:
        """Return one line with a trial's size, latency, score and members."""
        size = sum(file.stat().st_size for version in trial.versions.values() for file in version.folder.iterdir())
        names = [f"{name} (int8)" if self.is_int8(version) else name for name, version in trial.versions.items()]
        figures = f"{size / 1e6:.1f} MB, {1000 * self.seconds_of(trial):.1f} ms a text"
        return f"{figures}, validation {self.scorer.metric} {100 * trial.score:.2f}: {', '.join(names)}"

    def put_in_place(self, trial: Trial) -> None:
        """Copy a trial's int8 members over their originals in the export."""
        for name, version in trial.versions.items():
            if self.is_int8(version):
                shutil.copytree(version.folder, self.folder / MEMBERS / name, dirs_exist_ok=True)
