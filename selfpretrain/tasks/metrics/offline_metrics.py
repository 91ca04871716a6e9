"""`evaluate` metrics that need no download."""

import tempfile
import warnings
from typing import Any

import datasets
import evaluate
import numpy as np
from scipy import stats
from sklearn import metrics


class LocalMetric(evaluate.Metric):
    columns: dict[str, Any]

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=datasets.Features(self.columns))

    @classmethod
    def score(cls, predictions: Any, references: Any) -> dict[str, float]:
        """A figure that is undefined, such as the correlation of a constant, is 0."""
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
    """Micro-AUC of probabilities; macro-F1 and the share of wholly right rows at a threshold of one half."""

    columns = {
        "predictions": datasets.List(datasets.Value("float64")),
        "references": datasets.List(datasets.Value("int8")),
    }

    def _compute(self, predictions: Any, references: Any) -> dict[str, float]:
        scores, truth = np.array(predictions), np.array(references)
        given = scores > 0.5
        return {
            "micro_auc": metrics.roc_auc_score(truth.ravel(), scores.ravel()),
            "macro_f1": np.mean(2 * (truth * given).sum(0) / np.maximum(1, truth.sum(0) + given.sum(0))),
            "accuracy": (given == truth).all(1).mean(),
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
