"""Score masked tokens against a sample of the vocabulary, whose whole table would cost more than a small encoder."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from selfpretrain.models.vocabulary_loss import logits_at, vocabulary_loss
from selfpretrain_runtime.encoding import IGNORE

NO_RIVAL = -1e4  # finite, as unused slots are multiplied by 0
FLATTENING = 0.75  # of the token counts, so that rare tokens are negatives now and then


class Candidates:
    """Draws a step's negatives: always as many, none twice, and the frequent tokens every time."""

    def __init__(self, counts: np.ndarray, size: int | None) -> None:
        self.size = min(size or len(counts), len(counts))
        weights, certain = (counts + 1.0) ** FLATTENING, np.full(len(counts), self.size == len(counts))
        self.chances = np.ones(len(counts))
        while not certain.all():
            self.chances = np.where(certain, 1, weights * (self.size - certain.sum()) / weights[~certain].sum())
            if self.chances.max() <= 1:
                break
            certain = self.chances >= 1
        self.edges = self.chances.cumsum()

    def draw(self, labels: np.ndarray, uniform: float) -> dict[str, Tensor]:
        """Column 0 is a spare one, for labels that were not drawn. A rival drawn with chance p stands for 1/p."""
        ids = np.searchsorted(self.edges, np.arange(self.size) + uniform, "right").clip(max=len(self.edges) - 1)
        column_of = np.zeros(len(self.edges), np.int64)
        column_of[ids] = np.arange(1, self.size + 1)
        return {
            "candidates": torch.from_numpy(np.append(0, ids)),
            "corrections": torch.from_numpy(np.append(NO_RIVAL, -np.log(self.chances[ids]))).float(),
            "columns": torch.from_numpy(column_of[labels.clip(min=0)]),
            "labels": torch.from_numpy(labels),
        }


class DeferredOutput(nn.Linear):
    """An output layer that passes its input on, so the model's `logits` are the states that it would have scored."""

    def forward(self, states: Tensor, ids: Tensor | None = None) -> Any:
        """With `ids`, their rows of the table. ZeRO-3 gathers a weight only for its module's call."""
        return states if ids is None else (F.embedding(ids, self.weight).to(states.dtype), self.bias[ids])


def defer_output(model: Any) -> None:
    model.get_output_embeddings().__class__ = DeferredOutput  # in place, so that the weights stay tied


def score_sampled(
    states: Tensor, vectors: Tensor, biases: Tensor, batch: dict[str, Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    """`vocabulary_loss` over the candidates' columns. `vectors` and `biases` are theirs, then the labels'."""
    labels, columns, negatives = batch["labels"], batch["columns"], len(batch["candidates"])
    logits = F.linear(states, vectors[:negatives], (biases[:negatives] + batch["corrections"]).to(states.dtype))
    own = (states * vectors[negatives:].view(states.shape)).sum(-1) + biases[negatives:].view(labels.shape)
    logits = logits.scatter(-1, columns[..., None], own[..., None].to(logits.dtype))
    return vocabulary_loss(logits, columns.masked_fill(labels == IGNORE, IGNORE))


def wanted_ids(batch: dict[str, Tensor]) -> Tensor:
    """The rows of the table that `score_sampled` needs."""
    return torch.cat([batch["candidates"], batch["labels"].clamp(min=0).flatten()])


def score_against_negatives(
    masked_lm: Any, inputs: dict[str, Any], positions: Tensor, negatives: dict[str, Tensor], fast: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """What `score_masked` returns, with a column for each rival in place of one for each token."""
    states = logits_at(masked_lm, inputs, positions, fast)
    vectors, biases = masked_lm.get_output_embeddings()(states, wanted_ids(negatives))
    return score_sampled(states, vectors, biases, negatives)


def tokens_of(columns: Tensor, negatives: dict[str, Tensor]) -> Tensor:
    return torch.where(columns == negatives["columns"], negatives["labels"], negatives["candidates"][columns])
