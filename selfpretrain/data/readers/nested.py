"""Flatten records that hold several examples each: SQuAD's articles and OntoNotes' documents."""

import dataclasses
from collections.abc import Iterator

from selfpretrain.tasks.tables.table import DOCUMENT, BadRow, Record, Rows, Table


def questions(record: Record) -> Iterator[Record]:
    """Yield a record for each question of a SQuAD article."""
    for paragraph in record["paragraphs"]:
        for entry in paragraph["qas"]:
            answers = [] if entry.get("is_impossible") else entry.get("answers")
            yield {
                "id": entry.get("id"),
                "question": entry.get("question"),
                "context": paragraph.get("context"),
                "answers": answers,
            }


def sentences(record: Record) -> Iterator[Record]:
    """Yield a record for each sentence of an OntoNotes document."""
    for number, sentence in enumerate(record["sentences"], 1):
        name = f"{record['document_id']}#{number}" if "document_id" in record else None
        words, tags = sentence["words"], sentence.get("named_entities")
        yield {"id": name, "tokens": words, "tags": tags, DOCUMENT: record.get("document_id")}


def unnest(table: Table) -> Table:
    """Return a table with a row for each question or sentence. Any other table is returned as it is."""

    def holds_records(column: str) -> bool:
        return column in table.columns and any(
            isinstance(cell, list) and cell and isinstance(cell[0], dict) for cell in table.values(column)
        )

    if holds_records("paragraphs"):
        flatten, unit, form, columns = questions, "question", "SQuAD", ["id", "question", "context", "answers"]
    elif holds_records("sentences"):
        flatten, unit, form, columns = sentences, "sentence", "OntoNotes", ["id", "tokens", "tags"]
    else:
        return table

    def records() -> Iterator[Record | BadRow]:
        for line, record in table.rows():
            try:
                yield from [record] if isinstance(record, BadRow) else flatten(record)
            except (KeyError, TypeError, AttributeError):
                yield BadRow(f"the rest of {table.unit} {line} is not laid out as in {form}")

    def rows() -> Rows:
        return enumerate(records(), 1)

    return dataclasses.replace(
        table, rows=rows, form=f"{table.form}, {form}", columns=columns, unit=unit, fixed_columns=True
    )
