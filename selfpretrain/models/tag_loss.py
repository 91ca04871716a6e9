"""A CRF-style constrained loss for BIO tagging, with fixed transitions: each is either allowed or forbidden.

The likelihood is normalised over the valid tag sequences only. The model then need not learn which tag may follow
which, as Viterbi decoding enforces that.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from selfpretrain_runtime.encoding import IGNORE
from selfpretrain_runtime.kinds.tag_paths import may_follow

PATH_SHARE = 0.9  # the CRF loss's weight. The rest is plain cross-entropy, so that argmax decoding still works.
MIN_PROBABILITY = 1e-20  # keeps the logarithm finite


class ValidTagLoss:
    """Cross-entropy for each word, plus a share of `log_partition`. At a share of 1, that sum is the CRF's loss."""

    def __init__(self, classes: list[str]) -> None:
        # [previous tag, tag], with a last row for the start of a sentence
        self.allowed = torch.tensor(may_follow(classes), dtype=torch.float32)

    def log_partition(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Return the log-probability that independently drawn tags form a valid sequence, summed over the rows.

        This is the CRF's log partition function, computed by the scaled forward algorithm.
        """
        self.allowed = self.allowed.to(logits.device)
        words_first = (labels == IGNORE).int().argsort(stable=True)  # moves each row's words ahead of its other tokens
        labels = labels.gather(1, words_first)
        probabilities = logits.take_along_dim(words_first[..., None], 1).softmax(-1)
        tags, is_word = labels.clamp(min=0), labels != IGNORE

        # A window may begin inside an entity, so a word whose gold tag breaks the rule is unconstrained, as is padding.
        previous = F.pad(tags[:, :-1], (1, 0), value=len(self.allowed) - 1)
        is_free = 1 - self.allowed[previous, tags] * is_word
        reachable, totals = self.allowed[-1], []  # for each tag, the chance that the valid path so far allows it next
        for emission, free in zip(probabilities.unbind(1), is_free[..., None].unbind(1), strict=True):
            reached = emission * (reachable + free * (1 - reachable)) + MIN_PROBABILITY
            totals.append(reached.sum(1, keepdim=True))
            reachable = reached / totals[-1] @ self.allowed[:-1]
        return torch.cat(totals).log().sum()

    def __call__(self, logits: Tensor, labels: Tensor, smoothing: float = 0) -> Tensor:
        """Return the summed loss. `logits` is [rows, tokens, tags], and `labels` is IGNORE where no word begins."""
        by_word = F.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum", label_smoothing=smoothing)
        with torch.autocast(logits.device.type, enabled=False):
            return by_word + PATH_SHARE * self.log_partition(logits, labels)
