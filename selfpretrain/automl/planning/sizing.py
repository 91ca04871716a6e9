"""Fit the model, the batches and the numbers of steps to the data, the machine and the time allowed."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from selfpretrain.automl.planning.facts import Facts
from selfpretrain.config.merge import Recipe
from selfpretrain.config.request import is_recipe, requested_recipe
from selfpretrain.config.schema import Finetune
from selfpretrain.data.task import Split, TaskData
from selfpretrain.tasks import KINDS

# model part: its weights outside the embeddings
LADDER = {"tiny": 0.26e6, "mini": 3.1e6, "small": 9.4e6}
TOKENS_PER_WEIGHT = 15  # a larger model is worth it only if the text can give it this many
# The time must give it this many. mini draws level with tiny at about two, and then has dearer finetuning to pay for.
TOKENS_PER_WEIGHT_IN_TIME = {"mini": 5, "small": 15}
CHARACTERS_PER_TOKEN = 3.5
TOKENS_PER_STEP = 2500  # for tiny; larger models take more
MOST_PASSES, FEWEST_PASSES_FOR_GIST = 50, 3
LOGGED_SHARE = 0.04  # of a run: 25 points on its curve
SECONDS_BETWEEN_SAVES = 300
SAFE_RATE = 2e-3
RATE_FACTORS = (1, 0.4, 2)  # the learning rates to try while there is time, against the model's own
MANY_CLASSES = 10
MOST_TOKENS_FOR_DROPOUT = 100_000  # of labelled text; with more, the epochs are few and dropout harms random weights
FEWEST_STEPS, FEWEST_STEPS_FOR_MANY_CLASSES = 250, 600  # of finetuning
LONG_DOCUMENTS: dict[str, Any] = {"finetune.train_on_ends": True, "finetune.windows": True, "finetune.doc_stride": 0}
PRETRAINING_SHARE, SHARE_BESIDE_PUBLISHED = 0.5, 0.2  # of the budget, roughly
# What an earlier fit's recipe.yaml holds for its own budget. A new budget decides these anew.
BY_THE_CLOCK = "pretrain.revised_ends finetune.revised_ends finetune.learning_rates".split()


@dataclass
class Pace:
    """The speed of pretraining, by the cost model."""

    step_seconds: float
    steps_an_epoch: float


def text_lengths(task: TaskData, split: Split | None = None) -> np.ndarray:
    """Rough token counts of a sample of rows. Bytes stand in for characters, as other scripts take more tokens."""
    sample = (split or task.corpus[0]).subset(2000, 0).examples()
    return np.array([len(" ".join(KINDS[task.kind].texts(row)).encode()) for row in sample]) / CHARACTERS_PER_TOKEN + 2


def has_many_classes(task: TaskData) -> bool:
    return task.kind == "classification" and len(task.classes) > MANY_CLASSES


def choose_for_task(task: TaskData, labelled_rows: int, weighted: bool = False) -> dict[str, Any]:
    """What follows from the kind of labels and their number."""
    chosen = {"finetune.batch_size": 64 if labelled_rows > 5000 else 32} | KINDS[task.kind].fit_settings
    if has_many_classes(task) and not weighted:
        chosen["finetune.label_smoothing_factor"] = 0.1
    return chosen


def choose_noise(task: TaskData, labelled_tokens: float) -> dict[str, Any]:
    """Against learning a few labels by heart, some dropout and less noise do better than noise alone."""
    if task.kind == "classification" and not task.is_paired and labelled_tokens <= MOST_TOKENS_FOR_DROPOUT:
        return {"finetune.dropout": 0.1, "finetune.embedding_noise": 0.7}
    return {}


def choose_lengths(lengths: np.ndarray, model: str, task: TaskData) -> dict[str, Any]:
    """Long documents are learnt from their ends, so that every row gets its turn. They are predicted whole."""
    usual, is_whole_text = np.quantile(lengths, 0.95), "train_on_ends" in KINDS[task.kind].keys
    length, reading = next((length for length in (128, 256) if usual <= length), 512), {}
    if is_whole_text and not task.is_paired and usual > (256 if model == "tiny" else 512):
        length, reading = 128 if model == "tiny" else 512, LONG_DOCUMENTS
    rows = TOKENS_PER_STEP * math.sqrt(LADDER[model] / LADDER["tiny"]) / np.minimum(lengths, length).mean()
    rows = int(np.clip(2 ** round(math.log2(rows)), 8, 512))
    return {"pretrain.max_seq_length": length, "finetune.max_seq_length": length, "pretrain.batch_size": rows} | reading


def choose_model(pace: Pace, corpus_tokens: float, seconds: float) -> str:
    """The largest model that both the time and the text can feed. `pace` is tiny's."""
    tiny_tokens = seconds / (pace.step_seconds * pace.steps_an_epoch) * corpus_tokens
    for name in ("small", "mini"):
        weights = LADDER[name]
        has_time = tiny_tokens * LADDER["tiny"] / weights >= TOKENS_PER_WEIGHT_IN_TIME[name] * weights
        has_text = MOST_PASSES * corpus_tokens >= TOKENS_PER_WEIGHT * weights
        if has_time and has_text:
            return name
    return "tiny"


def wanted_epochs(steps_an_epoch: float, fewest_steps: int = FEWEST_STEPS) -> float:
    """Eight, but more to reach the fewest steps, and as few as three to stay within 5,000."""
    return float(np.clip(max(fewest_steps / steps_an_epoch, min(8, 5000 / steps_an_epoch)), 3, 30))


def learning_rates(rate: float, factors: tuple[float, ...], steps: float) -> list[float]:
    """The model's rate suits runs of up to 1,000 steps, and longer ones want less."""
    rate *= float(np.clip(math.sqrt(1000 / max(1, steps)), 0.4, 1))
    return [float(f"{rate * factor:.2g}") for factor in factors]


def rates_from_random(rates: list[float], settings: Finetune) -> list[float]:
    """Without layer decay the encoder takes the whole rate, and does best at about half."""
    return [rate / 2 for rate in rates] if settings.random_layer_decay else rates


def choose_finetuning(task: TaskData, rows: int, batch_size: int) -> dict[str, Any]:
    """The most epochs that are worth their time. The clock may allow fewer."""
    fewest_steps = FEWEST_STEPS_FOR_MANY_CLASSES if has_many_classes(task) else FEWEST_STEPS
    epochs = wanted_epochs(math.ceil(rows / batch_size), fewest_steps)
    return {"finetune.num_train_epochs": round(epochs), "finetune.logging_steps": LOGGED_SHARE}


def lower_rate(rate: float) -> float:
    """After a collapse. From a wild rate, it goes straight to one that is usually safe."""
    return float(f"{min(rate / 4, SAFE_RATE):.2g}")


def choose_losses(pace: Pace, seconds: float) -> dict[str, Any]:
    """The gist loss helps once the text has been seen several times. Until then it only slows the masked loss down."""
    passes = seconds / (pace.step_seconds * pace.steps_an_epoch)
    return {"pretrain.gist_weight": 0} if passes < FEWEST_PASSES_FOR_GIST else {}


def choose_pretraining(pace: Pace, held_out_share: float, seconds: float) -> dict[str, Any]:
    """The most steps that the text can feed. The clock may allow fewer, so the intervals are shares of the run."""
    chosen: dict[str, Any] = {
        "max_steps": int(max(200, MOST_PASSES * pace.steps_an_epoch)),
        "logging_steps": LOGGED_SHARE,
        "save_steps": round(min(0.25, SECONDS_BETWEEN_SAVES / seconds), 6),
    }
    scoring = pace.step_seconds * pace.steps_an_epoch * held_out_share / 2
    chosen |= {"eval_steps": 0.25} if scoring < 0.01 * seconds else {"eval_strategy": "no"}  # then only at the end
    return {f"pretrain.{key}": value for key, value in chosen.items()}


def own_weights(recipe: Recipe) -> float:
    """Return the weights of the recipe's encoder outside its embeddings, in millions."""
    encoder = recipe.encoder
    if not (encoder.num_hidden_layers and encoder.hidden_size and encoder.intermediate_size):
        return LADDER["tiny"] / 1e6
    return (
        encoder.num_hidden_layers
        * encoder.hidden_size
        * (4 * encoder.hidden_size + 2 * encoder.intermediate_size)
        / 1e6
    )


def pace_of(recipe: Recipe, facts: Facts) -> Pace:
    length = recipe.pretrain.max_seq_length
    tokens_a_step = recipe.pretrain.batch_size * np.minimum(facts.token_counts, length).mean()
    if not facts.whole_texts and facts.paired:  # questions stand apart from their passages, and most rows are questions
        tokens_a_step /= 3
    step_seconds = tokens_a_step * facts.seconds_a_token(own_weights(recipe), trains=True)
    return Pace(float(step_seconds), float(facts.corpus_tokens / tokens_a_step))


def recipe_with(names: list[str], flags: dict[str, Any], chosen: dict[str, Any]) -> Recipe:
    """The user's own flags outrank whatever was chosen for them."""
    if "pretrain.num_train_epochs" in flags:
        chosen = {key: value for key, value in chosen.items() if key != "pretrain.max_steps"}
    recipe = requested_recipe(names, chosen | flags)
    recipe.suit(recipe.data.kind)
    return recipe


def settings_for(model: str, task: TaskData, facts: Facts, asked: Recipe) -> dict[str, Any]:
    """Return the settings that follow from the data alone."""
    lengths, labels = text_lengths(task), facts.labelled_rows
    chosen = {"model": model, **choose_lengths(lengths, model, task)}
    if labels:
        chosen |= choose_for_task(task, labels, bool(asked.finetune.class_weights))
        chosen |= choose_noise(task, labels * lengths.mean())
    return chosen


def sized_recipe(names: list[str], flags: dict[str, Any], task: TaskData, facts: Facts, budget: float) -> Recipe:
    """Return the recipe of our own networks, with the model, batches and steps that suit the data and the budget."""
    labels, model, asked = facts.labelled_rows, flags.get("model", "tiny"), recipe_with(names, flags, {})
    seconds = budget * (1 if not labels else SHARE_BESIDE_PUBLISHED if facts.encoders else PRETRAINING_SHARE)
    chosen: dict[str, Any] = dict.fromkeys(BY_THE_CLOCK)
    # A recipe file, or a model that is not one of the small ones, keeps its own batches and lengths.
    is_ours_to_size = model in LADDER and not any(map(is_recipe, names))
    if is_ours_to_size and "model" not in flags and not asked.finetune.pretrained:
        tiny = recipe_with(names, flags, settings_for(model, task, facts, asked))
        model = choose_model(pace_of(tiny, facts), facts.corpus_tokens, seconds)
    if is_ours_to_size:
        chosen |= settings_for(model, task, facts, asked)

    recipe = recipe_with(names, flags, chosen)
    pace, held_out = pace_of(recipe, facts), len(task.splits.get("validation", ())) / sum(map(len, task.corpus))
    chosen |= choose_pretraining(pace, held_out, seconds)
    has_fixed_length = {"pretrain.max_steps", "pretrain.num_train_epochs", "pretrain.revised_ends"} & set(flags)
    if labels and is_ours_to_size and not has_fixed_length:  # with no labels, the gist's vector is what is wanted
        chosen |= choose_losses(pace, seconds)
    if labels:
        chosen |= choose_finetuning(task, labels, recipe.finetune.batch_size)
    return recipe_with(names, flags, chosen)
