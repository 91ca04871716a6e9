"""The loss over the vocabulary, and sampling from it, with few passes over the large table of logits."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from selfpretrain.models.fast_encoder import pick
from selfpretrain_runtime.encoding import IGNORE

BLOCK = 128


def locate(weights: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """Inverse CDF: the entry in which each share of the total weight falls, and how far into that entry."""
    edges = F.pad(weights.cumsum(-1), (1, 0))
    # Kept under the total, or rounding could pick an entry of no weight at the end.
    points = shares.clamp(max=1 - 2**-23) * edges[..., -1:]
    index = (torch.searchsorted(edges, points, right=True) - 1).clamp(0, weights.shape[-1] - 1)
    low, high = edges.gather(-1, index), edges.gather(-1, index + 1)
    return index, (points - low) / (high - low)


def sample_tokens(probabilities: Tensor, uniforms: Tensor) -> Tensor:
    """Draw an id from each row with one random number. Finding its block first spares a slow running sum."""
    weights, size = probabilities.float(), probabilities.shape[-1]
    whole = size - size % BLOCK
    blocks = weights[..., :whole].unflatten(-1, (whole // BLOCK, BLOCK)).sum(-1)
    block, rest = locate(torch.cat([blocks, weights[..., whole:].sum(-1, keepdim=True)], -1), uniforms[..., None])
    ids = block * BLOCK + torch.arange(BLOCK, device=weights.device)
    offset, _ = locate(weights.gather(-1, ids.clamp(max=size - 1)) * (ids < size), rest)
    return (block * BLOCK + offset).squeeze(-1).clamp(max=size - 1)


class CrossEntropy(torch.autograd.Function):
    """One softmax serves the loss, its gradient and the sampler."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        used, ids = labels != IGNORE, labels.clamp(min=0)[..., None]
        probabilities = logits.softmax(-1, dtype=torch.float32)
        # Measured from the top entry, since the label's own probability can underflow.
        behind = logits.amax(-1).float() - logits.gather(-1, ids).squeeze(-1).float()
        loss = ((behind - probabilities.amax(-1).log()) * used).sum()
        correct = (used & (behind == 0)).sum()
        ctx.save_for_backward(probabilities, ids, used)
        ctx.mark_non_differentiable(correct, probabilities)
        ctx.set_materialize_grads(False)
        return loss, correct, probabilities

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, *_: Any) -> tuple[Tensor, None]:
        probabilities, ids, used = ctx.saved_tensors
        scale = (gradient * used)[..., None]
        return (probabilities * scale).scatter_add_(-1, ids, -scale), None


def vocabulary_loss(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the summed cross-entropy, the number of labels that rank first, and the probabilities."""
    return CrossEntropy.apply(logits, labels)


def logits_at(model: Callable[..., Any], inputs: dict[str, Any], positions: Tensor, fast: bool) -> Tensor:
    """Without `fast`, they are computed at every position and then picked."""
    if fast and positions.shape[1] != inputs["input_ids"].shape[1]:
        logits = model(**inputs, positions=positions).logits
    else:
        logits = model(**inputs).logits
    # Also for a model that does not pass `positions` to its encoder.
    return pick(logits, positions) if logits.shape[1] == inputs["input_ids"].shape[1] else logits


def score_masked(
    model: Callable[..., Any], inputs: dict[str, Any], positions: Tensor, labels: Tensor, fast: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """`vocabulary_loss` of a masked language model. Without `fast`, by logits at every position and torch's loss."""
    logits = logits_at(model, inputs, positions, fast)
    if fast:
        return vocabulary_loss(logits, labels)
    loss = F.cross_entropy(logits.float().flatten(0, 1), labels.flatten(), ignore_index=IGNORE, reduction="sum")
    return loss, (logits.argmax(-1) == labels).sum(), logits.detach().float().softmax(-1)
