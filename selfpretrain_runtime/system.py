"""What predicts: models whose logits are scaled, weighted and added, and a decoder. One network is a blend of one."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from selfpretrain_runtime import familiarity
from selfpretrain_runtime.encoding import Example
from selfpretrain_runtime.familiarity import Familiar
from selfpretrain_runtime.kinds.answers import Answers
from selfpretrain_runtime.kinds.decoder import Decoder, Prediction
from selfpretrain_runtime.members.frozen import Vectors
from selfpretrain_runtime.members.network import Network

CHUNK = 512  # rows that are predicted together
ALONE = "network"  # the name of a network that is in no blend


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
    trained: dict[str, Any]  # what it keeps of its training, such as the file's columns
    weightings: list[Weighting]  # none for a network by itself
    models: dict[str, Model]
    merges: list[list[int]] | None = None  # after a renaming, the members' columns of each class

    @classmethod
    def of(
        cls, kind: str, decoder: Decoder, trained: dict[str, Any], weightings: list[Any], models: dict[str, Model]
    ) -> "System":
        """The weightings are as they are stored."""
        return cls(kind, decoder, trained, [Weighting(**own) for own in weightings], models)

    @classmethod
    def of_blend(cls, stored: dict[str, Any], decoder: type[Decoder], load: Callable[[str], Model]) -> "System":
        """`stored` is a blend.json, and `load` takes a member's name."""
        settings = {"valid_tags": True} | stored | stored["trained"]
        models = {own["name"]: load(own["name"]) for own in stored["members"]}
        return cls.of(stored["kind"], decoder.of(settings), stored["trained"], stored["members"], models)

    @classmethod
    def of_network(cls, kind: str, network: Network, trained: dict[str, Any]) -> "System":
        return cls(kind, network.decoder, trained, [], {ALONE: network})

    @cached_property
    def familiar(self) -> Familiar | None:
        return Familiar(**stored) if (stored := self.trained.get(familiarity.KEY)) else None

    def renamed(self, names: dict[str, str]) -> "System":
        """Classes that get one name add their probabilities."""
        wanted = [self.decoder.renamed(name, names) for name in self.decoder.classes]
        if wanted == self.decoder.classes:
            return self
        classes = list(dict.fromkeys(wanted))
        merges = [[place for place, own in enumerate(wanted) if own == name] for name in classes]
        return replace(self, decoder=replace(self.decoder, classes=classes), merges=merges)

    def member_logits(self, examples: list[Example]) -> dict[str, np.ndarray]:
        shown = self.decoder.shown(examples)
        return {name: logits_on(model, shown) for name, model in self.models.items()}

    def combined(self, each: dict[str, np.ndarray], examples: list[Example]) -> np.ndarray:
        logits = blended(self.weightings, each) if self.weightings else each[ALONE].astype(float)
        if self.merges:
            logits = np.stack([self.decoder.merged(logits[:, places]) for places in self.merges], 1)
        return self.decoder.restored(logits, examples)

    def logits(self, examples: list[Example]) -> np.ndarray:
        return self.combined(self.member_logits(examples), examples)

    def apply(self, examples: list[Example]) -> tuple[np.ndarray, list[Prediction]]:
        """The table of logits, and one prediction an example."""
        alone = None if self.weightings else self.models[ALONE]
        if isinstance(alone, Network) and isinstance(self.decoder, Answers):
            outputs = alone.outputs(examples)
            return self.decoder.table(outputs), self.decoder.by_tokens(outputs)
        logits = self.logits(examples)
        return logits, self.decoder.predictions(logits, examples)

    @property
    def cutters(self) -> list[Network | Vectors]:
        """The parts that read only so many tokens."""
        parts = [getattr(model, "vectors", model) for model in self.models.values()]
        return [part for part in parts if isinstance(part, Network | Vectors)]

    @contextlib.contextmanager
    def not_counting_cuts(self) -> Iterator[None]:
        before = [part.cut for part in self.cutters]
        yield
        for part, count in zip(self.cutters, before, strict=True):
            part.cut = count

    def remark_on_cuts(self) -> str | None:
        """On those since it was last asked."""
        most = max(self.cutters, key=lambda part: part.cut, default=None)
        if not most or not most.cut:
            return None
        remark = f"{most.cut:,} texts were cut to fit {most.limits.length} tokens."
        for part in self.cutters:
            part.cut = 0
        return remark + " The other members read them whole." * (len(self.cutters) < len(self.models))
