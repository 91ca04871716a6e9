"""`selfpretrain correct`: put a person's decisions from a reviewed file back into the file that it was made from."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

from selfpretrain.commands.reviewing import row_keys
from selfpretrain.commands.reviewing.matching import Finder, Labels
from selfpretrain.errors import InputError
from selfpretrain.formats.files import expand
from selfpretrain.formats.table import BadRow, Record, Table, is_blank
from selfpretrain.kinds.columns import CHECKED, MARK, asked_label, is_marked, named
from selfpretrain.kinds.layouts import find_columns
from selfpretrain.outputs import Outputs
from selfpretrain.prediction import inputs
from selfpretrain.prediction.copies import check_ending, write_copy
from selfpretrain.recipe.flags import pop_switch
from selfpretrain.recipe.schema import Data

log = logging.getLogger(__name__)

MOST_NAMED = 10


def records_of(table: Table) -> list[tuple[str, Record]]:
    """Each with its place, for messages."""
    rows = [(f"{table.source}, {table.unit} {line}", record) for line, record in table.rows()]
    if bad := [f"{place}: {record}" for place, record in rows if isinstance(record, BadRow)]:
        raise InputError(f"{bad[0]}. Mend that first, as it would be lost.")
    return rows  # type: ignore[return-value]


def label_columns(table: Table, reviewed: Table, keys: list[row_keys.Key | None], options: Data) -> list[str]:
    """Those that `review` read, unless the user names others. The file may not have had one."""
    hints = {key.labels for key in keys if key}
    hinted = [name for name in reviewed.columns if row_keys.digest_of_labels([name]) in hints]
    labels = asked_label(table, options, False) or asked_label(reviewed, options, True) or hinted
    labels = labels or find_columns(reviewed, options, options.kind, "optional", {}).label
    if not labels or not set(labels) <= set(reviewed.columns):
        raise InputError(f"{reviewed.source}: cannot tell which column has the decisions. Name it with --label.")
    return labels


def open_both(name: str, reviewed_name: str, options: Data) -> tuple[Table, Table]:
    """The flags on how to read a file are for FILE."""
    table = inputs.open_input(name, options, with_labels=True)
    if any(question.is_offered for question in table.questions.values()) or len(expand([name])) > 1:
        raise InputError(f"{name} is a tool's export, or several files. `correct` takes one table of rows.")
    return table, inputs.open_input(reviewed_name, Data(), with_labels=True)


def checked_in(table: Table) -> str:
    return next(iter(named(table, [CHECKED])), CHECKED)


class Decisions:
    def __init__(self, table: Table, records: list[Record], labels: list[str]) -> None:
        self.table, self.records, self.labels, self.checked = table, records, labels, checked_in(table)
        self.finder, self.columns = Finder(table, records, labels), [Labels(table, records, name) for name in labels]
        self.by_place: dict[int, Record] = {}  # the label cells of each row that a person has decided

    def read(self, row: Record, is_checked: bool, where: str) -> None:
        key, has_label = row_keys.key_in(row), not all(is_blank(row.get(name)) for name in self.labels)
        places = self.finder.candidates(row, key, where)
        if not places and (is_checked or has_label):
            raise InputError(f"{where}: {self.table.source} has no such row. Give the file that was reviewed.")
        for place in places:
            record = self.records[place]
            cells = {own.name: own.decision(row.get(own.name), record.get(own.name), where) for own in self.columns}
            is_changed = any(cell is not record.get(name) for name, cell in cells.items())
            was_checked = is_marked(record.get(self.checked))
            if not is_changed and (was_checked or not is_checked):
                continue
            if len(places) > 1:
                raise InputError(f"{where}: {len(places)} rows of {self.table.source} are like it. Keep its row_key.")
            if not is_changed and not has_label:
                raise InputError(f"{where}: it is marked as checked, and has no label. Fill in {self.labels[0]}.")
            if was_checked and not is_checked:
                raise InputError(f"{where}: that row has been checked since, with another label. Mark it to insist.")
            if self.by_place.setdefault(place, cells) != cells:
                raise InputError(f"{where}: an earlier line gives the same row another label.")

    def warn(self) -> None:
        if altered := self.finder.other_texts:
            log.warning("warning: %s reviewed rows have an altered text. Only labels are put back.", f"{altered:,}")
        if new := [name for own in self.columns for name in own.new]:
            listed = ", ".join(new[:MOST_NAMED]) + ", ..." * (len(new) > MOST_NAMED)
            log.warning("warning: these labels are new to the file: %s.", listed)

    def apply(self) -> str:
        """Changes the records, and says how."""
        counts = Counter[str]()
        for place, cells in self.by_place.items():
            before = [self.records[place].get(name) for name in self.labels]
            is_new = all(map(is_blank, before))
            counts["confirmed" if before == list(cells.values()) else "added" if is_new else "changed"] += 1
            self.records[place] = self.records[place] | cells | {self.checked: MARK}
        return f"{counts['changed']:,} labels changed, {counts['added']:,} added and {counts['confirmed']:,} confirmed"


def correct_file(name: str, reviewed_name: str, output: str, flags: dict[str, Any]) -> str:
    """Returns what to tell the user."""
    outputs = Outputs("correct", expand([name, reviewed_name]), pop_switch(flags, "overwrite"))
    outputs.check(Path(output))
    options = inputs.reading_options(flags, None)
    if options.rename:
        raise InputError("--rename: `correct` leaves the other rows as they are. Pass it to `fit`.")
    table, reviewed = open_both(name, reviewed_name, options)
    check_ending(table, output)

    records, rows, theirs = [record for _, record in records_of(table)], records_of(reviewed), checked_in(reviewed)
    labels = label_columns(table, reviewed, [row_keys.key_in(row) for _, row in rows], options)
    decisions = Decisions(table, records, labels)
    for where, row in rows:
        decisions.read(row, is_marked(row.get(theirs)), where)
    decisions.warn()

    counts, columns = decisions.apply(), list(dict.fromkeys([*table.columns, *labels, decisions.checked]))
    write_copy(table, records, columns, outputs, Path(output))
    advice = f" Decisions go in the columns {labels[0]} and {CHECKED}." * (not decisions.by_place)
    return f"Wrote {output}: {counts}.{advice}"
