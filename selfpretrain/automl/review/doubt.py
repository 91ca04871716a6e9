"""Measure how doubtful a row's label is, and how unsure a model is of a row without one.

Every kind of task but regression makes *decisions* among options: a row's class, each word's tag, whether it has each
label, the right choice, or an answer's first and last word.
"""

from typing import Any

import numpy as np
from scipy.special import softmax

from selfpretrain.tasks.kind import ANSWERS
from selfpretrain.tasks.qa import compare_answer
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.kinds.tags import entities_of
from selfpretrain_runtime.words import locate

# A label is doubtful if another option is this many times as likely.
DOUBTFUL_RATIO = 5
# A number is doubtful if it is this far from its prediction, in units of the root mean squared error.
DOUBTFUL_DEVIATIONS = 2.5


def labelled_options(scorer: Scorer, example: Example) -> np.ndarray:
    """Return the option that the label takes in each decision. For choices and answers, that is a row of the logits."""
    truth = scorer.truth([example])
    return truth.argmax(0) if scorer.decoder.rows_compete else truth.ravel().astype(int)


def doubt_of(scorer: Scorer, logits: np.ndarray, example: Example) -> float:
    """Return the largest log ratio of another option's probability to the label's, scaled so that 1 is doubtful."""
    if scorer.kind.head == ANSWERS:  # answers that overlap differ only in where people would end them
        [answer] = scorer.decoder.predictions(logits, [example])
        _, f1 = compare_answer(answer["prediction"], example["label"]["text"])
        if f1:
            return 0
    options, labelled = scorer.decoder.decisions(logits), labelled_options(scorer, example)
    known = np.flatnonzero(labelled < options.shape[1])  # the model has no logit for a class that is new to it
    log_ratios = options[known].max(1) - options[known, labelled[known]]
    return float(log_ratios.max(initial=0) / np.log(DOUBTFUL_RATIO))


def doubts(scorer: Scorer, logits: list[np.ndarray], examples: list[Example]) -> np.ndarray:
    """Return the doubt of each example's label. At 1 or more, the label is doubtful."""
    if scorer.kind.name != "regression" or not examples:
        return np.array([doubt_of(scorer, *pair) for pair in zip(logits, examples, strict=True)])
    errors = np.abs(np.concatenate(logits)[:, 0] - scorer.truth(examples))
    return errors / DOUBTFUL_DEVIATIONS / (np.sqrt(np.mean(errors**2)) or 1)


def doubted_span(scorer: Scorer, logits: np.ndarray, example: Example, predicted: list[str]) -> dict[str, Any]:
    """Return the labelled and the predicted entities at the most doubtful word, as `doubted` and `suggested`.

    Their offsets count characters if the file has raw text, and otherwise words.
    """
    tags, raw, words = labelled_options(scorer, example), example.get("raw"), example["tokens"]
    label_logits = logits[np.arange(len(logits)), tags.clip(max=scorer.width - 1)]
    word = int((logits.max(1) - label_logits).argmax())
    labelled, found = entities_of(example["label"]), entities_of(predicted)
    spans = [(word, word + 1)] + [(start, end) for _, start, end in labelled + found if start <= word < end]
    first, after = min(start for start, _ in spans), max(end for _, end in spans)

    def describe(name: str, start: int, end: int) -> dict[str, Any]:
        if not raw:
            return {"text": " ".join(words[start:end]), "label": name, "start": start, "end": end}
        bounds = locate(words, raw)
        start, end = bounds[start][0], bounds[end - 1][1]
        return {"text": raw[start:end], "label": name, "start": start, "end": end}

    def overlapping(entities: list[tuple[str, int, int]]) -> list[dict[str, Any]]:
        return [describe(name, start, end) for name, start, end in entities if start < after and first < end]

    return {"doubted": overlapping(labelled) or [describe("O", first, after)], "suggested": overlapping(found)}


def margin(scorer: Scorer, logits: np.ndarray) -> float:
    """Return the gap between the two highest probabilities, in the closest of a row's decisions."""
    probabilities = np.sort(softmax(scorer.decoder.decisions(logits), 1), 1)
    return float((probabilities[:, -1] - probabilities[:, -2]).min())
