"""Choose hyperparameters for a checkpoint that the recipe has no `model` part for, such as any encoder on the Hub.

They fill only the keys that neither the user nor a recipe has set.
"""

import logging
import math
from typing import Any

import numpy as np
from transformers import AutoModelForMaskedLM

from selfpretrain.config.merge import Recipe
from selfpretrain.data.task import TaskData
from selfpretrain.models.config_facts import longest_input
from selfpretrain.models.loading import check_encoder, load_config, load_weights
from selfpretrain.models.pooling_layer import can_pool_by_mean
from selfpretrain.models.sentence_encoders import pooling_and_prompt
from selfpretrain.tasks import KINDS

log = logging.getLogger(__name__)

# BERT-base's learning rate, and its layers times its width. A smaller encoder bears a higher learning rate.
BASE_LR, BASE_SIZE = 3e-5, 12 * 768
MIN_LR, MAX_LR = 2e-5, 2e-4
LR_BY_MODEL_TYPE = {"modernbert": 5e-5}  # it is pre-LayerNorm, so its depth hardly matters
HEAD_LR_FACTOR = 10.0  # a new head's learning rate, as a multiple of the encoder's
TARGET_STEPS, TARGET_STEPS_FOR_MANY_CLASSES, MANY_CLASSES = 600, 1200, 20
MIN_EPOCHS, MAX_EPOCHS = 3, 20
HEAD_WARMUP_STEPS = 200  # steps in which only a new masked LM head is trained

# Settings for when time is short, where many small steps learn more than a few large ones.
SHORT_RUN_SETTINGS = {"batch_size": 16, "eval_strategy": "no", "freeze_words": True}
SMALL_BATCH = 8  # for rows that hold many tokens, or many labels
# Factors on the learning rate of such a run.
SHORT_RUN_LR_FACTOR = 1.5
TOKEN_LR_FACTOR = 1.5  # for tags and answers, which need more of the encoder to change than a whole text's label does
PAIR_LR_FACTOR = 0.6  # for classes of pairs. Their first gradients are weak, so they need caution.
# `--hurry` trains too briefly to overfit, so it needs no dropout. It also scales the learning rate and the epochs.
NO_DROPOUT = {"dropout": 0, "attention_dropout": 0}
HURRY_LR_FACTOR, HURRY_EPOCH_FACTOR = 1.4, 0.4


def suitable_learning_rate(config: Any) -> float:
    """Return a finetuning learning rate, in inverse proportion to the encoder's layers times its width."""
    by_size = BASE_LR * BASE_SIZE / (config.num_hidden_layers * config.hidden_size)
    return LR_BY_MODEL_TYPE.get(config.model_type) or float(f"{np.clip(by_size, MIN_LR, MAX_LR):.2g}")


def suitable_epochs(recipe: Recipe, task: TaskData) -> int:
    """Return the number of epochs that gives about the target number of steps."""
    rows = sum(map(len, task.of_role("train")))
    rows = min(rows, recipe.finetune.max_train_samples or rows)
    wanted = TARGET_STEPS_FOR_MANY_CLASSES if len(task.classes) > MANY_CLASSES else TARGET_STEPS
    steps_an_epoch = max(1, math.ceil(rows / recipe.finetune.batch_size))
    return min(max(math.ceil(wanted / steps_an_epoch), MIN_EPOCHS), MAX_EPOCHS)


def is_for_whole_texts(task: TaskData) -> bool:
    """Whether the task labels whole texts, and not their tokens or spans. A multitask run, with `tasks`, does."""
    return bool(task.tasks) or KINDS[task.kind].whole_texts


def short_run_lr_factor(task: TaskData, in_a_hurry: bool) -> float:
    """Return the factor on `suitable_learning_rate` for a run that is short of time."""
    if task.is_paired and task.kind == "classification":
        return SHORT_RUN_LR_FACTOR * PAIR_LR_FACTOR
    for_kind = 1 if is_for_whole_texts(task) else TOKEN_LR_FACTOR
    return SHORT_RUN_LR_FACTOR * for_kind * (HURRY_LR_FACTOR if in_a_hurry else 1)


def sentence_encoder_settings(start: str, config: Any) -> dict[str, Any]:
    """Return the pooling and prompt settings that a sentence encoder declares. Other models have none."""
    if not (declared := pooling_and_prompt(start, config)):
        return {}
    pooling = declared["pooling"]
    by_mean = pooling == "mean" and can_pool_by_mean(config)
    if pooling != "first" and not by_mean:
        log.info("%s pools by %s, but a stock %s head reads the first token.", start, pooling, config.model_type)
    return {"pool_by_mean": by_mean, "text_prefix": declared["prompt"] or None}


def suit_finetuning(recipe: Recipe, start: str, task: TaskData) -> None:
    """Fill the recipe's unset finetuning keys with values that suit the checkpoint `start` and the task."""
    if not recipe.follows_checkpoint:
        return
    config = load_config(start)
    settings = sentence_encoder_settings(start, config)
    settings["max_seq_length"] = min(recipe.finetune.max_seq_length, longest_input(config))
    learning_rate, epochs = suitable_learning_rate(config), float(suitable_epochs(recipe, task))
    if recipe.finetune.hurry:
        settings |= SHORT_RUN_SETTINGS | NO_DROPOUT
        if not task.tasks:
            settings |= KINDS[task.kind].published_settings
        if not is_for_whole_texts(task):
            settings["batch_size"] = SMALL_BATCH
        learning_rate = float(f"{learning_rate * short_run_lr_factor(task, in_a_hurry=True):.2g}")
        epochs = round(HURRY_EPOCH_FACTOR * epochs, 1)
    if "finetune.learning_rate" not in (recipe.chosen or ()):
        settings |= {"learning_rate": learning_rate, "head_rate_factor": HEAD_LR_FACTOR}
    settings["num_train_epochs"] = epochs
    recipe.fill("finetune", settings)


def has_mlm_head(start: str, config: Any) -> bool:
    """Whether a checkpoint has the weights of a masked LM head. Its config may name one that was thrown away."""
    check_encoder(start, config)
    return not load_weights(AutoModelForMaskedLM, start, config).unexpectedly_new


def suit_pretraining(recipe: Recipe, start: str) -> None:
    """Fill the recipe's unset keys for continued pretraining from the checkpoint `start`.

    A new head is first trained alone, even under a `model` part, as its noisy gradients would wreck the encoder.
    """
    if recipe.chosen is None:  # a stored recipe, in which every key is set
        return
    config = load_config(start)
    settings: dict[str, Any] = {"max_seq_length": min(recipe.pretrain.max_seq_length, longest_input(config))}
    if recipe.pretrain.objective == "mlm" and not has_mlm_head(start, config):
        settings["head_warmup_steps"] = HEAD_WARMUP_STEPS
        settings["head_rate_factor"] = None if "model" in recipe.parts else HEAD_LR_FACTOR
    recipe.fill("pretrain", settings)
