"""The parts of `evaluate` that serve a decision: how the answered rows fare, and what changed against another model."""

from collections import Counter
from typing import Any

import numpy as np

from selfpretrain.data.task import TaskData
from selfpretrain.inference.reporting.diagnostics import confidence, labelled_pairs, resample, rows_right
from selfpretrain.inference.reporting.report import class_scores
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.claims import claims_of
from selfpretrain.tasks.metrics.comparison import interval
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.scorer import Scorer
from selfpretrain_runtime.familiarity import MIN_FAMILIARITY
from selfpretrain_runtime.labelling import Labeller
from selfpretrain_runtime.recall import Catch
from selfpretrain_runtime.system import System

MOST_NAMED = 5  # classes in one sentence
FEWEST_TO_NAME = 5  # answers of a class, for its precision to be quoted


def by_class(task: TaskData, scored: Scored) -> dict[str, dict[str, float]] | None:
    """Return each class's precision, recall and F1, or None for a task without classes."""
    mentions = KINDS[task.kind].mentions  # lists the classes or the entities that a label asserts
    return class_scores(mentions, labelled_pairs(task, scored)) if mentions else None


def answered(task: TaskData, scored: Scored, labeller: Labeller, familiarity: np.ndarray | None) -> dict[str, Any]:
    """Return the coverage and the precision of the answers that `predict` gives with the same flags.

    `familiarity` is how like the training texts each row is. A model that is not a fit has none.
    A class's `share` is its part of all the answers given, and `limit` is the probability that an answer needs.
    """
    options, scorer = labeller.options, Scorer(KINDS[task.kind], labeller.system.decoder, task.class_ids)
    is_sure, threshold = confidence(task, scored) >= (options.min_probability or 0), 0.0
    if labeller.promise:  # for --precision. It was measured on familiar texts, so it is not made for others.
        threshold = labeller.promise.threshold
        if familiarity is not None:
            is_sure &= familiarity >= MIN_FAMILIARITY
    possible, given, right = Counter[str](), Counter[str](), Counter[str]()
    for example, row, sure in zip(task.splits["test"].examples(), scored.predictions, is_sure, strict=True):
        for claim in claims_of(scorer, example, row):
            possible[claim.name] += 1
            given[claim.name] += bool(sure and claim.probability >= threshold)
            right[claim.name] += bool(sure and claim.probability >= threshold and claim.is_right)

    def figures(count: int, of: int, correct: int) -> dict[str, Any]:
        return {"count": count, "coverage": count / max(1, of), "precision": correct / count if count else None}

    # The least precise class comes first, and one with no answer last. A choice or a span has the name "".
    classes = {
        name: figures(given[name], possible[name], right[name]) | {"share": given[name] / max(1, given.total())}
        for name in sorted(filter(None, possible), key=lambda name: right[name] / given[name] if given[name] else 2)
    }
    overall = figures(given.total(), possible.total(), right.total())
    return {"limit": max(threshold, options.min_probability or 0), **overall, "by_class": classes}


def on_answered(found: dict[str, Any]) -> list[str]:
    """Put what `answered` found into sentences."""
    if not found["count"]:
        return ["No answer is sure enough."]
    lines = [f"It gives {found['coverage']:.1%} of its answers, and {found['precision']:.1%} of those are right."]
    worst = [
        f"{name} ({figures['precision']:.0%} of {figures['count']:,})"
        for name, figures in found["by_class"].items()
        if figures["count"] >= FEWEST_TO_NAME and figures["precision"] < found["precision"]
    ]
    if worst:
        lines.append(f"The least precise classes are {', '.join(worst[:MOST_NAMED])}.")
    return lines


def caught(task: TaskData, scored: Scored, system: System, catch: Catch) -> dict[str, Any]:
    """Return the recall and the precision that one class gets under `--recall`."""
    name, examples = system.decoder.classes[catch.column], list(task.splits["test"].examples())
    probabilities = np.asarray(system.decoder.probabilities(scored.arrays["logits"], examples))[:, catch.column]
    pairs = labelled_pairs(task, scored)
    is_true, was_given = (
        np.array([name in (side if isinstance(side, list) else [side]) for side in sides])
        for sides in zip(*pairs, strict=True)
    )
    is_given = was_given | (probabilities >= catch.threshold)
    right = int(np.sum(is_true & is_given))
    counts = {"rows": int(is_true.sum()), "given": int(is_given.sum())}
    shares = {"recall": right / max(1, counts["rows"]), "precision": right / max(1, counts["given"])}
    return {"class": name, "limit": catch.threshold, **counts, **shares}


def on_caught(found: dict[str, Any]) -> str:
    """Put what `caught` found into a sentence."""
    return (
        f"With --recall, it catches {found['recall']:.1%} of the {found['rows']:,} rows of {found['class']}. It gives "
        f"that class to {found['given']:,} rows, and {found['precision']:.1%} of those are right."
    )


def against(task: TaskData, metric: str, scored: Scored, other_task: TaskData, other: Scored) -> dict[str, Any]:
    """Compare two models by a paired bootstrap. The tasks have the same rows, each with its model's classes."""
    resampled = resample(task, metric, {"new": scored, "old": other})
    found: dict[str, Any] = {
        "score": other.metrics[metric],
        "difference": scored.metrics[metric] - other.metrics[metric],
    }
    found |= {"interval": interval(resampled["new"] - resampled["old"]), "fixed": None, "broken": None}
    if task.kind != "regression":  # a number is neither right nor wrong
        now = rows_right(task, labelled_pairs(task, scored))
        before = rows_right(other_task, labelled_pairs(other_task, other))
        found |= {"fixed": int((now & ~before).sum()), "broken": int((before & ~now).sum())}
    new_scores, old_scores = by_class(task, scored) or {}, by_class(other_task, other) or {}
    worse = {
        name: {"support": scores["support"], "f1": scores["f1"], "f1_before": old_scores[name]["f1"]}
        for name, scores in new_scores.items()
        if scores["f1"] < old_scores.get(name, scores)["f1"]
    }
    lost = {name: (scores["f1_before"] - scores["f1"]) * scores["support"] for name, scores in worse.items()}
    return found | {"worse_classes": {name: worse[name] for name in sorted(worse, key=lambda name: -lost[name])}}


def on_against(found: dict[str, Any]) -> list[str]:
    """Put what `against` found into sentences."""
    difference, low, high = (100 * value for value in (found["difference"], *found["interval"]))
    finding = "not clearly different from"
    if low > 0:
        finding = "better than"
    elif high < 0:
        finding = "worse than"
    lines = [f"It is {finding} {found['model']}: {difference:+.1f} points (95% interval {low:+.1f} to {high:+.1f})."]
    if found["fixed"] is not None:
        lines.append(f"It fixes {found['fixed']:,} rows, and breaks {found['broken']:,}.")
    worse = [
        f"{name} ({100 * scores['f1_before']:.0f} to {100 * scores['f1']:.0f})"
        for name, scores in found["worse_classes"].items()
    ]
    if worse:
        lines.append(f"F1 fell most for {', '.join(worse[:MOST_NAMED])}.")
    return lines
