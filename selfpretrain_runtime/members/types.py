"""The table of the types of model that a fit can save. `load`, `push` and `export` all go by it.

To add a type, write its class in this folder, with `logits(examples)`, `save(folder)` and `load(folder)` as in
`crf.py`, and add its row to `MEMBER_TYPES`. Its files must be named `*.safetensors`, as no others are copied into the
ensemble's folder. It may import only what an export installs: numpy, regex, safetensors and tokenizers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from selfpretrain_runtime.encoding import Tokenizer
from selfpretrain_runtime.errors import InputError
from selfpretrain_runtime.members import crf, frozen, linear, reader, table
from selfpretrain_runtime.members.network import Forward, Network
from selfpretrain_runtime.system import Model


class Backend(Protocol):
    """Loads the transformer in one member's folder: from a checkpoint for a fit, and from a graph for an export."""

    def network(self) -> Network:
        """Load it with its head for the task."""

    def encoder(self) -> tuple[Tokenizer, Forward]:
        """Load it without a head. The function gives the last hidden states."""

    def word_states(self) -> reader.States:
        """Load it without a head, to give one vector for each word."""


@dataclass(frozen=True, kw_only=True)
class MemberType:
    """How one type of model is saved and loaded."""

    model_class: type
    files: tuple[str, ...]  # that it saves, beside those of a transformer
    load: Callable[[Path, Backend], Model]
    holds_text: bool = True  # its files give away words of the training text, so `push` and `export` warn of them
    # From a loaded model to its part with a `tokenizer`, a `run` and `limits`, which `export` writes as ONNX.
    transformer_of: Callable[[Any], Any] = lambda model: None


# A key is the `type` in a member's member.json.
MEMBER_TYPES = {
    "linear": MemberType(
        model_class=linear.Linear,
        files=(linear.FILE,),
        load=lambda folder, backend: linear.Linear.load(folder),
    ),
    "table": MemberType(
        model_class=table.Table,
        files=(linear.FILE, table.FILE),
        load=lambda folder, backend: table.Table.load(folder),
    ),
    "crf": MemberType(
        model_class=crf.Crf,
        files=(crf.FILE,),
        load=lambda folder, backend: crf.Crf.load(folder),
    ),
    "frozen": MemberType(
        model_class=frozen.Frozen,
        files=(frozen.FILE,),
        load=lambda folder, backend: frozen.Frozen.load(folder, *backend.encoder()),
        holds_text=False,
        transformer_of=lambda model: model.vectors,
    ),
    "reader": MemberType(
        model_class=reader.Reader,
        files=(reader.FILE,),
        load=lambda folder, backend: reader.Reader.load(folder, backend.word_states),
        transformer_of=lambda model: model.states,
    ),
    "network": MemberType(
        model_class=Network,
        files=(),
        load=lambda folder, backend: backend.network(),
        holds_text=False,
        transformer_of=lambda model: model,
    ),
}


def member_type_named(name: str) -> MemberType:
    """Return the row of `MEMBER_TYPES` for the `type` of a saved member."""
    if name not in MEMBER_TYPES:
        raise InputError(f"{name} is not a type of member that this selfpretrain knows.")
    return MEMBER_TYPES[name]


def type_name_of(model: Model) -> str:
    """Return the key of `MEMBER_TYPES` for a loaded model."""
    return next(name for name, member_type in MEMBER_TYPES.items() if type(model) is member_type.model_class)
