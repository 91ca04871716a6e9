"""Accuracy for multiple choice."""

import numpy as np

from selfpretrain.tasks.metrics.scored_split import LITTLE_SKILL, Scored
from selfpretrain.tasks.metrics.whole_text import measure


def score_choices(logits: np.ndarray, labels: list[int | None]) -> Scored:
    truth = np.array([-1 if label is None else label for label in labels])
    labelled = truth >= 0
    scored = Scored({}, [], {"logits": logits, "labels": truth, "labelled": labelled})
    if labelled.any():
        measured = measure("classification", logits[labelled], truth[labelled])
        scored.metrics = {name: measured[name] for name in ("accuracy", "loss")}
        scored.constant = len(set(logits.argmax(1))) == 1 < len(set(truth[labelled]))
        guessing = np.mean(1 / np.isfinite(logits[labelled]).sum(1))
        scored.near_chance = measured["accuracy"] < guessing + LITTLE_SKILL * (1 - guessing)
    return scored
