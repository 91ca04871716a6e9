"""Open whatever `predict` is given: one network, or the blend that a `fit` folder stands for."""

from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.errors import InputError
from selfpretrain.kinds import KINDS
from selfpretrain.kinds.labels import Example
from selfpretrain.members import crf, linear, reader
from selfpretrain.members.stacking import Stacking
from selfpretrain.prediction import blend
from selfpretrain.prediction.predictor import Predictor
from selfpretrain.prediction.saved import Saved
from selfpretrain.scoring.scored_split import Scored

# By the file that each is known by
OWN_MEMBERS: dict[str, Any] = {linear.FILE: linear.Linear, crf.FILE: crf.Crf, reader.FILE: reader.Reader}


def load_member(folder: Path) -> linear.Linear | crf.Crf | reader.Reader | Predictor:
    if not folder.is_dir():
        raise InputError(f"{folder} is missing, and the blend beside it needs it. Copy the whole folder.")
    own = [kind for file, kind in OWN_MEMBERS.items() if (folder / file).is_file()]
    return own[0].load(folder) if own else Predictor(str(folder))


class BlendPredictor:
    def __init__(self, folder: Path) -> None:
        stored = blend.read_blend(folder)
        self.kind, self.classes, self.trained = KINDS[stored["kind"]], stored["classes"], stored["trained"]
        self.span_decoder: dict[str, Any] = stored.get("span_decoder", {})
        self.members = [blend.Member(**member) for member in stored["members"]]
        self.models = {member.name: load_member(folder / member.name) for member in self.members}

    def remark_on_cuts(self) -> str | None:
        remarks = [model.remark_on_cuts() for model in self.models.values() if isinstance(model, Predictor)]
        remark = remarks[0] if remarks else None
        return f"{remark} The other members read them whole." if remark and len(remarks) < len(self.models) else remark

    def member_logits(self, examples: list[Example]) -> dict[str, np.ndarray]:
        return {name: blend.class_logits(model, examples) for name, model in self.models.items()}

    def class_logits(self, examples: list[Example]) -> np.ndarray:
        return blend.blended(self.members, self.member_logits(examples))

    def scored(self, examples: list[Example], class_ids: dict[str, int] | None = None) -> Scored:
        """Examples that have labels need `class_ids`, and give metrics."""
        return stacking_of(self, class_ids).scored(self.class_logits(examples), examples)


System = Predictor | BlendPredictor


def stacking_of(system: System, class_ids: dict[str, int] | None = None) -> Stacking:
    return Stacking(system.kind, system.classes, class_ids or {}, system.span_decoder)


def load_system(saved: Saved) -> System:
    return BlendPredictor(saved.blend) if saved.blend else Predictor(saved.network)
