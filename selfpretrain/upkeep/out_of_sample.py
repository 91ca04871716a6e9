"""Logits for rows from models that never saw them. A model repeats the labels that it learnt, even the wrong ones.

The cheap members are trained anew on four fifths of the rows at a time, and blended as `fit` blends them.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from tqdm import tqdm

from selfpretrain.fitting.baseline import labelled_rows
from selfpretrain.kinds.labels import Example
from selfpretrain.members import crf, linear_training
from selfpretrain.members.calibration import validation_of
from selfpretrain.members.stacking import TAGS, Stacking
from selfpretrain.prediction.blend import blended
from selfpretrain.prediction.blending import fit_blend

FOLDS = 5
Predict = Callable[[np.ndarray], np.ndarray]  # given which examples are held out, learns the others and predicts them


def linear_member(member: str, stacking: Stacking, examples: list[Example], sizes: np.ndarray) -> Predict:
    every = labelled_rows(stacking, examples, balanced=False)
    _, matrix = linear_training.learn_features(member, every)  # which uses no label

    def predict(held_out: np.ndarray) -> np.ndarray:
        rows = np.repeat(held_out, sizes)
        others = dataclasses.replace(every, truth=every.truth[~rows])
        weights, bias = linear_training.fit_weights(member, matrix[~rows], others, linear_training.FIRST_TRY[member])
        return matrix[rows] @ weights + bias

    return predict


def crf_member(stacking: Stacking, examples: list[Example]) -> Predict:
    tags = stacking.split(stacking.truth(examples), examples)

    def predict(held_out: np.ndarray) -> np.ndarray:
        others = np.flatnonzero(~held_out)
        sentences = [examples[place]["tokens"] for place in others]
        trainer = crf.CrfTrainer(sentences, [tags[place] for place in others], len(stacking.classes))
        trainer.iterations = crf.ITERATIONS // 2  # enough to doubt a tag, in half the time
        return trainer.fit(crf.STRENGTHS[0]).class_logits([examples[place] for place in np.flatnonzero(held_out)])

    return predict


def out_of_sample_logits(stacking: Stacking, examples: list[Example], repeats: np.ndarray) -> np.ndarray:
    """Rows with the same hash in `repeats` are held out together, or each would vouch for the other."""
    folds = np.unique(repeats, return_inverse=True)[1] % FOLDS
    sizes = np.array(list(map(stacking.rows_of, examples)))
    if stacking.kind.head == TAGS:
        members = {"crf": crf_member(stacking, examples)}
    else:
        names = linear_training.members_for(stacking.kind.name)
        members = {name: linear_member(name, stacking, examples, sizes) for name in names}

    parts: dict[str, list[np.ndarray]] = {name: [] for name in members}
    for fold in tqdm(range(FOLDS), unit=" folds", disable=None):
        for name, predict in members.items():
            parts[name].append(predict(folds == fold))
    in_file_order = np.argsort(np.argsort(np.repeat(folds, sizes), kind="stable"))
    logits = {name: np.concatenate(own)[in_file_order] for name, own in parts.items()}
    families = [{name: own} for name, own in logits.items()]
    return blended(fit_blend(families, validation_of(stacking, examples, balanced=False)), logits)
