"""The Trainer that the two pretraining scripts build on: masked batches, logged figures and the held-out loss."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from selfpretrain.config.schema import Pretrain
from selfpretrain.data.corpus.sequences import Corpus
from selfpretrain.models.masks import ordinary_tokens
from selfpretrain.models.small_corpus.sampled_vocabulary import Candidates
from selfpretrain.training.batches import Share
from selfpretrain.training.collapse import stop_if_collapsed, warn_of_collapse, warn_of_plateau
from selfpretrain.training.masking import MaskedBatches
from selfpretrain.training.runs.run import Run
from selfpretrain.training.trainer import Batch, Predicted, RunTrainer
from selfpretrain_runtime.encoding import IGNORE

HELD_OUT_BATCH = 64


class Counts(NamedTuple):
    masked: Any
    tokens: Any
    rows: Any


@dataclass
class Tally:
    """Sums over many passes. They stay on the device, so that a GPU waits only when they are logged."""

    sums: dict[str, Tensor] = field(default_factory=dict)
    weight: bool = True  # false during a pass that a process makes only to keep in step

    def add(self, name: str, value: Tensor) -> None:
        self.sums[name] = self.sums.get(name, 0) + value.detach().float() * self.weight

    def count(self, batch: Batch) -> None:
        self.add("masked", (batch["labels"] != IGNORE).sum())
        self.add("tokens", batch["attention_mask"].sum())
        self.add("rows", batch["attention_mask"][:, 0].sum())
        self.add("unchanged", (batch["input_ids"].gather(1, batch["positions"]) == batch["labels"]).sum())


class PretrainingTrainer(RunTrainer[Pretrain]):
    """A subclass writes `compute_loss`. Its outputs have `logits` and `labels`, one row a sequence, for `predict`."""

    def __init__(
        self,
        run: Run[Pretrain],
        model: Any,
        negatives: Candidates | None = None,
        gist: bool = False,
        overlap: bool = False,
        **trainer: Any,
    ) -> None:
        super().__init__(run, model, {"ddp_find_unused_parameters": False}, **trainer)
        if self.eval_dataset and self.train_dataset:
            self.clock.leave_time_to_score(self.eval_dataset.lengths.sum(), self.train_dataset.lengths)
        self.batches = MaskedBatches(
            self.data_collator, ordinary_tokens(self.processing_class), negatives, gist, overlap
        )
        self.since_log, self.tally = Tally(), Tally()  # `record` adds to the second
        self.divisors: dict[str, str] = {}
        self.latest: dict[str, float] = {}  # the totals of the last evaluation, or else of the last logged steps
        self.held_out: tuple[int, dict[str, float]] = (-1, {})

    def batch_builder(self) -> Callable[[Share], Any]:
        # One shape for the whole run, where that costs nothing or spares compiling again.
        static = self.run.settings.layout == "packed" or self.args.torch_compile
        width = int(self.train_dataset.lengths.max()) if static else 0
        return partial(self.batches, self.train_dataset, least_width=width)

    def count_targets(self, batch: Batch) -> list[int]:
        return [int((batch["labels"] != IGNORE).sum()), int(batch["attention_mask"].sum()), len(batch["labels"])]

    def counts(self, inputs: Batch, num_items_in_batch: Any) -> Counts:
        return Counts(*super().counts(inputs, num_items_in_batch))

    def record(self, name: str, total: Tensor, per: Literal["masked", "tokens", "rows"] | Tensor) -> None:
        """Log a figure: `total` over `per`, each summed over all passes and processes since the last log."""
        self.tally.add(name, total)
        self.divisors[name] = per if isinstance(per, str) else f"{name}/per"
        if not isinstance(per, str):
            self.tally.add(self.divisors[name], per)

    def figures(self, totals: dict[str, float]) -> dict[str, float]:
        return {name: totals[name] / max(1, totals[per]) for name, per in self.divisors.items() if name in totals}

    def totals(self, tally: Tally) -> dict[str, float]:
        values = self.accelerator.reduce(torch.stack(list(tally.sums.values())), "sum")
        totals = dict(zip(tally.sums, values.tolist(), strict=True))
        return totals | {"masked": max(1, totals["masked"])}

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Tensor:
        self.tally = self.since_log
        self.tally.count(inputs)
        loss = super().training_step(model, inputs, num_items_in_batch)
        self.tally = Tally()  # or a callback's own call to compute_loss would be logged
        return loss

    @property
    def is_warm(self) -> bool:
        return self.state.global_step > self.args.get_warmup_steps(self.state.max_steps)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if is_training_log := "loss" in logs and bool(self.since_log.sums):
            totals, self.since_log = self.totals(self.since_log), Tally()
            self.latest = self.latest if self.eval_dataset else totals
            logs |= self.figures(totals)
        super().log(logs, start_time)
        if is_training_log and self.run.settings.stop_on_collapse and self.is_warm:
            stop_if_collapsed(logs, self.train_dataset, self.state.global_step, self.state.max_steps)

    def held_out_shares(self, corpus: Corpus) -> Iterator[Share]:
        """The same masks every time, whatever the number of processes."""
        order = np.argsort(corpus.lengths, kind="stable")
        size = min(self.most_rows, self.args.per_device_train_batch_size)
        for number, batch in enumerate(np.array_split(order, math.ceil(len(order) / HELD_OUT_BATCH))):
            yield from (Share(batch, slice(start, start + size), (0, number)) for start in range(0, len(batch), size))

    @torch.no_grad()
    def measure(self, dataset: Corpus, with_predictions: bool) -> Predicted:
        """Without predictions only sums are kept, so memory stays flat."""
        shares, tally = list(self.held_out_shares(dataset)), Tally()
        rows: list[tuple[Any, ...]] = []
        counts = np.sum([self.count_targets(self.batches(dataset, share)) for share in shares], 0).clip(min=1).tolist()
        for share, tally.weight in self.own_turns(shares):
            batch, self.tally = self.on_device(self.batches(dataset, share)), tally
            tally.count(batch)
            loss, outputs = self.compute_loss(self.scoring_model(), batch, True, counts)
            tally.add("loss", loss)
            if with_predictions and tally.weight:
                rows += zip(
                    share.rows, outputs.logits.float().cpu().numpy(), outputs.labels.long().cpu().numpy(), strict=True
                )
            self.tally = Tally()
        totals = self.totals(tally)
        metrics = {"loss": totals["loss"]} | self.figures(totals)
        if dataset is self.eval_dataset:
            self.latest, self.held_out = totals, (self.state.global_step, metrics)
            if self.is_warm:
                warn_of_collapse(self.run, metrics, self.train_dataset, self.state.global_step)
        rows = self.in_input_order(rows)
        return Predicted([logits for logits, _ in rows], [labels for _, labels in rows], metrics)

    def finish(self, save: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
        """Score the final weights, hand them to `save`, and mark the run finished. Returns its result."""
        if self.eval_dataset and self.held_out[0] != self.state.global_step:
            self.evaluate()
        latest = self.latest or (self.totals(self.since_log) if self.since_log.sums else {})
        if latest and self.run.trains:
            unchanged = latest["unchanged"] / latest["masked"]
            warn_of_plateau(self.run, self.figures(latest), self.train_dataset, unchanged, self.is_warm)
        facts = {"objective": self.run.settings.objective, "corpus_tokens": self.train_dataset.facts["tokens"]}
        return self.conclude(save, {"validation": self.held_out[1]}, facts)
