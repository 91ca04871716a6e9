"""Hand a checkpoint to the runtime, as a function that torch computes."""

import os
from typing import Any

import numpy as np
import torch
import transformers

from selfpretrain.errors import InputError
from selfpretrain.models.devices import pick_device
from selfpretrain.models.fast_encoder import tune_encoder
from selfpretrain.models.loading import (
    decoder_of,
    kind_of_classifier,
    load_config,
    load_tokenizer,
    load_weights,
    longest_input,
)
from selfpretrain.models.onednn import fastest_products
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.kind import CHOICES, TEXTS, TaskKind
from selfpretrain_runtime.encoding import Limits
from selfpretrain_runtime.members.network import Inputs, Network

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


def limits_of(tokenizer: Any, config: Any) -> Limits:
    trained, length = getattr(config, "selfpretrain", {}), min(tokenizer.model_max_length, longest_input(config))
    return Limits(length, trained.get("doc_stride", USUAL_OVERLAP), trained.get("windows"))


def output_of(model: Any, inputs: dict[str, torch.Tensor], head: str | None) -> list[torch.Tensor]:
    """Without a head, it is the last layer."""
    if head == CHOICES:  # a row is one choice with its context, so there may be any number of choices
        inputs = {name: values[:, None] for name, values in inputs.items()}
    output = model(**inputs)
    if head is None:
        return [output.last_hidden_state]
    return [output.logits] if "logits" in output else [output.start_logits, output.end_logits]


class TorchRun:
    """A network as a function. It goes to its device at its first call, so a process may fork until then."""

    def __init__(self, model: Any, head: str | None, device: str | None) -> None:
        for weight in model.parameters():  # or they would be views of a file, which may be written over
            weight.data = weight.data.clone()
        tune_encoder(model, first_token_only=head in (TEXTS, CHOICES))
        self.model, self.head, self.device = model.eval(), head, device
        self.process: int | None = None  # the one that put it on its device

    def place(self) -> None:
        if self.process is None:
            self.model.to(pick_device(self.device))
            self.process = os.getpid()
        elif self.process != os.getpid() and self.model.device.type != "cpu":
            raise InputError('This model ran on a GPU before the process forked. Fork first, or pass device="cpu".')

    @torch.no_grad()
    def __call__(self, inputs: Inputs) -> np.ndarray:
        self.place()
        tensors = {name: torch.from_numpy(values).to(self.model.device) for name, values in inputs.items()}
        with fastest_products(self.model.device.type):
            first, *others = output_of(self.model, tensors, self.head)
        return (torch.stack([first, *others], -1) if others else first).float().cpu().numpy()


def open_network(name: str, device: str | None) -> tuple[Network, TaskKind, dict[str, Any]]:
    """Also returns what it keeps of its training."""
    config = load_config(name)
    kind = kind_of(name, config)
    tokenizer = load_tokenizer(name, **kind.tokenizer_options)
    model = load_weights(getattr(transformers, f"AutoModelFor{kind.head}"), name, config, whole=True)
    network = Network(
        tokenizer, TorchRun(model, kind.head, device), decoder_of(config, kind), limits_of(tokenizer, config)
    )
    return network, kind, getattr(config, "selfpretrain", {})
