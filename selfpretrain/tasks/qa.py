"""Extractive question answering: the answer is a span of the passage, or there is none."""

import ast
import bisect
import dataclasses
import json
import math
from typing import Any

import numpy as np
import pyarrow as pa

from selfpretrain.config.schema import Data, Finetune
from selfpretrain.tasks.kind import ANSWERS, OwnColumns, Pairs, TaskKind
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.columns import NO, YES, Columns, Layout, named, without_predictions
from selfpretrain.tasks.tables.labels import INTEGER, Example, Remark, class_name, text_of
from selfpretrain.tasks.tables.offsets import nearest
from selfpretrain.tasks.tables.table import BadRow, Record, Table, is_blank
from selfpretrain_runtime.kinds.answers import Answers, SpanDecoder
from selfpretrain_runtime.kinds.answers import encode as encode  # for the script
from selfpretrain_runtime.kinds.decoder import Outputs, Prediction
from selfpretrain_runtime.words import WORD, word_bounds

FARTHEST_SLIP = 5  # characters
MOST_TOKENS_A_WORD = 2  # on average, even in a small vocabulary


def text_columns(table: Table, insisted: bool) -> list[str]:
    found = named(table, ["question"])[:1] + named(table, ["context", "passage"])[:1]
    answered = named(table, column_names.SPANS) or not named(table, column_names.LABELS + column_names.LIKELY_LABELS)
    return found if len(found) == 2 and (insisted or answered) else []


def complete_columns(columns: Columns, table: Table, options: Data, trained: Layout) -> None:
    starts = without_predictions(table, named(table, ["answerstart", "start"]))
    columns.answer_start = next(iter(starts), None)
    columns.is_impossible = next(iter(named(table, ["isimpossible", "impossible", "unanswerable"])), None)


def given_answers(cell: Any, start: Any) -> list[tuple[Any, Any]]:
    """SQuAD's list of maps, the Hub's map of lists, either written as text, or a bare answer and its start."""
    if isinstance(cell, str) and cell.strip().startswith(("{", "[{", "[]")):
        for parse in (json.loads, ast.literal_eval):
            try:
                cell = parse(cell.strip())
                break
            except (ValueError, SyntaxError, RecursionError):
                continue
    try:
        if isinstance(cell, dict) and isinstance(cell["text"], list):
            return list(zip(cell["text"], cell.get("answer_start") or [None] * len(cell["text"]), strict=True))
        answers = cell if isinstance(cell, list) else [cell]
        return [(one["text"], one.get("answer_start")) if isinstance(one, dict) else (one, start) for one in answers]
    except (KeyError, ValueError, TypeError):
        raise BadRow("its answers are not in SQuAD's form") from None


def found_again(text: str, context: str, missed: int, which: str) -> int:
    if (first := context.find(text)) < 0:
        raise BadRow(f"{which}the answer is not in the context")
    if first == context.rfind(text):
        return first
    if missed < 0 or (start := nearest(context, text, missed, FARTHEST_SLIP)) is None:
        raise BadRow(f"{which}answer_start misses the answer, which occurs more than once")
    return start


def read_example(record: Record, columns: Columns, remark: Remark) -> Example:
    question, context = text_of(record.get(columns.text[0])), text_of(record.get(columns.text[1]), strip=False)
    if not question or not WORD.search(context):
        raise BadRow("no question, or no context")
    example = {"question": question, "context": context, "label": None}
    if columns.label and not is_blank(mark := record.get(columns.is_impossible or "")):
        if (word := class_name(mark).casefold()) not in YES | NO:
            raise BadRow(f"{columns.is_impossible} is neither true nor false")
        if word in YES:
            return example | {"label": {"text": [], "answer_start": []}}
    if (cell := columns.label_in(record)) is None:
        return example
    which = f"id {record[columns.id]}: " if columns.id and not is_blank(record.get(columns.id)) else ""
    texts, starts = [], []
    for written, offset in given_answers(cell, record.get(columns.answer_start or "")):
        if not (text := text_of(written, strip=False)):
            raise BadRow(f"{which}an answer is empty")
        start = int(class_name(offset)) if INTEGER.fullmatch(class_name(offset)) else -1
        if start < 0 or not context.startswith(text, start):
            text = text.strip()
            start = found_again(text, context, start, which)
            if not is_blank(offset):
                remark(f"{which}answer_start missed the answer and was corrected")
        texts.append(text)
        starts.append(start)
    return example | {"label": {"text": texts, "answer_start": starts}}


def answer_positions(first: int, starts: list[int], ends: list[int], answers: dict[str, Any] | None) -> tuple[int, int]:
    """The tokens of the first answer, or the first token of all if this window does not hold the whole of it."""
    if not answers or not answers["text"] or not starts:
        return 0, 0
    text = answers["text"][0]
    start = answers["answer_start"][0] + len(text) - len(text.lstrip())
    end = start + len(text.strip())
    if start < starts[0] or end > ends[-1]:
        return 0, 0
    opening = bisect.bisect_right(ends, start)
    return first + opening, first + max(opening, bisect.bisect_left(starts, end) - 1)


def answer_rows(example: Example) -> np.ndarray:
    """In a table, those of the first answer's first and last words. Both are 0 if there is no answer."""
    starts, ends = map(list, zip(*word_bounds(example["context"]), strict=True))
    return np.array(answer_positions(1, [0, *starts[1:]], [*ends[:-1], len(example["context"])], example["label"]))


def longest_answer(labels: list[Any]) -> int:
    """Return a limit in tokens that holds nearly every one of these answers."""
    words = [len(WORD.findall(text)) for label in labels if label for text in label["text"][:1]]
    return math.ceil(MOST_TOKENS_A_WORD * np.quantile(words or [0], 0.99))


def decoding(settings: Finetune, labels: list[Any]) -> dict[str, Any]:
    may_abstain = settings.version_2_with_negative
    if may_abstain is None:
        may_abstain = any(label and not label["text"] for label in labels)
    threshold = settings.null_score_diff_threshold if may_abstain else None
    spans = SpanDecoder(settings.n_best_size, settings.max_answer_length, threshold)
    return {"span_decoder": dataclasses.asdict(spans)}


def score(scorer: Scorer, logits: np.ndarray, predictions: list[Prediction], examples: list[Example]) -> Scored:
    from selfpretrain.tasks.metrics.spans import score_answers

    return score_answers(predictions, [example.get("label") for example in examples])


def score_network(scorer: Scorer, outputs: Outputs) -> Scored:
    assert isinstance(scorer.decoder, Answers)
    lengths = np.array([feature["length"] for feature in outputs.features])
    logits = np.concatenate([values[:length] for values, length in zip(outputs.logits, lengths, strict=True)])
    scored = score(scorer, logits, scorer.decoder.by_tokens(outputs), outputs.examples)
    scored.arrays = {"logits": logits, "lengths": lengths, "examples": outputs.owners}
    scored.arrays["table"] = scorer.decoder.table(outputs)  # by word, as an ensemble adds them
    return scored


def statistic(metric: str, arrays: Any, pairs: Pairs) -> Any:
    from selfpretrain.tasks.metrics.spans import compare_answer

    scores = np.array([compare_answer(predicted, label["text"])[metric == "f1"] for label, predicted in pairs])
    return lambda rows: scores[rows].mean()


SPANS = pa.struct({"text": pa.list_(pa.string()), "answer_start": pa.list_(pa.int64())})
QA = TaskKind(
    name="qa",
    title="Question answering",
    script="qa",
    columns=OwnColumns(
        find_text=text_columns,
        text_count=range(2, 3),
        text_order="the question and the context",
        find_label=lambda table, text: named(table, column_names.SPANS)[:1],
        complete=complete_columns,
    ),
    example=read_example,
    schema={"question": pa.string(), "context": pa.string(), "label": SPANS},
    texts=lambda example: [example["context"], example["question"]],
    shares_passages=True,
    label_key="answers",
    head=ANSWERS,
    decoder=Answers,
    decoding=decoding,
    pipeline="question-answering",
    metrics=("f1", "exact_match"),
    truth=lambda scorer, examples: scorer.ones_at(list(map(answer_rows, examples)), examples),
    score=score,
    score_network=score_network,
    statistic=statistic,
    fit_settings={
        "pretrain.max_seq_length": 128,
        "pretrain.batch_size": 64,  # most of its rows are questions, which are short
        "finetune.batch_size": 32,
    },
    tokens_a_row=170,  # the passage is read again for each question
)
KINDS = [QA]
