"""The words that weigh most for an answer. A word weighs as much as the whole system's support falls without it."""

from typing import Any, NamedTuple

import numpy as np

from selfpretrain_runtime.activations import logit, logsumexp
from selfpretrain_runtime.encoding import Example
from selfpretrain_runtime.kinds.marks import MARK
from selfpretrain_runtime.kinds.texts import Classes, Labels
from selfpretrain_runtime.system import System
from selfpretrain_runtime.words import WORD

MOST_ALONE = 40  # words are left out one by one. A longer text is first narrowed down:
STRETCHES, KEPT_STRETCHES = 16, 4
MOST_GIVEN = 10


class Word(NamedTuple):
    side: int
    start: int
    end: int


def words_of(texts: list[str]) -> list[Word]:
    found = [(side, own) for side, text in enumerate(texts) for own in WORD.finditer(text)]
    return [Word(side, *own.span()) for side, own in found if not MARK.fullmatch(own[0])]


def without(texts: list[str], words: list[Word]) -> Example:
    texts = list(texts)
    for side, start, end in reversed(words):
        before, after = texts[side][:start], texts[side][end:]
        texts[side] = before + after.removeprefix(" " if before.endswith(" ") else "")
    return {"text": [text.strip() for text in texts]}


def support(system: System, logits: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """For the answer that the `whole` text got: its log-odds, or the number itself."""
    if isinstance(system.decoder, Classes):
        return logits[:, whole.argmax()] - logsumexp(np.delete(logits, whole.argmax(), 1), 1)
    if isinstance(system.decoder, Labels):  # with no label given, it is the nearest
        return logits[:, (whole > logit(system.decoder.cut)) | (whole == whole.max())].mean(1)
    return logits[:, 0]


def explanation(system: System, texts: list[str], whole: np.ndarray) -> list[dict[str, Any]]:
    def weights_of(groups: list[list[Word]]) -> np.ndarray:
        logits = system.logits([without(texts, group) for group in groups])
        return support(system, whole[None], whole) - support(system, logits, whole)

    def weightiest(weights: np.ndarray) -> list[int]:
        """A word may push a number either way."""
        return np.argsort(-(weights if system.decoder.names_classes else abs(weights)), kind="stable").tolist()

    if not (words := words_of(texts)):
        return []
    while len(words) > MOST_ALONE:
        size = -(-len(words) // STRETCHES)
        stretches = [words[start : start + size] for start in range(0, len(words), size)]
        words = [word for at in sorted(weightiest(weights_of(stretches))[:KEPT_STRETCHES]) for word in stretches[at]]
    weights, found = weights_of([[word] for word in words]), []
    for at in weightiest(weights)[:MOST_GIVEN]:
        side, start, end = words[at]
        described = {"start": start, "end": end, "text": texts[side][start:end], "weight": float(weights[at])}
        found.append(described | ({"side": side} if len(texts) > 1 else {}))
    return found


def most_readings(texts: list[str]) -> int:
    """Return how often the system reads a row, at most, to predict and explain it."""
    readings, words = 1, len(words_of(texts))
    while words > MOST_ALONE:
        readings, words = readings + STRETCHES, KEPT_STRETCHES * -(-words // STRETCHES)
    return readings + words


def explanations(system: System, examples: list[Example], logits: np.ndarray) -> list[list[dict[str, Any]]]:
    """The offsets are in the texts as they were `given`, with any spaces around them."""
    with system.not_counting_cuts():
        texts = [example.get("given") or example["text"] for example in examples]
        return [explanation(system, own, whole) for own, whole in zip(texts, logits, strict=True)]
