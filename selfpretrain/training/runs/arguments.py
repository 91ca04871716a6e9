"""From a recipe's stage to TrainingArguments, with the batch arithmetic."""

import os
from pathlib import Path
from typing import Any

from transformers.training_args import TrainingArguments

from selfpretrain.config.merge import Recipe
from selfpretrain.config.schema import Stage
from selfpretrain.errors import InputError
from selfpretrain.models import devices
from selfpretrain.training.runs.hardware import has_accelerator
from selfpretrain.training.runs.launch import deepspeed_config

# Carried out by this package and not by Trainer, which would upload and delete too much.
OURS = ("push_to_hub", "hub_", "save_total_limit", "enable_jit_checkpoint", "resume_from_checkpoint", "do_")


class RunArguments(TrainingArguments):
    tracked: dict[str, Any] = {}  # the recipe's own keys

    def to_dict(self) -> dict[str, Any]:
        """Trackers log this."""
        return super().to_dict() | self.tracked

    @property
    def n_gpu(self) -> int:
        """One process drives one device. Trainer's fallback, DataParallel, would change the batch size."""
        return min(1, super().n_gpu)


def split_batch(stage: Stage, processes: int, most_rows: int) -> tuple[int, int]:
    """Return the rows a pass and the accumulation steps that together make up `batch_size`."""
    share, remainder = divmod(stage.batch_size, processes)
    if remainder:
        raise InputError(
            f"batch_size ({stage.batch_size}) must be a multiple of the number of processes ({processes})."
        )
    rows, steps = stage.asked.per_device_train_batch_size, stage.asked.gradient_accumulation_steps
    if steps is None:
        rows = max(size for size in range(1, share + 1) if share % size == 0 and size <= (rows or most_rows))
        return rows, share // rows
    if share % steps or (rows and rows * steps != share):
        raise InputError(
            f"gradient_accumulation_steps ({steps}) does not fit batch_size ({stage.batch_size}) on {processes} "
            "process(es). Set batch_size, the rows in one update, and leave the accumulation to be derived."
        )
    return share // steps, steps


def device_of(stage: Stage) -> str:
    return devices.pick_device(stage.asked_device)


def precision_of(stage: Stage) -> str:
    if stage.asked.fp16:
        return "fp16"
    asked = stage.asked.bf16
    return "bf16" if (devices.defaults_of(device_of(stage)).bf16 if asked is None else asked) else "fp32"


def hardware_defaults(stage: Stage) -> dict[str, Any]:
    """Return the device's defaults, under Trainer's names."""
    defaults, workers = devices.defaults_of(device_of(stage)), stage.asked.dataloader_num_workers
    workers = defaults.loader_workers if workers is None else workers
    return {
        "dataloader_pin_memory": defaults.pin_memory,
        "dataloader_num_workers": workers,
        "dataloader_persistent_workers": workers > 0,  # or they would start anew at every epoch
        "tf32": defaults.tf32 or None,
    }


def check_trackers(stage: Stage) -> None:
    """Refuse a `report_to` whose library is missing, before any work is done."""
    asked = stage.asked.report_to or []
    names = [name for name in ([asked] if isinstance(asked, str) else asked) if name not in ("all", "none")]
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
    trainers = recipe.stage(stage).trainer.keys() - {"optim"}  # Trainer is never told of Muon
    return {key: value for key, value in settings.items() if key not in trainers}


def training_arguments(stage: Stage, folder: Path, engine: bool = True, **derived: Any) -> RunArguments:
    """Without `engine`, DeepSpeed is left out. Models are built before it is switched on, and so are built whole."""
    given = {key: value for key, value in stage.trainer.items() if value is not None and not key.startswith(OURS)}
    precision = precision_of(stage)
    deepspeed = deepspeed_config(stage, precision) if engine else None
    if deepspeed or precision == "fp32":
        os.environ.pop("ACCELERATE_MIXED_PRECISION", None)  # the recipe decides, not the launcher's saved config
    if not has_accelerator():
        os.environ.setdefault("DS_ACCELERATOR", "cpu")  # accelerate imports DeepSpeed, which warns if left to guess
    fixed: dict[str, Any] = {
        "output_dir": str(folder),
        "use_cpu": device_of(stage) == "cpu",
        "deepspeed": deepspeed,
        "bf16": precision == "bf16" and not deepspeed,
        "fp16": precision == "fp16" and not deepspeed,
        "logging_nan_inf_filter": False,  # it would hide a NaN behind an average
        "restore_callback_states_from_checkpoint": True,
        "optim": "adamw_torch_fused" if given.get("optim", "muon") == "muon" else given["optim"],
    }
    try:
        return RunArguments(**(hardware_defaults(stage) | given | fixed | derived))
    except (ValueError, ImportError) as error:
        raise InputError(f"Trainer refuses these settings: {error}") from None
