"""`selfpretrain evaluate`: score a saved model on labelled rows."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.config.flags import pop_switch
from selfpretrain.data.classes import class_ids_for
from selfpretrain.data.copies import mark_copies
from selfpretrain.data.readers.files import expand
from selfpretrain.data.sources import file_source
from selfpretrain.data.splits import Split
from selfpretrain.data.store import store
from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError
from selfpretrain.inference import labelled_files, tables
from selfpretrain.inference.reporting import decisions, diagnostics
from selfpretrain.inference.reporting.diagnostics import labelled_pairs, resample
from selfpretrain.inference.reporting.report import evaluation_page
from selfpretrain.inference.saved import Saved
from selfpretrain.inference.system import load_system, scored_by, scorer_of
from selfpretrain.inference.writers import check_output
from selfpretrain.models.placement import Placement
from selfpretrain.outputs import Outputs
from selfpretrain.records import FORMAT, RESULT
from selfpretrain.storage import digest
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.metrics.comparison import interval
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.tables import renames
from selfpretrain.tasks.tables.labels import Example
from selfpretrain.tasks.tables.spans import span_example
from selfpretrain_runtime.labelling import Labeller
from selfpretrain_runtime.system import System

REPORT = "report.html"


def read_task(saved: Saved, system: System, name: str, flags: dict[str, Any]) -> TaskData:
    """Read a file as a task whose test split is its labelled rows."""
    _, options = labelled_files.open_labelled(saved, system, name, flags)
    source = file_source("test", [name], options)
    stored = store(source, options, options.kind, labels="required", layout=labelled_files.layout_of_training(system))
    for report in stored.reading.reports:
        report.log()
    if options.group_near_copies:
        mark_copies(stored)
    test = Split(stored, np.flatnonzero(stored.marks["labelled"]))
    if not len(test):
        raise InputError(f"{name} has no labels to score. To label it, use `selfpretrain predict`.")
    found, reports = list(stored.reading.classes), stored.reading.reports
    class_ids = class_ids_for(system.decoder.classes, found)
    return TaskData(stored.kind, {"test": test}, [], found, reports, system.decoder.classes, class_ids, options.metric)


def find_unseen(system: System, task: TaskData) -> dict[str, int]:
    """Return the labels that the model lacks, with their numbers of rows. Refuse a file that has only such labels."""
    labels = [example["label"] for example in task.splits["test"].examples()]
    unseen = labelled_files.unseen_classes(system, labels, task.class_ids)
    if unseen and all(labelled_files.classes_in(system, label) <= set(unseen) for label in labels):
        classes = system.decoder.classes
        known = ", ".join(classes[:10]) + (", ..." if len(classes) > 10 else "")
        raise InputError(
            f"{task.splits['test'].source}: the model knows none of its labels: {labelled_files.listed(unseen)}. "
            f"It knows {known}."
        )
    return unseen


def notes_on(result: dict[str, Any], system: System, task: TaskData) -> list[str]:
    """Return the caveats that the user should read beside the score."""
    notes = []
    if unseen := result["unseen_labels"]:
        fate = "are left out of the score" if task.kind == "multilabel" else "count as errors"
        notes.append(f"Labels that the model has never seen {fate}. With their rows: {labelled_files.listed(unseen)}.")
    if any(
        name.isdigit() and name in task.class_ids and name not in system.decoder.classes for name in task.found_classes
    ):
        notes.append(f"The labels were read as the classes' numbers, where 0 is {system.decoder.classes[0]}.")
    for unrecorded in result["without_record"]:
        notes.append(f"{unrecorded} has no record of its training rows, so any that are in this file are scored too.")
    if lacking := result.get("against", {}).get("unseen_labels"):
        notes.append(
            f"The other model lacks {labelled_files.listed(lacking)}. If it has them by another name, pass --rename."
        )
    for key, what in (("unlabelled_rows", "have no label"), ("skipped_rows", "could not be read")):
        if result[key]:
            notes.append(f"{result[key]:,} more rows {what}, and are not scored.")
    if warning := system.truncation_warning():
        notes.append(warning)
    return notes


def default_folder(model: str, name: str, result: dict[str, Any]) -> Path:
    """Return the output folder, named after the model, the file and a digest of the result."""
    words = f"{Path(model).resolve().name}-{Path(name).name.partition('.')[0]}-{digest(result)[:8]}"
    return Path("runs", "evaluate", re.sub(r"[^\w.]+", "-", words))


@dataclasses.dataclass
class Contender:
    """A model to score."""

    saved: Saved
    as_trained: System
    system: System  # with its classes renamed
    learnt: np.ndarray | None  # the hashes of its training rows, if it has kept them

    @classmethod
    def of(cls, saved: Saved, names: renames.Renames, placement: Placement) -> "Contender":
        system = load_system(saved, placement)
        return cls(saved, system, system.renamed(names), saved.trained_on())


def other_contender(name: str, first: Contender, typed: list[str] | None, placement: Placement) -> Contender:
    """Load the model of `--against`. It gets the renames of the first model's training, then `typed` (`--rename`)."""
    other = Contender.of(Saved(name), labelled_files.all_renames(first.saved, typed), placement)
    if other.system.kind != first.system.kind:
        raise InputError(f"--against: {name} is a {other.system.kind} model, and not a {first.system.kind} one.")
    if other.system.trained.get("features", []) not in ([], first.system.trained.get("features")):
        raise InputError(
            f"--against: {name} reads other side columns than the first model. Evaluate each by itself, or name a "
            "model of the text alone second."
        )
    return other


def learnt_by(contenders: list[Contender]) -> np.ndarray | None:
    """Return the hashes of the rows that any of the models was trained on, or None if none has kept them."""
    records = [contender.learnt for contender in contenders if contender.learnt is not None]
    return np.concatenate(records) if records else None


def unseen_rows(split: Split, learnt: np.ndarray) -> Split:
    """Drop repeats of training rows. If enough remain, also drop those that differ by numbers, case or punctuation."""
    split = split.where(~split.is_among(learnt))
    return split.without_copies(np.isin(split.wordings(), learnt))


def in_words_of(system: System, example: Example) -> Example:
    """Split an example's raw text by this tagger's rules, as two taggers may split it into different words."""
    if not example.get("raw"):
        return example
    rules = system.trained.get("word_rules")
    return example | span_example(example["raw"], example["entities"], "characters", rules, remark=lambda _: None)


def compare_with(other_model: Contender, task: TaskData, metric: str, scored: Scored) -> dict[str, Any]:
    """Score the other model on the same rows, and return the result's `against`."""
    classes = other_model.system.decoder.classes
    other_task = dataclasses.replace(task, classes=classes, class_ids=class_ids_for(classes, task.found_classes))
    examples = [in_words_of(other_model.system, example) for example in task.splits["test"].examples()]
    other = scored_by(other_model.system, examples, other_task.class_ids)
    about_other = {"model": other_model.saved.name, "unseen_labels": find_unseen(other_model.system, other_task)}
    return about_other | decisions.against(task, metric, scored, other_task, other)


def metrics_of_all(
    system: System, task: TaskData, every: Split, scored: Scored, logits: np.ndarray
) -> dict[str, float]:
    """Return the metrics with the trained-on rows too. The others are not predicted again: `logits` is their table."""
    test = task.splits["test"]
    trained_on = list(every.where(~np.isin(every.rows, test.rows)).examples())
    more_logits, more_predictions = system.apply(trained_on)
    on_all = scorer_of(system, task.class_ids).scored(
        np.concatenate([logits, more_logits]), [*test.examples(), *trained_on], scored.predictions + more_predictions
    )
    return diagnostics.metrics_of(task, on_all)


def result_of(model: str, name: str, task: TaskData, every: Split, scored: Scored) -> dict[str, Any]:
    """Return the part of result.json that needs only the predictions. `every` has the trained-on rows too."""
    metric = KINDS[task.kind].metric(task.metric)
    return {
        "format": FORMAT,
        "model": model,
        "file": name,
        "kind": task.kind,
        "metric": metric,
        "metrics": {"test": diagnostics.metrics_of(task, scored)},
        "interval": interval(resample(task, metric, {"model": scored})["model"]),
        "rows": {"test": len(task.splits["test"])},
        "unlabelled_rows": len(every.stored.marks) - len(every),
        "skipped_rows": sum(report.skipped for report in task.reports),
        "by_class": decisions.by_class(task, scored),
        "calibration": diagnostics.calibration(task, scored),
        "coverage": diagnostics.coverage(task, scored, labelled_pairs(task, scored)),
    }


def findings_of(result: dict[str, Any]) -> list[str]:
    """Return the sentences that sum the result up."""
    metric, rows = result["metric"], result["rows"]["test"]
    score, low, high = (100 * value for value in (result["metrics"]["test"][metric], *result["interval"]))
    lines = [f"On {rows:,} rows, its {metric} is {score:.1f} (95% interval {low:.1f} to {high:.1f})."]
    if trained := result["rows_trained_on"]:
        who, on_all = "either" if "against" in result else "it", 100 * result["metrics"]["all"][metric]
        lines[0] += f" That leaves out {trained:,} rows that {who} was trained on; with them it scores {on_all:.1f}."
    if "against" in result:
        lines += decisions.on_against(result["against"])
    if "answered" in result:
        lines += decisions.on_answered(result["answered"])
    if "caught" in result:
        lines.append(decisions.on_caught(result["caught"]))
    return lines


def evaluate_file(
    model: str, name: str, output_dir: str | None, flags: dict[str, Any], has_default_folder: bool = True
) -> tuple[dict[str, Any], str]:
    """Score a model on the labelled file `name`, and write result.json and report.html.

    Return the result, and what to print. Without `output_dir` or a default folder, those two files are not written.
    """
    # 1. Refuse a bad output before any work is done
    against, output = flags.pop("against", None), flags.pop("output", None)
    predict_options = tables.pop_predict_options(flags)
    inputs = [*map(Path, filter(None, [model, against])), *expand([name])]
    outputs = Outputs("evaluate", inputs, pop_switch(flags, "overwrite"), own_folder=not output_dir)
    if output_dir:
        outputs.check_folder(Path(output_dir), [RESULT, REPORT])
    row_outputs = dataclasses.replace(outputs, own_folder=False)
    check_output(row_outputs, output)

    # 2. Load the models, and read the file
    placement, typed = Placement.pop_from(flags), labelled_files.typed_renames(flags)
    first = Contender.of(Saved(model), renames.parse(typed), placement)
    contenders = [first, other_contender(against, first, typed, placement)] if against else [first]
    system, labeller = first.system, Labeller(first.system, predict_options)
    task = read_task(first.saved, system, name, flags)
    in_file = {*task.found_classes, *renames.met_in(task.reports, labelled_files.all_renames(first.saved, typed))}
    labelled_files.check_renames(typed, first.saved, [contender.as_trained for contender in contenders], in_file)

    # 3. Score the rows that no model was trained on
    every, learnt = task.splits["test"], learnt_by(contenders)
    test = task.splits["test"] = every if learnt is None else unseen_rows(every, learnt)
    if not test:
        raise InputError(f"{name}: the model was trained on all of these rows, so they cannot show how good it is.")
    unseen, examples = find_unseen(system, task), list(test.examples())
    logits, predictions = system.apply(examples)
    scored = scorer_of(system, task.class_ids).scored(logits, examples, predictions)
    familiarity = labeller.drift.add(system.familiar.of(examples, scored.arrays["logits"])) if system.familiar else None

    result = result_of(model, name, task, every, scored)
    result["unseen_labels"] = unseen
    result["without_record"] = [contender.saved.name for contender in contenders if contender.learnt is None]
    result["rows_trained_on"] = None if learnt is None else len(every) - len(test)
    if against:
        result["against"] = compare_with(contenders[1], task, result["metric"], scored)
    if labeller.promise or predict_options.min_probability is not None:
        result["answered"] = decisions.answered(task, scored, labeller, familiarity)
    if labeller.catch:
        result["caught"] = decisions.caught(task, scored, system, labeller.catch)
    result["notes"] = notes_on(result, system, task) + list(filter(None, [labeller.drift.remark()]))
    if result["rows_trained_on"]:
        result["metrics"]["all"] = metrics_of_all(system, task, every, scored, logits)

    # 4. Write the results
    findings, folder = findings_of(result), Path(output_dir or default_folder(model, name, result))
    if output_dir or has_default_folder:
        outputs.write_text(folder / REPORT, evaluation_page(findings, result, task, scored, system))
        outputs.write_text(folder / RESULT, json.dumps(result, indent=2, ensure_ascii=False) + "\n")
    if output:
        table, options = labelled_files.open_labelled(first.saved, system, name, flags)
        tables.write_predictions(Labeller(system, predict_options), table, options, row_outputs, output)
    notes = [f"Note: {note}" for note in result["notes"]]
    return result, "\n".join([*findings, *notes, f"Result: {folder / RESULT}", f"Report: {folder / REPORT}"])
