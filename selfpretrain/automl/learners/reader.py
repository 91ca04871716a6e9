"""A reader: a small BiLSTM for entities or questions. It may also be given the hidden states of an encoder."""

import dataclasses
import json
import logging
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.learners import encoder_files
from selfpretrain.automl.learners.reader_training import ReaderDataset
from selfpretrain.automl.planning.planner import Step
from selfpretrain.data.vocabulary import space_before_words
from selfpretrain.errors import InputError
from selfpretrain.inference.fits.loading import load_word_states
from selfpretrain.inference.fits.member import Member
from selfpretrain.models.checkpoint_origin import outside_weights
from selfpretrain.models.loading import load_tokenizer
from selfpretrain.models.reader_network import Network, Sizes
from selfpretrain.models.sentence_encoders import for_unspaced_words
from selfpretrain.tasks.kind import ANSWERS, TAGS
from selfpretrain.tasks.qa import answer_rows
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.members import matching
from selfpretrain_runtime.members.matching import Matcher, passage_of
from selfpretrain_runtime.members.reader import FILE, NO_ANSWER, Reader, States, outline
from selfpretrain_runtime.members.spelling import Known, character_pairs, spelling
from selfpretrain_runtime.normalization import normalized_example, normalized_words

log = logging.getLogger(__name__)

MOST_FEATURES = 60_000
# How often a feature must occur: in a sentence to tag, in a passage, or in a question. Rare words mislead an answer.
FEWEST_TO_TAG, FEWEST_TO_ANSWER, FEWEST_ASKED = 2, 30, 8
VALIDATING_COST = 2  # the time to predict a row, as a multiple of the time to prepare it
PREPARING_SHARE = 0.65  # of a reader's time, at most
TRAINING_SHARE = 0.95  # of what that and the validation rows leave


def tagging_dataset(
    scorer: Scorer, examples: list[Example], states: States | None, deadline: Deadline
) -> ReaderDataset:
    """Learn a tagger's feature table, and prepare its training rows."""
    sentences = [normalized_words(example["tokens"]) for example in examples]
    counts = Counter(name for words in sentences for word in words for name in spelling(word))
    counts.update(pair for words in sentences for pair in character_pairs(words) if pair)
    known, tags = Known.among(counts, FEWEST_TO_TAG, MOST_FEATURES), scorer.decoder.classes
    width = states.width if states else 0
    sizes = Sizes(len(known), numbers=0, states=width, embedding=96, hidden=96, layers=1, dropout=0.4, tags=tags)
    targets = scorer.decoder.split(scorer.truth(examples), examples)
    reader = Reader(known, tags, matcher=None, states=states, run=Network(sizes).run)
    return ReaderDataset(reader, sizes, examples, targets, deadline)


def answering_dataset(
    scorer: Scorer, examples: list[Example], states: States | None, deadline: Deadline
) -> ReaderDataset:
    """Learn the feature tables for questions, and prepare the training rows."""
    shown = list(map(normalized_example, examples))
    matcher, passages = Matcher.learn(shown), sorted({example["context"] for example in shown})
    words = Counter(word for text in passages for word in dict.fromkeys([NO_ANSWER, *passage_of(text).words]))
    counts = Counter(name for example in shown for name in matcher.question_features(example["question"]))
    # The questions' counts are scaled up, so that one threshold serves them and the passages.
    counts = Counter({name: count * FEWEST_TO_ANSWER // FEWEST_ASKED for name, count in counts.items()})
    for word, count in words.items():
        counts.update(dict.fromkeys(outline(word), count))
    known = Known.among(counts, min(FEWEST_TO_ANSWER, 2 + len(passages) // 20), MOST_FEATURES)
    width = states.width if states else 0
    sizes = Sizes(len(known), matching.WIDTH, width, embedding=32, hidden=64, layers=1, dropout=0.15, tags=[])
    reader = Reader(known, [], matcher, states, Network(sizes).run)
    return ReaderDataset(reader, sizes, examples, list(map(answer_rows, examples)), deadline)


DATASETS = {TAGS: tagging_dataset, ANSWERS: answering_dataset}


def save(reader: Reader, network: Network, encoder: str | None, folder: Path) -> None:
    """Save a reader's network, its feature tables, and any encoder."""
    arrays = {f"network.{name}": values.numpy() for name, values in network.state_dict().items()}
    save_file(arrays | reader.arrays(), folder / FILE, {"sizes": json.dumps(dataclasses.asdict(network.sizes))})
    if encoder and reader.states:
        encoder_files.save_encoder(encoder, reader.states.tokenizer, folder)


def encoder_of(step: Step, inputs: Inputs) -> str | None:
    """Return the name of the step's encoder: a published one, our own pretrained one, or none."""
    return str(inputs.folder / step.start) if step.start else step.encoder


def states_for(step: Step, inputs: Inputs) -> States | None:
    """Load the step's encoder, if it has one. Its tokenizer is changed here, and saved as it is changed."""
    if not (name := encoder_of(step, inputs)):
        return None
    tokenizer = load_tokenizer(name, add_prefix_space=True)
    if step.encoder and encoder_files.has_unspaced_words(inputs):
        tokenizer = for_unspaced_words(tokenizer)
    else:
        space_before_words(tokenizer)
    return load_word_states(name, tokenizer, inputs.placement)


def train_into(step: Step, inputs: Inputs, deadline: Deadline, folder: Path) -> Member:
    """Prepare as many rows as the time allows, train on them, and save the reader."""
    order = np.random.default_rng(0).permutation(len(inputs.examples))  # as the time may not reach for all of them
    examples, preparing = [inputs.examples[place] for place in order], Deadline(PREPARING_SHARE * deadline.left)
    prepare = DATASETS[inputs.scorer.kind.head]
    # With an encoder, only the clock limits the rows.
    rows = step.settings.get("rows") or (None if step.start or step.encoder else len(inputs.sample(step.rows)))
    dataset = prepare(inputs.scorer, examples[:rows], states_for(step, inputs), preparing)
    validating = VALIDATING_COST * dataset.seconds_a_row * len(inputs.validation.examples)
    seed = step.settings.get("seed", inputs.recipe.finetune.trainer_settings.seed)
    steps = step.settings.get("steps") or step.settings.get("asked")
    network, steps = dataset.train(seed, Deadline(TRAINING_SHARE * (deadline.left - validating)), steps)
    save(dataset.reader, network, encoder_of(step, inputs), folder)
    facts = {"steps": steps, "planned_steps": dataset.wanted_steps, "steps_an_epoch": dataset.steps_an_epoch}
    origins = (outside_weights(step.encoder) or [Path(step.encoder).name]) if step.encoder else []
    settings = {"steps": steps, "rows": len(dataset.samples)}
    return Member(folder, "reader", outside_weights=origins, facts=facts, settings=settings)


def train(step: Step, inputs: Inputs, deadline: Deadline) -> list[Member]:
    try:
        member = inputs.load_or_train(step.name, partial(train_into, step, inputs, deadline))
    except InputError as error:  # an edited script's own architecture
        log.warning("%s is left out. %s", step.name, error)
        return []
    member.family = step.name
    member.settings = member.settings or {"steps": member.facts.get("steps")}  # an older fit did not record them
    return [member]
