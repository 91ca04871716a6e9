"""scikit-learn estimators. X is a list, an array or a Series of texts, or a table.

Every column of a table is a text, unless the options `text`, `features`, `time` or `group` name a DataFrame's columns.

Users pickle these, so the names of the classes and of their attributes must stay.
"""

import json
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, RegressorMixin, TransformerMixin
from sklearn.utils import Tags, assert_all_finite, check_array
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from selfpretrain import api
from selfpretrain.data.readers.frames import frame_records, memory_table
from selfpretrain.errors import InputError, log_to_stderr
from selfpretrain.storage import digest
from selfpretrain.tasks.tables.labels import class_name
from selfpretrain.tasks.tables.table import is_blank

TEST_SHARE = 0.05  # small, as the caller scores the model, and only `fit`'s own report needs test rows
OTHER_COLUMNS = ("features", "time", "group", "weight")  # the options that name columns which are not texts


def has_own_names(table: Any) -> bool:
    """Return whether X is a DataFrame whose columns have distinct texts as names."""
    return isinstance(table, pd.DataFrame) and table.columns.is_unique and table.columns.inferred_type == "string"


def as_names(option: Any) -> list[str]:
    """Return an option that names columns as a list."""
    return [option] if isinstance(option, str) else list([] if option is None else option)


def free_name(name: str, frame: pd.DataFrame) -> str:
    """Return a name for a new column, which the frame does not have in any letter case."""
    while name.lower() in frame.columns.str.lower():
        name = f"{name}_"
    return name


def text_frame(texts: Any) -> pd.DataFrame:
    """Return X as a DataFrame. Columns without names of their own are called `text`, or `text1`, `text2`, ..."""
    if has_own_names(texts):
        return texts.reset_index(drop=True)
    if isinstance(texts, str):
        raise InputError("X is one text. Give a list of texts.")
    if sparse.issparse(texts):
        raise InputError("X is a sparse matrix. Give the texts themselves.")
    if hasattr(texts, "__array__") and not isinstance(texts, pd.DataFrame):  # another library's table yields columns
        texts = np.asarray(texts, object)
        texts = pd.DataFrame(texts) if texts.ndim == 2 else texts
    table, _ = memory_table(texts)
    rows = [[record.get(name) for name in table.columns] for _, record in table.rows()]  # type: ignore[union-attr]
    width = len(table.columns)
    names = ["text"] if width == 1 else [f"text{number + 1}" for number in range(width)]
    return pd.DataFrame(rows, columns=names, dtype=object)


def content_of(value: Any) -> Any:
    """Return what stands for a value in a JSON digest: a DataFrame's rows, or else its text."""
    return frame_records(value) if isinstance(value, pd.DataFrame) else str(value)


class TextEstimator(BaseEstimator):
    """The base of the estimators. `options` are the flags of `selfpretrain fit`.

    Each call of `fit` has its own folder inside `output_dir`.
    """

    def __init__(self, budget: str = "10m", **options: Any) -> None:
        self.budget, self._options = budget, options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"budget": self.budget, **self._options}

    def set_params(self, **params: Any) -> Self:
        self.budget = params.pop("budget", self.budget)
        self._options = self._options | params
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Not `one_d_array`, though a list is taken: scikit-learn reads that tag as "never a table".
        tags.input_tags.string = tags.non_deterministic = True
        tags.input_tags.allow_nan = True  # a row with no text
        return tags

    def _texts(self, X: Any, fitting: bool) -> pd.DataFrame:
        """Return X as a DataFrame. Fitting records its number of columns and any names, and later calls must match."""
        frame = text_frame(X)
        if fitting:
            check_array(frame.to_numpy(), dtype=None, ensure_all_finite=False, estimator=self)  # refuses an empty X
        if len(frame):
            table = X if isinstance(X, pd.DataFrame) else frame.to_numpy()
            validate_data(self, table, reset=fitting, skip_check_array=True)
        return frame

    def _flags(self, frame: pd.DataFrame, defaults: dict[str, Any]) -> dict[str, Any]:
        """Return the flags for one fit. Its folder is named by a digest of its data and flags."""
        flags = defaults | self.get_params()
        if parent := flags.pop("output_dir", None):
            flags["output_dir"] = os.path.join(
                parent, digest(json.dumps([frame, flags], default=content_of, sort_keys=True))[:12]
            )
        return flags

    def _text_columns(self, frame: pd.DataFrame) -> list[str]:
        """Return the columns that the option `text` names, or else all that no other option names."""
        others = [name for key in OTHER_COLUMNS for name in as_names(self._options.get(key))]
        return as_names(self._options.get("text")) or [name for name in frame.columns if name not in others]

    def _fit(self, texts: Any, labels: list[Any], label_name: Any, sample_weight: Any, **flags: Any) -> None:
        """Run `selfpretrain.fit`, and keep its summary and the loaded model."""
        frame = self._texts(texts, fitting=True)
        check_consistent_length(frame, labels)
        label = free_name(label_name if isinstance(label_name, str) and label_name.strip() else "label", frame)
        table = frame.assign(**{label: labels})
        defaults: dict[str, Any] = {"text": self._text_columns(frame), "label": label}
        if sample_weight is not None:
            weights = check_array(sample_weight, ensure_2d=False, ensure_non_negative=True, input_name="sample_weight")
            if weights.shape != (len(frame),) or not weights.any():
                raise InputError("sample_weight needs one number for each row, and they must not all be zero.")
            defaults["weight"] = free_name("weight", table)
            table[defaults["weight"]] = weights.astype(float)
        self.columns_ = list(frame.columns)
        if "test_file" not in self._options:
            defaults["test_size"] = max(2, round(TEST_SHARE * len(frame)))
        self.summary_ = api.fit(table, **self._flags(table, defaults | flags))
        self.model_ = api.load(self.summary_["folder"], **api.placement_in(self._options))

    def _apply(self, method: str, texts: Any) -> Any:
        """Call a method of the loaded model on X."""
        check_is_fitted(self)
        frame = self._texts(texts, fitting=False)
        if not hasattr(self, "columns_") or not len(frame):  # an embedder, or an older pickle, reads them by position
            return getattr(self.model_, method)(frame.to_numpy())
        return getattr(self.model_, method)(frame.set_axis(self.columns_, axis=1))


class TextClassifier(ClassifierMixin, TextEstimator):
    """A classifier of texts. `y` has a class for each row, or is a table of 0 and 1 with a column for each label.

    For each of `classes_`, `names_` has its name in the fit's folder, and `shares_` its share of the training rows.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        label_name = getattr(y, "name", None)
        self.multilabel_ = is_multilabel(y)
        if self.multilabel_:
            indicators = np.asarray(y.toarray() if hasattr(y, "toarray") else y, bool)
            self.classes_, self.shares_ = np.arange(indicators.shape[1]), indicators.mean(0)
            self.names_ = list(map(str, self.classes_))
            labels: list[Any] = [list(map(str, np.flatnonzero(row))) for row in indicators]
        else:
            check_classification_targets(y := column_or_1d(y, warn=True))
            self.classes_, places, counts = np.unique(y, return_inverse=True, return_counts=True)
            self.shares_, self.names_ = counts / len(y), list(map(class_name, self.classes_))
            if len(set(self.names_)) < len(self.names_) or any(map(is_blank, self.names_)):
                self.names_ = list(map(str, range(len(self.classes_))))  # a file would merge or drop such names
            # Numbers and booleans keep their type in the folder, for `selfpretrain.predict`.
            written = self.classes_.tolist() if self.classes_.dtype.kind in "biuf" else self.names_
            labels = [written[place] for place in places]
        self._fit(X, labels, label_name, sample_weight, kind="multilabel" if self.multilabel_ else "classification")
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return a probability for each of `classes_`. A row with no text gets their shares of the training rows."""
        probabilities = self._apply("predict_proba", X)
        found = pd.DataFrame(probabilities, columns=list(map(class_name, self.model_.classes)))
        probabilities = found.reindex(columns=self.names_, fill_value=0.0).to_numpy()
        return np.where(np.isnan(probabilities).any(1, keepdims=True), self.shares_, probabilities)

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        if self.multilabel_:
            return (probabilities > self.model_.cut).astype(int)
        offsets = dict(zip(map(class_name, self.model_.classes), self.model_.class_offsets, strict=True))
        return self.classes_[(probabilities * np.exp([offsets.get(name, 0) for name in self.names_])).argmax(1)]


class TextRegressor(RegressorMixin, TextEstimator):
    """A regressor of texts. A NaN in `y` marks a row that has no label."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        numbers = column_or_1d(y, dtype=float, warn=True)
        assert_all_finite(numbers, allow_nan=True, input_name="y")
        if np.isnan(numbers).all():
            raise InputError("y has no numbers.")
        self.mean_ = float(np.nanmean(numbers))
        self._fit(X, numbers.tolist(), getattr(y, "name", None), sample_weight, kind="regression")
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return a number for each row. A row with no text gets the mean of the training labels."""
        rows = self._apply("predict", X)
        added = [name for name in rows if name.endswith("prediction")][-1]  # X may have a column of that name too
        return np.nan_to_num(rows[added].to_numpy(float), nan=self.mean_)


class TextEmbedder(TransformerMixin, TextEstimator):
    """Turns texts into vectors. `fit` pretrains an encoder on X, unless `pretrained=MODEL` names one to use."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []  # texts go in, and float32 comes out
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        from selfpretrain.automl.frame_files import frame_files
        from selfpretrain.automl.pretrain import pretrain_within

        folder: str | Path | None = self._options.get("pretrained")
        frame = text_frame(self._texts(X, fitting=True).to_numpy())
        if not folder:
            log_to_stderr()
            with frame_files() as frames:
                folder = pretrain_within(frame, self._flags(frame, {"text": list(frame.columns)}), frames)
        self.model_ = api.load(folder, **api.placement_in(self._options))
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self._apply("embed", X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        if hasattr(self, "n_features_in_"):  # older pickles lack it
            OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # only to check `input_features`
        width = self.model_.embed([]).shape[1]
        return np.array([f"embedding{place}" for place in range(width)], object)
