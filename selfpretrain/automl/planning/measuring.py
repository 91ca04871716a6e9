"""Measure the data and the device, once, for the planner."""

import timeit

import numpy as np

from selfpretrain.automl.planning import sizing
from selfpretrain.automl.planning.facts import Encoder, Facts
from selfpretrain.config.merge import Recipe
from selfpretrain.data.task import TaskData
from selfpretrain.models.devices import measured_speed
from selfpretrain.tasks import KINDS
from selfpretrain.training.runs.arguments import device_of, precision_of
from selfpretrain_runtime.members.ngrams import count

QUANTILES = np.linspace(0.01, 0.99, 50)  # of the rows' lengths
PROBE_TEXTS = [f"The {place}th parcel left our warehouse on Monday, and has still not arrived." for place in range(200)]
# In the time of the probe, a linear model gets through this many tokens, with its vocabulary and weighting included.
PROBE_TOKENS = 2000


def counting_speed() -> float:
    """Return the tokens per second that the CPU turns into the features of a linear model."""
    return PROBE_TOKENS / min(timeit.repeat(lambda: count(PROBE_TEXTS, "characters", "caseless"), number=5, repeat=3))


def corpus_tokens(task: TaskData) -> float:
    """Estimate the tokens of the pretraining text. A passage counts once, however many questions it has."""
    total = 0.0
    for split in filter(len, task.corpus):
        distinct_texts = len(np.unique(split.marks["repeat"]))
        total += distinct_texts * sizing.text_lengths(task, split).mean()
    return float(total)


def measure(task: TaskData, recipe: Recipe, encoders: tuple[Encoder, ...] = ()) -> Facts:
    """Count the rows and the tokens, and time the device."""
    is_labelled = task.kind != "text"
    splits = {name: task.finetuning_rows(name, recipe) for name in ("train", "validation") if is_labelled}
    stage = recipe.finetune if is_labelled else recipe.pretrain
    speed = measured_speed(device_of(stage), precision_of(stage) != "fp32")
    lengths = sizing.text_lengths(task, splits.get("train"))
    if task.kind == "choice":  # the context is read again with each choice
        lengths = 2 * lengths
    labelled = len(splits.get("train", ()))
    return Facts(
        kind=task.kind,
        labelled_rows=labelled,
        unlabelled_rows=max(0, sum(map(len, task.corpus)) - labelled),
        validation_rows=len(splits.get("validation", ())),
        classes=len(task.classes),
        token_counts=tuple(np.quantile(lengths, QUANTILES).tolist()),
        corpus_tokens=corpus_tokens(task),
        whole_texts=not is_labelled or KINDS[task.kind].whole_texts,
        paired=task.is_paired,
        on_cpu=device_of(stage) == "cpu",
        inference_speed=speed.to_apply,
        training_speed=speed.to_train,
        counting_speed=counting_speed(),
        encoders=encoders,
        has_features=bool(task.corpus[0].side_layout),
    )
