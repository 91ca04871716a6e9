"""`selfpretrain review`: the rows whose label is probably wrong, and then the rows that are most worth labelling."""

import logging
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from selfpretrain.data.examples import classes_of
from selfpretrain.data.store import marks_of
from selfpretrain.errors import InputError
from selfpretrain.formats.table import BadRow, Record
from selfpretrain.kinds.labels import Example
from selfpretrain.kinds.layouts import find_columns
from selfpretrain.members.stacking import ANSWERS, Stacking
from selfpretrain.prediction import inputs, tables
from selfpretrain.prediction.saved import Saved
from selfpretrain.prediction.system import BlendPredictor, System, load_system, stacking_of
from selfpretrain.prediction.writers import outputs_for
from selfpretrain.recipe.flags import pop_switch
from selfpretrain.upkeep import doubt, labelled
from selfpretrain.upkeep.out_of_sample import out_of_sample_logits

log = logging.getLogger(__name__)

FEWEST_TO_RETRAIN = 30  # distinct labelled texts
FEWEST_IN_CLASS = 3  # rows of the file, for models trained on the file to know a class


@dataclass
class Row:
    record: Record | BadRow
    example: Example
    repeat: int  # the hash of its text
    logits: np.ndarray
    spread: float  # of a blend's members, for regression
    is_out_of_sample: bool = False


def scored_rows(system: System, chunk: inputs.Chunk) -> list[Row]:
    examples = list(chunk.examples.values())
    if not examples:
        return []
    logits = stacking_of(system).split(system.class_logits(examples), examples)
    spreads = np.zeros(len(examples))
    if system.kind.name == "regression" and isinstance(system, BlendPredictor):
        each = system.member_logits(examples)
        spreads = np.std([member.calibrated(each[member.name])[:, 0] for member in system.members], 0)
    repeats = [marks_of(system.kind.name, example | {"id": "", "group": None})[0] for example in examples]  # type: ignore[arg-type]
    records = [chunk.records[place] for place in chunk.examples]
    return [Row(*parts) for parts in zip(records, examples, repeats, logits, spreads, strict=True)]


def trained_rows(rows: list[Row], saved: Saved, system: System) -> list[Row]:
    """Where one of our models has lost that record, any labelled row may be among them."""
    seen = saved.trained_on()
    if seen is None:
        return rows if system.trained else []
    known = set(seen.tolist())
    return [row for row in rows if row.repeat in known]


def judge_out_of_sample(trained: list[Row], rows: list[Row], stacking: Stacking) -> None:
    """Replace the logits of the `trained` ones among the labelled `rows`."""
    if not trained:
        return
    if stacking.kind.head == ANSWERS or len({row.repeat for row in rows}) < FEWEST_TO_RETRAIN:
        reason = "questions have no cheap model" if stacking.kind.head == ANSWERS else "the file has too few labels"
        log.warning(
            "warning: the model may have trained on %s of these rows, and may repeat their wrong labels. "
            "They cannot be judged out of sample, as %s.",
            f"{len(trained):,}",
            reason,
        )
        return
    log.info("%s rows are judged by cross-validation, as the model may have trained on them.", f"{len(trained):,}")
    for row in trained:
        row.is_out_of_sample = True
    examples = [row.example for row in rows]
    logits = out_of_sample_logits(stacking, examples, np.array([row.repeat for row in rows], np.uint64))
    for row, own in zip(rows, stacking.split(logits, examples), strict=True):
        row.logits = own if row.is_out_of_sample else row.logits


def doubtful_labels(rows: list[Row], saved: Saved, system: System, stacking: Stacking) -> list[Row]:
    """A label that hardly any row has may be a slip, but no model can tell. Such rows come last."""
    classes = [labelled.classes_in(system, row.example["label"]) for row in rows]
    counts = Counter(name for own in classes for name in own)
    unseen = labelled.unseen_classes(system, (row.example["label"] for row in rows), stacking.class_ids)
    if unseen:
        log.warning("warning: the model cannot judge labels that it has never seen: %s.", labelled.listed(unseen))
    known = [row for row in rows if set(classes_of(system.kind.name, row.example)) <= set(stacking.class_ids)]
    judge_out_of_sample(trained_rows(known, saved, system), known, stacking)

    doubts = doubt.doubts(stacking, [row.logits for row in rows], [row.example for row in rows])
    for place, (row, own) in enumerate(zip(rows, classes, strict=True)):
        rare = {name for name in own if counts[name] < FEWEST_IN_CLASS}
        if rare & set(unseen) or (rare and row.is_out_of_sample and doubts[place] > 1):
            doubts[place] = 1
    return [rows[place] for place in np.argsort(-doubts, kind="stable") if doubts[place] >= 1]


def worth_labelling(rows: list[Row], with_labels: list[Row], system: System, stacking: Stacking) -> list[Row]:
    """The closest calls come first. A text that is labelled already, or listed already, comes last."""
    if system.kind.name != "regression":
        rows = sorted(rows, key=lambda row: doubt.margin(stacking, row.logits))
    elif any(row.spread for row in rows):
        rows = sorted(rows, key=lambda row: -row.spread)
    elif rows:
        reason = "One regression model cannot tell how unsure it is. That takes a `fit` folder with a blend."
        if not with_labels:
            raise InputError(f"The file has no labels to check, and its rows cannot be ranked. {reason}")
        log.warning("warning: %s rows with no label are not listed. %s", f"{len(rows):,}", reason)
        return []
    met = {row.repeat for row in with_labels}
    firsts: list[Row] = []
    repeats: list[Row] = []
    for row in rows:
        (repeats if row.repeat in met else firsts).append(row)
        met.add(row.repeat)
    return firsts + repeats


def described(rows: list[Row], stacking: Stacking, reason: str) -> list[dict[str, Any]]:
    if not rows:
        return []
    examples = [row.example | {"label": None} for row in rows]
    scored = stacking.scored(np.concatenate([row.logits for row in rows]), examples)
    return [prediction | {"reason": reason} for prediction in scored.predictions]


def review_file(model: str, name: str, output: str | None, flags: dict[str, Any]) -> None:
    outputs = outputs_for("review", model, name, output, pop_switch(flags, "overwrite"))
    saved = Saved(model)
    system = load_system(saved)
    table, options = labelled.open_labelled(saved, system, name, flags)
    columns = find_columns(table, options, options.kind, "optional", labelled.layout_of_training(system))
    if options.label_column_name and not columns.label:
        raise InputError(f"{table.source}: there is no column {options.label_column_name[0]} (--label_column_name).")
    log.info("%s: %s; %s", table.source, table.form, columns.describe())
    rows = [row for chunk in inputs.chunks(table, columns, "not reviewed") for row in scored_rows(system, chunk)]
    tables.report_cuts(table, system)

    with_labels = [row for row in rows if row.example["label"] is not None]
    without = [row for row in rows if row.example["label"] is None]
    found = {name for row in with_labels for name in classes_of(system.kind.name, row.example)}
    stacking = stacking_of(system, labelled.class_ids_for(system.classes, found))
    to_label = worth_labelling(without, with_labels, system, stacking)
    to_check = doubtful_labels(with_labels, saved, system, stacking)

    names = tables.free_names(table, ["prediction", "probability", *["entities"] * columns.spans, "reason"])
    additions = described(to_check, stacking, "doubtful_label") + described(to_label, stacking, "label_next")
    listed = (
        tables.cells_of(row.record) | {name: added.get(key) for key, name in names.items()}
        for row, added in zip(to_check + to_label, additions, strict=True)
    )
    tables.write_rows(listed, table, names.values(), outputs, output)
    counts = (f"{len(own):,}" for own in (to_check, with_labels, to_label))
    log.info("%s of %s labels are doubtful, and %s rows are ranked for labelling.", *counts)
