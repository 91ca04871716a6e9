"""The end of a fit: choose `model/`, score everything on the test rows as `predict` runs it, and write the report."""

import dataclasses
import functools
import json
import logging
import shutil
from pathlib import Path
from typing import Any, cast

import numpy as np

from selfpretrain.automl import reuse
from selfpretrain.automl.ensemble import Combination, Ensemble
from selfpretrain.automl.executor import Executor
from selfpretrain.automl.planning.encoders import origin_of
from selfpretrain.automl.planning.planner import Options
from selfpretrain.automl.reporting.columns_verdict import columns_findings, told_by_each_column
from selfpretrain.automl.reporting.outside_verdict import NO_OUTSIDE_WEIGHTS
from selfpretrain.automl.reporting.page import report_page
from selfpretrain.automl.reporting.summary import Entry, summarise
from selfpretrain.automl.state import State
from selfpretrain.config.merge import load_recipe
from selfpretrain.errors import RunError
from selfpretrain.inference.fits import calibration_records, member
from selfpretrain.inference.fits.layout import RECIPE, REPORT, SUMMARY
from selfpretrain.inference.fits.member import Member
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
from selfpretrain_runtime.members.network import Network, count_truncated
from selfpretrain_runtime.system import ensemble_logits, in_chunks, logits_on

log = logging.getLogger(__name__)

OWN_ARMS = ("self", "random")  # our own encoder, with and without pretraining
PUBLISHED_ARMS = ("offshelf", "tapt", "related")
WELL_USED = 0.8  # a fit that takes less than this share of its budget says why
ROWS_FOR_TRUNCATED_SHARE = 1000  # the training rows from which that share is estimated


def load_test_scores(run: Path) -> Scored:
    """Return the test metrics, predictions and logits that are saved in a run's folder."""
    with (run / "test_predictions.jsonl").open(encoding="utf-8") as file:
        predictions = list(map(json.loads, file))
    return Scored(read_json(run / RESULT)["metrics"]["test"], predictions, dict(np.load(run / "test_logits.npz")))


def save_as_model(network: Member, licence_notice: str) -> None:
    """Copy a network's run to the fit's `model/`, unless it is there already. The notice is added to its card."""
    run, target = network.folder, network.folder.with_name("model")
    if (target / RESULT).is_file() and (target / RESULT).read_bytes() == (run / RESULT).read_bytes():
        return
    with atomic_directory(target) as partial:
        left_out = shutil.ignore_patterns("checkpoint-*", ".lock", member.FILE, member.LOGITS)
        shutil.copytree(run, partial, ignore=left_out, dirs_exist_ok=True)
        if licence_notice:
            with (partial / card.FILE).open("a", encoding="utf-8") as file:
                file.write(f"\n{licence_notice}\n")


class TestEvaluator:
    """Scores members and ensembles on the test rows. Each member is applied to them only once."""

    def __init__(self, executor: Executor) -> None:
        self.inputs, self.ensemble, self.scorer = executor.inputs, executor.ensemble, executor.inputs.scorer
        self.examples = list(self.inputs.task.splits["test"].examples())
        self.shown = self.scorer.decoder.shown(self.examples)  # a tagger is not shown unknown punctuation
        self.logits_of = functools.cache(self.apply)
        # `apply` fills these in for each network, by its name.
        self.decoders: dict[str, Decoder] = {}  # a network decodes in its own way when it is alone
        self.answers: dict[str, list[Prediction]] = {}  # and answers questions in its own tokens
        self.truncated_shares: dict[str, float] = {}

    def apply(self, name: str) -> np.ndarray:
        """Load a member, and return its logits for the test rows."""
        model = self.ensemble.load(self.ensemble.members[name].folder)
        if not isinstance(model, Network):
            return logits_on(model, self.shown)
        self.decoders[name], tables = model.decoder, []
        for outputs in map(model.outputs, in_chunks(self.shown)):
            tables.append(model.decoder.table(outputs))
            if isinstance(model.decoder, Answers):
                self.answers.setdefault(name, []).extend(model.decoder.by_tokens(outputs))
        self.truncated_shares[name] = model.truncated / len(self.shown)
        return np.concatenate(tables)

    def restored(self, logits: np.ndarray) -> np.ndarray:
        """Turn logits for the rows as the members were shown them into logits for the rows as they are."""
        return self.scorer.decoder.restored(logits, self.examples)

    def score_network(self, network: Member) -> Scored:
        """Score a network alone, and save the scores in its run's folder as its script would have."""
        if network.name not in self.ensemble.members:  # only its script can run a class that the script defines
            return load_test_scores(network.folder)
        logits = self.restored(self.logits_of(network.name))
        scorer = dataclasses.replace(self.scorer, decoder=self.decoders[network.name])
        scored = scorer.scored(logits, self.examples, self.answers.get(network.name))
        result = read_json(network.folder / RESULT)
        if "test" not in result["rows"]:
            save_scored(network.folder, "test", self.inputs.task.splits["test"].ids, scored)
            result["metrics"]["test"], result["rows"]["test"] = scored.metrics, len(self.examples)
            result["cut_share"]["test"] = self.truncated_shares[network.name]
            recipe = load_recipe(str(network.folder / RECIPE), {}, "finetune", check_trainer=False)
            write_atomically(network.folder / card.FILE, card.model_card(recipe, result, network.folder))
            write_json(network.folder / RESULT, result)
        return scored

    def score_arm(self, arm: Member) -> Entry:
        """Score the member that stands for an arm of the verdict."""
        if arm.type == "network":
            is_scored = "test" in read_json(arm.folder / RESULT)["rows"]
            scored = load_test_scores(arm.folder) if is_scored else self.score_network(arm)
        else:
            scorer = self.scorer.tuned(np.asarray(arm.logits), self.inputs.validation.examples)
            scored = scorer.scored(self.restored(self.logits_of(arm.name)), self.examples)
            scored.metrics.pop("loss", None)  # an SVM's margins are not logits
        return Entry(scored, {"validation": arm.tried, "run": arm.name, "seconds": arm.seconds} | arm.facts)

    def score_model(self, network: Member) -> Entry:
        """Score the network that becomes `model/`."""
        details = {"run": network.name, "distilled": network.name.endswith("student")}
        return Entry(self.score_network(network), details | {"outside_weights": network.outside_weights})

    def score_ensemble(self, combination: Combination) -> tuple[Entry, np.ndarray]:
        """Score an ensemble, and each of its members alone. Return its entry and its logits."""
        logits = {weighting.name: self.logits_of(weighting.name) for weighting in combination.weightings}
        members = []
        for weighting in combination.weightings:
            alone = combination.tuned.score(self.restored(weighting.calibrated(logits[weighting.name])), self.examples)
            entry = {"name": weighting.name, "weight": weighting.weight, "temperature": weighting.temperature}
            members.append(entry | {"validation": self.ensemble.scores[weighting.name], "score": alone})
        combined = self.restored(ensemble_logits(combination.weightings, logits))
        outside = sorted({origin for name in logits for origin in self.ensemble.members[name].outside_weights})
        details = {"members": members, "validation": combination.score, "outside_weights": outside}
        return Entry(combination.tuned.scored(combined, self.examples), details), combined

    def score_best(self) -> Entry:
        """Score the ensemble in `best/`, and again with any test rows that were left out as duplicates."""
        entry, logits = self.score_ensemble(self.ensemble.kept)
        if duplicates := list(self.inputs.task.left_out("test").examples()):
            placement = self.inputs.placement
            system = load_system(Saved(str(self.ensemble.home)), placement)
            all_logits = np.concatenate([logits, system.logits(duplicates)])
            entry.details["score_on_all"] = self.ensemble.kept.tuned.score(all_logits, self.examples + duplicates)
        return entry

    def truncated_share(self, network: Member | None) -> dict[str, float]:
        """Return the share of each split that was truncated for `model/`, or else for the frozen encoder."""
        if network:
            return dict(read_json(network.folder / RESULT)["cut_share"])
        shares = dict.fromkeys(("train", "test"), 0.0)
        if frozen := self.ensemble.members.get("frozen"):
            vectors = cast(Frozen, self.ensemble.load(frozen.folder)).vectors
            for split, rows in (("train", self.inputs.sample(ROWS_FOR_TRUNCATED_SHARE)), ("test", self.shown)):
                batch = {key: [row.get(key) for row in rows] for key in rows[0]}
                encoded = self.scorer.decoder.encode(vectors.tokenizer, batch, vectors.limits)
                shares[split] = count_truncated(encoded) / len(rows)
        return shares


def choose_arms(best_by_step: dict[str, Member], options: Options) -> dict[str, Member]:
    """Return the member that stands for each arm: the best on validation. `self` and `random` come first."""
    arm_of_step = {candidate.name: candidate.arm for candidate in options.portfolio if candidate.arm}
    arms: dict[str, list[Member]] = {name: [] for name in OWN_ARMS}
    for step, arm in (arm_of_step | {"against": "against"}).items():
        if step in best_by_step:
            arms.setdefault(arm, []).append(best_by_step[step])
    return {arm: max(runs, key=lambda run: run.validation) for arm, runs in arms.items() if runs}


def choose_model(ensemble: Ensemble, arms: dict[str, Member]) -> tuple[Member | None, str | None]:
    """Return the best network on validation, which becomes `model/`, and the arm that it comes from.

    In a tie, a student wins, as it has trained for longer. It has no family, unlike the arm that it comes from.
    """

    def ranked(names: tuple[str, ...]) -> list[str]:
        return sorted((name for name in names if name in arms), key=lambda name: -arms[name].validation)

    own, published = ranked(OWN_ARMS), ranked(PUBLISHED_ARMS)
    if not own and not published:
        return None, None
    worse_families = [arms[name].family for name in own[1:]]  # of `self` and `random`, only the better may be chosen
    networks = [run for run in ensemble.members.values() if run.type == "network" and run.family not in worse_families]
    fallback = arms[(own + published)[0]]  # for an edited script, whose networks cannot join the ensemble
    network = max(networks, key=lambda run: (ensemble.scores[run.name], not run.family), default=fallback)
    parent_arm = (published if network.outside_weights else own)[0]
    return network, next((name for name, run in arms.items() if run is network), parent_arm)


def describe_published(
    state: State, options: Options, parameter_counts: dict[str, int], is_finetuned: bool
) -> dict[str, Any]:
    """Return the summary's `published`: the encoder of the latest step that had one, with any others beside it."""
    lengths = {done.step.encoder: done.step.length for done in reversed(state.done) if done.folders}
    by_name = {encoder.name: encoder for encoder in options.setup.encoders}
    entries = []
    for encoder in [by_name[name] for name in lengths if name in by_name] or options.setup.encoders[:1]:
        entry: dict[str, Any] = {"name": origin_of(encoder), "licence": encoder.licence}
        entry |= {"weights": parameter_counts[encoder.name], "length": lengths.get(encoder.name, options.setup.length)}
        if encoder.finetuned_on:
            entry["finetuned_on"] = encoder.finetuned_on
        entries.append(entry)
    if not entries:
        return {}
    published, *others = entries
    if others:
        published["others"] = others
    if not is_finetuned:
        published["only_frozen"] = True
    return published


def notes_on_steps(executor: Executor, published: dict[str, Any]) -> list[str]:
    """Return notes on what there was no time for, on time that was left over, and on a checkpoint's training data."""
    state, labelled, notes = executor.state, len(executor.inputs.train), []
    for name, best in executor.best_by_step.items():
        if (rows := best.facts.get("rows", labelled)) < labelled:
            notes.append(f"{name} had time to learn from only {rows:,} of the {labelled:,} labelled rows.")
    if published and not any(done.step.encoder for done in state.done):
        notes.append("There was no time to use the published encoder. Give a larger --budget.")
    for encoder in encoders_in(published):
        if data := encoder.get("finetuned_on"):
            notes.append(f"{encoder['name']} was finetuned on {data}. On test rows from there, its score is too high.")
    if state.budget.is_set and (state.fit_seconds or 0) < WELL_USED * state.budget.seconds:
        spent = f"{state.fit_seconds:,.0f} of its {state.budget.seconds:,.0f} seconds"
        notes.append(f"The fit took only {spent}, as it had nothing more to try in the time that was left.")
    return notes


def steps_taken(state: State) -> list[dict[str, Any]]:
    """Return the summary's `steps`."""
    return [done.step.outline | {"seconds": round(done.seconds, 1), "validation": done.score} for done in state.done]


def score_systems(evaluator: TestEvaluator, network: Member | None, published: dict[str, Any]) -> dict[str, Entry]:
    """Finish `best/` and `model/`, and score them. With outside weights, score the ensemble without them as `own`."""
    ensemble, systems = evaluator.ensemble, {}
    if ensemble.kept.weightings:
        ensemble.finish()
        systems["best"] = evaluator.score_best()
    if network:
        alone = evaluator.score_model(network)
        save_as_model(network, credit(network.outside_weights, published))
        details = {"members": [{"name": network.name, "weight": 1.0}], "outside_weights": network.outside_weights}
        systems.setdefault("best", Entry(alone.scored, details))
        systems["model"] = alone
    if not systems:
        raise RunError("No model was trained. Give a larger --budget, or pass --own_networks true.")
    if (published or evaluator.inputs.recipe.fit.tapt_run) and (own := ensemble.without_outside_weights()):
        systems["own"] = evaluator.score_ensemble(own)[0]
    if text_alone := ensemble.without_side_columns():
        systems["text_alone"] = evaluator.score_ensemble(text_alone)[0]
    return systems


def conclude(
    executor: Executor, options: Options, parameter_counts: dict[str, int], notes: list[str], outputs: Outputs
) -> dict[str, Any]:
    """Score a fit whose steps are done, write its report and its summary, and return the summary.

    `parameter_counts` has the size of each published encoder. summary.json comes last, as it marks the fit as finished.
    """
    state, recipe, task = executor.state, executor.state.recipe, executor.inputs.task
    arms = choose_arms(executor.best_by_step, options)
    settings = {done.step.name: done.step.settings for done in state.done}
    if "self" in arms:  # with these, the scripts repeat that arm from the fit's recipe
        recipe.finetune.learning_rates = settings["self"]["learning_rates"]
        recipe.finetune.trainer["learning_rate"] = arms["self"].facts["learning_rate"]
        recipe.finetune.revised_ends = settings["self"]["revised_ends"]
        state.save()

    log.info("Scoring the test rows, after the budget")
    network, model_arm = choose_model(executor.ensemble, arms)
    published = describe_published(state, options, parameter_counts, any(arm in arms for arm in PUBLISHED_ARMS))
    evaluator = TestEvaluator(executor)
    systems = score_systems(evaluator, network, published)
    arm_entries = {name: evaluator.score_arm(arm) for name, arm in arms.items()}

    budget = state.budget.seconds if state.budget.is_set else None
    summary = summarise(state.folder, recipe, task, arm_entries, systems, published, budget or state.budget.spent)
    summary["cut_share"] = evaluator.truncated_share(network)
    summary |= {"model_arm": model_arm, "budget_seconds": budget, "seconds": round(state.budget.spent)}
    summary |= {"fit_seconds": round(state.fit_seconds or 0, 1), "steps": steps_taken(state)}
    findings = []
    if task.splits["train"].side_layout:
        summary["told_by_column"] = told_by_each_column(executor.inputs)
        findings += columns_findings(summary)
    if earlier := recipe.finetune.pretrained:
        summary["pretrained"], note = reuse.describe_pretraining(earlier, state.folder, task)
        notes = [note, *notes]
        if recipe.data.unlabeled_file:
            findings.append(reuse.unlabelled_text_finding(summary, settings.get("student", {}).get("rows", 0)))
    if not published:
        findings.append(NO_OUTSIDE_WEIGHTS)
    summary["verdict"] += findings
    summary["main_findings"] += findings
    summary["notes"] = state.notes + notes + notes_on_steps(executor, published) + summary["notes"]

    scored = {name: entry.scored for name, entry in (systems | arm_entries).items()}
    outputs.write_text(state.folder / calibration_records.FILE, executor.inputs.validation.held_out.as_json())
    outputs.write_text(state.folder / REPORT, report_page(state.folder, summary, task, scored))
    outputs.write_text(state.folder / SUMMARY, json.dumps(summary, indent=2, ensure_ascii=False) + "\n")
    return summary
