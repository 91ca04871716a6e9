"""A small BiLSTM for entities or questions. If its row needs a pretraining, it also gets that encoder's states."""

import dataclasses
import functools
import json
import logging
import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from safetensors.numpy import save_file

from selfpretrain.data.vocabulary import space_before_words
from selfpretrain.errors import InputError
from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.job import Job
from selfpretrain.fitting.member import MemberType, Trained
from selfpretrain.fitting.table import Row
from selfpretrain.kinds.kind import ANSWERS, TAGS
from selfpretrain.kinds.labels import Example
from selfpretrain.kinds.qa import answer_rows
from selfpretrain.kinds.scorer import Scorer
from selfpretrain.members import encoder
from selfpretrain.members.reader_training import Course
from selfpretrain.modeling.loading import longest_input
from selfpretrain.modeling.reader_network import Network, Sizes
from selfpretrain.runs.folder import NETWORK_FILES, check_whole
from selfpretrain_runtime.encoding import Limits
from selfpretrain_runtime.members import matching
from selfpretrain_runtime.members.matching import Matcher, passage_of
from selfpretrain_runtime.members.reader import FILE, NO_ANSWER, Reader, States, outline
from selfpretrain_runtime.members.spelling import Known, character_pairs, spelling
from selfpretrain_runtime.normalization import normalized_example, normalized_words

log = logging.getLogger(__name__)

WINDOW, OVERLAP = 128, 32  # tokens, in which the encoder reads
MOST_FEATURES = 60_000
FEWEST_TO_TAG, FEWEST_TO_ANSWER, FEWEST_ASKED = 2, 30, 8  # occurrences of a feature. Rare words only mislead an answer
TRAINING_SHARE = 0.85  # of a reader's time; the rest is for scoring it


def states_of(name: str, device: str | None, unspaced: bool = False) -> States:
    tokenizer, run, config = encoder.open_encoder(name, device, unspaced, add_prefix_space=True)
    return States(tokenizer, run, Limits(min(WINDOW, longest_input(config)), OVERLAP), config.hidden_size)


def tagging_course(scorer: Scorer, examples: list[Example], states: States | None) -> Course:
    sentences = [normalized_words(example["tokens"]) for example in examples]
    counts = Counter(name for words in sentences for word in words for name in spelling(word))
    counts.update(pair for words in sentences for pair in character_pairs(words) if pair)
    known, tags = Known.among(counts, FEWEST_TO_TAG, MOST_FEATURES), scorer.decoder.classes
    sizes = Sizes(len(known), 0, states.width if states else 0, 96, 96, 1, 0.4, tags)
    wanted = scorer.decoder.split(scorer.truth(examples), examples)
    return Course(Reader(known, tags, None, states, Network(sizes).run), sizes, examples, wanted)


def answering_course(scorer: Scorer, examples: list[Example], states: States | None) -> Course:
    shown = list(map(normalized_example, examples))
    matcher, passages = Matcher.learn(shown), sorted({example["context"] for example in shown})
    words = Counter(word for text in passages for word in dict.fromkeys([NO_ANSWER, *passage_of(text).words]))
    counts = Counter(name for example in shown for name in matcher.question_features(example["question"]))
    counts = Counter({name: count * FEWEST_TO_ANSWER // FEWEST_ASKED for name, count in counts.items()})
    for word, count in words.items():
        counts.update(dict.fromkeys(outline(word), count))
    known = Known.among(counts, min(FEWEST_TO_ANSWER, 2 + len(passages) // 20), MOST_FEATURES)
    sizes = Sizes(len(known), matching.WIDTH, states.width if states else 0, 32, 64, 1, 0.15, [])
    reader = Reader(known, [], matcher, states, Network(sizes).run)
    return Course(reader, sizes, examples, list(map(answer_rows, examples)))


COURSES = {TAGS: tagging_course, ANSWERS: answering_course}


def save(reader: Reader, network: Network, folder: Path) -> None:
    arrays = {f"network.{name}": values.numpy() for name, values in network.state_dict().items()}
    save_file(arrays | reader.arrays(), folder / FILE, {"sizes": json.dumps(dataclasses.asdict(network.sizes))})
    if states := reader.states:
        encoder.save_encoder(states.tokenizer, states.run, folder)


def load(folder: Path, device: str | None) -> Reader:
    def states() -> States:
        check_whole(folder, NETWORK_FILES)
        return states_of(str(folder), device)

    check_whole(folder, [FILE])
    return Reader.load(folder, states)


def train(job: Job, row: Row, deadline: Deadline) -> Iterator[Trained]:
    """The first reader's steps are given to every later one with the same key."""
    source = job.done[row.needs[0]] if row.needs else None

    @functools.cache
    def course() -> Course:
        unspaced = row.outside and job.published["unspaced"]
        states = states_of(source.start, job.device, unspaced) if source else None
        if states and not unspaced:  # not on loading, as a stored reader must go on seeing what it was trained on
            space_before_words(states.tokenizer)
        return COURSES[job.scorer.kind.head](job.scorer, job.examples, states)

    def fill(deadline: Deadline, seed: int, folder: Path) -> Trained:
        own, started = course(), deadline.spent
        seconds = math.inf if f"fit.{row.key}" in job.plan.flags else TRAINING_SHARE * deadline.left
        network, steps = own.train(seed, seconds, job.asked(row))
        job.settle(row, job.asked(row) or steps)
        save(own.reader, network, folder)
        facts = {"steps": steps, "planned_steps": own.wanted_steps, "steps_an_epoch": own.steps_an_epoch}
        outside = source.outside_weights if source else []
        return Trained(folder, "reader", deadline.spent - started, outside_weights=outside, facts=facts)

    def again(name: str, deadline: Deadline, seed: int) -> Trained:
        trained = job.kept(name, partial(fill, deadline, seed))
        trained.family, trained.again = row.name, again
        return trained

    try:
        yield again(row.name, deadline, job.plan.recipe.finetune.asked.seed)
    except InputError as error:  # an edited script's own architecture
        log.warning("There is no such reader. %s", error)


def least_seconds(job: Job, row: Row) -> float:
    """A published encoder's states take time, and the reader needs half as much again to learn from them."""
    if not row.outside:
        return 0
    return 1.5 * encoder.pace_of(job).to_apply(len(job.train)) + encoder.seconds_to_score(job) / 2


TYPE = MemberType(learns=lambda kind: kind.head in COURSES, train=train, least_seconds=least_seconds, load=load)
