"""What predicts: models whose logits are scaled, weighted and added, and a decoder. One network is a blend of one."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from selfpretrain_runtime.encoding import Example
from selfpretrain_runtime.kinds.answers import Answers
from selfpretrain_runtime.kinds.decoder import Decoder, Prediction
from selfpretrain_runtime.members.frozen import Vectors
from selfpretrain_runtime.members.network import Network

CHUNK = 512  # rows that are predicted together


class Model(Protocol):
    def logits(self, examples: list[Example]) -> np.ndarray: ...


@dataclass
class Weighting:
    """One model's part in a blend."""

    name: str  # of its folder
    weight: float
    temperature: float
    offset: list[float]  # one a class

    def calibrated(self, logits: np.ndarray) -> np.ndarray:
        return logits / self.temperature + np.array(self.offset)


def blended(weightings: list[Weighting], logits: dict[str, np.ndarray]) -> np.ndarray:
    return np.sum([own.weight * own.calibrated(logits[own.name]) for own in weightings], 0)


def in_chunks(items: Iterable[Any], size: int = CHUNK) -> Iterator[list[Any]]:
    rest = iter(items)
    while chunk := list(itertools.islice(rest, size)):
        yield chunk


def logits_on(model: Model, examples: list[Example]) -> np.ndarray:
    """Always in the same chunks, so that even the rounding is the same."""
    return np.concatenate([model.logits(chunk) for chunk in in_chunks(examples)])


@dataclass
class System:
    kind: str
    decoder: Decoder
    trained: dict[str, Any]  # what it keeps of its training file, such as the columns
    weightings: list[Weighting]
    models: dict[str, Model]

    @classmethod
    def of_blend(cls, stored: dict[str, Any], decoder: type[Decoder], load: Callable[[str], Model]) -> "System":
        """`stored` is a blend.json, and `load` takes a member's name."""
        weightings = [Weighting(**member) for member in stored["members"]]
        settings = {"valid_tags": True} | stored | stored["trained"]
        models = {own.name: load(own.name) for own in weightings}
        return cls(stored["kind"], decoder.of(settings), stored["trained"], weightings, models)

    @classmethod
    def of_network(cls, kind: str, network: Network, trained: dict[str, Any]) -> "System":
        return cls(kind, network.decoder, trained, [Weighting("", 1, 1, [0])], {"": network})

    def member_logits(self, examples: list[Example]) -> dict[str, np.ndarray]:
        shown = self.decoder.shown(examples)
        return {name: logits_on(model, shown) for name, model in self.models.items()}

    def logits(self, examples: list[Example]) -> np.ndarray:
        return self.decoder.restored(blended(self.weightings, self.member_logits(examples)), examples)

    def apply(self, examples: list[Example]) -> tuple[np.ndarray, list[Prediction]]:
        """The table of logits, and one prediction an example."""
        if isinstance(alone := self.models.get(""), Network) and isinstance(self.decoder, Answers):
            outputs = alone.outputs(examples)
            return self.decoder.table(outputs), self.decoder.by_tokens(outputs)
        logits = self.logits(examples)
        return logits, self.decoder.predictions(logits, examples)

    def remark_on_cuts(self) -> str | None:
        """On those since it was last asked."""
        parts = [getattr(model, "vectors", model) for model in self.models.values()]
        networks = [part for part in parts if isinstance(part, Network | Vectors)]
        most = max(networks, key=lambda network: network.cut, default=None)
        if not most or not most.cut:
            return None
        remark = f"{most.cut:,} texts were cut to fit {most.limits.length} tokens."
        for network in networks:
            network.cut = 0
        return remark + " The other members read them whole." * (len(networks) < len(self.models))
