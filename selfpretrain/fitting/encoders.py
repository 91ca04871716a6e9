"""Which published encoder `fit --published` takes. recipes/encoders.yaml has those that `auto` chooses from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.utils import httpx
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError
from selfpretrain.fitting.job import SHARE_ALONE, USUAL_OUTSIDE_SHARE
from selfpretrain.fitting.plan import PRETRAINING_ON_THE_MACHINE
from selfpretrain.fitting.sizing import text_lengths
from selfpretrain.kinds import KINDS
from selfpretrain.modeling.devices import Speed, measured_speed
from selfpretrain.modeling.loading import load_config
from selfpretrain.recipe.layers import RECIPES
from selfpretrain.recipe.merge import Recipe
from selfpretrain.runs.arguments import device_of, precision_of
from selfpretrain.runs.sharing.card import NOT_STATED, stated_licence
from selfpretrain.runs.starts import commit_of
from selfpretrain.storage import id_and_commit
from selfpretrain_runtime.words import words_in

AUTO = "auto"
ENGLISH_SHARE = 0.22  # of a text's words are English stop words. English prose has a third or more, others a tenth.
EPOCHS = 3
SCORINGS = 2  # of the held-out rows: by the frozen encoder, and by the finetuned one
WEIGHTS_A_LAYER = 12  # times the square of its width
SHORT_SECONDS = 300  # on a CPU. Our own networks would get too little of such a budget to learn anything.
HOPELESS_SECONDS = 120  # even with all of it
FEWEST_VALIDATION_ROWS, VALIDATION_ROWS_A_SECOND = 500, 5
# The starts of the flags that ask for our own networks.
ABOUT_OWN_NETWORKS = tuple(
    """model encoder. pretrain. finetune.pretrained finetune.learning_rate fit.student_rows fit.extra_seeds
    fit.against""".split()
)
MOST_FOR_TAGS = 0.35  # of the budget, to score them. Unlike whole texts, they also need time to finetune.


@dataclass
class Listed:
    name: str
    commit: str
    licence: str
    cost: float
    english: bool = False
    kinds: tuple[str, ...] = ()
    most_labels: float = np.inf
    most_classes: float = np.inf
    enough_rows: int = 24_000
    frozen_rows: int = 0

    @property
    def pinned(self) -> str:
        return f"{self.name}@{self.commit}"


def listed_encoders() -> list[Listed]:
    return [Listed(**row) for row in yaml.safe_load((RECIPES / "encoders.yaml").read_bytes())]


def is_english(task: TaskData) -> bool:
    """Terse or mixed text counts as another language, whose encoders know English too."""
    texts = (text for row in task.corpus[0].subset(2000, 0).examples() for text in KINDS[task.kind].texts(row))
    words = [word for text in texts for word in words_in(text[:1000].lower()) if word[0].isalpha()]
    return sum(word in ENGLISH_STOP_WORDS for word in words) >= ENGLISH_SHARE * len(words)


def speed_for(recipe: Recipe) -> Speed:
    """Return the speed of the device that will finetune, in the precision that it will use."""
    return measured_speed(device_of(recipe.finetune), precision_of(recipe.finetune) != "fp32")


def is_short(recipe: Recipe, seconds: float) -> bool:
    return seconds < SHORT_SECONDS and device_of(recipe.finetune) == "cpu"


def validation_rows(recipe: Recipe, task: TaskData, seconds: float) -> int:
    """A short budget cannot have the encoder read thousands of rows just to weigh its members."""
    rows = len(task.finetuning_rows("validation", recipe))
    if not is_short(recipe, seconds):
        return rows
    return min(rows, int(max(FEWEST_VALIDATION_ROWS, VALIDATION_ROWS_A_SECOND * seconds)))


@dataclass
class Work:
    """In seconds, for a million of an encoder's weights. A weight takes two operations a token, or six to train."""

    to_apply: float  # to one row
    to_train: float
    held_out: int  # rows

    @classmethod
    def of(cls, task: TaskData, recipe: Recipe, seconds: float) -> "Work":
        tokens = 1e6 * np.minimum(text_lengths(task), 256).mean()
        speed, held_out = speed_for(recipe), validation_rows(recipe, task, seconds) + len(task.splits["test"])
        return cls(2 * tokens / speed.to_apply, 6 * tokens / speed.to_train, held_out)


def choose(task: TaskData, recipe: Recipe, seconds: float) -> Listed:
    labels, english = len(task.finetuning_rows("train", recipe)), is_english(task)
    classes = len(task.classes) if task.kind == "classification" else 0
    share = SHARE_ALONE if is_short(recipe, seconds) else USUAL_OUTSIDE_SHARE
    work = Work.of(task, recipe, seconds)

    def suits(own: Listed) -> bool:
        is_for_task = own.english == english and task.kind in (own.kinds or [task.kind])
        return is_for_task and labels <= own.most_labels and classes <= own.most_classes

    def can_be_finetuned(own: Listed) -> bool:
        training = work.to_train * min(EPOCHS * labels, own.enough_rows)
        return own.cost * (training + SCORINGS * work.to_apply * work.held_out) <= share * seconds

    def will_do_frozen(own: Listed) -> bool:
        is_good = own.frozen_rows > 0 and KINDS[task.kind].whole_texts and not task.is_paired
        return is_good and own.cost * work.to_apply * (min(labels, own.frozen_rows) + work.held_out) <= share * seconds

    suited = list(filter(suits, listed_encoders()))
    cheapest = min(suited, key=lambda own: own.cost)
    return [*filter(can_be_finetuned, suited), *filter(will_do_frozen, suited), cheapest][0]


def leaves_time(recipe: Recipe, flags: dict[str, Any], task: TaskData, seconds: float) -> bool:
    """Whether our own networks run beside the encoder. They do if it could not even read the held-out rows."""
    if "fit.own_networks" in flags and recipe.fit.own_networks is not None:
        return recipe.fit.own_networks
    given = {key for key, value in flags.items() if str(value) not in ("None", "0")}
    given -= {"pretrain.objective", *PRETRAINING_ON_THE_MACHINE}  # `fit` sets those itself
    if not is_short(recipe, seconds) or any(key.startswith(ABOUT_OWN_NETWORKS) for key in given):
        return True
    if seconds < HOPELESS_SECONDS:
        return False
    config, work = load_config(str(recipe.fit.published_encoder)), Work.of(task, recipe, seconds)
    cost = WEIGHTS_A_LAYER * config.num_hidden_layers * config.hidden_size**2 / 1e6
    share = 1 if KINDS[task.kind].whole_texts else MOST_FOR_TAGS
    return cost * work.to_apply * work.held_out > share * seconds


def check_reachable(name: str) -> None:
    """The Hub's client would try again for half a minute, and for each file."""
    repository, commit = id_and_commit(name)
    try:
        if not isinstance(try_to_load_from_cache(repository, "config.json", revision=commit), str):
            get_hf_file_metadata(hf_hub_url(repository, "config.json", revision=commit))
    except (OSError, ValueError, httpx.HTTPError) as error:
        pinned = f" --revision {commit}" if commit else ""
        raise InputError(
            f"--published: {repository} is no folder, and cannot be downloaded ({str(error).splitlines()[0]}). "
            f"Fetch it on another machine with `hf download {repository}{pinned} --local-dir FOLDER`, "
            "and pass --published FOLDER."
        ) from None


def settled(asked: str, task: TaskData, recipe: Recipe, seconds: float) -> str:
    """A folder, or a Hub id with its commit."""
    if asked == AUTO:
        asked = choose(task, recipe, seconds).pinned
    if Path(asked).is_dir() or asked.startswith((".", "/", "~")):
        return asked
    check_reachable(asked)
    commit = commit_of(asked)
    return f"{id_and_commit(asked)[0]}@{commit}" if commit else asked


def licence_of(name: str) -> str:
    if listed := [own for own in listed_encoders() if own.pinned == name]:
        return listed[0].licence
    return stated_licence(name) or NOT_STATED
