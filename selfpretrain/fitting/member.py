"""What a member is, and what its folder records of it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.table import Row
from selfpretrain.kinds.kind import TaskKind
from selfpretrain.runs.folder import FORMAT
from selfpretrain.storage import write_json
from selfpretrain_runtime.system import Model

if TYPE_CHECKING:
    from selfpretrain.fitting.job import Job

FILE = "member.json"
MODEL_FILES = (FILE, "*.safetensors*", "config.json", "tokenizer*.json")  # all that a blend takes of a member
RECORDED = ("type", "seconds", "seconds_a_row", "outside_weights", "tried", "facts")


@dataclass
class Trained:
    folder: Path
    type: str | None  # whose `load` reads the folder. None for what cannot predict, such as a pretraining.
    seconds: float = 0  # to train one like it
    seconds_a_row: float = 0  # to apply it
    outside_weights: list[str] = field(default_factory=list)
    tried: dict[str, float] = field(default_factory=dict)  # the validation score of each setting
    facts: dict[str, Any] = field(default_factory=dict)  # for its arm in summary.json
    family: str = ""  # models that differ by their seed or their rate alone share one weight
    # Trains another like it. It takes a name, a deadline, and what differs, such as `seed=7`.
    again: Callable[..., "Trained | None"] | None = None
    recipe_file: Path | None = None  # if it was not trained from the fit's own
    logits: np.ndarray | None = None  # on validation, if its training has made them, and timed that

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def start(self) -> str:
        """As a checkpoint to start from. That of a published encoder may be a Hub id."""
        return self.folder.as_posix()

    @property
    def validation(self) -> float:
        return max(self.tried.values())

    def record(self, folder: Path | None = None) -> None:
        write_json((folder or self.folder) / FILE, {"format": FORMAT} | {key: getattr(self, key) for key in RECORDED})


@dataclass(frozen=True, kw_only=True)
class MemberType:
    """Each file that recipes/fit.yaml names in members/ ends with one of these, as `TYPE`."""

    learns: Callable[[TaskKind], bool] = lambda kind: True
    train: Callable[["Job", Row, Deadline], Iterable[Trained]]  # the first that it gives stands for the row
    least_seconds: Callable[["Job", Row], float] = lambda job, row: 0  # with fewer, it is not worth training
    most_seconds: Callable[["Job", Row], float] = lambda job, row: math.inf  # that it could use
    # It takes the folder and a device. None if its models are stored as those of another type.
    load: Callable[[Path, str | None], Model] | None = None
    holds_text: bool = True  # its files give away words of the training text
