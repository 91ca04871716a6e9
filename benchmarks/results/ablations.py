"""Measure what each part of our pretraining adds."""

import tempfile
from pathlib import Path

from replication import few_label_problems, pretrained
from sets import problem
from trials import (
    Cell,
    Row,
    fill,
    run,
)

from selfpretrain.studies.definition import Settings

SHORT_STEPS = 600
WITHOUT: dict[str, Settings] = {
    "nothing": {},
    "counts": {"pretrain.count_embeddings": 0},
    "gist": {"pretrain.gist_weight": 0},
    "wiring": {"encoder.wired_heads": False},
    "sampling": {"pretrain.sampled_vocabulary": 0},
    "MLM": {"pretrain.objective": "electra", "pretrain.mask_rate": 0.3},
}


def pretrain_uncached(cells: list[Cell]) -> None:
    """Pretrain with an empty cache, so that the time includes reading, the vocabulary and the word counts."""
    with tempfile.TemporaryDirectory() as cache:
        run([cell.start for cell in cells if cell.start], {"SELFPRETRAIN_CACHE": cache})


def ablation(folder: Path) -> list[Row]:
    """Leave out one part of our pretraining at a time. A row's `arm` names that part."""
    problems, cells = few_label_problems(folder)[:2], []
    for part, off in WITHOUT.items():
        cells += [
            pretrained(dataset, part, dataset.settings | {"pretrain.max_steps": SHORT_STEPS} | off)
            for dataset in problems
        ]
        pretrain_uncached(cells)
    return fill(cells)


def gist(folder: Path) -> list[Row]:
    """Pretrain at full length with the gist loss and without, since `ablation`'s short runs show no gain from it."""
    arms = {"With": {}, "Without": WITHOUT["gist"]}
    problems = few_label_problems(folder) + [problem(folder, name, 2000) for name in ("SST-2", "GoEmotions", "Quora")]
    return fill([pretrained(dataset, arm, dataset.settings | off) for arm, off in arms.items() for dataset in problems])
