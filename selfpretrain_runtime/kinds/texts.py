"""Single texts and pairs, each with a class, a set of labels or a number."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from selfpretrain_runtime.activations import expit, logit, softmax
from selfpretrain_runtime.encoding import (
    Example,
    Limits,
    Rows,
    Tokenizer,
    add_feature,
    around,
    composed,
    encode_untruncated,
    span_of,
    windows,
)
from selfpretrain_runtime.kinds.decoder import Decoder, Outputs, Prediction

HEAD_SHARE = 0.25  # with `Limits.ends`, the share of kept tokens that come from the start, as in Sun et al. (2019)
EVEN_CUT = 0.5  # the multi-label threshold of a model that has stored no `cut` of its own


def encode(tokenizer: Tokenizer, batch: Rows, limits: Limits) -> Rows:
    """Tokenize texts or pairs. A row's first text is segment A, and any others, joined, are segment B.

    A long row is truncated, longer side first, and marked in the column `cut`. With `limits.windows`, its longer side
    is read in windows instead. With `limits.ends`, that side loses its middle.
    """
    pairs = [(composed(first), composed(" ".join(rest))) if rest else composed(first) for first, *rest in batch["text"]]
    rows: Rows = defaultdict(list)
    for example, encoding in enumerate(encode_untruncated(tokenizer, pairs)):
        if (excess := len(encoding) - limits.length) <= 0:
            add_feature(rows, tokenizer, encoding, [], example=example, cut=False)
            continue
        shorter, longer = sorted((span_of(encoding, 0), span_of(encoding, 1)), key=len)
        room = len(shorter) + len(longer) - excess  # for both sides, without the special tokens
        kept = min(len(shorter), room // 2)  # of the shorter side, which is empty for a single text
        if limits.ends:
            head = int(HEAD_SHARE * (room - kept))
            middle = longer[head : len(longer) - (room - kept - head)]
            dropped = sorted([shorter[kept:], middle], key=lambda gap: gap.start)
            add_feature(rows, tokenizer, encoding, dropped, example=example, cut=True)
            continue
        for window in windows(len(longer), room - kept, limits.overlap)[: None if limits.windows else 1]:
            dropped = sorted([shorter[kept:], *around(longer, window)], key=lambda gap: gap.start)
            add_feature(
                rows, tokenizer, encoding, dropped, example=example, cut=not limits.windows or kept < len(shorter)
            )
    return dict(rows)


def mean_by_example(logits: list[np.ndarray], examples: np.ndarray) -> np.ndarray:
    """Average the logits of each text's windows. `examples` has each window's example, in ascending order."""
    _, starts, counts = np.unique(examples, return_index=True, return_counts=True)
    return (np.add.reduceat(np.stack(logits), starts) / counts[:, None]).astype(np.float32)


class WholeText(Decoder):
    """The base of the decoders that give one answer for a whole text or pair."""

    def encode(self, tokenizer: Tokenizer, batch: Rows, limits: Limits) -> Rows:
        return encode(tokenizer, batch, limits)

    def table(self, outputs: Outputs) -> np.ndarray:
        return mean_by_example(outputs.logits, outputs.owners)


@dataclass(frozen=True)
class Classes(WholeText):
    """The decoder for classification."""

    class_offsets: list[float] | None = None  # added to the logits. They move the decisions, and not the probabilities.

    def chosen(self, logits: np.ndarray) -> np.ndarray:
        """Return the column of each row's answer."""
        return (logits + np.array(self.class_offsets or 0, logits.dtype)).argmax(-1)

    def merging(self, classes: list[str], merges: list[list[int]]) -> "Classes":
        offsets = self.class_offsets and [min(self.class_offsets[place] for place in places) for places in merges]
        return replace(self, classes=classes, class_offsets=offsets)

    def including(self, row: Prediction, column: int, probability: float) -> Prediction:
        """Return the prediction with this class as its answer."""
        return {"prediction": self.classes[column], "probability": probability}

    def probabilities(self, logits: np.ndarray, examples: list[Example]) -> np.ndarray:
        return softmax(logits, 1)

    def predictions(self, logits: np.ndarray, examples: list[Example]) -> list[Prediction]:
        answers = zip(self.chosen(logits), self.probabilities(logits, examples), strict=True)
        return [{"prediction": self.classes[column], "probability": float(row[column])} for column, row in answers]


@dataclass(frozen=True)
class Labels(WholeText):
    """The decoder for multi-label classification."""

    cut: float = EVEN_CUT  # the threshold: a label is given above this probability

    def probabilities(self, logits: np.ndarray, examples: list[Example]) -> np.ndarray:
        return expit(logits.astype(float))

    def predictions(self, logits: np.ndarray, examples: list[Example]) -> list[Prediction]:
        rows = []
        for probabilities in self.probabilities(logits, examples):
            given = np.flatnonzero(probabilities > self.cut)
            rows.append(
                {"prediction": [self.classes[index] for index in given], "probability": probabilities[given].tolist()}
            )
        return rows

    def including(self, row: Prediction, column: int, probability: float) -> Prediction:
        """Return the prediction with this label among its answers."""
        given = dict(zip(row["prediction"], row["probability"], strict=True)) | {self.classes[column]: probability}
        names = sorted(given, key=self.classes.index)
        return {"prediction": names, "probability": [given[name] for name in names]}

    def confidence(self, logits: np.ndarray, predictions: list[Prediction]) -> np.ndarray:
        return expit(np.where(logits > logit(self.cut), logits, -logits)).min(1)

    def decisions(self, logits: np.ndarray) -> np.ndarray:
        # Each label is a decision between leaving it out, which scores the threshold, and giving it.
        return np.stack([np.full_like(logits[0], logit(self.cut)), logits[0]], 1)

    def only_confident(self, row: Prediction, threshold: float) -> Prediction:
        is_sure = [probability >= threshold for probability in row["probability"]]
        if is_sure and not any(is_sure):  # an empty list would say that it has no label
            return row | {"prediction": None}
        return {key: list(compress(row[key], is_sure)) for key in self.columns}

    def merged(self, logits: np.ndarray) -> np.ndarray:
        """Return the logit that any of the labels applies, as labels may occur together."""
        minus_log_none = np.logaddexp(0, logits).sum(1)  # -log of the probability that none applies
        return minus_log_none + np.log(-np.expm1(-minus_log_none.clip(1e-30)))


class Numbers(WholeText):
    """The decoder for regression."""

    columns = ("prediction",)
    names_classes = False

    def predictions(self, logits: np.ndarray, examples: list[Example]) -> list[Prediction]:
        return [{"prediction": float(row[0])} for row in logits]
