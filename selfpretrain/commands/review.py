"""`selfpretrain review`: the rows whose label is probably wrong, and then the rows that are most worth labelling."""

import logging
from collections import Counter
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from selfpretrain.commands import doubt, labelled
from selfpretrain.commands.out_of_sample import out_of_sample_logits
from selfpretrain.data.classes import class_ids_for
from selfpretrain.data.examples import classes_of
from selfpretrain.data.store import marks_of
from selfpretrain.errors import InputError
from selfpretrain.formats.table import BadRow, Record
from selfpretrain.kinds import KINDS
from selfpretrain.kinds.kind import ANSWERS
from selfpretrain.kinds.labels import Example
from selfpretrain.kinds.layouts import find_columns
from selfpretrain.kinds.scorer import Scorer
from selfpretrain.prediction import inputs, tables
from selfpretrain.prediction.saved import Saved
from selfpretrain.prediction.system import load_system, scorer_of
from selfpretrain.prediction.writers import outputs_for
from selfpretrain.recipe.flags import pop_switch
from selfpretrain_runtime.system import System

log = logging.getLogger(__name__)

FEWEST_TO_RETRAIN = 30  # distinct labelled texts
FEWEST_IN_CLASS = 3  # rows of the file, for models trained on the file to know a class


@dataclass(eq=False)
class Row:
    record: Record | BadRow
    example: Example
    repeat: int  # the hash of its text
    logits: np.ndarray
    spread: float  # of a blend's members, for regression
    is_out_of_sample: bool = False  # its logits are from cross-validation
    is_judged: bool = True  # if not, a lack of doubt says nothing for its label


def scored_rows(system: System, chunk: inputs.Chunk) -> list[Row]:
    examples = list(chunk.examples.values())
    if not examples:
        return []
    logits = system.decoder.split(system.logits(examples), examples)
    spreads = np.zeros(len(examples))
    if system.kind == "regression" and len(system.models) > 1:
        each = system.member_logits(examples)
        spreads = np.std([member.calibrated(each[member.name])[:, 0] for member in system.weightings], 0)
    repeats = [marks_of(system.kind, example | {"id": "", "group": None})[0] for example in examples]  # type: ignore[arg-type]
    records = [chunk.records[place] for place in chunk.examples]
    return [Row(*parts) for parts in zip(records, examples, repeats, logits, spreads, strict=True)]


def doubts_of(rows: list[Row], scorer: Scorer) -> np.ndarray:
    return doubt.doubts(scorer, [row.logits for row in rows], [row.example for row in rows])


def vouched_for(rows: list[Row], saved: Saved, scorer: Scorer) -> set[Row]:
    """The rows whose label the model may merely repeat. With no record of its rows, that is any it does not doubt."""
    seen = saved.trained_on()
    if seen is None:
        return set(compress(rows, doubts_of(rows, scorer) < 1))
    known = set(seen.tolist())
    return {row for row in rows if row.repeat in known}


def judge_out_of_sample(trained: set[Row], rows: list[Row], scorer: Scorer) -> None:
    """Replace the logits of the `trained` ones among the labelled `rows`."""
    if not trained:
        return
    count = f"{len(trained):,}"
    if scorer.kind.head == ANSWERS or len({row.repeat for row in rows}) < FEWEST_TO_RETRAIN:
        reason = "questions have no cheap model" if scorer.kind.head == ANSWERS else "the file has too few labels"
        log.info("The model may have trained on %s rows, which cannot be cross-validated, as %s.", count, reason)
        for row in trained:
            row.is_judged = False
        return
    log.info("%s rows are judged by cross-validation, as the model may have trained on them.", count)
    wanted = np.array([row in trained for row in rows])
    repeats = np.array([row.repeat for row in rows], np.uint64)
    logits = out_of_sample_logits(scorer, [row.example for row in rows], repeats, wanted)
    for row, own in zip(compress(rows, wanted), logits, strict=True):
        row.logits, row.is_out_of_sample = own, True


def check_labels(rows: list[Row], saved: Saved, system: System, scorer: Scorer) -> tuple[list[Row], list[Row]]:
    """The doubtful rows, and those that could not be judged.

    A label that hardly any row has may be a slip, but no model can tell. Such rows come last among the doubtful.
    """
    classes = [labelled.classes_in(system, row.example["label"]) for row in rows]
    counts = Counter(name for own in classes for name in own)
    unseen = labelled.unseen_classes(system, (row.example["label"] for row in rows), scorer.class_ids)
    if unseen:
        log.warning("warning: the model cannot judge labels that it has never seen: %s.", labelled.listed(unseen))
    for row in rows:
        row.is_judged = set(classes_of(KINDS[system.kind].name, row.example)) <= set(scorer.class_ids)
    known = [row for row in rows if row.is_judged]
    judge_out_of_sample(vouched_for(known, saved, scorer), known, scorer)

    doubts = doubts_of(rows, scorer)
    for place, (row, own) in enumerate(zip(rows, classes, strict=True)):
        rare = {name for name in own if counts[name] < FEWEST_IN_CLASS}
        if rare & set(unseen) or (rare and row.is_out_of_sample and doubts[place] > 1):
            doubts[place] = 1
    doubtful = [rows[place] for place in np.argsort(-doubts, kind="stable") if doubts[place] >= 1]
    return doubtful, [row for row in compress(rows, doubts < 1) if not row.is_judged]


def worth_labelling(rows: list[Row], with_labels: list[Row], system: System, scorer: Scorer) -> list[Row]:
    """The closest calls come first. A text that is labelled already, or listed already, comes last."""
    if system.kind != "regression":
        rows = sorted(rows, key=lambda row: doubt.margin(scorer, row.logits))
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


def described(rows: list[Row], scorer: Scorer, reason: str) -> list[dict[str, Any]]:
    if not rows:
        return []
    examples = [row.example for row in rows]
    predictions = scorer.decoder.predictions(np.concatenate([row.logits for row in rows]), examples)
    return [prediction | {"reason": reason} for prediction in predictions]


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
    found = {name for row in with_labels for name in classes_of(KINDS[system.kind].name, row.example)}
    scorer = scorer_of(system, class_ids_for(system.decoder.classes, found))
    to_label = worth_labelling(without, with_labels, system, scorer)
    to_check, not_judged = check_labels(with_labels, saved, system, scorer)

    names = tables.free_names(table, ["prediction", "probability", *["entities"] * columns.spans, "reason"])
    additions = described(to_check, scorer, "doubtful_label") + described(to_label, scorer, "label_next")
    additions += [{"reason": "not_judged"}] * len(not_judged)  # a prediction would seem to confirm the label
    listed = (
        tables.cells_of(row.record) | {name: added.get(key) for key, name in names.items()}
        for row, added in zip(to_check + to_label + not_judged, additions, strict=True)
    )
    tables.write_rows(listed, table, names.values(), outputs, output)
    counts = (f"{count:,}" for count in (len(to_check), len(with_labels) - len(not_judged), len(to_label)))
    log.info("%s of %s labels are doubtful, and %s rows are ranked for labelling.", *counts)
    if not_judged:
        log.info("%s more labels could not be judged. They are listed last, as not_judged.", f"{len(not_judged):,}")
