"""Sampled softmax with importance correction (the logQ correction), for the masked LM loss.

A masked token is scored against a few hundred negatives that the batch shares, as the full output layer would cost
more than a small encoder does.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from selfpretrain.models.vocabulary_loss import logits_at, vocabulary_loss
from selfpretrain_runtime.encoding import IGNORE

MASKED_LOGIT = -1e4  # removes the spare column from the softmax. Finite, as unused slots are multiplied by 0.
COUNT_EXPONENT = 0.75  # on the token counts, as in word2vec, so that rare tokens are negatives now and then


class Candidates:
    """Draws each step's negatives by systematic sampling: exactly `size` of them, without replacement.

    A token's inclusion probability grows with its count in the corpus, and is 1 for the most frequent ones.
    """

    def __init__(self, counts: np.ndarray, size: int | None) -> None:
        self.size = min(size or len(counts), len(counts))
        weights = (counts + 1.0) ** COUNT_EXPONENT
        certain = np.full(len(counts), self.size == len(counts))  # the tokens that are always drawn
        self.probabilities = np.ones(len(counts))
        # Cap the probabilities at 1 and share out the excess, until they add up to `size`.
        while not certain.all():
            self.probabilities = np.where(certain, 1, weights * (self.size - certain.sum()) / weights[~certain].sum())
            if self.probabilities.max() <= 1:
                break
            certain = self.probabilities >= 1
        self.cumulative = self.probabilities.cumsum()

    def draw(self, labels: np.ndarray, uniform: float) -> dict[str, Tensor]:
        """Draw the negatives for `labels`, [rows, slots], with one uniform number. The result has these tensors:

        candidates    [1 + size] token ids. Column 0 is a spare one, which a label takes if it was not drawn.
        corrections   [1 + size] added to the logits: -log p, as a token drawn with probability p stands for 1/p tokens.
        columns       [rows, slots] each label's column among the candidates.
        labels        [rows, slots] as they were given.
        """
        vocab_size = len(self.cumulative)
        ids = np.searchsorted(self.cumulative, np.arange(self.size) + uniform, "right").clip(max=vocab_size - 1)
        column_of = np.zeros(vocab_size, np.int64)
        column_of[ids] = np.arange(1, self.size + 1)
        return {
            "candidates": torch.from_numpy(np.append(0, ids)),
            "corrections": torch.from_numpy(np.append(MASKED_LOGIT, -np.log(self.probabilities[ids]))).float(),
            "columns": torch.from_numpy(column_of[labels.clip(min=0)]),
            "labels": torch.from_numpy(labels),
        }


class DeferredOutput(nn.Linear):
    """An output layer that returns its input, so that the model's `logits` are hidden states and cost nothing."""

    def forward(self, states: Tensor, ids: Tensor | None = None) -> Any:
        """Return `states`, or with `ids`, those tokens' output embeddings and biases.

        The lookup is part of `forward` because ZeRO-3 gathers a weight only for its own module's call.
        """
        return states if ids is None else (F.embedding(ids, self.weight).to(states.dtype), self.bias[ids])


def defer_output(model: Any) -> None:
    """Turn a masked LM's output layer into a DeferredOutput."""
    model.get_output_embeddings().__class__ = DeferredOutput  # in place, so that the weights stay tied


def score_sampled(
    states: Tensor, vectors: Tensor, biases: Tensor, batch: dict[str, Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the `vocabulary_loss` of `states`, [rows, slots, width], over the candidates' columns.

    `batch` comes from `Candidates.draw`. `vectors` and `biases` are the output layer's rows for `wanted_ids(batch)`.
    """
    labels, columns, negatives = batch["labels"], batch["columns"], len(batch["candidates"])
    logits = F.linear(states, vectors[:negatives], (biases[:negatives] + batch["corrections"]).to(states.dtype))
    label_logits = (states * vectors[negatives:].view(states.shape)).sum(-1) + biases[negatives:].view(labels.shape)
    # A label's own logit gets no correction, as it is always present.
    logits = logits.scatter(-1, columns[..., None], label_logits[..., None].to(logits.dtype))
    return vocabulary_loss(logits, columns.masked_fill(labels == IGNORE, IGNORE))


def wanted_ids(batch: dict[str, Tensor]) -> Tensor:
    """Return the token ids whose output embeddings `score_sampled` needs: the candidates, and then the labels."""
    return torch.cat([batch["candidates"], batch["labels"].clamp(min=0).flatten()])


def score_against_negatives(
    masked_lm: Any, inputs: dict[str, Any], positions: Tensor, negatives: dict[str, Tensor], fast: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Do what `score_masked` does by sampled softmax, so the probabilities are [rows, slots, candidates]."""
    states = logits_at(masked_lm, inputs, positions, fast)
    vectors, biases = masked_lm.get_output_embeddings()(states, wanted_ids(negatives))
    return score_sampled(states, vectors, biases, negatives)


def tokens_of(columns: Tensor, negatives: dict[str, Tensor]) -> Tensor:
    """Turn columns among the candidates, [rows, slots], back into token ids."""
    return torch.where(columns == negatives["columns"], negatives["labels"], negatives["candidates"][columns])
