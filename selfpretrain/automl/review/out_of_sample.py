"""Get logits for rows from models that never saw them. A model repeats the labels that it learnt, even wrong ones.

This is five-fold cross-validation of the linear members and the CRF, which are then combined as `fit` combines them.
"""

from collections.abc import Callable
from itertools import compress

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors

from selfpretrain.automl.learners import crf, linear, nbsvm, table
from selfpretrain.inference.fits.ensemble_weights import fit_ensemble
from selfpretrain.progress import progress
from selfpretrain.tasks.kind import TAGS
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.members.ngrams import folded, word_ngrams
from selfpretrain_runtime.side_columns import SideColumn
from selfpretrain_runtime.system import ensemble_logits

FOLDS = 5
FEWEST_HELD_OUT = 200  # texts, as the ensemble is calibrated on them
# The members learn from this many nearest neighbours of each held-out text, and from this many random texts.
NEIGHBOURS, OTHER_TEXTS = 50, 2000
MEGABYTES_TO_SEARCH = 64  # of working memory, for finding those neighbours
NEVER = -1  # the fold of a row that is never held out
# Given a mask of the held-out examples, it trains on the others and returns the logits of the held-out ones.
FoldPredictor = Callable[[np.ndarray], np.ndarray]


def linear_predictor(
    method: linear.Method,
    scorer: Scorer,
    examples: list[Example],
    logit_rows: np.ndarray,
    cased: bool,
    columns: list[SideColumn],
) -> FoldPredictor:
    """Return the predictor of a linear model. `logit_rows` has the number of rows of logits of each example."""
    labelled = linear.Labelled.of(scorer, examples, balanced=False, cased=cased)
    _, matrix = linear.learn_features(method, labelled)  # this uses no label, so the folds can share it
    if columns and not method.scales:  # NB-SVM's ratios are for counts alone
        encoder = table.learn_encoder(columns, examples)
        side = table.side_matrix(encoder, examples, table.side_scales(encoder, examples))
        matrix = sparse.hstack([matrix, side], "csr")

    def predict(held_out: np.ndarray) -> np.ndarray:
        rows = np.repeat(held_out, logit_rows)
        others = labelled.of_rows(~rows)
        weights, bias = linear.fit_weights(method, matrix[~rows], others, method.first_strength)
        return matrix[rows] @ weights + bias

    return predict


def crf_predictor(scorer: Scorer, examples: list[Example]) -> FoldPredictor:
    def predict(held_out: np.ndarray) -> np.ndarray:
        trainer = crf.CrfTrainer(scorer, list(compress(examples, ~held_out)))
        trainer.iterations = crf.ITERATIONS // 2  # enough to doubt a tag, in half the time
        return trainer.fit(crf.STRENGTHS[0]).logits(list(compress(examples, held_out)))

    return predict


def texts_to_learn(texts: list[str], held_out: np.ndarray) -> np.ndarray:
    """Return a mask of the held-out texts, their neighbours and a sample of the rest. Others would hardly matter."""
    if held_out.sum() * NEIGHBOURS >= len(texts):
        return np.ones(len(texts), bool)
    words = TfidfVectorizer(analyzer=lambda text: word_ngrams(folded(text), 1), sublinear_tf=True).fit_transform(texts)
    search = NearestNeighbors(n_neighbors=NEIGHBOURS, metric="cosine").fit(words)
    chosen = held_out.copy()
    with config_context(working_memory=MEGABYTES_TO_SEARCH):
        chosen[search.kneighbors(words[held_out], return_distance=False)] = True
    chosen[:OTHER_TEXTS] = True  # the texts come in random order
    return chosen


def cross_validate(
    scorer: Scorer, examples: list[Example], folds: np.ndarray, cased: bool, columns: list[SideColumn]
) -> list[np.ndarray]:
    """Return the ensemble's out-of-fold logits for each example whose fold is not `NEVER`."""
    logit_rows = np.array(list(map(scorer.decoder.rows_of, examples)))
    predictors = {"crf": crf_predictor(scorer, examples)} if scorer.kind.head == TAGS else {}
    for name, method in nbsvm.methods_for(scorer.kind).items():
        predictors[name] = linear_predictor(method, scorer, examples, logit_rows, cased, columns)

    by_fold: dict[str, list[np.ndarray]] = {name: [] for name in predictors}
    for fold in progress("Cross-validating", FOLDS, "folds", range(FOLDS)):
        for name, predict in predictors.items():
            by_fold[name].append(predict(folds == fold))
    fold_of_row = np.repeat(folds, logit_rows)
    # The parts come fold by fold, and this undoes that sorting.
    in_file_order = np.argsort(np.argsort(fold_of_row[fold_of_row != NEVER], kind="stable"))
    logits = {name: np.concatenate(parts)[in_file_order] for name, parts in by_fold.items()}

    held_out = list(compress(examples, folds != NEVER))
    families = [{name: logits[name]} for name in logits]
    weightings = fit_ensemble(families, scorer.labels_to_fit(held_out, balanced=False))
    return scorer.decoder.split(ensemble_logits(weightings, logits), held_out)


def out_of_sample_logits(
    scorer: Scorer,
    examples: list[Example],
    groups: np.ndarray,
    wanted: np.ndarray,
    cased: bool,
    columns: list[SideColumn],
) -> list[np.ndarray]:
    """Return logits for the examples in the mask `wanted`. The work grows with their number, and hardly with the rest.

    Rows with the same hash in `groups` are held out together, or each duplicate would confirm the other's label.
    """
    # The distinct texts are in the order of their hashes, so the first few are a random sample.
    _, firsts, text_of = np.unique(groups, return_index=True, return_inverse=True)
    texts = [" ".join(scorer.kind.texts(examples[index])) for index in firsts]

    held_out = np.isin(np.arange(len(texts)), text_of[wanted])
    lacking = max(0, FEWEST_HELD_OUT - held_out.sum())
    held_out[np.flatnonzero(~held_out)[:lacking]] = True
    folds = np.full(len(texts), NEVER)
    folds[held_out] = np.arange(held_out.sum()) % FOLDS

    used = texts_to_learn(texts, held_out)[text_of]
    logits = cross_validate(scorer, list(compress(examples, used)), folds[text_of][used], cased, columns)
    return list(compress(logits, wanted[held_out[text_of]]))
