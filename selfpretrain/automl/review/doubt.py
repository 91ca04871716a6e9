"""How much a row's label is in doubt, and how unsure a model is of a row with none.

Every kind but regression makes decisions among options: a row's class, each word's tag, whether it has each label, the
right choice, or an answer's first and last word.
"""

from typing import Any

import numpy as np
from scipy.special import softmax

from selfpretrain.tasks.kind import ANSWERS
from selfpretrain.tasks.metrics.spans import compare_answer
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.kinds.tags import entities_of
from selfpretrain_runtime.words import locate

LEAST_ODDS = 5  # of another option against the label, for the label to be doubtful
LEAST_DEVIATIONS = 2.5  # of a number from its prediction, in standard deviations of the errors


def chosen_options(scorer: Scorer, example: Example) -> np.ndarray:
    """The label's option in each decision."""
    truth = scorer.truth([example])
    return truth.argmax(0) if scorer.decoder.rows_compete else truth.ravel().astype(int)


def doubt_of(scorer: Scorer, logits: np.ndarray, example: Example) -> float:
    if scorer.kind.head == ANSWERS:  # answers that overlap differ only in where people would cut them
        [answer] = scorer.decoder.predictions(logits, [example])
        if compare_answer(answer["prediction"], example["label"]["text"])[1]:
            return 0
    options, chosen = scorer.decoder.decisions(logits), chosen_options(scorer, example)
    known = np.flatnonzero(chosen < options.shape[1])
    log_odds = options[known].max(1) - options[known, chosen[known]]
    return float(log_odds.max(initial=0) / np.log(LEAST_ODDS))


def doubts(scorer: Scorer, logits: list[np.ndarray], examples: list[Example]) -> np.ndarray:
    """From 1 up, a label is doubtful."""
    if scorer.kind.name != "regression" or not examples:
        return np.array([doubt_of(scorer, *pair) for pair in zip(logits, examples, strict=True)])
    errors = np.abs(np.concatenate(logits)[:, 0] - scorer.truth(examples))
    return errors / LEAST_DEVIATIONS / (np.sqrt(np.mean(errors**2)) or 1)


def doubted_span(scorer: Scorer, logits: np.ndarray, example: Example, predicted: list[str]) -> dict[str, Any]:
    """The labelled and the predicted entities at the most doubtful word. Their places count as the file's do."""
    chosen, raw, words = chosen_options(scorer, example), example.get("raw"), example["tokens"]
    own = logits[np.arange(len(logits)), chosen.clip(max=scorer.width - 1)]
    word = int((logits.max(1) - own).argmax())
    labelled, found = entities_of(example["label"]), entities_of(predicted)
    there = [entity for entity in labelled + found if entity[1] <= word < entity[2]]
    first, after = min([word, *(own[1] for own in there)]), max([word + 1, *(own[2] for own in there)])

    def described(name: str, start: int, end: int) -> dict[str, Any]:
        if not raw:
            return {"text": " ".join(words[start:end]), "label": name, "start": start, "end": end}
        bounds = locate(words, raw)
        start, end = bounds[start][0], bounds[end - 1][1]
        return {"text": raw[start:end], "label": name, "start": start, "end": end}

    def within(entities: list[tuple[str, int, int]]) -> list[dict[str, Any]]:
        return [described(*entity) for entity in entities if entity[1] < after and first < entity[2]]

    return {"doubted": within(labelled) or [described("O", first, after)], "suggested": within(found)}


def margin(scorer: Scorer, logits: np.ndarray) -> float:
    """By how much probability the closest of a row's decisions was won."""
    chances = np.sort(softmax(scorer.decoder.decisions(logits), 1), 1)
    return float((chances[:, -1] - chances[:, -2]).min())
