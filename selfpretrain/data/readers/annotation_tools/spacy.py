"""Read spaCy's training tuples, the output of `Doc.to_json()`, and the training JSON of version 2."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from selfpretrain.data.readers.annotation_tools.answers import MALFORMED, Answer, Export, Item
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.table import NOTE, BadRow, Record, Rows, Table

TOOL_KEYS = {"cats", "ents", "entities", "spans", "sents", "tokens"}
UNKNOWN_TAGS = ("-", "", None)


def is_spacy(table: Table) -> bool:
    has_cats = any(isinstance(cell, dict) for column in ("cats", "spans") for cell in table.values(column))
    has_ents = any(isinstance(span, dict) for cell in table.values("ents") if isinstance(cell, list) for span in cell)
    has_other_labels = bool(
        set(map(column_names.plain, table.columns)) & {*column_names.LABELS, *column_names.LIKELY_LABELS}
    )
    is_tuples = "tuples" in table.form  # as `json_records.json_table` describes them
    return "text" in table.columns and not has_other_labels and (has_cats or has_ents or is_tuples)


def is_version_2(table: Table) -> bool:
    paragraphs = (paragraph for cell in table.values("paragraphs") if isinstance(cell, list) for paragraph in cell)
    return any(isinstance(paragraph, dict) and "sentences" in paragraph for paragraph in paragraphs)


def tagged_record(words: list[str], tags: list[Any]) -> Record:
    """Return the record of a sentence. If any of its tags is unknown, it has no label."""
    if any(tag in UNKNOWN_TAGS for tag in tags):
        return {"tokens": words, "tags": None, NOTE: {"tags": "some of its tags are unknown"}}
    return {"tokens": words, "tags": tags}


def version_2_records(document: Record, by_paragraph: bool) -> Iterator[Record]:
    """Yield each paragraph of a document with its `cats`, or else each sentence with its entity tags."""
    for paragraph in document["paragraphs"]:
        sentences = [sentence["tokens"] for sentence in paragraph["sentences"]]
        if by_paragraph:
            text = paragraph.get("raw") or " ".join(token["orth"] for tokens in sentences for token in tokens)
            yield {"text": text, "cats": {cat["label"]: cat["value"] for cat in paragraph.get("cats") or []}}
        else:
            for tokens in sentences:
                yield tagged_record([token["orth"] for token in tokens], [token.get("ner") for token in tokens])


def version_2_table(table: Table, wants_entities: bool) -> Table:
    """Flatten version 2's training JSON. Its `cats` are read if it has any, unless entities are wanted."""
    by_paragraph = not wants_entities and any(
        paragraph.get("cats") for cell in table.values("paragraphs") for paragraph in cell
    )

    def records() -> Iterator[Record | BadRow]:
        for line, document in table.rows():
            try:
                yield from [document] if isinstance(document, BadRow) else version_2_records(document, by_paragraph)
            except MALFORMED:
                yield BadRow(f"the rest of {table.unit} {line} is not laid out as in spaCy")

    if by_paragraph:
        return Table(table.source, lambda: enumerate(records(), 1), table.form, ["text", "cats"], "paragraph")
    form = f"{table.form}, spaCy"
    return Table(
        table.source, lambda: enumerate(records(), 1), form, ["tokens", "tags"], "sentence", fixed_columns=True
    )


def is_tagged(table: Table) -> bool:
    """Return whether the examples give their entities as BILOU tags of their `words`, and not as spans."""
    tags = (tag for cell in table.values("entities") if isinstance(cell, list) for tag in cell)
    return "words" in table.columns and any(isinstance(tag, str) for tag in tags)


def tagged_table(table: Table) -> Table:
    """Return examples that have `words` and BILOU tags as a table of tokens and tags."""

    def rows() -> Rows:
        for line, record in table.rows():
            if not isinstance(record, BadRow):
                record = tagged_record(record.get("words") or [], record.get("entities") or [None])  # None: unknown
            yield line, record

    form = f"{table.form}, spaCy"
    return dataclasses.replace(table, rows=rows, form=form, columns=["tokens", "tags"], fixed_columns=True)


def spans_in(spans: list[Any]) -> Answer:
    triples = ((span["start"], span["end"], span["label"]) if isinstance(span, dict) else span[:3] for span in spans)
    return frozenset((start, end, str(label), None) for start, end, label in triples)


def item_of(line: int, record: Record, classes: set[str], export: Export) -> Item:
    """Read one example. Its entities, each of its span groups, and its `cats` are separate questions."""
    item = Item(line, record, {key: cell for key, cell in record.items() if key not in TOOL_KEYS})
    groups = record["spans"] if isinstance(record.get("spans"), dict) else {}
    lists = {key: record[key] for key in ("entities", "ents") if record.get(key) is not None} | groups
    answers = {question: spans_in(spans) for question, spans in lists.items()}
    export.answer_types |= {question: "spans" for question, spans in answers.items() if spans}
    if cats := record.get("cats"):
        export.answer_types["cats"] = "classes"
        if not set(cats.values()) <= {0, 1}:
            item.no_label_reason = "its cats are a model's scores, and not 0 or 1"
            return item
        chosen = frozenset(name for name, value in cats.items() if value)
        # With the one class X, a text that lacks it has the class "not X".
        answers["cats"] = chosen or frozenset(f"not {name}" for name in classes if len(classes) == 1)
    item.answers = [answers] if answers else []
    return item


def read_spacy(table: Table) -> Export:
    export = Export("spaCy", asks_everything=False, offsets="characters")
    classes = {name for cell in table.values("cats") if isinstance(cell, dict) for name in cell}
    export.add_items(table, lambda line, record: item_of(line, record, classes, export))
    return export
