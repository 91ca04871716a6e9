"""A linear model on the published encoder's vectors. It takes seconds, and shows early what that encoder knows."""

import dataclasses
import logging
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import normalizers

from selfpretrain.data.copies import wording_hash
from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.job import Job
from selfpretrain.fitting.member import MemberType, Trained
from selfpretrain.fitting.table import Row
from selfpretrain.kinds.labels import Example
from selfpretrain.members import encoder, linear
from selfpretrain.modeling.sentence_encoders import (
    Conventions,
    UnknownPooling,
    as_it_stands,
    declared_conventions,
    normalise_first,
    pooling_and_prompt,
    pooling_for,
)
from selfpretrain.runs.folder import NETWORK_FILES, check_whole
from selfpretrain_runtime.encoding import Limits
from selfpretrain_runtime.members.frozen import FILE, Frozen, Vectors, features
from selfpretrain_runtime.members.linear import text_rows
from selfpretrain_runtime.members.ngrams import sides
from selfpretrain_runtime.members.pooling import Pooling

log = logging.getLogger(__name__)

METHOD = linear.Method(lambda train: [], first_strength=1.0)
MOST_SCORING_SHARE = 0.12  # of the budget. Past it, a finetuned encoder makes better use of the time.
EMBEDDING_SHARE = 0.6  # of its own time
FEWEST_ROWS, USUAL_ROWS, MOST_ROWS = 400, 1000, 50_000
MOST_SHARE = 0.5  # of the time that is left, for the rows that many classes want
SHARE_IF_LAST = 0.85  # of what its scoring leaves, if nothing comes after it
TUNING_SECONDS = 1  # at least, as the vectors have cost far more
FEW_A_CLASS = 50  # labelled rows
NAME_WEIGHTS = (1, 4)  # as how many rows a class's name may count


def is_last(job: Job) -> bool:
    return bool(job.published.get("only_frozen")) and not job.has_own_networks


def spare_seconds(job: Job) -> float:
    return job.plan.budget.left - job.closing_seconds() - encoder.seconds_to_score(job)


def rows_to_learn(job: Job, deadline: Deadline) -> list[Example]:
    a_row = encoder.pace_of(job).to_apply(1)
    if is_last(job):
        affordable = SHARE_IF_LAST * spare_seconds(job) / a_row
    else:
        wanted = max(USUAL_ROWS, encoder.ROWS_A_CLASS * job.scorer.width)
        affordable = max(EMBEDDING_SHARE * deadline.left, min(wanted * a_row, MOST_SHARE * spare_seconds(job))) / a_row
    return list(job.train.subset(int(np.clip(affordable, FEWEST_ROWS, MOST_ROWS)), 0).examples())


def named_classes(job: Job, train: linear.Labelled) -> list[Example]:
    """With few labels, the name of a class is one more example of it. `card_arrival` reads as two words."""
    if train.paired or train.kind == "regression" or len(train.rows) > FEW_A_CLASS * train.width:
        return []
    names = {name: re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip() for name in job.scorer.decoder.classes}
    is_single = job.scorer.kind.has_one_class
    named = [{"text": [words], "label": name if is_single else [name]} for name, words in names.items() if words]
    # A held-out row may be no more than its class's name. It would then be scored on itself.
    held_out = {wording_hash(train.kind, row) for role in ("validation", "test") for row in job.best.shown[role]}
    return [row for row in named if wording_hash(train.kind, row) not in held_out]


def vectors_of(name: str, length: int, device: str | None) -> Vectors:
    """Make the vectors as a sentence encoder declares. Any other encoder gives the mean of its last layer."""
    tokenizer, run, config = encoder.open_encoder(name, device)
    kept = pooling_and_prompt(name, config)
    declared = declared_conventions(name) or Conventions(kept.get("pooling", "mean"), 0, prompt=kept.get("prompt", ""))
    try:
        pooling = pooling_for(name, declared)
    except UnknownPooling as error:
        log.info("%s The frozen member takes the mean of its last layer.", error)
        pooling = Pooling()
    if declared.lowercase:
        normalise_first(tokenizer, normalizers.Lowercase())
        tokenizer = as_it_stands(tokenizer)
    return Vectors(tokenizer, run, Limits(min(length, declared.length or length)), pooling, declared.prompt)


def fill(job: Job, source: Trained, deadline: Deadline, folder: Path) -> Trained:
    vectors = vectors_of(source.start, job.published["length"], job.device)
    train = linear.Labelled.of(job.scorer, rows_to_learn(job, deadline), job.best.balanced)

    def embedded(rows: list[list[str]]) -> np.ndarray:
        return vectors.of(sides(rows, train.paired))

    centre = (found := embedded(train.rows)).mean(0)
    matrix, timer = features(found, centre, train.paired), Deadline()
    held_out = features(embedded(text_rows(job.validation)), centre, train.paired)
    seconds_a_row = timer.spent / len(job.validation)
    weights, bias, tried = linear.climb(
        METHOD, matrix, held_out, train, job.score, Deadline(max(deadline.left, TUNING_SECONDS))
    )

    strength, names = float(max(tried, key=tried.__getitem__)), named_classes(job, train)
    for weight in NAME_WEIGHTS if names else ():
        named = np.vstack([matrix, *[features(embedded(text_rows(names)), centre, False)] * weight])
        truth = np.concatenate([train.truth, job.scorer.truth(names * weight)])
        theirs = linear.fit_weights(METHOD, named, dataclasses.replace(train, truth=truth), strength)
        score = job.score(held_out @ theirs[0] + theirs[1])
        if score > max(tried.values()):
            weights, bias = theirs
        tried[f"{strength:g} with class names x{weight}"] = score

    Frozen(vectors, train.paired, centre, weights, bias).save(folder)
    encoder.save_encoder(vectors.tokenizer, vectors.run, folder)
    trained = Trained(folder, "frozen", 0, seconds_a_row, source.outside_weights, tried)
    trained.logits = held_out @ weights + bias
    return trained


def train(job: Job, row: Row, deadline: Deadline) -> Iterator[Trained]:
    is_cheap = encoder.seconds_to_score(job) <= job.plan.budget.share(MOST_SCORING_SHARE)
    if is_cheap or job.published.get("only_frozen") or not job.has_own_networks or job.has_stored(row.name):
        yield job.kept(row.name, lambda folder: fill(job, job.done[row.needs[0]], deadline, folder))


def load(folder: Path, device: str | None) -> Frozen:
    check_whole(folder, [FILE, *NETWORK_FILES])
    tokenizer, run, _ = encoder.open_encoder(str(folder), device)
    return Frozen.load(folder, tokenizer, run)


TYPE = MemberType(learns=linear.TYPE.learns, train=train, load=load, holds_text=False)
