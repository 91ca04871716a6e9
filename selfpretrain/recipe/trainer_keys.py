"""The TrainingArguments fields that a stage accepts."""

import dataclasses
import functools
from typing import Any, Literal

REPLACED = {
    "warmup_ratio": "put the fraction in warmup_steps",
    "overwrite_output_dir": "a run is never overwritten: delete its folder or choose another output_dir",
    "save_safetensors": "weights are always saved as safetensors",
    "evaluation_strategy": "use eval_strategy",
    "no_cuda": "use use_cpu",
    "group_by_length": "use train_sampling_strategy: group_by_length",
    "logging_dir": "TensorBoard logs go to the run's folder, or to $TENSORBOARD_LOGGING_DIR",
}


@functools.cache
def trainer_keys() -> dict[str, Any]:
    from transformers import TrainingArguments  # takes seconds, and brings torch
    from transformers.training_args import OptimizerNames

    keys: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(TrainingArguments) if field.init}
    keys["optim"] = OptimizerNames | Literal["muon"]
    keys["train_sampling_strategy"] = Literal["random", "group_by_length", "sequential"]
    keys["debug"] = str
    return keys
