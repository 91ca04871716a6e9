"""The best system of a `fit` folder: members whose logits are scaled, weighted and added."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.kinds.labels import Example
from selfpretrain.runs.folder import read_stored

FOLDER, FILE = "best", "blend.json"
MEMBER_FILES = ("*.safetensors*", "config.json", "tokenizer*.json")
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


def in_chunks(examples: Iterable[Example], size: int = CHUNK) -> Iterator[list[Example]]:
    rest = iter(examples)
    while chunk := list(itertools.islice(rest, size)):
        yield chunk


def class_logits(model: Any, examples: Iterable[Example], size: int = CHUNK) -> np.ndarray:
    """In the chunks that `predict` uses, so that even the rounding is the same."""
    return np.concatenate([model.class_logits(chunk) for chunk in in_chunks(examples, size)])


def read_blend(folder: Path) -> dict[str, Any]:
    return read_stored(folder / FILE) or {}
