"""One run of one stage: its settings, its data, the checkpoint that it starts from, and its folder."""

import logging
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from transformers.training_args import TrainingArguments

from selfpretrain.config.merge import Recipe
from selfpretrain.config.schema import Stage
from selfpretrain.config.scripts import stage_of
from selfpretrain.data.splits import Split
from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError
from selfpretrain.models.suited_settings import suit_finetuning, suit_pretraining
from selfpretrain.records import RESULT, WarningCode, read_stored
from selfpretrain.training.hub.repository import Uploads
from selfpretrain.training.runs.extension import settle_extension
from selfpretrain.training.runs.identity import EASED_DECAY, eased_decay_entry, identity_of, run_folder, with_commits
from selfpretrain.training.runs.objectives import check_objective
from selfpretrain.training.runs.script_data import load_data, settings_from_labels
from selfpretrain.training.runs.starting_point import pretraining_start, starting_point

log = logging.getLogger(__name__)

Action = Literal["train", "eval", "predict"]  # as in --do_train, --do_eval and --do_predict
SPLIT_FOR: dict[Action, str] = {"train": "train", "eval": "validation", "predict": "test"}


@dataclass
class Run:
    """What `open_run` gives a script."""

    script: str  # its name, such as `finetune` for run_finetune.py
    recipe: Recipe
    data: TaskData
    start: str | None  # the checkpoint that it starts from; None for random weights
    identity: dict[str, Any]  # all that decides its result. Two runs with the same identity are the same run.
    folder: Path
    extends: Path | None = None  # the finished pretraining that it is about to go on from
    code: str = ""  # the digest of the script
    args: TrainingArguments = field(init=False)  # once the Trainer is built, these are the Trainer's
    finished: bool = False
    last_checkpoint: str | None = None  # where it resumes
    engine: str = "torch"  # or the DeepSpeed layout. A checkpoint resumes only under the engine that wrote it.
    unknown_share: float = 0  # the share of the text for which the tokenizer has no tokens
    uploads: Uploads | None = None
    warnings: dict[str, WarningCode] = field(default_factory=dict)  # by message
    started: float = field(default_factory=time.monotonic)
    splits_by_task: dict[int, dict[str, Split]] = field(default_factory=dict)  # `finetuning_splits`, by id(task)

    @property
    def stage(self) -> Literal["pretrain", "finetune"]:
        return stage_of(self.script)

    @property
    def settings(self) -> Stage:
        """The recipe's section for this stage."""
        return self.recipe.stage(self.stage)

    @property
    def extended_at(self) -> list[int]:
        """The steps at which a pretraining run had ended, and was extended."""
        return (self.stage == "pretrain" and self.recipe.pretrain.extended_at) or []

    @property
    def result(self) -> dict[str, Any]:
        """The contents of result.json, which are empty until the run is finished."""
        return read_stored(self.folder / RESULT) or {}

    @property
    def layer_decay(self) -> float:
        """The layer-wise learning-rate decay that suits the starting weights."""
        settings = self.recipe.finetune
        if not self.start:
            return settings.random_layer_decay or settings.layer_decay or 1
        return self.identity.get(EASED_DECAY) or settings.layer_decay or 1

    def does(self, action: Action) -> bool:
        """Return whether a --do_* flag asks for this. With none of them, a run does all that its data allows."""
        given = self.settings.trainer_settings
        flags = {"train": given.do_train, "eval": given.do_eval, "predict": given.do_predict}
        if any(flags.values()):
            return bool(flags[action])
        return flags[action] is None and bool(self.data.of_role(SPLIT_FOR[action]))

    @property
    def trains(self) -> bool:
        if self.stage == "pretrain":
            return self.settings.trainer_settings.do_train is not False
        return self.does("train")

    def finetuning_splits(self, task: TaskData) -> dict[str, Split]:
        """Return the splits that a finetuning run uses. `task` is `self.data`, or one task of a multitask run."""
        if id(task) not in self.splits_by_task:
            for action, split in SPLIT_FOR.items():
                if self.does(action) and not self.data.of_role(split):
                    raise InputError(f"--do_{action} needs a {split} split. Pass --{split}_file.")
            is_used = {
                "train": self.trains,
                "validation": self.trains or self.does("eval"),
                "test": self.does("predict"),
                "extra_test": self.does("predict"),
            }
            used = [name for name in task.splits if is_used[name]]
            self.splits_by_task[id(task)] = {name: task.finetuning_rows(name, self.recipe) for name in used}
        return self.splits_by_task[id(task)]

    def warn(self, message: str, code: WarningCode = "other") -> None:
        """Log a warning once, and keep it for result.json."""
        if message not in self.warnings:
            self.warnings[message] = code
            log.warning("warning: %s", message)

    def warn_unread(self, key: str, when: str = "") -> None:
        """Warn that a key has no effect, if the user set it. Shipped and stored recipes hold keys for every script."""
        value, origin = self.recipe.section(self.stage).get(key), self.recipe.origins.get(f"{self.stage}.{key}")
        if value and origin:
            self.warn(f"{origin}: run_{self.script}.py does not read {key}{when}, so it has no effect.", "unread_key")


def settle_evaluation_only(recipe: Recipe) -> None:
    """Make `--do_eval` alone only score a checkpoint. A stored recipe already says whether its run trains."""
    flags = recipe.pretrain.trainer_settings
    is_stored = recipe.chosen is None and "pretrain.do_eval" not in recipe.origins  # and `do_eval` is not a new flag
    if flags.do_eval and flags.do_train is None and pretraining_start(recipe) and not is_stored:
        recipe.pretrain.trainer["do_train"] = False
    if recipe.pretrain.trainer_settings.do_train is False and not pretraining_start(recipe):
        raise InputError("do_train: without training, there is only a checkpoint to score. Pass --model_name_or_path.")


def plan_run(script: str, recipe: Recipe) -> Run:
    """Read the data, fit the settings to it, and work out the starting checkpoint and the folder. Write nothing."""
    stage = stage_of(script)
    if stage == "pretrain":
        check_objective(script, recipe)
        settle_evaluation_only(recipe)
    data = load_data(script, recipe)
    flags = recipe.stage(stage).trainer_settings
    only_scores = flags.do_train is False or flags.do_eval or flags.do_predict
    trains = flags.do_train or not only_scores  # a model that is only scored stays as it is
    if trains:
        recipe.suit(data.kind)
        for dotted, value in settings_from_labels(recipe, data).items():
            section, _, key = dotted.partition(".")
            recipe.put(section, key, value)
    start = starting_point(recipe, stage, data)
    if start and stage == "pretrain":
        suit_pretraining(recipe, start)
    if start and trains:  # also when pretraining, as that run's recipe.yaml can be finetuned from
        suit_finetuning(recipe, start, data)
    identity = identity_of(recipe, stage, data, start)
    if stage == "finetune":
        identity |= eased_decay_entry(recipe, identity, start)
    identity = with_commits(recipe, stage, identity)
    extends = settle_extension(recipe, identity) if stage == "pretrain" else None
    folder = run_folder(recipe, stage, identity, start)
    return Run(script, recipe, data, start, identity, folder, extends)
