"""Extractive question answering: the answer is a span of the passage, or there is none."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from selfpretrain_runtime.activations import log_softmax, softmax
from selfpretrain_runtime.encoding import (
    Example,
    Limits,
    Rows,
    Tokenizer,
    add_feature,
    around,
    composed,
    encode_untruncated,
    places_before_composing,
    span_of,
    windows,
)
from selfpretrain_runtime.kinds.decoder import Decoder, Outputs, Prediction
from selfpretrain_runtime.words import word_bounds

LONGEST_QUESTION = 64  # tokens
LEAST_LOG_PROBABILITY = -30  # keeps the table finite for a word that has no token


def encode(tokenizer: Tokenizer, batch: Rows, limits: Limits) -> Rows:
    """Tokenize questions with their passages, as one feature for each window of a passage.

    In a feature, the passage's tokens begin at `first`. `starts` and `ends` hold their character offsets.
    `cut` says that the question was truncated, to LONGEST_QUESTION or to under half of the feature.
    """
    rows: Rows = defaultdict(list)
    pairs = [tuple(map(composed, pair)) for pair in zip(batch["question"], batch["context"], strict=True)]
    for example, encoding in enumerate(encode_untruncated(tokenizer, pairs)):
        question, context, offsets = span_of(encoding, 0), span_of(encoding, 1), encoding.offsets
        if pairs[example][1] != (given := batch["context"][example]):
            before = places_before_composing(given)
            for token in context:
                offsets[token] = [before[min(place, len(before) - 1)] for place in offsets[token]]
        question_excess = question[min(LONGEST_QUESTION, limits.length // 2 - 2) :]
        room = limits.length - (len(encoding) - len(context) - len(question_excess))
        for window in windows(len(context), room, limits.overlap):
            shown = offsets[context.start + window.start : context.start + window.stop]
            offset_columns = {"starts": [start for start, _ in shown], "ends": [end for _, end in shown]}
            columns = {"example": example, "cut": bool(question_excess), "first": context.start - len(question_excess)}
            add_feature(
                rows, tokenizer, encoding, [question_excess, *around(context, window)], **columns, **offset_columns
            )
    return dict(rows)


@dataclass
class SpanDecoder:
    """Picks answer spans from start and end logits, as transformers' question answering example does.

    The defaults are for a model from elsewhere. Ours keep their settings in `config.span_decoder`.
    """

    n_best_size: int = 20
    max_answer_length: int = 30
    null_score_diff_threshold: float | None = None  # None when every question has an answer

    def window_spans(self, window: dict[str, Any], logits: np.ndarray) -> Iterable[tuple[tuple[int, int], float]]:
        """Yield the best valid spans of one window, each as its character offsets and its score."""
        start_logits, end_logits = logits[window["first"] : window["first"] + len(window["starts"])].T
        starts, ends = (np.argsort(-values)[: self.n_best_size] for values in (start_logits, end_logits))
        ends = np.union1d(ends, starts[:1])  # so that there is always a valid span
        lengths = ends[None] - starts[:, None]
        for row, column in np.argwhere((lengths >= 0) & (lengths < self.max_answer_length)):
            start, end = starts[row], ends[column]
            yield (window["starts"][start], window["ends"][end]), float(start_logits[start] + end_logits[end])

    def answer(self, context: str, spans: dict[tuple[int, int], float], null: float) -> dict[str, Any]:
        """Return the prediction for one question, from the scores of its spans and the `null` score of no answer."""
        if self.null_score_diff_threshold is not None or not spans:
            spans[0, 0] = null - (self.null_score_diff_threshold or 0)  # the empty span stands for no answer
        best = sorted(spans, key=lambda span: -spans[span])[: self.n_best_size]
        found = []
        for (start, end), probability in zip(best, softmax(np.array([spans[span] for span in best])), strict=True):
            text = context[start:end]
            place = start + len(text) - len(text.lstrip()) if text else None
            found.append({"prediction": text.strip(), "answer_start": place, "probability": float(probability)})
        return found[0] | {"n_best": found}

    def decode(
        self, windows: Iterable[dict[str, Any]], logits: list[np.ndarray], contexts: list[str]
    ) -> list[dict[str, Any]]:
        """Return one prediction for each context. `logits` has an array of [length, 2] for each window.

        The score of no answer is that of the first token, in the window where it is lowest.
        """
        spans: list[dict[tuple[int, int], float]] = [{} for _ in contexts]
        nulls = [float("inf")] * len(contexts)
        for window, values in zip(windows, logits, strict=True):
            example = window["example"]
            nulls[example] = min(nulls[example], float(values[0].sum()))
            for span, score in self.window_spans(window, values):
                spans[example][span] = max(score, spans[example].get(span, score))
        return [self.answer(*parts) for parts in zip(contexts, spans, nulls, strict=True)]


@dataclass(frozen=True)
class Answers(Decoder):
    span_decoder: dict[str, Any] = field(default_factory=dict)  # the fields of `SpanDecoder`
    columns = ("prediction", "answer_start", "probability")
    names_classes = False
    rows_compete = True

    def encode(self, tokenizer: Tokenizer, batch: Rows, limits: Limits) -> Rows:
        return encode(tokenizer, batch, limits)

    def table(self, outputs: Outputs) -> np.ndarray:
        """Return log-probabilities by word. A word gets the best logit of its tokens, in any window."""
        ends = [np.array([end for _, end in word_bounds(example["context"])]) for example in outputs.examples]
        found = [np.full((1 + len(word_ends), 2), -np.inf, np.float32) for word_ends in ends]
        nulls: list[list[np.ndarray]] = [[] for _ in ends]
        for window, logits in zip(outputs.features, outputs.logits, strict=True):
            example, tokens = window["example"], logits[window["first"] :][: len(window["starts"])]
            words = np.searchsorted(ends[example], window["starts"], "right").clip(max=len(ends[example]) - 1)
            np.maximum.at(found[example], 1 + words, tokens)
            nulls[example].append(logits[0])
        for logits, window_nulls in zip(found, nulls, strict=True):
            logits[0] = min(window_nulls, key=sum)
        return np.concatenate([log_softmax(logits, 0).clip(LEAST_LOG_PROBABILITY) for logits in found])

    def rows_of(self, example: Example) -> int:
        return 1 + len(word_bounds(example["context"]))

    def predictions(self, logits: np.ndarray, examples: list[Example]) -> list[Prediction]:
        contexts, passages = [example["context"] for example in examples], []
        for place, context in enumerate(contexts):
            starts, ends = zip(*word_bounds(context), strict=True)
            # The table's rows pass for one window whose tokens are the words. Row 0 is that of no answer.
            passages.append({"example": place, "first": 1, "starts": starts, "ends": ends})
        return SpanDecoder(**self.span_decoder).decode(passages, self.split(logits, examples), contexts)

    def by_tokens(self, outputs: Outputs) -> list[Prediction]:
        """Return the answers of a network that predicts alone. They are spans of tokens, and may split a word."""
        contexts = [example["context"] for example in outputs.examples]
        return SpanDecoder(**self.span_decoder).decode(outputs.features, outputs.logits, contexts)
