"""The findings of `fit --features` in words: what the side columns added, and whether one gives the label away."""

from typing import Any

import numpy as np
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeRegressor

from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.reporting.verdict import by_outcome, gain_in_words
from selfpretrain.data.label_leakage import LEAST_SHARE
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.side_columns import SideColumn, side_columns_of

MOST_ROWS = 20_000  # that a single column's tree is fitted on


def codes_of(column: SideColumn, cells: list[str | None]) -> np.ndarray:
    """Return a column's cells as [rows, 1] numbers, at which a tree can part any two values."""
    if column.type == "category":
        return np.asarray(OrdinalEncoder().fit_transform([[cell or ""] for cell in cells]))
    return np.array([[float(cell or "nan")] for cell in cells]).clip(-1e30, 1e30)


def told_by_each_column(inputs: Inputs) -> dict[str, float]:
    """Return for each column the share of the labels' variance on validation that it explains by itself."""
    train, validation = inputs.sample(MOST_ROWS), inputs.validation.examples

    def targets(examples: list[Example]) -> np.ndarray:
        truth = inputs.scorer.truth(examples)
        is_class = inputs.scorer.kind.has_one_class
        return (truth[:, None] == np.arange(inputs.scorer.width) if is_class else truth).astype(np.float32)

    learnt, wanted, shares = targets(train), targets(validation), {}
    variance = np.sum((wanted - learnt.mean(0)) ** 2) or 1.0
    for place, column in enumerate(side_columns_of(inputs.train.side_layout)):
        codes = codes_of(column, [example["features"][place] for example in train + validation])
        tree = DecisionTreeRegressor(min_samples_leaf=2).fit(codes[: len(train)], learnt)
        errors = tree.predict(codes[len(train) :]).reshape(wanted.shape) - wanted
        shares[column.name] = float(1 - np.sum(errors**2) / variance)
    return shares


def columns_findings(summary: dict[str, Any]) -> list[str]:
    """Return the sentences on the side columns."""
    if "columns_gain" not in summary:
        return ["The columns of --features were not used, as recipes/fit.yaml has no learner for them."]
    gain = summary["columns_gain"]
    outcome = by_outcome(gain, "helped", "hurt", "made no clear difference")
    return [f"The side columns {outcome}: {gain_in_words(gain)} against the best blend of the text alone."] + [
        f"The column {name} gives the label away: by itself it explains {share:.0%} of it. If new rows will not have "
        "that column before they have a label, this score is too good. Then leave it out of --features."
        for name, share in summary["told_by_column"].items()
        if share >= LEAST_SHARE
    ]
