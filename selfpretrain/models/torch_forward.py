"""Apply a network with torch: on a GPU, or on a CPU if `onnx_graph.py` does not know its architecture."""

import os
from typing import Any

import numpy as np
import torch
import transformers

from selfpretrain.errors import InputError
from selfpretrain.models.devices import pick_device, use_threads
from selfpretrain.models.fast_encoder import use_fast_layers
from selfpretrain.models.loading import load_config, load_weights
from selfpretrain.models.onednn import fastest_products
from selfpretrain.models.placement import Placement
from selfpretrain.tasks.kind import CHOICES, TEXTS
from selfpretrain_runtime.members.network import Inputs


def load_model(name: str, head: str | None, **options: Any) -> Any:
    """Load a checkpoint with its trained head, or as a bare encoder. `options` override its config."""
    model_class = getattr(transformers, f"AutoModelFor{head}" if head else "AutoModel")
    return load_weights(model_class, name, load_config(name, **options), require_head=bool(head))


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

    def __init__(self, name: str, head: str | None, placement: Placement) -> None:
        use_threads(placement.threads)
        model = load_model(name, head)
        for weight in model.parameters():  # they are memory-mapped from a file, which may be overwritten
            weight.data = weight.data.clone()
        use_fast_layers(model, first_token_only=head in (TEXTS, CHOICES))
        self.model, self.head, self.device = model.eval(), head, placement.device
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
