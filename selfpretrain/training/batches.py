"""Decide which rows make up each update. That follows from the seed, never from the number of processes or workers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from accelerate.utils import recursively_apply
from torch.utils.data import DataLoader, Dataset, Sampler, get_worker_info
from transformers import TrainingArguments

from selfpretrain.training.runs.stopping import ignore_stop_signals

SORTING_POOL = 50  # the number of batches whose rows are sorted by length together, as in Trainer's group_by_length


class BatchOrder(Protocol):
    """The global batches of each epoch."""

    steps: int  # in an epoch

    def epoch(self, number: int) -> np.ndarray:
        """Return the row numbers of an epoch, as [steps, batch size]."""


class EpochOrder:
    """Every row comes once an epoch. The last batch is filled up with rows from the epoch's start.

    With `weights`, an epoch is as long, but each row comes as often as its weight says.
    """

    def __init__(
        self, lengths: np.ndarray, batch_size: int, strategy: str, seed: int, weights: np.ndarray | None = None
    ) -> None:
        self.lengths, self.batch_size, self.seed, self.weights = lengths, batch_size, seed, weights
        self.strategy = strategy  # Trainer's train_sampling_strategy
        self.steps = math.ceil(len(lengths) / batch_size)

    def epoch(self, number: int) -> np.ndarray:
        random = np.random.default_rng([self.seed, number])
        rows = np.arange(len(self.lengths)) if self.strategy == "sequential" else random.permutation(len(self.lengths))
        if self.weights is not None:  # systematic resampling, which adds the least noise
            ends = np.cumsum(self.weights[rows]) / self.weights.mean()
            drawn = np.searchsorted(ends, np.arange(len(rows)) + random.random()).clip(max=len(rows) - 1)
            rows = random.permutation(rows[drawn])
        rows = np.resize(rows, self.steps * self.batch_size)
        if self.strategy != "group_by_length":
            return rows.reshape(self.steps, -1)
        pools = np.arange(len(rows)) // (SORTING_POOL * self.batch_size)
        sorted_within_pools = rows[np.lexsort((self.lengths[rows], pools))]
        return random.permutation(sorted_within_pools.reshape(self.steps, -1))


@dataclass
class MicroBatch:
    """The part of one global batch that a process takes in one pass."""

    global_rows: np.ndarray  # the row numbers of the whole global batch
    part: slice  # of `global_rows`
    seed: tuple[int, ...]  # for masking, and the same for all the parts of a global batch
    step: int = 0  # the number of updates before this one. It is always 0 in evaluation.

    @property
    def rows(self) -> np.ndarray:
        return self.global_rows[self.part]


class MicroBatchSampler(Sampler[MicroBatch]):
    """Yields this process's passes of one epoch."""

    def __init__(self, order: BatchOrder, args: TrainingArguments, seed: int) -> None:
        self.order, self.seed = order, seed
        self.rows_per_pass, self.passes_per_step = args.per_device_train_batch_size, args.gradient_accumulation_steps
        self.first_pass = args.process_index * self.passes_per_step
        self.epoch = 0
        self.skipped = 0  # the passes of this epoch that a resumed run has made already

    def __len__(self) -> int:
        return self.order.steps * self.passes_per_step - self.skipped

    def __iter__(self) -> Iterator[MicroBatch]:
        batches = self.order.epoch(self.epoch)
        for number in range(self.skipped, self.order.steps * self.passes_per_step):
            step, pass_in_step = divmod(number, self.passes_per_step)
            start = (self.first_pass + pass_in_step) * self.rows_per_pass
            part, global_step = slice(start, start + self.rows_per_pass), self.epoch * self.order.steps + step
            yield MicroBatch(batches[step], part, (self.seed, self.epoch, step), global_step)


class BatchDataset(Dataset[Any]):
    """A dataset whose keys are micro-batches, and whose items are their collated inputs."""

    def __init__(self, build: Callable[[MicroBatch], Any]) -> None:
        self.build = build

    def __getitem__(self, micro_batch: MicroBatch) -> Any:
        batch = self.build(micro_batch)
        # A worker frees each tensor's memory as it sends it, which would ruin another tensor that is a view of it.
        return recursively_apply(torch.clone, batch) if get_worker_info() else batch


class BatchLoader(DataLoader[Any]):
    """The training DataLoader of one process."""

    def __init__(
        self, order: BatchOrder, build: Callable[[MicroBatch], Any], args: TrainingArguments, seed: int
    ) -> None:
        self.micro_batches = MicroBatchSampler(order, args, seed)
        self.current_iterator: Any = None
        super().__init__(
            BatchDataset(build),
            batch_size=None,
            sampler=self.micro_batches,
            num_workers=args.dataloader_num_workers,
            pin_memory=args.dataloader_pin_memory,
            persistent_workers=args.dataloader_persistent_workers,
            prefetch_factor=args.dataloader_prefetch_factor,
            multiprocessing_context=args.dataloader_multiprocessing_context,
            worker_init_fn=ignore_stop_signals,
            generator=torch.Generator(),  # or starting an epoch would draw from the random stream that dropout uses
        )

    def set_epoch(self, epoch: int) -> None:
        self.micro_batches.epoch = epoch

    def __iter__(self) -> Any:
        self.current_iterator = super().__iter__()
        return self.current_iterator

    def close(self) -> None:
        """Stop the workers. They ignore SIGTERM, so Python would otherwise wait for them for ever as it exits."""
        if hasattr(self.current_iterator, "_shutdown_workers"):
            self.current_iterator._shutdown_workers()
