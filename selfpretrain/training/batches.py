"""Which rows make up each update. That follows from the seed alone, never from the number of processes or workers."""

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

SORTING_POOL = 50  # batches that are sorted by length together


class Plan(Protocol):
    steps: int  # in an epoch

    def epoch(self, number: int) -> np.ndarray:
        """Row numbers, [steps, batch size]."""


class EpochPlan:
    """Every row once an epoch. The last batch is filled up with rows from the epoch's start, so all are equal."""

    def __init__(self, lengths: np.ndarray, batch_size: int, order: str, seed: int) -> None:
        self.lengths, self.batch_size, self.order, self.seed = lengths, batch_size, order, seed
        self.steps = math.ceil(len(lengths) / batch_size)

    def epoch(self, number: int) -> np.ndarray:
        random = np.random.default_rng([self.seed, number])
        rows = np.arange(len(self.lengths)) if self.order == "sequential" else random.permutation(len(self.lengths))
        rows = np.resize(rows, self.steps * self.batch_size)
        if self.order != "group_by_length":
            return rows.reshape(self.steps, -1)
        pools = np.arange(len(rows)) // (SORTING_POOL * self.batch_size)
        return random.permutation(rows[np.lexsort((self.lengths[rows], pools))].reshape(self.steps, -1))


@dataclass
class Share:
    """The part of one global batch that a process takes in one pass."""

    batch: np.ndarray
    part: slice
    seed: tuple[int, ...]
    step: int = 0  # the updates before this one. Held-out batches always have 0.

    @property
    def rows(self) -> np.ndarray:
        return self.batch[self.part]


class Shares(Sampler[Share]):
    def __init__(self, plan: Plan, args: TrainingArguments, seed: int) -> None:
        self.plan, self.seed = plan, seed
        self.rows, self.passes = args.per_device_train_batch_size, args.gradient_accumulation_steps
        self.first_pass = args.process_index * self.passes
        self.epoch = self.skipped = 0

    def __len__(self) -> int:
        return self.plan.steps * self.passes - self.skipped

    def __iter__(self) -> Iterator[Share]:
        batches = self.plan.epoch(self.epoch)
        for number in range(self.skipped, self.plan.steps * self.passes):
            step, turn = divmod(number, self.passes)
            start = (self.first_pass + turn) * self.rows
            seed, steps_done = (self.seed, self.epoch, step), self.epoch * self.plan.steps + step
            yield Share(batches[step], slice(start, start + self.rows), seed, steps_done)


class Built(Dataset[Any]):
    def __init__(self, build: Callable[[Share], Any]) -> None:
        self.build = build

    def __getitem__(self, share: Share) -> Any:
        """A worker frees each tensor's memory as it sends it, which would ruin another that is a view of the same."""
        batch = self.build(share)
        return recursively_apply(torch.clone, batch) if get_worker_info() else batch


class BatchLoader(DataLoader[Any]):
    def __init__(self, plan: Plan, build: Callable[[Share], Any], args: TrainingArguments, seed: int) -> None:
        self.shares = Shares(plan, args, seed)
        self.running: Any = None
        super().__init__(
            Built(build),
            batch_size=None,
            sampler=self.shares,
            num_workers=args.dataloader_num_workers,
            pin_memory=args.dataloader_pin_memory,
            persistent_workers=args.dataloader_persistent_workers,
            prefetch_factor=args.dataloader_prefetch_factor,
            multiprocessing_context=args.dataloader_multiprocessing_context,
            worker_init_fn=ignore_stop_signals,
            generator=torch.Generator(),  # or starting an epoch would draw from the stream that dropout uses
        )

    def set_epoch(self, epoch: int) -> None:
        self.shares.epoch = epoch

    def __iter__(self) -> Any:
        self.running = super().__iter__()
        return self.running

    def close(self) -> None:
        """Workers ignore SIGTERM, so Python would wait for ever, on its way out, for any that are left."""
        if hasattr(self.running, "_shutdown_workers"):
            self.running._shutdown_workers()
