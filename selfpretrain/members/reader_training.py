"""Train a reader for as many steps as its time allows."""

import dataclasses
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from selfpretrain.kinds.encoding import IGNORE
from selfpretrain.kinds.labels import Example
from selfpretrain.members.matching import LIKELY_SENTENCE, passage_of
from selfpretrain.members.reader import Reader
from selfpretrain.members.reader_network import Network, Row, padded
from selfpretrain.modeling.tag_loss import ValidTagLoss

BATCH, BATCHES_SORTED = 32, 20
TAGGING_EPOCHS, ANSWERING_EPOCHS, FEWEST_STEPS, MOST_STEPS = 15, 4, 300, 50_000
RATE, WEIGHT_DECAY = 1e-2, 0.05
WARMUP_STEPS = 30  # they also show the machine's speed
OVERTIME = 1.3  # of its seconds, after which a run ends whatever steps are left
HIDDEN_FEATURES = 0.25  # the share of a word's features that a tagger is not shown, so that it leans on none
UNLIKELY_SHOWN = 0.25  # the share of the sentences that match the question poorly


@dataclass
class Lesson:
    row: Row
    wanted: np.ndarray  # each word's tag, or the places of the answer's first and last words
    boost: np.ndarray | None = None  # added to each word's logits


def shortened(lesson: Lesson, sentences: np.ndarray, random: np.random.Generator) -> Lesson:
    """Leave most unlikely sentences out, which halves the work. Those that stay are boosted to stand in for all."""
    is_sure = lesson.row.numbers[:, LIKELY_SENTENCE].any(1) | (sentences == 0)
    is_sure |= (sentences >= sentences[lesson.wanted[0]]) & (sentences <= sentences[lesson.wanted[1]])
    kept = np.flatnonzero(is_sure | (random.random(sentences[-1] + 1) < UNLIKELY_SHOWN)[sentences])
    boost = np.where(is_sure[kept], 0, -math.log(UNLIKELY_SHOWN))
    return Lesson(lesson.row.only(kept), np.searchsorted(kept, lesson.wanted), boost)


def with_features_hidden(lesson: Lesson, random: np.random.Generator) -> Lesson:
    ids = lesson.row.ids * (random.random(lesson.row.ids.shape, np.float32) > HIDDEN_FEATURES)
    return Lesson(dataclasses.replace(lesson.row, ids=ids), lesson.wanted)


class Course:
    """The labelled rows, prepared once, and their batches."""

    def __init__(self, reader: Reader, examples: list[Example], wanted: list[np.ndarray]) -> None:
        self.reader, self.sentences = reader, []
        self.lessons = list(map(Lesson, reader.rows(examples), wanted))
        self.tag_loss = ValidTagLoss(reader.network.sizes.tags)
        if reader.matcher:  # no answer is sentence 0
            self.sentences = [np.pad(1 + passage_of(own["context"]).sentences, (1, 0)) for own in examples]

    @property
    def steps_an_epoch(self) -> int:
        return math.ceil(len(self.lessons) / BATCH)

    @property
    def wanted_steps(self) -> int:
        epochs = ANSWERING_EPOCHS if self.reader.matcher else TAGGING_EPOCHS
        return max(FEWEST_STEPS, self.steps_an_epoch, min(MOST_STEPS, epochs * self.steps_an_epoch))

    def varied(self, place: int, random: np.random.Generator) -> Lesson:
        if self.sentences:
            return shortened(self.lessons[place], self.sentences[place], random)
        return with_features_hidden(self.lessons[place], random)

    def batches(self, random: np.random.Generator) -> Iterator[list[Lesson]]:
        """Without end. Rows of like length go together."""
        while True:
            order, size = random.permutation(len(self.lessons)), BATCH * BATCHES_SORTED
            for places in np.split(order, range(size, len(order), size)):
                lessons = sorted((self.varied(place, random) for place in places), key=lambda own: len(own.row))
                yield from (
                    lessons[start : start + BATCH] for start in random.permutation(range(0, len(lessons), BATCH))
                )

    def loss(self, batch: list[Lesson]) -> Tensor:
        logits = self.reader.network([lesson.row for lesson in batch])
        wanted = padded([lesson.wanted for lesson in batch], np.int64, IGNORE)
        if not self.sentences:
            return self.tag_loss(logits, wanted) / len(batch)
        boosts = padded([np.asarray(lesson.boost) for lesson in batch], np.float32, -np.inf)
        return F.cross_entropy(logits + boosts[..., None], wanted)

    def train(self, seed: int, seconds: float, steps: int | None = None) -> int:
        """From new weights, for `steps`, or else as many as are wanted and fit in `seconds`. Returns those taken."""
        torch.manual_seed(seed)
        network = self.reader.network = Network(self.reader.network.sizes)
        started, end = time.monotonic(), steps or self.wanted_steps
        optimizer = torch.optim.AdamW(network.parameters(), RATE, (0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True)
        for step, batch in enumerate(self.batches(np.random.default_rng(seed))):
            spent = time.monotonic() - started
            if step == WARMUP_STEPS and not steps:
                end = int(np.clip(seconds / spent * step, 2 * WARMUP_STEPS, end))
            if step >= end or (step > 2 * WARMUP_STEPS and spent > OVERTIME * seconds):
                break
            share = (step + 1) / WARMUP_STEPS if step < WARMUP_STEPS else (end - step) / (end - WARMUP_STEPS)
            optimizer.param_groups[0]["lr"] = RATE * share
            self.loss(batch).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
            optimizer.step()
            optimizer.zero_grad()
        return step
