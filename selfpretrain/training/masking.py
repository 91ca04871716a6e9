"""A pretraining pass's inputs and targets. They follow from the step, not from the process or the padding."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from selfpretrain.data.corpus.sequences import Corpus
from selfpretrain.models.masks import NOISE_PLANES
from selfpretrain.models.small_corpus.sampled_vocabulary import Candidates
from selfpretrain.models.small_corpus.side_losses import as_two_segments, overlap_targets
from selfpretrain.training.batches import Share
from selfpretrain.training.trainer import Batch


@dataclass
class MaskedBatches:
    masker: Any  # the collator. It takes padded rows, and [rows, planes, width] noise.
    ordinary: np.ndarray
    negatives: Candidates | None
    gist: bool
    overlap: bool

    def __call__(self, corpus: Corpus, share: Share, least_width: int = 0) -> Batch:
        noise = row_noise(share, int(corpus.lengths[share.batch].max()), least_width)
        rows = corpus.rows(share.rows, noise.shape[-1])
        self.masker.step = share.step  # a loader's worker has a copy of its own, which nothing else could reach
        batch = self.masker(as_two_segments(rows) if self.overlap else rows, noise)
        if self.negatives:
            batch["negatives"] = self.negatives.draw(
                batch["labels"].numpy(), np.random.default_rng([*share.seed, 2]).random()
            )
        if self.overlap:
            ids = batch["input_ids"].numpy()
            batch |= overlap_targets(ids, batch["token_type_ids"].numpy(), self.ordinary[ids], noise[:, 3])
        if self.gist:
            everyone = batch
            if len(share.rows) < len(share.batch):
                plain = MaskedBatches(self.masker, self.ordinary, None, False, False)
                everyone = plain(corpus, replace(share, part=slice(0, None)), least_width)
            batch |= {"batch_labels": everyone["labels"], "places": torch.arange(len(share.batch))[share.part]}
        return batch


def row_noise(share: Share, width: int, least_width: int) -> np.ndarray:
    bits = np.random.PCG64([*share.seed, 1]).advance(share.part.start * NOISE_PLANES * width)
    noise = np.random.Generator(bits).random((len(share.rows), NOISE_PLANES, width)).astype(np.float32)
    if least_width > width:
        noise = np.pad(noise, [(0, 0), (0, 0), (0, least_width - width)], "edge")
    return np.minimum(noise, np.float32(1 - 2**-24))
