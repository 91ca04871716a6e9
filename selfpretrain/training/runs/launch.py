"""Build a job's DeepSpeed config, and refuse the launches that would go wrong silently."""

import copy
import json
import os
import uuid
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object

from selfpretrain.config.layers import RECIPES, SHIPPED
from selfpretrain.config.schema import Stage
from selfpretrain.errors import InputError
from selfpretrain.storage import digest, exists_by_now
from selfpretrain.training.hub.paths import texts_in

# The keys of a DeepSpeed config that the recipe decides.
FROM_RECIPE = ("train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps", "gradient_clipping")
UNSUPPORTED = {
    "fsdp": "use DDP or DeepSpeed",
    "parallelism_config": "use DDP or DeepSpeed",
    "auto_find_batch_size": "it would change batch_size; set per_device_train_batch_size instead",
    "ignore_data_skip": "resuming skips batches at no cost",
    "save_only_model": "a run could not resume from such a checkpoint",
    "save_on_each_node": "all nodes must share the run's folder",
}


def switched_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes")


def requested_config(stage: Stage) -> Any:
    """Return the recipe's DeepSpeed config or its name, or else that of `accelerate launch --use_deepspeed`."""
    if given := stage.trainer_settings.deepspeed:
        return given
    if not switched_on("ACCELERATE_USE_DEEPSPEED"):
        return None
    if (file := os.environ.get("ACCELERATE_DEEPSPEED_CONFIG_FILE", "none")) != "none":
        return file
    zero: dict[str, Any] = {"stage": int(os.environ.get("ACCELERATE_DEEPSPEED_ZERO_STAGE", 2))}
    for part in ("optimizer", "param"):
        if (device := os.environ.get(f"ACCELERATE_DEEPSPEED_OFFLOAD_{part.upper()}_DEVICE", "none")) != "none":
            path = os.environ.get(f"ACCELERATE_DEEPSPEED_OFFLOAD_{part.upper()}_NVME_PATH", "none")
            zero[f"offload_{part}"] = {"device": device} | ({"nvme_path": path} if path != "none" else {})
    return {"zero_optimization": zero}


def read_config(name: str) -> dict[str, Any]:
    path = next(
        (path for path in (Path(name), SHIPPED / name, RECIPES / "launch" / f"{name}.json") if path.is_file()), None
    )
    if path is None:
        raise InputError(f"deepspeed: {name} is neither a file nor one of zero1, zero2 and zero3.")
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"deepspeed: {path} is not a JSON object ({error}).") from None


def deepspeed_config(stage: Stage, precision: str) -> dict[str, Any] | None:
    """Return the config to run with, or None without DeepSpeed.

    The batch size, the clipping and the optimizer come from the recipe, and the weights stay fp32 under autocast.
    """
    if not (requested := requested_config(stage)):
        return None
    config = copy.deepcopy(requested) if isinstance(requested, dict) else read_config(requested)
    for key in (*FROM_RECIPE, "optimizer", "scheduler"):
        if config.get(key, "auto") != "auto":
            raise InputError(f"deepspeed: remove {key} from the config. The recipe sets it, so that layouts agree.")
    if any(config.get(key, {}).get("enabled") is True for key in ("bf16", "fp16")):
        raise InputError("deepspeed: its bf16 and fp16 blocks would round the saved weights. Pass --bf16 instead.")
    if precision == "fp16" and config.get("zero_optimization", {}).get("stage"):
        raise InputError(
            "fp16: ZeRO clips gradients while they are still loss-scaled, and never lowers the scale after an "
            "overflow, so the model would barely train. Pass --bf16 in its place, or use fp16 with DDP."
        )
    config |= dict.fromkeys(FROM_RECIPE, "auto") | {"bf16": {"enabled": False}, "fp16": {"enabled": False}}
    config["zero_force_ds_cpu_optimizer"] = False  # or offloading would refuse the recipe's optimizer
    if precision != "fp32":
        config["torch_autocast"] = {"enabled": True, "dtype": "bfloat16" if precision == "bf16" else "float16"}
    if config.get("zero_optimization", {}).get("stage") == 3:
        config["zero_optimization"]["stage3_gather_16bit_weights_on_model_save"] = True  # whatever their type
    return config


def engine_name(stage: Stage, processes: int) -> str:
    """Return a name for how the optimizer's state is stored. DeepSpeed shards it by stage and by process."""
    config = deepspeed_config(stage, "fp32")
    return f"DeepSpeed ZeRO-{config.get('zero_optimization', {}).get('stage', 0)} on {processes}" if config else "torch"


def check_engine(stage: Stage) -> None:
    """Refuse the Trainer settings that would change the batch or break resuming, and Muon under DeepSpeed."""
    for key, instead in UNSUPPORTED.items():
        if stage.trainer.get(key) or (key == "fsdp" and switched_on("ACCELERATE_USE_FSDP")):
            raise InputError(f"{key} is not supported: {instead}.")
    if (
        deepspeed_config(stage, "fp16" if stage.trainer_settings.fp16 else "fp32")
        and stage.trainer_settings.optim == "muon"
    ):
        raise InputError(
            "optim: Muon needs whole matrices, and DeepSpeed flattens them. Pass --optim adamw_torch, or use DDP."
        )
    check_no_path_is_uploaded(stage)


def check_no_path_is_uploaded(stage: Stage) -> None:
    """Refuse to upload checkpoints if the DeepSpeed config has a local path. DeepSpeed stores it inside them."""
    uploads_checkpoints = stage.trainer_settings.push_to_hub and stage.trainer_settings.hub_strategy != "end"
    if uploads_checkpoints and (keys := [key for key, _ in texts_in(deepspeed_config(stage, "fp32"))]):
        raise InputError(
            f"deepspeed: checkpoints would take the path in {keys[0]} to the Hub. Pass --hub_strategy end."
        )


def check_launch(stage: Stage, processes: int) -> None:
    """Refuse a launch whose processes did not join up, or in which DeepSpeed would be off although it was asked for."""
    for variable in ("WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"):
        started = int(os.environ.get(variable) or 1)
        # Under Slurm or MPI, each task may be a launcher with processes of its own.
        if started * (1 if variable == "WORLD_SIZE" else int(os.environ.get("LOCAL_WORLD_SIZE", 1))) > processes:
            raise InputError(
                f"{variable} says that {started} copies were started, but only {processes} process(es) joined this "
                "one, so they would train unrelated models. docs/scaling.md shows how to launch."
            )
    if not requested_config(stage):
        return
    if switched_on("ACCELERATE_USE_CPU"):
        raise InputError(
            "ACCELERATE_USE_CPU (or `accelerate launch --cpu`) switches DeepSpeed off. Pass --use_cpu instead."
        )
    if "LOCAL_RANK" not in os.environ:
        raise InputError("deepspeed: start the script with `accelerate launch`, `torchrun` or `deepspeed`.")
    # accelerate refuses its own DeepSpeed flags beside a whole config, and they are in that config by now.
    os.environ.pop("ACCELERATE_CONFIG_DS_FIELDS", None)


def check_same_run(identity: dict[str, Any], folder: Path, processes: Any) -> None:
    """Check that every process has read the same recipe and data, and sees the main process's folder."""
    if processes.num_processes == 1:
        return
    if len(set(gather_object([digest(identity)]))) > 1:
        raise InputError("The processes have different recipes or data. Give every node the same files and flags.")
    mark = folder / f".shared-{uuid.uuid4().hex}"
    if processes.is_main_process:
        mark.touch()
    name = gather_object([mark.name])[0]
    seen = gather_object([exists_by_now(folder / name)])
    mark.unlink(missing_ok=True)
    if not all(seen):
        raise InputError(f"output_dir: process {seen.index(False)} does not see {folder}. All nodes must share it.")
