"""Decide which columns hold the text and its label. Where it is not obvious, ask for a flag."""

import re
from dataclasses import dataclass, field
from typing import Any

from selfpretrain.config.schema import Data
from selfpretrain.config.scripts import Kind
from selfpretrain.errors import InputError, suggestion
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.labels import NUMBER, class_name, written_list
from selfpretrain.tasks.tables.prediction_columns import EXTRA_COLUMN, added_columns
from selfpretrain.tasks.tables.table import Record, Table, is_blank
from selfpretrain_runtime.words import WordRules

Layout = dict[str, Any]  # how a table was read; empty when there is none to go by
CHECKED, MARK = "checked", "x"
YES = set("x 1 y yes true ok checked ✓ ✔ ✅ ☑ ja oui si sí sì wahr vrai".split())
NO = set("0 n no false nein non falsch faux".split())
LONGEST_NAME = 6  # words
SIDE = re.compile(r"left|right|first|second|[\W_]?[12ab]$|^[12ab][\W_]")

STRAY = 500  # a column that another is this many times as full as may be there by mistake


@dataclass
class Columns:
    kind: Kind
    text: list[str]
    label: list[str] = field(default_factory=list)
    id: str | None = None
    group: str | None = None
    decimal: str = "."
    label_separator: str | None = None
    tag_names: list[str] | None = None  # for tags given as numbers
    raw_text: bool = False  # the words to tag come as one text, and not as a list
    spans: bool = False  # entities are given by their characters
    offsets: str | None = None  # how those count an emoji
    word_rules: WordRules | None = None  # how a raw text is cut, if not into plain words
    bare_tags: bool = False  # tags have no B- or I-
    vector: int = 0  # the length of a label that is a list of 0 and 1
    listed_class: bool = False  # a row's one class comes in a list
    asks_about_lookalikes: bool = False  # classes that may be one class typed in two ways stop the reading
    answer_start: str | None = None
    is_impossible: str | None = None  # it marks the questions that have no answer
    choice_answers: str | None = None
    choice_opening: str | None = None
    checked: str | None = None  # where people mark the labels that they stand by
    renames: dict[str, str] = field(default_factory=dict)

    def label_in(self, record: Record) -> Any:
        cell = record.get(self.label[0]) if self.label else None
        return None if is_blank(cell) else cell

    def is_checked(self, record: Record, where: str) -> bool:
        return is_marked(record.get(self.checked or ""), where)

    @property
    def used(self) -> list[str]:
        others = (self.id, self.group, self.answer_start, self.is_impossible, self.choice_opening, self.checked)
        return [*self.text, *self.label, *filter(None, others)]

    def describe(self) -> str:
        label = f"label in {', '.join(self.label)}" if self.label else "no labels"
        label += ", counted from 1" * (self.choice_answers == "from_1")
        label += ", as character spans" * bool(self.spans and self.label)
        label += ", as types with no prefix" * self.bare_tags + ", as 0/1 vectors" * bool(self.vector)
        return f"{self.kind}; text in {', '.join(self.text)}; {label}"


def is_marked(cell: Any, where: str) -> bool:
    """Whether a cell of the column `checked` says yes. A doubt or a remark there must not confirm a label."""
    word = "no" if is_blank(cell) else str(cell).strip().casefold().removesuffix(".0").removesuffix("\ufe0f")
    if word not in YES | NO:
        raise InputError(
            f"{where}: its cell in {CHECKED} is neither a yes nor a no. Write {MARK} to confirm the label, or leave it "
            "empty. If that column means something else, rename it."
        )
    return word in YES


def listing(table: Table) -> str:
    shown = [name if len(name) <= 30 else f"{name[:12]}..." for name in table.columns[:30]]
    return f"Its columns are: {', '.join(shown)}{', ...' * (len(table.columns) > 30)}."


def named(table: Table, candidates: list[str]) -> list[str]:
    """The columns that go by these names, in the order of the names."""
    return [column for name in candidates for column in table.columns if column_names.plain(column) == name]


def without_predictions(table: Table, columns: list[str]) -> list[str]:
    """What `predict` or `review` added to a table is not read in place of the table's own columns."""
    added = [*added_columns(table.columns), EXTRA_COLUMN]
    return [column for column in columns if column not in added]


def matching(table: Table, name: str) -> list[str]:
    if name in table.columns:
        return [name]
    if name.isdigit():
        return table.columns[int(name) - 1 : int(name)] if int(name) else []
    return named(table, [column_names.plain(name)])


def resolve(table: Table, asked: list[str], key: str) -> list[str]:
    """Each is a name or a 1-based number; `a,b` names two, as in the transformers examples."""
    found = []
    for name in (part for given in asked for part in ([given] if given in table.columns else given.split(","))):
        if len(matches := matching(table, name.strip())) != 1:
            problem = "several columns match" if matches else "there is no column"
            hint = suggestion(name, table.columns) if not matches else ""
            raise InputError(f"{table.source}: {problem} {name} (--{key}).{hint} {listing(table)}")
        found += matches
    return found


def only(table: Table, found: list[str], role: str, key: str) -> list[str]:
    """Guard against two columns of one name, of which the first would be taken unnoticed."""
    for column in found:
        twins = [other for other in table.columns if other != column and other.startswith(f"{column} (")]
        if twins or len(named(table, [column_names.plain(column)])) > 1:
            raise InputError(f"{table.source}: two columns are called {column}. Give the {role}'s number with --{key}.")
    return found


def is_prose(cells: list[Any]) -> bool:
    texts = [cell for cell in cells if isinstance(cell, str) and written_list(cell) is None]
    if not texts or len(texts) < len(cells) / 2 or len(set(texts)) < min(len(texts) / 4, 300):
        return False
    # Scripts written without spaces count by their letters.
    words = [len(text.split()) + sum(letter > "\u0e00" and letter.isalpha() for letter in text[:20]) for text in texts]
    letters = sum(letter.isalpha() for text in texts[:100] for letter in text[:100])
    return sum(words) / len(words) >= 2.5 and letters > sum(len(text[:100]) for text in texts[:100]) / 3


def is_identifier(table: Table, column: str) -> bool:
    cells = [str(cell) for cell in table.values(column)]
    if column_names.plain(column) in column_names.IDS or column.lower().endswith(("_id", " id", "-id")):
        return True
    fractions = any(NUMBER.fullmatch(cell) and not class_name(cell).lstrip("-").isdigit() for cell in cells)
    return len(cells) >= 5 and len(set(cells)) > 0.95 * len(cells) and not fractions


def holds_ticks(table: Table, column: str) -> bool:
    cells = {str(cell).strip().lower().removesuffix(".0") for cell in table.values(column)}
    return bool(cells) and cells <= {"0", "1", "true", "false"}


def holds_names(table: Table, column: str) -> bool:
    """Of people, firms or categories: its heading says so, or its cells are short, and capitalised or repeated."""
    words = re.findall(r"[a-z]+", column.lower())
    if set(words) & {*column_names.TEXTS, *column_names.LIKELY_TEXTS, *column_names.SECOND_TEXTS}:
        return False
    cells = list(map(str, table.values(column)))
    is_short = sum(len(cell.split()) for cell in cells) <= LONGEST_NAME * len(cells)
    is_capitalised = sum(cell.istitle() or cell.isupper() for cell in cells) > len(cells) / 2
    is_repeated = len(set(cells)) < len(cells) / 2
    return bool(set(words[-1:]) & set(column_names.NOT_TEXTS)) or (is_short and (is_capitalised or is_repeated))


def are_a_pair(first: str, second: str) -> bool:
    """By their names: each is that of a text, or they differ only in a number or a side."""
    known = {
        *column_names.TEXTS,
        *column_names.LIKELY_TEXTS,
        *column_names.SECOND_TEXTS,
        *column_names.CONTEXTS,
        "hypothesis",
    }
    stems = {SIDE.sub("", name.lower()) for name in (first, second)}
    return len(stems) == 1 or all(known & set(re.findall(r"[a-z]+", name.lower())) for name in (first, second))


def find_text(table: Table, taken: list[str]) -> list[str]:
    for group in (*column_names.PAIRS, *([name] for name in column_names.TEXTS)):
        if all(named(table, [name]) for name in group) and not set(found := named(table, list(group))) & set(taken):
            return only(table, found, "text", "text_column_names")
    labels = named(table, column_names.LABELS + column_names.LIKELY_LABELS)
    free = [column for column in without_predictions(table, table.columns) if column not in taken + labels]
    prose = [column for column in free if is_prose(table.values(column))]
    if table.has_header:
        prose = [column for column in prose if not holds_names(table, column)] or prose
    if table.has_header and len(prose) == 2 and not are_a_pair(*prose):
        raise InputError(
            f"{table.source}: the text could be in {prose[0]}, in {prose[1]}, or in both as a pair. "
            "Name one or both with --text_column_names (--text)."
        )
    prose = prose or [column for column in named(table, column_names.LIKELY_TEXTS) if column in free]
    if not prose and len(free) == 1 and not (labels and named(table, column_names.IDS) == free):
        return free
    if not 1 <= len(prose) <= 2:
        raise InputError(
            f"{table.source}: cannot tell which column is the text. Pass --text_column_names. {listing(table)}"
        )
    return prose


def find_label(table: Table, taken: list[str], required: bool) -> list[str]:
    """A model's predictions are not labels unless asked for. A lone column `prediction` may be the user's own."""
    added = added_columns(table.columns)
    taken = taken + [
        name for name in named(table, [CHECKED]) if {str(own).lower() for own in table.values(name)} <= {MARK}
    ]
    found = find_free_label(table, taken + added, required)
    return find_free_label(table, taken, required) if not found and len(added) == 1 else found


def possible_labels(table: Table, free: list[str]) -> list[str]:
    filled = [column for column in free if table.values(column)]
    return [column for column in filled if not is_identifier(table, column) and not is_prose(table.values(column))]


def find_free_label(table: Table, taken: list[str], required: bool) -> list[str]:
    """Columns with an obvious name first, then the only one that could be a label, then a set of 0/1 columns."""
    free = [column for column in table.columns if column not in [*taken, EXTRA_COLUMN]]
    found = [column for column in named(table, column_names.LABELS) if column in free]
    likely = [column for column in named(table, column_names.LIKELY_LABELS) if column in free]
    if len(found) == 1 and required:  # a few rows may have brought a stray key
        found += [column for column in likely if len(table.values(column)) > STRAY * len(table.values(found[0])) > 0]
    if not found:
        found = likely
        if len(found) == 1 and holds_ticks(table, found[0]):  # it may be one of a set
            found = [column for column in free if holds_ticks(table, column) and not is_identifier(table, column)]
        elif len(found) == 1 and required and 2 * len(table.values(found[0])) < len(table.sample):
            # A name is weak evidence for a column that is mostly empty.
            filled = len(table.values(found[0]))
            found += [column for column in possible_labels(table, free) if len(table.values(column)) > 2 * filled > 0]
    if not found:
        found = possible_labels(table, free)
        ticks = [column for column in found if holds_ticks(table, column)]
        if len(ticks) == len(found) > 1 and table.has_header:
            return ticks
    if len(found) > 1 and required:
        raise InputError(f"{table.source}: the label could be in any of {', '.join(found)}. Pass --label_column_name.")
    return only(table, found, "label", "label_column_name") if len(found) == 1 else []


def asked_label(table: Table, options: Data, required: bool) -> list[str] | None:
    """None when no column was asked for. A test file may lack the label column, and is then only predicted."""
    if not options.label_column_name or table.fixed_columns:
        return None
    present = any(matching(table, part) for name in options.label_column_name for part in (name, *name.split(",")))
    return resolve(table, options.label_column_name, "label_column_name") if required or present else []
