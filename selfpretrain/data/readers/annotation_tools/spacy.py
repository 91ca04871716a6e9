"""spaCy's training tuples, `Doc.to_json()`, and the training JSON of version 2."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from selfpretrain.data.readers.annotation_tools.answers import MISSHAPEN, Answer, Export, Item
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.table import NOTE, BadRow, Record, Rows, Table

OWN_KEYS = {"cats", "ents", "entities", "spans", "sents", "tokens"}
UNKNOWN_TAGS = ("-", "", None)


def is_spacy(table: Table) -> bool:
    has_cats = any(isinstance(cell, dict) for column in ("cats", "spans") for cell in table.values(column))
    has_ents = any(isinstance(own, dict) for cell in table.values("ents") if isinstance(cell, list) for own in cell)
    has_other_labels = bool(
        set(map(column_names.plain, table.columns)) & {*column_names.LABELS, *column_names.LIKELY_LABELS}
    )
    return "text" in table.columns and not has_other_labels and (has_cats or has_ents or "tuples" in table.form)


def is_version_2(table: Table) -> bool:
    paragraphs = (own for cell in table.values("paragraphs") if isinstance(cell, list) for own in cell)
    return any(isinstance(own, dict) and "sentences" in own for own in paragraphs)


def tagged(words: list[str], tags: list[Any]) -> Record:
    if any(tag in UNKNOWN_TAGS for tag in tags):
        return {"tokens": words, "tags": None, NOTE: {"tags": "some of its tags are unknown"}}
    return {"tokens": words, "tags": tags}


def version_2_records(document: Record, by_paragraph: bool) -> Iterator[Record]:
    for paragraph in document["paragraphs"]:
        sentences = [sentence["tokens"] for sentence in paragraph["sentences"]]
        if by_paragraph:
            text = paragraph.get("raw") or " ".join(token["orth"] for tokens in sentences for token in tokens)
            yield {"text": text, "cats": {own["label"]: own["value"] for own in paragraph.get("cats") or []}}
        else:
            yield from (
                tagged([own["orth"] for own in tokens], [own.get("ner") for own in tokens]) for tokens in sentences
            )


def version_2_table(table: Table, wants_entities: bool) -> Table:
    """Its `cats` are read where it has any, unless entities are asked for."""
    by_paragraph = not wants_entities and any(own.get("cats") for cell in table.values("paragraphs") for own in cell)

    def records() -> Iterator[Record | BadRow]:
        for line, document in table.rows():
            try:
                yield from [document] if isinstance(document, BadRow) else version_2_records(document, by_paragraph)
            except MISSHAPEN:
                yield BadRow(f"the rest of {table.unit} {line} is not laid out as in spaCy")

    if by_paragraph:
        return Table(table.source, lambda: enumerate(records(), 1), table.form, ["text", "cats"], "paragraph")
    form = f"{table.form}, spaCy"
    return Table(
        table.source, lambda: enumerate(records(), 1), form, ["tokens", "tags"], "sentence", fixed_columns=True
    )


def is_tagged(table: Table) -> bool:
    """An example may give its entities as BILOU tags of its `words`."""
    tags = (tag for cell in table.values("entities") if isinstance(cell, list) for tag in cell)
    return "words" in table.columns and any(isinstance(tag, str) for tag in tags)


def tagged_table(table: Table) -> Table:
    def rows() -> Rows:
        for line, own in table.rows():
            yield (
                line,
                own if isinstance(own, BadRow) else tagged(own.get("words") or [], own.get("entities") or [None]),
            )

    form = f"{table.form}, spaCy"
    return dataclasses.replace(table, rows=rows, form=form, columns=["tokens", "tags"], fixed_columns=True)


def spans_in(spans: list[Any]) -> Answer:
    triples = ((own["start"], own["end"], own["label"]) if isinstance(own, dict) else own[:3] for own in spans)
    return frozenset((start, end, str(label), None) for start, end, label in triples)


def item_of(line: int, record: Record, classes: set[str], export: Export) -> Item:
    item = Item(line, record, {key: cell for key, cell in record.items() if key not in OWN_KEYS})
    groups = record["spans"] if isinstance(record.get("spans"), dict) else {}
    lists = {key: record[key] for key in ("entities", "ents") if record.get(key) is not None} | groups
    answers = {question: spans_in(spans) for question, spans in lists.items()}
    export.sorts |= {question: "spans" for question, spans in answers.items() if spans}
    if cats := record.get("cats"):
        export.sorts["cats"] = "classes"
        if not set(cats.values()) <= {0, 1}:
            item.why = "its cats are a model's scores, and not 0 or 1"
            return item
        chosen = frozenset(name for name, value in cats.items() if value)
        answers["cats"] = chosen or frozenset(f"not {name}" for name in classes if len(classes) == 1)
    item.answers = [answers] if answers else []
    return item


def read_spacy(table: Table) -> Export:
    export = Export("spaCy", asks_everything=False, offsets="characters")
    classes = {name for cell in table.values("cats") if isinstance(cell, dict) for name in cell}
    for line, record in table.rows():
        try:
            export.items.append(
                (line, record) if isinstance(record, BadRow) else item_of(line, record, classes, export)
            )
        except MISSHAPEN:
            export.refuse(line, record)
    return export
