"""What the student learns from: texts that the blend labels. They are unlabelled rows, or else variations of rows."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import regex
from scipy.special import expit, softmax

from selfpretrain.data.soft_targets import write_soft_targets
from selfpretrain.data.task import Split, TaskData
from selfpretrain.fitting.best import Best
from selfpretrain.members.linear import Linear
from selfpretrain.members.linear_training import Labelled, fit_weights, learn_features
from selfpretrain.members.ngrams import WORD
from selfpretrain.prediction.blend import blended, class_logits
from selfpretrain.recipe.schema import Finetune
from selfpretrain.storage import publish

WORD_AND_SPACE = regex.compile(rf"(?:{WORD.pattern})\s*", regex.V1)
DROPPED_SHARE = 0.25  # of a variation's words
MOST_VARIATIONS, MOST_ROWS = 20, 1_000_000
TEACHING_NETWORKS = 2  # each takes as long as a third of the student's epoch
ROWS_A_PASS = 2048
SHARPENING = 2  # in self-training, so that the student moves its borders away from the unlabelled rows
BATCH, RATE_SHARE = 128, 0.6  # the rate is a share of its arm's
FLAGS = "--num_train_epochs 3 --max_steps -1 --eval_strategy no --save_strategy no".split()
FLAGS += "--label_smoothing_factor 0 --class_weights null".split()  # the blend's targets have had both
LINEAR_STUDENT, LINEAR_STRENGTH = "tfidf-student", 0.2
MOST_LINEAR_ROWS, MOST_LINEAR_CELLS = 45_000, 1_800_000  # its time grows with rows × classes

Row = list[str]


def variation(row: Row, other: Row, random: np.random.Generator) -> Row:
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


@dataclass
class Lesson:
    task: TaskData
    labelled: Split
    seed: int

    @cached_property
    def own_rows(self) -> list[Row]:
        return [example["text"] for example in self.labelled.examples()]

    @cached_property
    def other_rows(self) -> list[Row]:
        """The rest of the pretraining text, where it has the task's number of texts a row."""
        rows: list[Row] = []
        for split in self.task.corpus:
            unused = (
                np.setdiff1d(split.rows, self.labelled.rows) if split.stored is self.labelled.stored else split.rows
            )
            sample = Split(split.stored, unused).subset(MOST_ROWS, self.seed)
            rows += [row["text"] for row in sample.examples() if len(row["text"]) == len(self.own_rows[0])]
        return rows

    @property
    def is_self_training(self) -> bool:
        return len(self.other_rows) >= len(self.own_rows)

    @property
    def most_rows(self) -> int:
        real = len(self.own_rows) + len(self.other_rows)
        return min(MOST_ROWS, real if self.is_self_training else real * MOST_VARIATIONS)

    def rows(self) -> Iterator[Row]:
        """Without end, and always the same."""
        random, real = np.random.default_rng(self.seed), self.own_rows + self.other_rows
        for rows in (self.own_rows, self.other_rows):
            yield from (rows[place] for place in random.permutation(len(rows)))
        while True:
            row, other = random.integers(len(real), size=2)
            yield variation(real[row], real[other], random)

    def taught_by(self, best: Best, most: int, deadline: float) -> tuple[list[Row], np.ndarray]:
        """As many rows as the blend can label in time, and its logits for them."""
        import torch

        from selfpretrain.prediction.system import load_member
        from selfpretrain.runs.hardware import has_native_bf16

        networks = sorted((name for name, own in best.candidates.items() if own.is_network), key=best.rank)
        members = best.blend_of([name for name in best.candidates if name not in networks[TEACHING_NETWORKS:]])
        models = {member.name: load_member(best.candidates[member.name].folder) for member in members}
        source, rows, parts = itertools.islice(self.rows(), most), [], []
        while chunk := list(itertools.islice(source, ROWS_A_PASS)):
            examples = [{"text": row} for row in chunk]
            with torch.autocast("cpu", torch.bfloat16, has_native_bf16(True) and self.task.kind != "regression"):
                parts.append(blended(members, {name: own.class_logits(examples) for name, own in models.items()}))
            rows += chunk
            if time.monotonic() > deadline:
                break
        return rows, np.concatenate(parts)

    def write(self, file: Path, rows: list[Row], logits: np.ndarray) -> None:
        if self.task.kind == "classification":
            logits = softmax(logits * (SHARPENING if self.is_self_training else 1), 1)
        write_soft_targets(file, rows, expit(logits) if self.task.kind == "multilabel" else logits)

    def flags(self, settings: Finetune, arm_rate: float) -> list[object]:
        """On new text, noise lets a student pass its teacher. On variations it should copy it, with every layer."""
        is_laid_out = settings.asked.gradient_accumulation_steps or settings.asked.per_device_train_batch_size
        flags: list[object] = [*FLAGS, "--batch_size", max(settings.batch_size, 0 if is_laid_out else BATCH)]
        flags += ["--learning_rate", f"{RATE_SHARE * arm_rate:.2g}"]
        flags += ["--revised_ends", *settings.student_ends] if settings.student_ends else ["--revised_ends", "null"]
        if self.is_self_training:
            return [*flags, "--embedding_noise", 2 * (settings.embedding_noise or 0)]
        return [*flags, "--embedding_noise", 0, "--layer_decay", 1]


def train_linear_student(folder: Path, best: Best, rows: list[Row], logits: np.ndarray) -> None:
    """On the rows of which the blend is surest. It errs unlike the networks, and is far ahead of its TF-IDF teacher."""
    width = logits.shape[1]
    surest = np.argsort(-softmax(logits, 1).max(1), kind="stable")[: min(MOST_LINEAR_ROWS, MOST_LINEAR_CELLS // width)]
    train = Labelled("classification", [rows[place] for place in surest], logits[surest].argmax(1), width, False)
    vocabularies, matrix = learn_features("tfidf", train)
    model = Linear(vocabularies, train.paired, *fit_weights("tfidf", matrix, train, LINEAR_STRENGTH))
    (partial := folder.with_name(f".{folder.name}.partial")).mkdir(exist_ok=True)
    model.save(partial)
    for role, split in (("validation", best.validation), ("test", best.task.splits["test"])):
        np.save(partial / f"{role}_logits.npy", class_logits(model, split.examples(), ROWS_A_PASS))
    publish(partial, folder)
