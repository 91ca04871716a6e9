"""The masked LM's cross-entropy and ELECTRA's sampler, with few passes over the large tensor of logits."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from selfpretrain.models.fast_encoder import pick
from selfpretrain_runtime.encoding import IGNORE

BLOCK = 128  # tokens in a block of the two-level sampler


def locate(weights: Tensor, quantiles: Tensor) -> tuple[Tensor, Tensor]:
    """Invert the CDF of `weights`, [..., entries], at `quantiles`, [..., 1].

    Return the index of the entry that each falls in, and how far into that entry it lies, from 0 to 1.
    """
    edges = F.pad(weights.cumsum(-1), (1, 0))
    # Kept under the total, or rounding could pick an entry of no weight at the end.
    points = quantiles.clamp(max=1 - 2**-23) * edges[..., -1:]
    index = (torch.searchsorted(edges, points, right=True) - 1).clamp(0, weights.shape[-1] - 1)
    low, high = edges.gather(-1, index), edges.gather(-1, index + 1)
    return index, (points - low) / (high - low)


def sample_tokens(probabilities: Tensor, uniforms: Tensor) -> Tensor:
    """Sample a token id from each distribution, [..., vocabulary], given one uniform number for each, [...].

    This is inverse transform sampling in two levels. Finding the block first spares a long cumulative sum.
    """
    weights, size = probabilities.float(), probabilities.shape[-1]
    whole = size - size % BLOCK
    blocks = weights[..., :whole].unflatten(-1, (whole // BLOCK, BLOCK)).sum(-1)
    block, rest = locate(torch.cat([blocks, weights[..., whole:].sum(-1, keepdim=True)], -1), uniforms[..., None])
    ids = block * BLOCK + torch.arange(BLOCK, device=weights.device)
    offset, _ = locate(weights.gather(-1, ids.clamp(max=size - 1)) * (ids < size), rest)
    return (block * BLOCK + offset).squeeze(-1).clamp(max=size - 1)


class CrossEntropy(torch.autograd.Function):
    """Fused softmax and cross-entropy, in which one softmax serves the loss, its gradient and the sampler."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        used, ids = labels != IGNORE, labels.clamp(min=0)[..., None]
        probabilities = logits.softmax(-1, dtype=torch.float32)
        # The loss is measured from the largest logit, since the label's own probability can underflow.
        gap = logits.amax(-1).float() - logits.gather(-1, ids).squeeze(-1).float()
        loss = ((gap - probabilities.amax(-1).log()) * used).sum()
        correct = (used & (gap == 0)).sum()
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
    """Return the summed cross-entropy, the number of correct predictions, and the probabilities.

    `logits` and the probabilities are [rows, slots, vocabulary]. `labels` is [rows, slots], and IGNORE in unused slots.
    """
    return CrossEntropy.apply(logits, labels)


def logits_at(model: Callable[..., Any], inputs: dict[str, Any], positions: Tensor, fast: bool) -> Tensor:
    """Return the model's logits at `positions`, [rows, slots], as [rows, slots, vocabulary].

    With `fast`, the last layer and the head run only there. Otherwise they run everywhere, and the logits are gathered.
    """
    if fast and positions.shape[1] < inputs["input_ids"].shape[1]:  # if equal, the logits would pass for dense below
        logits = model(**inputs, positions=positions).logits
    else:
        logits = model(**inputs).logits
    # They are also dense if the model does not pass `positions` to its encoder.
    return pick(logits, positions) if logits.shape[1] == inputs["input_ids"].shape[1] else logits


def score_masked(
    model: Callable[..., Any], inputs: dict[str, Any], positions: Tensor, labels: Tensor, fast: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Run a masked LM and return its `vocabulary_loss`. Without `fast`, use dense logits and torch's own loss."""
    logits = logits_at(model, inputs, positions, fast)
    if fast:
        return vocabulary_loss(logits, labels)
    loss = F.cross_entropy(logits.float().flatten(0, 1), labels.flatten(), ignore_index=IGNORE, reduction="sum")
    return loss, (logits.argmax(-1) == labels).sum(), logits.detach().float().softmax(-1)
