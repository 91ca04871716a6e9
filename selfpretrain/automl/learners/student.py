"""Distillation: the better network trains on, from texts that the ensemble labels.

Those are the unlabelled rows if there are enough, which is self-training, and otherwise variations of the rows.
"""

import dataclasses
import itertools
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import regex
import torch
from scipy.special import softmax

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.learners import linear
from selfpretrain.automl.planning.planner import Step
from selfpretrain.data.soft_targets import write_soft_targets
from selfpretrain.data.splits import Split
from selfpretrain.inference.fits.loading import load_member
from selfpretrain.inference.fits.member import Member
from selfpretrain.inference.fits.migration import read_member
from selfpretrain.models import devices
from selfpretrain_runtime.members.linear import Linear
from selfpretrain_runtime.members.ngrams import WORD
from selfpretrain_runtime.system import ensemble_logits, in_chunks

WORD_AND_SPACE = regex.compile(rf"(?:{WORD.pattern})\s*", regex.V1)
DROPPED_SHARE = 0.25  # of a variation's words
MOST_VARIATIONS, MOST_ROWS = 20, 1_000_000  # texts to learn: for each real row, and in all
ROWS_A_CHUNK = 512  # labelled between two looks at the clock
SHARPENING = 2  # multiplies the logits in self-training, which moves decision boundaries away from the unlabelled rows
BATCH, PUBLISHED_BATCH = 128, 32
RATE_SHARE = 0.6  # of the learning rate of the network that it starts from
# The ensemble's targets have had label smoothing and class weights already.
SETTINGS = {"num_train_epochs": 3, "max_steps": -1, "eval_strategy": "no", "save_strategy": "no"}
SETTINGS |= {"label_smoothing_factor": 0, "class_weights": None}
LABELLING_SHARE, PUBLISHED_LABELLING_SHARE = 0.35, 0.25  # of its time
LINEAR_STUDENT, LINEAR_STRENGTH = "tfidf-student", 0.2
MOST_LINEAR_ROWS, MOST_LINEAR_CELLS = 45_000, 1_800_000  # its time grows with rows × classes

Texts = list[str]  # of one row


def variation(row: Texts, other: Texts, rng: np.random.Generator) -> Texts:
    """Return the row with some words left out, or its start spliced to the end of another row."""
    spliced, texts = rng.random() < 0.5, []
    for text, other_text in zip(row, other, strict=True):
        words, ending = WORD_AND_SPACE.findall(f"{text} "), WORD_AND_SPACE.findall(other_text)
        if spliced and words and ending:
            words = words[: 1 + rng.integers(len(words))] + ending[rng.integers(len(ending)) :]
        else:
            words = list(itertools.compress(words, rng.random(len(words)) > DROPPED_SHARE))
        texts.append("".join(words).strip() or text)
    return texts


def unlabelled_splits(inputs: Inputs) -> list[Split]:
    """Return the rest of the pretraining text, where its rows have as many texts as the task's."""
    rest = [
        split.where(~np.isin(split.rows, inputs.train.rows)) if split.stored is inputs.train.stored else split
        for split in inputs.task.corpus
    ]
    width = len(inputs.examples[0]["text"])
    return [split.subset(MOST_ROWS, seed=0) for split in rest if split and len(next(split.examples())["text"]) == width]


def is_self_training(inputs: Inputs) -> bool:
    """Return whether the unlabelled rows are at least as many as the labelled ones."""
    return sum(map(len, unlabelled_splits(inputs))) >= len(inputs.train)


def most_rows(inputs: Inputs) -> int:
    """Return how many texts are worth labelling."""
    real = len(inputs.train) + sum(map(len, unlabelled_splits(inputs)))
    return min(MOST_ROWS, real if is_self_training(inputs) else real * MOST_VARIATIONS)


def texts_to_learn(inputs: Inputs) -> Iterator[Texts]:
    """Yield the labelled rows, the unlabelled ones, and then variations without end, always in the same order."""
    rng = np.random.default_rng(inputs.recipe.finetune.trainer_settings.seed)
    labelled = [example["text"] for example in inputs.examples]
    unlabelled = [example["text"] for split in unlabelled_splits(inputs) for example in split.examples()]
    for rows in (labelled, unlabelled):
        yield from (rows[place] for place in rng.permutation(len(rows)))
    real = labelled + unlabelled
    while True:
        row, other = rng.integers(len(real), size=2)
        yield variation(real[row], real[other], rng)


def labelled_by(
    teachers: list[Member], inputs: Inputs, most: int, deadline: Deadline
) -> tuple[list[Texts], np.ndarray]:
    """Return as many rows as the teachers' ensemble can label in time, and its logits for them."""
    weightings = inputs.validation.weightings(teachers)
    models = {member.name: load_member(inputs.folder / member.name, inputs.placement) for member in weightings}
    rows, parts = [], []
    for chunk in in_chunks(itertools.islice(texts_to_learn(inputs), most), ROWS_A_CHUNK):
        examples = [{"text": row} for row in chunk]
        is_regression = not inputs.scorer.decoder.names_classes
        with torch.autocast("cpu", torch.bfloat16, enabled=devices.defaults_of("cpu").bf16 and not is_regression):
            parts.append(ensemble_logits(weightings, {name: model.logits(examples) for name, model in models.items()}))
        rows += chunk
        if deadline.left < 0:
            break
    return rows, np.concatenate(parts)


def settings_for(step: Step, inputs: Inputs) -> dict[str, Any]:
    """Return the student's changes to the finetuning recipe.

    On new text, noise lets a student pass its teacher. On variations it should copy the teacher, with every layer.
    """
    settings = inputs.recipe.finetune
    has_batch_layout = (  # the user has divided the batch into passes, so its size stays
        settings.trainer_settings.gradient_accumulation_steps or settings.trainer_settings.per_device_train_batch_size
    )
    changes = {
        "model_name_or_path": inputs.folder / str(step.start),
        "batch_size": max(settings.batch_size, 0 if has_batch_layout else BATCH),
        "learning_rate": f"{RATE_SHARE * step.settings['arm']['learning_rate']:.2g}",
        "revised_ends": step.settings.get("revised_ends"),
    }
    if step.encoder:
        return SETTINGS | changes | {"batch_size": PUBLISHED_BATCH}
    if is_self_training(inputs):
        return SETTINGS | changes | {"embedding_noise": 2 * (settings.embedding_noise or 0)}
    return SETTINGS | changes | {"embedding_noise": 0, "layer_decay": 1}


def linear_student(inputs: Inputs, rows: list[Texts], logits: np.ndarray, folder: Path) -> Member:
    """Train TF-IDF on the rows of which the ensemble is most confident.

    It errs unlike the networks, and is far ahead of the TF-IDF that had the labelled rows alone.
    """
    width = logits.shape[1]
    most_confident = np.argsort(-softmax(logits, 1).max(1), kind="stable")[
        : min(MOST_LINEAR_ROWS, MOST_LINEAR_CELLS // width)
    ]
    texts, labels = [rows[index] for index in most_confident], logits[most_confident].argmax(1)
    train = linear.Labelled("classification", texts, labels, width, balanced=False, cased=inputs.keeps_case)
    vocabularies, matrix = linear.learn_features(linear.TFIDF, train)
    Linear(vocabularies, train.paired, *linear.fit_weights(linear.TFIDF, matrix, train, LINEAR_STRENGTH)).save(folder)
    return Member(folder, "linear")


def write_targets(step: Step, inputs: Inputs, teachers: list[Member], file: Path, deadline: Deadline) -> int:
    """Write the texts to learn with the teachers' probabilities, and return their number."""
    labelling = Deadline((PUBLISHED_LABELLING_SHARE if step.encoder else LABELLING_SHARE) * deadline.left)
    most = step.settings.get("rows") or step.settings.get("asked") or most_rows(inputs)
    rows, logits = labelled_by(teachers, inputs, most, labelling)
    sharpens = is_self_training(inputs) and inputs.scorer.kind.has_one_class
    probabilities = inputs.scorer.decoder.probabilities(logits * (SHARPENING if sharpens else 1), examples=[])
    write_soft_targets(file, rows, logits if probabilities is None else probabilities)  # regression has none
    if sharpens and not step.encoder:
        inputs.load_or_train(LINEAR_STUDENT, partial(linear_student, inputs, rows, logits))
    return len(rows)


def train(step: Step, inputs: Inputs, deadline: Deadline) -> list[Member]:
    """Label texts with the teachers, and finetune the start network on those soft targets."""
    stored = (read_member(inputs.folder / name) for name in step.teachers)
    teachers = [member for member in stored if member and member.logits is not None]
    if step.start not in [member.name for member in teachers]:  # only an edited script can run its own class
        return []
    rows = step.settings.get("asked", 0)
    with tempfile.TemporaryDirectory() as scratch:  # the targets hold the user's text, so they are not kept
        file = Path(scratch, "targets.parquet")
        if not inputs.scripts.result(step.name):
            # Another machine would round the targets differently, and its checkpoint would then be refused.
            shutil.rmtree(inputs.folder / step.name, ignore_errors=True)
            rows = write_targets(step, inputs, teachers, file, deadline)
        recipe_file = inputs.folder / step.settings["arm"].get("recipe", inputs.scripts.recipe_file.name)
        scripts = dataclasses.replace(inputs.scripts, recipe_file=recipe_file)
        student = scripts.finetune(step.name, settings_for(step, inputs) | {"soft_targets": file}, deadline)
    if student:
        student.settings["rows"] = rows
        student.outside_weights = sorted(
            set(student.outside_weights).union(*(teacher.outside_weights for teacher in teachers))
        )
    linear_member = None if step.encoder else read_member(inputs.folder / LINEAR_STUDENT)
    return list(filter(None, (student, linear_member)))
