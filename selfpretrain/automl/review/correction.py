"""`selfpretrain correct`: put a person's decisions from a reviewed file back into the file that it was made from.

Throughout, `table` is the original file and a *record* is one of its rows. `reviewed` is what `review` wrote and the
person edited, and a *row* is one of its rows.
"""

import itertools
import logging
from collections import Counter
from pathlib import Path
from typing import Any

from selfpretrain.automl.review import row_keys
from selfpretrain.automl.review.matching import LabelColumn, RecordFinder
from selfpretrain.config.flags import pop_switch
from selfpretrain.config.schema import Data
from selfpretrain.data.readers.annotation_tools import doccano
from selfpretrain.data.readers.files import expand
from selfpretrain.data.readers.opening import open_table
from selfpretrain.errors import InputError
from selfpretrain.inference import inputs
from selfpretrain.inference.copies import check_ending, write_copy
from selfpretrain.outputs import Outputs
from selfpretrain.tasks.tables.columns import CHECKED, MARK, asked_label, holds_binary, is_marked, named
from selfpretrain.tasks.tables.layouts import find_columns
from selfpretrain.tasks.tables.table import BadRow, Record, Table, cell_at, is_blank

log = logging.getLogger(__name__)

MOST_NAMED = 10  # new labels, in a warning


def records_of(table: Table) -> dict[int, Record]:
    """Return a table's rows by their line numbers. Refuse a row that cannot be read, as a copy would lose it."""
    records: dict[int, Record] = {}
    for line, record in table.rows():
        if isinstance(record, BadRow):
            raise InputError(f"{table.source}, {table.unit} {line}: {record}. Fix that row first, or it would be lost.")
        # The records of a JSON document may share a line. The later ones get negative numbers.
        records[line if line not in records else -len(records)] = record
    return records


def label_columns(table: Table, reviewed: Table, keys: list[row_keys.Key | None], options: Data) -> list[str]:
    """Return the label columns: those that the user names, or else those that `review` read or added."""
    labels = asked_label(table, options, required=False) or asked_label(reviewed, options, required=True)
    if not labels and (digests := {key.columns for key in keys if key}):
        # A row key has only a digest of their names. Try each column, and each run of yes-or-no columns.
        binary = [name for name in table.columns if holds_binary(table, name)]
        runs = [binary[start:end] for start, end in itertools.combinations(range(len(binary) + 1), 2)]
        guesses = [[name] for name in reviewed.columns] + runs
        labels = next((names for names in guesses if row_keys.columns_digest(names) in digests), None)
    elif not labels:
        labels = find_columns(table, options, options.kind, labels="optional", trained={}).label
    if not labels or not set(labels) <= set(reviewed.columns):
        raise InputError(f"{reviewed.source}: cannot tell which column has the decisions. Name it with --label.")
    if labels[0] not in table.columns and any(cell_at(record, labels[0]) is not None for record in table.sample):
        raise InputError(f"{table.source}: {labels[0]} lies within another field. `correct` needs it as a column.")
    return labels


def open_original(name: str, options: Data) -> Table:
    """Open the original file with its rows as they stand. Refuse an annotation tool's export, which is not a table."""
    if len(paths := expand([name])) > 1:
        raise InputError(f"{name} is several files. `correct` takes one at a time.")
    table = open_table(paths[0], options)
    only_resembles_doccano = not doccano.is_marked(table) and doccano.is_doccano(table)
    if not only_resembles_doccano and (form := inputs.open_input(name, options, with_labels=True).form) != table.form:
        raise InputError(f"{name} ({form}) is not a plain table of rows. Correct it in the tool that wrote it.")
    return table


def open_reviewed(name: str) -> Table:
    """Open the reviewed file. The flags on how to read a file do not apply, as they are for the original."""
    try:
        return open_table(expand([name])[0], Data())
    except InputError as error:
        suggests_a_flag = " --" in str(error)
        advice = " Those flags apply to the original file only. Save this one as UTF-8 CSV." if suggests_a_flag else ""
        raise InputError(f"{error}{advice}") from None


def checked_column(table: Table) -> str:
    """Return the name of the column `checked`, as this table spells it."""
    return next(iter(named(table, [CHECKED])), CHECKED)


class Decisions:
    """Collects the changes that the reviewed rows make to the original records, and refuses any that is ambiguous."""

    def __init__(self, table: Table, records: list[Record], labels: list[str]) -> None:
        self.table, self.records, self.labels, self.checked = table, records, labels, checked_column(table)
        self.finder = RecordFinder(table, records, labels)
        self.columns = [LabelColumn(table, records, name) for name in labels]
        self.changes: dict[int, Record] = {}  # the new label cells and `checked` of each decided record, by its index
        # Each reviewed record before and after. An edit marked as checked is surely meant, so it counts as no change.
        self.unconfirmed_edits: list[tuple[Record, Record]] = []

    def read(self, row: Record, is_checked: bool, where: str) -> None:
        """Take the decision of one reviewed row, if it holds one. `where` names the row in errors."""
        key, has_label = row_keys.key_in(row), not all(is_blank(row.get(name)) for name in self.labels)
        is_unedited = bool(key and key.labels == row_keys.labels_digest(row, self.labels))
        may_be_edited = not is_unedited if key else has_label
        indices, matches = self.finder.candidates(row, key, where)
        if not indices and (is_checked or may_be_edited):
            raise InputError(f"{where}: {self.table.source} has no such row. Give the file that was reviewed.")
        for index in indices:
            record = self.records[index]
            cells = {name: record.get(name) for name in self.labels}
            is_as_reviewed = key and key.cells == row_keys.cells_digest(record)  # or it was corrected since
            if not is_unedited or (is_checked and not is_as_reviewed):
                for column in self.columns:
                    cells[column.name] = column.decision(row.get(column.name), cells[column.name], where)
            self.unconfirmed_edits.append((record, record if is_checked else cells))
            is_changed = any(cell is not record.get(name) for name, cell in cells.items())
            was_checked = is_marked(record.get(self.checked), f"{self.table.source}, row {index + 1}")
            if not is_changed and (was_checked or not is_checked):
                continue
            if matches > 1:
                raise InputError(f"{where}: {matches} rows of {self.table.source} match it. Keep the column row_key.")
            if not is_changed and not has_label:
                raise InputError(f"{where}: it is marked as checked, and has no label. Fill in {self.labels[0]}.")
            if was_checked and not is_checked:
                raise InputError(
                    f"{where}: that row has since been checked with another label. To replace it, mark this as checked."
                )
            cells[self.checked] = MARK if has_label else None  # or `review` would never ask for its label
            if self.changes.setdefault(index, cells) != cells:
                raise InputError(f"{where}: an earlier line gives the same row another label.")

    def check(self, source: str) -> None:
        """Refuse changes that a spreadsheet seems to have made, and warn of altered texts and new labels."""
        for column in self.columns:
            edits = [(before.get(column.name), after.get(column.name)) for before, after in self.unconfirmed_edits]
            column.check_not_rewritten(edits, source)
        if altered := self.finder.altered_texts:
            log.warning("warning: %s reviewed rows have an altered text. Only labels are put back.", f"{altered:,}")
        if new := [label for column in self.columns for label in column.new_labels]:
            listed = new[:MOST_NAMED] + ["..."] if len(new) > MOST_NAMED else new
            log.warning("warning: these labels are new to the file: %s.", ", ".join(listed))

    def counts(self) -> str:
        """Return how many labels were changed, added and confirmed, in words."""
        counts = Counter[str]()
        for index, cells in self.changes.items():
            before = [self.records[index].get(name) for name in self.labels]
            if before == [cells.get(name) for name in self.labels]:
                counts["confirmed"] += 1
            else:
                counts["added" if all(map(is_blank, before)) else "changed"] += 1
        return f"{counts['changed']:,} labels changed, {counts['added']:,} added and {counts['confirmed']:,} confirmed"


def correct_file(name: str, reviewed_name: str, output: str, flags: dict[str, Any]) -> str:
    """Write a copy of the original file with the reviewed file's decisions. Return the message for the user."""
    outputs = Outputs("correct", expand([name, reviewed_name]), pop_switch(flags, "overwrite"))
    outputs.check(Path(output))
    options = inputs.reading_options(flags, kind=None)
    if options.rename:
        raise InputError("--rename: `correct` changes only the rows that were reviewed. Pass --rename to `fit`.")
    table, reviewed = open_original(name, options), open_reviewed(reviewed_name)
    check_ending(table, output)

    records, rows, checked = records_of(table), records_of(reviewed), checked_column(reviewed)
    labels = label_columns(table, reviewed, list(map(row_keys.key_in, rows.values())), options)
    decisions = Decisions(table, list(records.values()), labels)
    for line, row in rows.items():
        where = f"{reviewed.source}, {reviewed.unit} {line}"
        decisions.read(row, is_marked(row.get(checked), where), where)
    decisions.check(reviewed.source)

    changes = {line: decisions.changes[index] for index, line in enumerate(records) if index in decisions.changes}
    write_copy(table, records, changes, outputs, Path(output))
    advice = "" if changes else f" Decisions go in the columns {labels[0]} and {CHECKED}."
    return f"Wrote {output}: {decisions.counts()}.{advice}"
