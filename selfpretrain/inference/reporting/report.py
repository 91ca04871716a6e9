"""Render the report of `evaluate`, and the parts that `fit`'s shares. A page has no scripts and no outside files."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2

from selfpretrain.data.task import TaskData
from selfpretrain.inference.reporting import figures
from selfpretrain.inference.reporting.diagnostics import labelled_pairs
from selfpretrain.inference.reporting.entity_errors import entity_errors
from selfpretrain.inference.reporting.worst_errors import worst_errors
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.kind import Pairs
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.tables.labels import in_order
from selfpretrain_runtime.system import System

TEMPLATES = Path(__file__).with_name("templates")
MOST_IN_MATRIX = 100  # classes in a confusion matrix
MOST_CONFUSIONS = 10  # pairs of classes that are listed as confused


def class_scores(mentions: Callable[[Any], set[tuple[Any, ...]]], pairs: Pairs) -> dict[str, dict[str, float]]:
    """Return each class's support, precision, recall and F1. `mentions` gives the classes or entities in a label."""
    true, given, right = Counter[str](), Counter[str](), Counter[str]()
    for label, predicted in pairs:
        wanted, found = mentions(label), mentions(predicted)
        for counter, items in ((true, wanted), (given, found), (right, wanted & found)):
            counter.update(item[0] for item in items)
    return {
        name: {
            "support": true[name],
            "precision": right[name] / max(1, given[name]),
            "recall": right[name] / true[name],
            "f1": 2 * right[name] / (true[name] + given[name]),
        }
        for name in in_order(true)
    }


def confusion(pairs: Pairs) -> dict[str, Any]:
    """Return the confusion matrix, unless there are too many classes, and the commonest mistakes."""
    counts = Counter((str(label), str(predicted)) for label, predicted in pairs)
    names = in_order({name for pair in counts for name in pair})
    mistakes = [(*pair, count) for pair, count in counts.most_common() if pair[0] != pair[1]]
    matrix = [[counts[true, given] for given in names] for true in names] if len(names) <= MOST_IN_MATRIX else None
    return {"names": names, "matrix": matrix, "mistakes": mistakes[:MOST_CONFUSIONS]}


def render(template: Path, task: TaskData, scored: dict[str, Scored], variables: dict[str, Any]) -> str:
    """Render a page from its `variables`, adding what both reports show of the errors of `scored["best"]`.

    `variables` must have `whose`, that system in words, and `model_error`, the calibration error of a fit's `model/`.
    """
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["points"] = lambda value, sign="": f"{100 * value:{sign}.1f}"
    environment.filters["count"] = "{:,}".format
    pairs = {name: labelled_pairs(task, result) for name, result in scored.items()}
    best_pairs, kind = pairs["best"], KINDS[task.kind]
    is_regression = kind.name == "regression"
    return environment.get_template(template.name).render(
        **variables,
        about=kind,
        scatter_figure=figures.scatter_figure(*map(list, zip(*best_pairs, strict=True))) if is_regression else None,
        by_class=kind.mentions and {name: class_scores(kind.mentions, result) for name, result in pairs.items()},
        confusion=kind.confused and confusion(kind.confused(best_pairs)),
        errors=entity_errors(task, scored["best"]) if kind.head == "TokenClassification" else None,
    )


def evaluation_page(findings: list[str], result: dict[str, Any], task: TaskData, scored: Scored, system: System) -> str:
    """Return the report.html of `evaluate`."""
    is_tagger = KINDS[task.kind].head == "TokenClassification"  # `render` lists its errors, by entity
    variables = {
        "title": f"{Path(result['model']).resolve().name} on {Path(result['file']).name}",
        "findings": findings,
        "whose": "the model",
        "model_error": None,
        "worst": None if is_tagger else worst_errors(task, scored, labelled_pairs(task, scored), system),
    }
    shown = {key: value for key, value in result.items() if key != "by_class"}  # `render` has its own
    return render(TEMPLATES / "evaluation.html.jinja", task, {"best": scored}, shown | variables)
