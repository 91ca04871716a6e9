"""Choose the size, the batches and the steps of our own encoder, to suit the data, the machine and the budget.

`sized_recipe` is the entry point. Most `choose_*` functions return settings under their dotted recipe keys.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from selfpretrain.automl.planning.facts import Facts
from selfpretrain.config.merge import Recipe
from selfpretrain.config.request import is_recipe, requested_recipe
from selfpretrain.config.schema import Finetune
from selfpretrain.data.splits import Split
from selfpretrain.data.task import TaskData
from selfpretrain.tasks import KINDS

MODEL_WEIGHTS = {"tiny": 0.26e6, "mini": 3.1e6, "small": 9.4e6}  # of each `--model`, outside its embeddings
TOKENS_PER_WEIGHT = 15  # a larger model is worth it only if the text can give it this many
# The time must give it this many. mini draws level with tiny at about two, but its finetuning then costs more.
TOKENS_PER_WEIGHT_IN_TIME = {"mini": 5, "small": 15}
CHARACTERS_PER_TOKEN = 3.5
TOKENS_PER_STEP = 2500  # in a pretraining batch of tiny; larger models take more
MOST_PASSES, FEWEST_PASSES_FOR_GIST = 50, 3  # epochs of pretraining
LOGGED_SHARE = 0.04  # of a run between two logged losses, which gives its curve 25 points
SECONDS_BETWEEN_SAVES = 300  # of a pretraining checkpoint
SAFE_LEARNING_RATE = 2e-3  # at which our own encoders seldom collapse
LEARNING_RATE_FACTORS = (1, 0.4, 2)  # to try while there is time, as multiples of the model's own
MANY_CLASSES = 10  # a task with more gets label smoothing, and more steps
MOST_TOKENS_FOR_DROPOUT = 100_000  # of labelled text; with more, the epochs are few and dropout harms random weights
FEWEST_STEPS, FEWEST_STEPS_FOR_MANY_CLASSES = 250, 600  # of finetuning
LONG_DOCUMENTS: dict[str, Any] = {"finetune.train_on_ends": True, "finetune.windows": True, "finetune.doc_stride": 0}
# The rough share of the budget for pretraining: alone, and beside a published encoder.
PRETRAINING_SHARE, SHARE_BESIDE_PUBLISHED = 0.5, 0.2
# An earlier fit's recipe.yaml holds these for its own budget. A new budget resets them.
SET_BY_THE_CLOCK = "pretrain.revised_ends finetune.revised_ends finetune.learning_rates".split()


@dataclass
class Pace:
    """The estimated speed of pretraining."""

    step_seconds: float
    steps_per_epoch: float

    @property
    def epoch_seconds(self) -> float:
        return self.step_seconds * self.steps_per_epoch


def text_lengths(task: TaskData, split: Split | None = None) -> np.ndarray:
    """Estimate the tokens in each of a sample of rows, two special ones included. Bytes count, for non-Latin text."""
    sample = (split or task.corpus[0]).subset(2000, seed=0).examples()
    return np.array([len(" ".join(KINDS[task.kind].texts(row)).encode()) for row in sample]) / CHARACTERS_PER_TOKEN + 2


def has_many_classes(task: TaskData) -> bool:
    return task.kind == "classification" and len(task.classes) > MANY_CLASSES


def choose_for_task(task: TaskData, labelled_rows: int, weighted: bool = False) -> dict[str, Any]:
    """Return the finetuning settings for the kind of task and the number of labels. `weighted` means class weights."""
    chosen = {"finetune.batch_size": 64 if labelled_rows > 5000 else 32} | KINDS[task.kind].fit_settings
    if has_many_classes(task) and not weighted:
        chosen["finetune.label_smoothing_factor"] = 0.1
    return chosen


def choose_noise(task: TaskData, labelled_tokens: float) -> dict[str, Any]:
    """Return the regularization for few labels. There, dropout with less embedding noise beats noise alone."""
    if task.kind == "classification" and not task.is_paired and labelled_tokens <= MOST_TOKENS_FOR_DROPOUT:
        return {"finetune.dropout": 0.1, "finetune.embedding_noise": 0.7}
    return {}


def choose_lengths(lengths: np.ndarray, model: str, task: TaskData) -> dict[str, Any]:
    """Return the longest input and the pretraining batch size, given the rows' lengths in tokens.

    Long documents are trained on their two ends only, so that there is time for every row. They are predicted whole.
    """
    usual, can_train_on_ends = np.quantile(lengths, 0.95), "train_on_ends" in KINDS[task.kind].keys
    are_long = can_train_on_ends and not task.is_paired and usual > (256 if model == "tiny" else 512)
    if are_long:
        length = 128 if model == "tiny" else 512
    else:
        length = next((length for length in (128, 256) if usual <= length), 512)
    tokens_per_step = TOKENS_PER_STEP * math.sqrt(MODEL_WEIGHTS[model] / MODEL_WEIGHTS["tiny"])
    rows = tokens_per_step / np.minimum(lengths, length).mean()
    batch_size = int(np.clip(2 ** round(math.log2(rows)), 8, 512))
    chosen = {"pretrain.max_seq_length": length, "finetune.max_seq_length": length, "pretrain.batch_size": batch_size}
    return chosen | LONG_DOCUMENTS if are_long else chosen


def choose_model(tiny_pace: Pace, corpus_tokens: float, seconds: float) -> str:
    """Return the largest model for which there is both enough time and enough text."""
    tiny_tokens = seconds / tiny_pace.epoch_seconds * corpus_tokens  # that tiny could read in the time
    for name in ("small", "mini"):
        weights = MODEL_WEIGHTS[name]
        has_time = tiny_tokens * MODEL_WEIGHTS["tiny"] / weights >= TOKENS_PER_WEIGHT_IN_TIME[name] * weights
        has_text = MOST_PASSES * corpus_tokens >= TOKENS_PER_WEIGHT * weights
        if has_time and has_text:
            return name
    return "tiny"


def wanted_epochs(steps_per_epoch: float, fewest_steps: int = FEWEST_STEPS) -> float:
    """Return the epochs of finetuning: eight, but up to 30 to reach the fewest steps, or down to 3 to stay in 5,000."""
    return float(np.clip(max(fewest_steps / steps_per_epoch, min(8, 5000 / steps_per_epoch)), 3, 30))


def learning_rates(base: float, factors: tuple[float, ...], steps: float) -> list[float]:
    """Return the learning rates to try. The model's `base` suits runs of up to 1,000 steps; longer ones get less."""
    base *= float(np.clip(math.sqrt(1000 / max(1, steps)), 0.4, 1))
    return [float(f"{base * factor:.2g}") for factor in factors]


def rates_from_random(pretrained_rates: list[float], settings: Finetune) -> list[float]:
    """Return the learning rates for random weights, given those for a pretrained encoder.

    Without layer decay every layer takes the whole learning rate, and the encoder does best at about half.
    """
    return [lr / 2 for lr in pretrained_rates] if settings.random_layer_decay else pretrained_rates


def choose_finetuning(task: TaskData, rows: int, batch_size: int) -> dict[str, Any]:
    """Return the length of finetuning: the most epochs that are worth their time. The clock may allow fewer."""
    fewest_steps = FEWEST_STEPS_FOR_MANY_CLASSES if has_many_classes(task) else FEWEST_STEPS
    epochs = wanted_epochs(math.ceil(rows / batch_size), fewest_steps)
    return {"finetune.num_train_epochs": round(epochs), "finetune.logging_steps": LOGGED_SHARE}


def lower_learning_rate(learning_rate: float) -> float:
    """Return the learning rate to try after a collapse: a quarter, or one that is usually safe if that is lower."""
    return float(f"{min(learning_rate / 4, SAFE_LEARNING_RATE):.2g}")


def choose_losses(pace: Pace, seconds: float) -> dict[str, Any]:
    """Switch the gist loss (a bag-of-words loss on the first token) off if epochs are few: it slows the masked loss."""
    return {"pretrain.gist_weight": 0} if seconds / pace.epoch_seconds < FEWEST_PASSES_FOR_GIST else {}


def choose_pretraining(pace: Pace, held_out_share: float, seconds: float) -> dict[str, Any]:
    """Return the length of pretraining, which is the most steps that the text is enough for, and its intervals.

    The clock may allow fewer steps, so the intervals are shares of the run.
    """
    chosen: dict[str, Any] = {
        "max_steps": int(max(200, MOST_PASSES * pace.steps_per_epoch)),
        "logging_steps": LOGGED_SHARE,
        "save_steps": round(min(0.25, SECONDS_BETWEEN_SAVES / seconds), 6),
    }
    evaluation_seconds = pace.epoch_seconds * held_out_share / 2
    if evaluation_seconds < 0.01 * seconds:  # four evaluations then take under 4% of the run
        chosen["eval_steps"] = 0.25
    else:
        chosen["eval_strategy"] = "no"  # it is still evaluated at the end
    return {f"pretrain.{key}": value for key, value in chosen.items()}


def own_weights(recipe: Recipe) -> float:
    """Return the weights of the recipe's encoder outside its embeddings, in millions."""
    encoder = recipe.encoder
    if not (encoder.num_hidden_layers and encoder.hidden_size and encoder.intermediate_size):
        return MODEL_WEIGHTS["tiny"] / 1e6
    per_layer = encoder.hidden_size * (4 * encoder.hidden_size + 2 * encoder.intermediate_size)
    return encoder.num_hidden_layers * per_layer / 1e6


def pace_of(recipe: Recipe, facts: Facts) -> Pace:
    """Estimate the speed of pretraining with this recipe."""
    length = recipe.pretrain.max_seq_length
    tokens_per_step = recipe.pretrain.batch_size * np.minimum(facts.token_counts, length).mean()
    step_seconds = tokens_per_step * facts.seconds_per_token(own_weights(recipe), trains=True)
    return Pace(float(step_seconds), float(facts.corpus_tokens / tokens_per_step))


def recipe_with(names: list[str], flags: dict[str, Any], chosen: dict[str, Any]) -> Recipe:
    """Return the recipe with the chosen settings. The user's own flags override them."""
    if "pretrain.num_train_epochs" in flags:
        chosen = {key: value for key, value in chosen.items() if key != "pretrain.max_steps"}
    recipe = requested_recipe(names, chosen | flags)
    recipe.suit(recipe.data.kind)
    return recipe


def settings_for(model: str, task: TaskData, facts: Facts, requested: Recipe) -> dict[str, Any]:
    """Return the settings of a model that follow from the data alone, and not from the budget."""
    lengths, labels = text_lengths(task), facts.labelled_rows
    chosen = {"model": model, **choose_lengths(lengths, model, task)}
    if labels:
        chosen |= choose_for_task(task, labels, bool(requested.finetune.class_weights))
        chosen |= choose_noise(task, labels * lengths.mean())
    return chosen


def sized_recipe(names: list[str], flags: dict[str, Any], task: TaskData, facts: Facts, budget: float) -> Recipe:
    """Return the recipe of our own networks, with the model, batches and steps that suit the data and the budget."""
    labels, model, requested = facts.labelled_rows, flags.get("model", "tiny"), recipe_with(names, flags, {})
    seconds = budget  # of pretraining
    if labels:
        seconds *= SHARE_BESIDE_PUBLISHED if facts.encoders else PRETRAINING_SHARE
    chosen: dict[str, Any] = dict.fromkeys(SET_BY_THE_CLOCK)
    # A recipe file, or a model that is not one of the small ones, keeps its own batches and lengths.
    is_ours_to_size = model in MODEL_WEIGHTS and not any(map(is_recipe, names))
    if is_ours_to_size and "model" not in flags and not requested.finetune.pretrained:
        tiny = recipe_with(names, flags, settings_for(model, task, facts, requested))
        model = choose_model(pace_of(tiny, facts), facts.corpus_tokens, seconds)
    if is_ours_to_size:
        chosen |= settings_for(model, task, facts, requested)

    recipe = recipe_with(names, flags, chosen)
    pace, held_out_share = pace_of(recipe, facts), len(task.splits.get("validation", ())) / sum(map(len, task.corpus))
    chosen |= choose_pretraining(pace, held_out_share, seconds)
    has_fixed_length = {"pretrain.max_steps", "pretrain.num_train_epochs", "pretrain.revised_ends"} & set(flags)
    if labels and is_ours_to_size and not has_fixed_length:  # with no labels, the gist loss trains the embedding
        chosen |= choose_losses(pace, seconds)
    if labels:
        chosen |= choose_finetuning(task, labels, recipe.finetune.batch_size)
    return recipe_with(names, flags, chosen)
