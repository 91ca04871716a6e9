"""How much a row's label is in doubt, and how unsure a model is of a row with none.

Every kind but regression makes decisions among options: a row's class, each word's tag, whether it has each label, the
right choice, or an answer's first and last word.
"""

import numpy as np
from scipy.special import logit, softmax

from selfpretrain.kinds.labels import Example
from selfpretrain.members.stacking import ANSWERS, CHOICES, Stacking
from selfpretrain.scoring.spans import compare_answer

LEAST_ODDS = 5  # of another option against the label, for the label to be doubtful
LEAST_DEVIATIONS = 2.5  # of a number from its prediction, in standard deviations of the errors


def decisions(stacking: Stacking, logits: np.ndarray) -> np.ndarray:
    """One row a decision, and one column an option."""
    if stacking.kind.name == "multilabel":
        return np.stack([np.full_like(logits[0], logit(stacking.cut)), logits[0]], 1)
    return logits.T if stacking.kind.head in (CHOICES, ANSWERS) else logits


def chosen_options(stacking: Stacking, example: Example) -> np.ndarray:
    """The label's option in each decision."""
    truth = stacking.truth([example])
    return truth.argmax(0) if stacking.kind.head in (CHOICES, ANSWERS) else truth.ravel().astype(int)


def doubt_of(stacking: Stacking, logits: np.ndarray, example: Example) -> float:
    if stacking.kind.head == ANSWERS:  # answers that overlap differ only in where people would cut them
        [answer] = stacking.answers(logits, [example])
        if compare_answer(answer["prediction"], example["label"]["text"])[1]:
            return 0
    options, chosen = decisions(stacking, logits), chosen_options(stacking, example)
    known = np.flatnonzero(chosen < options.shape[1])
    log_odds = options[known].max(1) - options[known, chosen[known]]
    return float(log_odds.max(initial=0) / np.log(LEAST_ODDS))


def doubts(stacking: Stacking, logits: list[np.ndarray], examples: list[Example]) -> np.ndarray:
    """From 1 up, a label is doubtful."""
    if stacking.kind.name != "regression" or not examples:
        return np.array([doubt_of(stacking, *pair) for pair in zip(logits, examples, strict=True)])
    errors = np.abs(np.concatenate(logits)[:, 0] - stacking.truth(examples))
    return errors / LEAST_DEVIATIONS / (np.sqrt(np.mean(errors**2)) or 1)


def margin(stacking: Stacking, logits: np.ndarray) -> float:
    """By how much probability the closest of a row's decisions was won."""
    chances = np.sort(softmax(decisions(stacking, logits), 1), 1)
    return float((chances[:, -1] - chances[:, -2]).min())
