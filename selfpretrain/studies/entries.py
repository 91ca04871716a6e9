"""Compute the entries of a study's tables from the results that its jobs left."""

import itertools
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from selfpretrain.errors import InputError
from selfpretrain.records import RESULT, read_stored
from selfpretrain.storage import read_json
from selfpretrain.studies.expansion import Cell, Trial
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.metrics.comparison import benefit
from selfpretrain.tasks.metrics.ensembles import ensemble_accuracy, error_inconsistency, fit_temperature

NOT_RUN, UNDEFINED, NOT_PLANNED = "not run", "undefined", "-"  # what a table shows in place of a number


@dataclass
class Entry:
    """One number of a table, with the values of which it is the mean."""

    values: dict[Any, float] = field(default_factory=dict)  # in percent, by seed or pair of seeds
    missing: str = NOT_RUN  # what to show when there are no values
    partial: bool = False  # some of its jobs have not finished
    metric: str = ""
    learning_rate: float | None = None
    epochs: float | None = None
    paper: float | None = None  # the number that the paper prints here

    @property
    def mean(self) -> float:
        return fmean(self.values.values()) if self.values else float("nan")

    @property
    def std(self) -> float | None:
        return stdev(self.values.values()) if len(self.values) > 1 else None


@dataclass
class BestRuns:
    """A cell's finished runs with the hyperparameters that did best on validation."""

    learning_rate: float | None
    epochs: float | None
    folders: dict[int, Path]  # by seed
    results: dict[int, dict[str, Any]]  # each run's result.json, by seed
    needed: list[Trial]  # the trials of the search, and those of the other seeds with these hyperparameters
    partial: bool  # some of those have not finished


def best_runs(cell: Cell) -> BestRuns:
    """Choose a cell's hyperparameters by the mean validation score of its search, and return their finished runs.

    Hyperparameters that lost a seed, perhaps by diverging, rank below those that did not.
    """
    results = {trial.link: result for trial in cell.trials if (result := read_stored(Path(trial.link, RESULT)))}

    def finished_with(hyperparameters: Any) -> list[Trial]:
        return [trial for trial in cell.trials if trial.hyperparameters == hyperparameters and trial.link in results]

    def rank(hyperparameters: Any) -> tuple[int, float]:
        searched = [results[trial.link] for trial in finished_with(hyperparameters) if trial.searches]
        if not searched:
            return 0, 0
        metric = cell.choose_by or searched[0]["metric"]
        score = fmean(result["metrics"]["validation"].get(metric, 0) for result in searched)
        return len(searched), -score if metric == "loss" else score

    best = max(dict.fromkeys(trial.hyperparameters for trial in cell.trials), key=rank)
    finished = finished_with(best)
    needed = [trial for trial in cell.trials if trial.searches or trial.hyperparameters == best]
    learning_rate, epochs = best if finished else (None, None)
    return BestRuns(
        learning_rate,
        epochs,
        folders={trial.seed: Path(trial.link) for trial in finished},
        results={trial.seed: results[trial.link] for trial in finished},
        needed=needed,
        partial=any(trial.link not in results for trial in needed),
    )


def score_entry(cell: Cell, split: str, task: str | None) -> Entry:
    """Return a cell's scores on a split. For a multitask run, `task` says which task's."""
    runs = best_runs(cell)
    entry = Entry(partial=runs.partial, learning_rate=runs.learning_rate, epochs=runs.epochs)
    default_metrics = [kind.metrics[0] for kind in KINDS.values() if kind.metrics]
    for seed, result in runs.results.items():
        scores, prefix = result["metrics"].get(split, {}), f"{task}/" if task else ""
        # A multitask run's scores are named `TASK/METRIC`. The task's kind is not known here, so try each default.
        candidates = [cell.metrics[task], *default_metrics] if task else [result["metric"]]
        if metric := next((name for name in candidates if f"{prefix}{name}" in scores), None):
            entry.values[seed], entry.metric = 100 * scores[prefix + metric], metric
        else:
            entry.missing = "no test labels"
    return entry


def skipped_rows(cell: Cell, split: str, task: str | None) -> int:
    """Return the number of unusable test rows, which the cell's score leaves out."""
    name = f"{task}/{split}" if task else split
    return max((result.get("skipped_rows", {}).get(name, 0) for result in best_runs(cell).results.values()), default=0)


def model_size(cell: Cell) -> str | None:
    """Describe the size of a cell's model, as in `2 layers of 128`. It is None until one of its runs has finished."""
    files = [folder / "config.json" for folder in best_runs(cell).folders.values()]
    if not files or not files[0].is_file():
        return None
    config = read_json(files[0])
    layers = config.get("num_hidden_layers") or config.get("n_layers")  # DistilBERT has names of its own
    width = config.get("hidden_size") or config.get("dim")
    if not layers:
        return None
    if config.get("pooling_layer"):
        layers -= 1  # the layer that was added to pool by the mean is not the published model's
    return f"{layers} layers of {width}"


def mean_entry(entries: list[Entry]) -> Entry:
    """Average entries seed by seed. It needs all of them to have values, since a mean of some would mislead."""
    if not entries:
        return Entry(missing=NOT_PLANNED)
    if len(entries) == 1:
        return replace(entries[0], paper=None)
    if reasons := [entry.missing for entry in entries if not entry.values]:
        return Entry(missing=NOT_RUN if NOT_RUN in reasons else reasons[0])
    seeds = [seed for seed in entries[0].values if all(seed in entry.values for entry in entries)]
    values = {seed: fmean(entry.values[seed] for entry in entries) for seed in seeds}
    return Entry(values, partial=any(entry.partial for entry in entries), metric="mean")


def benefit_entry(ours: Entry, random: Entry, reference: Entry) -> Entry:
    """Return the paper's benefit for each seed of `ours`: its gain over `random`, in percent of the reference's."""
    if reasons := [entry.missing for entry in (ours, random, reference) if not entry.values]:
        return Entry(missing=reasons[0])
    if reference.mean <= random.mean:
        return Entry(missing=UNDEFINED)
    values = {seed: benefit(value, random.mean, reference.mean) for seed, value in ours.values.items()}
    return Entry(values, partial=ours.partial or random.partial or reference.partial, metric="benefit")


def labelled_logits(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Load the logits and the labels that a run saved for the labelled rows of a split."""
    with np.load(folder / f"{split}_logits.npz") as saved:
        return saved["logits"][saved["labelled"]], saved["labels"][saved["labelled"]]


def pair_score(folders: list[Path], form: str) -> float:
    """Return two runs' error inconsistency or, if the table's `form` is `ensembles`, their accuracy together."""
    (logits, labels), (other_logits, other_labels) = (labelled_logits(folder, "test") for folder in folders)
    if logits.shape != other_logits.shape or not np.array_equal(labels, other_labels):
        raise InputError(
            f"{folders[0]} and {folders[1]} differ in their test rows or class ids, so they cannot be paired."
        )
    if form == "inconsistency":
        return error_inconsistency(logits, other_logits, labels)
    temperatures = [fit_temperature(*labelled_logits(folder, "validation")) for folder in folders]
    return ensemble_accuracy([logits, other_logits], temperatures, labels)


def pair_entry(first: Cell, second: Cell, form: str) -> Entry:
    """Score each pair of runs from two cells, which may be the same cell.

    Only runs with different seeds are paired, so that two models never share their order of batches.
    """
    one, other = best_runs(first), best_runs(second)
    entry = Entry(partial=one.partial or other.partial, metric="accuracy" if form == "ensembles" else form)
    results = [*one.results.values(), *other.results.values()]
    if not all(KINDS[result["kind"]].has_one_class and all(result["metrics"].values()) for result in results):
        return Entry(missing="needs one class a row, and validation")
    if len({trial.seed for trial in first.trials}) < 2:
        return Entry(missing="needs two seeds")
    for seed, other_seed in itertools.product(one.folders, other.folders):
        if seed < other_seed or (seed > other_seed and first is not second):  # within a cell, each pair counts once
            entry.values[seed, other_seed] = 100 * pair_score([one.folders[seed], other.folders[other_seed]], form)
    return entry
