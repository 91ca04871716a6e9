"""Prodigy's `db-out` has one line a decision. A text has several if it was shown again, or to several people."""

from collections import defaultdict

from selfpretrain.data.readers.annotation_tools.answers import MISSHAPEN, Answer, Export, Item
from selfpretrain.tasks.tables.table import BadRow, Record, Table

DECISIONS = {"accept", "reject", "ignore"}
OWN_KEYS = {"answer", "accept", "label", "spans", "tokens", "options", "config", "versions", "view_id", "sessions"}
BINARY = "label"  # the question of the interface that shows one label, to be accepted or rejected


def is_prodigy(table: Table) -> bool:
    decisions = set(map(str, table.values("answer")))
    is_marked = bool({"_input_hash", "_task_hash", "_view_id", "accept", "spans", "label"} & set(table.columns))
    return table.form.startswith("JSON") and is_marked and bool(decisions) and decisions <= DECISIONS


def fields_of(task: Record) -> Record:
    return {key: cell for key, cell in task.items() if key not in OWN_KEYS and not key.startswith("_")}


def view_of(task: Record) -> str:
    """Old exports do not name their interface."""
    view = task.get("view_id") if task.get("_view_id") == "review" else task.get("_view_id")
    if view in ("choice", "classification", "ner", "spans", "ner_manual", "spans_manual"):
        return view
    if "accept" in task:
        return "both" if view == "blocks" and "tokens" in task else "choice"
    if "label" in task and not ("tokens" in task and task.get("spans")):
        return "classification"
    if view in ("text", "html", "blocks") and "spans" not in task and "tokens" not in task:
        return "plain"
    return "ner" if "score" in (task.get("meta") or {}) and "tokens" not in task else "ner_manual"


def answers_in(task: Record, export: Export) -> dict[str, Answer]:
    """Spans beside a choice only highlight a pattern's match."""
    answers: dict[str, Answer] = {}
    view = view_of(task)
    if view in ("choice", "both"):
        is_multiple = (task.get("config") or {}).get("choice_style") == "multiple"
        export.sorts.setdefault("accept", "several" if is_multiple else "classes")
        answers["accept"] = frozenset(map(str, task.get("accept") or []))
    if view in ("ner_manual", "spans_manual", "both"):
        export.sorts["spans"] = "spans"
        spans = [span for span in task.get("spans") or [] if span.get("answer", "accept") == "accept"]
        answers["spans"] = frozenset((span["start"], span["end"], str(span["label"]), None) for span in spans)
    return answers


def binary_answer(decisions: dict[str, bool], labels: set[str]) -> Answer | None:
    """None if all that is known is one of the labels that it lacks."""
    accepted = frozenset(label for label, is_accepted in decisions.items() if is_accepted)
    if len(labels) == 1:
        return accepted or frozenset(f"not {label}" for label in labels)
    return accepted if accepted or set(decisions) == labels else None


def add_answers(item: Item, tasks: list[Record], labels: set[str], export: Export) -> None:
    """A reviewer's decision outranks the others, and a person's later one replaces their earlier one."""
    tasks = [task for task in tasks if task.get("_view_id") == "review"] or tasks
    people: dict[str, dict[str, Answer]] = defaultdict(dict)
    binary: dict[str, dict[str, bool]] = defaultdict(dict)
    for task in tasks:
        person, view, decision = (
            str(task.get("_annotator_id") or task.get("_session_id")),
            view_of(task),
            task.get("answer"),
        )
        if decision not in ("accept", "reject"):
            item.why = "it was ignored" if decision else item.why
        elif view == "classification":
            binary[person][str(task["label"])] = decision == "accept"
        elif view == "plain":
            export.sorts["answer"], people[person]["answer"] = "classes", frozenset([decision])
        elif view in ("ner", "spans"):
            item.why = "it judges one suggested span, and says nothing of the rest of the text"
        elif decision == "reject":
            item.why = "it was rejected"
        else:
            people[person] |= answers_in(task, export)
    for person, decisions in binary.items():
        export.sorts[BINARY], item.why = "classes", "its suggested label was rejected"
        if (answer := binary_answer(decisions, labels)) is not None:
            people[person][BINARY] = answer
        if set(decisions) != labels:
            item.doubt = "Prodigy did not ask about every label for this text"
    item.answers = list(people.values())


def read_prodigy(table: Table, classes: list[str]) -> Export:
    """`classes` are those of training, if this is a later file."""
    export = Export("Prodigy", asks_everything=False, offsets="characters")
    labels = {name for name in classes if name.removeprefix("not ") not in set(classes) - {name}}
    texts: dict[tuple[str, str], list[tuple[int, Record]]] = defaultdict(list)
    for line, task in table.rows():
        if isinstance(task, BadRow):
            export.refuse(line, task)
            continue
        shown = {key: cell for key, cell in fields_of(task).items() if isinstance(cell, str)}
        texts[str(task.get("_input_hash")), str(sorted(shown.items()))].append((line, task))
        if "label" in task and task.get("answer") != "ignore":
            labels.add(str(task["label"]))
    for own in texts.values():
        line, first = own[0]
        item = Item(line, first, fields_of(first))
        try:
            add_answers(item, [task for _, task in own], labels, export)
            export.items.append(item)
        except MISSHAPEN:
            export.refuse(line, first)
    if merged := sum(len(own) - 1 for own in texts.values()):
        export.tool += f", with {merged:,} more lines merged into the first of their text"
    export.items.sort(key=lambda item: item.line if isinstance(item, Item) else item[0])
    return export
