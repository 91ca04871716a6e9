"""Answers from window logits, and SQuAD's exact match and F1."""

import re
import string
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import datasets
import numpy as np
import regex
from scipy.special import softmax

from selfpretrain.scoring.metrics import LocalMetric
from selfpretrain.scoring.scored_split import LITTLE_F1, Scored
from selfpretrain.scoring.words import UNSPACED, words_in

NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
WITHOUT_SPACES = regex.compile(rf"[{UNSPACED}\u3001-\u303f\uff01-\uff65]")  # or the punctuation of such a script


def answer_words(text: str) -> list[str]:
    """SQuAD ignores letter case, punctuation and articles. In a script without spaces, each character is a word."""
    plain = re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(NO_PUNCTUATION))
    return words_in(regex.sub(r"\p{P}", "", plain)) if WITHOUT_SPACES.search(plain) else plain.split()


def compare_answer(predicted: str, answers: list[str]) -> tuple[float, float]:
    """Exact match and word F1 against the closest answer. No answers means that the right one is empty."""
    words = answer_words(predicted)
    truths = [truth for truth in map(answer_words, answers) if truth] or [[]]
    overlaps = (
        2 * (Counter(words) & Counter(truth)).total() / (len(words) + len(truth)) if words or truth else 1.0
        for truth in truths
    )
    return float(words in truths), max(overlaps)


class Answers(LocalMetric):
    """SQuAD's exact match and F1, as fractions."""

    columns = {"predictions": datasets.Value("string"), "references": datasets.List(datasets.Value("string"))}

    def _compute(self, predictions: Any, references: Any) -> dict[str, float]:
        exact, f1 = np.mean([compare_answer(*pair) for pair in zip(predictions, references, strict=True)], 0)
        return {"f1": f1, "exact_match": exact}


@dataclass
class SpanDecoder:
    """The defaults are for a model from elsewhere. Ours keep their own in `config.span_decoder`."""

    n_best_size: int = 20
    max_answer_length: int = 30
    null_score_diff_threshold: float | None = None  # None when every question has an answer

    def window_spans(self, window: dict[str, Any], logits: np.ndarray) -> Iterable[tuple[tuple[int, int], float]]:
        opening, closing = logits[window["first"] : window["first"] + len(window["starts"])].T
        starts, ends = (np.argsort(-values)[: self.n_best_size] for values in (opening, closing))
        ends = np.union1d(ends, starts[:1])  # so that there is always a valid span
        lengths = ends[None] - starts[:, None]
        for row, column in np.argwhere((lengths >= 0) & (lengths < self.max_answer_length)):
            start, end = starts[row], ends[column]
            yield (window["starts"][start], window["ends"][end]), float(opening[start] + closing[end])

    def answer(self, context: str, spans: dict[tuple[int, int], float], null: float) -> dict[str, Any]:
        if self.null_score_diff_threshold is not None or not spans:
            spans[0, 0] = null - (self.null_score_diff_threshold or 0)
        best = sorted(spans, key=lambda span: -spans[span])[: self.n_best_size]
        found = []
        for (start, end), probability in zip(best, softmax([spans[span] for span in best]), strict=True):
            text = context[start:end]
            place = start + len(text) - len(text.lstrip()) if text else None
            found.append({"prediction": text.strip(), "answer_start": place, "probability": float(probability)})
        return found[0] | {"n_best": found}

    def decode(
        self, windows: Iterable[dict[str, Any]], logits: list[np.ndarray], contexts: list[str]
    ) -> list[dict[str, Any]]:
        """`logits` is [length, 2] a window. No answer scores as the first token does in the least sure window."""
        spans: list[dict[tuple[int, int], float]] = [{} for _ in contexts]
        nulls = [float("inf")] * len(contexts)
        for window, values in zip(windows, logits, strict=True):
            example = window["example"]
            nulls[example] = min(nulls[example], float(values[0].sum()))
            for span, score in self.window_spans(window, values):
                spans[example][span] = max(score, spans[example].get(span, score))
        return [self.answer(*parts) for parts in zip(contexts, spans, nulls, strict=True)]


def score_answers(predictions: list[dict[str, Any]], labels: list[Any], arrays: dict[str, np.ndarray]) -> Scored:
    scored = Scored({}, predictions, arrays)
    if pairs := [(row["prediction"], label["text"]) for row, label in zip(predictions, labels, strict=True) if label]:
        predicted, truth = map(list, zip(*pairs, strict=True))
        scored.metrics = Answers.score(predicted, truth)
        scored.constant = len(set(predicted)) == 1 < len(set(map(tuple, truth)))
        scored.near_chance = scored.metrics["f1"] < 2 * LITTLE_F1  # a long guess shares a word with some answers
    return scored
