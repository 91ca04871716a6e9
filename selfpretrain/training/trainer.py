"""The Trainer that every script builds on: exact losses in any layout, repeatable batches, and a guard against NaN."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple

import numpy as np
import torch
from accelerate.utils import gather_object, send_to_device
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.optim.lr_scheduler import LambdaLR
from transformers import PrinterCallback, ProgressCallback, Trainer
from transformers.integrations.deepspeed import unset_hf_deepspeed_config
from transformers.trainer_utils import EvalPrediction, PredictionOutput
from transformers.training_args import TrainingArguments

from selfpretrain.config.scripts import stage_of
from selfpretrain.models import devices
from selfpretrain.storage import follow_umask
from selfpretrain.training.batches import BatchLoader, EpochPlan, Plan, Share
from selfpretrain.training.callbacks import CheckpointCallback, CollatorGuard, Progress
from selfpretrain.training.clock import Clock
from selfpretrain.training.muon import MuonWithAdamW
from selfpretrain.training.rates import hold_encoder_back, set_head_apart
from selfpretrain.training.runs.arguments import split_batch, tracked_settings, training_arguments
from selfpretrain.training.runs.hardware import rows_per_pass
from selfpretrain.training.runs.results import write_result
from selfpretrain.training.runs.run import Run, Settings
from selfpretrain.training.safe_loading import reading_data_only
from selfpretrain_runtime.encoding import IGNORE

Batch = dict[str, Any]


class Predicted(NamedTuple):
    logits: list[np.ndarray]  # one array a row, in input order
    labels: list[np.ndarray]
    metrics: dict[str, float]


def stacked(rows: list[np.ndarray]) -> np.ndarray | None:
    """Rows of unequal length are filled up with -100, as Trainer does."""
    if not rows or rows[0].ndim == 0:
        return np.array(rows) if rows else None
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=IGNORE).numpy()


def weights_in(folder: Path) -> list[Path]:
    return [file for place in ("", "generator/", "tasks/*/") for file in folder.glob(f"{place}model*.safetensors")]


class RunTrainer(Trainer, Generic[Settings]):
    """Subclasses sum their losses and divide by `self.counts(...)`, which are taken over the whole global batch."""

    args: TrainingArguments
    model: Any
    train_dataset: Any
    eval_dataset: Any
    control: Any
    optimizer: Any
    lr_scheduler: Any

    def __init__(self, run: Run[Settings], model: Any, derived: dict[str, Any], **trainer: Any) -> None:
        self.run = run
        if new := getattr(model, "unexpectedly_new", None):
            run.warn(
                f"{run.start} has no weights that fit these, so they start at random: {', '.join(new)}.", "new_head"
            )
        data = trainer["train_dataset"] or trainer["eval_dataset"]
        lengths = data.lengths if data else np.array([run.settings.max_seq_length])
        pretrain = run.recipe.pretrain
        predicted = 0 if run.settings is not pretrain else pretrain.mask_rate if pretrain.fast_loss else 1
        self.most_rows = rows_per_pass(model.config, lengths, run.args.device, predicted)
        rows, passes = split_batch(run.settings, run.args.world_size, self.most_rows)
        derived |= {"per_device_train_batch_size": rows, "gradient_accumulation_steps": passes}
        if not trainer["eval_dataset"]:
            derived |= {"eval_strategy": "no", "eval_on_start": False}
        args = training_arguments(run.settings, run.folder, **derived)
        args.tracked = tracked_settings(run.recipe, stage_of(run.script))
        super().__init__(model=model, args=args, **trainer)
        run.args = self.args
        self.loss_is_scaled_for_ga = True
        self.keeper = CheckpointCallback(run, self.accelerator)
        self.add_callback(self.keeper)
        self.clock = Clock(run)
        self.add_callback(self.clock)
        if args.dataloader_num_workers:
            self.add_callback(CollatorGuard(self.data_collator))
        self.remove_callback(ProgressCallback)
        if not run.settings.asked.disable_tqdm:
            self.add_callback(Progress)
        if not run.settings.asked.disable_tqdm or not logging.getLogger(__name__).isEnabledFor(logging.INFO):
            self.remove_callback(PrinterCallback)
        self.open_loaders = ExitStack()
        self.tokens = 0  # in the global batches of this process's lifetime
        self.last_log = (time.perf_counter(), 0)

    @property
    def order_seed(self) -> int:
        return self.args.seed if self.args.data_seed is None else self.args.data_seed

    def train(self, *args: Any, **options: Any) -> Any:
        safely = reading_data_only(self.run.checkpoint, self.is_deepspeed_enabled)
        with self.keeper.request.listening(), self.open_loaders, safely:
            return super().train(*args, **options)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        super().save_model(output_dir, _internal_call)
        if self.args.should_save:
            follow_umask(weights_in(Path(output_dir or self.run.folder)))

    def batch_builder(self) -> Callable[[Share], Any]:
        raise NotImplementedError

    def count_targets(self, batch: Batch) -> list[Any]:
        """What each term of the loss is averaged over: numbers, or tensors of one."""
        raise NotImplementedError

    def counts(self, inputs: Batch, num_items_in_batch: Any) -> Any:
        """The counts over the global batch, which Trainer passes on. Given None, those over `inputs` alone."""
        if num_items_in_batch is None:
            return [max(1, count) for count in self.count_targets(inputs)]
        return num_items_in_batch if np.shape(num_items_in_batch) else [num_items_in_batch]

    def batch_plan(self) -> Plan:
        order = self.args.train_sampling_strategy
        return EpochPlan(self.train_dataset.lengths, self.run.settings.batch_size, order, self.order_seed)

    def get_train_dataloader(self) -> BatchLoader:
        self.last_log = (time.perf_counter(), self.tokens)
        loader = BatchLoader(self.batch_plan(), self.batch_builder(), self.args, self.order_seed)
        return self.open_loaders.enter_context(closing(loader))

    def get_resumed_dataloader(self, _: Any, done: int) -> BatchLoader:
        loader = self.get_train_dataloader()
        loader.shares.skipped = done
        return loader

    def num_examples(self, _: Any) -> int:
        return len(self.train_dataset)

    def floating_point_ops(self, inputs: Any) -> int:
        return 0  # Trainer's estimate walks every module at every step

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: torch.device
    ) -> tuple[list[Any], Any]:
        if self.state.global_step >= self.state.max_steps:  # resumed from the very last checkpoint
            self.control.should_training_stop = True
            return [], None
        batches = [next(epoch_iterator) for _ in range(num_batches)]
        counts = [[*self.count_targets(batch), int(batch["attention_mask"].sum())] for batch in batches]
        totals = torch.tensor(counts).sum(0)
        # Trainer's own copy would wait for the GPU to finish the last step. On MPS, not waiting can read freed memory.
        send = partial(send_to_device, device=device, non_blocking=device.type == "cuda")
        if self.args.world_size > 1:
            totals = self.accelerator.reduce(send(totals), "sum")
        self.tokens += totals[-1]  # type: ignore[assignment]
        # Gradients are averaged over processes, so each divides by its share of the global count.
        return send(batches), send(totals[:-1].clamp(min=1) / self.args.world_size)

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Tensor:
        loss = super().training_step(model, inputs, num_items_in_batch)
        self.keeper.watch(loss, self.state.global_step + 1)
        return loss

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        logs.pop("total_flos", None)
        if "loss" in logs:
            (then, seen), self.last_log = self.last_log, (time.perf_counter(), int(self.tokens))
            logs["tokens_per_second"] = (self.last_log[1] - seen) / (self.last_log[0] - then)
        super().log(logs, start_time)

    def measure(self, dataset: Any, with_predictions: bool) -> Predicted:
        raise NotImplementedError

    def scored_output(self, dataset: Any, with_predictions: bool, prefix: str) -> PredictionOutput:
        found = self.measure(dataset, with_predictions or bool(self.compute_metrics))
        logits, labels, metrics = stacked(found.logits), stacked(found.labels), found.metrics
        if self.compute_metrics and labels is not None:
            metrics = metrics | self.compute_metrics(EvalPrediction(logits, labels))
        return PredictionOutput(logits, labels, {f"{prefix}_{name}": value for name, value in metrics.items()})

    def evaluate(self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval") -> Any:
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        if dataset is None:
            raise ValueError("Trainer: evaluation requires an eval_dataset.")
        if isinstance(dataset, dict):
            each = [self.evaluate(part, None, f"{metric_key_prefix}_{name}") for name, part in dataset.items()]
            return {name: value for metrics in each for name, value in metrics.items()}
        metrics = self.scored_output(dataset, False, metric_key_prefix).metrics
        self.log(dict(metrics))
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def predict(self, test_dataset: Any, ignore_keys: Any = None, metric_key_prefix: str = "test") -> PredictionOutput:
        output = self.scored_output(test_dataset, True, metric_key_prefix)
        self.control = self.callback_handler.on_predict(self.args, self.state, self.control, output.metrics)
        return output

    def own_turns(self, batches: list[Any]) -> Iterator[tuple[Any, bool]]:
        """This process's batches, and whether each counts. ZeRO-3 needs every process to make as many passes."""
        for start in range(0, len(batches), self.args.world_size):
            turn = start + self.args.process_index
            yield batches[min(turn, len(batches) - 1)], turn < len(batches)
            self.control = self.callback_handler.on_prediction_step(self.args, self.state, self.control)

    def in_input_order(self, rows: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        """Gather every process's rows, each of which starts with its number."""
        return [row[1:] for row in sorted(gather_object(rows), key=lambda row: row[0])]

    def on_device(self, batch: Batch) -> Batch:
        return send_to_device(batch, self.args.device)

    def scoring_model(self) -> Any:
        model = self.model_wrapped if self.is_deepspeed_enabled else self.model
        model.eval()  # DeepSpeed's returns nothing
        return model

    @torch.no_grad()
    def infer(self, **batch: Any) -> Any:
        return self.scoring_model()(**self.on_device(batch))

    def get_decay_parameter_names(self, model: Any) -> list[str]:
        if self.run.settings.decay_all_parameters:
            return [name for name, _ in model.named_parameters()]
        return super().get_decay_parameter_names(model)

    def create_optimizer(self, model: Any = None) -> Any:
        if self.optimizer is None:
            settings = self.run.settings
            self.optimizer = self.muon() if settings.asked.optim == "muon" else super().create_optimizer(model)
            if settings.head_rate_factor or settings.head_warmup_steps:
                set_head_apart(self.optimizer, self.model, settings.head_rate_factor or 1)
        return self.optimizer

    def muon(self) -> MuonWithAdamW:
        args, decayed = self.args, set(self.get_decay_parameter_names(self.model))
        groups: dict[tuple[bool, bool], list[Tensor]] = {}
        for name, weight in self.model.named_parameters():
            in_block = weight.ndim == 2 and (".layer." in name or ".layers." in name)
            groups.setdefault((in_block, name in decayed), []).append(weight)
        return MuonWithAdamW(
            [
                {"params": weights, "muon": muon, "weight_decay": args.weight_decay * decay}
                for (muon, decay), weights in groups.items()
            ],
            torch.bfloat16 if args.bf16 and devices.defaults_of(args.device.type).bf16 else torch.float32,
            lr=args.learning_rate,
            betas=(args.adam_beta1, args.adam_beta2),
            eps=args.adam_epsilon,
        )

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        warmup = self.args.get_warmup_steps(num_training_steps)
        if (
            self.lr_scheduler is None
            and self.run.settings.decay_during_warmup
            and self.args.lr_scheduler_type == "linear"
        ):
            self.lr_scheduler = LambdaLR(
                optimizer or self.optimizer,
                lambda step: max(0, 1 - step / num_training_steps) * (min(1, step / warmup) if warmup else 1),
            )
        scheduler = super().create_scheduler(num_training_steps, optimizer)
        if steps := self.run.settings.head_warmup_steps:
            hold_encoder_back(scheduler, steps, num_training_steps)
        self.clock.stretch(scheduler, num_training_steps)
        return scheduler

    def whole_weights(self) -> dict[str, Any] | None:
        """Every process must call this; under ZeRO-3 only the main one gets the weights."""
        if not self.is_deepspeed_enabled or self.model_wrapped is self.model:
            weights = self.model.state_dict()
        elif weights := self.accelerator.get_state_dict(self.model_wrapped):
            # It copies each tensor apart, and a tied one would be saved twice.
            weights.update({tied: weights[source] for tied, source in self.model.all_tied_weights_keys.items()})
        unset_hf_deepspeed_config()  # or the models built for export would be sharded too
        return weights

    def conclude(
        self, save: Callable[[dict[str, Any]], None], metrics: dict[str, Any], facts: dict[str, Any]
    ) -> dict[str, Any]:
        """Have the main process save the weights and write result.json."""
        weights = self.whole_weights()
        if self.is_world_process_zero():
            assert weights
            save(weights)
            follow_umask(weights_in(self.run.folder))
            write_result(self, {"validation": {}, "test": {}} | metrics, facts | self.clock.facts())
            self.clock.record()
        self.accelerator.wait_for_everyone()
        return self.run.result
