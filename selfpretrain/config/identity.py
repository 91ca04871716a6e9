"""Pick out the settings that decide a run's result. Two runs with the same ones, and the same data, are one run."""

from typing import Any

from selfpretrain.config.merge import Recipe
from selfpretrain.config.values import untyped

# Settings that change how a result is reached or reported, and not the result.
INCIDENTAL = set(
    """output_dir run_name project report_to disable_tqdm debug skip_memory_metrics include_num_input_tokens_seen
    per_device_train_batch_size per_device_eval_batch_size gradient_accumulation_steps eval_accumulation_steps
    bf16 fp16 tf32 use_cpu device threads deepspeed accelerator_config full_determinism torch_empty_cache_steps
    fast_layers fast_loss word_cache tune_allocator push_to_hub resume_from_checkpoint enable_jit_checkpoint local_rank
    link learning_rates epoch_counts stop_on_collapse pad_to_max_length preprocessing_num_workers
    pretrained model_name_or_path generator_name_or_path layer_decay_steps""".split()
)  # The last four count through what they lead to: the starting weights, and `eased_layer_decay`.
INCIDENTAL_PREFIXES = (
    *("log_", "logging_", "trackio_", "hub_", "save_", "dataloader_", "ddp_", "torch_compile"),
    *("activation_checkpointing", "gradient_checkpointing"),
)
# Pretraining only watches its validation loss, while finetuning picks a checkpoint by its validation score.
INCIDENTAL_IN_PRETRAINING = ("eval_", "do_eval", "do_predict")


def is_incidental(key: str) -> bool:
    return key in INCIDENTAL or key.startswith(INCIDENTAL_PREFIXES)


def result_settings(recipe: Recipe, stage: str) -> dict[str, Any]:
    """Return the stage's settings that affect its result. Unset keys are left out, so a new key renames no run."""
    ignored = INCIDENTAL_IN_PRETRAINING if stage == "pretrain" else ()
    settings = recipe.section(stage)
    for key, text in settings.pop("extra", {}).items():
        value = untyped(text)  # a command that does not know the key's type must arrive at the same hash
        settings[f"extra.{key}"] = int(value) if isinstance(value, float) and value.is_integer() else value
    if settings.get("eval_strategy") == "steps" and not settings.get("eval_steps"):
        settings["eval_steps"] = settings.get("logging_steps")  # Trainer's fallback
    return {
        key: value
        for key, value in settings.items()
        if value is not None and not is_incidental(key) and not key.startswith(ignored)
    }
