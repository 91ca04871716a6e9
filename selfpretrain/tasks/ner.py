"""Named entities: a sentence is a list of words, with a tag for each. It may be cut from a `raw` text."""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa

from selfpretrain.config.schema import Data
from selfpretrain.errors import InputError
from selfpretrain.tasks.kind import TAGS, OwnColumns, Pairs, TaskKind
from selfpretrain.tasks.metrics.entities import entity_set, score_tags
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.columns import Columns, Layout, asked_label, find_text, named, without_predictions
from selfpretrain.tasks.tables.labels import Example, Remark, text_of, written_list
from selfpretrain.tasks.tables.spans import counting_of, holds_spans, learn_word_rules, span_columns, span_example
from selfpretrain.tasks.tables.table import BadRow, NoText, Record, Table
from selfpretrain.tasks.tables.tags import all_tags, are_bare, as_bio
from selfpretrain_runtime.kinds.decoder import Prediction
from selfpretrain_runtime.kinds.tags import Tags
from selfpretrain_runtime.kinds.tags import encode as encode  # for the script
from selfpretrain_runtime.words import visible

WORD_KEYS = ("text", "word", "token", "orth", "form")

OUTSIDE_OFFSETS = (0, -0.5, -1, -1.5, -2, -2.5)  # to the logit of O
LEAST_GAIN = 0.003  # in F1, for such an offset to be more than luck


def holds_lists(table: Table, column: str) -> bool:
    return any(written_list(cell) is not None for cell in table.values(column)[:20])


def only_describes_text(table: Table, column: str) -> bool:
    """Prodigy and spaCy put a record for each token beside the text. Unless tags go with them, the text is read."""
    items = [item for cell in table.values(column)[:20] for item in written_list(cell) or []]
    has_records = any(isinstance(item, dict) for item in items)
    has_tags = any(
        holds_lists(table, name) and not holds_spans(table, name) for name in named(table, column_names.TAGS)
    )
    return has_records and bool(named(table, column_names.TEXTS)) and not has_tags


def text_columns(table: Table, insisted: bool) -> list[str]:
    tokens = [column for column in named(table, column_names.TOKENS) if not only_describes_text(table, column)]
    found = (tokens + named(table, column_names.TEXTS * insisted))[:1]
    if insisted and (spans := span_columns(table)):
        return raw_text_column(table, spans)
    return [column for column in found if insisted or holds_lists(table, column) or named(table, column_names.TAGS[:4])]


def raw_text_column(table: Table, spans: list[str]) -> list[str]:
    """Empty where that is in doubt, as the caller then asks for it."""
    try:
        return named(table, column_names.TEXTS)[:1] or find_text(table, spans)
    except InputError:
        return []


def claims(table: Table, options: Data, flagged: list[str] | None) -> list[str]:
    """Character spans are the labels, unless the table has labels of another sort or the user names others."""
    spans = span_columns(table)
    others = named(table, column_names.LABELS + column_names.LIKELY_LABELS + column_names.TAGS + column_names.SPANS)
    if not spans or set(asked_label(table, options, False) or others) - set(spans):
        return []
    return flagged or raw_text_column(table, spans)


def label_column(table: Table, text: list[str]) -> list[str]:
    tags = [column for column in named(table, column_names.TAGS) if not holds_spans(table, column)]
    if holds_lists(table, text[0]) or named(table, column_names.TAGS[:4]) and tags:
        return tags[:1]
    if len(spans := without_predictions(table, span_columns(table))) > 1:
        raise InputError(f"{table.source}: the entities could be in any of {', '.join(spans)}. Pass --label.")
    empty = [
        name for name in without_predictions(table, named(table, column_names.ENTITIES)) if holds_lists(table, name)
    ]
    return spans or tags[:1] or empty[:1]


def complete_columns(columns: Columns, table: Table, options: Data, trained: Layout) -> None:
    columns.tag_names = options.labels
    texts = table.values(columns.text[0])[:20]
    columns.raw_text = sum(written_list(cell) is None for cell in texts) > len(texts) / 2
    cells = [cell for column in columns.label for cell in table.values(column)]
    has_spans = any(holds_spans(table, column) for column in columns.label)
    has_tags = not has_spans and any(written_list(cell) != [] for cell in cells)
    is_known = trained.get("spans") or set(columns.label) & set(table.questions)
    columns.spans = columns.raw_text and not has_tags and bool(cells or is_known)
    columns.word_rules = trained.get("word_rules")
    if columns.spans and columns.label:
        columns.offsets = options.offsets or counting_of(table, columns.text[0], columns.label[0])
        if options.learn_word_rules and not trained:
            columns.word_rules = learn_word_rules(table, columns.text[0], columns.label[0], columns.offsets)
    elif has_tags:
        with contextlib.suppress(BadRow):
            columns.bare_tags = are_bare([tag for cell in cells[:1000] for tag in items_of(cell)])


def word_of(item: Any) -> str:
    """A token may be a record, which has its word under one of a few names."""
    if isinstance(item, dict):
        item = next((item[key] for key in WORD_KEYS if key in item), item)
    return text_of(item)


def items_of(cell: Any) -> list[str]:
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


def printed(example: Example) -> Example | None:
    if not example.get("raw"):
        return None
    spans = example.get("entities")
    return {"text": example["raw"], "entities": spans and [list(span.values()) for span in spans]}


def decodes_valid_tags(config: Any) -> bool:
    return bool(getattr(config, "selfpretrain", {}).get("valid_tags"))


def truth(scorer: Scorer, examples: list[Example]) -> np.ndarray:
    """A tag that the model lacks gets an id past its own."""
    return np.array([scorer.class_ids.get(tag, scorer.width) for example in examples for tag in example["label"]])


def score(scorer: Scorer, logits: np.ndarray, predictions: list[Prediction], examples: list[Example]) -> Scored:
    scored = score_tags(predictions, examples)
    scored.arrays = {"logits": logits, "lengths": np.array(list(map(scorer.decoder.rows_of, examples)))}
    return scored


def tune_outside_offset(scorer: Scorer, logits: np.ndarray, examples: list[Example]) -> dict[str, Any]:
    """F1 pays for guesses that are less than half sure, so the tag O has to win by a margin."""
    scores: dict[float, float] = {}
    for offset in OUTSIDE_OFFSETS:
        scores[offset] = scorer.but(outside_offset=offset).score(logits, examples)
        if scores[offset] < max(scores.values()) - LEAST_GAIN:
            break
    return {"outside_offset": next(offset for offset in scores if scores[offset] >= max(scores.values()) - LEAST_GAIN)}


def compared(example: Example, row: dict[str, Any]) -> tuple[Any, Any]:
    if example.get("entities") is None:
        return example["label"], row["prediction"]
    return example["entities"], row["entities"]


def statistic(metric: str, arrays: Any, pairs: Pairs) -> Any:
    sets = [(entity_set(label), entity_set(predicted)) for label, predicted in pairs]
    right, total = np.array([(2 * len(one & other), len(one) + len(other)) for one, other in sets]).T
    return lambda rows: right[rows].sum() / max(1, total[rows].sum())


def entity_types(pairs: Pairs) -> Pairs:
    """An entity is paired with the one that has its very bounds, or else with O."""
    types = []
    for pair in pairs:
        wanted, found = ({(start, end): name for name, start, end in sorted(entity_set(own))} for own in pair)
        types += [(wanted.get(bounds, "O"), found.get(bounds, "O")) for bounds in wanted | found]
    return types


SPAN = pa.struct({"start": pa.int64(), "end": pa.int64(), "label": pa.string()})
WORDS = pa.list_(pa.string())
NER = TaskKind(
    name="ner",
    title="Named entities",
    script="ner",
    keys=("valid_tags", "spelling", "position_shift", "unspaced_words"),
    columns=OwnColumns(
        find_text=text_columns,
        text_count=range(1, 2),
        text_order="the column of words",
        find_label=label_column,
        complete=complete_columns,
        claims=claims,
    ),
    example=read_example,
    schema={"tokens": WORDS, "label": WORDS, "raw": pa.string(), "entities": pa.list_(SPAN)},
    texts=lambda example: [" ".join(visible(example["tokens"]))],
    label_key="tags",
    printed=printed,
    classes_in=list,
    class_lists=lambda found, listed: [listed or all_tags(found), all_tags(found)],  # a list may be in another scheme
    fewest_classes=2,
    head=TAGS,
    decoder=Tags,
    decoding=lambda settings, labels: {"valid_tags": True},
    pipeline="token-classification",
    tokenizer_options={"add_prefix_space": True},  # byte-level vocabularies know words by their space
    metrics=("f1", "precision", "recall"),
    truth=truth,
    score=score,
    blend_tuning=tune_outside_offset,
    statistic=statistic,
    compared=compared,
    fit_settings={
        "finetune.spelling": True,
        "finetune.position_shift": 30,
        "finetune.embedding_noise": 0.3,
        "finetune.batch_size": 32,
    },
    published_settings={"valid_tags": True},
    mentions=entity_set,
    confused=entity_types,
    confusion_unit="entities, and O stands for none with the same bounds",
)
KINDS = [NER]
