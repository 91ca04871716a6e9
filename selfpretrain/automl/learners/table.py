"""TF-IDF and the side columns in one linear model, and gradient-boosted trees on that model's out-of-fold errors."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.learners import linear
from selfpretrain.automl.planning.planner import Step
from selfpretrain.inference.fits.ensemble_weights import calibrate
from selfpretrain.inference.fits.member import Member
from selfpretrain.tasks.metrics.calibration import Validation
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.members import table
from selfpretrain_runtime.members.linear import Linear, text_rows
from selfpretrain_runtime.members.ngrams import Vocabulary
from selfpretrain_runtime.side_columns import SideColumn, side_columns_of

TYPES = {"category": table.CATEGORY, "number": table.NUMBER, "date": table.DATE}
KNOTS = 33  # quantiles that are kept of each number
DIGITS = 5  # that are kept of each of those. The model must not give away a whole account number.
SIDE_SCALE = 0.7  # of the columns' features. At 1, a single category would weigh as much as all the words of a text.
CALENDAR_SCALE = 0.2  # of a date's month, weekday and hour. They seldom matter, and the trees see them if they do.
FOLDS = 4
TREE = {"max_depth": 3, "min_samples_leaf": 50, "max_features": 0.5}
NODES = 15  # at most, in a tree of that depth
MOST_TREES, PATIENCE = 300, 25  # boosting stops once so many trees in a row have not lowered the validation loss
SHRINKAGE = 0.05  # the share of each tree's step that is taken


def learn_encoder(columns: list[SideColumn], examples: list[Example]) -> table.SideEncoder:
    """Learn the numbers' quantiles and the categories."""
    types = np.array([TYPES[column.type] for column in columns])
    numbers = [column[~np.isnan(column)] for column in table.numbers_of(examples, types).T]
    knots = [np.quantile(column if len(column) else [0], np.linspace(0, 1, KNOTS)) for column in numbers]
    for place in np.flatnonzero(types[types != table.CATEGORY] == table.NUMBER):
        knots[place] = np.array([float(f"{knot:.{DIGITS}g}") for knot in knots[place]])
    hashes = np.array([value for row in examples for value in table.categories_of(row["features"], types)], np.uint64)
    categories, counts = np.unique(hashes, return_counts=True)
    is_kept = counts >= (2 if len(examples) > linear.MANY_ROWS else 1)
    common = np.argsort(-counts[is_kept], kind="stable")[: table.COMMON_CATEGORIES]
    return table.SideEncoder(types, np.reshape(knots, (-1, KNOTS)), categories[is_kept], common)


def side_scales(encoder: table.SideEncoder, examples: list[Example]) -> np.ndarray:
    """Return a scale for each of the linear model's side features. A smaller scale is a stronger penalty."""
    without_dates = [
        [None if kind == table.DATE else cell for kind, cell in zip(encoder.types, row["features"], strict=True)]
        for row in examples
    ]
    others = np.array(
        [value for cells in without_dates for value in table.categories_of(cells, encoder.types)], np.uint64
    )
    scales = np.full(encoder.for_linear(examples[:1]).width, SIDE_SCALE)
    scales[np.flatnonzero(~np.isin(encoder.categories, others))] = CALENDAR_SCALE
    return scales


def side_matrix(encoder: table.SideEncoder, examples: list[Example], scales: np.ndarray) -> Any:
    """Return the linear model's side features, scaled."""
    return linear.stacked([encoder.for_linear(examples)]) @ sparse.diags(scales)


def out_of_fold_logits(matrix: Any, train: linear.Labelled, strength: float) -> np.ndarray:
    """Return each training row's logits from a linear model that was fitted without it."""
    logits = np.zeros((matrix.shape[0], train.width))
    for others, held_out in KFold(FOLDS, shuffle=True, random_state=0).split(logits):
        weights, bias = linear.fit_weights(linear.TFIDF, matrix[others], train.of_rows(others), strength)
        logits[held_out] = matrix[held_out] @ weights + bias
    return logits


def as_arrays(trees: list[Any], step_size: float, width: int) -> table.Trees:
    """Convert scikit-learn's trees, with their outputs multiplied by `step_size`."""
    feature, threshold = np.zeros((len(trees), NODES), int), np.zeros((len(trees), NODES))
    left, right, value = feature.copy(), feature.copy(), np.zeros((len(trees), NODES, width), np.float32)
    for place, tree in enumerate(trees):
        nodes, is_leaf = np.arange(tree.node_count), tree.children_left < 0
        feature[place, nodes], threshold[place, nodes] = np.where(is_leaf, 0, tree.feature), tree.threshold
        left[place, nodes] = np.where(is_leaf, nodes, tree.children_left)
        right[place, nodes] = np.where(is_leaf, nodes, tree.children_right)
        value[place, nodes] = step_size * tree.value[..., 0]
    return table.Trees(feature, threshold, left, right, value)


@dataclasses.dataclass
class Boosted:
    """Some rows while boosting: the trees' features, the logits so far, and the labels."""

    features: np.ndarray
    logits: np.ndarray
    labels: Validation

    def losses(self) -> tuple[np.ndarray, np.ndarray]:
        return self.labels.losses(self.logits[self.labels.rows])


def boost(train: Boosted, held_out: Boosted, most: int, deadline: Deadline) -> table.Trees:
    """Fit one tree after another to the gradient of the loss. Return as many as give the least validation loss."""
    # A step is the gradient over the loss's curvature, which for probabilities is about 0.1.
    labels, trees, losses = train.labels, list[Any](), [held_out.losses()[0].sum()]
    step_size = SHRINKAGE * (labels.wanted.var() / 2 if labels.kind == "regression" else 10)
    while len(trees) < most and len(trees) - np.argmin(losses) < PATIENCE and deadline.left > 0:
        tree = DecisionTreeRegressor(**TREE, random_state=len(trees)).fit(train.features, -train.losses()[1])
        for rows in (train, held_out):
            rows.logits = rows.logits + step_size * tree.predict(rows.features).reshape(rows.logits.shape)
        trees.append(tree.tree_)
        losses.append(held_out.losses()[0].sum())
    return as_arrays(trees[: np.argmin(losses)], step_size, train.logits.shape[1])


def train_into(step: Step, inputs: Inputs, deadline: Deadline, reads_text: bool, folder: Path) -> Member:
    """Tune the linear model, boost trees from it if there is time, and save both."""
    examples, validation = inputs.sample(step.rows), inputs.validation.examples
    train = linear.labelled_for(inputs, examples)
    encoder = learn_encoder(side_columns_of(inputs.train.side_layout), examples)
    scales = side_scales(encoder, examples)
    matrix, held_out = side_matrix(encoder, examples, scales), side_matrix(encoder, validation, scales)
    vocabularies = list[Vocabulary]()
    if reads_text and any(map(any, train.rows)):
        vocabularies, ngrams = linear.learn_features(linear.TFIDF, train)
        matrix = sparse.hstack([ngrams, matrix], "csr")
        held_out = sparse.hstack([linear.matrix_of(vocabularies, text_rows(validation), train.paired), held_out], "csr")
    timer = Deadline()
    weights, bias, tried = linear.search_strengths(
        linear.TFIDF, matrix, held_out, train, inputs.score, Deadline(deadline.left / 2), step.settings.get("fits")
    )
    settings = {"fits": len(tried), "trees": 0}

    trees = as_arrays([], 0, train.width)
    has_time = FOLDS * timer.spent / len(tried) < deadline.left
    if most_trees := step.settings.get("trees", MOST_TREES if has_time else 0):
        labels = inputs.scorer.labels_to_fit(examples, inputs.validation.balanced)
        out_of_fold = out_of_fold_logits(matrix, train, float(max(tried, key=tried.__getitem__)))
        scaling = calibrate(step.name, out_of_fold, labels)  # the trees' steps need true logits, and not SVM margins
        weights, bias = weights / scaling.temperature, scaling.calibrated(bias).astype(np.float32)
        starts = scaling.calibrated(out_of_fold), held_out @ weights + bias
        learnt = Boosted(encoder.for_trees(examples, starts[0]), starts[0], labels)
        checked = Boosted(encoder.for_trees(validation, starts[1]), starts[1], inputs.validation.labels)
        boosted = boost(learnt, checked, most_trees, deadline)
        # Trees can lower the loss by favouring the common classes, and yet get fewer rows right.
        if inputs.score(starts[1] + boosted(checked.features)) >= inputs.score(starts[1]):
            trees, settings["trees"] = boosted, len(boosted.feature)
    weights[-len(scales) :] *= scales[:, None]  # so that the saved model needs no scales
    table.Table(Linear(vocabularies, train.paired, weights, bias), encoder, trees).save(folder)
    return Member(folder, "table", facts={"rows": len(examples)}, settings=settings)


def train(step: Step, inputs: Inputs, deadline: Deadline, reads_text: bool = True) -> list[Member]:
    return [inputs.load_or_train(step.name, lambda folder: train_into(step, inputs, deadline, reads_text, folder))]
