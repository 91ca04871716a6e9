"""The end of a `fit`: choose `model/`, score everything on the test rows as `predict` runs it, and write the report."""

import dataclasses
import functools
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.commands import reuse
from selfpretrain.errors import RunError
from selfpretrain.fitting import member, trust
from selfpretrain.fitting.best import Blend
from selfpretrain.fitting.job import Job
from selfpretrain.fitting.member import Trained
from selfpretrain.fitting.plan import REPORT, SUMMARY
from selfpretrain.fitting.table import Row
from selfpretrain.members.network import rates_of
from selfpretrain.outputs import Outputs, succeeding
from selfpretrain.prediction.placement import Placement
from selfpretrain.prediction.saved import Saved
from selfpretrain.prediction.system import load_system
from selfpretrain.reporting.outside_verdict import NO_OUTSIDE_WEIGHTS
from selfpretrain.reporting.report import report_page
from selfpretrain.reporting.summary import Entry, summarise
from selfpretrain.runs.folder import RESULT
from selfpretrain.runs.sharing import card
from selfpretrain.scoring.scored_split import Scored
from selfpretrain.storage import read_json
from selfpretrain_runtime.kinds.answers import Answers
from selfpretrain_runtime.kinds.decoder import Decoder, Prediction
from selfpretrain_runtime.members.network import Network
from selfpretrain_runtime.system import blended, in_chunks, logits_on

OWN_ARMS = ("self", "random")
WORKING_FACTS = ("pace", "unspaced", "cut_share")  # of the published encoder


def saved_scored(run: Path) -> Scored:
    """As its script scored it."""
    with (run / "test_predictions.jsonl").open(encoding="utf-8") as file:
        predictions = list(map(json.loads, file))
    return Scored(read_json(run / RESULT)["metrics"]["test"], predictions, dict(np.load(run / "test_logits.npz")))


def keep_model(model: Trained, credit: str) -> None:
    run, kept = model.folder, model.folder.with_name("model")
    if not (kept / RESULT).is_file() or (kept / RESULT).read_bytes() != (run / RESULT).read_bytes():
        with succeeding(kept) as partial:
            left_out = shutil.ignore_patterns("checkpoint-*", ".lock", member.FILE)
            shutil.copytree(run, partial, ignore=left_out, dirs_exist_ok=True)
            if credit:
                with (partial / card.FILE).open("a", encoding="utf-8") as file:
                    file.write(f"\n{credit}\n")


class Examination:
    """Each member is applied to the test rows once."""

    def __init__(self, job: Job) -> None:
        self.job, self.best, self.examples = job, job.best, list(job.task.splits["test"].examples())
        self.logits_of = functools.cache(self.apply)
        self.decoders: dict[str, Decoder] = {}  # a network decodes in its own way when it is alone
        self.answers: dict[str, list[Prediction]] = {}  # and answers questions in its own tokens

    def apply(self, name: str) -> np.ndarray:
        model, shown = self.best.load(self.best.members[name].folder), self.best.shown["test"]
        if not isinstance(model, Network):
            return logits_on(model, shown)
        self.decoders[name], tables = model.decoder, []
        for outputs in map(model.outputs, in_chunks(shown)):
            tables.append(model.decoder.table(outputs))
            if isinstance(model.decoder, Answers):
                self.answers.setdefault(name, []).extend(model.decoder.by_tokens(outputs))
        return np.concatenate(tables)

    def restored(self, logits: np.ndarray) -> np.ndarray:
        return self.best.scorer.decoder.restored(logits, self.examples)

    def network(self, own: Trained) -> Scored:
        """Only its script can run a class that the script defines."""
        if own.name not in self.best.members:
            return saved_scored(own.folder)
        logits = self.restored(self.logits_of(own.name))
        scorer = dataclasses.replace(self.best.scorer, decoder=self.decoders[own.name])
        return scorer.scored(logits, self.examples, self.answers.get(own.name))

    def arm(self, own: Trained) -> Entry:
        if own.type == "network":
            scored = saved_scored(own.folder) if (own.folder / "test_logits.npz").is_file() else self.network(own)
        else:
            scorer = self.best.scorer.tuned(self.best.logits[own.name], self.job.validation)
            scored = scorer.scored(self.restored(self.logits_of(own.name)), self.examples)
            scored.metrics.pop("loss", None)  # margins are not logits
        return Entry(scored, {"validation": own.tried, "run": own.name, "seconds": own.seconds} | own.facts)

    def model(self, own: Trained) -> Entry:
        facts = {"run": own.name, "distilled": own.name.endswith("student"), "outside_weights": own.outside_weights}
        return Entry(self.network(own), facts)

    def blend(self, blend: Blend) -> tuple[Entry, np.ndarray]:
        """Also returns its logits."""
        members, logits = [], {own.name: self.logits_of(own.name) for own in blend.weightings}
        for own in blend.weightings:
            alone = blend.tuned.score(self.restored(own.calibrated(logits[own.name])), self.examples)
            facts = {"name": own.name, "weight": own.weight, "temperature": own.temperature}
            members.append(facts | {"validation": self.best.scores[own.name], "score": alone})
        together = self.restored(blended(blend.weightings, logits))
        outside = sorted({name for own in logits for name in self.best.members[own].outside_weights})
        facts = {"members": members, "validation": blend.score, "outside_weights": outside}
        return Entry(blend.tuned.scored(together, self.examples), facts), together

    def best_system(self) -> Entry:
        best = self.best
        best.finish()
        entry, logits = self.blend(best.whole)
        if repeats := list(self.job.task.left_out("test").examples()):
            placement = Placement(self.job.device, self.job.plan.recipe.finetune.threads)
            on_all = np.concatenate([logits, load_system(Saved(str(best.home)), placement).logits(repeats)])
            entry.facts["score_on_all"] = best.whole.tuned.score(on_all, self.examples + repeats)
        return entry


def arms_of(job: Job, rows: list[Row]) -> dict[str, Trained]:
    """The two that the first verdict compares come first."""
    first = OWN_ARMS if job.has_own_networks else ()
    names = dict.fromkeys([*first, *(row.arm for row in rows if row.arm and row.name in job.done)])
    return {name: job.better_of(tuple(row.name for row in rows if row.arm == name)) for name in names}


def choose_model(job: Job, arms: dict[str, Trained]) -> tuple[Trained | None, str | None]:
    """The best network on validation, and the arm that it comes from. In a tie, one that trained for longer."""

    def ranked(*names: str) -> list[str]:
        return sorted((name for name in names if name in arms), key=lambda name: -arms[name].validation)

    ours, theirs = ranked(*OWN_ARMS), ranked("offshelf", "tapt")
    if not ours + theirs:
        return None, None
    worse = [arms[name].family for name in ours[1:]]
    networks = [own for own in job.best.members.values() if own.type == "network" and own.family not in worse]
    first = arms[(ours + theirs)[0]]
    model = max(networks, key=lambda own: (job.best.scores[own.name], not own.family), default=first)
    arm = (theirs if model.outside_weights else ours)[0]
    return model, next((name for name, own in arms.items() if own is model), arm)


def conclude(job: Job, rows: list[Row], notes: list[str], outputs: Outputs) -> dict[str, Any]:
    plan, recipe, arms = job.plan, job.plan.recipe, arms_of(job, rows)
    if "self" in arms:  # with these, the scripts repeat that arm from the fit's recipe
        recipe.finetune.learning_rates = rates_of(job)
        recipe.finetune.trainer["learning_rate"] = arms["self"].facts["learning_rate"]
        recipe.finetune.revised_ends = job.scripts.result(arms["self"].name).get("revised_ends")
    plan.announce("Scoring and reporting")

    (model, model_arm), examination = choose_model(job, arms), Examination(job)
    published = {key: value for key, value in job.published.items() if key not in WORKING_FACTS}
    products = {"best": examination.best_system()} if job.best.weightings else {}
    if model:
        keep_model(model, card.credit(model.outside_weights, published))
        alone = examination.model(model)
        facts = {"members": [{"name": model.name, "weight": 1.0}], "outside_weights": model.outside_weights}
        products = {"best": Entry(alone.scored, facts), **products, "model": alone}
    if not products:
        raise RunError("No model was trained. Give a larger --budget, or pass --own_networks true.")
    if job.best.own.weightings and (published or recipe.fit.tapt_run):
        products["own"] = examination.blend(job.best.own)[0]
    entries = {name: examination.arm(own) for name, own in arms.items()}

    budget = plan.budget.seconds if plan.budget.is_set else None
    summary = summarise(plan.folder, recipe, job.task, entries, products, published, budget or plan.budget.spent)
    summary.setdefault("cut_share", job.published.get("cut_share"))
    summary |= {"model_arm": model_arm, "budget_seconds": budget, "seconds": round(plan.budget.spent)}
    if earlier := recipe.finetune.pretrained:
        summary["pretrained"], note = reuse.account_of(earlier, plan.folder, job.task)
        notes = [note, *notes]
        if recipe.data.unlabeled_file:
            summary["verdict"].append(reuse.on_unlabelled_text(summary, recipe.fit.student_rows or 0))
    summary["verdict"] += [NO_OUTSIDE_WEIGHTS] * (not published)
    summary["notes"] = plan.notes + notes + summary["notes"]
    scored = {name: entry.scored for name, entry in (products | entries).items()}
    outputs.write_text(plan.folder / trust.FILE, job.best.held_out.as_json())
    outputs.write_text(plan.folder / REPORT, report_page(plan.folder, summary, job.task, scored))
    outputs.write_text(plan.folder / SUMMARY, json.dumps(summary, indent=2, ensure_ascii=False) + "\n")
    return summary
