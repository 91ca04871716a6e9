"""Settings that suit a checkpoint for which the recipe has no model part. They fill only what nobody has chosen."""

import logging
import math
from typing import Any

import numpy as np
from transformers import AutoModelForMaskedLM

from selfpretrain.config.merge import Recipe
from selfpretrain.data.task import TaskData
from selfpretrain.models.loading import check_encoder, load_config, load_weights, longest_input
from selfpretrain.models.sentence_encoders import can_pool_by_mean, pooling_and_prompt
from selfpretrain.tasks import KINDS

log = logging.getLogger(__name__)

BASE_RATE, BASE_SIZE = 3e-5, 12 * 768  # BERT-base's layers and width. A smaller encoder bears a higher rate.
LOWEST_RATE, HIGHEST_RATE = 2e-5, 2e-4
RATE_BY_TYPE = {"modernbert": 5e-5}  # it is normalised before each layer, so its depth hardly matters
HEAD_RATE_FACTOR = 10.0
WANTED_STEPS, WANTED_STEPS_FOR_MANY_CLASSES, MANY_CLASSES = 600, 1200, 20
FEWEST_EPOCHS, MOST_EPOCHS = 3, 20
HEAD_WARMUP_STEPS = 200

# Where time is short, steps count for more than their size.
SAVING_TIME = {"batch_size": 16, "eval_strategy": "no", "freeze_words": True}
SMALL_BATCH = 8  # for rows that hold many tokens, or many labels
BRISK_RATE = 1.5
TOKENS_RATE = 1.5  # for tags and answers, which need more of the encoder to change than a whole text's label does
PAIRS_RATE = 0.6  # for classes of pairs. Their first gradients are weak, so the rate is a cautious one.
# A short run cannot overfit, and must get far in few steps.
IN_A_HURRY, HURRIED_RATE, HURRIED_EPOCHS = {"dropout": 0, "attention_dropout": 0}, 1.4, 0.4


def suitable_rate(config: Any) -> float:
    by_size = BASE_RATE * BASE_SIZE / (config.num_hidden_layers * config.hidden_size)
    return RATE_BY_TYPE.get(config.model_type) or float(f"{np.clip(by_size, LOWEST_RATE, HIGHEST_RATE):.2g}")


def suitable_epochs(recipe: Recipe, task: TaskData) -> int:
    rows = sum(map(len, task.of_role("train")))
    rows = min(rows, recipe.finetune.max_train_samples or rows)
    wanted = WANTED_STEPS_FOR_MANY_CLASSES if len(task.classes) > MANY_CLASSES else WANTED_STEPS
    steps_an_epoch = max(1, math.ceil(rows / recipe.finetune.batch_size))
    return min(max(math.ceil(wanted / steps_an_epoch), FEWEST_EPOCHS), MOST_EPOCHS)


def is_for_whole_texts(task: TaskData) -> bool:
    return bool(task.tasks) or KINDS[task.kind].whole_texts


def brisk_factor(task: TaskData, in_a_hurry: bool) -> float:
    """Of the rate that suits the checkpoint."""
    if task.is_paired and task.kind == "classification":
        return BRISK_RATE * PAIRS_RATE
    for_kind = 1 if is_for_whole_texts(task) else TOKENS_RATE
    return BRISK_RATE * for_kind * (HURRIED_RATE if in_a_hurry else 1)


def as_declared(start: str, config: Any) -> dict[str, Any]:
    if not (declared := pooling_and_prompt(start, config)):
        return {}
    pooling = declared["pooling"]
    by_mean = pooling == "mean" and can_pool_by_mean(config)
    if pooling != "first" and not by_mean:
        log.info("%s pools by %s, but a stock %s head reads the first token.", start, pooling, config.model_type)
    return {"pool_by_mean": by_mean, "text_prefix": declared["prompt"] or None}


def suit_finetuning(recipe: Recipe, start: str, task: TaskData) -> None:
    if not recipe.follows_checkpoint:
        return
    config = load_config(start)
    settings = as_declared(start, config)
    settings["max_seq_length"] = min(recipe.finetune.max_seq_length, longest_input(config))
    rate, epochs = suitable_rate(config), float(suitable_epochs(recipe, task))
    if recipe.finetune.hurry:
        settings |= SAVING_TIME | IN_A_HURRY | ({} if task.tasks else KINDS[task.kind].published_settings)
        settings |= {} if is_for_whole_texts(task) else {"batch_size": SMALL_BATCH}
        rate, epochs = float(f"{rate * brisk_factor(task, True):.2g}"), round(HURRIED_EPOCHS * epochs, 1)
    if "finetune.learning_rate" not in (recipe.chosen or ()):
        settings |= {"learning_rate": rate, "head_rate_factor": HEAD_RATE_FACTOR}
    settings["num_train_epochs"] = epochs
    recipe.fill("finetune", settings)


def has_mlm_head(start: str, config: Any) -> bool:
    """Only the weights tell: a config may name the class of a head that was thrown away."""
    check_encoder(start, config)
    return not load_weights(AutoModelForMaskedLM, start, config).unexpectedly_new


def suit_pretraining(recipe: Recipe, start: str) -> None:
    """A new head's first gradients are noise, which would wreck the encoder under any model part."""
    if recipe.chosen is None:
        return
    config = load_config(start)
    settings: dict[str, Any] = {"max_seq_length": min(recipe.pretrain.max_seq_length, longest_input(config))}
    if recipe.pretrain.objective == "mlm" and not has_mlm_head(start, config):
        settings["head_warmup_steps"] = HEAD_WARMUP_STEPS
        settings["head_rate_factor"] = None if "model" in recipe.parts else HEAD_RATE_FACTOR
    recipe.fill("pretrain", settings)
