"""The record of one model that a fit has trained. Its folder keeps it as member.json."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.records import FORMAT
from selfpretrain.storage import write_json

FILE = "member.json"
LOGITS = "ensemble_logits.npy"  # on the validation rows
MODEL_FILES = (FILE, "*.safetensors*", "config.json", "tokenizer*.json")  # all that an ensemble takes of a member
RECORDED = ("type", "seconds", "outside_weights", "tried", "facts", "family", "settings")  # the fields in `FILE`


@dataclass
class Member:
    """A model that a learner has trained and saved. Only `folder` and `type` are required."""

    folder: Path
    type: str | None  # a key of the runtime's MEMBER_TYPES. None for what cannot predict, such as a pretraining.
    seconds: float = 0  # to train one like it
    outside_weights: list[str] = field(default_factory=list)  # the published checkpoints that it builds on
    tried: dict[str, float] = field(default_factory=dict)  # the validation score of each setting
    facts: dict[str, Any] = field(default_factory=dict)  # what summary.json adds to its arm, such as its steps
    family: str = ""  # models that differ by their seed or learning rate alone share one ensemble weight
    settings: dict[str, Any] = field(default_factory=dict)  # with these, its step trains the same model again
    logits: np.ndarray | None = None  # on validation, if its training has made them

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def validation(self) -> float:
        """The validation score of its best setting."""
        return max(self.tried.values())

    def record(self, folder: Path | None = None) -> None:
        """Write the record and the validation logits into its folder, or into another."""
        write_json((folder or self.folder) / FILE, {"format": FORMAT} | {key: getattr(self, key) for key in RECORDED})
        if self.logits is not None:
            np.save((folder or self.folder) / LOGITS, self.logits)
