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

BATCH, BATCHES_SORTED = 32, 20
TAGGING_EPOCHS, ANSWERING_EPOCHS, FEWEST_TAGGING_STEPS, MOST_STEPS = 15, 4, 300, 50_000
RATE, WEIGHT_DECAY = 1e-2, 0.05
WARMUP_STEPS = 30  # they also show the machine's speed
ROWS_A_LOOK = 256  # at the clock, while they are prepared
HIDDEN_FEATURES = 0.25  # the share of a word's features that a tagger is not shown, so that it leans on none
UNLIKELY_SHOWN = 0.25  # the share of the sentences that match the question poorly


@dataclass
class Sample:
    row: Row
    wanted: np.ndarray  # each word's tag, or the places of the answer's first and last words
    boost: np.ndarray | None = None  # added to each word's logits


def shortened(sample: Sample, sentences: np.ndarray, random: np.random.Generator) -> Sample:
    """Leave most unlikely sentences out, which halves the work. Those that stay are boosted to stand in for all."""
    is_sure = sample.row.numbers[:, LIKELY_SENTENCE].any(1) | (sentences == 0)
    is_sure |= (sentences >= sentences[sample.wanted[0]]) & (sentences <= sentences[sample.wanted[1]])
    kept = np.flatnonzero(is_sure | (random.random(sentences[-1] + 1) < UNLIKELY_SHOWN)[sentences])
    boost = np.where(is_sure[kept], 0, -math.log(UNLIKELY_SHOWN))
    return Sample(sample.row.only(kept), np.searchsorted(kept, sample.wanted), boost)


def with_features_hidden(sample: Sample, random: np.random.Generator) -> Sample:
    ids = sample.row.ids * (random.random(sample.row.ids.shape, np.float32) > HIDDEN_FEATURES)
    return Sample(dataclasses.replace(sample.row, ids=ids), sample.wanted)


class ReaderDataset:
    """As many labelled rows as can be prepared by the deadline, and their batches."""

    def __init__(
        self, reader: Reader, sizes: Sizes, examples: list[Example], wanted: list[np.ndarray], deadline: Deadline
    ) -> None:
        self.reader, self.sizes, self.sentences = reader, sizes, []
        rows, timer = list[Row](), Deadline()
        for chunk in in_chunks(examples, ROWS_A_LOOK):
            rows += reader.rows(chunk)
            if deadline.left < 0:
                break
        self.samples, self.seconds_a_row = list(map(Sample, rows, wanted)), timer.spent / len(rows)
        self.tag_loss = ValidTagLoss(reader.tags)
        if reader.matcher:  # no answer is sentence 0
            self.sentences = [np.pad(1 + passage_of(own["context"]).sentences, (1, 0)) for own in examples[: len(rows)]]

    @property
    def steps_an_epoch(self) -> int:
        return math.ceil(len(self.samples) / BATCH)

    @property
    def wanted_steps(self) -> int:
        epochs, fewest = TAGGING_EPOCHS, FEWEST_TAGGING_STEPS
        if self.reader.matcher:  # it soon learns a few answers by heart
            epochs, fewest = ANSWERING_EPOCHS, 2 * WARMUP_STEPS
        return max(fewest, self.steps_an_epoch, min(MOST_STEPS, epochs * self.steps_an_epoch))

    def varied(self, place: int, random: np.random.Generator) -> Sample:
        if self.sentences:
            return shortened(self.samples[place], self.sentences[place], random)
        return with_features_hidden(self.samples[place], random)

    def batches(self, random: np.random.Generator) -> Iterator[list[Sample]]:
        """Without end. Rows of like length go together."""
        while True:
            order, size = random.permutation(len(self.samples)), BATCH * BATCHES_SORTED
            for places in np.split(order, range(size, len(order), size)):
                samples = sorted((self.varied(place, random) for place in places), key=lambda own: len(own.row))
                yield from (
                    samples[start : start + BATCH] for start in random.permutation(range(0, len(samples), BATCH))
                )

    def loss(self, network: Network, batch: list[Sample]) -> Tensor:
        logits = network(batch_of([sample.row for sample in batch]))
        wanted = torch.from_numpy(padded([sample.wanted for sample in batch], np.int64, IGNORE))
        if not self.sentences:
            return self.tag_loss(logits, wanted) / len(batch)
        boosts = padded([np.asarray(sample.boost) for sample in batch], np.float32, -np.inf)
        return F.cross_entropy(logits + torch.from_numpy(boosts)[..., None], wanted)

    def train(self, seed: int, deadline: Deadline, steps: int | None = None) -> tuple[Network, int]:
        """From new weights, for `steps`, or else as many as are wanted and fit in the time. Also returns how many."""
        torch.manual_seed(seed)
        network = Network(self.sizes)
        timer, end = Deadline(), steps or self.wanted_steps
        optimizer = torch.optim.AdamW(network.parameters(), RATE, (0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True)
        for step, batch in enumerate(self.batches(np.random.default_rng(seed))):
            if step == WARMUP_STEPS and not steps:
                end = int(np.clip(step + deadline.left / max(timer.spent, 1e-6) * step, 2 * WARMUP_STEPS, end))
            if step >= end or (step > WARMUP_STEPS and deadline.left < 0):
                break
            share = (step + 1) / WARMUP_STEPS if step < WARMUP_STEPS else (end - step) / (end - WARMUP_STEPS)
            optimizer.param_groups[0]["lr"] = RATE * share
            self.loss(network, batch).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
            optimizer.step()
            optimizer.zero_grad()
        return network, step
