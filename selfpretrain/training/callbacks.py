"""The callbacks that keep a run's checkpoints usable, stop it when it should stop, and show its progress."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import EarlyStoppingCallback, ProgressCallback, TrainerCallback

from selfpretrain.errors import CollapseError, InputError, RunError
from selfpretrain.progress import progress
from selfpretrain.training.runs import folder as folders
from selfpretrain.training.runs.run import Run
from selfpretrain.training.runs.stopping import StopRequest, last_good

log = logging.getLogger(__name__)

NEVER = 2**62  # stands for "no step", in a tensor of integers


class CheckpointCallback(TrainerCallback):
    """Marks checkpoints as complete, prunes and uploads them, saves on a signal, and stops at the first NaN.

    Trainer itself would resume from a half-written checkpoint, and would upload nearly the whole folder.
    """

    def __init__(self, run: Run, accelerator: Any) -> None:
        self.run, self.accelerator = run, accelerator
        self.first_bad_step = torch.tensor(NEVER, device=accelerator.device)
        self.saved_step = -1  # that of the newest checkpoint, or the one at which training began
        self.stop_request, self.stopping = StopRequest(), False

    def note_if_not_finite(self, loss: Tensor, step: int) -> None:
        """Remember the first step with a NaN or an infinity. It stays on the device, so that a GPU need not wait."""
        self.first_bad_step = torch.where(loss.isfinite(), self.first_bad_step, self.first_bad_step.clamp(max=step))

    def stop_if_broken(self, step: int, model: Any = None) -> None:
        """Raise if any process has seen a loss that is not finite, or if `model` has such a weight."""
        if model is not None:
            self.note_if_not_finite(torch.stack([weight.detach().sum() for weight in model.parameters()]).sum(), step)
        if (first := int(self.accelerator.gather(self.first_bad_step).min())) != NEVER:
            raise CollapseError(
                f"Training turned NaN or infinite at step {first}. Lower learning_rate. {last_good(self.run.folder)}"
            )

    def stop_was_asked(self, args: Any, step: int) -> bool:
        """Return whether any process got a signal. Asking the others makes a GPU wait, so it asks every tenth step."""
        is_asked = self.stop_request.since is not None
        if args.world_size == 1:
            return is_asked
        if args.device.type != "cpu" and step % 10:
            return False
        return bool(self.accelerator.gather(torch.tensor([int(is_asked)], device=args.device)).any())

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.saved_step = state.global_step
        if state.best_global_step:  # the folder may have moved since
            state.best_model_checkpoint = str(self.run.folder / f"checkpoint-{state.best_global_step}")

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Dropout then depends on the step and the process alone, whatever ran before.
        seed = int(np.random.SeedSequence([args.seed, state.global_step, args.process_index]).generate_state(1)[0])
        # torch.manual_seed spends 2 ms on devices that are not there.
        (torch.default_generator if args.device.type == "cpu" else torch).manual_seed(seed)

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        self.stopping = self.stopping or self.stop_was_asked(args, state.global_step)
        # A save that is about to come anyway follows an evaluation, which a resumed run would miss.
        epoch_ends = state.epoch.is_integer() or control.should_training_stop
        control.should_save |= self.stopping and not (epoch_ends and args.eval_strategy == "epoch")
        uses_weights = control.should_save or control.should_evaluate or control.should_training_stop
        if uses_weights or control.should_log:
            self.stop_if_broken(state.global_step, model if uses_weights else None)

    def on_epoch_end(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        control.should_save |= self.stopping
        if state.global_step == self.saved_step:  # never write over a whole checkpoint
            control.should_save = control.should_evaluate = False
        if control.should_save or control.should_evaluate:
            self.stop_if_broken(state.global_step, model)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.saved_step = state.global_step
        self.accelerator.wait_for_everyone()
        if state.is_world_process_zero:
            folders.seal(
                Path(args.output_dir, f"checkpoint-{state.global_step}"), self.run.engine, state.best_global_step
            )
            kept_steps = [state.best_global_step, *self.run.extended_at]  # an extended run keeps its earlier models
            folders.keep_newest(self.run.folder, self.run.settings.trainer_settings.save_total_limit, kept_steps)
            if self.run.uploads:
                self.run.uploads.add_newest(self.stopping)
        if self.stopping:
            self.accelerator.wait_for_everyone()  # a launcher kills the rest when the first one exits
            raise RunError(f"Stopped by a signal, and saved at step {state.global_step}. The same command resumes.")


class CollatorGuard(TrainerCallback):
    """Stops a run whose collator is changed after the loader's workers have taken their copies of it."""

    def __init__(self, collator: Any) -> None:
        self.collator, self.copied = collator, dict[str, Any]()

    def settings(self) -> dict[str, Any]:
        """Return the collator's numbers and strings, other than its step."""
        attributes = getattr(self.collator, "__dict__", {})
        return {name: value for name, value in attributes.items() if np.isscalar(value) and name != "step"}

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.copied = self.copied or self.settings()
        if changed := [name for name, value in self.settings().items() if self.copied.get(name) != value]:
            raise InputError(
                f"The collator's {changed[0]} was changed during training, which the loader's workers cannot see. "
                "Compute it in the collator from `self.step`, or pass --dataloader_num_workers 0."
            )


class Progress(ProgressCallback):
    """Shows the steps, with the loss and the speed beside them. Log lines come only if the package's log is on."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.current_step = 0
        self.training_bar = progress("Training", state.max_steps, "steps") if state.is_world_process_zero else None

    def on_step_end(self, args: Any, state: Any, control: Any, **rest: Any) -> None:
        if self.training_bar is not None:
            self.training_bar.total = state.max_steps  # the clock may have moved it
        super().on_step_end(args, state, control, **rest)

    def on_prediction_step(self, *_: Any, **__: Any) -> None:
        """Show no second bar: the stock one needs a DataLoader, and our evaluation has none."""

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **rest: Any) -> None:
        if self.training_bar is not None and "loss" in logs:
            self.training_bar.set_postfix_str(
                f"loss {logs['loss']:.3f}, {logs['tokens_per_second']:,.0f} tokens/s", refresh=False
            )
        if log.isEnabledFor(logging.INFO):
            super().on_log(args, state, control, logs, **rest)


class Patience(EarlyStoppingCallback):
    """transformers' early stopping, but with no checkpoint at the step where it stops.

    Stored checkpoints keep its state under this class name, so the name must not change.
    """

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any, **rest: Any) -> None:
        super().on_evaluate(args, state, control, metrics, **rest)
        if self.early_stopping_patience_counter >= self.early_stopping_patience:
            control.should_save = False  # a run resumed from here would train on past its stop
