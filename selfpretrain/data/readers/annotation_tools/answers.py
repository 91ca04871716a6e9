"""What annotation tools share: a text, and the answers that several people gave to the questions about it."""

from collections import Counter
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal

from selfpretrain.config.schema import Data
from selfpretrain.config.scripts import Kind
from selfpretrain.tasks.tables.table import NOTE, ORIGINAL, BadRow, Question, Record, Rows, Table

# `classes` are several only if a row has several. `pair` is the choice of one of two texts.
Sort = Literal["classes", "several", "pair", "spans", "passages", "number"]
Span = tuple[Any, Any, str, str | None]  # start, end, label, and its text where the tool gives that
Answer = frozenset[Any]  # the classes, spans or number that one person gave; it may be empty
KINDS: dict[Sort, Kind] = {"several": "multilabel", "spans": "ner", "passages": "qa", "number": "regression"}
MAY_BE_EMPTY = ("multilabel", "ner")  # the kinds that also learn from the labels that a text lacks
MISSHAPEN = (KeyError, TypeError, AttributeError, IndexError, ValueError)


@dataclass
class Item:
    line: int
    original: Record
    fields: Record  # its id, its text and whatever else was shown
    answers: list[dict[str, Answer]] = field(default_factory=list)  # one for each person, by question
    why: str = "nobody has annotated it"  # if there are no answers
    doubt: str | None = None  # why a label that it lacks may just not have been looked for


@dataclass
class Export:
    tool: str
    items: list[Item | tuple[int, BadRow]] = field(default_factory=list)
    sorts: dict[str, Sort] = field(default_factory=dict)  # by question
    texts: dict[str, list[str]] = field(default_factory=dict)  # the fields that a question is about, if the tool says
    passed_over: set[str] = field(default_factory=set)
    unread: dict[str, str] = field(default_factory=dict)  # by question, why its answers cannot be read
    asks_everything: bool = True  # an annotator sees every question, so one that is left open is answered by "none"
    offsets: str | None = None  # how the tool counts an emoji, if that is known

    def refuse(self, line: int, record: Record | BadRow) -> None:
        self.items.append((line, record if isinstance(record, BadRow) else BadRow(f"not laid out as in {self.tool}")))

    def sound_items(self) -> list[Item]:
        return [item for item in self.items if isinstance(item, Item)]


def kind_of(question: str, export: Export, asked: Kind | None) -> Kind:
    if (sort := export.sorts[question]) not in ("classes", "several", "pair"):
        return KINDS[sort]
    if asked in ("classification", "multilabel", "regression"):
        return asked
    sizes = (len(answers.get(question, ())) for item in export.sound_items() for answers in item.answers)
    return "multilabel" if sort == "several" or any(size > 1 for size in sizes) else "classification"


def agreed(answers: list[Answer], kind: Kind, sort: Sort) -> Answer | None:
    """None on a tie. One class is chosen by the most votes, and each of several, or each span, by a majority."""
    if sort == "number":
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
    return kept if kept or 2 * answers.count(frozenset()) > len(answers) else None


def as_cell(answer: Answer, kind: Kind) -> Any:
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


def refusal_of(question: str, kind: Kind, table: Table, export: Export, options: Data) -> str | None:
    if question in export.unread:
        return f"{table.source}: {export.unread[question]}."
    if kind in MAY_BE_EMPTY and not options.missing_labels:
        for item in export.sound_items():
            if item.doubt:
                return ask_about_missing_labels(f"{table.source}, {table.unit} {item.line}", item.doubt)
    return None


def settle(item: Item, question: str, kind: Kind, export: Export, options: Data) -> tuple[Any, str | None]:
    """The label, and what to remark on it. Leaving a question open is an answer only where none is one."""
    if item.doubt and kind in MAY_BE_EMPTY and options.missing_labels == "unknown":
        return None, item.doubt
    sort = export.sorts[question]
    answers = [own.get(question, frozenset()) for own in item.answers if question in own or export.asks_everything]
    if kind in ("classification", "regression"):
        answers = list(filter(None, answers))
    if not answers:
        return None, "nothing was chosen" if item.answers else item.why
    if (answer := agreed(answers, kind, sort)) is None:
        return None, "its annotators disagree, and there is no majority"
    if len(set(answers)) == 1 or kind == "qa":
        return as_cell(answer, kind), None
    return as_cell(answer, kind), f"its annotators disagree; their {'mean' if sort == 'number' else 'majority'} is used"


def export_table(table: Table, export: Export, options: Data) -> Table:
    """Each question becomes a column. A field of the same name is then called `data.NAME`."""
    kinds = {question: kind_of(question, export, options.kind) for question in export.sorts}
    shown = dict.fromkeys(name for item in export.sound_items() for name in item.fields)
    names = {name: f"data.{name}" if name in kinds else name for name in shown}

    def as_record(item: Item) -> Record:
        settled = {question: settle(item, question, kind, export, options) for question, kind in kinds.items()}
        record = {names[name]: cell for name, cell in item.fields.items()}
        record |= {question: label for question, (label, _) in settled.items()}
        return record | {ORIGINAL: item.original, NOTE: {question: note for question, (_, note) in settled.items()}}

    def rows() -> Rows:
        return ((item.line, as_record(item)) if isinstance(item, Item) else item for item in export.items)

    questions = {
        question: Question(
            kind,
            texts=[names[name] for name in export.texts.get(question, []) if name in names],
            refusal=refusal_of(question, kind, table, export, options),
            offsets=export.offsets,
        )
        for question, kind in kinds.items()
    }
    form = f"{table.form}, {export.tool}"
    form += f", passing over {', '.join(sorted(export.passed_over))}" * bool(export.passed_over)
    return Table(table.source, rows, form, [*names.values(), *kinds], table.unit, questions=questions)
