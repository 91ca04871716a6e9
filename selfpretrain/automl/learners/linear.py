"""TF-IDF of word and character n-grams, with a linear SVM or ridge regression."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.planning.planner import Step
from selfpretrain.config.scripts import TaskOrTasks
from selfpretrain.inference.fits.member import Member
from selfpretrain.tasks.scorer import Scorer, row_weights
from selfpretrain.tasks.tables.labels import Example
from selfpretrain.tasks.text_metrics import class_weights
from selfpretrain_runtime.members.entries import Entries
from selfpretrain_runtime.members.linear import Linear, entries_of, text_rows
from selfpretrain_runtime.members.ngrams import FOR_PAIRS, Folding, Unit, Vocabulary, count, features, sides
from selfpretrain_runtime.normalization import normalized
from selfpretrain_runtime.system import in_chunks

STRENGTHS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)  # the SVM's C: the inverse of the penalty
NEVER_SEEN = -10.0  # the logit of a class that has no training row
MANY_ROWS = 15_000  # from here on, an n-gram that one text alone has is not worth its weights
MANY_CLASSES = 200  # past this, training every class on every row would take most of a budget
FEWEST_NEGATIVES, NEGATIVES_A_POSITIVE = 500, 10  # the rows outside a class that it is then trained on
COUNTED_AT_ONCE = 1000  # texts. It is even, so that no pair is split.
MOST_WEIGHTS = 15e6  # for one vocabulary, over all classes
MOST_CHARACTERS = 15e6  # past this, their n-grams take gigabytes, and there is text enough for whole words

Score = Callable[[np.ndarray], float]  # from logits on the validation rows to their score


@dataclass
class Labelled:
    """The training rows, as a linear model takes them."""

    kind: TaskOrTasks
    rows: list[list[str]]
    truth: np.ndarray  # for each row: a class id, a number, or a 0 or 1 for each label
    width: int  # the number of logits
    balanced: bool  # whether the classes are weighted
    cased: bool = False
    row_weights: np.ndarray | None = None  # from --weight, with a mean of 1

    @classmethod
    def of(cls, scorer: Scorer, examples: list[Example], balanced: bool, cased: bool = False) -> "Labelled":
        """Convert examples. Multiple choice, whose rows of logits compete, becomes a yes or no for each choice."""
        rows, truth = text_rows(examples), scorer.truth(examples)
        if scorer.decoder.rows_compete:
            return cls("multilabel", rows, truth, width=1, balanced=balanced, cased=cased)
        return cls(scorer.kind.likelihood, rows, truth, scorer.width, balanced, cased, row_weights(examples))

    def of_rows(self, chosen: np.ndarray) -> "Labelled":
        """Return the labels and the weights of some rows, to fit on the same rows of a matrix."""
        weights = None if self.row_weights is None else self.row_weights[chosen]
        return replace(self, truth=self.truth[chosen], row_weights=weights)

    @property
    def paired(self) -> bool:
        return any(len(row) > 1 for row in self.rows)


def labelled_for(inputs: Inputs, examples: list[Example]) -> Labelled:
    """Return some of a fit's training rows as a linear model takes them."""
    balanced = inputs.validation.balanced or inputs.scorer.favours_rare_classes
    return Labelled.of(inputs.scorer, examples, balanced, inputs.keeps_case)


@dataclass(frozen=True)
class Method:
    """What sets one linear learner apart from another."""

    units: Callable[[Labelled], list[Unit]]
    first_strength: float  # where the search among `STRENGTHS` starts
    scales: Callable[[Any, np.ndarray], np.ndarray] | None = None  # of the features, given which rows have a class


def tfidf_units(train: Labelled) -> list[Unit]:
    """Return the units of n-gram that TF-IDF uses on these rows."""
    characters = sum(len(text) for row in train.rows for text in row)
    units: list[Unit] = ["words", "characters"] if characters <= MOST_CHARACTERS else ["words"]
    return units + FOR_PAIRS if train.paired else units


TFIDF = Method(tfidf_units, first_strength=0.3)


def stacked(parts: Iterable[Entries]) -> Any:
    """Stack the runtime's sparse matrices into one CSR matrix of SciPy."""
    matrices = [
        sparse.csr_matrix((part.values, (part.rows, part.columns)), (part.height, part.width)) for part in parts
    ]
    return sparse.vstack(matrices, "csr")


def matrix_of(vocabularies: list[Vocabulary], rows: list[list[str]], paired: bool) -> Any:
    """Return the features of rows that the vocabularies were not learnt from."""
    return stacked(entries_of(vocabularies, chunk, paired) for chunk in in_chunks(rows, COUNTED_AT_ONCE))


def learn_vocabulary(unit: Unit, train: Labelled) -> tuple[Vocabulary, Any]:
    """Learn the vocabulary of one unit. Return it with the features of the training rows."""
    paired, folding = train.paired, cast(Folding, "cased" if train.cased else "caseless")
    texts = sides(train.rows, paired)
    counts = [count(chunk, unit, folding) for chunk in in_chunks(texts, COUNTED_AT_ONCE)]
    hashes, document_counts = np.unique(np.concatenate([part.columns for part in counts]), return_counts=True)
    most = int(MOST_WEIGHTS / train.width / (4 if paired else 1))  # a pair has four columns for each n-gram
    commonest = np.sort(np.argsort(-document_counts, kind="stable")[:most])
    kept = commonest[document_counts[commonest] >= (2 if len(train.rows) > MANY_ROWS else 1)]
    if unit == "numbers":  # they are counted unmasked, and a model must not store the long ones, which may be private
        kept = kept[np.isin(hashes[kept], count(list(map(normalized, texts)), unit, folding).columns)]
    idf = 1 + np.log((1 + len(texts)) / (1 + document_counts[kept]))
    vocabulary = Vocabulary(unit, folding, hashes[kept], idf.astype(np.float32))
    return vocabulary, stacked(Entries.side_by_side(features(vocabulary, part, paired)) for part in counts)


def learn_features(method: Method, train: Labelled) -> tuple[list[Vocabulary], Any]:
    """Learn all of a method's vocabularies. Return them with the features of the training rows."""
    vocabularies, blocks = zip(*(learn_vocabulary(unit, train) for unit in method.units(train)), strict=True)
    return list(vocabularies), sparse.hstack(blocks, "csr", np.float64)


def with_hard_negatives(matrix: Any, is_positive: np.ndarray) -> np.ndarray:
    """Return the indices of a class's rows, of the other rows most like them, and of a spread of the rest.

    Few rows beyond these would be support vectors.
    """
    similarity = matrix @ np.asarray(matrix[is_positive].sum(0)).ravel()
    others = np.argsort(-similarity)
    others, count = others[~is_positive[others]], max(FEWEST_NEGATIVES, NEGATIVES_A_POSITIVE * is_positive.sum())
    spread = others[count :: max(1, 2 * len(others) // count)]
    return np.concatenate([np.flatnonzero(is_positive), others[:count], spread])


def fit_weights(method: Method, matrix: Any, train: Labelled, strength: float) -> tuple[np.ndarray, np.ndarray]:
    """Fit ridge regression, or a one-against-all SVM. Return the weights, as [features, classes], and the biases."""
    weights, bias = np.zeros((matrix.shape[1], train.width), np.float32), np.zeros(train.width, np.float32)
    if train.kind == "regression":
        ridge = Ridge(alpha=1 / strength).fit(matrix, train.truth, train.row_weights)
        weights[:, 0], bias[0] = ridge.coef_, ridge.intercept_
        return weights, bias
    is_multilabel = train.kind == "multilabel"
    indicators = train.truth.astype(bool) if is_multilabel else train.truth[:, None] == np.arange(train.width)
    by_class = class_weights(train.kind, train.truth, train.width) if train.balanced else np.ones(train.width)
    for column, is_positive in enumerate(indicators.T):
        if is_positive.all() or not is_positive.any():
            bias[column] = -NEVER_SEEN if is_positive[0] else NEVER_SEEN
            continue
        by_row = np.where(is_positive, by_class[column], 1) if is_multilabel else by_class[train.truth]
        by_row = by_row if train.row_weights is None else by_row * train.row_weights
        scales, scaled = np.ones(matrix.shape[1]), matrix
        if method.scales:
            scales = method.scales(matrix, is_positive)
            scaled = sparse.csr_matrix(
                (matrix.data * scales[matrix.indices], matrix.indices, matrix.indptr), matrix.shape
            )
        elif train.width > MANY_CLASSES and (~is_positive).sum() > 2 * FEWEST_NEGATIVES:
            rows = with_hard_negatives(matrix, is_positive)
            scaled, is_positive, by_row = matrix[rows], is_positive[rows], by_row[rows]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            svm = LinearSVC(C=strength, tol=0.1, dual=True, random_state=0).fit(scaled, is_positive, by_row)
        weights[:, column], bias[column] = svm.coef_[0] * scales, svm.intercept_[0]
    return weights, bias


def search_strengths(
    method: Method,
    matrix: Any,
    held_out: Any,
    train: Labelled,
    score: Score,
    deadline: Deadline,
    most: int | None = None,
) -> tuple[np.ndarray, np.ndarray, dict[str, float]]:
    """Hill-climb over `STRENGTHS`. Return the best weights and biases, and each strength's validation score.

    It stops when the best one's neighbours are tried, when the time is up, or after `most` fits. `held_out` has the
    features of the validation rows.
    """
    tried: dict[int, float] = {}
    best = STRENGTHS.index(method.first_strength)
    while untried := [
        index for index in (best, best + 1, best - 1) if 0 <= index < len(STRENGTHS) and index not in tried
    ]:
        timer = Deadline()
        weights, bias = fit_weights(method, matrix, train, STRENGTHS[untried[0]])
        tried[untried[0]] = score(held_out @ weights + bias)
        if untried[0] == best or tried[untried[0]] > tried[best]:
            best, best_model = untried[0], (weights, bias)
        if deadline.left < timer.spent or len(tried) == most:
            break
    return *best_model, {f"{STRENGTHS[index]:g}": value for index, value in sorted(tried.items())}


def tuned(
    method: Method, train: Labelled, validation: list[list[str]], score: Score, deadline: Deadline
) -> tuple[Linear, dict[str, float]]:
    """Train a linear model outside a fit, as the benchmarks do. Return it with each strength's validation score."""
    vocabularies, matrix = learn_features(method, train)
    held_out = matrix_of(vocabularies, validation, train.paired)
    weights, bias, tried = search_strengths(method, matrix, held_out, train, score, deadline)
    return Linear(vocabularies, train.paired, weights, bias), tried


def train(step: Step, inputs: Inputs, deadline: Deadline, method: Method = TFIDF) -> list[Member]:
    """Train and save one linear member. Another learner may pass its own `method`."""

    def train_into(folder: Path) -> Member:
        examples = inputs.sample(step.rows)
        labelled = labelled_for(inputs, examples)
        vocabularies, matrix = learn_features(method, labelled)
        held_out = matrix_of(vocabularies, text_rows(inputs.validation.examples), labelled.paired)
        weights, bias, tried = search_strengths(
            method, matrix, held_out, labelled, inputs.score, deadline, step.settings.get("fits")
        )
        Linear(vocabularies, labelled.paired, weights, bias).save(folder)
        facts = {"member": step.name, "rows": len(examples)}
        settings, logits = {"fits": len(tried)}, (held_out @ weights + bias).astype(np.float32)
        return Member(folder, "linear", tried=tried, facts=facts, settings=settings, logits=logits)

    return [inputs.load_or_train(step.name, train_into)]
