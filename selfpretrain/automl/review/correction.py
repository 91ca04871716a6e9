"""`selfpretrain correct`: put a person's decisions from a reviewed file back into the file that it was made from."""

import itertools
import logging
from collections import Counter
from pathlib import Path
from typing import Any

from selfpretrain.automl.review import row_keys
from selfpretrain.automl.review.matching import Finder, Labels
from selfpretrain.config.flags import pop_switch
from selfpretrain.config.schema import Data
from selfpretrain.data.readers.annotation_tools import doccano
from selfpretrain.data.readers.files import expand
from selfpretrain.data.readers.opening import open_table
from selfpretrain.errors import InputError
from selfpretrain.inference import inputs
from selfpretrain.inference.copies import check_ending, write_copy
from selfpretrain.outputs import Outputs
from selfpretrain.tasks.tables.columns import CHECKED, MARK, asked_label, holds_ticks, is_marked, named
from selfpretrain.tasks.tables.layouts import find_columns
from selfpretrain.tasks.tables.table import BadRow, Record, Table, cell_at, is_blank

log = logging.getLogger(__name__)

MOST_NAMED = 10


def records_of(table: Table) -> dict[int, Record]:
    """By line."""
    rows: dict[int, Record] = {}
    for line, record in table.rows():
        if isinstance(record, BadRow):
            raise InputError(f"{table.source}, {table.unit} {line}: {record}. Mend that first, as it would be lost.")
        rows[line if line not in rows else -len(rows)] = record  # the records of a JSON document may share a line
    return rows


def label_columns(table: Table, reviewed: Table, keys: list[row_keys.Key | None], options: Data) -> list[str]:
    """Those that `review` read, unless the user names others. The file may not have had one."""
    labels = asked_label(table, options, False) or asked_label(reviewed, options, True)
    if not labels and (hints := {key.columns for key in keys if key}):
        ticks = [name for name in table.columns if holds_ticks(table, name)]
        runs = [ticks[start:end] for start, end in itertools.combinations(range(len(ticks) + 1), 2)]
        tried = [[name] for name in reviewed.columns] + runs
        labels = next((own for own in tried if row_keys.of_columns(own) in hints), None)
    elif not labels:
        labels = find_columns(table, options, options.kind, "optional", {}).label
    if not labels or not set(labels) <= set(reviewed.columns):
        raise InputError(f"{reviewed.source}: cannot tell which column has the decisions. Name it with --label.")
    if labels[0] not in table.columns and any(cell_at(own, labels[0]) is not None for own in table.sample):
        raise InputError(f"{table.source}: {labels[0]} lies within another field. `correct` needs it as a column.")
    return labels


def open_original(name: str, options: Data) -> Table:
    """With its rows as they stand. A file may have doccano's shape by chance."""
    if len(paths := expand([name])) > 1:
        raise InputError(f"{name} is several files. `correct` takes one at a time.")
    table = open_table(paths[0], options)
    is_plain = not doccano.is_marked(table) and doccano.is_doccano(table)
    if not is_plain and (as_read := inputs.open_input(name, options, with_labels=True)).form != table.form:
        raise InputError(f"{name} ({as_read.form}) is not a plain table of rows. Correct it in the tool that wrote it.")
    return table


def open_reviewed(name: str) -> Table:
    """The flags on how to read a file are for the original."""
    try:
        return open_table(expand([name])[0], Data())
    except InputError as error:
        advice = " Those flags are for the first file. Save this one as UTF-8 CSV." * (" --" in str(error))
        raise InputError(f"{error}{advice}") from None


def checked_in(table: Table) -> str:
    return next(iter(named(table, [CHECKED])), CHECKED)


class Decisions:
    def __init__(self, table: Table, records: list[Record], labels: list[str]) -> None:
        self.table, self.records, self.labels, self.checked = table, records, labels, checked_in(table)
        self.finder, self.columns = Finder(table, records, labels), [Labels(table, records, name) for name in labels]
        self.by_place: dict[int, Record] = {}  # the label cells of each row that a person has decided
        self.fates: list[tuple[Record, Record]] = []  # of each reviewed row: its labels before, and after if unmarked

    def read(self, row: Record, is_checked: bool, where: str) -> None:
        key, has_label = row_keys.key_in(row), not all(is_blank(row.get(name)) for name in self.labels)
        is_as_listed = bool(key and key.labels == row_keys.of_labels(row, self.labels))
        places, count = self.finder.candidates(row, key, where)
        if not places and (is_checked or (not is_as_listed if key else has_label)):
            raise InputError(f"{where}: {self.table.source} has no such row. Give the file that was reviewed.")
        for place in places:
            record = self.records[place]
            cells = {name: record.get(name) for name in self.labels}
            is_current = key and key.cells == row_keys.of_cells(record)
            if not is_as_listed or (is_checked and not is_current):
                cells = {own.name: own.decision(row.get(own.name), cells[own.name], where) for own in self.columns}
            self.fates.append((record, record if is_checked else cells))
            is_changed = any(cell is not record.get(name) for name, cell in cells.items())
            was_checked = is_marked(record.get(self.checked), f"{self.table.source}, row {place + 1}")
            if not is_changed and (was_checked or not is_checked):
                continue
            if count > 1:
                raise InputError(f"{where}: {count} rows of {self.table.source} are like it. Keep its row_key.")
            if not is_changed and not has_label:
                raise InputError(f"{where}: it is marked as checked, and has no label. Fill in {self.labels[0]}.")
            if was_checked and not is_checked:
                raise InputError(f"{where}: that row has been checked since, with another label. Mark it to insist.")
            cells[self.checked] = MARK if has_label else None  # or `review` would never ask for its label
            if self.by_place.setdefault(place, cells) != cells:
                raise InputError(f"{where}: an earlier line gives the same row another label.")

    def check(self, source: str) -> None:
        for own in self.columns:
            own.check_not_rewritten(
                [(before.get(own.name), after.get(own.name)) for before, after in self.fates], source
            )
        if altered := self.finder.other_texts:
            log.warning("warning: %s reviewed rows have an altered text. Only labels are put back.", f"{altered:,}")
        if new := [name for own in self.columns for name in own.new]:
            listed = ", ".join(new[:MOST_NAMED]) + ", ..." * (len(new) > MOST_NAMED)
            log.warning("warning: these labels are new to the file: %s.", listed)

    def counts(self) -> str:
        counts = Counter[str]()
        for place, cells in self.by_place.items():
            before, after = ([own.get(name) for name in self.labels] for own in (self.records[place], cells))
            counts["confirmed" if before == after else "added" if all(map(is_blank, before)) else "changed"] += 1
        return f"{counts['changed']:,} labels changed, {counts['added']:,} added and {counts['confirmed']:,} confirmed"


def correct_file(name: str, reviewed_name: str, output: str, flags: dict[str, Any]) -> str:
    """Returns what to tell the user."""
    outputs = Outputs("correct", expand([name, reviewed_name]), pop_switch(flags, "overwrite"))
    outputs.check(Path(output))
    options = inputs.reading_options(flags, None)
    if options.rename:
        raise InputError("--rename: `correct` leaves the other rows as they are. Pass it to `fit`.")
    table, reviewed = open_original(name, options), open_reviewed(reviewed_name)
    check_ending(table, output)

    records, rows, theirs = records_of(table), records_of(reviewed), checked_in(reviewed)
    labels = label_columns(table, reviewed, list(map(row_keys.key_in, rows.values())), options)
    decisions = Decisions(table, list(records.values()), labels)
    for line, row in rows.items():
        where = f"{reviewed.source}, {reviewed.unit} {line}"
        decisions.read(row, is_marked(row.get(theirs), where), where)
    decisions.check(reviewed.source)

    changes = {line: decisions.by_place[place] for place, line in enumerate(records) if place in decisions.by_place}
    write_copy(table, records, changes, outputs, Path(output))
    advice = f" Decisions go in the columns {labels[0]} and {CHECKED}." * (not changes)
    return f"Wrote {output}: {decisions.counts()}.{advice}"
