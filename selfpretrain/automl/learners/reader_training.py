"""Train a reader for as many steps as its time allows."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from selfpretrain.automl.deadline import Deadline
from selfpretrain.models.reader_network import Network, Sizes
from selfpretrain.models.tag_loss import ValidTagLoss
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.encoding import IGNORE
from selfpretrain_runtime.members.matching import LIKELY_SENTENCE, passage_of
from selfpretrain_runtime.members.network import padded
from selfpretrain_runtime.members.reader import Reader, Row, batch_of
from selfpretrain_runtime.system import in_chunks

BATCH = 32
BATCHES_SORTED = 20  # so many batches' rows are sorted by length together, to save padding
TAGGING_EPOCHS, ANSWERING_EPOCHS = 15, 4
FEWEST_TAGGING_STEPS, MOST_STEPS = 300, 50_000
LEARNING_RATE, WEIGHT_DECAY = 1e-2, 0.05
WARMUP_STEPS = 30  # they also show the machine's speed
ROWS_A_CHUNK = 256  # prepared between two looks at the clock
FEATURE_DROPOUT = 0.25  # the share of a word's features that a tagger is not shown, so that it leans on none
UNLIKELY_SHOWN = 0.25  # the share that is kept of the sentences that match the question poorly


@dataclass
class Sample:
    """One training row with its targets."""

    row: Row
    targets: np.ndarray  # each word's tag, or the places of the answer's first and last words
    boost: np.ndarray | None = None  # added to each word's logits


def shortened(sample: Sample, sentences: np.ndarray, rng: np.random.Generator) -> Sample:
    """Leave out most sentences that match the question poorly, which halves the work.

    The logits of those that stay are boosted, so that they stand in for all. `sentences` has the number of each word's
    sentence, and 0 for the place that stands for no answer.
    """
    is_always_kept = sample.row.numbers[:, LIKELY_SENTENCE].any(1) | (sentences == 0)
    is_always_kept |= (sentences >= sentences[sample.targets[0]]) & (sentences <= sentences[sample.targets[1]])
    kept = np.flatnonzero(is_always_kept | (rng.random(sentences[-1] + 1) < UNLIKELY_SHOWN)[sentences])
    boost = np.where(is_always_kept[kept], 0, -math.log(UNLIKELY_SHOWN))
    return Sample(sample.row.only(kept), np.searchsorted(kept, sample.targets), boost)


def with_feature_dropout(sample: Sample, rng: np.random.Generator) -> Sample:
    ids = sample.row.ids * (rng.random(sample.row.ids.shape, np.float32) > FEATURE_DROPOUT)
    return Sample(dataclasses.replace(sample.row, ids=ids), sample.targets)


class ReaderDataset:
    """As many labelled rows as can be prepared by the deadline, with their batches and their training loop."""

    def __init__(
        self, reader: Reader, sizes: Sizes, examples: list[Example], targets: list[np.ndarray], deadline: Deadline
    ) -> None:
        self.reader, self.sizes, self.sentences = reader, sizes, []
        rows, timer = list[Row](), Deadline()
        for chunk in in_chunks(examples, ROWS_A_CHUNK):
            rows += reader.rows(chunk)
            if deadline.left < 0:
                break
        self.samples, self.seconds_a_row = list(map(Sample, rows, targets)), timer.spent / len(rows)
        self.tag_loss = ValidTagLoss(reader.tags)
        if reader.matcher:  # it answers questions. The place for no answer comes first, as sentence 0.
            self.sentences = [
                np.pad(1 + passage_of(example["context"]).sentences, (1, 0)) for example in examples[: len(rows)]
            ]

    @property
    def steps_an_epoch(self) -> int:
        return math.ceil(len(self.samples) / BATCH)

    @property
    def wanted_steps(self) -> int:
        """The steps to train for, if time allows."""
        epochs, fewest = TAGGING_EPOCHS, FEWEST_TAGGING_STEPS
        if self.reader.matcher:  # it soon learns a few answers by heart
            epochs, fewest = ANSWERING_EPOCHS, 2 * WARMUP_STEPS
        return max(fewest, self.steps_an_epoch, min(MOST_STEPS, epochs * self.steps_an_epoch))

    def augmented(self, place: int, rng: np.random.Generator) -> Sample:
        """Return one sample with fresh noise."""
        if self.sentences:
            return shortened(self.samples[place], self.sentences[place], rng)
        return with_feature_dropout(self.samples[place], rng)

    def batches(self, rng: np.random.Generator) -> Iterator[list[Sample]]:
        """Yield shuffled batches without end. Rows of similar length go together."""
        while True:
            order, size = rng.permutation(len(self.samples)), BATCH * BATCHES_SORTED
            for places in np.split(order, range(size, len(order), size)):
                samples = sorted((self.augmented(place, rng) for place in places), key=lambda sample: len(sample.row))
                yield from (samples[start : start + BATCH] for start in rng.permutation(range(0, len(samples), BATCH)))

    def loss(self, network: Network, batch: list[Sample]) -> Tensor:
        """Return the loss of a batch: over valid tag sequences, or over the answer's start and end."""
        logits = network(batch_of([sample.row for sample in batch]))
        targets = torch.from_numpy(padded([sample.targets for sample in batch], np.int64, IGNORE))
        if not self.sentences:
            return self.tag_loss(logits, targets) / len(batch)
        boosts = padded([np.asarray(sample.boost) for sample in batch], np.float32, -np.inf)
        return F.cross_entropy(logits + torch.from_numpy(boosts)[..., None], targets)

    def train(self, seed: int, deadline: Deadline, steps: int | None = None) -> tuple[Network, int]:
        """Train a new network, and return it with the number of steps that it took.

        It takes `steps`, or else as many of `wanted_steps` as fit in the time. The learning rate warms up, then falls
        linearly.
        """
        torch.manual_seed(seed)
        network = Network(self.sizes)
        timer, end = Deadline(), steps or self.wanted_steps
        optimizer = torch.optim.AdamW(
            network.parameters(), LEARNING_RATE, (0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True
        )
        for step, batch in enumerate(self.batches(np.random.default_rng(seed))):
            if step == WARMUP_STEPS and not steps:
                end = int(np.clip(step + deadline.left / max(timer.spent, 1e-6) * step, 2 * WARMUP_STEPS, end))
            if step >= end or (step > WARMUP_STEPS and deadline.left < 0):
                break
            schedule = (step + 1) / WARMUP_STEPS if step < WARMUP_STEPS else (end - step) / (end - WARMUP_STEPS)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * schedule
            self.loss(network, batch).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
            optimizer.step()
            optimizer.zero_grad()
        return network, step
