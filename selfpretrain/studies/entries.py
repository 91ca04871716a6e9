"""The numbers in a study's tables, from the results that its jobs left."""

import itertools
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from selfpretrain.errors import InputError
from selfpretrain.records import RESULT, read_stored
from selfpretrain.storage import read_json
from selfpretrain.studies.expansion import Cell
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.metrics.comparison import benefit
from selfpretrain.tasks.metrics.ensembles import ensemble_accuracy, error_inconsistency, fit_temperature

NOT_RUN, UNDEFINED, NOT_PLANNED = "not run", "undefined", "-"


@dataclass
class Entry:
    values: dict[Any, float] = field(default_factory=dict)  # in percent, by seed or pair of seeds
    missing: str = NOT_RUN  # what to say when there are none
    partial: bool = False  # some of its jobs have not finished
    metric: str = ""
    rate: float | None = None
    paper: float | None = None

    @property
    def mean(self) -> float:
        return fmean(self.values.values()) if self.values else float("nan")

    @property
    def spread(self) -> float | None:
        return stdev(self.values.values()) if len(self.values) > 1 else None


@dataclass
class Chosen:
    """A cell's runs at the learning rate that did best on validation."""

    rate: float | None
    runs: dict[int, tuple[Path, dict[str, Any]]]  # folder and result, by seed
    partial: bool


def choose(cell: Cell) -> Chosen:
    by_rate: dict[float | None, dict[int, tuple[Path, dict[str, Any]]]] = {}
    for trial in cell.trials:
        if result := read_stored(Path(trial.link, RESULT)):
            by_rate.setdefault(trial.rate, {})[trial.seed] = (Path(trial.link), result)

    def merit(rate: float | None) -> tuple[int, float]:
        """A rate that lost a seed, perhaps by diverging, comes after those that did not."""
        results = [result for _, result in by_rate[rate].values()]
        name = cell.choose_by or results[0]["metric"]
        score = fmean(result["metrics"]["validation"].get(name, 0) for result in results)
        return len(results), -score if name == "loss" else score

    best = max(by_rate, key=merit, default=None)
    partial = sum(map(len, by_rate.values())) < len(cell.trials)
    return Chosen(best, by_rate.get(best, {}), partial)


def score_entry(cell: Cell, split: str, task: str | None) -> Entry:
    """`task` picks one of a multitask run's."""
    chosen = choose(cell)
    entry = Entry(partial=chosen.partial, rate=chosen.rate)
    for seed, (_, result) in chosen.runs.items():
        scores, prefix = result["metrics"].get(split, {}), f"{task}/" if task else ""
        names = (
            [cell.metrics[task], *(name for kind in KINDS.values() for name in kind.metrics[:1])]
            if task
            else [result["metric"]]
        )
        if name := next((name for name in names if f"{prefix}{name}" in scores), None):
            entry.values[seed], entry.metric = 100 * scores[prefix + name], name
        else:
            entry.missing = "no test labels"
    return entry


def skipped_rows(cell: Cell, split: str, task: str | None) -> int:
    """Unusable test rows, which the cell's score leaves out."""
    name = f"{task}/{split}" if task else split
    return max((result.get("skipped_rows", {}).get(name, 0) for _, result in choose(cell).runs.values()), default=0)


def model_size(cell: Cell) -> str | None:
    """None until one of its runs has finished."""
    files = [folder / "config.json" for folder, _ in choose(cell).runs.values()]
    if not files or not files[0].is_file():
        return None
    config = read_json(files[0])
    layers = config.get("num_hidden_layers") or config.get("n_layers")  # DistilBERT has names of its own
    width = config.get("hidden_size") or config.get("dim")
    return f"{layers - config.get('pooling_layer', False)} layers of {width}" if layers else None


def mean_entry(entries: list[Entry]) -> Entry:
    """Seed by seed. A mean over only some of its parts would mislead, so it needs them all."""
    if len(entries) == 1:
        return replace(entries[0], paper=None)
    if lacking := [entry.missing for entry in entries if not entry.values] or [NOT_PLANNED] * (not entries):
        return Entry(missing=NOT_RUN if NOT_RUN in lacking else lacking[0])
    seeds = [seed for seed in entries[0].values if all(seed in entry.values for entry in entries)]
    values = {seed: fmean(entry.values[seed] for entry in entries) for seed in seeds}
    return Entry(values, partial=any(entry.partial for entry in entries), metric="mean")


def benefit_entry(ours: Entry, random: Entry, reference: Entry) -> Entry:
    """Each of our seeds against the two baselines' means."""
    if lacking := [entry.missing for entry in (ours, random, reference) if not entry.values]:
        return Entry(missing=lacking[0])
    if reference.mean <= random.mean:
        return Entry(missing=UNDEFINED)
    values = {seed: benefit(value, random.mean, reference.mean) for seed, value in ours.values.items()}
    return Entry(values, partial=ours.partial or random.partial or reference.partial, metric="benefit")


def labelled_logits(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    with np.load(folder / f"{split}_logits.npz") as saved:
        return saved["logits"][saved["labelled"]], saved["labels"][saved["labelled"]]


def pair_score(folders: list[Path], form: str) -> float:
    (one, labels), (other, same) = (labelled_logits(folder, "test") for folder in folders)
    if one.shape != other.shape or not np.array_equal(labels, same):
        raise InputError(
            f"{folders[0]} and {folders[1]} differ in their test rows or class ids, so they cannot be paired."
        )
    if form == "inconsistency":
        return error_inconsistency(one, other, labels)
    temperatures = [fit_temperature(*labelled_logits(folder, "validation")) for folder in folders]
    return ensemble_accuracy([one, other], temperatures, labels)


def pair_entry(first: Cell, second: Cell, form: str) -> Entry:
    """Over the pairs of different seeds, so that two models never share their order of batches."""
    one, other = choose(first), choose(second)
    entry = Entry(partial=one.partial or other.partial, metric="accuracy" if form == "ensembles" else form)
    results = [result for _, result in (*one.runs.values(), *other.runs.values())]
    if not all(KINDS[result["kind"]].has_one_class and all(result["metrics"].values()) for result in results):
        return Entry(missing="needs one class a row, and validation")
    if len({trial.seed for trial in first.trials}) < 2:
        return Entry(missing="needs two seeds")
    for seeds in itertools.product(one.runs, other.runs):
        if seeds[0] < seeds[1] or (seeds[0] > seeds[1] and first is not second):
            entry.values[seeds] = 100 * pair_score([one.runs[seeds[0]][0], other.runs[seeds[1]][0]], form)
    return entry
