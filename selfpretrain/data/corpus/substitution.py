"""Replace a task's corpus with outside text, for the paper's arms `wikisub` and `bookwiki`."""

import logging

import numpy as np

from selfpretrain.config.schema import Data
from selfpretrain.data.corpus.outside import store_outside
from selfpretrain.data.sources import TEST_SPLITS
from selfpretrain.data.splits import Split
from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError

log = logging.getLogger(__name__)


def sample_of(splits: list[Split], size: int, seed: int) -> list[Split]:
    """Return a random sample of the rows, which ends with the row that brings it to `size` bytes."""
    sizes = np.concatenate([split.sizes() for split in splits])
    if sizes.sum() < size:
        log.warning("warning: outside_file holds %s bytes of text, and the task %s.", f"{sizes.sum():,}", f"{size:,}")
    order = np.random.default_rng([seed, 4]).permutation(len(sizes))  # 4 names a random stream of its own
    chosen = np.zeros(len(sizes), bool)
    chosen[order[: np.searchsorted(sizes[order].cumsum(), size) + 1]] = True
    parts = np.split(chosen, np.cumsum(list(map(len, splits)))[:-1])
    return [split.where(part) for split, part in zip(splits, parts, strict=True) if part.any()]


def use_outside_text(task: TaskData, options: Data) -> None:
    """Set the task's corpus to the text of `outside_file`: all of it, or as much as the task's own text."""
    if not (options.outside_file and options.outside_size):
        raise InputError("outside_file and outside_size go together. --arm wikisub and --arm bookwiki set both.")
    size = sum(int(split.sizes().sum()) for split in task.corpus) if options.outside_size == "task" else None
    if size == 0:
        raise InputError("outside_size: task needs training text to match. Give --task or --train_file.")
    scored = [split.marks for name in ("validation", *TEST_SPLITS) for split in task.of_role(name)]
    held_out = {text for marks in scored for half in ("first", "last") for text in marks[half].tolist()}
    stored = [store_outside(name, size, options.split_seed, held_out) for name in options.outside_file]
    for report in (report for part in stored for report in part.reading.reports):
        report.log()
        task.reports.append(report)
    whole = [Split.whole(part) for part in stored]
    task.corpus = sample_of(whole, size, options.split_seed) if size else whole
