"""The Trainer that every script builds on. It overrides only public methods of transformers' Trainer.

It adds what a fair comparison needs: the same update with any gradient accumulation and number of processes, batches
that follow from the seed alone, exact resuming, and a stop at the first NaN.
"""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object, send_to_device
from torch import Tensor
from transformers import PrinterCallback, ProgressCallback, Trainer
from transformers.integrations.deepspeed import unset_hf_deepspeed_config
from transformers.trainer_utils import PredictionOutput
from transformers.training_args import TrainingArguments

from selfpretrain.models.onednn import fastest_products
from selfpretrain.storage import follow_umask
from selfpretrain.training.batches import BatchLoader, BatchOrder, EpochOrder, MicroBatch
from selfpretrain.training.callbacks import CheckpointCallback, CollatorGuard, Progress
from selfpretrain.training.clock import Clock
from selfpretrain.training.evaluation import SplitPrediction
from selfpretrain.training.learning_rates import decaying_warmup_schedule, hold_encoder_back, split_off_head
from selfpretrain.training.muon import muon_for
from selfpretrain.training.runs.arguments import final_arguments
from selfpretrain.training.runs.hardware import rows_per_pass
from selfpretrain.training.runs.results import write_result
from selfpretrain.training.runs.run import Run
from selfpretrain.training.safe_loading import reading_data_only

Batch = dict[str, Any]
Weights = dict[str, Any]  # a state dict


def weight_files(folder: Path) -> list[Path]:
    return [file for place in ("", "generator/", "tasks/*/") for file in folder.glob(f"{place}model*.safetensors")]


class RunTrainer(Trainer):
    """A subclass sums its loss over a pass, and divides it by `self.counts(...)`, which cover the global batch.

    It takes Trainer's arguments, the script's `run` and `model_args`, and the `lengths` of its rows in tokens.
    `self.args` is a copy of `args` with any DeepSpeed config switched on, and by default with no more rows in a pass
    than `self.most_rows`, which suit the device's memory.
    """

    args: TrainingArguments
    model: Any
    train_dataset: Any
    eval_dataset: Any
    control: Any
    optimizer: Any
    lr_scheduler: Any

    def __init__(
        self,
        *,
        model: Any,
        args: TrainingArguments,
        run: Run,
        lengths: np.ndarray,
        model_args: Any = None,
        **trainer_arguments: Any,
    ) -> None:
        self.run, self.model_args, self.lengths = run, model_args, lengths
        if new_weights := getattr(model, "unexpectedly_new", None):
            message = f"{run.start} has no weights that fit these, so they start at random: {', '.join(new_weights)}."
            run.warn(message, "new_head")

        self.global_batch_size = args.per_device_train_batch_size * args.gradient_accumulation_steps * args.world_size
        padded_lengths = lengths
        if run.settings.pad_to_max_length:
            padded_lengths = np.array([run.settings.max_seq_length * self.sequences_per_row(run)])
        self.most_rows = rows_per_pass(model.config, padded_lengths, args.device, self.vocabulary_share())
        args = final_arguments(args, run, self.most_rows, can_evaluate=bool(trainer_arguments.get("eval_dataset")))
        super().__init__(model=model, args=args, **trainer_arguments)
        run.args = self.args
        self.loss_is_scaled_for_ga = True  # or Trainer would divide the loss by the accumulation steps again

        self.checkpoint_callback, self.clock = CheckpointCallback(run, self.accelerator), Clock(run)
        self.add_callback(self.checkpoint_callback)
        self.add_callback(self.clock)
        if args.dataloader_num_workers:
            self.add_callback(CollatorGuard(self.data_collator))
        self.remove_callback(ProgressCallback)
        shows_bar = not run.settings.trainer_settings.disable_tqdm
        if shows_bar:
            self.add_callback(Progress)
        if shows_bar or not logging.getLogger(__name__).isEnabledFor(logging.INFO):
            self.remove_callback(PrinterCallback)

        self.open_loaders = ExitStack()
        self.tokens_seen = 0  # in all the global batches since this process started
        self.last_log = (time.perf_counter(), 0)  # its time, and the tokens seen by then

    # What a subclass provides

    def batch_builder(self) -> Callable[[MicroBatch], Batch]:
        """Return the function that turns row numbers into model inputs. Loader workers must be able to pickle it."""
        raise NotImplementedError

    def count_targets(self, batch: Batch) -> list[Any]:
        """Return the counts that the loss terms of one pass are averaged over, such as its rows or masked tokens."""
        raise NotImplementedError

    def predict_split(self, dataset: Any) -> SplitPrediction:
        """Run the model over a dataset. Every process must call this."""
        raise NotImplementedError

    def vocabulary_share(self) -> float:
        """Return the share of the tokens that get logits over the whole vocabulary, for the estimate of memory."""
        return 0

    @staticmethod
    def sequences_per_row(run: Run) -> int:
        """Return the most sequences that one row gives the encoder, which for multiple choice is its choices."""
        if run.stage == "pretrain" or run.data.kind != "choice":
            return 1
        return max(len(example["choices"]) for split in run.data.splits.values() for example in split.examples())

    # Training

    def counts(self, inputs: Batch, num_items_in_batch: Any) -> Any:
        """Return `count_targets` summed over the global batch, which Trainer passes as `num_items_in_batch`.

        Outside training that is None, and the counts are those of `inputs` alone.
        """
        if num_items_in_batch is None:
            return [max(1, count) for count in self.count_targets(inputs)]
        return num_items_in_batch if np.shape(num_items_in_batch) else [num_items_in_batch]

    @property
    def order_seed(self) -> int:
        return self.args.seed if self.args.data_seed is None else self.args.data_seed

    def batch_order(self) -> BatchOrder:
        return EpochOrder(self.lengths, self.global_batch_size, self.args.train_sampling_strategy, self.order_seed)

    def train(self, *args: Any, **options: Any) -> Any:
        safe_loading = reading_data_only(self.run.last_checkpoint, self.is_deepspeed_enabled)
        with self.checkpoint_callback.stop_request.listening(), self.open_loaders, safe_loading:
            return super().train(*args, **options)

    def get_train_dataloader(self) -> BatchLoader:
        self.last_log = (time.perf_counter(), self.tokens_seen)
        loader = BatchLoader(self.batch_order(), self.batch_builder(), self.args, self.order_seed)
        return self.open_loaders.enter_context(closing(loader))

    def get_resumed_dataloader(self, _: Any, passes_done: int) -> BatchLoader:
        """Skip the passes that are done without building their batches."""
        loader = self.get_train_dataloader()
        loader.micro_batches.skipped = passes_done
        return loader

    def num_examples(self, _: Any) -> int:
        return len(self.train_dataset)

    def floating_point_ops(self, inputs: Any) -> int:
        return 0  # Trainer's estimate walks every module at every step

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: torch.device
    ) -> tuple[list[Any], Any]:
        """Return the passes of one update, and the counts that `compute_loss` gets as `num_items_in_batch`."""
        if self.state.global_step >= self.state.max_steps:  # resumed from the very last checkpoint
            self.control.should_training_stop = True
            return [], None
        batches = [next(epoch_iterator) for _ in range(num_batches)]
        # The last count is the tokens, for the log. It rides along so that the processes need only one reduction.
        counts = [[*self.count_targets(batch), int(batch["attention_mask"].sum())] for batch in batches]
        totals = torch.tensor(counts).sum(0)
        # Trainer's own copy would wait for the GPU to finish the last step. On MPS, not waiting can read freed memory.
        send = partial(send_to_device, device=device, non_blocking=device.type == "cuda")
        if self.args.world_size > 1:
            totals = self.accelerator.reduce(send(totals), "sum")
        self.tokens_seen += totals[-1]  # type: ignore[assignment]
        # Gradients are averaged over processes, so each divides by its share of the global count.
        return send(batches), send(totals[:-1].clamp(min=1) / self.args.world_size)

    def compute_loss_context_manager(self) -> contextlib.ExitStack:
        """Run a forward pass in fp32 with the CPU's fastest products, unless something else replays or rewrites it."""
        stack, args = super().compute_loss_context_manager(), self.args
        if not (
            args.bf16 or args.fp16 or args.torch_compile or args.gradient_checkpointing or self.is_deepspeed_enabled
        ):
            stack.enter_context(fastest_products(args.device.type))
        return stack

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Tensor:
        loss = super().training_step(model, inputs, num_items_in_batch)
        self.checkpoint_callback.note_if_not_finite(loss, self.state.global_step + 1)
        return loss

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        logs.pop("total_flos", None)
        if "loss" in logs:
            last_time, last_tokens = self.last_log
            now, tokens = self.last_log = (time.perf_counter(), int(self.tokens_seen))
            logs["tokens_per_second"] = (tokens - last_tokens) / (now - last_time)
        super().log(logs, start_time)

    # The optimizer and the schedule

    def get_decay_parameter_names(self, model: Any) -> list[str]:
        if self.run.settings.decay_all_parameters:
            return [name for name, _ in model.named_parameters()]
        return super().get_decay_parameter_names(model)

    def create_optimizer(self, model: Any = None) -> Any:
        if self.optimizer is None:
            settings = self.run.settings
            if settings.trainer_settings.optim == "muon":
                self.optimizer = muon_for(self.model, self.args, set(self.get_decay_parameter_names(self.model)))
            else:
                self.optimizer = super().create_optimizer(model)
            if settings.head_rate_factor or settings.head_warmup_steps:
                split_off_head(self.optimizer, self.model, settings.head_rate_factor or 1)
        return self.optimizer

    def new_scheduler(self, total_steps: int, optimizer: Any) -> Any:
        """Return Trainer's schedule, or Google's for `decay_during_warmup`."""
        if self.run.settings.decay_during_warmup and self.args.lr_scheduler_type == "linear":
            return decaying_warmup_schedule(optimizer, self.args.get_warmup_steps(total_steps), total_steps)
        return super().create_scheduler(total_steps, optimizer)

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        if self.lr_scheduler is None:
            self.lr_scheduler = self.new_scheduler(num_training_steps, optimizer or self.optimizer)
        if self.run.settings.head_warmup_steps:
            first_part = (self.run.extended_at or [num_training_steps])[0]
            hold_encoder_back(self.lr_scheduler, self.run.settings.head_warmup_steps, first_part)
        self.clock.attach(self.lr_scheduler, num_training_steps)
        return self.lr_scheduler

    # Evaluation

    def metrics_of(self, prediction: SplitPrediction) -> dict[str, float]:
        """Return the loss, if it is known, and what `compute_metrics` gives. Without one, return the task's metrics."""
        if not (self.compute_metrics and prediction.has_labels):
            return prediction.task_metrics
        loss = {"loss": prediction.task_metrics["loss"]} if "loss" in prediction.task_metrics else {}
        return loss | {name: float(value) for name, value in self.compute_metrics(prediction).items()}

    def evaluate(self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval") -> Any:
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        if dataset is None:
            raise ValueError("Trainer: evaluation requires an eval_dataset.")
        metrics: dict[str, float] = {}
        if isinstance(dataset, dict):
            for name, part in dataset.items():
                metrics |= self.evaluate(part, metric_key_prefix=f"{metric_key_prefix}_{name}")
            return metrics
        for name, value in self.metrics_of(self.predict_split(dataset)).items():
            metrics[f"{metric_key_prefix}_{name}"] = value
        self.log(dict(metrics))
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def predict(self, test_dataset: Any, ignore_keys: Any = None, metric_key_prefix: str = "test") -> PredictionOutput:
        prediction = self.predict_split(test_dataset)
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in self.metrics_of(prediction).items()}
        output = PredictionOutput(prediction.predictions, prediction.label_ids, metrics)
        self.control = self.callback_handler.on_predict(self.args, self.state, self.control, metrics)
        return output

    def batches_of_this_process(self, batches: list[Any]) -> Iterator[tuple[Any, bool]]:
        """Yield this process's share of the batches, each with whether its result counts.

        ZeRO-3 needs every process to make as many passes, so one that has run out repeats the last batch.
        """
        for start in range(0, len(batches), self.args.world_size):
            index = start + self.args.process_index
            yield batches[min(index, len(batches) - 1)], index < len(batches)
            self.control = self.callback_handler.on_prediction_step(self.args, self.state, self.control)

    def gather_in_input_order(self, rows: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        """Gather every process's rows. Each starts with its row number, which sorts it and is then dropped."""
        return [row[1:] for row in sorted(gather_object(rows), key=lambda row: row[0])]

    def on_device(self, batch: Batch) -> Batch:
        return send_to_device(batch, self.args.device)

    def eval_model(self) -> Any:
        model = self.model_wrapped if self.is_deepspeed_enabled else self.model
        model.eval()  # DeepSpeed's returns nothing, so this cannot be chained
        return model

    @torch.no_grad()
    def infer(self, **batch: Any) -> Any:
        """Return the model's outputs for a batch, in evaluation mode."""
        with self.compute_loss_context_manager():
            return self.eval_model()(**self.on_device(batch))

    # Saving

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        super().save_model(output_dir, _internal_call)
        if self.args.should_save:
            follow_umask(weight_files(Path(output_dir or self.run.folder)))

    def gather_weights(self) -> Weights | None:
        """Return the full state dict. Every process must call this, and under ZeRO-3 only the main one gets it."""
        if not self.is_deepspeed_enabled or self.model_wrapped is self.model:  # no DeepSpeed engine wraps it
            weights = self.model.state_dict()
        elif weights := self.accelerator.get_state_dict(self.model_wrapped):
            # DeepSpeed copies each tensor apart, and a tied one would be saved twice.
            weights.update({tied: weights[source] for tied, source in self.model.all_tied_weights_keys.items()})
        unset_hf_deepspeed_config()  # or the models built for export would be sharded too
        return weights

    def save_run(
        self, save: Callable[[Weights], None], metrics: dict[str, Any], details: dict[str, Any]
    ) -> dict[str, Any]:
        """Have the main process save the weights and write result.json, with the `details`. Return that result."""
        weights = self.gather_weights()
        if self.is_world_process_zero():
            assert weights
            save(weights)
            follow_umask(weight_files(self.run.folder))
            write_result(self, {"validation": {}, "test": {}} | metrics, details | self.clock.details())
            self.clock.write_to_recipe()
        self.accelerator.wait_for_everyone()
        return self.run.result
