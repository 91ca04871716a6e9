"""Open whatever `predict` is given: one network, or the blend that a `fit` folder stands for."""

from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.kinds import KINDS
from selfpretrain.kinds.labels import Example
from selfpretrain.kinds.marks import past_unknown_marks
from selfpretrain.members import crf, linear, reader
from selfpretrain.members.stacking import Stacking
from selfpretrain.prediction import blend
from selfpretrain.prediction.predictor import Predictor
from selfpretrain.prediction.saved import NETWORK_FILES, Saved, check_whole
from selfpretrain.scoring.scored_split import EVEN_CUT, Scored

# By the first word of a member's name: its file and its class. Any other member is a stock network.
OWN_MEMBERS: dict[str, tuple[str, Any]] = {
    **dict.fromkeys(("tfidf", "nbsvm"), (linear.FILE, linear.Linear)),
    **dict.fromkeys(("reader", "plain_reader"), (reader.FILE, reader.Reader)),
    "crf": (crf.FILE, crf.Crf),
}


def load_member(folder: Path) -> linear.Linear | crf.Crf | reader.Reader | Predictor:
    family = folder.name.partition("-")[0]
    if family not in OWN_MEMBERS:
        check_whole(folder, NETWORK_FILES)
        return Predictor(str(folder))
    file, member = OWN_MEMBERS[family]
    check_whole(folder, [file, *NETWORK_FILES] if family == "reader" else [file])
    return member.load(folder)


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
        def logits_of(shown: list[Example]) -> np.ndarray:
            return blend.blended(self.members, self.member_logits(shown))

        return past_unknown_marks(logits_of, examples, self.trained.get("marks"), self.classes)

    def stacking(self, class_ids: dict[str, int] | None = None) -> Stacking:
        cut, offset = self.trained.get("cut", EVEN_CUT), self.trained.get("outside_offset", 0)
        return Stacking(self.kind, self.classes, class_ids or {}, self.span_decoder, cut, offset)

    def scored(self, examples: list[Example], class_ids: dict[str, int] | None = None) -> Scored:
        """Examples that have labels need `class_ids`, and give metrics."""
        return self.stacking(class_ids).scored(self.class_logits(examples), examples)


System = Predictor | BlendPredictor


def load_system(saved: Saved) -> System:
    return BlendPredictor(saved.blend) if saved.blend else Predictor(saved.stock_model())
