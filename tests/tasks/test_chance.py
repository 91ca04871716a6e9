import numpy as np
import pytest

from selfpretrain.tasks.metrics.choices import score_choices
from selfpretrain.tasks.metrics.entities import score_tags
from selfpretrain.tasks.metrics.spans import score_answers
from selfpretrain.tasks.metrics.whole_text import score_whole_text

ROWS, CLASSES = 2000, ["O", "B-x"]


def scored(kind, signal):
    """One row in ten is of the second class. The model knows that much, and `signal` of each row's own label."""
    dice = np.random.default_rng(0)
    rare = (dice.random(ROWS) < 0.1).astype(int)
    lead = 2 * dice.normal(size=ROWS) - 4 + signal * rare
    logits, ids = np.stack([-lead, lead], 1), {name: index for index, name in enumerate(CLASSES)}
    names = [CLASSES[index] for index in rare]
    if kind == "classification":
        return score_whole_text(kind, logits, names, ids)
    if kind == "multilabel":
        return score_whole_text(kind, logits, [[name] for name in names], ids)
    if kind == "regression":
        return score_whole_text(kind, logits[:, 1:], rare.tolist(), {})
    if kind == "ner":
        return score_tags(
            [{"prediction": [CLASSES[row.argmax()]]} for row in logits], [{"label": [own]} for own in names]
        )
    answers = dice.integers(20, size=ROWS)
    logits = dice.normal(size=(ROWS, 20)) + signal * np.eye(20)[answers]
    if kind == "choice":
        return score_choices(logits, answers.tolist())
    predictions = [{"prediction": str(index)} for index in logits.argmax(1)]
    return score_answers(predictions, [{"text": [str(answer)]} for answer in answers])


@pytest.mark.parametrize("kind", ["classification", "multilabel", "regression", "ner", "choice", "qa"])
def test_knowing_only_what_is_common_is_near_chance_and_a_weak_model_is_not(kind):
    guessing, weak = scored(kind, 0), scored(kind, 3)
    assert guessing.near_chance and not guessing.constant and not weak.near_chance
