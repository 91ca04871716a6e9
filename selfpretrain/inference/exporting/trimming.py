"""Make an export smaller and faster: hold each encoder once, drop members, and round networks to int8.

It goes as far as the validation rows show no harm, or as far as a latency limit asks. Without a limit no timing decides
anything, so the export does not depend on the CPU that made it.
"""

import dataclasses
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.errors import InputError
from selfpretrain.inference.exporting.averaging import encoder_identity
from selfpretrain.inference.exporting.versions import Version, Workshop, seconds_for_one
from selfpretrain.inference.fits import calibration_records
from selfpretrain.inference.fits.calibration_records import HeldOut
from selfpretrain.inference.fits.ensemble_weights import fit_ensemble
from selfpretrain.inference.system import scorer_of
from selfpretrain_runtime.labelling import Labeller, PredictOptions
from selfpretrain_runtime.members.frozen import Frozen
from selfpretrain_runtime.members.network import Network
from selfpretrain_runtime.serving.exported import MEMBERS
from selfpretrain_runtime.system import System, ensemble_logits

log = logging.getLogger(__name__)

FEWEST_ROWS = 400  # of validation. Fewer cannot show that the answers hold.
MOST_LOSS, MOST_CHANGED = 0.001, 0.005  # to drop a member: the score that may be lost, and the answers that may change
SAME_NUMBER = 0.1  # a predicted number counts as unchanged within so many standard deviations
# For a far faster network: the score that may be lost, and the rise in the log loss that roughly goes with that.
MOST_LOSS_FOR_SPEED, MOST_LOG_LOSS_RISE = 0.003, 0.03
MOST_ROUNDING = 0.07  # of the logits' spread. Noise of that size costs under 0.3 points, of a correlation too.


@dataclasses.dataclass
class Trial:
    """A candidate system, with its score and its answers on validation."""

    system: System
    versions: dict[str, Version]
    logits: np.ndarray
    log_loss: float  # for numbers, the squared error
    score: float
    answers: list[Any]

    @property
    def seconds(self) -> float:
        return sum(version.seconds for version in self.versions.values())


class Trimmer:
    """Searches for a smaller system. `whole` is the untrimmed one, which every trial is compared with."""

    def __init__(self, system: System, held_out: HeldOut, folder: Path, workshop: Workshop) -> None:
        self.held_out, self.examples, self.workshop = held_out, held_out.examples, workshop
        self.scorer = dataclasses.replace(scorer_of(system, held_out.class_ids), asked_metric=held_out.metric)
        self.labels = self.scorer.labels_to_fit(self.examples, held_out.balanced)
        self.has_enough_rows = len(self.examples) >= FEWEST_ROWS
        versions = {
            name: workshop.measured(model, folder / MEMBERS / name, workshop.ensemble_folder / name)
            for name, model in system.models.items()
        }
        self.whole = self.trial(system, versions)

    def trial(self, system: System, versions: dict[str, Version], **changes: Any) -> Trial:
        """Score the system with these versions of its members, and these changes to its fields."""
        system = dataclasses.replace(system, **changes)
        versions = {member.name: versions[member.name] for member in system.weightings}
        system.models = {name: version.model for name, version in versions.items()}
        logits = ensemble_logits(system.weightings, {name: version.logits for name, version in versions.items()})
        scored = dataclasses.replace(self.scorer, decoder=system.decoder).scored(logits, self.examples)
        answers = [row["prediction"] for row in scored.predictions]
        log_loss = self.labels.losses(logits[self.labels.rows])[0].sum()
        return Trial(system, versions, logits, log_loss, scored.metrics[self.scorer.metric], answers)

    def changed_share(self, trial: Trial, before: Trial) -> float:
        """Return the share of the validation rows on which two trials answer differently."""
        if trial.system.kind == "regression":
            return np.mean(np.abs(np.subtract(trial.answers, before.answers)) > SAME_NUMBER * np.std(before.answers))
        return float(np.mean([one != other for one, other in zip(trial.answers, before.answers, strict=True)]))

    def holds(self, trial: Trial, before: Trial) -> bool:
        """Return whether a trial keeps both the score and nearly all the answers. The score may be level by luck."""
        is_level = trial.score >= before.score - MOST_LOSS and self.keeps_score(trial)
        return is_level and self.changed_share(trial, before) <= MOST_CHANGED

    def is_as_good(self, trial: Trial) -> bool:
        """Return whether a trial nearly keeps the whole system's log loss, and its score if the rows can show that."""
        keeps_log_loss = trial.log_loss <= (1 + MOST_LOG_LOSS_RISE) * self.whole.log_loss
        return keeps_log_loss and (self.keeps_score(trial) or not self.has_enough_rows)

    def keeps_score(self, trial: Trial) -> bool:
        """Return whether all the steps so far, taken together, cost little of the whole system's score."""
        return round(self.whole.score - trial.score, 9) <= MOST_LOSS_FOR_SPEED

    def without(self, trial: Trial, name: str) -> Trial:
        """Return the trial with one member dropped, and the others' weights scaled up."""
        rest = [member for member in trial.system.weightings if member.name != name]
        total = sum(member.weight for member in rest)
        weightings = [dataclasses.replace(member, weight=member.weight / total) for member in rest]
        return self.trial(trial.system, trial.versions, weightings=weightings)

    def copies_of_encoders(self) -> list[dict[str, float]]:
        """Return the ensemble weights of the members that hold one encoder, the largest first, for each such group."""
        groups: dict[str, dict[str, float]] = {}
        for member in sorted(self.whole.system.weightings, key=lambda member: -member.weight):
            if (version := self.whole.versions[member.name]).graph_bytes:
                groups.setdefault(encoder_identity(version.source), {})[member.name] = member.weight
        return [group for group in groups.values() if len(group) > 1]

    def stand_ins(self, copies: dict[str, float]) -> Iterator[tuple[str, Version]]:
        """Yield what might replace all the copies of an encoder: each of them, and averages of their weights."""
        yield from ((name, self.whole.versions[name]) for name in copies)
        networks = [name for name in copies if isinstance(self.whole.versions[name].model, Network)]
        probes = [name for name in copies if isinstance(self.whole.versions[name].model, Frozen)]
        others = [name for name in copies if name not in networks]
        # An average keeps the head of its first member. Seeds have heads of their own, whose mean may be worse than
        # either, so one average leaves the seeds out.
        averages = [(*networks, *others), (networks[0], *others)] if networks else []
        averages += [(*probes, *networks)] if probes else []
        weightings = [member for member in self.whole.system.weightings if member.name in copies]
        teacher = ensemble_logits(weightings, {name: self.whole.versions[name].logits for name in copies})
        groups = np.repeat(self.held_out.groups, list(map(self.scorer.decoder.rows_of, self.examples)))
        for names in dict.fromkeys(averages):
            if len(names) > 1:
                log.info("Averaging %s.", ", ".join(names))
                shares = {name: copies[name] for name in names}
                yield names[0], self.workshop.averaged(shares, teacher / sum(copies.values()), groups)

    def with_each_encoder_once(self) -> Trial:
        """Replace the copies of each encoder by one that is as good. Of several, that which changes fewest answers."""
        kept = self.whole
        for copies in self.copies_of_encoders():
            others = {name: version for name, version in kept.versions.items() if name not in copies}
            trials = [self.refitted(others | {name: version}) for name, version in self.stand_ins(copies)]
            as_good = [trial for trial in trials if self.is_as_good(trial)]
            kept = min(as_good, key=lambda trial: self.changed_share(trial, self.whole), default=kept)
        return kept

    def without_idle_members(self, before: Trial) -> Trial:
        """Drop members while the answers hold. Those with a transformer are tried first, and the lightest first."""
        kept = before
        for member in sorted(
            before.system.weightings, key=lambda member: (not before.versions[member.name].graph_bytes, member.weight)
        ):
            if len(kept.versions) > 1 and self.holds(trial := self.without(kept, member.name), before):
                kept = trial
        return kept

    def rounded_to_int8(self, before: Trial) -> Trial:
        """Put each large network in int8, if that adds little noise to the logits. Few rows suffice to measure it."""
        kept, spread = before, np.std(before.logits - before.logits.mean(0))
        for name, version in before.versions.items():
            trial = self.trial(kept.system, kept.versions | {name: self.workshop.in_int8(version)})
            is_close = np.sqrt(np.mean((trial.logits - before.logits) ** 2)) <= MOST_ROUNDING * spread
            if is_close and self.is_as_good(trial):
                kept = trial
        return kept

    def harmlessly(self) -> Trial:
        """Trim as far as the validation rows show no harm."""
        kept = self.without_idle_members(self.with_each_encoder_once()) if self.has_enough_rows else self.whole
        kept = self.rounded_to_int8(kept)
        is_changed = len(kept.versions) < len(self.whole.versions) or any(one.changes for one in kept.versions.values())
        return self.with_new_records(kept) if is_changed else self.whole

    def refitted(self, versions: dict[str, Version]) -> Trial:
        """Return the trial of these members with their ensemble weights fitted anew."""
        logits = {name: version.logits for name, version in versions.items()}
        weightings = fit_ensemble([{name: values} for name, values in logits.items()], self.labels)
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
        versions = {
            name: self.workshop.in_int8(version) for name, version in (self.whole.versions | kept.versions).items()
        }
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
        names = [f"{name} ({'; '.join(one.changes)})" if one.changes else name for name, one in trial.versions.items()]
        figures = f"{size / 1e6:.1f} MB, {1000 * self.seconds_of(trial):.1f} ms a text"
        return f"{figures}, validation {self.scorer.metric} {100 * trial.score:.2f}: {', '.join(names)}"
