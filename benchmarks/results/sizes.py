"""Measure the score against pretraining time for each size of model, on a large corpus and on a small one."""

from pathlib import Path

from replication import pretrained
from sets import FEW_LABELS, problem
from trials import SEEDS, Cell, Row, fill, rate_choices, result_of

from selfpretrain.studies.jobs import recipe_of

STEPS = {
    "WordNet": {"tiny": (1000, 5000), "mini": (200, 1000, 3700), "small": (200,)},
    "Banking77": {"tiny": (1500, 6000), "mini": (250, 700)},
}
EPOCHS = {"WordNet": 8, "Banking77": 24}  # of finetuning: 500 to 600 steps
VALIDATION_ROWS = 5000


def point(folder: Path, name: str, size: str, steps: int) -> Cell:
    """Return the cell of one model size and one length of pretraining."""
    dataset = problem(folder, name, FEW_LABELS[name])
    settings = dataset.settings | {"model": size, "pretrain.max_steps": steps}
    del settings["finetune.layer_decay_steps"]  # the larger sizes get few steps, for which layer decay is eased
    cell = pretrained(dataset, size, settings)
    cell.settings = settings | {"finetune.max_eval_samples": VALIDATION_ROWS, "finetune.eval_strategy": "no"}
    cell.settings["finetune.num_train_epochs"] = EPOCHS[name]
    cell.choices = rate_choices([recipe_of(settings).finetune.trainer_settings.learning_rate])
    return cell


def training_seconds(cell: Cell) -> int:
    assert cell.start
    [seconds] = [entry["train_runtime"] for entry in result_of(cell.start)["history"] if "train_runtime" in entry]
    return round(seconds)


def sizes(folder: Path) -> list[Row]:
    """Score each size. Only the training steps are timed, since preparation takes about as long for every size."""
    cells = []
    for name, by_size in STEPS.items():
        for size, lengths in by_size.items():
            cells += [point(folder, name, size, steps) for steps in lengths]
    rows = fill(cells, seeds=SEEDS[:1])
    return [row | {"pretraining_seconds": training_seconds(cell)} for row, cell in zip(rows, cells, strict=True)]
