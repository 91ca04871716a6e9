"""A checkpoint of any kind, applied to examples."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from selfpretrain.errors import InputError
from selfpretrain.kinds import KINDS
from selfpretrain.kinds.encoding import Limits, Rows
from selfpretrain.kinds.kind import Outputs, TaskKind
from selfpretrain.kinds.labels import Example
from selfpretrain.kinds.marks import past_unknown_marks
from selfpretrain.members.stacking import TAGS, Stacking, stacked
from selfpretrain.modeling.fast_encoder import tune_encoder
from selfpretrain.modeling.loading import (
    classes_of_checkpoint,
    kind_of_classifier,
    load_config,
    load_tokenizer,
    load_weights,
    longest_input,
    span_decoder_of,
)
from selfpretrain.recipe.script_code import RELEASED
from selfpretrain.runs.folder import IDENTITY, read_stored
from selfpretrain.scoring.scored_split import EVEN_CUT, Scored

log = logging.getLogger(__name__)

TOKENS_A_PASS = 4096
USUAL_OVERLAP = 128  # for a model from elsewhere


class NoHead(InputError):
    """The checkpoint is sound, but cannot label rows here."""


def kind_of(name: str, config: Any) -> TaskKind:
    fitting = [kind for kind in KINDS.values() if any(own.endswith(kind.head) for own in config.architectures or [])]
    trained_for = getattr(config, "selfpretrain", {}).get("kind")
    if trained_for and not fitting:
        raise NoHead(f"{name} has a model class of its script's own. Predict with that script and --do_predict.")
    if not fitting:
        raise NoHead(f"{name} has no head that predicts labels. Finetune it first.")
    if trained_for == "multitask":
        raise NoHead(f"{name} holds several tasks. Name one of the models in its tasks folder.")
    if not fitting[0].columns:
        return KINDS[kind_of_classifier(config)]
    return next((kind for kind in fitting if kind.name == trained_for), fitting[0])


def warn_of_edits(folder: Path) -> None:
    code = (read_stored(folder / IDENTITY) or {}).get("code")
    if code and code not in RELEASED:
        log.warning(
            "warning: an edited script made %s, and `predict` runs the stock model. "
            "If the edit changed the network, predict with that script and --do_predict.",
            folder,
        )


def limits_of(tokenizer: Any, config: Any) -> Limits:
    trained, length = getattr(config, "selfpretrain", {}), min(tokenizer.model_max_length, longest_input(config))
    return Limits(length, trained.get("doc_stride", USUAL_OVERLAP), trained.get("windows"))


def one_a_row(columns: Rows) -> list[dict[str, Any]]:
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


@torch.no_grad()
def in_passes(features: list[dict[str, Any]], forward: Callable[[list[Any]], list[Tensor]]) -> list[np.ndarray]:
    """Features of like length go together, so that little is padding. The results are in their own order."""
    waiting = sorted(range(len(features)), key=lambda place: -features[place]["length"])
    found: dict[int, Tensor] = {}
    while waiting:
        size = max(1, TOKENS_A_PASS // features[waiting[0]]["length"])
        places, waiting = waiting[:size], waiting[size:]
        found.update(zip(places, forward([features[place] for place in places]), strict=True))
    return [found[place].float().numpy() for place in range(len(features))]


class Predictor:
    def __init__(self, name: str) -> None:
        transformers.logging.disable_progress_bar()
        config = load_config(name)
        warn_of_edits(Path(name))
        self.kind = kind_of(name, config)
        self.classes = classes_of_checkpoint(config, self.kind.head)
        self.span_decoder = config.span_decoder = span_decoder_of(config)
        self.trained: dict[str, Any] = getattr(config, "selfpretrain", {})

        self.tokenizer = load_tokenizer(name, **self.kind.tokenizer_options)
        self.limits = limits_of(self.tokenizer, config)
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

    def remark_on_cuts(self) -> str | None:
        """On those since it was last asked."""
        cut, self.cut = self.cut, 0
        return f"{cut:,} texts were cut to fit {self.limits.length} tokens." if cut else None

    def outputs_for(self, examples: list[Example], class_ids: dict[str, int] | None = None) -> Outputs:
        batch = {name: [example[name] for example in examples] for name in examples[0]}
        rows = self.kind.encode(self.tokenizer, batch, self.limits)
        features, owners = one_a_row(rows), np.array(rows["example"])
        self.cut += len({feature["example"] for feature in features if feature.get("cut")})
        logits, labels = in_passes(features, self.forward), [example.get("label") for example in examples]
        about = (class_ids or {}, self.classes, self.model.config, self.trained.get("cut", EVEN_CUT))
        return Outputs(logits, features, owners, examples, labels, *about)

    def class_logits(self, examples: list[Example]) -> np.ndarray:
        def logits_of(shown: list[Example]) -> np.ndarray:
            return stacked(self.kind, self.outputs_for(shown))

        return past_unknown_marks(logits_of, examples, self.trained.get("marks"), self.classes)

    def stacking(self, class_ids: dict[str, int] | None = None) -> Stacking:
        cut, valid_tags = self.trained.get("cut", EVEN_CUT), bool(self.trained.get("valid_tags"))
        return Stacking(self.kind, self.classes, class_ids or {}, self.span_decoder, cut, valid_tags=valid_tags)

    def scored(self, examples: list[Example], class_ids: dict[str, int] | None = None) -> Scored:
        """Examples that have labels need `class_ids`, and give metrics."""
        if self.kind.head == TAGS:
            return self.stacking(class_ids).scored(self.class_logits(examples), examples)
        return self.kind.score(self.outputs_for(examples, class_ids))
