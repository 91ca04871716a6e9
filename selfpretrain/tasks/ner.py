"""Named entity recognition. Its metrics are in ner_metrics.py.

An example is `{"tokens": [words], "label": [a BIO tag for each word]}`. A file may give its entities as character spans
instead. The example then also keeps the `raw` text that its words come from, and those spans as `entities`.
"""

import contextlib
from typing import Any

import pyarrow as pa

from selfpretrain.config.schema import Data
from selfpretrain.errors import InputError
from selfpretrain.tasks import ner_metrics
from selfpretrain.tasks.kind import TAGS, ColumnFinder, TaskKind
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.columns import Columns, Layout, asked_label, find_text, named, without_predictions
from selfpretrain.tasks.tables.labels import Example, Remark, text_of, written_list
from selfpretrain.tasks.tables.spans import (
    find_offset_unit,
    holds_spans,
    learn_word_rules,
    span_columns,
    span_example,
)
from selfpretrain.tasks.tables.table import BadRow, NoText, Record, Table
from selfpretrain.tasks.tables.tags import all_tags, are_bare, as_bio
from selfpretrain_runtime.kinds.tags import Tags
from selfpretrain_runtime.kinds.tags import encode as encode  # for the script
from selfpretrain_runtime.words import visible

WORD_KEYS = ("text", "word", "token", "orth", "form")  # where a token that is a record may keep its word
CELLS_TO_INSPECT = 20  # enough to tell a column of lists from a column of texts

# --- Finding the columns


def holds_lists(table: Table, column: str) -> bool:
    return any(written_list(cell) is not None for cell in table.values(column)[:CELLS_TO_INSPECT])


def holds_token_metadata(table: Table, column: str) -> bool:
    """Return whether a column of tokens only describes a raw text, which should be read in its place.

    Prodigy and spaCy put a record for each token beside the text. Those tokens matter only if tags go with them.
    """
    items = [item for cell in table.values(column)[:CELLS_TO_INSPECT] for item in written_list(cell) or []]
    has_records = any(isinstance(item, dict) for item in items)
    tag_columns = named(table, column_names.TAGS)
    has_tags = any(holds_lists(table, name) and not holds_spans(table, name) for name in tag_columns)
    return has_records and bool(named(table, column_names.TEXTS)) and not has_tags


def text_columns(table: Table, is_requested: bool) -> list[str]:
    """Return the column of words. If the user asked for NER, a column of raw text will do as well."""
    tokens = [column for column in named(table, column_names.TOKENS) if not holds_token_metadata(table, column)]
    if not is_requested:
        return [column for column in tokens[:1] if holds_lists(table, column) or named(table, column_names.NER_TAGS)]
    if spans := span_columns(table):
        return raw_text_column(table, spans)
    return (tokens + named(table, column_names.TEXTS))[:1]


def raw_text_column(table: Table, spans: list[str]) -> list[str]:
    """Return the column of the text that the spans point into, or [] if it is unclear. The caller then asks for it."""
    try:
        return named(table, column_names.TEXTS)[:1] or find_text(table, spans)
    except InputError:
        return []


def text_column_of_spans(table: Table, options: Data, asked: list[str] | None) -> list[str]:
    """Return the text column of a table whose labels are character spans, and [] for any other table.

    Spans are not the labels if the user names another label column, or if the table has one of another sort.
    """
    spans = span_columns(table)
    usual_names = column_names.LABELS + column_names.LIKELY_LABELS + column_names.TAGS + column_names.SPANS
    if not spans or set(asked_label(table, options, required=False) or named(table, usual_names)) - set(spans):
        return []
    return asked or raw_text_column(table, spans)


def label_column(table: Table, text: list[str]) -> list[str]:
    """Return the column of tags or, for a raw text, of character spans."""
    tags = [column for column in named(table, column_names.TAGS) if not holds_spans(table, column)]
    if holds_lists(table, text[0]) or (named(table, column_names.NER_TAGS) and tags):
        return tags[:1]
    if len(spans := without_predictions(table, span_columns(table))) > 1:
        raise InputError(f"{table.source}: the entities could be in any of {', '.join(spans)}. Pass --label.")
    # If no row has an entity, only the name shows that a column of empty lists is one of spans.
    entity_columns = without_predictions(table, named(table, column_names.ENTITIES))
    return spans or tags[:1] or [name for name in entity_columns if holds_lists(table, name)][:1]


def complete_columns(columns: Columns, table: Table, options: Data, trained: Layout) -> None:
    """Record whether the words come as a list or as raw text, and whether the labels are tags or spans."""
    columns.tag_names = options.labels
    texts = table.values(columns.text[0])[:CELLS_TO_INSPECT]
    columns.raw_text = sum(written_list(cell) is None for cell in texts) > len(texts) / 2
    cells = [cell for column in columns.label for cell in table.values(column)]
    has_spans = any(holds_spans(table, column) for column in columns.label)
    has_tags = not has_spans and any(written_list(cell) != [] for cell in cells)
    # With no label cell to go by, they are spans if training's were, or if an annotation tool exported the column.
    expects_spans = trained.get("spans") or set(columns.label) & set(table.questions)
    columns.spans = columns.raw_text and not has_tags and bool(cells or expects_spans)
    columns.word_rules = trained.get("word_rules")
    if columns.spans and columns.label:
        columns.offsets = options.offsets or find_offset_unit(table, columns.text[0], columns.label[0])
        if options.learn_word_rules and not trained:
            columns.word_rules = learn_word_rules(table, columns.text[0], columns.label[0], columns.offsets)
    elif has_tags:
        with contextlib.suppress(BadRow):  # the row is reported when it is read
            columns.bare_tags = are_bare([tag for cell in cells[:1000] for tag in items_of(cell)])


# --- Reading a row


def word_of(item: Any) -> str:
    """Return the text of a token, which may be a record."""
    if isinstance(item, dict):
        item = next((item[key] for key in WORD_KEYS if key in item), item)
    return text_of(item)


def items_of(cell: Any) -> list[str]:
    """Return the words or tags in a cell, which holds a list of them, or a text with spaces between them."""
    items = written_list(cell)
    return [word_of(item) for item in (text_of(cell).split() if items is None else items)]


def read_example(record: Record, columns: Columns, remark: Remark) -> Example:
    words = record.get(columns.text[0])
    if columns.spans:
        text = text_of(words, strip=False)
        return span_example(text, columns.label_in(record), columns.offsets, columns.word_rules, remark)
    if not (tokens := items_of(words)):
        raise NoText("no words")
    if (cell := columns.label_in(record)) is None:
        return {"tokens": tokens, "label": None}
    tags = items_of(cell)
    if len(tags) != len(tokens):
        raise BadRow("the numbers of words and tags differ")
    if all(tag.isdigit() for tag in tags):
        if not columns.tag_names or max(map(int, tags)) >= len(columns.tag_names):
            raise BadRow("its tags are numbers; list the tag of each number with --labels")
        tags = [columns.tag_names[int(tag)] for tag in tags]
    return {"tokens": tokens, "label": as_bio(tags, columns.bare_tags)}


def printed_example(example: Example) -> Example | None:
    """Return an example of raw text as `check --rows` shows it, with [start, end, label] for each entity."""
    if not example.get("raw"):
        return None
    spans = example.get("entities")
    return {"text": example["raw"], "entities": spans and [list(span.values()) for span in spans]}


def decodes_valid_tags(config: Any) -> bool:
    """Return whether a transformers config records `valid_tags`: that every I- tag must continue an entity."""
    return bool(getattr(config, "selfpretrain", {}).get("valid_tags"))


SPAN_TYPE = pa.struct({"start": pa.int64(), "end": pa.int64(), "label": pa.string()})
STRINGS = pa.list_(pa.string())
NER = TaskKind(
    name="ner",
    title="Named entities",
    script="ner",
    keys=("valid_tags", "spelling", "position_shift", "unspaced_words"),
    columns=ColumnFinder(
        find_text=text_columns,
        text_count=range(1, 2),
        text_order="the column of words",
        find_label=label_column,
        complete=complete_columns,
        find_text_by_cells=text_column_of_spans,
    ),
    example=read_example,
    schema={"tokens": STRINGS, "label": STRINGS, "raw": pa.string(), "entities": pa.list_(SPAN_TYPE)},
    texts=lambda example: [" ".join(visible(example["tokens"]))],
    label_key="tags",
    printed=printed_example,
    classes_in=list,
    class_lists=lambda found, listed: [listed or all_tags(found), all_tags(found)],  # the user's may not be in BIO
    fewest_classes=2,
    head=TAGS,
    decoder=Tags,
    decoding=lambda settings, labels: {"valid_tags": True},
    pipeline="token-classification",
    tokenizer_options={"add_prefix_space": True},  # a byte-level vocabulary knows a word by the space before it
    metrics=("f1", "precision", "recall"),
    truth=ner_metrics.tag_ids,
    score=ner_metrics.score,
    blend_tuning=ner_metrics.tune_outside_offset,
    statistic=ner_metrics.statistic,
    compared=ner_metrics.label_and_prediction,
    fit_settings={  # docs/tasks.md and docs/method.md explain these keys
        "finetune.spelling": True,
        "finetune.position_shift": 30,
        "finetune.embedding_noise": 0.3,
        "finetune.batch_size": 32,
    },
    published_settings={"valid_tags": True},
    mentions=ner_metrics.entity_set,
    confused=ner_metrics.confusion_pairs,
    confusion_unit="entities, and O stands for none with the same bounds",
)
