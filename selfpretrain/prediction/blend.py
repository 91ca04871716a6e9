"""The best system of a `fit` folder: members whose logits are scaled, weighted and added."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.runs.folder import read_stored

FOLDER, FILE = "best", "blend.json"
CHUNK = 512  # rows that are predicted together


@dataclass
class Member:
    name: str  # of its folder
    weight: float
    temperature: float
    offset: list[float]  # one a class

    def calibrated(self, logits: np.ndarray) -> np.ndarray:
        return logits / self.temperature + np.array(self.offset)


def blended(members: list[Member], logits: dict[str, np.ndarray]) -> np.ndarray:
    return np.sum([member.weight * member.calibrated(logits[member.name]) for member in members], 0)


def read_blend(folder: Path) -> dict[str, Any]:
    return read_stored(folder / FILE) or {}
