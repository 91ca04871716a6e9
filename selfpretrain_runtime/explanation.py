"""Explain a prediction by occlusion: a word's weight is how far the model's support falls when it is left out."""

from typing import Any, NamedTuple

import numpy as np

from selfpretrain_runtime.activations import logit, logsumexp
from selfpretrain_runtime.encoding import Example
from selfpretrain_runtime.kinds.marks import MARK
from selfpretrain_runtime.kinds.texts import Classes, Labels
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


def support(system: System, logits: np.ndarray, full_logits: np.ndarray) -> np.ndarray:
    """Return how strongly each row of `logits` supports the answer that the full text got.

    That is the answer's log-odds, or for regression the predicted number. `full_logits` is the full text's one row.
    """
    if isinstance(system.decoder, Classes):
        return logits[:, full_logits.argmax()] - logsumexp(np.delete(logits, full_logits.argmax(), 1), 1)
    if isinstance(system.decoder, Labels):  # the mean over the labels given, or else the likeliest label
        return logits[:, (full_logits > logit(system.decoder.cut)) | (full_logits == full_logits.max())].mean(1)
    return logits[:, 0]


def explanation(system: System, texts: list[str], full_logits: np.ndarray) -> list[dict[str, Any]]:
    """Return the words that weigh most for one row's answer, each with its offsets and its weight."""

    def weights_of(groups: list[list[Word]]) -> np.ndarray:
        logits = system.logits([without(texts, group) for group in groups])
        return support(system, full_logits[None], full_logits) - support(system, logits, full_logits)

    def by_weight(weights: np.ndarray) -> list[int]:
        """Return the indices, the heaviest first. For regression the sign is ignored."""
        return np.argsort(-(weights if system.decoder.names_classes else abs(weights)), kind="stable").tolist()

    if not (words := words_of(texts)):
        return []
    while len(words) > MOST_SINGLE_WORDS:
        size = -(-len(words) // STRETCHES)  # rounded up
        stretches = [words[start : start + size] for start in range(0, len(words), size)]
        words = [
            word for index in sorted(by_weight(weights_of(stretches))[:KEPT_STRETCHES]) for word in stretches[index]
        ]
    weights, found = weights_of([[word] for word in words]), []
    for index in by_weight(weights)[:MOST_LISTED_WORDS]:
        side, start, end = words[index]
        described = {"start": start, "end": end, "text": texts[side][start:end], "weight": float(weights[index])}
        found.append(described | ({"side": side} if len(texts) > 1 else {}))
    return found


def most_readings(texts: list[str]) -> int:
    """Return how often the system reads a row, at most, to predict and explain it."""
    readings, words = 1, len(words_of(texts))
    while words > MOST_SINGLE_WORDS:
        readings, words = readings + STRETCHES, KEPT_STRETCHES * -(-words // STRETCHES)
    return readings + words


def explanations(system: System, examples: list[Example], logits: np.ndarray) -> list[list[dict[str, Any]]]:
    """Return an explanation for each example. Offsets refer to the texts as they were `given`, before stripping."""
    with system.not_counting_truncation():
        texts = [example.get("given") or example["text"] for example in examples]
        return [explanation(system, row_texts, row_logits) for row_texts, row_logits in zip(texts, logits, strict=True)]
