"""`selfpretrain review`: the rows whose label is probably wrong, and then the rows that are most worth labelling."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any, cast

import numpy as np

from selfpretrain.automl.review import doubt, row_keys
from selfpretrain.automl.review.out_of_sample import out_of_sample_logits
from selfpretrain.config.flags import pop_switch
from selfpretrain.config.scripts import Kind
from selfpretrain.data.classes import class_ids_for
from selfpretrain.data.copies import case_matters, compared_text, copy_marks, tell_cases_apart, wording_hash
from selfpretrain.data.examples import classes_of
from selfpretrain.data.splits import find_groups
from selfpretrain.data.store import MARKS, marks_of
from selfpretrain.errors import InputError
from selfpretrain.inference import inputs, labelled_files, tables
from selfpretrain.inference.placement import Placement
from selfpretrain.inference.saved import Saved
from selfpretrain.inference.system import load_system, scorer_of
from selfpretrain.inference.writers import outputs_for
from selfpretrain.outputs import Outputs
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.kind import ANSWERS, TAGS
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables import renames
from selfpretrain.tasks.tables.columns import CHECKED, Columns
from selfpretrain.tasks.tables.labels import Example
from selfpretrain.tasks.tables.layouts import find_columns
from selfpretrain.tasks.tables.table import Record, Report, Table
from selfpretrain_runtime.familiarity import FOREIGN
from selfpretrain_runtime.system import CHUNK, System

log = logging.getLogger(__name__)

FEWEST_TO_RETRAIN = 30  # distinct labelled texts
# Rows of the file, for models trained on the file to know a class: half of what the median class has, within these.
FEWEST_IN_CLASS, ENOUGH_IN_CLASS = 3, 10
MOST_STRANGE = 50
BLANK_LABELS = {"qa": "answer"}  # the column to fill in, for a file that has none, where `label` would not do


@dataclass(eq=False)
class Row:
    record: Record
    place: int  # in the file
    is_checked: bool
    example: Example
    logits: np.ndarray
    spread: float  # of a blend's members, for regression
    likeness: float  # to the training text, as `Familiar` scores it
    group: int = 0  # a hash that it shares with its repeats and near copies
    is_out_of_sample: bool = False  # its logits are from cross-validation
    is_judged: bool = True  # if not, a lack of doubt says nothing for its label


def scored_rows(system: System, chunk: inputs.Chunk, first: int, columns: Columns, source: str) -> Iterator[Row]:
    if not (examples := list(chunk.examples.values())):
        return
    each = system.member_logits(examples)
    table, spreads, likeness = system.combined(each, examples), np.zeros(len(examples)), np.zeros(len(examples))
    if system.kind == "regression" and len(system.models) > 1:
        spreads = np.std([member.calibrated(each[member.name])[:, 0] for member in system.weightings], 0)
    if system.familiar:
        likeness = system.familiar.scores(examples, table)
    logits = system.decoder.split(table, examples)
    for at, (place, example) in enumerate(chunk.examples.items()):
        record = cast(Record, chunk.records[place])
        is_checked = columns.is_checked(record, f"{source}, row {first + place + 1}")
        yield Row(record, first + place, is_checked, example, logits[at], spreads[at], likeness[at])


def marks_in(rows: list[Row], kind: Kind) -> np.ndarray:
    return np.array([marks_of(kind, row.example | {"id": "", "group": None}) for row in rows], MARKS)


def group_copies(rows: list[Row], kind: Kind, with_near_copies: bool) -> None:
    """Give each row the group that a split would keep it in."""
    marks = marks_in(rows, kind)
    if is_cased := case_matters(marks):
        tell_cases_apart(marks)
    if with_near_copies:
        marks["copy"] = copy_marks(marks, (compared_text(kind, row.example) for row in rows), is_cased)
    _, firsts, groups = np.unique(find_groups(marks), return_index=True, return_inverse=True)
    for row, group in zip(rows, marks["repeat"][firsts[groups]].tolist(), strict=True):
        row.group = group


def doubts_of(rows: list[Row], scorer: Scorer) -> np.ndarray:
    return doubt.doubts(scorer, [row.logits for row in rows], [row.example for row in rows])


def vouched_for(rows: list[Row], saved: Saved, scorer: Scorer) -> set[Row]:
    """The rows whose label the model may merely repeat. With no record of its rows, that is any it does not doubt."""
    seen = saved.trained_on()
    if seen is None:
        return set(compress(rows, doubts_of(rows, scorer) < 1))
    kind = cast(Kind, scorer.kind.name)
    marks, wordings = marks_in(rows, kind), np.array([wording_hash(kind, row.example) for row in rows], np.uint64)
    is_seen = np.isin(marks["repeat"], seen) | np.isin(marks["cased"], seen) | np.isin(wordings, seen)
    seen_groups = {row.group for row in compress(rows, is_seen)}
    return {row for row in rows if row.group in seen_groups}


def judge_out_of_sample(trained: set[Row], rows: list[Row], scorer: Scorer) -> None:
    """Replace the logits of the `trained` ones among the labelled `rows`."""
    if not trained:
        return
    count = f"{len(trained):,}"
    if scorer.kind.head == ANSWERS or len({row.group for row in rows}) < FEWEST_TO_RETRAIN:
        reason = "questions have no cheap model" if scorer.kind.head == ANSWERS else "the file has too few labels"
        log.info("The model may have trained on %s rows, which cannot be cross-validated, as %s.", count, reason)
        for row in trained:
            row.is_judged = False
        return
    log.info("%s rows are judged by cross-validation, as the model may have trained on them.", count)
    wanted = np.array([row in trained for row in rows])
    groups = np.array([row.group for row in rows], np.uint64)
    cased = case_matters(marks_in(rows, cast(Kind, scorer.kind.name)))
    logits = out_of_sample_logits(scorer, [row.example for row in rows], groups, wanted, cased)
    for row, own in zip(compress(rows, wanted), logits, strict=True):
        row.logits, row.is_out_of_sample = own, True


def check_labels(rows: list[Row], saved: Saved, system: System, scorer: Scorer) -> tuple[list[Row], list[Row]]:
    """The doubtful rows, and those that could not be judged.

    A model that has seen few rows of a class would doubt them all, so its doubt says nothing.
    """
    classes = [labelled_files.classes_in(system, row.example["label"]) for row in rows]
    counts = Counter(name for own in classes for name in own)
    unseen = labelled_files.unseen_classes(system, (row.example["label"] for row in rows), scorer.class_ids)
    if unseen:
        log.warning("warning: the model cannot judge labels that it has never seen: %s.", labelled_files.listed(unseen))
    for row in rows:
        row.is_judged = set(classes_of(KINDS[system.kind].name, row.example)) <= set(scorer.class_ids)
    known = [row for row in rows if row.is_judged]
    judge_out_of_sample({row for row in vouched_for(known, saved, scorer) if not row.is_checked}, known, scorer)

    doubts = doubts_of(rows, scorer)
    fewest = np.clip(np.median([*counts.values()] or [0]) / 2, FEWEST_IN_CLASS, ENOUGH_IN_CLASS)
    for place, (row, own) in enumerate(zip(rows, classes, strict=True)):
        is_rare = row.is_out_of_sample and any(counts[name] < fewest for name in own)
        if is_rare and doubts[place] >= 1:
            doubts[place], row.is_judged = 0, False
    doubtful = [rows[place] for place in np.argsort(-doubts, kind="stable") if doubts[place] >= 1]
    not_judged = [row for row in compress(rows, doubts < 1) if not row.is_judged]
    return [row for row in doubtful if not row.is_checked], [row for row in not_judged if not row.is_checked]


def strangest(rows: list[Row], system: System) -> list[Row]:
    if not system.familiar:
        return []
    foreign = compress(rows, system.familiar.shares(np.array([row.likeness for row in rows])) < FOREIGN)
    return sorted(foreign, key=lambda row: row.likeness)[:MOST_STRANGE]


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
    met = {row.group for row in with_labels}
    firsts: list[Row] = []
    repeats: list[Row] = []
    for row in rows:
        (repeats if row.group in met else firsts).append(row)
        met.add(row.group)
    return firsts + repeats


def described(rows: list[Row], scorer: Scorer, reason: str) -> list[dict[str, Any]]:
    if not rows:
        return []
    examples = [row.example for row in rows]
    predictions = scorer.decoder.predictions(np.concatenate([row.logits for row in rows]), examples)
    if reason == "doubtful_label" and scorer.kind.head == TAGS:
        for row, own in zip(rows, predictions, strict=True):
            own |= doubt.doubted_span(scorer, row.logits, row.example, own["prediction"])
    return [prediction | {"reason": reason} for prediction in predictions]


def write_listed(
    listed: dict[str, list[Row]], table: Table, columns: Columns, scorer: Scorer, outputs: Outputs, output: str | None
) -> None:
    """With a label column and `checked` for a person to fill in."""
    labels = columns.label or list(tables.free_names(table, [BLANK_LABELS.get(columns.kind, "label")]).values())
    checked = columns.checked or CHECKED
    to_fill = [name for name in (*labels, checked) if name not in table.columns]
    of_entities = [*["entities"] * columns.spans, "doubted", "suggested"] * (scorer.kind.head == TAGS)
    names = tables.free_names(table, ["prediction", "probability", *of_entities, "reason", row_keys.COLUMN])

    def rows() -> Iterator[Record]:
        for reason, own in listed.items():
            # A prediction would seem to confirm a label that was not judged.
            additions = [{"reason": reason}] * len(own) if reason == "not_judged" else described(own, scorer, reason)
            for row, added in zip(own, additions, strict=True):
                added = added | {row_keys.COLUMN: row_keys.key_for(row.place, row.record, labels)}
                cells = tables.cells_of(row.record)
                cells |= {name: None for name in (*labels, checked) if name not in cells}
                yield cells | {name: added.get(key) for key, name in names.items()}

    tables.write_rows(rows(), table, [*to_fill, *names.values()], outputs, output)


def review_file(model: str, name: str, output: str | None, flags: dict[str, Any]) -> None:
    outputs = outputs_for("review", model, name, output, pop_switch(flags, "overwrite"))
    saved, placement, typed = Saved(model), Placement.pop_from(flags), labelled_files.typed_renames(flags)
    system = (as_trained := load_system(saved, placement)).renamed(renames.parse(typed))
    table, options = labelled_files.open_labelled(saved, system, name, flags)
    columns = find_columns(table, options, options.kind, "optional", labelled_files.layout_of_training(system))
    if options.label_column_name and not columns.label:
        raise InputError(f"{table.source}: there is no column {options.label_column_name[0]} (--label_column_name).")
    log.info("%s: %s; %s", table.source, table.form, columns.describe())
    chunks = enumerate(inputs.chunks(table, columns, "not reviewed", report := Report(table.source, table.unit)))
    rows = [
        row for number, chunk in chunks for row in scored_rows(system, chunk, number * CHUNK, columns, table.source)
    ]
    if rows:
        group_copies(rows, columns.kind, bool(options.group_near_copies))
    tables.report_cuts(table, system)

    with_labels = [row for row in rows if row.example["label"] is not None]
    without = [row for row in rows if row.example["label"] is None and not row.is_checked]
    found = {name for row in with_labels for name in classes_of(columns.kind, row.example)}
    labelled_files.check_renames(typed, saved, [as_trained], found | renames.met_in([report], columns.renames))
    scorer = scorer_of(system, class_ids_for(system.decoder.classes, found))
    strange = strangest(without, system)
    to_label = worth_labelling([row for row in without if row not in strange], with_labels, system, scorer)
    to_check, not_judged = check_labels(with_labels, saved, system, scorer)

    listed = {"doubtful_label": to_check, "possible_new_class": strange, "label_next": to_label}
    write_listed(listed | {"not_judged": not_judged}, table, columns, scorer, outputs, output)
    unchecked = sum(not row.is_checked for row in with_labels)
    counts = (f"{count:,}" for count in (len(to_check), unchecked - len(not_judged), len(to_label)))
    log.info("%s of %s labels are doubtful, and %s rows are ranked for labelling.", *counts)
    if strange:
        log.info("%s more rows with no label are unlike the training text, and may be of new classes.", len(strange))
    if not_judged:
        log.info("%s more labels could not be judged. They are listed last, as not_judged.", f"{len(not_judged):,}")
    if checked := sum(row.is_checked for row in rows):
        log.info("%s rows are checked already, and are not listed.", f"{checked:,}")
