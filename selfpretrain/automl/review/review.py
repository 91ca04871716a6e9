"""`selfpretrain review`: list the rows whose label is probably wrong, and then those that are most worth labelling."""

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
from selfpretrain.data.store import MARKS, NO_TEXT, marks_of
from selfpretrain.errors import InputError
from selfpretrain.inference import inputs, labelled_files, tables
from selfpretrain.inference.saved import Saved
from selfpretrain.inference.system import load_system, scorer_of
from selfpretrain.inference.writers import outputs_for
from selfpretrain.models.placement import Placement
from selfpretrain.outputs import Outputs
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.kind import ANSWERS, TAGS
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables import renames
from selfpretrain.tasks.tables.columns import CHECKED, Columns
from selfpretrain.tasks.tables.labels import Example
from selfpretrain.tasks.tables.layouts import find_columns
from selfpretrain.tasks.tables.table import Record, Report, Table
from selfpretrain_runtime.familiarity import MIN_FAMILIARITY
from selfpretrain_runtime.side_columns import side_columns_of
from selfpretrain_runtime.system import CHUNK, System

log = logging.getLogger(__name__)

FEWEST_TO_CROSS_VALIDATE = 30  # distinct labelled texts
# A class is too rare for cross-validation to judge if it has under half the rows of the median class, within these.
FEWEST_IN_CLASS, ENOUGH_IN_CLASS = 3, 10
MOST_UNFAMILIAR = 50  # rows that are listed as `possible_new_class`
NEW_LABEL_COLUMNS = {"qa": "answer"}  # what to call the label column that is added to a file with none, if not `label`


@dataclass(eq=False)
class Row:
    """A row of the file, with what the model makes of it."""

    record: Record
    index: int  # in the file
    is_checked: bool
    example: Example
    logits: np.ndarray
    spread: float  # the standard deviation of the members' predictions, for regression
    familiarity: float  # how like the training text it is, as `Familiar` scores it
    group: int = 0  # a hash that it shares with its duplicates and near duplicates
    is_out_of_sample: bool = False  # whether its logits are from cross-validation
    is_judged: bool = True  # if False, a lack of doubt does not confirm its label


def scored_rows(system: System, chunk: inputs.Chunk, first: int, columns: Columns, source: str) -> Iterator[Row]:
    """Apply the model to a chunk of the file that starts at row `first`, and yield its readable rows."""
    if not (examples := list(chunk.examples.values())):
        return
    by_member = system.member_logits(examples)
    combined = system.combined(by_member, examples)
    spreads, familiarity = np.zeros(len(examples)), np.zeros(len(examples))
    if system.kind == "regression" and len(system.models) > 1:
        spreads = np.std([member.calibrated(by_member[member.name])[:, 0] for member in system.weightings], 0)
    if system.familiar:
        familiarity = system.familiar.scores(examples, combined)
    logits = system.decoder.split(combined, examples)
    for number, (offset, example) in enumerate(chunk.examples.items()):
        record = cast(Record, chunk.records[offset])
        is_checked = columns.is_checked(record, f"{source}, row {first + offset + 1}")
        yield Row(record, first + offset, is_checked, example, logits[number], spreads[number], familiarity[number])


def row_hashes(rows: list[Row], kind: Kind) -> np.ndarray:
    """Return the hashes by which a split would recognise each row and its duplicates. data/store.py explains each."""
    return np.array([marks_of(kind, row.example | {"id": str(row.index), "group": None}) for row in rows], MARKS)


def group_duplicates(rows: list[Row], kind: Kind, with_near_duplicates: bool) -> None:
    """Give each row the group that a split would keep it in."""
    hashes = row_hashes(rows, kind)
    if is_cased := case_matters(hashes):
        tell_cases_apart(hashes)
    if with_near_duplicates:
        hashes["copy"] = copy_marks(hashes, (compared_text(kind, row.example) for row in rows), is_cased)
    _, firsts, groups = np.unique(find_groups(hashes), return_index=True, return_inverse=True)
    for row, group in zip(rows, hashes["repeat"][firsts[groups]].tolist(), strict=True):
        row.group = group


def doubts_of(rows: list[Row], scorer: Scorer) -> np.ndarray:
    """Return the doubt of each row's label. At 1 or more, the label is doubtful."""
    return doubt.doubts(scorer, [row.logits for row in rows], [row.example for row in rows])


def maybe_trained_on(rows: list[Row], saved: Saved, scorer: Scorer) -> set[Row]:
    """Return the rows whose label the model may merely repeat, as it was trained on them or on a duplicate.

    If it has no record of its training rows, that is every row that it does not doubt.
    """
    seen = saved.trained_on()
    if seen is None:
        return set(compress(rows, doubts_of(rows, scorer) < 1))
    kind = cast(Kind, scorer.kind.name)
    hashes, wordings = row_hashes(rows, kind), np.array([wording_hash(kind, row.example) for row in rows], np.uint64)
    is_seen = np.isin(hashes["repeat"], seen) | np.isin(hashes["cased"], seen) | np.isin(wordings, seen)
    is_seen |= hashes["plain"] == NO_TEXT  # such a row is known by its id, which may have changed
    seen_groups = {row.group for row in compress(rows, is_seen)}
    return {row for row in rows if row.group in seen_groups}


def judge_out_of_sample(trained: set[Row], rows: list[Row], scorer: Scorer, system: System) -> None:
    """Replace the logits of the `trained` rows with those from cross-validation among all the labelled `rows`."""
    if not trained:
        return
    count = f"{len(trained):,}"
    if scorer.kind.head == ANSWERS or len({row.group for row in rows}) < FEWEST_TO_CROSS_VALIDATE:
        reason = "that is too slow for questions" if scorer.kind.head == ANSWERS else "the file has too few labels"
        log.info("The model may have trained on %s rows. They cannot be cross-validated, as %s.", count, reason)
        for row in trained:
            row.is_judged = False
        return
    log.info("%s rows are judged by cross-validation, as the model may have trained on them.", count)
    wanted = np.array([row in trained for row in rows])
    groups = np.array([row.group for row in rows], np.uint64)
    cased = case_matters(row_hashes(rows, cast(Kind, scorer.kind.name)))
    new_logits = out_of_sample_logits(
        scorer, [row.example for row in rows], groups, wanted, cased, side_columns_of(system.trained)
    )
    for row, logits in zip(compress(rows, wanted), new_logits, strict=True):
        row.logits, row.is_out_of_sample = logits, True


def check_labels(rows: list[Row], saved: Saved, system: System, scorer: Scorer) -> tuple[list[Row], list[Row]]:
    """Return the unchecked rows whose label is doubtful, the most doubtful first, and those that cannot be judged."""
    classes = [labelled_files.classes_in(system, row.example["label"]) for row in rows]
    counts = Counter(name for names in classes for name in names)
    unseen = labelled_files.unseen_classes(system, (row.example["label"] for row in rows), scorer.class_ids)
    if unseen:
        log.warning("warning: the model cannot judge labels that it has never seen: %s.", labelled_files.listed(unseen))
    for row in rows:
        row.is_judged = set(classes_of(KINDS[system.kind].name, row.example)) <= set(scorer.class_ids)
    known = [row for row in rows if row.is_judged]
    judge_out_of_sample(
        {row for row in maybe_trained_on(known, saved, scorer) if not row.is_checked}, known, scorer, system
    )

    # A model that has seen few rows of a class would doubt them all, so its doubt says nothing.
    doubts = doubts_of(rows, scorer)
    fewest = np.clip(np.median([*counts.values()] or [0]) / 2, FEWEST_IN_CLASS, ENOUGH_IN_CLASS)
    for index, (row, names) in enumerate(zip(rows, classes, strict=True)):
        is_rare = row.is_out_of_sample and any(counts[name] < fewest for name in names)
        if is_rare and doubts[index] >= 1:
            doubts[index], row.is_judged = 0, False
    doubtful = [rows[index] for index in np.argsort(-doubts, kind="stable") if doubts[index] >= 1]
    not_judged = [row for row in compress(rows, doubts < 1) if not row.is_judged]
    return [row for row in doubtful if not row.is_checked], [row for row in not_judged if not row.is_checked]


def least_familiar(rows: list[Row], system: System) -> list[Row]:
    """Return the rows that are plainly unlike the training text, the least familiar first."""
    if not system.familiar:
        return []
    foreign = compress(rows, system.familiar.shares(np.array([row.familiarity for row in rows])) < MIN_FAMILIARITY)
    return sorted(foreign, key=lambda row: row.familiarity)[:MOST_UNFAMILIAR]


def worth_labelling(rows: list[Row], labelled: list[Row], system: System, scorer: Scorer) -> list[Row]:
    """Rank unlabelled rows, the most uncertain first. A text that is labelled or listed already comes last."""
    if system.kind != "regression":
        rows = sorted(rows, key=lambda row: doubt.margin(scorer, row.logits))
    elif any(row.spread for row in rows):
        rows = sorted(rows, key=lambda row: -row.spread)
    elif rows:
        reason = "One regression model cannot tell how unsure it is. That takes a `fit` folder with a blend."
        if not labelled:
            raise InputError(f"The file has no labels to check, and its rows cannot be ranked. {reason}")
        log.warning("warning: %s rows with no label are not listed. %s", f"{len(rows):,}", reason)
        return []
    seen_groups = {row.group for row in labelled}
    distinct: list[Row] = []
    duplicates: list[Row] = []
    for row in rows:
        (duplicates if row.group in seen_groups else distinct).append(row)
        seen_groups.add(row.group)
    return distinct + duplicates


def predictions_for(rows: list[Row], scorer: Scorer, reason: str) -> list[dict[str, Any]]:
    """Return the prediction to show beside each of the rows that are listed for one reason."""
    if not rows or reason == "not_judged":  # a prediction would seem to confirm a label that was not judged
        return [{} for _ in rows]
    predictions = scorer.decoder.predictions(
        np.concatenate([row.logits for row in rows]), [row.example for row in rows]
    )
    if reason == "doubtful_label" and scorer.kind.head == TAGS:
        for row, prediction in zip(rows, predictions, strict=True):
            prediction |= doubt.doubted_span(scorer, row.logits, row.example, prediction["prediction"])
    return predictions


def write_listed(
    listed: dict[str, list[Row]], table: Table, columns: Columns, scorer: Scorer, outputs: Outputs, output: str | None
) -> None:
    """Write the rows of each reason, with their predictions, and with a label and `checked` for a person to fill in."""
    labels = columns.label or list(tables.free_names(table, [NEW_LABEL_COLUMNS.get(columns.kind, "label")]).values())
    checked = columns.checked or CHECKED
    to_fill = [name for name in (*labels, checked) if name not in table.columns]
    keys = ["prediction", "probability"]
    if scorer.kind.head == TAGS:
        keys += ["entities", "doubted", "suggested"] if columns.spans else ["doubted", "suggested"]
    names = tables.free_names(table, [*keys, "reason", row_keys.COLUMN])

    def records() -> Iterator[Record]:
        for reason, rows in listed.items():
            for row, prediction in zip(rows, predictions_for(rows, scorer, reason), strict=True):
                added = prediction | {
                    "reason": reason,
                    row_keys.COLUMN: row_keys.key_for(row.index, row.record, labels),
                }
                cells = tables.cells_of(row.record)
                cells |= {name: None for name in (*labels, checked) if name not in cells}
                yield cells | {name: added.get(key) for key, name in names.items()}

    tables.write_rows(records(), table, [*to_fill, *names.values()], outputs, output)


def review_file(model: str, name: str, output: str | None, flags: dict[str, Any]) -> None:
    """Review the file `name` with a model, and write the listed rows to `output`, or else print them."""
    # 1. Load the model, and apply it to the file
    outputs = outputs_for("review", model, name, output, pop_switch(flags, "overwrite"))
    saved, placement, typed = Saved(model), Placement.pop_from(flags), labelled_files.typed_renames(flags)
    as_trained = load_system(saved, placement)
    system = as_trained.renamed(renames.parse(typed))
    table, options = labelled_files.open_labelled(saved, system, name, flags)
    columns = find_columns(table, options, options.kind, "optional", labelled_files.layout_of_training(system))
    if options.label_column_name and not columns.label:
        raise InputError(f"{table.source}: there is no column {options.label_column_name[0]} (--label_column_name).")
    log.info("%s: %s; %s", table.source, table.form, columns.describe())
    report = Report(table.source, table.unit)
    rows: list[Row] = []
    for number, chunk in enumerate(inputs.chunks(table, columns, "not reviewed", report)):
        rows += scored_rows(system, chunk, number * CHUNK, columns, table.source)
    if rows:
        group_duplicates(rows, columns.kind, bool(options.group_near_copies))
    tables.warn_of_truncation(table, system)

    # 2. Choose the rows to list
    labelled = [row for row in rows if row.example["label"] is not None]
    unlabelled = [row for row in rows if row.example["label"] is None and not row.is_checked]
    classes = {name for row in labelled for name in classes_of(columns.kind, row.example)}
    labelled_files.check_renames(typed, saved, [as_trained], classes | renames.met_in([report], columns.renames))
    scorer = scorer_of(system, class_ids_for(system.decoder.classes, classes))
    unfamiliar = least_familiar(unlabelled, system)
    to_label = worth_labelling([row for row in unlabelled if row not in unfamiliar], labelled, system, scorer)
    doubtful, not_judged = check_labels(labelled, saved, system, scorer)

    # 3. Write them, and say how many there are
    listed = {"doubtful_label": doubtful, "possible_new_class": unfamiliar, "label_next": to_label}
    write_listed(listed | {"not_judged": not_judged}, table, columns, scorer, outputs, output)
    judged = sum(not row.is_checked for row in labelled) - len(not_judged)
    log.info(
        f"{len(doubtful):,} of {judged:,} labels are doubtful, and {len(to_label):,} rows are ranked for labelling."
    )
    if unfamiliar:
        log.info("%s more rows with no label are unlike the training text, and may be of new classes.", len(unfamiliar))
    if not_judged:
        log.info("%s more labels could not be judged. They are listed last, as not_judged.", f"{len(not_judged):,}")
    if checked := sum(row.is_checked for row in rows):
        log.info("%s rows are checked already, and are not listed.", f"{checked:,}")
