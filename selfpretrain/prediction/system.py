"""Open whatever `predict` is given: one network, or the blend that a `fit` folder stands for."""

from pathlib import Path
from typing import Any

from selfpretrain.errors import InputError
from selfpretrain.kinds import KINDS
from selfpretrain.kinds.labels import Example
from selfpretrain.members import crf, linear, reader
from selfpretrain.members.stacking import Stacking
from selfpretrain.prediction import blend
from selfpretrain.prediction.predictor import Predictor, class_columns, with_class_columns

# By the file that each is known by
OWN_MEMBERS: dict[str, Any] = {linear.FILE: linear.Linear, crf.FILE: crf.Crf, reader.FILE: reader.Reader}


def load_member(folder: Path) -> linear.Linear | crf.Crf | reader.Reader | Predictor:
    if not folder.is_dir():
        raise InputError(f"{folder} is missing, and the blend beside it needs it. Copy the whole folder.")
    own = [kind for file, kind in OWN_MEMBERS.items() if (folder / file).is_file()]
    return own[0].load(folder) if own else Predictor(str(folder))


class BlendPredictor:
    def __init__(self, folder: Path, stored: dict[str, Any], every_class: bool) -> None:
        self.kind, self.classes, self.trained = KINDS[stored["kind"]], stored["classes"], stored["trained"]
        self.class_columns = class_columns(self.kind, self.classes) if every_class else []
        self.outputs = [*self.kind.outputs, *self.class_columns]
        self.stacking = Stacking(self.kind, self.classes, span_decoder=stored.get("span_decoder", {}))
        self.members = [blend.Member(**member) for member in stored["members"]]
        self.models = {member.name: load_member(folder / member.name) for member in self.members}

    def remark_on_cuts(self) -> str | None:
        networks = [model for model in self.models.values() if isinstance(model, Predictor)]
        remark = networks[0].remark_on_cuts() if networks else None
        return f"{remark} The other members read them whole." if remark and len(networks) < len(self.models) else remark

    def __call__(self, examples: list[Example]) -> list[dict[str, Any]]:
        if not examples:
            return []
        logits = blend.blended(self.members, {name: own.class_logits(examples) for name, own in self.models.items()})
        predictions = self.stacking.scored(logits, examples).predictions
        return (
            with_class_columns(predictions, self.kind, logits, self.class_columns)
            if self.class_columns
            else predictions
        )


System = Predictor | BlendPredictor


def load_system(name: str, every_class: bool = False) -> System:
    for folder in (Path(name, blend.FOLDER), Path(name)):
        if (folder / blend.FILE).is_file():
            return BlendPredictor(folder, blend.read_blend(folder), every_class)
    return Predictor(name, every_class)
