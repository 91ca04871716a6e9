"""What a learner is, and what the folder of a model that it made records."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from selfpretrain.automl.deadline import Deadline
from selfpretrain.records import FORMAT
from selfpretrain.storage import write_json
from selfpretrain_runtime.system import Model

if TYPE_CHECKING:
    from selfpretrain.automl.inputs import Inputs
    from selfpretrain.automl.planning.planner import Step

FILE, LOGITS = "member.json", "ensemble_logits.npy"
MODEL_FILES = (FILE, "*.safetensors*", "config.json", "tokenizer*.json")  # all that an ensemble takes of a member
RECORDED = ("type", "seconds", "outside_weights", "tried", "facts", "family", "settings")


@dataclass
class Member:
    """A model that a learner has made."""

    folder: Path
    type: str | None  # the learner whose `load` reads the folder. None for what cannot predict, such as a pretraining.
    seconds: float = 0  # to train one like it
    outside_weights: list[str] = field(default_factory=list)
    tried: dict[str, float] = field(default_factory=dict)  # the validation score of each setting
    facts: dict[str, Any] = field(default_factory=dict)  # for its arm in summary.json
    family: str = ""  # models that differ by their seed or their rate alone share one weight
    settings: dict[str, Any] = field(default_factory=dict)  # with these, its step repeats itself
    logits: np.ndarray | None = None  # on validation, if its training has made them

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def validation(self) -> float:
        return max(self.tried.values())

    def record(self, folder: Path | None = None) -> None:
        write_json((folder or self.folder) / FILE, {"format": FORMAT} | {key: getattr(self, key) for key in RECORDED})
        if self.logits is not None:
            np.save((folder or self.folder) / LOGITS, self.logits)


@dataclass(frozen=True, kw_only=True)
class Learner:
    """Each module of automl/learners/ that recipes/fit.yaml names ends with one of these, as `LEARNER`."""

    train: Callable[["Step", "Inputs", Deadline], list[Member]]  # it ends by the deadline, and gives its best first
    # It takes the folder and a device. None if its models are stored as those of another learner.
    load: Callable[[Path, str | None], Model] | None = None
    holds_text: bool = True  # its files give away words of the training text
