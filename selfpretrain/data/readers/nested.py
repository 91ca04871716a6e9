"""Records that hold several examples each: SQuAD's articles and OntoNotes' documents."""

import dataclasses
from collections.abc import Iterator

from selfpretrain.tasks.tables.table import DOCUMENT, BadRow, Record, Rows, Table


def questions(record: Record) -> Iterator[Record]:
    for paragraph in record["paragraphs"]:
        for asked in paragraph["qas"]:
            answers = [] if asked.get("is_impossible") else asked.get("answers")
            yield {
                "id": asked.get("id"),
                "question": asked.get("question"),
                "context": paragraph.get("context"),
                "answers": answers,
            }


def sentences(record: Record) -> Iterator[Record]:
    for number, sentence in enumerate(record["sentences"], 1):
        name = f"{record['document_id']}#{number}" if "document_id" in record else None
        words, tags = sentence["words"], sentence.get("named_entities")
        yield {"id": name, "tokens": words, "tags": tags, DOCUMENT: record.get("document_id")}


def unnest(table: Table) -> Table:
    def holds_records(column: str) -> bool:
        return column in table.columns and any(
            isinstance(cell, list) and cell and isinstance(cell[0], dict) for cell in table.values(column)
        )

    if holds_records("paragraphs"):
        parts, unit, form, columns = questions, "question", "SQuAD", ["id", "question", "context", "answers"]
    elif holds_records("sentences"):
        parts, unit, form, columns = sentences, "sentence", "OntoNotes", ["id", "tokens", "tags"]
    else:
        return table

    def records() -> Iterator[Record | BadRow]:
        for line, record in table.rows():
            try:
                yield from [record] if isinstance(record, BadRow) else parts(record)
            except (KeyError, TypeError, AttributeError):
                yield BadRow(f"the rest of {table.unit} {line} is not laid out as in {form}")

    def rows() -> Rows:
        return enumerate(records(), 1)

    return dataclasses.replace(
        table, rows=rows, form=f"{table.form}, {form}", columns=columns, unit=unit, fixed_columns=True
    )
