"""Measure what pretraining time buys with the paper's settings and with ours, and what each part of ours adds."""

import tempfile
from pathlib import Path

from replication import few_label_problems, from_random, pretrained
from sets import PRETRAINING_STEPS, Problem, problem
from trials import (
    SEEDS,
    Cell,
    Row,
    best_choices,
    fill,
    finetuning,
    rate_choices,
    result_of,
    run,
    validation_score,
)

from selfpretrain.studies.definition import Settings
from selfpretrain.studies.jobs import recipe_of

OUR_STEPS = (150, 600, PRETRAINING_STEPS)
PAPER_SECONDS = (240, 1230)  # with a margin, so that the longer run gets its 20 minutes
PAPER_RATES, TIMING_STEPS = (5e-4, 1.5e-3, 5e-3, 1.5e-2), 20
SAME_SIZE = """num_hidden_layers hidden_size num_attention_heads intermediate_size embedding_size vocabulary vocab_size
    min_piece_count lowercase""".split()
WITHOUT: dict[str, Settings] = {
    "nothing": {},
    "counts": {"pretrain.count_embeddings": 0},
    "gist": {"pretrain.gist_weight": 0},
    "wiring": {"encoder.wired_heads": False},
    "sampling": {"pretrain.sampled_vocabulary": 0},
    "MLM": {"pretrain.objective": "electra", "pretrain.mask_rate": 0.3},
}


def paper_cell(dataset: Problem, steps: int, rate: float) -> Cell:
    """Return a cell that pretrains with the settings of `electra-small`, at the size of `tiny`.

    Validation chooses how it is finetuned: as `tiny` is, with or without layer decay, or with AdamW.
    """
    tiny = recipe_of(dataset.settings)
    settings = {key: value for key, value in dataset.settings.items() if key.startswith("data.")}
    settings |= {"model": "electra-small"} | {f"encoder.{key}": getattr(tiny.encoder, key) for key in SAME_SIZE}
    settings["pretrain.generator_hidden_size"] = settings["encoder.hidden_size"] // 4
    settings |= {"pretrain.max_steps": steps, "pretrain.warmup_steps": max(10, steps // 100)}
    cell = pretrained(dataset, "paper", settings | {"pretrain.learning_rate": rate, "pretrain.eval_strategy": "no"})
    cell.about["pretraining_rate"] = rate
    cell.settings = dataset.settings
    plain = {"finetune.layer_decay": 1, "finetune.embedding_noise": 0, "finetune.dropout": 0.1}
    cell.choices = rate_choices(dataset.rates[1:]) + rate_choices([1e-3, 3e-3], {"finetune.layer_decay": 1})
    cell.choices += rate_choices([1e-3], plain | {"finetune.optim": "adamw_torch_fused"})
    return cell


def pretrain_uncached(cells: list[Cell]) -> None:
    """Pretrain with an empty cache, so that the time includes reading, the vocabulary and the word counts."""
    with tempfile.TemporaryDirectory() as cache:
        run([cell.start for cell in cells if cell.start], {"SELFPRETRAIN_CACHE": cache})


def seconds_a_step(problems: list[Problem], steps: int) -> float:
    """Time a pretraining step with the paper's settings."""
    cells = [paper_cell(dataset, steps, PAPER_RATES[0]) for dataset in problems]
    pretrain_uncached(cells)
    history = [entry for cell in cells if cell.start for entry in result_of(cell.start)["history"]]
    return min(entry["train_runtime"] for entry in history if "train_runtime" in entry) / steps


def best_rates(problems: list[Problem], steps: int) -> list[float]:
    """Return each problem's pretraining learning rate with the best validation score after finetuning."""
    cells: list[Cell] = []
    for rate in PAPER_RATES:
        cells += [paper_cell(dataset, steps, rate) for dataset in problems]
        pretrain_uncached(cells)
    scores = {
        (cell.about["data"], cell.about["pretraining_rate"]): validation_score(finetuning(cell, choice, SEEDS[0]))
        for cell, choice in zip(cells, best_choices(cells), strict=True)
    }
    return [max(PAPER_RATES, key=lambda rate: scores[dataset.name, rate]) for dataset in problems]


def compute(folder: Path) -> list[Row]:
    """Score both settings at several lengths of pretraining.

    The paper's settings try four learning rates on the shorter run, and the longer run uses the best.
    """
    problems = few_label_problems(folder)[:2]
    cells = list(map(from_random, problems))
    for steps in OUR_STEPS:
        cells += [pretrained(dataset, "ours", dataset.settings | {"pretrain.max_steps": steps}) for dataset in problems]
        pretrain_uncached(cells)
    short = round(PAPER_SECONDS[0] / seconds_a_step(problems, TIMING_STEPS))
    rates = best_rates(problems, short)
    for steps in (short, round(PAPER_SECONDS[1] / seconds_a_step(problems, short))):
        cells += [paper_cell(dataset, steps, rate) for dataset, rate in zip(problems, rates, strict=True)]
    for cell in cells:
        if cell.about["arm"] == "paper":  # their best learning rate tends to be the highest, so try a higher one
            cell.choices += rate_choices([6e-3], {"finetune.layer_decay": 1})
    pretrain_uncached(cells)
    return fill(cells)


def ablation(folder: Path) -> list[Row]:
    """Leave out one part of our pretraining at a time. A row's `arm` names that part."""
    problems, cells = few_label_problems(folder)[:2], []
    for part, off in WITHOUT.items():
        cells += [
            pretrained(dataset, part, dataset.settings | {"pretrain.max_steps": OUR_STEPS[1]} | off)
            for dataset in problems
        ]
        pretrain_uncached(cells)
    return fill(cells)


def gist(folder: Path) -> list[Row]:
    """Pretrain at full length with the gist loss and without, since `ablation`'s short runs show no gain from it."""
    arms = {"With": {}, "Without": WITHOUT["gist"]}
    problems = few_label_problems(folder) + [problem(folder, name, 2000) for name in ("SST-2", "GoEmotions", "Quora")]
    return fill([pretrained(dataset, arm, dataset.settings | off) for arm, off in arms.items() for dataset in problems])
