"""Our metrics as `evaluate.Metric` classes. `evaluate.load` would download them, and runs must work offline."""

import tempfile
import warnings
from typing import Any

import datasets
import evaluate
import numpy as np
from scipy import stats
from sklearn import metrics


class LocalMetric(evaluate.Metric):
    """A metric that is used as `Metric.score(predictions, references)`."""

    columns: dict[str, Any]  # the `datasets` types of those two

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=datasets.Features(self.columns))

    @classmethod
    def score(cls, predictions: Any, references: Any) -> dict[str, float]:
        """Return the metrics by name. One that is undefined, such as the correlation with a constant, is 0."""
        # `evaluate` makes folders and locks even when it works in memory.
        with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
            metric = cls(keep_in_memory=True, cache_dir=scratch)
            values = metric.compute(predictions=predictions, references=references)
        return {name: float(np.nan_to_num(value)) for name, value in values.items()}


class Classification(LocalMetric):
    """Accuracy, macro-F1 and Matthews' correlation."""

    columns = dict.fromkeys(("predictions", "references"), datasets.Value("int64"))

    @classmethod
    def score(cls, predictions: Any, references: Any) -> dict[str, float]:
        if np.asarray(predictions).dtype.kind not in "iub":  # `evaluate` would round them silently
            raise TypeError("predictions must be class ids")
        return super().score(predictions, references)

    def _compute(self, predictions: Any, references: Any) -> dict[str, float]:
        return {
            "accuracy": metrics.accuracy_score(references, predictions),
            "macro_f1": metrics.f1_score(references, predictions, average="macro"),
            "matthews": metrics.matthews_corrcoef(references, predictions),
        }


class MultiLabel(LocalMetric):
    """Micro-AUC of probabilities and, at a threshold of 0.5, macro-F1 and the share of rows with every label right."""

    columns = {
        "predictions": datasets.List(datasets.Value("float64")),
        "references": datasets.List(datasets.Value("int8")),
    }

    def _compute(self, predictions: Any, references: Any) -> dict[str, float]:
        probabilities, truth = np.array(predictions), np.array(references)
        predicted = probabilities > 0.5
        return {
            "micro_auc": metrics.roc_auc_score(truth.ravel(), probabilities.ravel()),
            "macro_f1": np.mean(2 * (truth * predicted).sum(0) / np.maximum(1, truth.sum(0) + predicted.sum(0))),
            "accuracy": (predicted == truth).all(1).mean(),
        }


class Regression(LocalMetric):
    """Pearson's and Spearman's correlations."""

    columns = dict.fromkeys(("predictions", "references"), datasets.Value("float64"))

    def _compute(self, predictions: Any, references: Any) -> dict[str, float]:
        if len(references) < 2:
            return {"pearson": 0.0, "spearman": 0.0}
        return {
            "pearson": stats.pearsonr(predictions, references).statistic,
            "spearman": stats.spearmanr(predictions, references).statistic,
        }
