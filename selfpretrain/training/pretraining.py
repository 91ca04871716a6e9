"""The Trainer that the two pretraining scripts build on: masked batches, logged metrics and the validation loss."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR
from transformers.integrations.deepspeed import set_hf_deepspeed_config

from selfpretrain.config.script_code import RELEASED
from selfpretrain.data.corpus.sequences import Corpus
from selfpretrain.errors import InputError
from selfpretrain.models.checkpoint_origin import EXPORT
from selfpretrain.models.masks import ordinary_tokens
from selfpretrain.models.small_corpus.cloze_questions import ClozeQuestions
from selfpretrain.models.small_corpus.sampled_vocabulary import Candidates
from selfpretrain.training.batches import MicroBatch
from selfpretrain.training.collapse import stop_if_collapsed, warn_of_collapse, warn_of_plateau
from selfpretrain.training.evaluation import LogitsAndLabels, SplitPrediction
from selfpretrain.training.learning_rates import one_after_another
from selfpretrain.training.masking import MaskedBatchBuilder
from selfpretrain.training.trainer import Batch, RunTrainer, Weights
from selfpretrain_runtime.encoding import IGNORE

EVAL_BATCH = 64  # rows that share a seed in evaluation. It is fixed, so that the masks do not depend on the device.


class Counts(NamedTuple):
    """What a pretraining loss may be averaged over."""

    masked: Any  # the tokens to predict
    tokens: Any  # all tokens but the padding
    rows: Any


@dataclass
class RunningSums:
    """Sums over many passes. They stay on the device, so that a GPU waits only when they are logged."""

    sums: dict[str, Tensor] = field(default_factory=dict)
    is_counting: bool = True  # False during a pass that a process makes only to keep in step with the others

    def add(self, name: str, value: Tensor) -> None:
        self.sums[name] = self.sums.get(name, 0) + value.detach().float() * self.is_counting

    def add_counts(self, batch: Batch) -> None:
        self.add("masked", (batch["labels"] != IGNORE).sum())
        self.add("tokens", batch["attention_mask"].sum())
        self.add("rows", batch["attention_mask"][:, 0].sum())
        self.add("unchanged", (batch["input_ids"].gather(1, batch["positions"]) == batch["labels"]).sum())


class PretrainingTrainer(RunTrainer):
    """A subclass writes `compute_loss`. For `predict`, its outputs have `logits` and `labels`, one row a sequence.

    `export` writes the final model into a folder, given its weights.
    `sampler` and the `use_` switches add to each batch what the small models' losses need.
    """

    def __init__(
        self,
        *,
        export: Callable[[Path, Weights], None],
        sampler: Candidates | None = None,
        use_gist: bool = False,
        use_overlap: bool = False,
        use_cloze: bool = False,
        **trainer_arguments: Any,
    ) -> None:
        tokenizer = trainer_arguments["processing_class"]
        self.corpus = Corpus.from_dataset(trainer_arguments["train_dataset"], tokenizer)
        super().__init__(lengths=self.corpus.lengths, **trainer_arguments)
        if self.eval_dataset:
            self.clock.reserve_scoring(Corpus.from_dataset(self.eval_dataset, tokenizer).lengths.sum(), self.lengths)
        is_ordinary = ordinary_tokens(tokenizer)
        if not sampler:  # the auxiliary losses are computed along with the sampled softmax
            use_gist = use_overlap = use_cloze = False
        cloze = None
        if use_cloze:
            cloze = ClozeQuestions(tokenizer, self.corpus.token_counts, self.run.settings.max_seq_length)
        self.export = export
        self.build_batch = MaskedBatchBuilder(self.data_collator, is_ordinary, sampler, use_gist, use_overlap, cloze)

        self.since_log = RunningSums()
        self.recording = RunningSums()  # where `record` adds. Outside a step or an evaluation, it is thrown away.
        self.divisors: dict[str, str] = {}  # for each recorded metric, the name of the sum that it is divided by
        self.latest_totals: dict[str, float] = {}  # of the last evaluation, or else of the last logged steps
        self.last_validation: tuple[int, SplitPrediction] | None = None  # with its step

    def vocabulary_share(self) -> float:
        settings = self.run.recipe.pretrain
        return settings.mask_rate if settings.fast_loss else 1

    def batch_builder(self) -> Callable[[MicroBatch], Batch]:
        settings, min_width = self.run.recipe.pretrain, 0
        if settings.pad_to_max_length:
            min_width = settings.max_seq_length
        elif settings.layout == "packed" or self.args.torch_compile:
            min_width = int(self.lengths.max())  # one shape for the whole run costs nothing, or spares compiling again
        return partial(self.build_batch, self.corpus, min_width=min_width)

    def count_targets(self, batch: Batch) -> list[int]:
        return [int((batch["labels"] != IGNORE).sum()), int(batch["attention_mask"].sum()), len(batch["labels"])]

    def counts(self, inputs: Batch, num_items_in_batch: Any) -> Counts:
        return Counts(*super().counts(inputs, num_items_in_batch))

    def new_scheduler(self, total_steps: int, optimizer: Any) -> Any:
        """Give each extension of a run a whole schedule of its own, with a warmup, after those of the earlier parts."""
        starts = [0, *(self.run.recipe.pretrain.extended_at or [])]
        lengths = np.diff([*starts, total_steps]).tolist()
        if len(starts) == 1:
            return super().new_scheduler(total_steps, optimizer)
        if min(lengths) < 1:
            raise InputError("extended_at: list rising steps that are all below max_steps.")
        parts = []
        for length in lengths:
            self.lr_scheduler = None
            parts.append(super().new_scheduler(length, optimizer))
        if not isinstance(parts[0], LambdaLR):
            raise InputError("Extending a run needs an lr_scheduler_type that goes by the step.")
        return one_after_another(parts, starts)

    def record(self, name: str, total: Tensor, per: Literal["masked", "tokens", "rows"] | Tensor) -> None:
        """Add a metric to the log and to evaluation: `total` over `per`, each summed over passes and processes."""
        self.recording.add(name, total)
        if isinstance(per, str):
            self.divisors[name] = per
        else:
            self.divisors[name] = f"{name}/per"
            self.recording.add(f"{name}/per", per)

    def reduce(self, running: RunningSums) -> dict[str, float]:
        """Return the sums over all processes."""
        values = self.accelerator.reduce(torch.stack(list(running.sums.values())), "sum")
        totals = dict(zip(running.sums, values.tolist(), strict=True))
        return totals | {"masked": max(1, totals["masked"])}

    def recorded_metrics(self, totals: dict[str, float]) -> dict[str, float]:
        return {name: totals[name] / max(1, totals[per]) for name, per in self.divisors.items() if name in totals}

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Tensor:
        self.recording = self.since_log
        self.recording.add_counts(inputs)
        loss = super().training_step(model, inputs, num_items_in_batch)
        self.recording = RunningSums()  # or a callback's own call to compute_loss would be logged
        return loss

    @property
    def is_past_warmup(self) -> bool:
        return self.state.global_step > self.args.get_warmup_steps(self.state.max_steps)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        is_training_log = "loss" in logs and bool(self.since_log.sums)
        if is_training_log:
            totals, self.since_log = self.reduce(self.since_log), RunningSums()
            if not self.eval_dataset:
                self.latest_totals = totals
            logs |= self.recorded_metrics(totals)
        super().log(logs, start_time)
        if is_training_log and self.run.recipe.pretrain.stop_on_collapse and self.is_past_warmup:
            stop_if_collapsed(logs, self.corpus, self.state.global_step, self.state.max_steps)

    def eval_batches(self, corpus: Corpus) -> Iterator[MicroBatch]:
        """Yield batches of like length, with the same masks every time and on any number of processes."""
        by_length = np.argsort(corpus.lengths, kind="stable")
        size = min(self.most_rows, self.args.per_device_train_batch_size)
        for number, rows in enumerate(np.array_split(by_length, math.ceil(len(by_length) / EVAL_BATCH))):
            for start in range(0, len(rows), size):
                yield MicroBatch(rows, slice(start, start + size), seed=(0, number))

    @torch.no_grad()
    def evaluation_pass(self, corpus: Corpus, keep_outputs: bool) -> tuple[dict[str, float], LogitsAndLabels]:
        """Return the recorded totals and, if asked, each row's logits and labels. Otherwise memory stays flat."""
        micro_batches, running = list(self.eval_batches(corpus)), RunningSums()
        each_count = [self.count_targets(self.build_batch(corpus, micro_batch)) for micro_batch in micro_batches]
        counts = np.sum(each_count, 0).clip(min=1).tolist()  # the whole corpus counts as one global batch
        rows: list[tuple[Any, ...]] = []
        for micro_batch, is_counted in self.batches_of_this_process(micro_batches):
            batch = self.on_device(self.build_batch(corpus, micro_batch))
            running.is_counting, self.recording = is_counted, running
            running.add_counts(batch)
            loss, outputs = self.compute_loss(self.eval_model(), batch, True, counts)
            running.add("loss", loss)
            if keep_outputs and is_counted:
                logits, labels = outputs.logits.float().cpu().numpy(), outputs.labels.long().cpu().numpy()
                rows += zip(micro_batch.rows, logits, labels, strict=True)
            self.recording = RunningSums()
        totals, rows = self.reduce(running), self.gather_in_input_order(rows)
        return totals, ([logits for logits, _ in rows], [labels for _, labels in rows])

    def predict_split(self, dataset: Any) -> SplitPrediction:
        corpus = Corpus.from_dataset(dataset, self.processing_class)
        totals, _ = self.evaluation_pass(corpus, keep_outputs=False)
        metrics = {"loss": totals["loss"]} | self.recorded_metrics(totals)
        prediction = SplitPrediction(metrics, lambda: self.evaluation_pass(corpus, keep_outputs=True)[1], True)
        if dataset is self.eval_dataset:
            self.latest_totals, self.last_validation = totals, (self.state.global_step, prediction)
            if self.is_past_warmup:
                warn_of_collapse(self.run, metrics, self.corpus, self.state.global_step)
        return prediction

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save a checkpoint. An edited script may change the weights as it exports them, so its export is added."""
        super().save_model(output_dir, _internal_call)
        if self.run.code in RELEASED or not output_dir:
            return
        weights = self.gather_weights()
        if self.is_world_process_zero():
            assert weights
            self.export(Path(output_dir, EXPORT), copy.deepcopy(weights))  # training goes on with the originals
            self.processing_class.save_pretrained(Path(output_dir, EXPORT))
        if self.is_deepspeed_enabled:  # gathering the weights switched its config off
            set_hf_deepspeed_config(self.args.hf_deepspeed_config)

    def finish(self) -> dict[str, Any]:
        """Score the final weights, export them, and mark the run finished. Return its result."""
        is_scored = self.last_validation and self.last_validation[0] == self.state.global_step
        if self.eval_dataset and not is_scored:
            self.evaluate()
        totals = self.latest_totals or (self.reduce(self.since_log) if self.since_log.sums else {})
        if totals and self.run.trains:
            unchanged_share = totals["unchanged"] / totals["masked"]
            warn_of_plateau(self.run, self.recorded_metrics(totals), self.corpus, unchanged_share, self.is_past_warmup)
        metrics = self.metrics_of(self.last_validation[1]) if self.last_validation else {}
        details = {"objective": self.run.recipe.pretrain.objective, "corpus_tokens": self.corpus.facts["tokens"]}
        return self.save_run(partial(self.export, self.run.folder), {"validation": metrics}, details)
