"""The loss over the vocabulary, and sampling from it, at the masked positions alone."""

import torch
from torch import Tensor
from torch.nn import functional as F

from selfpretrain.modeling.masking import IGNORE


def sample_tokens(weights: Tensor, uniforms: Tensor) -> Tensor:
    """Draw one id a row in proportion to `weights`, by inverse CDF: one random number a row, not one an entry."""
    cumulative = weights.float().cumsum(-1)
    # Scaling by the real total keeps rounding from pushing a draw past the last possible id.
    draws = uniforms[..., None] * cumulative[..., -1:]
    return torch.searchsorted(cumulative, draws, right=True).squeeze(-1).clamp(max=weights.shape[-1] - 1)


def vocabulary_loss(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the summed cross-entropy, the number of labels that rank first, and detached log-probabilities."""
    log_probs = F.log_softmax(logits, dim=-1, dtype=torch.float32)
    losses = F.nll_loss(log_probs.flatten(0, -2), labels.flatten(), ignore_index=IGNORE, reduction="none")
    log_probs = log_probs.detach()
    # amax is vectorised and argmax is not.
    correct = (labels != IGNORE) & (-losses.detach().view_as(labels) >= log_probs.amax(-1))
    return losses.sum(), correct.sum(), log_probs
