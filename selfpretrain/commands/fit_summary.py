"""The end of a `fit`: choose `model/`, score everything on the test rows as `predict` runs it, and write the report."""

import functools
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.commands import reuse
from selfpretrain.fitting import member
from selfpretrain.fitting.job import Job
from selfpretrain.fitting.member import Trained
from selfpretrain.fitting.plan import REPORT, SUMMARY
from selfpretrain.fitting.table import Row
from selfpretrain.members.network import rates_of
from selfpretrain.outputs import Outputs, succeeding
from selfpretrain.prediction.saved import Saved
from selfpretrain.prediction.system import load_system, scored_by
from selfpretrain.reporting.report import report_page
from selfpretrain.reporting.summary import Entry, summarise
from selfpretrain.runs.folder import RESULT
from selfpretrain.scoring.scored_split import Scored
from selfpretrain.storage import read_json
from selfpretrain_runtime.system import blended, logits_on


def saved_scored(run: Path) -> Scored:
    """As its script scored it."""
    with (run / "test_predictions.jsonl").open(encoding="utf-8") as file:
        predictions = list(map(json.loads, file))
    return Scored(read_json(run / RESULT)["metrics"]["test"], predictions, dict(np.load(run / "test_logits.npz")))


def keep_model(run: Path) -> None:
    kept = run.with_name("model")
    if not (kept / RESULT).is_file() or (kept / RESULT).read_bytes() != (run / RESULT).read_bytes():
        with succeeding(kept) as partial:
            left_out = shutil.ignore_patterns("checkpoint-*", ".lock", member.FILE)
            shutil.copytree(run, partial, ignore=left_out, dirs_exist_ok=True)


class Examination:
    """Each member is applied to the test rows once."""

    def __init__(self, job: Job) -> None:
        self.job, self.best, self.examples = job, job.best, list(job.task.splits["test"].examples())
        self.logits_of = functools.cache(self.apply)

    def apply(self, name: str) -> np.ndarray:
        return logits_on(self.best.load(self.best.members[name].folder), self.best.shown["test"])

    def restored(self, logits: np.ndarray) -> np.ndarray:
        return self.best.scorer.decoder.restored(logits, self.examples)

    def arm(self, own: Trained) -> Entry:
        if own.type == "network":
            scored = saved_scored(own.folder)
        else:
            scorer = self.best.scorer.tuned(self.best.logits[own.name], self.job.validation)
            scored = scorer.scored(self.restored(self.logits_of(own.name)), self.examples)
            scored.metrics.pop("loss", None)  # margins are not logits
        return Entry(scored, {"validation": own.tried, "run": own.name, "seconds": own.seconds} | own.facts)

    def model(self, own: Trained) -> Entry:
        """It decodes in its own way. Only its script can run a class that the script defines."""
        if own.name in self.best.members:
            scored = scored_by(load_system(Saved(str(own.folder))), self.examples, self.job.task.class_ids)
        else:
            scored = saved_scored(own.folder)
        return Entry(
            scored, {"run": own.name, "distilled": own.name == "student", "outside_weights": own.outside_weights}
        )

    def blend(self) -> Entry:
        best, tuned, members = self.best, self.best.tuned, []
        best.publish(best.home)
        for own in best.weightings:
            alone = tuned.score(self.restored(own.calibrated(self.logits_of(own.name))), self.examples)
            facts = {"name": own.name, "weight": own.weight, "temperature": own.temperature}
            members.append(facts | {"validation": best.scores[own.name], "score": alone})
        logits = self.restored(
            blended(best.weightings, {own.name: self.logits_of(own.name) for own in best.weightings})
        )
        outside = sorted({name for own in best.weightings for name in best.members[own.name].outside_weights})
        facts = {"members": members, "validation": best.score, "outside_weights": outside}
        if repeats := list(self.job.task.left_out("test").examples()):
            on_repeats = load_system(Saved(str(best.home))).logits(repeats)
            facts["score_on_all"] = tuned.score(np.concatenate([logits, on_repeats]), self.examples + repeats)
        return Entry(tuned.scored(logits, self.examples), facts)


def arms_of(job: Job, rows: list[Row]) -> dict[str, Trained]:
    """The two that the first verdict compares come first."""
    names = dict.fromkeys(["self", "random", *(row.arm for row in rows if row.arm and row.name in job.done)])
    return {name: job.better_of(tuple(row.name for row in rows if row.arm == name)) for name in names}


def choose_model(job: Job, arms: dict[str, Trained]) -> tuple[Trained, str]:
    """The best network on validation, and the arm that it comes from. In a tie, one that trained for longer."""
    arm = max(("self", "random"), key=lambda name: arms[name].validation)
    worse = arms["random" if arm == "self" else "self"]
    networks = [own for own in job.best.members.values() if own.type == "network" and own.family != worse.family]
    model = max(networks, key=lambda own: (job.best.scores[own.name], not own.family), default=arms[arm])
    return model, next((name for name, own in arms.items() if own is model), arm)


def conclude(job: Job, rows: list[Row], notes: list[str], outputs: Outputs) -> dict[str, Any]:
    plan, recipe, arms = job.plan, job.plan.recipe, arms_of(job, rows)
    # With these, the scripts repeat the arm `self` from the fit's recipe.
    recipe.finetune.learning_rates = rates_of(job)
    recipe.finetune.trainer["learning_rate"] = arms["self"].facts["learning_rate"]
    recipe.finetune.revised_ends = job.scripts.result(arms["self"].name).get("revised_ends")
    plan.announce("Scoring and reporting")

    (model, model_arm), examination = choose_model(job, arms), Examination(job)
    keep_model(model.folder)
    alone = examination.model(model)
    only_member = Entry(
        alone.scored, {"members": [{"name": model.name, "weight": 1.0}], "outside_weights": model.outside_weights}
    )
    products = {"best": examination.blend() if job.best.weightings else only_member, "model": alone}
    entries = {name: examination.arm(own) for name, own in arms.items()}

    budget = plan.budget.seconds if plan.budget.is_set else None
    summary = summarise(plan.folder, recipe, job.task, entries, products, budget or plan.budget.spent)
    summary |= {"model_arm": model_arm, "budget_seconds": budget, "seconds": round(plan.budget.spent)}
    if earlier := recipe.finetune.pretrained:
        summary["pretrained"], note = reuse.account_of(earlier, plan.folder, job.task)
        notes = [note, *notes]
        if recipe.data.unlabeled_file:
            summary["verdict"].append(reuse.on_unlabelled_text(summary, recipe.fit.student_rows or 0))
    summary["notes"] = plan.notes + notes + summary["notes"]
    scored = {name: entry.scored for name, entry in (products | entries).items()}
    outputs.write_text(plan.folder / REPORT, report_page(plan.folder, summary, job.task, scored))
    outputs.write_text(plan.folder / SUMMARY, json.dumps(summary, indent=2, ensure_ascii=False) + "\n")
    return summary
