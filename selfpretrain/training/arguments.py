"""From a recipe's stage to TrainingArguments, with the batch arithmetic."""

from pathlib import Path
from typing import Any

from transformers import TrainingArguments

from selfpretrain.errors import InputError
from selfpretrain.recipe.schema import Stage
from selfpretrain.training.hardware import has_accelerator, has_native_bf16

# Carried out by this package and not by Trainer, which would upload and delete too much.
OURS = ("push_to_hub", "hub_", "save_total_limit", "enable_jit_checkpoint", "resume_from_checkpoint", "do_")


class OneDeviceArguments(TrainingArguments):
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
    rows, steps = (stage.trainer.get(key) for key in ("per_device_train_batch_size", "gradient_accumulation_steps"))
    if steps is None:
        rows = max(size for size in range(1, share + 1) if share % size == 0 and size <= (rows or most_rows))
        return rows, share // rows
    if share % steps or (rows and rows * steps != share):
        raise InputError(
            f"gradient_accumulation_steps ({steps}) does not fit batch_size ({stage.batch_size}) on {processes} "
            "process(es). Set batch_size, the rows in one update, and leave the accumulation to be derived."
        )
    return share // steps, steps


def training_arguments(stage: Stage, folder: Path, **derived: Any) -> TrainingArguments:
    given = {key: value for key, value in stage.trainer.items() if value is not None and not key.startswith(OURS)}
    on_cpu = given.get("use_cpu") or not has_accelerator()
    defaults = {"bf16": not given.get("fp16") and has_native_bf16(on_cpu), "dataloader_pin_memory": not on_cpu}
    fixed = {
        "output_dir": str(folder),
        "use_cpu": on_cpu,
        "logging_nan_inf_filter": False,  # it would hide a NaN behind an average
        "restore_callback_states_from_checkpoint": True,
        "optim": "adamw_torch_fused" if given.get("optim", "muon") == "muon" else given["optim"],
    }
    try:
        return OneDeviceArguments(**(defaults | given | fixed | derived))
    except ValueError as error:
        raise InputError(f"Trainer refuses these settings: {error}") from None
