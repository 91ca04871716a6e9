"""Fill the cells of a table with runs of the real scripts. A run that is finished is not repeated."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfpretrain.errors import CollapseError, RunError
from selfpretrain.records import RESULT
from selfpretrain.storage import read_json
from selfpretrain.studies.definition import Settings
from selfpretrain.studies.expansion import finetuning_script
from selfpretrain.studies.jobs import Job, Jobs, recipe_of
from selfpretrain.studies.runner import run_jobs, visible_gpus, worker_environments
from selfpretrain.training.runs.objectives import possible_objectives

FOLDER = Path("runs", "results")
SEEDS = (42, 43, 44)
JOBS = Jobs()
Row = dict[str, Any]


@dataclass
class Cell:
    """One row of a results table: what to finetune, the settings to choose among, and any pretraining job."""

    about: Row
    settings: Settings
    choices: list[Settings]  # the first seed picks one of them on validation
    start: Job | None = None


def rate_choices(rates: list[float], more: Settings | None = None) -> list[Settings]:
    """Return one choice of settings for each learning rate."""
    return [{"finetune.learning_rate": rate} | (more or {}) for rate in rates]


def pretraining(settings: Settings) -> Job:
    recipe = recipe_of(settings)
    return JOBS.add(f"pretrain_{possible_objectives(recipe)[0]}", settings, recipe, None, [])


def finetuning(cell: Cell, choice: Settings, seed: int) -> Job:
    settings = cell.settings | choice | {"finetune.seed": seed}
    if cell.start:
        settings["finetune.model_name_or_path"] = str(cell.start.link)
    recipe = recipe_of(settings)
    return JOBS.add(finetuning_script(recipe, "data"), settings, recipe, cell.start, [])


def result_of(job: Job) -> dict[str, Any]:
    return dict(read_json(job.link / RESULT))


def run(jobs: list[Job], environment: dict[str, str] | None = None) -> None:
    """Run the jobs, one on each GPU or else one on each core. A run that diverges is no failure: it is not chosen."""
    jobs = list({job.name: job for job in jobs}.values())  # finished ones too, as others wait for them
    if not all(job.finished for job in jobs):
        gpus = visible_gpus()
        workers = worker_environments(gpus, len(gpus) or min(8, os.cpu_count() or 1))
        failures = run_jobs(jobs, [worker | (environment or {}) for worker in workers], FOLDER / "logs")
        if real := [name for name, error in failures.items() if not isinstance(error, CollapseError)]:
            raise RunError(f"{real[0]} failed: {failures[real[0]]}")


def validation_score(job: Job) -> float:
    """Return a job's validation score, or minus infinity if it did not finish."""
    result = result_of(job) if job.finished else None
    return result["metrics"]["validation"][result["metric"]] if result else float("-inf")


def best_choices(cells: list[Cell]) -> list[Settings]:
    """Try each cell's choices with the first seed, and return those that do best on validation."""
    tries = [[finetuning(cell, choice, SEEDS[0]) for choice in cell.choices] for cell in cells]
    run([cell.start for cell in cells if cell.start] + [job for jobs in tries for job in jobs])
    chosen = []
    for cell, jobs in zip(cells, tries, strict=True):
        best = max(jobs, key=validation_score)
        if not best.finished:
            raise RunError(f"No finetuning run of {cell.about} finished. The logs are in {FOLDER / 'logs'}.")
        chosen.append(cell.choices[jobs.index(best)])
    return chosen


def fill(cells: list[Cell], metrics: list[str] | None = None, seeds: tuple[int, ...] = SEEDS) -> list[Row]:
    """Run the cells, and return a row for each cell and metric, with every seed's test score in percent."""
    chosen = best_choices(cells)
    by_cell = [[finetuning(cell, choice, seed) for seed in seeds] for cell, choice in zip(cells, chosen, strict=True)]
    run([cell.start for cell in cells if cell.start] + [job for jobs in by_cell for job in jobs])
    rows = []
    for cell, choice, jobs in zip(cells, chosen, by_cell, strict=True):
        results = list(map(result_of, jobs))
        before = result_of(cell.start) if cell.start else {}
        for metric in metrics or [results[0]["metric"]]:
            row = cell.about | {"metric": metric}
            row |= {"pretraining_steps": before.get("steps"), "pretraining_seconds": before.get("seconds")}
            row["chosen"] = " ".join(f"{key.partition('.')[2]}={value}" for key, value in choice.items())
            row["validation"] = round(100 * results[0]["metrics"]["validation"][metric], 2)
            scores = [round(100 * result["metrics"]["test"][metric], 2) for result in results]
            rows.append(row | {"test": " ".join(map(str, scores))})
    return rows
