"""A checkpoint of any kind, applied to examples."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from scipy.special import expit, softmax
from torch import Tensor

from selfpretrain.errors import InputError
from selfpretrain.kinds import KINDS
from selfpretrain.kinds.encoding import Limits
from selfpretrain.kinds.kind import Outputs, TaskKind
from selfpretrain.kinds.labels import Example
from selfpretrain.members.stacking import stacked
from selfpretrain.modeling.fast_encoder import tune_encoder
from selfpretrain.modeling.loading import kind_of_classifier, load_config, load_tokenizer, load_weights, longest_input
from selfpretrain.recipe.script_code import RELEASED
from selfpretrain.runs.folder import IDENTITY
from selfpretrain.storage import read_json

log = logging.getLogger(__name__)

TOKENS_A_PASS = 4096
USUAL_OVERLAP = 128  # for a model from elsewhere


def kind_of(name: str, config: Any) -> TaskKind:
    fitting = [kind for kind in KINDS.values() if any(own.endswith(kind.head) for own in config.architectures or [])]
    trained_for = getattr(config, "selfpretrain", {}).get("kind")
    if trained_for and not fitting:
        raise InputError(f"{name} has a model class of its script's own. Predict with that script and --do_predict.")
    if not fitting:
        raise InputError(f"{name} has no head that predicts labels. Finetune it first.")
    if trained_for == "multitask":
        raise InputError(f"{name} holds several tasks. Name one of the models in its tasks folder.")
    if not fitting[0].columns:
        return KINDS[kind_of_classifier(config)]
    return next((kind for kind in fitting if kind.name == trained_for), fitting[0])


def warn_of_edits(folder: Path) -> None:
    code = read_json(folder / IDENTITY).get("code") if (folder / IDENTITY).is_file() else None
    if code and code not in RELEASED:
        log.warning(
            "warning: an edited script made %s, and `predict` runs the stock model. "
            "If the edit changed the network, predict with that script and --do_predict.",
            folder,
        )


def class_columns(kind: TaskKind, classes: list[str]) -> list[str]:
    has_classes = kind.name == "classification" or kind.name == "multilabel"
    return [f"probability_{name}" for name in classes if has_classes]


def with_class_columns(
    predictions: list[dict[str, Any]], kind: TaskKind, logits: np.ndarray, columns: list[str]
) -> list[dict[str, Any]]:
    chances = expit(logits) if kind.name == "multilabel" else softmax(logits, 1)
    rows = zip(predictions, chances.tolist(), strict=True)
    return [prediction | dict(zip(columns, row, strict=True)) for prediction, row in rows]


class Predictor:
    def __init__(self, name: str, every_class: bool = False) -> None:
        if Path(name, "model", "config.json").is_file():  # the folder that `fit` leaves
            name = str(Path(name, "model"))
        transformers.logging.disable_progress_bar()
        config = load_config(name)
        warn_of_edits(Path(name))
        self.kind = kind_of(name, config)
        self.classes = [config.id2label[index] for index in sorted(config.id2label)]
        self.class_columns = class_columns(self.kind, self.classes) if every_class else []
        self.outputs = [*self.kind.outputs, *self.class_columns]
        self.trained: dict[str, Any] = getattr(config, "selfpretrain", {})

        self.tokenizer = load_tokenizer(name, **self.kind.tokenizer_options)
        length = min(self.tokenizer.model_max_length, longest_input(config))
        self.limits = Limits(length, self.trained.get("doc_stride", USUAL_OVERLAP), self.trained.get("windows"))
        self.model = load_weights(getattr(transformers, f"AutoModelFor{self.kind.head}"), name, config, whole=True)
        tune_encoder(self.model, first_token_only=self.kind.head in ("SequenceClassification", "MultipleChoice"))
        self.model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu").eval()
        self.cut = 0  # examples so far that were cut short

    def forward(self, features: list[dict[str, Any]]) -> list[Tensor]:
        inputs = {name: [feature[name] for feature in features] for name in self.tokenizer.model_input_names}
        if self.kind.head == "MultipleChoice":  # each choice is scored on its own, as rows differ in their number
            flat = {name: [choice for row in rows for choice in row] for name, rows in inputs.items()}
            batch = self.tokenizer.pad(flat, return_tensors="pt").to(self.model.device)
            logits = self.model(**{name: values[:, None] for name, values in batch.items()}).logits
            return list(logits[:, 0].cpu().split(list(map(len, inputs["input_ids"]))))
        output = self.model(**self.tokenizer.pad(inputs, return_tensors="pt").to(self.model.device))
        logits = output.logits if "logits" in output else torch.stack([output.start_logits, output.end_logits], -1)
        return list(logits.cpu())

    @torch.no_grad()
    def logits(self, features: list[dict[str, Any]]) -> list[np.ndarray]:
        waiting = sorted(range(len(features)), key=lambda place: -features[place]["length"])
        found: dict[int, Tensor] = {}
        while waiting:
            size = max(1, TOKENS_A_PASS // features[waiting[0]]["length"])
            places, waiting = waiting[:size], waiting[size:]
            found.update(zip(places, self.forward([features[place] for place in places]), strict=True))
        return [found[place].float().numpy() for place in range(len(features))]

    def remark_on_cuts(self) -> str | None:
        return f"{self.cut:,} texts were cut to fit {self.limits.length} tokens." if self.cut else None

    def outputs_for(self, examples: list[Example]) -> Outputs:
        batch = {name: [example[name] for example in examples] for name in examples[0]}
        rows = self.kind.encode(self.tokenizer, batch, self.limits)
        features = [dict(zip(rows, values, strict=True)) for values in zip(*rows.values(), strict=True)]
        self.cut += len({feature["example"] for feature in features if feature.get("cut")})
        logits, owners, labels = self.logits(features), np.array(rows["example"]), [None] * len(examples)
        return Outputs(logits, features, owners, examples, labels, {}, self.classes, self.model.config)

    def class_logits(self, examples: list[Example]) -> np.ndarray:
        return stacked(self.kind, self.outputs_for(examples))

    def __call__(self, examples: list[Example]) -> list[dict[str, Any]]:
        if not examples:
            return []
        scored = self.kind.score(self.outputs_for(examples))
        if not self.class_columns:
            return scored.predictions
        return with_class_columns(scored.predictions, self.kind, scored.arrays["logits"], self.class_columns)
