"""What `predict` adds to a row: the prediction, what was asked for beside it, or nothing where the model is unsure."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from selfpretrain_runtime import precision
from selfpretrain_runtime.encoding import Example
from selfpretrain_runtime.errors import InputError
from selfpretrain_runtime.explanation import explanations
from selfpretrain_runtime.familiarity import FOREIGN, Drift
from selfpretrain_runtime.kinds.decoder import Prediction
from selfpretrain_runtime.kinds.texts import Classes, Labels, WholeText
from selfpretrain_runtime.system import System

WITHHELD = ("prediction", "answer_start", "entities")
THINNED = "thinned"  # marks a row that has lost an answer, until it is counted


@dataclass(frozen=True)
class PredictOptions:
    """The flags of `predict`."""

    all_probabilities: bool = False
    min_probability: float | None = None
    precision: float | None = None
    top_k: int | None = None
    explain: bool = False


def typed_classes(classes: list[str], label_type: str | None) -> list[Any]:
    """They stay text if any of them is not of that type, as when numbers were given names."""
    try:
        if label_type == "bool":
            return [{"true": True, "false": False}[name] for name in classes]
        return list(map({"int": int, "float": float}[label_type or ""], classes))
    except (KeyError, ValueError):
        return list(classes)


def check(wishes: PredictOptions, system: System) -> None:
    decoder = system.decoder
    for name in ("min_probability", "precision"):
        if (value := getattr(wishes, name)) is not None and "probability" not in decoder.columns:
            raise InputError(f"--{name}: a {system.kind} model gives no probabilities.")
        if value is not None and not 0 <= value <= 1:
            raise InputError(f"--{name} must be from 0 to 1, not {value:g}.")
    if wishes.top_k is not None and not isinstance(decoder, Classes | Labels):
        raise InputError(f"--top_k: a {system.kind} model has no classes of a whole row to suggest.")
    if wishes.top_k is not None and wishes.top_k < 1:
        raise InputError(f"--top_k must be 1 or more, not {wishes.top_k}.")
    if wishes.explain and not isinstance(decoder, WholeText):
        raise InputError(f"--explain is for single texts and pairs, and not for a {system.kind} model.")


class Labeller:
    def __init__(self, system: System, wishes: PredictOptions) -> None:
        check(wishes, system)
        self.system, self.wishes, self.drift = system, wishes, Drift()
        self.promise = None if wishes.precision is None else precision.promise(system.trained, wishes.precision)
        self.label_type = system.trained.get("label_type")
        self.withheld = 0  # rows so far

    @property
    def class_columns(self) -> list[str]:
        is_wanted = self.wishes.all_probabilities and isinstance(self.system.decoder, Classes | Labels)
        return [f"probability_{name}" for name in self.system.decoder.classes] if is_wanted else []

    @property
    def outputs(self) -> list[str]:
        wishes = self.wishes
        more = {"familiarity": self.system.familiar, "suggestions": wishes.top_k, "explanation": wishes.explain}
        return [*self.system.decoder.columns, *self.class_columns, *(name for name in more if more[name])]

    def __call__(self, examples: list[Example]) -> list[Prediction]:
        """A tagger that learnt from words may be given raw text, with the words between its spaces as `spaced`.

        Its tags are then those words'. Its entities come from the finer words.
        """
        rows, sure = self.described(examples)
        unlike = [place for place, own in enumerate(examples) if own.get("spaced") not in (None, own.get("tokens"))]
        coarser = self.described([{"tokens": examples[place]["spaced"]} for place in unlike])
        for place, row, own in zip(unlike, *coarser, strict=True):
            rows[place] |= row
            sure[place] &= own
        for place in np.flatnonzero(~sure).tolist():
            rows[place] |= {key: None for key in WITHHELD if key in rows[place]}
        self.withheld += int(np.sum(~sure | [row.pop(THINNED, False) for row in rows])) if rows else 0
        return self.typed(rows) if self.label_type else rows

    def described(self, examples: list[Example]) -> tuple[list[Prediction], np.ndarray]:
        """Also returns whether each row is sure enough."""
        sure = np.ones(len(examples), bool)
        if not examples:
            return [], sure
        system, wishes, (logits, rows) = self.system, self.wishes, self.system.apply(examples)
        if wishes.min_probability:
            sure = system.decoder.sureness(logits, rows) >= wishes.min_probability
        added: dict[str, Any] = self.of_classes(logits, examples) if self.class_columns or wishes.top_k else {}
        if system.familiar:
            familiarity = self.drift.add(system.familiar.of(examples, logits))
            added["familiarity"] = familiarity.tolist()
            sure &= familiarity >= FOREIGN if self.promise else True
        if wishes.explain:
            added["explanation"] = explanations(system, examples, logits)
        if self.promise:
            kept = [system.decoder.only_sure(row, self.promise.limit) for row in rows]
            rows = [own | {THINNED: own != row} for own, row in zip(kept, rows, strict=True)]
        return [row | {name: added[name][place] for name in added} for place, row in enumerate(rows)], sure

    def of_classes(self, logits: np.ndarray, examples: list[Example]) -> dict[str, Any]:
        chances, classes = np.asarray(self.system.decoder.chances(logits, examples)), self.system.decoder.classes
        added: dict[str, Any] = dict(zip(self.class_columns, chances.T.tolist(), strict=False))
        if self.wishes.top_k:
            likeliest = np.argsort(-chances, 1, kind="stable")[:, : self.wishes.top_k]
            added["suggestions"] = [
                [{"label": classes[at], "probability": float(own[at])} for at in places]
                for own, places in zip(chances, likeliest, strict=True)
            ]
        return added

    def typed(self, rows: list[Prediction]) -> list[Prediction]:
        """Labels that were numbers or booleans come back as such."""
        classes = self.system.decoder.classes
        labels = dict(zip(classes, typed_classes(classes, self.label_type), strict=True))
        for row in rows:
            given = row["prediction"]
            row["prediction"] = [labels[name] for name in given] if isinstance(given, list) else labels.get(given)
            for suggestion in row.get("suggestions", []):
                suggestion["label"] = labels[suggestion["label"]]
        return rows
