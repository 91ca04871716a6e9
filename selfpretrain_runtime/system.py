"""A `System` is whatever predicts: an ensemble of models or a single network, with a decoder for its kind of task.

Each member gives logits. Those are calibrated, weighted and added, and the decoder turns the sum into predictions.
"""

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
ALONE = "network"  # the name of a network that is in no ensemble


class Model(Protocol):
    """Any member of a system. It gives logits in the table form that `kinds/decoder.py` describes."""

    def logits(self, examples: list[Example]) -> np.ndarray: ...


@dataclass
class Weighting:
    """One member's ensemble weight and calibration. The fields are stored."""

    name: str  # of its folder
    weight: float
    temperature: float
    offset: list[float]  # added to each column of its logits

    def calibrated(self, logits: np.ndarray) -> np.ndarray:
        return logits / self.temperature + np.array(self.offset)


def ensemble_logits(weightings: list[Weighting], logits: dict[str, np.ndarray]) -> np.ndarray:
    """Return the weighted sum of the members' calibrated logits. `logits` is by member name."""
    return np.sum([member.weight * member.calibrated(logits[member.name]) for member in weightings], 0)


def in_chunks(items: Iterable[Any], size: int = CHUNK) -> Iterator[list[Any]]:
    """Yield lists of at most `size` items."""
    rest = iter(items)
    while chunk := list(itertools.islice(rest, size)):
        yield chunk


def logits_on(model: Model, examples: list[Example]) -> np.ndarray:
    """Return a model's logits. The chunks are always the same, so that even the rounding is repeatable."""
    return np.concatenate([model.logits(chunk) for chunk in in_chunks(examples)])


@dataclass
class System:
    """The models that predict together, with all that is needed to decode their logits."""

    kind: str
    decoder: Decoder
    trained: dict[str, Any]  # stored: how to read new rows, such as `text_columns`, and the calibration records
    weightings: list[Weighting]  # none for a network by itself
    models: dict[str, Model]  # by the names in `weightings`, or else under ALONE
    merges: list[list[int]] | None = None  # after `renamed`: for each new class, the members' columns that it joins

    @classmethod
    def of(
        cls, kind: str, decoder: Decoder, trained: dict[str, Any], weightings: list[Any], models: dict[str, Model]
    ) -> "System":
        """Build a system whose weightings are dicts, as they are stored."""
        return cls(kind, decoder, trained, [Weighting(**stored) for stored in weightings], models)

    @classmethod
    def of_ensemble(cls, stored: dict[str, Any], decoder: type[Decoder], load: Callable[[str], Model]) -> "System":
        """Build the system that a fit's blend.json describes. `load` returns the member that has a given name."""
        decoder_settings = {"valid_tags": True} | stored | stored["trained"]
        models = {member["name"]: load(member["name"]) for member in stored["members"]}
        return cls.of(stored["kind"], decoder.of(decoder_settings), stored["trained"], stored["members"], models)

    @classmethod
    def of_network(cls, kind: str, network: Network, trained: dict[str, Any]) -> "System":
        return cls(kind, network.decoder, trained, [], {ALONE: network})

    @cached_property
    def familiar(self) -> Familiar | None:
        """The scorer of familiarity, if the model has stored one."""
        return Familiar(**stored) if (stored := self.trained.get(familiarity.KEY)) else None

    def renamed(self, names: dict[str, str]) -> "System":
        """Return the system with its classes renamed. Classes that get one name add their probabilities."""
        wanted = [self.decoder.renamed(name, names) for name in self.decoder.classes]
        if wanted == self.decoder.classes:
            return self
        classes = list(dict.fromkeys(wanted))
        merges = [[place for place, new_name in enumerate(wanted) if new_name == name] for name in classes]
        return replace(self, decoder=self.decoder.merging(classes, merges), merges=merges)

    def member_logits(self, examples: list[Example]) -> dict[str, np.ndarray]:
        shown = self.decoder.shown(examples)
        return {name: logits_on(model, shown) for name, model in self.models.items()}

    def combined(self, by_member: dict[str, np.ndarray], examples: list[Example]) -> np.ndarray:
        """Return the system's logits, given those of its members."""
        logits = ensemble_logits(self.weightings, by_member) if self.weightings else by_member[ALONE].astype(float)
        if self.merges:
            logits = np.stack([self.decoder.merged(logits[:, places]) for places in self.merges], 1)
        return self.decoder.restored(logits, examples)

    def logits(self, examples: list[Example]) -> np.ndarray:
        return self.combined(self.member_logits(examples), examples)

    def apply(self, examples: list[Example]) -> tuple[np.ndarray, list[Prediction]]:
        """Return the table of logits, and one prediction for each example."""
        alone = None if self.weightings else self.models[ALONE]
        if isinstance(alone, Network) and isinstance(self.decoder, Answers):
            outputs = alone.outputs(examples)
            return self.decoder.table(outputs), self.decoder.by_tokens(outputs)
        logits = self.logits(examples)
        return logits, self.decoder.predictions(logits, examples)

    @property
    def truncating_parts(self) -> list[Network | Vectors]:
        """The members, or parts of members, that truncate long texts."""
        parts = [getattr(model, "vectors", model) for model in self.models.values()]  # a `Frozen` member has `vectors`
        return [part for part in parts if isinstance(part, Network | Vectors)]

    @contextlib.contextmanager
    def not_counting_truncation(self) -> Iterator[None]:
        """Leave the texts that are read inside this block out of the count of truncated texts."""
        before = [part.truncated for part in self.truncating_parts]
        yield
        for part, count in zip(self.truncating_parts, before, strict=True):
            part.truncated = count

    def truncation_warning(self) -> str | None:
        """Return a warning about the texts that were truncated since the last call, or None."""
        most = max(self.truncating_parts, key=lambda part: part.truncated, default=None)
        if not most or not most.truncated:
            return None
        remark = f"{most.truncated:,} texts were truncated to fit {most.limits.length} tokens."
        for part in self.truncating_parts:
            part.truncated = 0
        if len(self.truncating_parts) < len(self.models):
            remark += " The other members read them whole."
        return remark
