"""Run a study, and bootstrap its scores. Every model of a task gets the same test rows, and seeds are resampled too."""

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
from selfpretrain.studies.entries import best_runs, labelled_logits
from selfpretrain.studies.outline import STARTED, Outline, read_outline
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.metrics.comparison import RESAMPLES
from selfpretrain.tasks.metrics.ensembles import fit_temperature
from selfpretrain.tasks.metrics.scored_split import Scored

Draws = np.ndarray  # in percent: the score itself, and then its resamples
Statistic = Callable[[np.ndarray], float]


def study(name: str, layer: Path, data: Path, *flags: str) -> Outline:
    """Run a study with a further YAML file, in which `data/` is replaced by the folder `data`. Return its outline."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    (moved := FOLDER / layer.name).write_text(layer.read_text().replace("data/", f"{data}/"))
    if main(["study", name, str(moved), "--output_dir", str(FOLDER / name), *flags]):
        raise RunError(f"The study {name} did not finish.")
    return read_outline(FOLDER / name / STARTED)


def runs_of(outline: Outline, **labels: str) -> list[Path]:
    """Return the folders of the cell with these labels: one run for each seed."""
    [cell] = [cell for cell in outline.cells if labels.items() <= cell.labels.items()]
    return list(best_runs(cell).folders.values())


@functools.cache
def row_draws(count: int) -> list[np.ndarray]:
    """Return the indices of all rows, and then those of each bootstrap resample."""
    return [np.arange(count), *np.random.default_rng(count).integers(count, size=(RESAMPLES, count))]


def bootstrap(statistics: list[Statistic], count: int, seed: Path) -> Draws:
    """Resample both the rows and the runs, each of which has one statistic.

    The name of the folder `seed` seeds the choice of runs, so that two cells choose independently.
    """
    by_run = np.array([[100 * statistic(rows) for rows in row_draws(count)] for statistic in statistics])
    picks = np.random.default_rng(list(seed.name.encode())).integers(len(by_run), size=by_run.shape)
    picks[:, 0] = np.arange(len(by_run))
    return np.take_along_axis(by_run, picks, 0).mean(0)


def task_of(run: Path) -> TaskData:
    recipe = load_recipe(str(run / "recipe.yaml"), {}, "finetune", check_trainer=False)
    return load_task(recipe.data, "required", quiet=True)


def score_draws(runs: list[Path], part: str | None = None) -> Draws:
    """Bootstrap the test score of a cell's runs. `part` picks one task of a multitask run."""
    task = task_of(runs[0]).tasks[part] if part else task_of(runs[0])
    kind, statistics = KINDS[task.kind], []
    for run in runs:
        folder = run / "tasks" / part if part else run
        predictions = list(map(json.loads, (folder / "test_predictions.jsonl").read_text().splitlines()))
        scored = Scored({}, predictions, dict(np.load(folder / "test_logits.npz")))
        pairs = labelled_pairs(task, scored)
        statistics.append(kind.statistic(kind.metric(task.metric), scored.arrays, pairs))
    return bootstrap(statistics, len(pairs), runs[0])


def probabilities_of(run: Path) -> np.ndarray:
    """Return a run's test probabilities, calibrated on validation."""
    temperature = fit_temperature(*labelled_logits(run, "validation"))
    return softmax(labelled_logits(run, "test")[0] / temperature, 1)


def pair_draws(first: list[Path], second: list[Path], form: str) -> Draws:
    """Bootstrap the score of pairs of runs with different seeds, as in a table of `inconsistency` or `ensembles`."""
    _, labels = labelled_logits(first[0], "test")
    statistics = []
    for place, one in enumerate(map(probabilities_of, first)):
        for other_place, other in enumerate(map(probabilities_of, second)):
            if place < other_place or (place > other_place and first != second):
                only_one_is_right = (one.argmax(1) == labels) != (other.argmax(1) == labels)
                counted = only_one_is_right if form == "inconsistency" else (one + other).argmax(1) == labels
                statistics.append(lambda rows, counted=counted: counted[rows].mean())
    return bootstrap(statistics, len(labels), second[0])
