"""What a score alone does not tell: the score of guessing, how far probabilities can be trusted, and rare classes."""

from collections import Counter
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from selfpretrain.data.task import Split, TaskData
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.kind import Pairs
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.qa import compare_answer
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.labels import in_order

BANDS = 10
THRESHOLDS = (0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
FEWEST_TO_LEARN, FEWEST_TO_TEST, MOST_NAMED = 5, 3, 20


def metrics_of(task: TaskData, scored: Scored) -> dict[str, float]:
    """For regression, with the errors in the labels' own unit."""
    if task.kind != "regression":
        return scored.metrics
    errors = (scored.arrays["logits"][:, 0].astype(float) - scored.arrays["labels"])[scored.arrays["labelled"]]
    return scored.metrics | {"rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(np.abs(errors).mean())}


def guess(task: TaskData, train: Split, validation: Split) -> dict[str, Any] | None:
    """The test score of a model that never reads the text."""
    kind = KINDS[task.kind]
    if not kind.guess:
        return None
    scorer = Scorer(kind, kind.decoder(task.classes), task.class_ids, task.metric)
    learnt, held_out, test = (list(split.examples()) for split in (train, validation, task.splits["test"]))
    scorer = scorer.tuned(kind.guess(scorer, learnt, held_out), held_out)
    scored = scorer.scored(kind.guess(scorer, learnt, test), test)
    metrics = {name: value for name, value in metrics_of(task, scored).items() if name != "loss"}
    return {"score": metrics[scorer.metric], "test": metrics}


def sureness(task: TaskData, scored: Scored) -> np.ndarray:
    decoder = KINDS[task.kind].decoder.of({"classes": task.classes, "cut": scored.arrays.get("cut")})
    return decoder.sureness(scored.arrays.get("logits", np.zeros(0)), scored.predictions)


def calibration(task: TaskData, scored: Scored) -> dict[str, Any] | None:
    """By band of stated probability, how often it came true. `error` is the mean gap between the two."""
    if task.kind != "classification" and task.kind != "multilabel":
        return None
    logits, truth = (scored.arrays[name][scored.arrays["labelled"]] for name in ("logits", "labels"))
    if task.kind == "multilabel":
        stated, right = expit(logits).ravel(), truth.ravel()
    else:
        stated, right = softmax(logits, 1).max(1), logits.argmax(1) == truth
    places, bands = np.minimum((stated * BANDS).astype(int), BANDS - 1), []
    for place in np.unique(places).tolist():
        inside = places == place
        means = {"stated": float(stated[inside].mean()), "right": float(right[inside].mean())}
        bands.append({"from": place / BANDS, "to": (place + 1) / BANDS, "count": int(inside.sum()), **means})
    return {
        "error": sum(band["count"] * abs(band["stated"] - band["right"]) for band in bands) / len(stated),
        "bands": bands,
    }


def rows_right(task: TaskData, pairs: Pairs) -> np.ndarray:
    if mentions := KINDS[task.kind].mentions:
        return np.array([mentions(label) == mentions(predicted) for label, predicted in pairs])
    return np.array([compare_answer(predicted, label["text"])[0] for label, predicted in pairs], bool)


def coverage(task: TaskData, scored: Scored, pairs: Pairs) -> list[dict[str, float]] | None:
    """For each `--min_probability`, the share of rows that still get a prediction, and how many of those are right."""
    if "probability" not in KINDS[task.kind].decoder.columns:
        return None
    sure, right = sureness(task, scored)[task.splits["test"].marks["labelled"]], rows_right(task, pairs)
    kept = {least: sure >= least for least in THRESHOLDS if (sure >= least).any()}
    return [
        {
            "min_probability": least,
            "count": int(own.sum()),
            "share": own.mean().item(),
            "right": right[own].mean().item(),
        }
        for least, own in kept.items()
    ]


def rare_classes(task: TaskData, train: Split) -> dict[str, list[str]]:
    mentions = KINDS[task.kind].mentions
    if not mentions:
        return {"to_learn": [], "to_test": []}

    def counts(split: Split) -> Counter[str]:
        names = (item[0] for label in split.labels if label is not None for item in mentions(label))
        return Counter(task.classes[task.class_ids[name]] if name in task.class_ids else name for name in names)

    in_train, in_test = counts(train), counts(task.splits["test"])
    names = in_order({*counts(task.splits["train"]), *counts(task.splits["validation"]), *in_test})
    return {
        "to_learn": [name for name in names if in_train[name] < FEWEST_TO_LEARN],
        "to_test": [name for name in names if in_test[name] < FEWEST_TO_TEST],
    }


def notes_on_rare(rare: dict[str, list[str]]) -> list[str]:
    openings = {
        "to_learn": f"Too rare to learn, with under {FEWEST_TO_LEARN} training examples",
        "to_test": f"Too rare to test, with under {FEWEST_TO_TEST} test examples",
    }
    notes = []
    for key, names in rare.items():
        more = f", and {len(names) - MOST_NAMED:,} more that summary.json lists" if len(names) > MOST_NAMED else ""
        notes += [f"{openings[key]}: {', '.join(names[:MOST_NAMED])}{more}."] if names else []
    return notes
