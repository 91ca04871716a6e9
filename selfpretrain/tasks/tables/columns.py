"""Decide which columns hold the text and its label, by their names and their cells. If in doubt, ask for a flag."""

import re
from dataclasses import dataclass, field
from typing import Any

from selfpretrain.config.schema import Data
from selfpretrain.config.scripts import Kind
from selfpretrain.errors import InputError, suggestion
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.labels import NUMBER, class_name, is_binary, written_list
from selfpretrain.tasks.tables.prediction_columns import EXTRA_COLUMN, added_columns
from selfpretrain.tasks.tables.table import Record, Table, is_blank
from selfpretrain_runtime.side_columns import SideColumn
from selfpretrain_runtime.words import WordRules

Layout = dict[str, Any]  # how the first training file was read (see `layouts.layout_of`); empty if there is none

CHECKED, MARK = "checked", "x"  # the column in which a person confirms a row's label, and what they usually write there
YES = set("x 1 y yes true ok checked ✓ ✔ ✅ ☑ ja oui si sí sì wahr vrai".split())
NO = set("0 n no false nein non falsch faux".split())
EMOJI_STYLE = "\ufe0f"  # an invisible character that may follow a tick
MAX_NAME_WORDS = 6  # on average, in a column of names
PAIR_SIDE = re.compile(r"left|right|first|second|[\W_]?[12ab]$|^[12ab][\W_]")  # as in `title_left` or `q2`
STRAY_RATIO = 500  # a column called `label` may be a mistake if another likely one has this many times as many cells


@dataclass
class Columns:
    """How to read one table: its kind of task, the columns to use, and the form of their cells."""

    kind: Kind
    text: list[str]
    label: list[str] = field(default_factory=list)  # several for multi-label with a 0/1 column for each class
    id: str | None = None
    group: str | None = None  # rows with the same value there stay in one split
    checked: str | None = None  # the column CHECKED, if the table has it
    renames: dict[str, str] = field(default_factory=dict)  # old class name -> new
    asks_about_lookalikes: bool = False  # refuse the table if two classes look like two spellings of one

    time: SideColumn | None = None  # the latest rows are held out
    weight: SideColumn | None = None  # how much each row counts in training

    # Texts and pairs
    features: list[SideColumn] = field(default_factory=list)  # that the model reads beside the text
    decimal: str = "."  # the decimal mark
    label_separator: str | None = None  # between the classes in a multi-label cell
    vector: int = 0  # the length of a label that is a list of 0 and 1, and otherwise 0
    listed_class: bool = False  # a row's one class comes in a list

    # Named entities
    tag_names: list[str] | None = None  # for tags that are given as numbers
    raw_text: bool = False  # the words to tag come as one text, and not as a list
    spans: bool = False  # entities are given as character spans, and not as tags
    offsets: str | None = None  # the unit of those spans: `characters` or `utf-16`
    word_rules: WordRules | None = None  # how a raw text is split into words, if not in the usual way
    bare_tags: bool = False  # tags have no B- or I-

    # Question answering
    answer_start: str | None = None  # the column with a bare answer's offset in the passage
    is_impossible: str | None = None  # the column that marks questions with no answer

    # Multiple choice
    choice_answers: str | None = None  # `from_0`, `from_1` or `text`
    choice_opening: str | None = None  # the column whose text opens every choice

    def label_in(self, record: Record) -> Any:
        """Return a record's cell in the first label column, or None if that is blank."""
        cell = record.get(self.label[0]) if self.label else None
        return None if is_blank(cell) else cell

    def is_checked(self, record: Record, where: str) -> bool:
        """Return whether a person has confirmed the record's label. `where` names the row in an error."""
        return is_marked(record.get(self.checked or ""), where)

    @property
    def used(self) -> list[str]:
        """All the columns that are read."""
        others = (self.id, self.group, self.answer_start, self.is_impossible, self.choice_opening, self.checked)
        side_columns = [column.name for column in (*self.features, self.time, self.weight) if column]
        return [*self.text, *self.label, *filter(None, others), *side_columns]

    def describe(self) -> str:
        """Return a summary for the user, such as "classification; text in review; label in stars"."""
        label = [f"label in {', '.join(self.label)}" if self.label else "no labels"]
        if self.choice_answers == "from_1":
            label.append("counted from 1")
        if self.spans and self.label:
            label.append("as character spans")
        if self.bare_tags:
            label.append("as types with no prefix")
        if self.vector:
            label.append("as 0/1 vectors")
        summary = f"{self.kind}; text in {', '.join(self.text)}; {', '.join(label)}"
        if self.features:
            summary += "; features in " + ", ".join(f"{column.name} ({column.type})" for column in self.features)
        return summary + (f"; time in {self.time.name}" if self.time else "")


def is_marked(cell: Any, where: str) -> bool:
    """Return whether a cell of the column CHECKED says yes. A comment there is refused, lest it confirm a label."""
    word = "no" if is_blank(cell) else str(cell).strip().casefold().removesuffix(".0").removesuffix(EMOJI_STYLE)
    if word not in YES | NO:
        raise InputError(
            f"{where}: its cell in {CHECKED} is neither a yes nor a no. Write {MARK} to confirm the label, or leave it "
            "empty. If that column means something else, rename it."
        )
    return word in YES


# --- Columns by name


def listing(table: Table) -> str:
    """Return a sentence that lists the table's columns, to end an error message."""
    shown = [name if len(name) <= 30 else f"{name[:12]}..." for name in table.columns[:30]]
    if len(table.columns) > 30:
        shown.append("...")
    return f"Its columns are: {', '.join(shown)}."


def named(table: Table, candidates: list[str]) -> list[str]:
    """Return the columns whose `column_names.plain` name is one of the candidates, in the candidates' order."""
    return [column for name in candidates for column in table.columns if column_names.plain(column) == name]


def without_predictions(table: Table, columns: list[str]) -> list[str]:
    """Drop the columns that `predict` or `review` added, so that they are not read in place of the table's own."""
    added = [*added_columns(table.columns), EXTRA_COLUMN]
    return [column for column in columns if column not in added]


def matching(table: Table, name: str) -> list[str]:
    """Return the columns that a user may mean by `name`: an exact name, a number from 1, or a name spelt loosely."""
    if name in table.columns:
        return [name]
    if name.isdigit():
        return table.columns[int(name) - 1 : int(name)] if int(name) else []
    return named(table, [column_names.plain(name)])


def resolve(table: Table, asked: list[str], flag: str) -> list[str]:
    """Return the one column for each value of a flag. As in the transformers examples, `a,b` names two."""
    found = []
    for value in asked:
        for name in [value] if value in table.columns else value.split(","):
            if len(matches := matching(table, name.strip())) != 1:
                problem = "several columns match" if matches else "there is no column"
                hint = suggestion(name, table.columns) if not matches else ""
                raise InputError(f"{table.source}: {problem} {name} (--{flag}).{hint} {listing(table)}")
            found += matches
    return found


def asked_text(table: Table, options: Data) -> list[str] | None:
    """Return the text columns that the user named, or None if there are none."""
    if not options.text_column_names or table.fixed_columns:
        return None
    return resolve(table, options.text_column_names, "text_column_names")


def asked_label(table: Table, options: Data, required: bool) -> list[str] | None:
    """Return the label columns that the user named, or None if there are none.

    Unless they are `required`, a table that lacks them gives []. Such a test file is predicted, and not scored.
    """
    if not options.label_column_name or table.fixed_columns:
        return None
    present = any(matching(table, part) for name in options.label_column_name for part in (name, *name.split(",")))
    return resolve(table, options.label_column_name, "label_column_name") if required or present else []


def require_unique(table: Table, found: list[str], purpose: str, flag: str) -> list[str]:
    """Return `found`, unless one of its names is shared by two columns, of which the first would be taken unnoticed."""
    for column in found:
        # A reader numbers a repeated heading, as in `label (3)`.
        is_repeated = any(other.startswith(f"{column} (") for other in table.columns)
        if is_repeated or len(named(table, [column_names.plain(column)])) > 1:
            raise InputError(
                f"{table.source}: two columns are called {column}. Give the {purpose}'s number with --{flag}."
            )
    return found


# --- Columns by content


def is_prose(cells: list[Any]) -> bool:
    """Return whether the cells look like text to read: varied strings of several words, with enough letters."""
    texts = [cell for cell in cells if isinstance(cell, str) and written_list(cell) is None]
    is_varied = len(set(texts)) >= min(len(texts) / 4, 300)
    if not texts or len(texts) < len(cells) / 2 or not is_varied:
        return False
    # From Thai on, Unicode's scripts may be written without spaces, so their letters count as words.
    words = [len(text.split()) + sum(letter > "\u0e00" and letter.isalpha() for letter in text[:20]) for text in texts]
    openings = "".join(text[:100] for text in texts[:100])
    return sum(words) / len(words) >= 2.5 and sum(map(str.isalpha, openings)) > len(openings) / 3


def is_identifier(table: Table, column: str) -> bool:
    """Return whether a column holds ids: its name says so, or nearly all its cells differ, and none is a fraction."""
    if column_names.plain(column) in column_names.IDS or column.lower().endswith(("_id", " id", "-id")):
        return True
    cells = [str(cell) for cell in table.values(column)]
    has_fractions = any(NUMBER.fullmatch(cell) and not class_name(cell).lstrip("-").isdigit() for cell in cells)
    return len(cells) >= 5 and len(set(cells)) > 0.95 * len(cells) and not has_fractions


def holds_binary(table: Table, column: str) -> bool:
    """Return whether a column holds nothing but 0 and 1, or true and false."""
    cells = table.values(column)
    return bool(cells) and all(map(is_binary, cells))


def holds_names(table: Table, column: str) -> bool:
    """Return whether a column holds the names of people, firms or categories, and so is not the text to read.

    Either its heading says so, or its cells are short, and also capitalised or often repeated.
    """
    words = re.findall(r"[a-z]+", column.lower())
    if set(words) & column_names.TEXT_WORDS:
        return False
    cells = list(map(str, table.values(column)))
    is_short = sum(len(cell.split()) for cell in cells) <= MAX_NAME_WORDS * len(cells)
    is_capitalised = sum(cell.istitle() or cell.isupper() for cell in cells) > len(cells) / 2
    is_repeated = len(set(cells)) < len(cells) / 2
    return bool(set(words[-1:]) & set(column_names.NOT_TEXTS)) or (is_short and (is_capitalised or is_repeated))


def are_a_pair(first: str, second: str) -> bool:
    """Return whether two column names suggest a pair: both name a text, or they differ only in a number or a side."""
    text_words = {*column_names.TEXT_WORDS, *column_names.CONTEXTS, "hypothesis"}
    stems = {PAIR_SIDE.sub("", name.lower()) for name in (first, second)}
    return len(stems) == 1 or all(text_words & set(re.findall(r"[a-z]+", name.lower())) for name in (first, second))


# --- The text and the label of a plain table


def find_text(table: Table, taken: list[str]) -> list[str]:
    """Return the one or two text columns, which are not among `taken`. Usual names come first, and then content."""
    for names in (*column_names.PAIRS, *([name] for name in column_names.TEXTS)):
        found = named(table, list(names))
        if all(named(table, [name]) for name in names) and not set(found) & set(taken):
            return require_unique(table, found, "text", "text_column_names")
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
    is_only_ids_and_labels = labels and named(table, column_names.IDS) == free
    if not prose and len(free) == 1 and not is_only_ids_and_labels:
        return free
    if not 1 <= len(prose) <= 2:
        raise InputError(
            f"{table.source}: cannot tell which column is the text. Pass --text_column_names. {listing(table)}"
        )
    return prose


def find_label(table: Table, taken: list[str], required: bool) -> list[str]:
    """Return the label columns, or []. If several could be the label, that is an error only when one is `required`.

    A model's predictions are never taken for labels. But a lone column called `prediction` may be the user's own.
    """
    added = added_columns(table.columns)
    for name in named(table, [CHECKED]):
        if {str(cell).lower() for cell in table.values(name)} <= {MARK}:  # with other values, it may be a label
            taken = [*taken, name]
    found = find_free_label(table, taken + added, required)
    return find_free_label(table, taken, required) if not found and len(added) == 1 else found


def possible_labels(table: Table, free: list[str]) -> list[str]:
    """Return those of the columns that hold something, and neither ids nor prose."""
    filled = [column for column in free if table.values(column)]
    return [column for column in filled if not is_identifier(table, column) and not is_prose(table.values(column))]


def find_free_label(table: Table, taken: list[str], required: bool) -> list[str]:
    """Look for the label outside `taken`: a column with a usual name, the only possible one, or a set of 0/1 ones."""
    free = [column for column in table.columns if column not in [*taken, EXTRA_COLUMN]]
    found = [column for column in named(table, column_names.LABELS) if column in free]
    likely = [column for column in named(table, column_names.LIKELY_LABELS) if column in free]
    if len(found) == 1 and required and (filled := len(table.values(found[0]))):
        # In JSON, a few rows with a stray key are enough to make a column.
        found += [column for column in likely if len(table.values(column)) > STRAY_RATIO * filled]
    if not found:
        found = likely
        if len(found) == 1 and holds_binary(table, found[0]):  # it may be one of a multi-label task's 0/1 columns
            found = [column for column in free if holds_binary(table, column) and not is_identifier(table, column)]
        elif len(found) == 1 and required and 0 < (filled := len(table.values(found[0]))) < len(table.sample) / 2:
            # A name is weak evidence for a column that is mostly empty.
            found += [column for column in possible_labels(table, free) if len(table.values(column)) > 2 * filled]
    if not found:
        found = possible_labels(table, free)
        if len(found) > 1 and table.has_header and all(holds_binary(table, column) for column in found):
            return found
    if len(found) > 1 and required:
        raise InputError(f"{table.source}: the label could be in any of {', '.join(found)}. Pass --label_column_name.")
    return require_unique(table, found, "label", "label_column_name") if len(found) == 1 else []
