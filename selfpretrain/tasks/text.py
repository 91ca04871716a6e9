"""Single texts and pairs, each with a class, a set of classes, a number, or no label at all."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import logit

from selfpretrain.config.schema import Data
from selfpretrain.config.scripts import Kind
from selfpretrain.errors import InputError
from selfpretrain.tasks.kind import TEXTS, Pairs, TaskKind
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.columns import Columns, asked_label, find_label, find_text, resolve
from selfpretrain.tasks.tables.labels import (
    ROUND_THOUSANDS,
    Example,
    Remark,
    class_name,
    class_names,
    declared_separator,
    find_decimal,
    find_kind,
    is_ticked,
    lone_class,
    parse_number,
    text_of,
    ticked_places,
    ticks_in,
    vector_length,
    written_list,
)
from selfpretrain.tasks.tables.table import BadRow, NoText, Record, Table, is_blank
from selfpretrain_runtime.kinds.decoder import Prediction
from selfpretrain_runtime.kinds.texts import EVEN_CUT, Classes, Labels, Numbers
from selfpretrain_runtime.kinds.texts import encode as encode  # for the scripts


def whole_text_columns(table: Table, options: Data, kind: Kind | None, labels: str, group: str | None) -> Columns:
    flagged = options.text_column_names and not table.fixed_columns
    text = resolve(table, options.text_column_names or [], "text_column_names") if flagged else None
    label = [] if kind == "text" else asked_label(table, options, labels == "required")
    if clash := set(text or []) & set(label or []):
        raise InputError(f"{table.source}: {clash.pop()} is named as both text and label.")

    text = text or find_text(table, [*(label or []), *filter(None, [group])])
    if label is None:
        label = find_label(table, [*text, *filter(None, [group])], labels != "unused")
    columns = Columns(kind or "text", text, label)
    describe_labels(columns, table, options, kind, labels)
    return columns


def holds_classes(table: Table, column: str) -> bool:
    cells = [str(cell).strip().lower().removesuffix(".0") for cell in table.values(column)]
    return 2 * sum(cell not in ("0", "1", "true", "false") for cell in cells) > len(cells)


def describe_labels(columns: Columns, table: Table, options: Data, kind: Kind | None, labels: str) -> None:
    if len(columns.label) > 1:
        if kind and kind != "multilabel":
            raise InputError(f"--label_column_name: {kind} takes one label column, not {len(columns.label)}.")
        if (others := [name for name in columns.label if holds_classes(table, name)]) and labels != "unused":
            raise InputError(
                f"{table.source}: --label names {len(columns.label)} columns, and {others[0]} is not one of 0 and 1. "
                "A model learns one target. Run `fit` once for each, or list them as the tasks of run_multitask.py."
            )
        columns.kind = "multilabel"
    elif columns.label:
        cells, where = table.values(columns.label[0]), f"{table.source}, column {columns.label[0]}"
        question, every_cell = table.questions.get(columns.label[0]), table.all_values(columns.label[0])
        if kind != "regression" and not question and (length := vector_length(cells)):
            is_one_hot = all(sum(ticks_in(cell) or [True]) == 1 for cell in every_cell)
            columns.vector, columns.kind = length, kind or ("classification" if is_one_hot else "multilabel")
            return
        are_lists = bool(cells) and all(written_list(cell) is not None for cell in cells)
        if are_lists and not kind and all(len(written_list(cell) or []) == 1 for cell in every_cell):
            kind = "classification"
        columns.listed_class = are_lists and kind == "classification"
        typed_as_text = bool(question and not question.is_offered)
        try:
            columns.kind = kind or (
                "multilabel" if options.label_delimiter else find_kind(cells, where, options.decimal, typed_as_text)
            )
        except InputError:
            if labels != "unused":
                raise
            columns.label = []
        columns.decimal = options.decimal or columns.decimal
        if columns.kind == "regression":
            columns.decimal = options.decimal or find_decimal(cells, where)
        if columns.kind == "multilabel":
            asked = (options.label_delimiter or "").replace("\\n", "\n")
            columns.label_separator = asked or declared_separator(cells, where)


def read_example(record: Record, columns: Columns, remark: Remark) -> Example:
    texts = [text_of(record.get(column)) for column in columns.text]
    if not any(texts):
        raise NoText("no text")
    if not all(texts):
        remark("one of its texts is empty")
    cells = {column: cell for column in columns.label if not is_blank(cell := record.get(column))}
    label: Any = None
    if cells and len(columns.label) > 1:
        label = sorted(name for name, cell in cells.items() if is_ticked(cell))
    elif cells and columns.vector:
        label = ticked_places(columns.label_in(record), columns.vector)
        if columns.kind == "classification":
            if len(label) != 1:
                raise BadRow("its vector does not mark exactly one class, as the first rows' do")
            label = label[0]
    elif cells and columns.kind == "multilabel":
        label = class_names(columns.label_in(record), columns.label_separator)
    elif cells and columns.kind == "regression":
        label = parse_number(columns.label_in(record), columns.decimal)
        if str(columns.label_in(record)).lstrip().startswith(tuple("<>≤≥")):
            remark("its label is a bound, and is read as that number")
    elif cells and columns.listed_class:
        label = lone_class(columns.label_in(record))
    elif cells:
        label = class_name(cell := columns.label_in(record))
        if columns.decimal == "," and ROUND_THOUSANDS.fullmatch(str(cell).strip()):
            label = str(cell).strip()
    return {"text": texts, "label": label}


def truth(scorer: Scorer, examples: list[Example]) -> np.ndarray:
    from selfpretrain.tasks.metrics.whole_text import targets

    return targets(scorer.kind.name, [example["label"] for example in examples], scorer.class_ids, scorer.width)


def score(scorer: Scorer, logits: np.ndarray, _: list[Prediction], examples: list[Example]) -> Scored:
    from selfpretrain.tasks.metrics.whole_text import score_whole_text

    labels, cut = [example.get("label") for example in examples], getattr(scorer.decoder, "cut", EVEN_CUT)
    return score_whole_text(scorer.kind.name, logits, labels, scorer.class_ids, cut)


def tune_cut(scorer: Scorer, logits: np.ndarray, examples: list[Example]) -> dict[str, Any]:
    from selfpretrain.tasks.metrics.whole_text import best_cut

    return {"cut": best_cut(logits, scorer.truth(examples))}


def guess_shares(scorer: Scorer, train: list[Example], examples: list[Example]) -> np.ndarray:
    known = scorer.truth(train)
    shares = known.mean(0) if known.ndim == 2 else np.bincount(known, minlength=scorer.width) / len(known)
    return np.tile(logit(shares.clip(1e-6, 1 - 1e-6)), (len(examples), 1))


def statistic(kind: Kind, metric: str, arrays: Any, _: Pairs) -> Any:
    from selfpretrain.tasks.metrics.comparison import whole_text_statistic

    return whole_text_statistic(kind, metric, arrays)


def whole_text(name: Kind, label_type: Any, keys: tuple[str, ...] = (), **own: Any) -> TaskKind:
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
        **own,
    )


CLASSIFICATION = whole_text(
    "classification",
    pa.string(),
    keys=("class_weights",),
    metrics=("accuracy", "macro_f1", "matthews", "loss"),
    classes_in=lambda label: [label],
    fewest_classes=2,
    decoder=Classes,
    guess=guess_shares,
    guessing="always guessing the commonest class",
    has_one_class=True,
    mentions=lambda label: {(str(label),)},
    confused=list,
)
MULTILABEL = whole_text(
    "multilabel",
    pa.list_(pa.string()),
    keys=("class_weights", "prior_bias"),
    published_settings={"prior_bias": True},
    metrics=("micro_auc", "macro_f1", "accuracy", "loss"),
    classes_in=list,
    decoder=Labels,
    tuning=tune_cut,
    guess=guess_shares,
    guessing="always guessing how common each label is",
    mentions=lambda label: {(name,) for name in label},
)
REGRESSION = whole_text(
    "regression",
    pa.float64(),
    keys=("label_scale",),
    metrics=("pearson", "spearman", "loss"),
    class_lists=lambda found, listed: [["score"]],
    decoder=Numbers,
    guess=lambda scorer, train, examples: np.full((len(examples), 1), scorer.truth(train).mean()),
    guessing="always guessing the mean",
)
UNLABELLED = whole_text("text", pa.null(), metrics=(), decoder=Classes)
SEVERAL_TASKS = dataclasses.replace(UNLABELLED, name="multitask", script="multitask", keys=(), metrics=("mean",))
KINDS = [CLASSIFICATION, MULTILABEL, REGRESSION, UNLABELLED, SEVERAL_TASKS]
