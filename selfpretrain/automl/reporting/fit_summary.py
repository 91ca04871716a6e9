"""The end of a `fit`: choose `model/`, score everything on the test rows as `predict` runs it, and write the report."""

import dataclasses
import functools
import json
import logging
import shutil
from pathlib import Path
from typing import Any, cast

import numpy as np

from selfpretrain.automl import calibration_records, member, reuse
from selfpretrain.automl.ensemble import Blend, Ensemble
from selfpretrain.automl.executor import Executor
from selfpretrain.automl.member import Member
from selfpretrain.automl.planning.encoders import origin_of
from selfpretrain.automl.planning.planner import Options
from selfpretrain.automl.reporting.outside_verdict import NO_OUTSIDE_WEIGHTS
from selfpretrain.automl.reporting.summary import Entry, summarise
from selfpretrain.automl.state import RECIPE, REPORT, SUMMARY, State
from selfpretrain.config.merge import load_recipe
from selfpretrain.errors import RunError
from selfpretrain.inference.placement import Placement
from selfpretrain.inference.reporting.report import report_page
from selfpretrain.inference.saved import Saved
from selfpretrain.inference.system import load_system
from selfpretrain.models.licences import credit, encoders_in
from selfpretrain.outputs import Outputs, atomic_directory
from selfpretrain.records import RESULT
from selfpretrain.storage import read_json, write_atomically, write_json
from selfpretrain.tasks.metrics.scored_split import Scored, save_scored
from selfpretrain.training.hub import card
from selfpretrain_runtime.kinds.answers import Answers
from selfpretrain_runtime.kinds.decoder import Decoder, Prediction
from selfpretrain_runtime.members.frozen import Frozen
from selfpretrain_runtime.members.network import Network, count_cut
from selfpretrain_runtime.system import blended, in_chunks, logits_on

log = logging.getLogger(__name__)

OWN_ARMS = ("self", "random")
PUBLISHED_ARMS = ("offshelf", "tapt", "related")
WELL_USED = 0.8  # of a budget
ROWS_FOR_CUT_SHARE = 1000


def saved_scored(run: Path) -> Scored:
    """As its script scored it."""
    with (run / "test_predictions.jsonl").open(encoding="utf-8") as file:
        predictions = list(map(json.loads, file))
    return Scored(read_json(run / RESULT)["metrics"]["test"], predictions, dict(np.load(run / "test_logits.npz")))


def keep_model(model: Member, credit: str) -> None:
    run, kept = model.folder, model.folder.with_name("model")
    if not (kept / RESULT).is_file() or (kept / RESULT).read_bytes() != (run / RESULT).read_bytes():
        with atomic_directory(kept) as partial:
            left_out = shutil.ignore_patterns("checkpoint-*", ".lock", member.FILE, member.LOGITS)
            shutil.copytree(run, partial, ignore=left_out, dirs_exist_ok=True)
            if credit:
                with (partial / card.FILE).open("a", encoding="utf-8") as file:
                    file.write(f"\n{credit}\n")


class TestEvaluator:
    """Applies each member to the test rows once."""

    def __init__(self, executor: Executor) -> None:
        self.inputs, self.ensemble, self.scorer = executor.inputs, executor.ensemble, executor.inputs.scorer
        self.examples = list(self.inputs.task.splits["test"].examples())
        self.shown = self.scorer.decoder.shown(self.examples)
        self.logits_of = functools.cache(self.apply)
        self.decoders: dict[str, Decoder] = {}  # a network decodes in its own way when it is alone
        self.answers: dict[str, list[Prediction]] = {}  # and answers questions in its own tokens
        self.cut_shares: dict[str, float] = {}

    def apply(self, name: str) -> np.ndarray:
        model = self.ensemble.load(self.ensemble.members[name].folder)
        if not isinstance(model, Network):
            return logits_on(model, self.shown)
        self.decoders[name], tables = model.decoder, []
        for outputs in map(model.outputs, in_chunks(self.shown)):
            tables.append(model.decoder.table(outputs))
            if isinstance(model.decoder, Answers):
                self.answers.setdefault(name, []).extend(model.decoder.by_tokens(outputs))
        self.cut_shares[name] = model.cut / len(self.shown)
        return np.concatenate(tables)

    def restored(self, logits: np.ndarray) -> np.ndarray:
        return self.scorer.decoder.restored(logits, self.examples)

    def network(self, own: Member) -> Scored:
        """Score a network alone, and leave its run's folder as its script would have."""
        if own.name not in self.ensemble.members:  # only its script can run a class that the script defines
            return saved_scored(own.folder)
        logits = self.restored(self.logits_of(own.name))
        scorer = dataclasses.replace(self.scorer, decoder=self.decoders[own.name])
        scored, result = (
            scorer.scored(logits, self.examples, self.answers.get(own.name)),
            read_json(own.folder / RESULT),
        )
        if "test" not in result["rows"]:
            save_scored(own.folder, "test", self.inputs.task.splits["test"].ids, scored)
            result["metrics"]["test"], result["rows"]["test"] = scored.metrics, len(self.examples)
            result["cut_share"]["test"] = self.cut_shares[own.name]
            recipe = load_recipe(str(own.folder / RECIPE), {}, "finetune", check_trainer=False)
            write_atomically(own.folder / card.FILE, card.model_card(recipe, result, own.folder))
            write_json(own.folder / RESULT, result)
        return scored

    def arm(self, own: Member) -> Entry:
        if own.type == "network":
            is_scored = "test" in read_json(own.folder / RESULT)["rows"]
            scored = saved_scored(own.folder) if is_scored else self.network(own)
        else:
            scorer = self.scorer.tuned(np.asarray(own.logits), self.inputs.validation.examples)
            scored = scorer.scored(self.restored(self.logits_of(own.name)), self.examples)
            scored.metrics.pop("loss", None)  # margins are not logits
        return Entry(scored, {"validation": own.tried, "run": own.name, "seconds": own.seconds} | own.facts)

    def model(self, own: Member) -> Entry:
        facts = {"run": own.name, "distilled": own.name.endswith("student"), "outside_weights": own.outside_weights}
        return Entry(self.network(own), facts)

    def blend(self, blend: Blend) -> tuple[Entry, np.ndarray]:
        """Also returns its logits."""
        members, logits = [], {own.name: self.logits_of(own.name) for own in blend.weightings}
        for own in blend.weightings:
            alone = blend.tuned.score(self.restored(own.calibrated(logits[own.name])), self.examples)
            facts = {"name": own.name, "weight": own.weight, "temperature": own.temperature}
            members.append(facts | {"validation": self.ensemble.scores[own.name], "score": alone})
        together = self.restored(blended(blend.weightings, logits))
        outside = sorted({name for own in logits for name in self.ensemble.members[own].outside_weights})
        facts = {"members": members, "validation": blend.score, "outside_weights": outside}
        return Entry(blend.tuned.scored(together, self.examples), facts), together

    def best_system(self) -> Entry:
        ensemble = self.ensemble
        ensemble.finish()
        entry, logits = self.blend(ensemble.kept)
        if repeats := list(self.inputs.task.left_out("test").examples()):
            placement = Placement(self.inputs.device, self.inputs.recipe.finetune.threads)
            on_all = np.concatenate([logits, load_system(Saved(str(ensemble.home)), placement).logits(repeats)])
            entry.facts["score_on_all"] = ensemble.kept.tuned.score(on_all, self.examples + repeats)
        return entry

    def cut_share(self, model: Member | None) -> dict[str, float]:
        """Return the shares of rows that were cut short for `model/`, or else for the frozen encoder."""
        if model:
            return dict(read_json(model.folder / RESULT)["cut_share"])
        shares = dict.fromkeys(("train", "test"), 0.0)
        if stored := self.ensemble.members.get("frozen"):
            vectors = cast(Frozen, self.ensemble.load(stored.folder)).vectors
            for role, rows in (("train", self.inputs.sample(ROWS_FOR_CUT_SHARE)), ("test", self.shown)):
                batch = {key: [row.get(key) for row in rows] for key in rows[0]}
                shares[role] = count_cut(self.scorer.decoder.encode(vectors.tokenizer, batch, vectors.limits)) / len(
                    rows
                )
        return shares


def arms_of(made: dict[str, Member], options: Options) -> dict[str, Member]:
    """Of two steps with one arm, the better on validation has it. The two that the verdict compares come first."""
    steps = {own.name: own.arm for own in options.portfolio if own.arm} | {"against": "against"}
    arms: dict[str, list[Member]] = {name: [] for name in OWN_ARMS}
    for step, arm in steps.items():
        if step in made:
            arms.setdefault(arm, []).append(made[step])
    return {arm: max(members, key=lambda own: own.validation) for arm, members in arms.items() if members}


def choose_model(ensemble: Ensemble, arms: dict[str, Member]) -> tuple[Member | None, str | None]:
    """The best network on validation, and the arm that it comes from. In a tie, one that trained for longer."""

    def ranked(*names: str) -> list[str]:
        return sorted((name for name in names if name in arms), key=lambda name: -arms[name].validation)

    ours, theirs = ranked(*OWN_ARMS), ranked(*PUBLISHED_ARMS)
    if not ours + theirs:
        return None, None
    worse = [arms[name].family for name in ours[1:]]
    networks = [own for own in ensemble.members.values() if own.type == "network" and own.family not in worse]
    first = arms[(ours + theirs)[0]]
    model = max(networks, key=lambda own: (ensemble.scores[own.name], not own.family), default=first)
    arm = (theirs if model.outside_weights else ours)[0]
    return model, next((name for name, own in arms.items() if own is model), arm)


def published_facts(state: State, options: Options, weights: dict[str, int], is_finetuned: bool) -> dict[str, Any]:
    """Return the summary's `published`: the encoder of the latest step that had one, with any others beside it."""
    lengths = {done.step.encoder: done.step.length for done in reversed(state.done) if done.folders}
    by_name = {own.name: own for own in options.setup.encoders}
    used = [by_name[name] for name in lengths if name in by_name] or options.setup.encoders[:1]
    facts = [
        {"name": origin_of(own), "licence": own.licence, "weights": weights[own.name]}
        | {"length": lengths.get(own.name, options.setup.length)}
        | ({"finetuned_on": own.finetuned_on} if own.finetuned_on else {})
        for own in used
    ]
    if not facts:
        return {}
    return facts[0] | ({"others": facts[1:]} if facts[1:] else {}) | ({} if is_finetuned else {"only_frozen": True})


def notes_on_steps(executor: Executor, published: dict[str, Any]) -> list[str]:
    state, labelled, notes = executor.state, len(executor.inputs.train), []
    for name, own in executor.made.items():
        if own.facts.get("rows", labelled) < labelled:
            notes.append(f"{name} had time for {own.facts['rows']:,} of the {labelled:,} labelled rows.")
    if published and not any(done.step.encoder for done in state.done):
        notes.append("There was no time to use the published encoder. Give a larger --budget.")
    for encoder in encoders_in(published):
        if data := encoder.get("finetuned_on"):
            notes.append(f"{encoder['name']} was finetuned on {data}. Test rows from there would flatter it.")
    if state.budget.is_set and (state.fit_seconds or 0) < WELL_USED * state.budget.seconds:
        spent = f"{state.fit_seconds:,.0f} of its {state.budget.seconds:,.0f} seconds"
        notes.append(f"The fit took {spent}, as nothing is left to try in the rest.")
    return notes


def steps_taken(state: State) -> list[dict[str, Any]]:
    return [done.step.outline | {"seconds": round(done.seconds, 1), "validation": done.score} for done in state.done]


def conclude(
    executor: Executor, options: Options, weights: dict[str, int], notes: list[str], outputs: Outputs
) -> dict[str, Any]:
    """`weights` has the size of each published encoder."""
    state, ensemble, task = executor.state, executor.ensemble, executor.inputs.task
    recipe, arms, steps = (
        state.recipe,
        arms_of(executor.made, options),
        {done.step.name: done.step for done in state.done},
    )
    if "self" in arms:  # with these, the scripts repeat that arm from the fit's recipe
        recipe.finetune.learning_rates = steps["self"].settings["learning_rates"]
        recipe.finetune.trainer["learning_rate"] = arms["self"].facts["learning_rate"]
        recipe.finetune.revised_ends = steps["self"].settings["revised_ends"]
        state.save()
    log.info("Scoring the test rows, after the budget")

    (model, model_arm), evaluator = choose_model(ensemble, arms), TestEvaluator(executor)
    published = published_facts(state, options, weights, not arms.keys().isdisjoint(PUBLISHED_ARMS))
    products = {"best": evaluator.best_system()} if ensemble.kept.weightings else {}
    if model:
        alone = evaluator.model(model)
        keep_model(model, credit(model.outside_weights, published))
        facts = {"members": [{"name": model.name, "weight": 1.0}], "outside_weights": model.outside_weights}
        products = {"best": Entry(alone.scored, facts), **products, "model": alone}
    if not products:
        raise RunError("No model was trained. Give a larger --budget, or pass --own_networks true.")
    if (published or recipe.fit.tapt_run) and (own_blend := ensemble.without_outside_weights()):
        products["own"] = evaluator.blend(own_blend)[0]
    entries = {name: evaluator.arm(own) for name, own in arms.items()}

    budget = state.budget.seconds if state.budget.is_set else None
    summary = summarise(state.folder, recipe, task, entries, products, published, budget or state.budget.spent)
    summary["cut_share"] = evaluator.cut_share(model)
    summary |= {"model_arm": model_arm, "budget_seconds": budget, "seconds": round(state.budget.spent)}
    summary |= {"fit_seconds": round(state.fit_seconds or 0, 1), "steps": steps_taken(state)}
    if earlier := recipe.finetune.pretrained:
        summary["pretrained"], note = reuse.account_of(earlier, state.folder, task)
        notes = [note, *notes]
        if recipe.data.unlabeled_file:
            student_rows = steps["student"].settings.get("rows", 0) if "student" in steps else 0
            for key in ("verdict", "main_findings"):
                summary[key].append(reuse.on_unlabelled_text(summary, student_rows))
    for key in ("verdict", "main_findings") if not published else ():
        summary[key].append(NO_OUTSIDE_WEIGHTS)
    summary["notes"] = state.notes + notes + notes_on_steps(executor, published) + summary["notes"]
    scored = {name: entry.scored for name, entry in (products | entries).items()}
    outputs.write_text(state.folder / calibration_records.FILE, executor.inputs.validation.held_out.as_json())
    outputs.write_text(state.folder / REPORT, report_page(state.folder, summary, task, scored))
    outputs.write_text(state.folder / SUMMARY, json.dumps(summary, indent=2, ensure_ascii=False) + "\n")
    return summary
