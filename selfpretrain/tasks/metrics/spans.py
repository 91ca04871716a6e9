"""SQuAD's exact match and F1."""

import re
import string
from collections import Counter
from typing import Any

import datasets
import numpy as np
import regex

from selfpretrain.tasks.metrics.offline_metrics import LocalMetric
from selfpretrain.tasks.metrics.scored_split import LITTLE_F1, Scored
from selfpretrain_runtime.kinds.answers import SpanDecoder as SpanDecoder  # run_qa.py takes it from here
from selfpretrain_runtime.words import UNSPACED, words_in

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


def score_answers(predictions: list[dict[str, Any]], labels: list[Any]) -> Scored:
    scored = Scored({}, predictions)
    if pairs := [(row["prediction"], label["text"]) for row, label in zip(predictions, labels, strict=True) if label]:
        predicted, truth = map(list, zip(*pairs, strict=True))
        scored.metrics = Answers.score(predicted, truth)
        scored.constant = len(set(predicted)) == 1 < len(set(map(tuple, truth)))
        scored.near_chance = scored.metrics["f1"] < 2 * LITTLE_F1  # a long guess shares a word with some answers
    return scored
