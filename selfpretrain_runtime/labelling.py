"""Compute the columns that `predict` adds to a row, and withhold the answers of which the model is unsure."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from selfpretrain_runtime import precision, recall
from selfpretrain_runtime.encoding import Example
from selfpretrain_runtime.errors import InputError
from selfpretrain_runtime.explanation import explanations
from selfpretrain_runtime.familiarity import MIN_FAMILIARITY, Drift
from selfpretrain_runtime.kinds.decoder import Prediction
from selfpretrain_runtime.kinds.texts import Classes, Labels, WholeText
from selfpretrain_runtime.system import System

WITHHELD = ("prediction", "answer_start", "entities")  # the columns that are left empty in an unsure row
LOST_AN_ANSWER = "thinned"  # a temporary key in a row: whether `--precision` withheld any of its answers


@dataclass(frozen=True)
class PredictOptions:
    """The flags of `predict`."""

    all_probabilities: bool = False
    min_probability: float | None = None
    precision: float | None = None
    top_k: int | None = None
    explain: bool = False
    recall: str | None = None  # as CLASS=R


def typed_classes(classes: list[str], label_type: str | None) -> list[Any]:
    """Convert the classes' names to the type that the training labels had: "bool", "int" or "float".

    They stay text if any of them is not of that type, as when numbers were given names.
    """
    try:
        if label_type == "bool":
            return [{"true": True, "false": False}[name] for name in classes]
        return list(map({"int": int, "float": float}[label_type or ""], classes))
    except (KeyError, ValueError):
        return list(classes)


def check_options(options: PredictOptions, system: System) -> None:
    """Raise an InputError for an option that is out of range, or has no meaning for this kind of model."""
    decoder = system.decoder
    for name in ("min_probability", "precision"):
        if (value := getattr(options, name)) is not None and "probability" not in decoder.columns:
            raise InputError(f"--{name}: a {system.kind} model gives no probabilities.")
        if value is not None and not 0 <= value <= 1:
            raise InputError(f"--{name} must be from 0 to 1, not {value:g}.")
    if options.top_k is not None and not isinstance(decoder, Classes | Labels):
        raise InputError(f"--top_k: a {system.kind} model has no classes of a whole row to suggest.")
    if options.top_k is not None and options.top_k < 1:
        raise InputError(f"--top_k must be 1 or more, not {options.top_k}.")
    if options.recall is not None and not isinstance(decoder, Classes | Labels):
        raise InputError(f"--recall: a {system.kind} model has no classes of a whole row to catch.")
    if options.recall is not None and (options.precision is not None or options.min_probability):
        raise InputError(
            "--recall cannot be kept if answers are held back. Leave out --precision and --min_probability."
        )
    if options.explain and not isinstance(decoder, WholeText):
        raise InputError(f"--explain is for single texts and pairs, and not for a {system.kind} model.")


class Labeller:
    """Called with examples, it returns the columns that `predict` adds to each.

    The command, the Python interface and the server all predict through it.
    """

    def __init__(self, system: System, options: PredictOptions) -> None:
        check_options(options, system)
        self.system, self.options, self.drift = system, options, Drift()
        self.promise = None if options.precision is None else precision.promise(system.trained, options.precision)
        self.catch = None if options.recall is None else recall.promise(system, options.recall)
        self.label_type = system.trained.get("label_type")
        self.withheld = 0  # rows so far in which an answer was withheld

    @property
    def class_columns(self) -> list[str]:
        """The names of the columns that `all_probabilities` adds."""
        is_wanted = self.options.all_probabilities and isinstance(self.system.decoder, Classes | Labels)
        return [f"probability_{name}" for name in self.system.decoder.classes] if is_wanted else []

    @property
    def outputs(self) -> list[str]:
        """The names of all the columns that are added, in order."""
        options = self.options
        optional = {"familiarity": self.system.familiar, "suggestions": options.top_k, "explanation": options.explain}
        return [*self.system.decoder.columns, *self.class_columns, *(name for name in optional if optional[name])]

    def __call__(self, examples: list[Example]) -> list[Prediction]:
        """Return the added columns of each example.

        A tagger that learnt from words may be given raw text, with the words between its spaces as `spaced`. Its tags
        are then for those words, and its entities come from the finer words in `tokens`.
        """
        rows, sure = self.predict_rows(examples)
        differing = [place for place, row in enumerate(examples) if row.get("spaced") not in (None, row.get("tokens"))]
        spaced_rows, spaced_sure = self.predict_rows([{"tokens": examples[place]["spaced"]} for place in differing])
        for place, row, is_sure in zip(differing, spaced_rows, spaced_sure, strict=True):
            lost_an_answer = rows[place].get(LOST_AN_ANSWER) or row.get(LOST_AN_ANSWER)
            rows[place] |= row | {LOST_AN_ANSWER: bool(lost_an_answer)}
            sure[place] &= is_sure
        for place in np.flatnonzero(~sure).tolist():
            rows[place] |= {key: None for key in WITHHELD if key in rows[place]}
        self.withheld += int(np.sum(~sure | [row.pop(LOST_AN_ANSWER, False) for row in rows])) if rows else 0
        return self.with_typed_labels(rows) if self.label_type else rows

    def predict_rows(self, examples: list[Example]) -> tuple[list[Prediction], np.ndarray]:
        """Return each example's columns, and a mask that is false where the whole row is to be withheld.

        `precision` also withholds single answers, such as one entity of several. Those are already left empty.
        """
        sure = np.ones(len(examples), bool)
        if not examples:
            return [], sure
        system, options = self.system, self.options
        logits, rows = system.apply(examples)
        if self.catch:
            rows = self.with_caught(rows, logits, examples, self.catch)
        if options.min_probability:
            sure = system.decoder.confidence(logits, rows) >= options.min_probability
        added: dict[str, Any] = self.per_class_columns(logits, examples) if self.class_columns or options.top_k else {}
        if system.familiar:
            familiarity = self.drift.add(system.familiar.of(examples, logits))
            added["familiarity"] = familiarity.tolist()
            if self.promise:
                sure &= familiarity >= MIN_FAMILIARITY
        if options.explain:
            added["explanation"] = explanations(system, examples, logits, rows)
        if self.promise:
            kept = [system.decoder.only_confident(row, self.promise.threshold) for row in rows]
            rows = [kept_row | {LOST_AN_ANSWER: kept_row != row} for kept_row, row in zip(kept, rows, strict=True)]
        return [row | {name: added[name][place] for name in added} for place, row in enumerate(rows)], sure

    def with_caught(
        self, rows: list[Prediction], logits: np.ndarray, examples: list[Example], catch: recall.Catch
    ) -> list[Prediction]:
        """Give the class of `--recall` to every row in which it is probable enough."""
        decoder = cast(Classes | Labels, self.system.decoder)
        probabilities = decoder.probabilities(logits, examples)[:, catch.column].tolist()
        return [
            decoder.including(row, catch.column, probability) if probability >= catch.threshold else row
            for row, probability in zip(rows, probabilities, strict=True)
        ]

    def per_class_columns(self, logits: np.ndarray, examples: list[Example]) -> dict[str, Any]:
        """Return the columns for `all_probabilities` and `top_k`."""
        classes = self.system.decoder.classes
        probabilities = np.asarray(self.system.decoder.probabilities(logits, examples))
        added: dict[str, Any] = dict(zip(self.class_columns, probabilities.T.tolist(), strict=False))
        if self.options.top_k:
            likeliest = np.argsort(-probabilities, 1, kind="stable")[:, : self.options.top_k]
            added["suggestions"] = [
                [{"label": classes[index], "probability": float(row[index])} for index in places]
                for row, places in zip(probabilities, likeliest, strict=True)
            ]
        return added

    def with_typed_labels(self, rows: list[Prediction]) -> list[Prediction]:
        """Give predicted labels the type that they had in training, such as int or bool."""
        classes = self.system.decoder.classes
        labels = dict(zip(classes, typed_classes(classes, self.label_type), strict=True))
        for row in rows:
            given = row["prediction"]
            row["prediction"] = [labels[name] for name in given] if isinstance(given, list) else labels.get(given)
            for suggestion in row.get("suggestions", []):
                suggestion["label"] = labels[suggestion["label"]]
        return rows
