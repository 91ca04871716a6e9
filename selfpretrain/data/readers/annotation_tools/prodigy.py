"""Read Prodigy's `db-out`. It has a line, or task, for each decision, so a text that was shown twice has two."""

from collections import defaultdict

from selfpretrain.data.readers.annotation_tools.answers import MALFORMED, Answer, Export, Item
from selfpretrain.tasks.tables.table import BadRow, Record, Table

DECISIONS = {"accept", "reject", "ignore"}
TOOL_KEYS = {"answer", "accept", "label", "spans", "tokens", "options", "config", "versions", "view_id", "sessions"}
BINARY_QUESTION = "label"  # the question of the interface that shows one label, to be accepted or rejected


def is_prodigy(table: Table) -> bool:
    decisions = set(map(str, table.values("answer")))
    is_marked = bool({"_input_hash", "_task_hash", "_view_id", "accept", "spans", "label"} & set(table.columns))
    return table.form.startswith("JSON") and is_marked and bool(decisions) and decisions <= DECISIONS


def fields_of(task: Record) -> Record:
    """Return what the annotator was shown, without Prodigy's own keys."""
    return {key: cell for key, cell in task.items() if key not in TOOL_KEYS and not key.startswith("_")}


def view_of(task: Record) -> str:
    """Return the interface in which a task was shown. Old exports do not name it, so their keys decide.

    Besides Prodigy's own names there are "both", for a choice together with spans, and "plain", for a bare accept or
    reject. "ner" and "spans" ask about one span that a model suggested; in their "_manual" forms all are marked.
    """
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
    """Return the choices and spans of an accepted task. Spans in a choice task only highlight a pattern's match."""
    answers: dict[str, Answer] = {}
    view = view_of(task)
    if view in ("choice", "both"):
        is_multiple = (task.get("config") or {}).get("choice_style") == "multiple"
        export.answer_types.setdefault("accept", "several" if is_multiple else "classes")
        answers["accept"] = frozenset(map(str, task.get("accept") or []))
    if view in ("ner_manual", "spans_manual", "both"):
        export.answer_types["spans"] = "spans"
        spans = [span for span in task.get("spans") or [] if span.get("answer", "accept") == "accept"]
        answers["spans"] = frozenset((span["start"], span["end"], str(span["label"]), None) for span in spans)
    return answers


def binary_answer(decisions: dict[str, bool], labels: set[str]) -> Answer | None:
    """Turn one annotator's accepts and rejects into labels. `labels` are all those of the project.

    Return None if the annotator only rejected some of the labels, as that does not say which one is right.
    """
    accepted = frozenset(label for label, is_accepted in decisions.items() if is_accepted)
    if len(labels) == 1:
        return accepted or frozenset(f"not {label}" for label in labels)
    return accepted if accepted or set(decisions) == labels else None


def add_answers(item: Item, tasks: list[Record], labels: set[str], export: Export) -> None:
    """Collect each annotator's answers from all the decisions on one text.

    A review replaces the other decisions, and an annotator's later decision replaces their earlier one.
    """
    tasks = [task for task in tasks if task.get("_view_id") == "review"] or tasks
    annotators: dict[str, dict[str, Answer]] = defaultdict(dict)
    binary: dict[str, dict[str, bool]] = defaultdict(dict)
    for task in tasks:
        annotator = str(task.get("_annotator_id") or task.get("_session_id"))
        view, decision = view_of(task), task.get("answer")
        if decision not in ("accept", "reject"):
            item.no_label_reason = "it was ignored" if decision else item.no_label_reason
        elif view == "classification":
            binary[annotator][str(task["label"])] = decision == "accept"
        elif view == "plain":
            export.answer_types["answer"], annotators[annotator]["answer"] = "classes", frozenset([decision])
        elif view in ("ner", "spans"):
            item.no_label_reason = "it judges one suggested span, and says nothing of the rest of the text"
        elif decision == "reject":
            item.no_label_reason = "it was rejected"
        else:
            annotators[annotator] |= answers_in(task, export)
    for annotator, decisions in binary.items():
        export.answer_types[BINARY_QUESTION], item.no_label_reason = "classes", "its suggested label was rejected"
        if (answer := binary_answer(decisions, labels)) is not None:
            annotators[annotator][BINARY_QUESTION] = answer
        if set(decisions) != labels:
            item.doubt = "Prodigy did not ask about every label for this text"
    item.answers = list(annotators.values())


def read_prodigy(table: Table, classes: list[str]) -> Export:
    """Read an export, merging the decisions on each text. `classes` are those of training, for a later file."""
    export = Export("Prodigy", asks_everything=False, offsets="characters")
    # A project with the one label X has the classes "X" and "not X", of which only the first was ever shown.
    labels = {name for name in classes if name.removeprefix("not ") not in set(classes) - {name}}
    by_text: dict[tuple[str, str], list[tuple[int, Record]]] = defaultdict(list)
    for line, task in table.rows():
        if isinstance(task, BadRow):
            export.add_bad_row(line, task)
            continue
        shown = {key: cell for key, cell in fields_of(task).items() if isinstance(cell, str)}
        by_text[str(task.get("_input_hash")), str(sorted(shown.items()))].append((line, task))
        if "label" in task and task.get("answer") != "ignore":
            labels.add(str(task["label"]))
    for decisions in by_text.values():
        line, first = decisions[0]
        item = Item(line, first, fields_of(first))
        try:
            add_answers(item, [task for _, task in decisions], labels, export)
            export.items.append(item)
        except MALFORMED:
            export.add_bad_row(line, first)
    if merged := sum(len(decisions) - 1 for decisions in by_text.values()):
        export.tool += f", with {merged:,} more lines merged into the first of their text"
    export.items.sort(key=lambda item: item.line if isinstance(item, Item) else item[0])
    return export
