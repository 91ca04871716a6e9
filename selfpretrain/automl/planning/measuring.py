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

QUANTILES = np.linspace(0.01, 0.99, 50)
PROBE_TEXTS = [f"The {place}th parcel left our warehouse on Monday, and has still not arrived." for place in range(200)]
PROBE_TOKENS = 2000  # worth of work, with the vocabulary and the weighting that follow the counting


def counting_speed() -> float:
    """Return the tokens a second that the host turns into the features of a linear model."""
    return PROBE_TOKENS / min(timeit.repeat(lambda: count(PROBE_TEXTS, "characters", "caseless"), number=5, repeat=3))


def corpus_tokens(task: TaskData) -> float:
    """A passage counts once, however many questions it has."""
    splits = [split for split in task.corpus if len(split)]
    return float(sum(len(np.unique(own.marks["repeat"])) * sizing.text_lengths(task, own).mean() for own in splits))


def measure(task: TaskData, recipe: Recipe, encoders: tuple[Encoder, ...] = ()) -> Facts:
    is_labelled = task.kind != "text"
    rows = {role: task.finetuning_rows(role, recipe) for role in ("train", "validation") if is_labelled}
    stage = recipe.finetune if is_labelled else recipe.pretrain
    speed = measured_speed(device_of(stage), precision_of(stage) != "fp32")
    lengths = sizing.text_lengths(task, rows.get("train"))
    if task.kind == "choice":  # the context is read again with each choice
        lengths = 2 * lengths
    labelled = len(rows.get("train", ()))
    return Facts(
        kind=task.kind,
        labelled_rows=labelled,
        unlabelled_rows=max(0, sum(map(len, task.corpus)) - labelled),
        validation_rows=len(rows.get("validation", ())),
        classes=len(task.classes),
        token_counts=tuple(np.quantile(lengths, QUANTILES).tolist()),
        corpus_tokens=corpus_tokens(task),
        whole_texts=not is_labelled or KINDS[task.kind].whole_texts,
        paired=task.is_paired,
        on_cpu=device_of(stage) == "cpu",
        applying_speed=speed.to_apply,
        training_speed=speed.to_train,
        counting_speed=counting_speed(),
        encoders=encoders,
    )
