"""Run a study, and resample its scores. Every model of a task gets the same test rows, and its seeds are drawn too."""

import functools
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.special import softmax
from trials import FOLDER

from selfpretrain.cli.main import main
from selfpretrain.config.merge import load_recipe
from selfpretrain.data.task import TaskData, load_task
from selfpretrain.errors import RunError
from selfpretrain.inference.reporting.diagnostics import labelled_pairs
from selfpretrain.studies.entries import choose, labelled_logits
from selfpretrain.studies.outline import STARTED, Outline, read_outline
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.metrics.comparison import RESAMPLES
from selfpretrain.tasks.metrics.ensembles import fit_temperature
from selfpretrain.tasks.metrics.scored_split import Scored

Draws = np.ndarray  # in percent: the score itself, and then its resamples
Statistic = Callable[[np.ndarray], float]


def study(name: str, layer: Path, data: Path, *flags: str) -> Outline:
    """The layer names its files under `data/`, which stands for the folder that was given."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    (moved := FOLDER / layer.name).write_text(layer.read_text().replace("data/", f"{data}/"))
    if main(["study", name, str(moved), "--output_dir", str(FOLDER / name), *flags]):
        raise RunError(f"The study {name} did not finish.")
    return read_outline(FOLDER / name / STARTED)


def runs_of(outline: Outline, **labels: str) -> list[Path]:
    """One a seed."""
    [cell] = [cell for cell in outline.cells if labels.items() <= cell.labels.items()]
    return [folder for folder, _ in choose(cell).runs.values()]


@functools.cache
def row_draws(count: int) -> list[np.ndarray]:
    return [np.arange(count), *np.random.default_rng(count).integers(count, size=(RESAMPLES, count))]


def drawn(statistics: list[Statistic], count: int, seed: Path) -> Draws:
    """`seed` keeps the draws of one cell's seeds apart from another's."""
    by_run = np.array([[100 * statistic(rows) for rows in row_draws(count)] for statistic in statistics])
    picks = np.random.default_rng(list(seed.name.encode())).integers(len(by_run), size=by_run.shape)
    picks[:, 0] = np.arange(len(by_run))
    return np.take_along_axis(by_run, picks, 0).mean(0)


def task_of(run: Path) -> TaskData:
    recipe = load_recipe(str(run / "recipe.yaml"), {}, "finetune", check_trainer=False)
    return load_task(recipe.data, "required", quiet=True)


def score_draws(runs: list[Path], part: str | None = None) -> Draws:
    """`part` picks one task of a multitask run."""
    task = task_of(runs[0]).tasks[part] if part else task_of(runs[0])
    kind, statistics = KINDS[task.kind], []
    for run in runs:
        folder = run / "tasks" / part if part else run
        predictions = list(map(json.loads, (folder / "test_predictions.jsonl").read_text().splitlines()))
        scored = Scored({}, predictions, dict(np.load(folder / "test_logits.npz")))
        pairs = labelled_pairs(task, scored)
        statistics.append(kind.statistic(kind.metric(task.metric), scored.arrays, pairs))
    return drawn(statistics, len(pairs), runs[0])


def chances_of(run: Path) -> np.ndarray:
    temperature = fit_temperature(*labelled_logits(run, "validation"))
    return softmax(labelled_logits(run, "test")[0] / temperature, 1)


def pair_draws(first: list[Path], second: list[Path], form: str) -> Draws:
    """Over the pairs of different seeds, as in a study's tables of `inconsistency` and `ensembles`."""
    _, labels = labelled_logits(first[0], "test")
    statistics = []
    for place, one in enumerate(map(chances_of, first)):
        for other_place, other in enumerate(map(chances_of, second)):
            if place < other_place or (place > other_place and first != second):
                only_one_is_right = (one.argmax(1) == labels) != (other.argmax(1) == labels)
                counted = only_one_is_right if form == "inconsistency" else (one + other).argmax(1) == labels
                statistics.append(lambda rows, counted=counted: counted[rows].mean())
    return drawn(statistics, len(labels), second[0])
