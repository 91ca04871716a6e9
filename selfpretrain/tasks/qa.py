"""Extractive question answering, as in SQuAD: the answer is a span of the passage, or there is none.

An example is `{"question": text, "context": passage, "label": {"text": [answers], "answer_start": [offsets]}}`. Both
lists are empty for a question that has no answer.
"""

import ast
import bisect
import dataclasses
import json
import math
import re
import string
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import regex

from selfpretrain.config.schema import Data, Finetune
from selfpretrain.tasks.kind import ANSWERS, ColumnFinder, Pairs, TaskKind
from selfpretrain.tasks.metrics.comparison import Statistic
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.columns import NO, YES, Columns, Layout, named, without_predictions
from selfpretrain.tasks.tables.labels import INTEGER, Example, Remark, class_name, text_of
from selfpretrain.tasks.tables.offsets import nearest_occurrence
from selfpretrain.tasks.tables.table import BadRow, Record, Table, is_blank
from selfpretrain_runtime.kinds.answers import Answers, SpanDecoder
from selfpretrain_runtime.kinds.answers import encode as encode  # for the script
from selfpretrain_runtime.kinds.decoder import Outputs, Prediction
from selfpretrain_runtime.words import UNSPACED, WORD, word_bounds, words_in

MAX_START_ERROR = 5  # characters by which a wrong `answer_start` may miss, and still say which occurrence is meant
MAX_TOKENS_PER_WORD = 2  # on average, even with a small vocabulary
NEAR_CHANCE_F1 = 0.1  # a long random span shares a word with some answers, so guessing scores a little
NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
# A character of a script that is written without spaces, or a punctuation mark of such a script
WITHOUT_SPACES = regex.compile(rf"[{UNSPACED}\u3001-\u303f\uff01-\uff65]")

# --- Reading


def text_columns(table: Table, is_requested: bool) -> list[str]:
    """Return the columns of the question and the passage. With a label but no answers, they are a pair to classify."""
    found = named(table, ["question"])[:1] + named(table, ["context", "passage"])[:1]
    has_answers = named(table, column_names.SPANS)
    has_labels = named(table, column_names.LABELS + column_names.LIKELY_LABELS)
    return found if len(found) == 2 and (is_requested or has_answers or not has_labels) else []


def complete_columns(columns: Columns, table: Table, options: Data, trained: Layout) -> None:
    """Record the optional columns that give an answer's start, and that mark a question as unanswerable."""
    starts = without_predictions(table, named(table, ["answerstart", "start"]))
    columns.answer_start = next(iter(starts), None)
    columns.is_impossible = next(iter(named(table, ["isimpossible", "impossible", "unanswerable"])), None)


def parse_answers(cell: Any, start: Any) -> list[tuple[Any, Any]]:
    """Return (text, start) for each answer in a cell.

    The cell holds SQuAD's list of maps or the Hub's map of lists, perhaps written as text. Or it holds a bare answer,
    whose `start` comes from another column.
    """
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
        items = cell if isinstance(cell, list) else [cell]
        return [(item["text"], item.get("answer_start")) if isinstance(item, dict) else (item, start) for item in items]
    except (KeyError, ValueError, TypeError):
        raise BadRow("its answers are not in SQuAD's form") from None


def locate_answer(text: str, context: str, wrong_start: int, prefix: str) -> int:
    """Return the start of an answer whose `answer_start` is wrong, or missing (-1). `prefix` opens an error message."""
    if (first := context.find(text)) < 0:
        raise BadRow(f"{prefix}the answer is not in the context")
    if first == context.rfind(text):
        return first
    if wrong_start < 0 or (start := nearest_occurrence(context, text, wrong_start, MAX_START_ERROR)) is None:
        raise BadRow(f"{prefix}answer_start misses the answer, which occurs more than once")
    return start


def read_example(record: Record, columns: Columns, remark: Remark) -> Example:
    question, context = text_of(record.get(columns.text[0])), text_of(record.get(columns.text[1]), strip=False)
    if not question or not WORD.search(context):
        raise BadRow("no question, or no context")
    example = {"question": question, "context": context, "label": None}
    if columns.label and not is_blank(impossible := record.get(columns.is_impossible or "")):
        if (word := class_name(impossible).casefold()) not in YES | NO:
            raise BadRow(f"{columns.is_impossible} is neither true nor false")
        if word in YES:
            return example | {"label": {"text": [], "answer_start": []}}
    if (cell := columns.label_in(record)) is None:
        return example
    prefix = f"id {record[columns.id]}: " if columns.id and not is_blank(record.get(columns.id)) else ""
    texts, starts = [], []
    for answer, offset in parse_answers(cell, record.get(columns.answer_start or "")):
        if not (text := text_of(answer, strip=False)):
            raise BadRow(f"{prefix}an answer is empty")
        start = int(class_name(offset)) if INTEGER.fullmatch(class_name(offset)) else -1
        if start < 0 or not context.startswith(text, start):
            text = text.strip()
            start = locate_answer(text, context, start, prefix)
            if not is_blank(offset):
                remark(f"{prefix}answer_start missed the answer and was corrected")
        texts.append(text)
        starts.append(start)
    return example | {"label": {"text": texts, "answer_start": starts}}


# --- Targets and decoding


def answer_positions(first: int, starts: list[int], ends: list[int], answers: dict[str, Any] | None) -> tuple[int, int]:
    """Return the start and end token of the first answer in a window, or (0, 0) unless it holds all of that answer.

    The passage begins at the window's token `first`. `starts` and `ends` are the character offsets of its tokens.
    """
    if not answers or not answers["text"] or not starts:
        return 0, 0
    text = answers["text"][0]
    start = answers["answer_start"][0] + len(text) - len(text.lstrip())
    end = start + len(text.strip())
    if start < starts[0] or end > ends[-1]:
        return 0, 0
    start_token = bisect.bisect_right(ends, start)
    end_token = max(start_token, bisect.bisect_left(starts, end) - 1)
    return first + start_token, first + end_token


def answer_rows(example: Example) -> np.ndarray:
    """Return the rows of an example's logit table at which its first answer starts and ends. Row 0 is "no answer"."""
    starts, ends = map(list, zip(*word_bounds(example["context"]), strict=True))
    starts[0], ends[-1] = 0, len(example["context"])  # so that no answer lies outside the words
    return np.array(answer_positions(first=1, starts=starts, ends=ends, answers=example["label"]))


def longest_answer(labels: list[Any]) -> int:
    """Return a `max_answer_length`, in tokens, that is enough for 99% of these answers."""
    words = [len(WORD.findall(text)) for label in labels if label for text in label["text"][:1]]
    return math.ceil(MAX_TOKENS_PER_WORD * np.quantile(words or [0], 0.99))


def decoding(settings: Finetune, labels: list[Any]) -> dict[str, Any]:
    """Return how an ensemble picks its span. By default it may abstain only if a training question had no answer."""
    may_abstain = settings.version_2_with_negative
    if may_abstain is None:
        may_abstain = any(label and not label["text"] for label in labels)
    threshold = settings.null_score_diff_threshold if may_abstain else None
    span_decoder = SpanDecoder(settings.n_best_size, settings.max_answer_length, threshold)
    return {"span_decoder": dataclasses.asdict(span_decoder)}


# --- Scoring


def answer_words(text: str) -> list[str]:
    """Split an answer into words as SQuAD does, without letter case, punctuation or articles.

    In a script that is written without spaces, each character is a word.
    """
    plain = re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(NO_PUNCTUATION))
    return words_in(regex.sub(r"\p{P}", "", plain)) if WITHOUT_SPACES.search(plain) else plain.split()


def compare_answer(predicted: str, answers: list[str]) -> tuple[float, float]:
    """Return exact match and F1 against the closest of the true answers. If there are none, "" is right."""
    words = answer_words(predicted)
    references = [reference for reference in map(answer_words, answers) if reference] or [[]]

    def f1(reference: list[str]) -> float:
        shared = (Counter(words) & Counter(reference)).total()
        return 2 * shared / (len(words) + len(reference)) if words or reference else 1.0

    return float(words in references), max(map(f1, references))


def squad_scores(predictions: list[str], answers: list[list[str]]) -> dict[str, float]:
    """Return SQuAD's F1 and exact match, as fractions."""
    exact_match, f1 = np.mean([compare_answer(*pair) for pair in zip(predictions, answers, strict=True)], 0)
    return {"f1": float(f1), "exact_match": float(exact_match)}


def score_answers(predictions: list[Prediction], labels: list[Any]) -> Scored:
    """Score a split on those of its questions whose label is not None."""
    scored = Scored({}, predictions)
    if pairs := [(row["prediction"], label["text"]) for row, label in zip(predictions, labels, strict=True) if label]:
        predicted, answers = map(list, zip(*pairs, strict=True))
        scored.metrics = squad_scores(predicted, answers)
        scored.constant = len(set(predicted)) == 1 and len(set(map(tuple, answers))) > 1
        scored.near_chance = scored.metrics["f1"] < NEAR_CHANCE_F1
    return scored


def score(scorer: Scorer, logits: np.ndarray, predictions: list[Prediction], examples: list[Example]) -> Scored:
    return score_answers(predictions, [example.get("label") for example in examples])


def score_network(scorer: Scorer, outputs: Outputs) -> Scored:
    """Score a single network on spans of its own tokens, which may be parts of words. An ensemble's are whole words."""
    assert isinstance(scorer.decoder, Answers)
    lengths = np.array([feature["length"] for feature in outputs.features])
    logits = np.concatenate([window[:length] for window, length in zip(outputs.logits, lengths, strict=True)])
    scored = score(scorer, logits, scorer.decoder.by_tokens(outputs), outputs.examples)
    # The logits of all windows' tokens end to end, each window's number of tokens, and the index of its example
    scored.arrays = {"logits": logits, "lengths": lengths, "examples": outputs.owners}
    scored.arrays["table"] = scorer.decoder.table(outputs)  # the logit table, which an ensemble needs
    return scored


def statistic(metric: str, arrays: Any, pairs: Pairs) -> Statistic:
    """Return F1 or exact match as a function of row numbers, for the bootstrap."""
    exact_matches, f1s = np.array([compare_answer(predicted, label["text"]) for label, predicted in pairs]).T
    scores = f1s if metric == "f1" else exact_matches
    return lambda rows: scores[rows].mean()


ANSWERS_TYPE = pa.struct({"text": pa.list_(pa.string()), "answer_start": pa.list_(pa.int64())})
QA = TaskKind(
    name="qa",
    title="Question answering",
    script="qa",
    columns=ColumnFinder(
        find_text=text_columns,
        text_count=range(2, 3),
        text_order="the question and the context",
        find_label=lambda table, text: named(table, column_names.SPANS)[:1],
        complete=complete_columns,
    ),
    example=read_example,
    schema={"question": pa.string(), "context": pa.string(), "label": ANSWERS_TYPE},
    texts=lambda example: [example["context"], example["question"]],
    shares_passages=True,
    label_key="answers",
    head=ANSWERS,
    decoder=Answers,
    decoding=decoding,
    pipeline="question-answering",
    metrics=("f1", "exact_match"),
    truth=lambda scorer, examples: scorer.one_hot(list(map(answer_rows, examples)), examples),
    score=score,
    score_network=score_network,
    statistic=statistic,
    fit_settings={
        "pretrain.max_seq_length": 88,  # short passages teach more in the time, and the skill holds for longer ones
        "pretrain.batch_size": 32,
        "finetune.batch_size": 32,
    },
    tokens_a_row=170,  # the passage is read again for each question
)
