"""Explain a prediction by occlusion: a word's weight is how far the model's support falls when it is left out."""

from typing import Any, NamedTuple

import numpy as np

from selfpretrain_runtime.activations import logsumexp
from selfpretrain_runtime.encoding import Example
from selfpretrain_runtime.kinds.decoder import Prediction
from selfpretrain_runtime.kinds.marks import MARK
from selfpretrain_runtime.kinds.texts import Classes, Labels
from selfpretrain_runtime.side_columns import side_columns_of
from selfpretrain_runtime.system import System
from selfpretrain_runtime.words import WORD

MOST_SINGLE_WORDS = 40  # that are left out one by one, as each costs a pass through the model
STRETCHES, KEPT_STRETCHES = 16, 4  # a longer text is narrowed to its 4 weightiest stretches of 16, until it is short
MOST_LISTED_WORDS = 10  # in an explanation


class Word(NamedTuple):
    """The character offsets of a word. `side` is 0, or 1 in the second text of a pair."""

    side: int
    start: int
    end: int


def words_of(texts: list[str]) -> list[Word]:
    """Return the words of a row's texts, without punctuation."""
    found = [(side, match) for side, text in enumerate(texts) for match in WORD.finditer(text)]
    return [Word(side, *match.span()) for side, match in found if not MARK.fullmatch(match[0])]


def without(texts: list[str], words: list[Word]) -> Example:
    """Return the example that is left when these words are removed from the texts."""
    texts = list(texts)
    for side, start, end in reversed(words):
        before, after = texts[side][:start], texts[side][end:]
        texts[side] = before + after.removeprefix(" " if before.endswith(" ") else "")
    return {"text": [text.strip() for text in texts]}


def support(system: System, logits: np.ndarray, answer: Prediction, full_logits: np.ndarray) -> np.ndarray:
    """Return how strongly each row of `logits` supports the answer that the whole row got.

    That is the answer's log-odds, or for regression the predicted number. `full_logits` are those of the whole row.
    """
    if isinstance(system.decoder, Classes):
        column = system.decoder.classes.index(answer["prediction"])
        return logits[:, column] - logsumexp(np.delete(logits, column, 1), 1)
    if isinstance(system.decoder, Labels):  # the mean over the labels given, or else the likeliest label
        is_given = np.isin(system.decoder.classes, answer["prediction"])
        return logits[:, is_given if is_given.any() else full_logits == full_logits.max()].mean(1)
    return logits[:, 0]


def explanation(system: System, example: Example, answer: Prediction, full_logits: np.ndarray) -> list[dict[str, Any]]:
    """Return the words and the side columns that weigh most for one row's answer.

    A word has its offsets, which refer to the texts as they were `given`, before stripping.
    """
    texts = example.get("given") or example["text"]

    def falls(changes: list[Example]) -> np.ndarray:
        logits = np.concatenate([full_logits[None], system.logits([example | change for change in changes])])
        whole, *changed = support(system, logits, answer, full_logits)
        return whole - np.array(changed)

    def weights_of(groups: list[list[Word]]) -> np.ndarray:
        return falls([without(texts, group) for group in groups])

    def by_weight(weights: np.ndarray) -> list[int]:
        """Return the indices, the heaviest first. For regression the sign is ignored."""
        return np.argsort(-(weights if system.decoder.names_classes else abs(weights)), kind="stable").tolist()

    words = words_of(texts)
    while len(words) > MOST_SINGLE_WORDS:
        size = -(-len(words) // STRETCHES)  # rounded up
        stretches = [words[start : start + size] for start in range(0, len(words), size)]
        words = [
            word for index in sorted(by_weight(weights_of(stretches))[:KEPT_STRETCHES]) for word in stretches[index]
        ]
    parts: list[dict[str, Any]] = []
    for side, start, end in words:
        parts.append({"start": start, "end": end, "text": texts[side][start:end]})
        parts[-1] |= {"side": side} if len(texts) > 1 else {}
    changes, cells = [without(texts, [word]) for word in words], example.get("features", [])
    for place, column in enumerate(side_columns_of(system.trained)):
        if cells[place] is not None:  # a column is left out by emptying its cell
            parts.append({"column": column.name})
            changes.append({"features": [*cells[:place], None, *cells[place + 1 :]]})
    weights = falls(changes) if changes else np.zeros(0)
    return [parts[index] | {"weight": float(weights[index])} for index in by_weight(weights)[:MOST_LISTED_WORDS]]


def most_readings(texts: list[str]) -> int:
    """Return how often the system reads a row, at most, to predict and explain it."""
    readings, words = 1, len(words_of(texts))
    while words > MOST_SINGLE_WORDS:
        readings, words = readings + STRETCHES, KEPT_STRETCHES * -(-words // STRETCHES)
    return readings + words


def explanations(
    system: System, examples: list[Example], logits: np.ndarray, answers: list[Prediction]
) -> list[list[dict[str, Any]]]:
    """Return an explanation for each example's answer."""
    with system.not_counting_truncation():
        return [explanation(system, *row) for row in zip(examples, answers, logits, strict=True)]
