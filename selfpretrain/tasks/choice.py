"""Multiple choice, as in SWAG.

An example is `{"context": text, "choices": [texts], "label": the right choice's index, from 0}`.
"""

import string
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from selfpretrain.config.schema import Data
from selfpretrain.errors import InputError
from selfpretrain.tasks.kind import CHOICES, ColumnFinder, TaskKind
from selfpretrain.tasks.metrics.scored_split import NEAR_CHANCE_SKILL, Scored
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.column_names import plain
from selfpretrain.tasks.tables.columns import Columns, Layout, holds_binary, is_prose, named
from selfpretrain.tasks.tables.labels import INTEGER, Example, Remark, class_name, text_of, written_list
from selfpretrain.tasks.tables.table import MAX_COLUMNS, BadRow, Record, Table
from selfpretrain.tasks.text import CLASSIFICATION
from selfpretrain_runtime.encoding import Limits, Rows
from selfpretrain_runtime.kinds.choices import Choices, stack_choices
from selfpretrain_runtime.kinds.decoder import Prediction

# --- Reading


def text_columns(table: Table, is_requested: bool) -> list[str]:
    """Return the context's column, and then either one column with a list of choices or a column for each choice."""
    list_columns = named(table, column_names.CHOICE_LISTS)
    choices = [column for column in list_columns[:1] if table.values(column)]
    if not choices:
        numbered = [column for column in table.columns if column_names.CHOICE.fullmatch(plain(column))]
        choices = [column for column in numbered if not holds_binary(table, column)]
    # An answer refers to the columns' names, and not to their order in the file. `ending2` comes before `ending10`.
    choices.sort(key=lambda column: (len(plain(column)), plain(column)))
    context = named(table, ["sent1", *column_names.CONTEXTS])[:1]  # `sent1` is SWAG's name for it
    if context and (len(choices) > 1 or (choices and list_columns)):
        return context + choices
    # With no names to go by, take all columns of prose, if there are enough.
    prose = [column for column in table.columns if is_prose(table.values(column))]
    is_enough = len(prose) >= 3 if is_requested else len(prose) >= 4 and not table.has_header
    return prose if is_enough else []


def label_column(table: Table, text: list[str]) -> list[str]:
    """Return the column of answers: one with a usual name, or the last of a table that has no header."""
    is_last = not table.has_header and table.columns[-1] not in text
    return table.columns[-1:] if is_last else named(table, column_names.ANSWERS)[:1]


def choice_cells(record: Record, columns: Columns) -> list[Any]:
    """Return a row's choices: one from each column, or else one column's list, which a map may have under `text`."""
    cells = [record.get(column) for column in columns.text[1:]]
    if len(cells) != 1:
        return cells
    return written_list(cells[0].get("text") if isinstance(cells[0], dict) else cells[0]) or []


def find_numbering(table: Table, columns: Columns, training_numbering: str | None) -> str:
    """Return whether the answers count the choices `from_0` or `from_1`.

    They count from 1 only if none is 0, and either the training file's did, or several equal the number of choices.
    """
    numbers, equal_to_count, equal_to_a_choice = [], 0, 0
    for record in table.sample:
        answer = str(record.get(columns.label[0])).strip().removesuffix(".0")
        if not answer.isdigit():
            continue
        choices = [str(cell).strip() for cell in choice_cells(record, columns)]
        numbers.append(int(answer))
        equal_to_count += int(answer) == len(choices)
        equal_to_a_choice += answer in choices
    if numbers and equal_to_a_choice == len(numbers) > len(table.sample) / 2:
        raise InputError(
            f"{table.source}: its answers may be the choices' numbers or their text. "
            "Pass --choice_answers from_0, from_1 or text."
        )
    return "from_1" if 0 not in numbers and (equal_to_count > 1 or training_numbering == "from_1") else "from_0"


def complete_columns(columns: Columns, table: Table, options: Data, trained: Layout) -> None:
    """Record how the answers are numbered, and SWAG's column `sent2`, whose text opens every choice."""
    if plain(columns.text[0]) == "sent1":
        columns.choice_opening = next(iter(named(table, ["sent2"])), None)
    if columns.label:
        columns.choice_answers = options.choice_answers or find_numbering(table, columns, trained.get("choice_answers"))


def read_answer(cell: Any, choices: list[str], numbering: str | None) -> int | None:
    """Return the index of the choice that a cell gives by its number, text or letter. -1 marks a hidden test label."""
    if cell is None or (answer := class_name(cell)) == "-1":
        return None
    if INTEGER.fullmatch(answer) and numbering != "text":
        index = int(answer) - 1 if numbering == "from_1" else int(answer)
    elif choices.count(answer) == 1:
        index = choices.index(answer)
    else:
        index = string.ascii_uppercase.find(answer.upper()) if len(answer) == 1 else -1
    if not 0 <= index < len(choices):
        raise BadRow("the answer is not one of the choices")
    return index


def read_example(record: Record, columns: Columns, remark: Remark) -> Example:
    choices = [text_of(cell) for cell in choice_cells(record, columns)]
    while choices and not choices[-1]:  # a row may have fewer choices than the table has columns
        choices.pop()
    if len(choices) < 2 or not all(choices):
        raise BadRow("fewer than two choices, or an empty one")
    label = read_answer(columns.label_in(record), choices, columns.choice_answers)
    opening = text_of(record.get(columns.choice_opening or ""))
    choices = [f"{opening} {choice}".strip() for choice in choices]
    return {"context": text_of(record.get(columns.text[0])), "choices": choices, "label": label}


def encode(tokenizer: Any, batch: Rows, limits: Limits) -> Rows:
    """Tokenize a batch for training: one row for each example, whose inputs hold one sequence for each choice."""
    flat = Choices(classes=[]).encode(tokenizer, batch, limits)  # one row for each choice
    rows: Rows = defaultdict(list)
    start = 0
    for example, choices in enumerate(batch["choices"]):
        row = {name: values[start : start + len(choices)] for name, values in flat.items()}
        # `example` is the index in the batch, and `cut` says that some choice's sequence was truncated.
        totals = {"example": example, "cut": any(row["cut"]), "length": len(choices) * max(row["length"])}
        for name, value in (row | totals).items():
            rows[name].append(value)
        start += len(choices)
    return dict(rows)


# --- Scoring


def score_choices(logits: np.ndarray, labels: list[int | None]) -> Scored:
    """Compute accuracy and loss. `logits` is [examples, choices], padded with minus infinity."""
    from selfpretrain.tasks.text_metrics import compute_metrics  # slow to import

    truth = np.array([-1 if label is None else label for label in labels])
    labelled = truth >= 0
    scored = Scored({}, [], {"logits": logits, "labels": truth, "labelled": labelled})
    if labelled.any():
        metrics = compute_metrics("classification", logits[labelled], truth[labelled])
        scored.metrics = {name: metrics[name] for name in ("accuracy", "loss")}
        scored.constant = len(set(logits.argmax(1))) == 1 and len(set(truth[labelled])) > 1
        random_accuracy = np.mean(1 / np.isfinite(logits[labelled]).sum(1))
        scored.near_chance = metrics["accuracy"] < random_accuracy + NEAR_CHANCE_SKILL * (1 - random_accuracy)
    return scored


def score(scorer: Scorer, logits: np.ndarray, _: list[Prediction], examples: list[Example]) -> Scored:
    by_example = stack_choices(scorer.decoder.split(logits[:, 0], examples))
    scored = score_choices(by_example, [example.get("label") for example in examples])
    scored.arrays["table"] = logits  # the logit table, which an ensemble needs
    return scored


def guess_position(scorer: Scorer, train: list[Example], examples: list[Example]) -> np.ndarray:
    """Always pick the position at which the right choice most often stood in training."""
    [(commonest, _)] = Counter(example["label"] for example in train).most_common(1)
    return scorer.one_hot([commonest] * len(examples), examples)


CHOICE = TaskKind(
    name="choice",
    title="Multiple choice",
    script="swag",
    columns=ColumnFinder(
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
    truth=lambda scorer, examples: scorer.one_hot([example["label"] for example in examples], examples),
    score=score,
    guess=guess_position,
    guessing="always guessing the commonest position",
    statistic=CLASSIFICATION.statistic,
    has_one_class=True,
    tokens_a_row=160,  # the context is read again for each choice
    mentions=CLASSIFICATION.mentions,
    confused=list,  # the pairs are (true, predicted) already
)
