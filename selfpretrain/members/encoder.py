"""The encoder of `--published`, timed on the user's rows. It predicts nothing itself, and later rows build on it."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import regex
import transformers
from safetensors.torch import save_model

from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.encoders import SHORT_SECONDS, licence_of, speed_for
from selfpretrain.fitting.job import SHARE_ALONE, USUAL_OUTSIDE_SHARE, Job
from selfpretrain.fitting.member import MemberType, Trained
from selfpretrain.fitting.table import Row
from selfpretrain.modeling.applying import TorchRun
from selfpretrain.modeling.loading import load_config, load_tokenizer, load_weights, longest_input
from selfpretrain.modeling.sentence_encoders import for_unspaced_words
from selfpretrain.runs.starts import outside_weights
from selfpretrain_runtime.encoding import Example, Limits, Rows, Tokenizer
from selfpretrain_runtime.members.network import Run, count_cut, run_on
from selfpretrain_runtime.words import UNSPACED

log = logging.getLogger(__name__)

LENGTHS = (512, 256, 128)  # the first with which the epochs and the scoring fit in these shares of the budget:
EPOCHS, TRAINING_SHARE, EASY_SCORING_SHARE = 3, 0.4, 0.1
# Of the budget. With more to score, no time would be left to learn. A linear model of whole texts needs less.
MOST_SCORING_SHARE, MOST_FOR_WHOLE_TEXTS = 0.25, 0.35
FEWEST_ROWS = 2000  # to finetune on, each epoch's counted. With fewer, a linear model of its vectors is as good.
ROWS_A_CLASS = 120  # that a linear model of its vectors wants
LOADING_SECONDS = 12  # for a script to start, and to save its model
ROWS_FOR_CUT_SHARE = 1000
TIMED_ROWS, ROWS_A_LOOK, TIMED_SECONDS = 256, 16, 0.7
OPTIMIZER_COST = 0.75  # of a training step, beside its matrix products, against a forward pass


@dataclass
class Pace:
    seconds_a_token: float  # to apply it
    tokens_a_row: float
    training_cost: float  # against a forward pass

    def to_apply(self, rows: float) -> float:
        return rows * self.tokens_a_row * self.seconds_a_token

    def to_train(self, rows: float) -> float:
        return self.to_apply(rows) * self.training_cost


def open_encoder(
    name: str, device: str | None, unspaced: bool = False, **tokenizer_options: Any
) -> tuple[Tokenizer, TorchRun, Any]:
    """The run gives the last layer. Also returns the config."""
    config, tokenizer = load_config(name), load_tokenizer(name, **tokenizer_options)
    tokenizer = for_unspaced_words(tokenizer) if unspaced else tokenizer
    return tokenizer, TorchRun(load_weights(transformers.AutoModel, name, config), None, device), config


def save_encoder(tokenizer: Tokenizer, run: Run, folder: Path) -> None:
    encoder = cast(TorchRun, run).model  # its own `save_pretrained` would import DeepSpeed, for seconds
    encoder.config.save_pretrained(folder)
    save_model(encoder, str(folder / "model.safetensors"), {"format": "pt"})
    cast(Any, tokenizer).save_pretrained(folder)


def seconds_a_token(features: Rows, tokenizer: Tokenizer, run: Run) -> float:
    order = np.argsort(features["length"])
    looks = np.random.default_rng(0).permutation(range(0, len(order), ROWS_A_LOOK))
    paces: list[float] = []
    deadline = Deadline(TIMED_SECONDS)
    for start in looks:
        part = {name: [values[at] for at in order[start : start + ROWS_A_LOOK]] for name, values in features.items()}
        began = time.monotonic()
        run_on(part, tokenizer, run)
        paces.append((time.monotonic() - began) / sum(part["length"]))
        if deadline.left < 0 and len(paces) > 2:
            break
    return float(np.median(paces))


def pace_of(job: Job) -> Pace:
    return Pace(**job.published["pace"])


def seconds_to_score(job: Job) -> float:
    """For one member that holds the encoder, on the validation and test rows."""
    return pace_of(job).to_apply(sum(map(len, job.best.shown.values())))


def has_unspaced_words(sample: list[Example]) -> bool:
    """Whether most of the words to tag are single characters of a script without spaces."""
    words = [word for example in sample for word in example.get("tokens", [])]
    return 2 * sum(bool(regex.fullmatch(rf"[{UNSPACED}]\p{{M}}*", word)) for word in words) > len(words)


def encoded(job: Job, sample: list[Example], tokenizer: Tokenizer, length: int) -> Rows:
    windows = "finetune.windows" in job.plan.flags and job.plan.recipe.finetune.windows
    batch = {key: [example.get(key) for example in sample] for key in sample[0]}
    return job.scorer.decoder.encode(tokenizer, batch, Limits(length, length // 4, windows))


def paces_of(job: Job, sample: list[Example], tokenizer: Tokenizer, run: Run, longest: int) -> dict[int, Pace]:
    """For each length that it may read, the longest first."""
    asked = job.plan.flags.get("finetune.max_seq_length") or job.plan.recipe.fit.published_length
    lengths = [min(length, longest) for length in ([int(asked)] if asked else LENGTHS)]
    features = {length: encoded(job, sample, tokenizer, length) for length in lengths}
    speed = seconds_a_token(features[min(features)], tokenizer, run)
    device_speed = speed_for(job.plan.recipe)
    training_cost = 3 * device_speed.to_apply / device_speed.to_train + OPTIMIZER_COST
    return {length: Pace(speed, sum(own["length"]) / len(sample), training_cost) for length, own in features.items()}


def has_time_to_train(job: Job, pace: Pace) -> bool:
    return pace.to_train(EPOCHS * len(job.train)) <= job.plan.budget.share(TRAINING_SHARE)


def is_affordable(job: Job, pace: Pace) -> bool:
    scoring = pace.to_apply(sum(map(len, job.best.shown.values())))
    return has_time_to_train(job, pace) and scoring <= job.plan.budget.share(EASY_SCORING_SHARE)


def is_worth_finetuning(job: Job) -> bool:
    """Tags and answers need it. Whole texts need time for `frozen` as well, which does better with many classes."""
    if not job.scorer.kind.whole_texts:
        return True
    pace, budget = pace_of(job), job.plan.budget
    least = pace.to_train(min(FEWEST_ROWS, EPOCHS * len(job.train))) + seconds_to_score(job)
    if job.has_own_networks:
        return least <= budget.share(USUAL_OUTSIDE_SHARE)
    frozen = pace.to_apply(min(len(job.train), ROWS_A_CLASS * job.scorer.width)) + seconds_to_score(job)
    return LOADING_SECONDS + frozen + least <= budget.left - job.closing_seconds()


def most_scoring_share(job: Job, beside_our_own: bool) -> float:
    if not job.scorer.kind.whole_texts:
        return MOST_SCORING_SHARE
    return MOST_FOR_WHOLE_TEXTS if beside_our_own else SHARE_ALONE


def minutes_needed(job: Job) -> int:
    """A larger budget may have more validation rows to score, and our own networks to train."""
    validation = len(job.validation if job.has_own_networks else job.task.splits["validation"])
    seconds = 1.1 * pace_of(job).to_apply(validation + len(job.best.shown["test"]))
    minutes = math.ceil(seconds / most_scoring_share(job, job.has_own_networks) / 60)
    return minutes if 60 * minutes < SHORT_SECONDS else math.ceil(seconds / most_scoring_share(job, True) / 60)


def cut_share(job: Job, tokenizer: Tokenizer, length: int, role: str) -> float:
    sample = list(job.task.finetuning_rows(role, job.plan.recipe).subset(ROWS_FOR_CUT_SHARE, 0).examples())
    return count_cut(encoded(job, sample, tokenizer, length)) / len(sample)


def train(job: Job, row: Row, deadline: Deadline) -> Iterator[Trained]:
    name, decided, budget = job.asked(row), job.plan.recipe.fit, job.plan.budget
    sample = list(job.train.subset(TIMED_ROWS, 0).examples())
    unspaced = has_unspaced_words(sample)
    tokenizer, run, config = open_encoder(name, job.device, unspaced, **job.scorer.kind.tokenizer_options)
    paces = paces_of(job, sample, tokenizer, run, longest_input(config))
    cheapest = min(paces, key=lambda length: paces[length].tokens_a_row)
    length = decided.published_length = next((own for own in paces if is_affordable(job, paces[own])), cheapest)
    if decided.published_hurry is None:
        decided.published_hurry = not has_time_to_train(job, paces[length])

    weights = sum(weight.numel() for weight in run.model.parameters())
    [origin, *_] = origins = outside_weights(name) or [Path(name).name]
    job.published = {"name": origin, "licence": licence_of(name), "weights": weights, "length": length}
    job.published |= {"pace": vars(paces[length]), "unspaced": unspaced}
    if not job.has_own_networks:  # or their runs count the texts that they cut
        job.published["cut_share"] = {role: cut_share(job, tokenizer, length, role) for role in ("train", "test")}
    log.info(
        "Published encoder: %s, %.0f million weights, licence %s.", origin, weights / 1e6, job.published["licence"]
    )
    has_begun = decided.published_ends or any(job.plan.folder.glob("offshelf-*"))
    most_share = most_scoring_share(job, job.has_own_networks)
    if seconds_to_score(job) > budget.share(most_share) and not has_begun:
        job.published["minutes_needed"] = minutes_needed(job)
        log.warning("warning: it is too slow for this budget, which now goes to the other members.")
        return
    if decided.published_finetunes is None:
        decided.published_finetunes = bool(has_begun) or is_worth_finetuning(job)
    if decided.published_finetunes:
        job.scripts.worker.load(job.scripts.finetuning)
    else:
        job.published["only_frozen"] = True
    yield Trained(Path(name), None, outside_weights=origins)


TYPE = MemberType(train=train, least_seconds=lambda job, row: math.inf)  # it runs only if its key names a model
