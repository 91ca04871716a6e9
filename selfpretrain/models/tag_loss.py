"""A loss over whole sequences of tags. The model need not learn which may follow which, as decoding sees to that."""

import torch
from torch import Tensor
from torch.nn import functional as F

from selfpretrain_runtime.encoding import IGNORE
from selfpretrain_runtime.kinds.tag_paths import may_follow

PATH_SHARE = 0.9  # the rest is the loss word by word, which keeps the model usable without our decoding
LEAST_CHANCE = 1e-20


class ValidTagLoss:
    def __init__(self, classes: list[str]) -> None:
        self.allowed = torch.tensor(may_follow(classes), dtype=torch.float32)

    def log_chance_of_validity(self, logits: Tensor, labels: Tensor) -> Tensor:
        """That tags drawn word by word form a valid sequence, by the forward algorithm. Summed over the rows."""
        self.allowed = self.allowed.to(logits.device)
        words_first = (labels == IGNORE).int().argsort(stable=True)
        labels, chances = labels.gather(1, words_first), logits.take_along_dim(words_first[..., None], 1).softmax(-1)
        tags, is_word = labels.clamp(min=0), labels != IGNORE

        # A window may begin inside an entity. No rule binds a word whose own label breaks it.
        before = F.pad(tags[:, :-1], (1, 0), value=len(self.allowed) - 1)
        is_free = 1 - self.allowed[before, tags] * is_word
        reachable, totals = self.allowed[-1], []
        for own, free in zip(chances.unbind(1), is_free[..., None].unbind(1), strict=True):
            reached = own * (reachable + free * (1 - reachable)) + LEAST_CHANCE
            totals.append(reached.sum(1, keepdim=True))
            reachable = reached / totals[-1] @ self.allowed[:-1]
        return torch.cat(totals).log().sum()

    def __call__(self, logits: Tensor, labels: Tensor, smoothing: float = 0) -> Tensor:
        """Summed over the words. `logits` is [rows, tokens, tags], and `labels` is IGNORE where no word begins."""
        by_word = F.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum", label_smoothing=smoothing)
        with torch.autocast(logits.device.type, enabled=False):
            return by_word + PATH_SHARE * self.log_chance_of_validity(logits, labels)
