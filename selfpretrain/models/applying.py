"""Wrap a finetuned checkpoint as the NumPy-in, NumPy-out function that `selfpretrain_runtime` predicts with."""

import os
from typing import Any

import numpy as np
import torch
import transformers

from selfpretrain.errors import InputError
from selfpretrain.models.devices import pick_device
from selfpretrain.models.fast_encoder import use_fast_layers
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

DEFAULT_DOC_STRIDE = 128  # tokens that two windows share, for a model that we did not train


class NoHead(InputError):
    """The checkpoint loads, but has no head that `predict` can use."""


def kind_of(name: str, config: Any) -> TaskKind:
    """Return the kind of task that a checkpoint's head solves. Raise NoHead if there is none."""
    classes = config.architectures or []
    matching = [kind for kind in KINDS.values() if any(class_name.endswith(kind.head) for class_name in classes)]
    trained_for = getattr(config, "selfpretrain", {}).get("kind")
    if trained_for and not matching:
        raise NoHead(
            f"{name} has a model class that only its training script defines. Run that script with --do_predict."
        )
    if not matching:
        raise NoHead(f"{name} has no head that predicts labels. Finetune it first.")
    if trained_for == "multitask":
        raise NoHead(f"{name} holds several tasks. Name one of the models in its tasks folder.")
    if not matching[0].columns:  # a sequence classifier, whose head several kinds share
        return KINDS[kind_of_classifier(config)]
    return next((kind for kind in matching if kind.name == trained_for), matching[0])


def limits_of(tokenizer: Any, config: Any) -> Limits:
    """Return a checkpoint's maximum input length, and how it splits longer texts into windows."""
    trained = getattr(config, "selfpretrain", {})
    length = min(tokenizer.model_max_length, longest_input(config))
    return Limits(length, trained.get("doc_stride", DEFAULT_DOC_STRIDE), trained.get("windows"))


def output_of(model: Any, inputs: dict[str, torch.Tensor], head: str | None) -> list[torch.Tensor]:
    """Run the model, and return its logits, or for questions its start and end logits.

    With no `head`, return the last hidden state, [rows, length, width].
    """
    if head == CHOICES:  # a row is one choice with its context, so there may be any number of choices
        inputs = {name: values[:, None] for name, values in inputs.items()}
    output = model(**inputs)
    if head is None:
        return [output.last_hidden_state]
    return [output.logits] if "logits" in output else [output.start_logits, output.end_logits]


class TorchForward:
    """A model as a function from NumPy inputs to NumPy outputs.

    It moves to its device at the first call, so a process may fork until then.
    """

    def __init__(self, model: Any, head: str | None, device: str | None) -> None:
        for weight in model.parameters():  # they are memory-mapped from a file, which may be overwritten
            weight.data = weight.data.clone()
        use_fast_layers(model, first_token_only=head in (TEXTS, CHOICES))
        self.model, self.head, self.device = model.eval(), head, device
        self.process: int | None = None  # the id of the process that moved it to its device

    def move_to_device(self) -> None:
        """Move the model to its device, once. A forked process cannot use its parent's GPU."""
        if self.process is None:
            self.model.to(pick_device(self.device))
            self.process = os.getpid()
        elif self.process != os.getpid() and self.model.device.type != "cpu":
            raise InputError('This model ran on a GPU before the process forked. Fork first, or pass device="cpu".')

    @torch.no_grad()
    def __call__(self, inputs: Inputs) -> np.ndarray:
        self.move_to_device()
        tensors = {name: torch.from_numpy(values).to(self.model.device) for name, values in inputs.items()}
        with fastest_products(self.model.device.type):
            first, *others = output_of(self.model, tensors, self.head)
        return (torch.stack([first, *others], -1) if others else first).float().cpu().numpy()


def open_network(name: str, device: str | None) -> tuple[Network, TaskKind, dict[str, Any]]:
    """Load a checkpoint for prediction. Return it, its kind of task, and the `selfpretrain` part of its config."""
    config = load_config(name)
    kind = kind_of(name, config)
    tokenizer = load_tokenizer(name, **kind.tokenizer_options)
    model = load_weights(getattr(transformers, f"AutoModelFor{kind.head}"), name, config, require_head=True)
    network = Network(
        tokenizer, TorchForward(model, kind.head, device), decoder_of(config, kind), limits_of(tokenizer, config)
    )
    return network, kind, getattr(config, "selfpretrain", {})
