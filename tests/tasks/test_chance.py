"""The flags that warn of a model that has learnt nothing, for every kind of task."""

import numpy as np
import pytest

from selfpretrain.tasks.choice import score_choices
from selfpretrain.tasks.ner_metrics import score_tags
from selfpretrain.tasks.qa import score_answers
from selfpretrain.tasks.text_metrics import score_texts

ROWS, CLASSES = 2000, ["O", "B-x"]


def scored(kind, signal):
    """Score a model that knows that one row in ten has the second class. `signal` is how much it knows of each row."""
    rng = np.random.default_rng(0)
    rare = (rng.random(ROWS) < 0.1).astype(int)
    margin = 2 * rng.normal(size=ROWS) - 4 + signal * rare
    logits, ids = np.stack([-margin, margin], 1), {name: index for index, name in enumerate(CLASSES)}
    names = [CLASSES[index] for index in rare]
    if kind == "classification":
        return score_texts(kind, logits, names, ids)
    if kind == "multilabel":
        return score_texts(kind, logits, [[name] for name in names], ids)
    if kind == "regression":
        return score_texts(kind, logits[:, 1:], rare.tolist(), {})
    if kind == "ner":
        return score_tags(
            [{"prediction": [CLASSES[row.argmax()]]} for row in logits], [{"label": [name]} for name in names]
        )
    answers = rng.integers(20, size=ROWS)
    logits = rng.normal(size=(ROWS, 20)) + signal * np.eye(20)[answers]
    if kind == "choice":
        return score_choices(logits, answers.tolist())
    predictions = [{"prediction": str(index)} for index in logits.argmax(1)]
    return score_answers(predictions, [{"text": [str(answer)]} for answer in answers])


@pytest.mark.parametrize("kind", ["classification", "multilabel", "regression", "ner", "choice", "qa"])
def test_knowing_only_what_is_common_is_near_chance_and_a_weak_model_is_not(kind):
    guessing, weak = scored(kind, 0), scored(kind, 3)
    assert guessing.near_chance and not guessing.constant and not weak.near_chance
