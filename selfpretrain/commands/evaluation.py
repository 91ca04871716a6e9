"""`selfpretrain evaluate`: score a saved model on labelled rows."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.commands import labelled
from selfpretrain.data.classes import class_ids_for
from selfpretrain.data.sources import file_source
from selfpretrain.data.store import store
from selfpretrain.data.task import Split, TaskData
from selfpretrain.errors import InputError
from selfpretrain.formats.files import expand
from selfpretrain.kinds import KINDS
from selfpretrain.outputs import Outputs
from selfpretrain.prediction.saved import Saved
from selfpretrain.prediction.system import load_system, scored_by
from selfpretrain.recipe.flags import pop_switch
from selfpretrain.reporting import diagnostics
from selfpretrain.reporting.report import evaluation_page
from selfpretrain.reporting.summary import labelled_pairs, resample
from selfpretrain.runs.folder import FORMAT, RESULT
from selfpretrain.runs.seen import count_seen
from selfpretrain.scoring.comparison import interval
from selfpretrain.storage import digest
from selfpretrain_runtime.system import System

REPORT = "report.html"


def read_task(saved: Saved, system: System, name: str, flags: dict[str, Any]) -> TaskData:
    """Its test split is the file's labelled rows."""
    _, options = labelled.open_labelled(saved, system, name, flags)
    source = file_source("test", [name], options)
    stored = store(source, options, options.kind, "required", labelled.layout_of_training(system))
    for report in stored.reading.reports:
        report.log()
    test = Split(stored, np.flatnonzero(stored.marks["labelled"]))
    if not len(test):
        raise InputError(f"{name} has no labels to score. To label it, use `selfpretrain predict`.")
    found, reports = list(stored.reading.classes), stored.reading.reports
    class_ids = class_ids_for(system.decoder.classes, found)
    return TaskData(stored.kind, {"test": test}, [], found, reports, system.decoder.classes, class_ids, options.metric)


def find_unseen(system: System, task: TaskData) -> dict[str, int]:
    labels = [example["label"] for example in task.splits["test"].examples()]
    unseen = labelled.unseen_classes(system, labels, task.class_ids)
    if unseen and all(labelled.classes_in(system, label) <= set(unseen) for label in labels):
        raise InputError(
            f"{task.splits['test'].source}: the model knows none of its labels: {labelled.listed(unseen)}. "
            f"It knows {', '.join(system.decoder.classes[:10])}{', ...' * (len(system.decoder.classes) > 10)}."
        )
    return unseen


def notes_on(result: dict[str, Any], system: System, task: TaskData) -> list[str]:
    notes = []
    if unseen := result["unseen_labels"]:
        fate = "are left out of the score" if task.kind == "multilabel" else "count as errors"
        notes.append(f"Labels that the model has never seen {fate}. With their rows: {labelled.listed(unseen)}.")
    if any(
        name.isdigit() and name in task.class_ids and name not in system.decoder.classes for name in task.found_classes
    ):
        notes.append(f"The labels were read as the classes' numbers, where 0 is {system.decoder.classes[0]}.")
    if result["rows_trained_on"] is None:
        notes.append("The model has no record of its training rows, so any that are in this file are scored too.")
    for key, what in (("unlabelled_rows", "have no label"), ("skipped_rows", "could not be read")):
        notes += [f"{result[key]:,} more rows {what}, and are not scored."] * bool(result[key])
    return notes + [cuts for cuts in [system.remark_on_cuts()] if cuts]


def default_folder(model: str, name: str, result: dict[str, Any]) -> Path:
    words = f"{Path(model).resolve().name}-{Path(name).name.partition('.')[0]}-{digest(result)[:8]}"
    return Path("runs", "evaluate", re.sub(r"[^\w.]+", "-", words))


def evaluate_file(model: str, name: str, output_dir: str | None, flags: dict[str, Any]) -> str:
    """Returns what to tell the user."""
    inputs = [Path(model), *expand([name])]
    outputs = Outputs("evaluate", inputs, pop_switch(flags, "overwrite"), own_folder=not output_dir)
    if output_dir:
        outputs.check_folder(Path(output_dir), [RESULT, REPORT])
    saved = Saved(model)
    system = load_system(saved)
    task = read_task(saved, system, name, flags)
    every, metric, learnt = task.splits["test"], KINDS[system.kind].metric(task.metric), saved.trained_on()
    test = task.splits["test"] = every if learnt is None else every.where(~every.is_among(learnt))
    if not test:
        raise InputError(f"{name}: the model was trained on all of these rows, so they cannot show how good it is.")
    unseen = find_unseen(system, task)

    scored = scored_by(system, list(test.examples()), task.class_ids)
    metrics = diagnostics.metrics_of(task, scored)
    result: dict[str, Any] = {
        "format": FORMAT,
        "model": model,
        "file": name,
        "kind": task.kind,
        "metric": metric,
        "metrics": {"test": metrics},
        "interval": interval(resample(task, metric, {"model": scored})["model"]),
        "rows": {"test": len(test)},
        "unlabelled_rows": len(every.stored.marks) - len(every),
        "skipped_rows": sum(report.skipped for report in task.reports),
        "rows_trained_on": count_seen(every, learnt),
        "unseen_labels": unseen,
        "calibration": diagnostics.calibration(task, scored),
        "coverage": diagnostics.coverage(task, scored, labelled_pairs(task, scored)),
    }
    result["notes"] = notes_on(result, system, task)

    score, low, high = (100 * value for value in (metrics[metric], *result["interval"]))
    headline = f"On {len(test):,} rows, its {metric} is {score:.1f} (95% interval {low:.1f} to {high:.1f})."
    if trained := result["rows_trained_on"]:
        on_all = result["metrics"]["all"] = diagnostics.metrics_of(
            task, scored_by(system, list(every.examples()), task.class_ids)
        )
        headline += (
            f" That leaves out {trained:,} rows that it was trained on; with them it scores {100 * on_all[metric]:.1f}."
        )
    folder = Path(output_dir or default_folder(model, name, result))
    outputs.write_text(folder / REPORT, evaluation_page(headline, result, task, scored))
    outputs.write_text(folder / RESULT, json.dumps(result, indent=2, ensure_ascii=False) + "\n")
    notes = [f"Note: {note}" for note in result["notes"]]
    return "\n".join([headline, *notes, f"Result: {folder / RESULT}", f"Report: {folder / REPORT}"])
