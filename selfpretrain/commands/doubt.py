"""How much a row's label is in doubt, and how unsure a model is of a row with none.

Every kind but regression makes decisions among options: a row's class, each word's tag, whether it has each label, the
right choice, or an answer's first and last word.
"""

import numpy as np
from scipy.special import softmax

from selfpretrain.kinds.kind import ANSWERS
from selfpretrain.kinds.labels import Example
from selfpretrain.kinds.scorer import Scorer
from selfpretrain.scoring.spans import compare_answer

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


def margin(scorer: Scorer, logits: np.ndarray) -> float:
    """By how much probability the closest of a row's decisions was won."""
    chances = np.sort(softmax(scorer.decoder.decisions(logits), 1), 1)
    return float((chances[:, -1] - chances[:, -2]).min())
