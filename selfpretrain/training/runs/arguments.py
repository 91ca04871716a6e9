"""Turn a recipe's stage into TrainingArguments, and divide its batch among processes and passes."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transformers.training_args import TrainingArguments

from selfpretrain.config.merge import Recipe
from selfpretrain.config.schema import Stage
from selfpretrain.config.script_code import RELEASED
from selfpretrain.errors import InputError
from selfpretrain.models import devices
from selfpretrain.tasks import KINDS
from selfpretrain.training.runs.hardware import has_accelerator
from selfpretrain.training.runs.launch import deepspeed_config
from selfpretrain.training.runs.run import Run

# The package itself acts on the settings that start with these. Given them, Trainer would upload and delete too much.
WITHHELD = ("push_to_hub", "hub_", "save_total_limit", "enable_jit_checkpoint", "resume_from_checkpoint", "do_")


class RunArguments(TrainingArguments):
    """The TrainingArguments that a RunTrainer works with."""

    tracked: dict[str, Any] = {}  # the recipe's keys that are not Trainer's

    def to_dict(self) -> dict[str, Any]:
        """Return what trackers such as TensorBoard log as the run's settings."""
        return super().to_dict() | self.tracked

    @property
    def n_gpu(self) -> int:
        """One process drives one device. Trainer's fallback, DataParallel, would change the batch size."""
        return min(1, super().n_gpu)


def largest_divisor(number: int, limit: int) -> int:
    return max(size for size in range(1, min(number, limit) + 1) if number % size == 0)


def split_batch(stage: Stage, processes: int, most_rows: int) -> tuple[int, int]:
    """Return the rows in a pass and the accumulation steps that, on all the processes, make up `batch_size`.

    `most_rows` limits a pass only if the recipe sets neither of the two.
    """
    share, remainder = divmod(stage.batch_size, processes)
    if remainder:
        raise InputError(
            f"batch_size ({stage.batch_size}) must be a multiple of the number of processes ({processes})."
        )
    rows, steps = stage.trainer_settings.per_device_train_batch_size, stage.trainer_settings.gradient_accumulation_steps
    if steps is None:
        rows = largest_divisor(share, rows or most_rows)
        return rows, share // rows
    if share % steps or (rows and rows * steps != share):
        raise InputError(
            f"gradient_accumulation_steps ({steps}) does not fit batch_size ({stage.batch_size}) on {processes} "
            "process(es). Set batch_size, the rows in one update, and leave the accumulation to be derived."
        )
    return share // steps, steps


def device_of(stage: Stage) -> str:
    return devices.pick_device(stage.requested_device)


def precision_of(stage: Stage) -> str:
    """Return `fp16`, `bf16` or `fp32`. Unless the recipe says, it is bf16 on a device that has instructions for it."""
    if stage.trainer_settings.fp16:
        return "fp16"
    uses_bf16 = (
        devices.defaults_of(device_of(stage)).bf16
        if stage.trainer_settings.bf16 is None
        else stage.trainer_settings.bf16
    )
    return "bf16" if uses_bf16 else "fp32"


def hardware_defaults(stage: Stage) -> dict[str, Any]:
    """Return the device's defaults, under Trainer's names."""
    defaults, workers = devices.defaults_of(device_of(stage)), stage.trainer_settings.dataloader_num_workers
    workers = defaults.loader_workers if workers is None else workers
    return {
        "dataloader_pin_memory": defaults.pin_memory,
        "dataloader_num_workers": workers,
        "dataloader_persistent_workers": workers > 0,  # or they would start anew at every epoch
        "tf32": defaults.tf32 or None,
    }


def check_trackers(stage: Stage) -> None:
    """Refuse a `report_to` whose library is missing, before any work is done."""
    report_to = stage.trainer_settings.report_to or []
    names = [name for name in ([report_to] if isinstance(report_to, str) else report_to) if name not in ("all", "none")]
    if not names:
        return
    from transformers.integrations import get_available_reporting_integrations

    if missing := [name for name in names if name not in get_available_reporting_integrations()]:
        raise InputError(f"report_to: {missing[0]} is not installed, or is not a tracker that transformers knows.")


def tracked_settings(recipe: Recipe, stage: str) -> dict[str, Any]:
    """Return the recipe as a tracker should log it. The stage's own keys stand beside Trainer's, with no prefix."""
    settings: dict[str, Any] = recipe.parts | recipe.section(stage)
    for section in ("encoder", "data"):
        settings |= {f"{section}.{key}": value for key, value in recipe.section(section).items()}
    settings |= {f"extra.{key}": value for key, value in settings.pop("extra", {}).items()}
    logged_by_trainer = recipe.stage(stage).trainer.keys() - {"optim"}  # Trainer is never told of Muon
    return {key: value for key, value in settings.items() if key not in logged_by_trainer}


def argument_values(stage: Stage, folder: Path) -> dict[str, Any]:
    """Return the fields of TrainingArguments for a stage, without DeepSpeed.

    A model that is built while ZeRO-3 is on is sharded at once, so `final_arguments` switches it on afterwards.
    """
    given = {key: value for key, value in stage.trainer.items() if value is not None and not key.startswith(WITHHELD)}
    precision = precision_of(stage)
    if precision == "fp32":
        os.environ.pop("ACCELERATE_MIXED_PRECISION", None)  # the recipe decides, not the launcher's saved config
    if not has_accelerator():
        os.environ.setdefault("DS_ACCELERATOR", "cpu")  # accelerate imports DeepSpeed, which warns if left to guess
    fixed = {
        "output_dir": str(folder),
        "use_cpu": device_of(stage) == "cpu",
        "deepspeed": None,
        "bf16": precision == "bf16",
        "fp16": precision == "fp16",
        "logging_nan_inf_filter": False,  # it would hide a NaN behind an average
        "restore_callback_states_from_checkpoint": True,
        # Fused AdamW is the default. It also stands in for Muon, which `RunTrainer.create_optimizer` builds.
        "optim": "adamw_torch_fused" if given.get("optim", "muon") == "muon" else given["optim"],
    }
    return hardware_defaults(stage) | given | fixed


def best_checkpoint_values(run: Run) -> dict[str, Any]:
    """Return the fields that make a finetuning run save at each evaluation, and end on its best checkpoint."""
    settings, kind = run.settings.trainer_settings, KINDS[run.data.kind]
    for task in run.data.tasks.values():
        KINDS[task.kind].metric(task.metric)  # refuses a metric that the task does not have
    metric = settings.metric_for_best_model.removeprefix("eval_") or kind.metric(run.data.metric)
    if run.code in RELEASED:  # an edited script may compute metrics of its own
        kind.metric(metric, "finetune.metric_for_best_model")
    validates = run.data.of_role("validation") and (run.trains or run.does("eval"))
    if not validates or settings.eval_strategy == "no":
        return {}
    values = {"save_strategy": settings.eval_strategy, "metric_for_best_model": metric, "load_best_model_at_end": True}
    if settings.eval_strategy == "steps":
        return values | {"save_steps": settings.eval_steps or settings.logging_steps}
    return values


@contextlib.contextmanager
def refusal_explained() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, ImportError) as error:
        raise InputError(f"Trainer refuses these settings: {error}") from None


def training_arguments(stage: Stage, folder: Path) -> RunArguments:
    """Return a stage's TrainingArguments, without DeepSpeed. Building them joins the launched processes up."""
    with refusal_explained():
        return RunArguments(**argument_values(stage, folder))


def final_arguments(args: TrainingArguments, run: Run, most_rows: int, can_evaluate: bool) -> RunArguments:
    """Return a copy of a script's arguments with DeepSpeed switched on, and with at most `most_rows` in a pass."""
    stage = run.settings
    values = {field.name: getattr(args, field.name) for field in dataclasses.fields(TrainingArguments) if field.init}
    if not (stage.trainer_settings.per_device_train_batch_size or stage.trainer_settings.gradient_accumulation_steps):
        rows_per_process = args.per_device_train_batch_size * args.gradient_accumulation_steps
        rows = largest_divisor(rows_per_process, min(most_rows, args.per_device_train_batch_size))
        values |= {"per_device_train_batch_size": rows, "gradient_accumulation_steps": rows_per_process // rows}
    if not can_evaluate:
        values |= {"eval_strategy": "no", "eval_on_start": False, "load_best_model_at_end": False}
    if deepspeed := deepspeed_config(stage, precision_of(stage)):
        os.environ.pop("ACCELERATE_MIXED_PRECISION", None)
        values |= {"deepspeed": deepspeed, "bf16": False, "fp16": False}  # its config has the precision
    with refusal_explained():
        final = RunArguments(**values)
    final.tracked = tracked_settings(run.recipe, run.stage)
    return final
