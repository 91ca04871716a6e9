"""What `evaluate` adds for a decision: how the answered rows fare, and what changed against another model."""

from collections import Counter
from typing import Any

import numpy as np

from selfpretrain.data.task import TaskData
from selfpretrain.inference.reporting.diagnostics import labelled_pairs, resample, rows_right, sureness
from selfpretrain.inference.reporting.report import class_scores
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.claims import claims_of
from selfpretrain.tasks.metrics.comparison import interval
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.scorer import Scorer
from selfpretrain_runtime.familiarity import FOREIGN
from selfpretrain_runtime.labelling import Labeller

MOST_NAMED, FEWEST_TO_NAME = 5, 5


def by_class(task: TaskData, scored: Scored) -> dict[str, dict[str, float]] | None:
    mentions = KINDS[task.kind].mentions
    return class_scores(mentions, labelled_pairs(task, scored)) if mentions else None


def answered(task: TaskData, scored: Scored, labeller: Labeller, familiarity: np.ndarray | None) -> dict[str, Any]:
    """The answers that `predict` gives with the same flags."""
    wishes, scorer = labeller.wishes, Scorer(KINDS[task.kind], labeller.system.decoder, task.class_ids)
    is_sure, limit = sureness(task, scored) >= (wishes.min_probability or 0), 0.0
    if labeller.promise:
        limit = labeller.promise.limit
        is_sure &= True if familiarity is None else familiarity >= FOREIGN
    possible, given, right = Counter[str](), Counter[str](), Counter[str]()
    for example, row, sure in zip(task.splits["test"].examples(), scored.predictions, is_sure, strict=True):
        for claim in claims_of(scorer, example, row):
            possible[claim.name] += 1
            given[claim.name] += bool(sure and claim.probability >= limit)
            right[claim.name] += bool(sure and claim.probability >= limit and claim.is_right)

    def figures(count: int, of: int, correct: int) -> dict[str, Any]:
        return {"count": count, "coverage": count / max(1, of), "precision": correct / count if count else None}

    classes = {
        name: figures(given[name], possible[name], right[name]) | {"share": given[name] / max(1, given.total())}
        for name in sorted(filter(None, possible), key=lambda name: right[name] / given[name] if given[name] else 2)
    }
    whole = figures(given.total(), possible.total(), right.total())
    return {"limit": max(limit, wishes.min_probability or 0), **whole, "by_class": classes}


def on_answered(found: dict[str, Any]) -> list[str]:
    if not found["count"]:
        return ["No answer is sure enough."]
    lines = [f"It gives {found['coverage']:.1%} of its answers, and {found['precision']:.1%} of those are right."]
    worst = [
        f"{name} ({own['precision']:.0%} of {own['count']:,})"
        for name, own in found["by_class"].items()
        if own["count"] >= FEWEST_TO_NAME and own["precision"] < found["precision"]
    ]
    return lines + [f"The least precise classes are {', '.join(worst[:MOST_NAMED])}."] * bool(worst)


def against(task: TaskData, metric: str, scored: Scored, other_task: TaskData, other: Scored) -> dict[str, Any]:
    """The tasks have the same rows, each with its model's classes."""
    resampled = resample(task, metric, {"new": scored, "old": other})
    found: dict[str, Any] = {
        "score": other.metrics[metric],
        "difference": scored.metrics[metric] - other.metrics[metric],
    }
    found |= {"interval": interval(resampled["new"] - resampled["old"]), "fixed": None, "broken": None}
    if task.kind != "regression":  # a number is neither right nor wrong
        now, before = (rows_right(own, labelled_pairs(own, its)) for own, its in ((task, scored), (other_task, other)))
        found |= {"fixed": int((now & ~before).sum()), "broken": int((before & ~now).sum())}
    ours, theirs = by_class(task, scored) or {}, by_class(other_task, other) or {}
    worse = {
        name: {"support": own["support"], "f1": own["f1"], "f1_before": theirs[name]["f1"]}
        for name, own in ours.items()
        if own["f1"] < theirs.get(name, own)["f1"]
    }
    lost = {name: (own["f1_before"] - own["f1"]) * own["support"] for name, own in worse.items()}
    return found | {"worse_classes": {name: worse[name] for name in sorted(worse, key=lambda name: -lost[name])}}


def on_against(found: dict[str, Any]) -> list[str]:
    difference, low, high = (100 * value for value in (found["difference"], *found["interval"]))
    finding = "better than" if low > 0 else "worse than" if high < 0 else "not clearly different from"
    lines = [f"It is {finding} {found['model']}: {difference:+.1f} points (95% interval {low:+.1f} to {high:+.1f})."]
    if found["fixed"] is not None:
        lines.append(f"It fixes {found['fixed']:,} rows, and breaks {found['broken']:,}.")
    worse = [
        f"{name} ({100 * own['f1_before']:.0f} to {100 * own['f1']:.0f})"
        for name, own in found["worse_classes"].items()
    ]
    return lines + [f"F1 fell most for {', '.join(worse[:MOST_NAMED])}."] * bool(worse)
