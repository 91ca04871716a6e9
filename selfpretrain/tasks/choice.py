"""Multiple choice: a context, some choices, and the number of the right one."""

import string
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from selfpretrain.config.schema import Data
from selfpretrain.errors import InputError
from selfpretrain.tasks.kind import CHOICES, OwnColumns, TaskKind
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.columns import Columns, Layout, holds_ticks, is_prose, named
from selfpretrain.tasks.tables.labels import INTEGER, Example, Remark, class_name, text_of, written_list
from selfpretrain.tasks.tables.table import MAX_COLUMNS, BadRow, Record, Table
from selfpretrain.tasks.text import CLASSIFICATION
from selfpretrain_runtime.encoding import Limits, Rows
from selfpretrain_runtime.kinds.choices import Choices, stack_choices
from selfpretrain_runtime.kinds.decoder import Prediction


def text_columns(table: Table, insisted: bool) -> list[str]:
    choices = [column for column in named(table, column_names.CHOICE_LISTS)[:1] if table.values(column)]
    choices = choices or [
        column
        for column in table.columns
        if column_names.CHOICE.fullmatch(column_names.plain(column)) and not holds_ticks(table, column)
    ]
    choices.sort(
        key=lambda column: (len(column_names.plain(column)), column_names.plain(column))
    )  # answers go by name, not place
    context = named(table, ["sent1", *column_names.CONTEXTS])[:1]
    if context and (len(choices) > 1 or choices and named(table, column_names.CHOICE_LISTS)):
        return context + choices
    prose = [column for column in table.columns if is_prose(table.values(column))]
    return prose if len(prose) >= (3 if insisted else 4) and (insisted or not table.has_header) else []


def find_choice_answers(table: Table, columns: Columns, trained: str | None) -> str:
    """Numbers count from 0, unless none is 0 and either training's count from 1 or some equal the number of choices."""
    numbered, highest, quoted = [], 0, 0
    for record in table.sample:
        if (answer := str(record.get(columns.label[0])).strip().removesuffix(".0")).isdigit():
            cells = [record.get(column) for column in columns.text[1:]]
            choices = [str(cell).strip() for cell in (written_list(cells[0]) or [] if len(cells) == 1 else cells)]
            numbered.append(int(answer))
            highest += int(answer) == len(choices)
            quoted += answer in choices
    if numbered and quoted == len(numbered) > len(table.sample) / 2:
        raise InputError(
            f"{table.source}: its answers may be the choices' numbers or their text. "
            "Pass --choice_answers from_0, from_1 or text."
        )
    return "from_1" if 0 not in numbered and (highest > 1 or trained == "from_1") else "from_0"


def label_column(table: Table, text: list[str]) -> list[str]:
    is_last = not table.has_header and table.columns[-1] not in text
    return table.columns[-1:] if is_last else named(table, column_names.ANSWERS)[:1]


def complete_columns(columns: Columns, table: Table, options: Data, trained: Layout) -> None:
    if column_names.plain(columns.text[0]) == "sent1":  # SWAG: sent2 opens every ending
        columns.choice_opening = next(iter(named(table, ["sent2"])), None)
    if columns.label:
        as_trained = trained.get("choice_answers")
        columns.choice_answers = options.choice_answers or find_choice_answers(table, columns, as_trained)


def read_example(record: Record, columns: Columns, remark: Remark) -> Example:
    cells = [record.get(column) for column in columns.text[1:]]
    if len(cells) == 1:
        cells = written_list(cells[0].get("text") if isinstance(cells[0], dict) else cells[0]) or []
    choices = [text_of(cell) for cell in cells]
    while choices and not choices[-1]:  # rows may have fewer choices than the table has columns
        choices.pop()
    if len(choices) < 2 or not all(choices):
        raise BadRow("fewer than two choices, or an empty one")
    label = None
    if (cell := columns.label_in(record)) is not None and (answer := class_name(cell)) != "-1":
        if INTEGER.fullmatch(answer) and columns.choice_answers != "text":
            label = int(answer) - (columns.choice_answers == "from_1")
        elif choices.count(answer) == 1:
            label = choices.index(answer)
        else:
            label = string.ascii_uppercase.find(answer.upper()) if len(answer) == 1 else -1
        if not 0 <= label < len(choices):
            raise BadRow("the answer is not one of the choices")
    opening = text_of(record.get(columns.choice_opening or ""))
    choices = [f"{opening} {choice}".strip() for choice in choices]
    return {"context": text_of(record.get(columns.text[0])), "choices": choices, "label": label}


def encode(tokenizer: Any, batch: Rows, limits: Limits) -> Rows:
    """Each input holds one sequence a choice."""
    flat, start = Choices([]).encode(tokenizer, batch, limits), 0
    rows: Rows = defaultdict(list)
    for example, row in enumerate(batch["choices"]):
        own = {name: values[start : start + len(row)] for name, values in flat.items()}
        facts = {"example": example, "cut": any(own["cut"]), "length": len(row) * max(own["length"])}
        for name, value in (own | facts).items():
            rows[name].append(value)
        start += len(row)
    return dict(rows)


def score(scorer: Scorer, logits: np.ndarray, _: list[Prediction], examples: list[Example]) -> Scored:
    from selfpretrain.tasks.metrics.choices import score_choices

    by_example = stack_choices(scorer.decoder.split(logits[:, 0], examples))
    scored = score_choices(by_example, [example.get("label") for example in examples])
    scored.arrays["table"] = logits  # a row for each choice, as an ensemble adds them
    return scored


def guess(scorer: Scorer, train: list[Example], examples: list[Example]) -> np.ndarray:
    [(commonest, _)] = Counter(example["label"] for example in train).most_common(1)
    return scorer.ones_at([commonest] * len(examples), examples)


CHOICE = TaskKind(
    name="choice",
    title="Multiple choice",
    script="swag",
    columns=OwnColumns(
        find_text=text_columns,
        text_count=range(2, MAX_COLUMNS),
        text_order="the context, then the choices",
        find_label=label_column,
        complete=complete_columns,
    ),
    example=read_example,
    schema={"context": pa.string(), "choices": pa.list_(pa.string()), "label": pa.int64()},
    texts=lambda example: [text for text in (example["context"], *example["choices"]) if text],
    head=CHOICES,
    decoder=Choices,
    pipeline="multiple-choice",
    metrics=("accuracy", "loss"),
    truth=lambda scorer, examples: scorer.ones_at([example["label"] for example in examples], examples),
    score=score,
    guess=guess,
    guessing="always guessing the commonest position",
    statistic=CLASSIFICATION.statistic,
    has_one_class=True,
    tokens_a_row=160,  # the context is read again for each choice
    mentions=CLASSIFICATION.mentions,
    confused=list,
)
KINDS = [CHOICE]
