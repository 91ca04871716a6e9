"""One run of one stage: its settings, its data, what it starts from, and its folder."""

import logging
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Literal

from transformers.training_args import TrainingArguments
from typing_extensions import TypeVar

from selfpretrain.config.merge import Recipe
from selfpretrain.config.schema import Stage
from selfpretrain.config.scripts import stage_of
from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError
from selfpretrain.models.suited_settings import suit_finetuning, suit_pretraining
from selfpretrain.records import RESULT, WarningCode, read_stored
from selfpretrain.training.hub.repository import Uploads
from selfpretrain.training.runs import jobs

log = logging.getLogger(__name__)

Action = Literal["train", "eval", "predict"]
ROLES: dict[Action, str] = {"train": "train", "eval": "validation", "predict": "test"}  # the split that each needs
Settings = TypeVar("Settings", bound=Stage, default=Stage, covariant=True)
Extra = TypeVar("Extra", default=Any, covariant=True)


@dataclass
class Run(Generic[Settings, Extra]):
    script: str
    recipe: Recipe
    settings: Settings  # the recipe's section for this stage
    data: TaskData
    start: str | None  # the checkpoint that it starts from; None for random weights
    identity: dict[str, Any]
    folder: Path
    code: str = ""  # the digest of the script
    extra: Extra = field(init=False)  # the script's own `Keys`
    args: TrainingArguments = field(init=False)
    finished: bool = False
    checkpoint: str | None = None  # where it resumes
    engine: str = "torch"
    unknown_share: float = 0  # of the text, for which the tokenizer has no pieces
    uploads: Uploads | None = None
    warnings: dict[str, WarningCode] = field(default_factory=dict)  # by message
    started: float = field(default_factory=time.monotonic)

    @property
    def result(self) -> dict[str, Any]:
        return read_stored(self.folder / RESULT) or {}

    @property
    def layer_decay(self) -> float:
        settings = self.recipe.finetune
        if not self.start:
            return settings.random_layer_decay or settings.layer_decay or 1
        return self.identity.get(jobs.EASED_DECAY) or settings.layer_decay or 1

    def does(self, action: Action) -> bool:
        """With none of the --do_* flags, a run does all that its data allows."""
        given = self.settings.asked
        asked = {"train": given.do_train, "eval": given.do_eval, "predict": given.do_predict}
        if any(asked.values()):
            return bool(asked[action])
        return asked[action] is None and bool(self.data.of_role(ROLES[action]))

    @property
    def trains(self) -> bool:
        if stage_of(self.script) == "pretrain":
            return self.settings.asked.do_train is not False
        return self.does("train")

    def warn(self, message: str, code: WarningCode = "other") -> None:
        if message not in self.warnings:
            self.warnings[message] = code
            log.warning("warning: %s", message)

    def warn_unread(self, key: str, when: str = "") -> None:
        """Only if the user set it: shipped parts and stored recipes hold keys for every script."""
        value = self.recipe.section(stage := stage_of(self.script)).get(key)
        if value and (origin := self.recipe.origins.get(f"{stage}.{key}")):
            self.warn(f"{origin}: run_{self.script}.py does not read {key}{when}, so it has no effect.", "unread_key")


def settle_evaluation_only(recipe: Recipe) -> None:
    """Make `--do_eval` alone only score a checkpoint. A stored recipe already says whether its run trains."""
    asked, is_stored = recipe.pretrain.asked, recipe.chosen is None and "pretrain.do_eval" not in recipe.origins
    if asked.do_eval and asked.do_train is None and jobs.pretraining_start(recipe) and not is_stored:
        recipe.pretrain.trainer["do_train"] = False
    if recipe.pretrain.asked.do_train is False and not jobs.pretraining_start(recipe):
        raise InputError("do_train: without training, there is only a checkpoint to score. Pass --model_name_or_path.")


def plan_run(script: str, recipe: Recipe) -> Run[Any]:
    """Read the data, and work out the start and the folder. Nothing is written."""
    stage = stage_of(script)
    if stage == "pretrain":
        jobs.check_objective(script, recipe)
        settle_evaluation_only(recipe)
    data = jobs.load_data(script, recipe)
    asked = recipe.stage(stage).asked
    trains = asked.do_train or not (asked.do_eval or asked.do_predict)  # a model that is only scored stays as it is
    if trains:
        recipe.suit(data.kind)
        for dotted, value in jobs.settings_from_labels(recipe, data).items():
            section, _, key = dotted.partition(".")
            recipe.put(section, key, value)
    start = jobs.starting_point(recipe, stage, data)
    if start and stage == "pretrain":
        suit_pretraining(recipe, start)
    if start and trains:  # also when pretraining, as that run's recipe.yaml can be finetuned from
        suit_finetuning(recipe, start, data)
    identity = jobs.identity_of(recipe, stage, data, start)
    if stage == "finetune":
        identity |= jobs.easing(recipe, identity, start)
    identity = jobs.with_commits(recipe, stage, identity)
    folder = jobs.run_folder(recipe, stage, identity, start)
    return Run(script, recipe, recipe.stage(stage), data, start, identity, folder)
