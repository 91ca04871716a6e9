"""What a learner is, and what the folder of a model that it made records."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.records import FORMAT
from selfpretrain.storage import write_json

FILE, LOGITS = "member.json", "ensemble_logits.npy"
MODEL_FILES = (FILE, "*.safetensors*", "config.json", "tokenizer*.json")  # all that an ensemble takes of a member
RECORDED = ("type", "seconds", "outside_weights", "tried", "facts", "family", "settings")


@dataclass
class Member:
    """A model that a learner has made."""

    folder: Path
    type: str | None  # a key of the runtime's MEMBER_TYPES. None for what cannot predict, such as a pretraining.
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
