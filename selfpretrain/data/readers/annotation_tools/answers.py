"""What all annotation tools share: texts, questions about them, and the answers of several annotators to merge."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal

from selfpretrain.config.schema import Data
from selfpretrain.config.scripts import Kind
from selfpretrain.tasks.tables.table import NOTE, ORIGINAL, BadRow, Question, Record, Rows, Table

# "several" is always multilabel, and "classes" only if some row has several.
# "pair" is the choice of one of two texts, and its label is the class "left" or "right".
# "spans" are entities, and "passages" are spans that answer a question.
AnswerType = Literal["classes", "several", "pair", "spans", "passages", "number"]
Span = tuple[Any, Any, str, str | None]  # start, end, label, and its text where the tool gives that
Answer = frozenset[Any]  # the classes, spans or number that one annotator gave; it may be empty
KINDS: dict[AnswerType, Kind] = {"several": "multilabel", "spans": "ner", "passages": "qa", "number": "regression"}
MAY_BE_EMPTY = ("multilabel", "ner")  # the kinds that also learn from the labels that a text lacks
MALFORMED = (KeyError, TypeError, AttributeError, IndexError, ValueError)  # raised by a record of another shape


@dataclass
class Item:
    """One text of an export, with every annotator's answers about it."""

    line: int
    original: Record  # as the tool wrote it
    fields: Record  # its id, its text and whatever else the annotators were shown
    answers: list[dict[str, Answer]] = field(default_factory=list)  # one for each annotator, by question
    no_label_reason: str = "nobody has annotated it"  # reported if there are no answers
    doubt: str | None = None  # set to the reason, if a missing label may only mean that nobody has looked


@dataclass
class Export:
    """The content of one exported file. A question is one thing that annotators were asked, such as the topic."""

    tool: str
    items: list[Item | tuple[int, BadRow]] = field(default_factory=list)
    answer_types: dict[str, AnswerType] = field(default_factory=dict)  # by question
    texts: dict[str, list[str]] = field(default_factory=dict)  # the fields that a question is about, if the tool says
    ignored: set[str] = field(default_factory=set)  # what the file holds besides labels, for the report
    unreadable: dict[str, str] = field(default_factory=dict)  # by question, why its answers cannot be read
    asks_everything: bool = True  # annotators see every question, so leaving one open is the answer "none"
    offsets: str | None = None  # the unit of its spans, if known: "characters", or "utf-16" in which an emoji is two

    def add_bad_row(self, line: int, record: Record | BadRow) -> None:
        self.items.append((line, record if isinstance(record, BadRow) else BadRow(f"not laid out as in {self.tool}")))

    def add_items(self, table: Table, read_item: Callable[[int, Record], Item]) -> None:
        """Add an item for each record of a table, or a bad row where the record does not have the tool's shape."""
        for line, record in table.rows():
            try:
                self.items.append((line, record) if isinstance(record, BadRow) else read_item(line, record))
            except MALFORMED:
                self.add_bad_row(line, record)

    def valid_items(self) -> list[Item]:
        return [item for item in self.items if isinstance(item, Item)]


def kind_of_question(question: str, export: Export, requested: Kind | None) -> Kind:
    """Return the kind of task that a question poses. `requested` is the user's `--kind`."""
    if (answer_type := export.answer_types[question]) not in ("classes", "several", "pair"):
        return KINDS[answer_type]
    if requested in ("classification", "multilabel", "regression"):
        return requested
    sizes = (len(answers.get(question, ())) for item in export.valid_items() for answers in item.answers)
    return "multilabel" if answer_type == "several" or any(size > 1 for size in sizes) else "classification"


def majority_answer(answers: list[Answer], kind: Kind, answer_type: AnswerType) -> Answer | None:
    """Merge the annotators' answers to one question, or return None on a tie.

    Numbers are averaged, and all the answers to a QA question are kept. A single class needs the most votes. Each label
    of a multilabel task, and each entity, needs a majority.
    """
    if answer_type == "number":
        return frozenset([fmean(number for answer in answers for number in answer)])
    if kind == "qa":
        return frozenset().union(*answers)
    if kind in ("classification", "regression"):
        (first, most), *others = Counter(answers).most_common(2)
        return None if others and others[0][1] == most else first
    votes = Counter(part for answer in answers for part in answer)
    if any(2 * count == len(answers) for count in votes.values()):
        return None
    kept = frozenset(part for part, count in votes.items() if 2 * count > len(answers))
    # If no label has a majority, the answer is "none" only if most annotators gave none.
    return kept if kept or 2 * answers.count(frozenset()) > len(answers) else None


def as_cell(answer: Answer, kind: Kind) -> Any:
    """Return an answer in the form that a plain table's label column would have."""
    # Spans are ordered by their start. It is compared as text, shorter first, because a file may hold anything there.
    parts = sorted(answer, key=lambda part: (len(str(part[0])), str(part)) if isinstance(part, tuple) else (0, part))
    if kind == "ner":
        return [dict(zip(("start", "end", "label", "text"), span, strict=True)) for span in parts]
    if kind == "qa":
        return [{"text": text, "answer_start": start} for start, _, _, text in parts]
    return parts if kind == "multilabel" or len(parts) > 1 else parts[0]


def ask_about_missing_labels(place: str, doubt: str) -> str:
    return (
        f"{place}: {doubt}. Pass --missing_labels absent to learn that such a text has no other label or entity, "
        "or --missing_labels unknown to use it as unlabelled text."
    )


def reason_to_refuse(question: str, kind: Kind, table: Table, export: Export, options: Data) -> str | None:
    """Return the error to raise if this question is chosen as the label, or None if it can be used."""
    if question in export.unreadable:
        return f"{table.source}: {export.unreadable[question]}."
    if kind in MAY_BE_EMPTY and not options.missing_labels:
        for item in export.valid_items():
            if item.doubt:
                return ask_about_missing_labels(f"{table.source}, {table.unit} {item.line}", item.doubt)
    return None


def merge_answers(item: Item, question: str, kind: Kind, export: Export, options: Data) -> tuple[Any, str | None]:
    """Return an item's label for one question, and a remark for the report. Either may be None.

    An empty answer counts only for the kinds of task in which "none" is a possible label.
    """
    if item.doubt and kind in MAY_BE_EMPTY and options.missing_labels == "unknown":
        return None, item.doubt
    answer_type = export.answer_types[question]
    answers = [
        given.get(question, frozenset()) for given in item.answers if question in given or export.asks_everything
    ]
    if kind in ("classification", "regression"):
        answers = list(filter(None, answers))
    if not answers:
        return None, "nothing was chosen" if item.answers else item.no_label_reason
    if (answer := majority_answer(answers, kind, answer_type)) is None:
        return None, "its annotators disagree, and there is no majority"
    if len(set(answers)) == 1 or kind == "qa":
        return as_cell(answer, kind), None
    method = "mean" if answer_type == "number" else "majority"
    return as_cell(answer, kind), f"its annotators disagree; their {method} is used"


def export_table(table: Table, export: Export, options: Data) -> Table:
    """Return a table with a row for each text, and a label column for each question.

    A field that has the name of a question is renamed to `data.NAME`.
    """
    kinds = {question: kind_of_question(question, export, options.kind) for question in export.answer_types}
    shown = dict.fromkeys(name for item in export.valid_items() for name in item.fields)
    names = {name: f"data.{name}" if name in kinds else name for name in shown}

    def as_record(item: Item) -> Record:
        merged = {question: merge_answers(item, question, kind, export, options) for question, kind in kinds.items()}
        record = {names[name]: cell for name, cell in item.fields.items()}
        record |= {question: label for question, (label, _) in merged.items()}
        return record | {ORIGINAL: item.original, NOTE: {question: note for question, (_, note) in merged.items()}}

    def rows() -> Rows:
        return ((item.line, as_record(item)) if isinstance(item, Item) else item for item in export.items)

    questions = {
        question: Question(
            kind,
            texts=[names[name] for name in export.texts.get(question, []) if name in names],
            refusal=reason_to_refuse(question, kind, table, export, options),
            offsets=export.offsets,
        )
        for question, kind in kinds.items()
    }
    form = f"{table.form}, {export.tool}"
    if export.ignored:
        form += f", passing over {', '.join(sorted(export.ignored))}"
    return Table(table.source, rows, form, [*names.values(), *kinds], table.unit, questions=questions)
