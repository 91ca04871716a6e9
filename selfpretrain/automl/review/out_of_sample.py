"""Logits for rows from models that never saw them. A model repeats the labels that it learnt, even the wrong ones.

The cheap members are trained anew without a fifth of those rows at a time, and blended as `fit` blends them.
"""

import dataclasses
from collections.abc import Callable
from itertools import compress

import numpy as np
from sklearn import config_context
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors

from selfpretrain.automl.blending import fit_blend
from selfpretrain.automl.learners import crf, linear, nbsvm
from selfpretrain.progress import progress
from selfpretrain.tasks.kind import TAGS
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.members.ngrams import folded, word_ngrams
from selfpretrain_runtime.system import blended

FOLDS = 5
FEWEST_HELD_OUT = 200  # texts, as the blend is calibrated on them
NEIGHBOURS, OTHER_TEXTS = 50, 2000  # that the members learn from: for each held-out text, and for all of them
MEGABYTES_TO_SEARCH = 64
NEVER = -1  # the fold of a row that is only learnt from
Predict = Callable[[np.ndarray], np.ndarray]  # given which examples are held out, learns the others and predicts them


def linear_member(
    method: linear.Method, scorer: Scorer, examples: list[Example], sizes: np.ndarray, cased: bool
) -> Predict:
    every = linear.Labelled.of(scorer, examples, balanced=False, cased=cased)
    _, matrix = linear.learn_features(method, every)  # which uses no label

    def predict(held_out: np.ndarray) -> np.ndarray:
        rows = np.repeat(held_out, sizes)
        others = dataclasses.replace(every, truth=every.truth[~rows])
        weights, bias = linear.fit_weights(method, matrix[~rows], others, method.first_strength)
        return matrix[rows] @ weights + bias

    return predict


def crf_member(scorer: Scorer, examples: list[Example]) -> Predict:
    def predict(held_out: np.ndarray) -> np.ndarray:
        trainer = crf.CrfTrainer(scorer, list(compress(examples, ~held_out)))
        trainer.iterations = crf.ITERATIONS // 2  # enough to doubt a tag, in half the time
        return trainer.fit(crf.STRENGTHS[0]).logits([examples[place] for place in np.flatnonzero(held_out)])

    return predict


def texts_to_learn(texts: list[str], held_out: np.ndarray) -> np.ndarray:
    """The held-out texts, those most like them, and a sample of the rest. Others would hardly sway the verdict."""
    if held_out.sum() * NEIGHBOURS >= len(texts):
        return np.ones(len(texts), bool)
    words = TfidfVectorizer(analyzer=lambda text: word_ngrams(folded(text), 1), sublinear_tf=True).fit_transform(texts)
    search = NearestNeighbors(n_neighbors=NEIGHBOURS, metric="cosine").fit(words)
    chosen = held_out.copy()
    with config_context(working_memory=MEGABYTES_TO_SEARCH):
        chosen[search.kneighbors(words[held_out], return_distance=False)] = True
    chosen[:OTHER_TEXTS] = True
    return chosen


def cross_validated(scorer: Scorer, examples: list[Example], folds: np.ndarray, cased: bool) -> list[np.ndarray]:
    """The logits of each example that is in a fold."""
    sizes = np.array(list(map(scorer.decoder.rows_of, examples)))
    members = {"crf": crf_member(scorer, examples)} if scorer.kind.head == TAGS else {}
    for name, method in nbsvm.methods_for(scorer.kind).items():
        members[name] = linear_member(method, scorer, examples, sizes, cased)

    parts: dict[str, list[np.ndarray]] = {name: [] for name in members}
    for fold in progress("Cross-validating", FOLDS, "folds", range(FOLDS)):
        for name, predict in members.items():
            parts[name].append(predict(folds == fold))
    fold_of_row = np.repeat(folds, sizes)
    in_file_order = np.argsort(np.argsort(fold_of_row[fold_of_row != NEVER], kind="stable"))
    logits = {name: np.concatenate(own)[in_file_order] for name, own in parts.items()}

    held_out = list(compress(examples, folds != NEVER))
    families = [{name: own} for name, own in logits.items()]
    blend = fit_blend(families, scorer.labels_to_fit(held_out, balanced=False))
    return scorer.decoder.split(blended(blend, logits), held_out)


def out_of_sample_logits(
    scorer: Scorer, examples: list[Example], groups: np.ndarray, wanted: np.ndarray, cased: bool
) -> list[np.ndarray]:
    """For the `wanted` examples. The work grows with their number, and hardly with that of the others.

    Rows with the same hash in `groups` are held out together, or each would vouch for the other.
    """
    # The distinct texts are in the order of their hashes, so the first few are a random sample.
    _, firsts, text_of = np.unique(groups, return_index=True, return_inverse=True)
    texts = [" ".join(scorer.kind.texts(examples[place])) for place in firsts]

    held_out = np.isin(np.arange(len(texts)), text_of[wanted])
    lacking = max(0, FEWEST_HELD_OUT - held_out.sum())
    held_out[np.flatnonzero(~held_out)[:lacking]] = True
    folds = np.full(len(texts), NEVER)
    folds[held_out] = np.arange(held_out.sum()) % FOLDS

    used = texts_to_learn(texts, held_out)[text_of]
    logits = cross_validated(scorer, list(compress(examples, used)), folds[text_of][used], cased)
    return list(compress(logits, wanted[held_out[text_of]]))
