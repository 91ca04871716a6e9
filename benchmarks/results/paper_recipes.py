"""Run the paper's own ELECTRA and RoBERTa recipes, scaled down to a CPU."""

from pathlib import Path

from sets import FEW_LABELS, data_flags
from trials import SEEDS, Cell, Row, fill, finetuning, pretraining, rate_choices, run, validation_score

from selfpretrain.studies.definition import Settings
from selfpretrain.studies.jobs import Job

# For each recipe, the steps of the checkpoints to finetune.
CHECKPOINTS = {"electra": (5000, 10_000, 20_000, 30_000), "roberta": (2500, 5000, 10_000, 15_000)}
RATES, RATES_FROM_RANDOM = [5e-4, 1e-3, 2e-3], [2.5e-4, 5e-4, 1e-3, 2e-3, 4e-3]


def data_settings(folder: Path, name: str) -> Settings:
    return {f"data.{key}": value for key, value in data_flags(folder, name).items()}


def checkpoint_cell(about: Row, settings: Settings, job: Job, step: int) -> Cell:
    """Return a cell that finetunes the checkpoint of a pretraining job at one step."""
    start = {"finetune.model_name_or_path": str(job.link / f"checkpoint-{step}")}
    return Cell(about | {"arm": "self", "steps": step}, settings | start, rate_choices(RATES))


def random_cell(about: Row, settings: Settings) -> Cell:
    """Return the cell with no pretraining. Its learning rate is chosen on all the seeds.

    High learning rates are erratic, so a choice by one lucky seed would weaken the baseline.
    """
    cell = Cell(about | {"arm": "random", "steps": 0}, settings | {"arm": "random"}, rate_choices(RATES_FROM_RANDOM))
    tries = [[finetuning(cell, choice, seed) for seed in SEEDS] for choice in cell.choices]
    run([job for jobs in tries for job in jobs])
    best = max(tries, key=lambda jobs: sum(map(validation_score, jobs)))
    cell.choices = [cell.choices[tries.index(best)]]
    return cell


def paper_recipes(folder: Path) -> list[Row]:
    data, labels = data_settings(folder, "AG News"), FEW_LABELS["AG News"]
    recipes = {name: {"recipe": f"recipes/cpu/{name}.yaml"} | data for name in CHECKPOINTS}
    jobs = {name: pretraining(settings) for name, settings in recipes.items()}
    run(list(jobs.values()))
    cells = []
    for name, steps in CHECKPOINTS.items():
        about = {"data": "AG News", "labels": labels, "recipe": name}
        settings = recipes[name] | {"finetune.max_train_samples": labels}
        cells.append(random_cell(about, settings))
        cells += [checkpoint_cell(about, settings, jobs[name], step) for step in steps]
    return fill(cells)
