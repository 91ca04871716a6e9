"""Single texts and pairs: classification, multi-label classification, regression, and text with no label.

An example is `{"text": [one or more texts], "label": ...}`. Its label is a class name, a sorted list of them, a float
or None. The metrics are in text_metrics.py, which is slow to import, and so is imported only where it is needed.
"""

import dataclasses
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from selfpretrain.config.schema import Data
from selfpretrain.config.scripts import Kind
from selfpretrain.errors import InputError
from selfpretrain.tasks.kind import TEXTS, Pairs, TaskKind
from selfpretrain.tasks.metrics.comparison import Statistic
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.columns import Columns, asked_label, asked_text, find_label, find_text
from selfpretrain.tasks.tables.label_formats import declared_separator, find_decimal, find_kind, vector_length
from selfpretrain.tasks.tables.labels import (
    ROUND_THOUSANDS,
    Example,
    Remark,
    binary_vector,
    class_name,
    class_names,
    is_binary,
    lone_class,
    parse_binary,
    parse_number,
    text_of,
    vector_classes,
    written_list,
)
from selfpretrain.tasks.tables.table import BadRow, NoText, Record, Table, is_blank
from selfpretrain_runtime.activations import logit
from selfpretrain_runtime.kinds.decoder import Prediction
from selfpretrain_runtime.kinds.texts import EVEN_CUT, Classes, Labels, Numbers
from selfpretrain_runtime.kinds.texts import encode as encode  # for the scripts

# --- Reading


def whole_text_columns(table: Table, options: Data, kind: Kind | None, labels: str, taken: list[str]) -> Columns:
    """Find a table's text and label columns outside `taken`, and its kind unless that is given.

    `find_columns` explains `labels`.
    """
    text = asked_text(table, options)
    label = [] if kind == "text" else asked_label(table, options, labels == "required")
    if clash := set(text or []) & set(label or []):
        raise InputError(f"{table.source}: {clash.pop()} is named as both text and label.")

    text = text or find_text(table, (label or []) + taken)
    if label is None:
        label = find_label(table, text + taken, labels != "unused")
    columns = Columns(kind or "text", text, label)
    if len(label) > 1:
        check_binary_columns(table, label, kind, labels)
        columns.kind = "multilabel"
    elif label:
        detect_label_format(columns, table, options, kind, labels)
    return columns


def check_binary_columns(table: Table, label_columns: list[str], kind: Kind | None, labels: str) -> None:
    """Refuse several label columns unless each is a 0/1 column of one multi-label task."""
    if kind and kind != "multilabel":
        raise InputError(f"--label_column_name: {kind} takes one label column, not {len(label_columns)}.")
    for name in label_columns:
        cells = table.values(name)
        if labels != "unused" and sum(map(is_binary, cells)) < len(cells) / 2:
            raise InputError(
                f"{table.source}: --label names {len(label_columns)} columns, and {name} is not a column of 0 and 1. "
                "A model learns one target. Run `fit` once for each, or list them as the tasks of run_multitask.py."
            )


def detect_label_format(columns: Columns, table: Table, options: Data, kind: Kind | None, labels: str) -> None:
    """Set the kind of task in `columns`, and how the cells of its one label column are written."""
    [name] = columns.label
    cells, where = table.values(name), f"{table.source}, column {name}"
    question = table.questions.get(name)  # what the file's format says about this column, if anything
    # Whether every row has exactly one class is judged on the whole file, and not on the sample.
    if kind != "regression" and not question and (length := vector_length(cells)):
        is_one_hot = all(sum(vector) == 1 for cell in table.all_values(name) if (vector := binary_vector(cell)))
        columns.vector, columns.kind = length, kind or ("classification" if is_one_hot else "multilabel")
        return
    are_lists = bool(cells) and all(written_list(cell) is not None for cell in cells)
    if are_lists and not kind and all(len(written_list(cell) or []) == 1 for cell in table.all_values(name)):
        kind = "classification"
    columns.listed_class = are_lists and kind == "classification"

    if not kind and options.label_delimiter:
        kind = "multilabel"
    typed_as_text = bool(question and not question.is_offered)  # a spreadsheet stores its decimals as text
    try:
        columns.kind = kind or find_kind(cells, where, options.decimal, typed_as_text)
    except InputError:
        if labels != "unused":
            raise
        columns.label = []  # pretraining can do without labels whose kind is unclear
    columns.decimal = options.decimal or columns.decimal
    if columns.kind == "regression":
        columns.decimal = options.decimal or find_decimal(cells, where)
    if columns.kind == "multilabel":
        delimiter = (options.label_delimiter or "").replace("\\n", "\n")
        columns.label_separator = delimiter or declared_separator(cells, where)


def read_example(record: Record, columns: Columns, remark: Remark) -> Example:
    texts = [text_of(record.get(column)) for column in columns.text]
    if not any(texts) and not columns.features:
        raise NoText("no text")
    if any(texts) and not all(texts):
        remark("one of its texts is empty")
    return {"text": texts, "label": read_label(record, columns, remark)}


def read_label(record: Record, columns: Columns, remark: Remark) -> Any:
    """Return a row's class, list of classes or number, or None if its label cells are blank."""
    filled = [column for column in columns.label if not is_blank(record.get(column))]
    if not filled:
        return None
    if len(columns.label) > 1:
        return sorted({column for column in filled if parse_binary(record[column])})
    cell = columns.label_in(record)
    if columns.vector:
        classes = vector_classes(cell, columns.vector)
        if columns.kind != "classification":
            return classes
        if len(classes) != 1:
            raise BadRow("its vector does not mark exactly one class, as the first rows' do")
        return classes[0]
    if columns.kind == "multilabel":
        return class_names(cell, columns.label_separator)
    if columns.kind == "regression":
        number = parse_number(cell, columns.decimal)
        if str(cell).lstrip().startswith(tuple("<>≤≥")):
            remark("its label is a bound, and is read as that number")
        return number
    if columns.listed_class:
        return lone_class(cell)
    if columns.decimal == "," and ROUND_THOUSANDS.fullmatch(str(cell).strip()):
        return str(cell).strip()  # here 1.000 is a thousand, which `class_name` would shorten to 1
    return class_name(cell)


# --- Scoring


def truth(scorer: Scorer, examples: list[Example]) -> np.ndarray:
    from selfpretrain.tasks.text_metrics import targets

    return targets(scorer.kind.name, [example["label"] for example in examples], scorer.class_ids, scorer.width)


def score(scorer: Scorer, logits: np.ndarray, _: list[Prediction], examples: list[Example]) -> Scored:
    from selfpretrain.tasks.text_metrics import score_texts

    labels = [example.get("label") for example in examples]
    threshold = getattr(scorer.decoder, "cut", EVEN_CUT)  # only a multi-label decoder has one
    decoder = scorer.decoder
    chosen = decoder.chosen(logits) if isinstance(decoder, Classes) and decoder.class_offsets else None
    return score_texts(scorer.kind.name, logits, labels, scorer.class_ids, threshold, chosen)


def statistic(kind: Kind, metric: str, arrays: Any, _: Pairs) -> Statistic:
    from selfpretrain.tasks.text_metrics import bootstrap_statistic

    return bootstrap_statistic(kind, metric, arrays)


def tune_decisions(scorer: Scorer, logits: np.ndarray, examples: list[Example]) -> dict[str, Any]:
    """Return the decoder's fields that serve the metric best: a multi-label threshold, or offsets for the classes."""
    from selfpretrain.tasks.metrics.decision_rules import tune_class_offsets, tune_threshold

    return (tune_class_offsets if scorer.kind.has_one_class else tune_threshold)(scorer, logits, examples)


def guess_frequencies(scorer: Scorer, train: list[Example], examples: list[Example]) -> np.ndarray:
    """Give every example the same logits: the log-odds of each class's frequency in training."""
    targets = scorer.truth(train)
    is_multilabel = targets.ndim == 2
    frequencies = targets.mean(0) if is_multilabel else np.bincount(targets, minlength=scorer.width) / len(targets)
    return np.tile(logit(frequencies.clip(1e-6, 1 - 1e-6)), (len(examples), 1))


def guess_mean(scorer: Scorer, train: list[Example], examples: list[Example]) -> np.ndarray:
    return np.full((len(examples), 1), scorer.truth(train).mean())


# --- The kinds


def text_kind(name: Kind, label_type: Any, keys: tuple[str, ...] = (), **fields: Any) -> TaskKind:
    """Return a `TaskKind` with what the kinds below have in common. `label_type` is the label's Arrow type."""
    return TaskKind(
        name=name,
        title=name.capitalize(),
        script=None if name == "text" else "finetune",
        keys=("linear_head", "swap_pairs", "soft_targets", "train_on_ends", *keys),
        example=read_example,
        schema={"text": pa.list_(pa.string()), "label": label_type},
        texts=lambda example: [text for text in example["text"] if text],
        head=TEXTS,
        pipeline="text-classification",
        truth=truth,
        likelihood=name,
        score=score,
        statistic=partial(statistic, name),
        **fields,
    )


CLASSIFICATION = text_kind(
    "classification",
    pa.string(),
    keys=("class_weights",),
    metrics=("accuracy", "macro_f1", "matthews", "loss"),
    classes_in=lambda label: [label],
    fewest_classes=2,
    decoder=Classes,
    tuning=tune_decisions,
    guess=guess_frequencies,
    guessing="always guessing the commonest class",
    has_one_class=True,
    mentions=lambda label: {(str(label),)},
    confused=list,  # the pairs are (true, predicted) already
)
MULTILABEL = text_kind(
    "multilabel",
    pa.list_(pa.string()),
    keys=("class_weights", "prior_bias"),
    published_settings={"prior_bias": True},
    metrics=("micro_auc", "macro_f1", "accuracy", "loss"),
    classes_in=list,
    decoder=Labels,
    tuning=tune_decisions,
    guess=guess_frequencies,
    guessing="always guessing how common each label is",
    mentions=lambda label: {(name,) for name in label},
)
REGRESSION = text_kind(
    "regression",
    pa.float64(),
    keys=("label_scale",),
    metrics=("pearson", "spearman", "loss"),
    class_lists=lambda found, listed: [["score"]],  # the name of the head's one output
    decoder=Numbers,
    guess=guess_mean,
    guessing="always guessing the mean",
)
UNLABELLED = text_kind("text", pa.null(), metrics=(), decoder=Classes)
# It stands for a multitask run as a whole. Each of that run's tasks is read and scored as its own kind.
MULTITASK = dataclasses.replace(UNLABELLED, name="multitask", script="multitask", keys=(), metrics=("mean",))
