"""The better arm goes on to learn from texts that the blend labels: unlabelled rows, or else variations of rows."""

import dataclasses
import itertools
import math
import shutil
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import regex
import torch
from scipy.special import softmax

from selfpretrain.data.soft_targets import write_soft_targets
from selfpretrain.data.task import Split
from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.job import Job
from selfpretrain.fitting.member import MemberType, Trained
from selfpretrain.fitting.table import Row
from selfpretrain.members import encoder, linear
from selfpretrain.modeling import devices
from selfpretrain.runs.worker import TimeLimit
from selfpretrain_runtime.members.linear import Linear
from selfpretrain_runtime.members.ngrams import WORD
from selfpretrain_runtime.system import blended, in_chunks

WORD_AND_SPACE = regex.compile(rf"(?:{WORD.pattern})\s*", regex.V1)
DROPPED_SHARE = 0.25  # of a variation's words
MOST_VARIATIONS, MOST_ROWS = 20, 1_000_000
TEACHING_NETWORKS = 2  # each takes as long as a third of the student's epoch
ROWS_A_PASS = 512
SHARPENING = 2  # in self-training, so that the student moves its borders away from the unlabelled rows
BATCH, PUBLISHED_BATCH, RATE_SHARE = 128, 32, 0.6  # the rate is a share of its arm's
# The blend's targets have had label smoothing and class weights already.
SETTINGS = {"num_train_epochs": 3, "max_steps": -1, "eval_strategy": "no", "save_strategy": "no"}
SETTINGS |= {"label_smoothing_factor": 0, "class_weights": None}
COST, START_SECONDS = 12, 10  # to label a text and learn it three times, against predicting it once
LEAST_PASSES = 8  # of predicting the labelled rows: with less time, it only repeats the finetuning
LABELLING_SHARE, PUBLISHED_LABELLING_SHARE = 0.35, 0.25  # of its time
LINEAR_STUDENT, LINEAR_STRENGTH = "tfidf-student", 0.2
MOST_LINEAR_ROWS, MOST_LINEAR_CELLS = 45_000, 1_800_000  # its time grows with rows × classes

Texts = list[str]  # of one row


def variation(row: Texts, other: Texts, random: np.random.Generator) -> Texts:
    """The row with some words left out, or its start with the end of another."""
    spliced, texts = random.random() < 0.5, []
    for text, theirs in zip(row, other, strict=True):
        words, ending = WORD_AND_SPACE.findall(f"{text} "), WORD_AND_SPACE.findall(theirs)
        if spliced and words and ending:
            words = words[: 1 + random.integers(len(words))] + ending[random.integers(len(ending)) :]
        else:
            words = list(itertools.compress(words, random.random(len(words)) > DROPPED_SHARE))
        texts.append("".join(words).strip() or text)
    return texts


def unlabelled_splits(job: Job) -> list[Split]:
    """The rest of the pretraining text, where it has the task's number of texts a row."""
    rest = [
        split.where(~np.isin(split.rows, job.train.rows)) if split.stored is job.train.stored else split
        for split in job.task.corpus
    ]
    width = len(job.examples[0]["text"])
    return [split.subset(MOST_ROWS, 0) for split in rest if split and len(next(split.examples())["text"]) == width]


def is_self_training(job: Job) -> bool:
    return sum(map(len, unlabelled_splits(job))) >= len(job.train)


def most_rows(job: Job) -> int:
    real = len(job.train) + sum(map(len, unlabelled_splits(job)))
    return min(MOST_ROWS, real if is_self_training(job) else real * MOST_VARIATIONS)


def texts_to_learn(job: Job) -> Iterator[Texts]:
    """Without end, and always the same."""
    random = np.random.default_rng(job.plan.recipe.finetune.asked.seed)
    own = [example["text"] for example in job.examples]
    others = [example["text"] for split in unlabelled_splits(job) for example in split.examples()]
    for rows in (own, others):
        yield from (rows[place] for place in random.permutation(len(rows)))
    real = own + others
    while True:
        row, other = random.integers(len(real), size=2)
        yield variation(real[row], real[other], random)


def teachers(job: Job, row: Row) -> list[str]:
    """Our own student learns from our own members alone, so that it shows what the user's data can give."""
    best = job.best
    names = list(best.members) if row.outside else best.own_members
    networks = sorted((name for name in names if best.members[name].type == "network"), key=best.scores.__getitem__)
    ours = [name for name in networks if name in best.own_members]
    theirs = [name for name in networks if name not in ours]
    return [name for name in names if name not in ours[:-TEACHING_NETWORKS] + theirs[:-1]]


def labelled_by_blend(job: Job, names: list[str], most: int, deadline: Deadline) -> tuple[list[Texts], np.ndarray]:
    """As many rows as the blend of those members can label in time, and its logits for them."""
    best, weightings = job.best, job.best.blend_of(names)
    models = {own.name: best.load(best.members[own.name].folder) for own in weightings}
    rows, parts = [], []
    for chunk in in_chunks(itertools.islice(texts_to_learn(job), most), ROWS_A_PASS):
        examples = [{"text": row} for row in chunk]
        with torch.autocast(
            "cpu", torch.bfloat16, devices.defaults_of("cpu").bf16 and job.scorer.decoder.names_classes
        ):
            parts.append(blended(weightings, {name: model.logits(examples) for name, model in models.items()}))
        rows += chunk
        if deadline.left < 0:
            break
    return rows, np.concatenate(parts)


def ends_key(row: Row) -> str:
    return str(row.key).replace("_rows", "_ends")


def settings_for(job: Job, row: Row, arm: Trained) -> dict[str, Any]:
    """On new text, noise lets a student pass its teacher. On variations it should copy it, with every layer."""
    settings = job.plan.recipe.finetune
    is_laid_out = settings.asked.gradient_accumulation_steps or settings.asked.per_device_train_batch_size
    own = {
        "model_name_or_path": arm.folder,
        "batch_size": max(settings.batch_size, 0 if is_laid_out else BATCH),
        "learning_rate": f"{RATE_SHARE * arm.facts['learning_rate']:.2g}",
        "revised_ends": getattr(job.plan.recipe.fit, ends_key(row)),
    }
    if row.outside:
        return SETTINGS | own | {"batch_size": PUBLISHED_BATCH}
    if is_self_training(job):
        return SETTINGS | own | {"embedding_noise": 2 * (settings.embedding_noise or 0)}
    return SETTINGS | own | {"embedding_noise": 0, "layer_decay": 1}


def linear_student(job: Job, rows: list[Texts], logits: np.ndarray, folder: Path) -> Trained:
    """On the rows of which the blend is surest. It errs unlike the networks, and is far ahead of its TF-IDF teacher."""
    width = logits.shape[1]
    surest = np.argsort(-softmax(logits, 1).max(1), kind="stable")[: min(MOST_LINEAR_ROWS, MOST_LINEAR_CELLS // width)]
    texts, labels = [rows[at] for at in surest], logits[surest].argmax(1)
    train = linear.Labelled("classification", texts, labels, width, balanced=False, cased=job.keeps_case)
    vocabularies, matrix = linear.learn_features(linear.TFIDF, train)
    Linear(vocabularies, train.paired, *linear.fit_weights(linear.TFIDF, matrix, train, LINEAR_STRENGTH)).save(folder)
    return Trained(folder, "linear")


def write_targets(job: Job, row: Row, file: Path, deadline: Deadline) -> None:
    job.plan.announce("Labelling texts with the blend")
    share = PUBLISHED_LABELLING_SHARE if row.outside else LABELLING_SHARE
    labelling = Deadline() if job.asked(row) else Deadline(share * deadline.left)
    rows, logits = labelled_by_blend(job, teachers(job, row), job.asked(row) or most_rows(job), labelling)
    job.settle(row, len(rows))
    sharpens = is_self_training(job) and job.scorer.kind.has_one_class
    chances = job.scorer.decoder.chances(logits * (SHARPENING if sharpens else 1), [])
    write_soft_targets(file, rows, logits if chances is None else chances)
    if sharpens and not row.outside:
        job.kept(LINEAR_STUDENT, partial(linear_student, job, rows, logits))


def train(job: Job, row: Row, deadline: Deadline) -> Iterator[Trained]:
    arm = job.better_of(row.needs)
    deadline.seconds -= job.seconds_to_join(arm)
    with tempfile.TemporaryDirectory() as scratch:  # the targets hold the user's text, so they are not kept
        file = Path(scratch, "targets.parquet")
        if not job.scripts.result(row.name):
            # Another machine would round the targets differently, and its checkpoint would then be refused.
            shutil.rmtree(job.plan.folder / row.name, ignore_errors=True)
            write_targets(job, row, file, deadline)
        if job.has_stored(LINEAR_STUDENT) and not row.outside:
            yield (first := job.stored(LINEAR_STUDENT))
            deadline.seconds -= job.seconds_to_join(first)
        limit = TimeLimit(time.time() + deadline.left) if deadline.is_set else None
        scripts = dataclasses.replace(job.scripts, recipe_file=arm.recipe_file)
        student = scripts.finetune(row.name, settings_for(job, row, arm) | {"soft_targets": file}, limit)
    if student:
        setattr(job.plan.recipe.fit, ends_key(row), job.scripts.result(row.name).get("revised_ends"))
        taught = (job.best.members[name].outside_weights for name in teachers(job, row))
        student.outside_weights = sorted(set(student.outside_weights).union(*taught))
        yield student


def pace(job: Job, row: Row) -> float:
    """Seconds a row. A network that cannot join the blend has none."""
    if row.outside:
        return encoder.pace_of(job).to_apply(1)
    return job.pacemaker.seconds_a_row if job.pacemaker and job.pacemaker.seconds_a_row else math.inf


def least_seconds(job: Job, row: Row) -> float:
    scoring = encoder.seconds_to_score(job) if row.outside else 0
    return max(LEAST_PASSES * len(job.train) * pace(job, row), START_SECONDS / 2) + scoring


def most_seconds(job: Job, row: Row) -> float:
    """A published encoder gains little from variations, so without unlabelled rows it gets only what is left over."""
    if row.outside and not is_self_training(job):
        return 0
    return START_SECONDS + COST * most_rows(job) * pace(job, row)


TYPE = MemberType(
    learns=lambda kind: "soft_targets" in kind.keys, train=train, least_seconds=least_seconds, most_seconds=most_seconds
)
