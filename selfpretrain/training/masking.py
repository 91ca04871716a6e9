"""Build a pretraining pass's inputs and targets. They follow from the step, and not from the process or the padding."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from selfpretrain.data.corpus.sequences import Corpus
from selfpretrain.models.masks import NOISE_PLANES
from selfpretrain.models.small_corpus.cloze_questions import ClozeQuestions
from selfpretrain.models.small_corpus.sampled_vocabulary import Candidates
from selfpretrain.models.small_corpus.side_losses import as_two_segments, overlap_targets
from selfpretrain.training.batches import MicroBatch
from selfpretrain.training.trainer import Batch

# Added to a batch's seed, to give each use of randomness a stream of its own.
MASK_STREAM, NEGATIVES_STREAM, CLOZE_STREAM = 1, 2, 4


@dataclass
class MaskedBatchBuilder:
    """Calls a script's masking collator, and adds the inputs of the sampled softmax and of the auxiliary losses."""

    collator: Any
    is_ordinary: np.ndarray  # by token id: False for special tokens
    sampler: Candidates | None = None
    use_gist: bool = False
    use_overlap: bool = False
    cloze: ClozeQuestions | None = None

    def __call__(self, corpus: Corpus, micro_batch: MicroBatch, min_width: int = 0) -> Batch:
        """Return the batch, padded to the longest row of its global batch or to `min_width`."""
        width = int(corpus.lengths[micro_batch.global_rows].max())
        if self.cloze:
            width, min_width = self.cloze.width(width), min_width and self.cloze.width(min_width)
        noise = row_noise(micro_batch, width, min_width)
        rows = corpus.rows(micro_batch.rows, noise.shape[-1])
        if self.cloze:
            seeds = np.random.SeedSequence([*micro_batch.seed, CLOZE_STREAM]).generate_state(
                len(micro_batch.global_rows)
            )
            rows, answers = self.cloze(rows, seeds[micro_batch.part].tolist())
        self.collator.step = micro_batch.step  # a loader's worker has its own copy, which nothing else could reach
        batch = self.collator(as_two_segments(rows) if self.use_overlap else rows, noise)
        if self.cloze:
            batch["answers"] = torch.from_numpy(answers)
        if self.sampler:
            uniform = np.random.default_rng([*micro_batch.seed, NEGATIVES_STREAM]).random()
            batch["negatives"] = self.sampler.draw(batch["labels"].numpy(), uniform)
        if self.use_overlap:
            ids = batch["input_ids"].numpy()
            batch |= overlap_targets(ids, batch["token_type_ids"].numpy(), self.is_ordinary[ids], noise[:, 3])
        if self.use_gist:
            # The gist loss compares each row with the masked words of every row in the global batch.
            global_batch = batch
            if len(micro_batch.rows) < len(micro_batch.global_rows):
                only_masking = MaskedBatchBuilder(self.collator, self.is_ordinary, cloze=self.cloze)
                global_batch = only_masking(corpus, replace(micro_batch, part=slice(0, None)), min_width)
            places = torch.arange(len(micro_batch.global_rows))[micro_batch.part]
            batch |= {"batch_labels": global_batch["labels"], "places": places}
        return batch


def row_noise(micro_batch: MicroBatch, width: int, min_width: int) -> np.ndarray:
    """Return [rows, NOISE_PLANES, width] numbers in [0, 1). A row gets the same ones however its batch is divided."""
    numbers_before = micro_batch.part.start * NOISE_PLANES * width
    bits = np.random.PCG64([*micro_batch.seed, MASK_STREAM]).advance(numbers_before)
    noise = np.random.Generator(bits).random((len(micro_batch.rows), NOISE_PLANES, width)).astype(np.float32)
    if min_width > width:
        noise = np.pad(noise, [(0, 0), (0, 0), (0, min_width - width)], "edge")
    return np.minimum(noise, np.float32(1 - 2**-24))  # rounding to float32 can give 1
