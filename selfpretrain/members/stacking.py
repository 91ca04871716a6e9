"""The one form in which every member gives its logits, so that they can be added.

A table has a row for each whole text, for each word to tag, or for each choice. For a question it has a row for no
answer and then one for each word of the passage, with columns for the start and the end.
"""

import bisect
import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import log_softmax

from selfpretrain.kinds.kind import Outputs, TaskKind
from selfpretrain.kinds.labels import Example
from selfpretrain.kinds.ner import sentence_logits
from selfpretrain.scoring.choices import score_choices, stack_choices
from selfpretrain.scoring.entities import score_tags
from selfpretrain.scoring.scored_split import EVEN_CUT, Scored
from selfpretrain.scoring.spans import SpanDecoder, score_answers
from selfpretrain.scoring.whole_text import best_cut, mean_by_example, score_whole_text, targets
from selfpretrain.scoring.words import word_bounds

TAGS, CHOICES, ANSWERS = "TokenClassification", "MultipleChoice", "QuestionAnswering"
LEAST_LOG_PROBABILITY = -30


def answer_rows(example: Example) -> np.ndarray:
    """Those of the first answer's first and last words. Both are 0 if there is no answer."""
    if not example["label"]["text"]:
        return np.zeros(2, int)
    text, start = example["label"]["text"][0], example["label"]["answer_start"][0]
    starts, ends = zip(*word_bounds(example["context"]), strict=True)
    first = min(bisect.bisect_right(ends, start), len(ends) - 1)
    return 1 + np.array([first, max(first, bisect.bisect_left(starts, start + len(text)) - 1)])


def answer_logits(outputs: Outputs) -> list[np.ndarray]:
    """A word scores as the best of its tokens does, in any window."""
    ends = [np.array([end for _, end in word_bounds(example["context"])]) for example in outputs.examples]
    found = [np.full((1 + len(own), 2), -np.inf, np.float32) for own in ends]
    nulls: list[list[np.ndarray]] = [[] for _ in ends]
    for window, logits in zip(outputs.features, outputs.logits, strict=True):
        example, tokens = window["example"], logits[window["first"] :][: len(window["starts"])]
        words = np.searchsorted(ends[example], window["starts"], "right").clip(max=len(ends[example]) - 1)
        np.maximum.at(found[example], 1 + words, tokens)
        nulls[example].append(logits[0])
    for logits, own in zip(found, nulls, strict=True):
        logits[0] = min(own, key=sum)
    return [log_softmax(logits, 0).clip(LEAST_LOG_PROBABILITY) for logits in found]


def stacked(kind: TaskKind, outputs: Outputs) -> np.ndarray:
    """From a stock model's outputs."""
    if kind.head == TAGS:
        return np.concatenate(sentence_logits(outputs, list(outputs.examples)))
    if kind.head == CHOICES:
        logits = np.concatenate(outputs.logits)
        return logits[logits > -np.inf, None]  # a batch fills its short rows up
    if kind.head == ANSWERS:
        return np.concatenate(answer_logits(outputs))
    return mean_by_example(outputs.logits, outputs.owners)


@dataclass
class Stacking:
    """How to read a task's tables."""

    kind: TaskKind
    classes: list[str]
    class_ids: dict[str, int] = field(default_factory=dict)
    span_decoder: dict[str, Any] = field(default_factory=dict)
    # These move the decisions, and leave the probabilities as they are.
    cut: float = EVEN_CUT  # of several labels
    outside_offset: float = 0  # to the logit of the tag O
    valid_tags: bool = True

    def with_best_cut(self, logits: np.ndarray, examples: list[Example]) -> "Stacking":
        if self.kind.name != "multilabel":
            return self
        return dataclasses.replace(self, cut=best_cut(logits, self.truth(examples)))

    def rows_of(self, example: Example) -> int:
        if self.kind.head == ANSWERS:
            return 1 + len(word_bounds(example["context"]))
        return len(example.get("tokens") or example.get("choices") or [example])

    def split(self, logits: np.ndarray, examples: list[Example]) -> list[np.ndarray]:
        return np.split(logits, np.cumsum(list(map(self.rows_of, examples)))[:-1])

    def truth(self, examples: list[Example]) -> np.ndarray:
        """For labelled examples. Among choices and among a passage's words, the right row has a 1."""
        labels = [example["label"] for example in examples]
        if self.kind.head == TAGS:
            return targets(
                "classification", [tag for tags in labels for tag in tags], self.class_ids, len(self.classes)
            )
        if self.kind.head in (CHOICES, ANSWERS):
            right = map(answer_rows, examples) if self.kind.head == ANSWERS else labels
            rows = (np.arange(self.rows_of(example))[:, None] for example in examples)
            return np.concatenate([own == place for own, place in zip(rows, right, strict=True)]).astype(np.float32)
        return targets(self.kind.name, labels, self.class_ids, len(self.classes))

    def scored(self, logits: np.ndarray, examples: list[Example]) -> Scored:
        labels = [example.get("label") for example in examples]
        if self.kind.head == TAGS:
            sentences = self.split(logits, examples)
            return score_tags(sentences, labels, self.classes, self.valid_tags, examples, self.outside_offset)
        if self.kind.head == CHOICES:
            return score_choices(stack_choices(self.split(logits[:, 0], examples)), labels)
        if self.kind.head == ANSWERS:
            return score_answers(self.answers(logits, examples), labels, {})
        return score_whole_text(self.kind.name, logits, labels, self.classes, self.class_ids, self.cut)

    def answers(self, logits: np.ndarray, examples: list[Example]) -> list[dict[str, Any]]:
        contexts, windows = [example["context"] for example in examples], []
        for place, context in enumerate(contexts):
            starts, ends = zip(*word_bounds(context), strict=True)
            windows.append({"example": place, "first": 1, "starts": starts, "ends": ends})
        return SpanDecoder(**self.span_decoder).decode(windows, self.split(logits, examples), contexts)
