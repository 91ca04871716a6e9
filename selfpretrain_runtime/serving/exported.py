"""Load an export. Its system.json names the members, and each has a folder with its arrays and its ONNX network."""

import ctypes
import json
import os
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from selfpretrain_runtime.encoding import Limits
from selfpretrain_runtime.errors import InputError
from selfpretrain_runtime.kinds.answers import Answers
from selfpretrain_runtime.kinds.choices import Choices
from selfpretrain_runtime.kinds.decoder import Decoder
from selfpretrain_runtime.kinds.tags import Scheme, Tags
from selfpretrain_runtime.kinds.texts import Classes, Labels, Numbers
from selfpretrain_runtime.members.network import Inputs, Network, padded
from selfpretrain_runtime.members.reader import States
from selfpretrain_runtime.members.types import member_type_named
from selfpretrain_runtime.system import Model, System
from selfpretrain_runtime.threads import cores

FILE, MEMBERS, FORMAT = "system.json", "members", 1
MEMBER, GRAPH, TOKENIZER = "member.json", "model.onnx", "tokenizer.json"  # in a member's folder
MOST_THREADS = 8  # for one network, by default
DECODERS = {decoder.__name__: decoder for decoder in (Classes, Labels, Numbers, Tags, Answers, Choices)}
SESSIONS: weakref.WeakSet[Any] = weakref.WeakSet()  # all the open ones of ONNX Runtime


def never_close_sessions() -> None:
    """Keep ONNX Runtime's sessions alive for ever in a forked child.

    The child lacks its parent's threads, and closing a session would wait for them without end.
    """
    for session in SESSIONS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=never_close_sessions)


@dataclass
class PlainTokenizer:
    """The runtime's `Tokenizer`, made without transformers."""

    backend_tokenizer: Any
    model_input_names: list[str]
    pad_token_id: int


class OnnxRun:
    """A forward pass that ONNX Runtime computes on the CPU."""

    def __init__(self, file: Path, threads: int | None, is_int8: bool = False) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or min(cores(), MOST_THREADS)
        options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads would slow the next member
        options.enable_mem_pattern = False  # it would keep a plan for every shape of batch
        self.session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        self.is_int8 = is_int8
        SESSIONS.add(self.session)

    def together(self, inputs: Inputs) -> np.ndarray:
        """Run a whole batch at once. Several outputs are stacked on a last axis."""
        first, *others = self.session.run(None, inputs)
        return np.stack([first, *others], -1) if others else first

    def __call__(self, inputs: Inputs) -> np.ndarray:
        """Run a batch. In int8 each row goes alone, as the rounding depends on the range of the whole batch."""
        if not self.is_int8:
            return self.together(inputs)
        rows = []
        for place, length in enumerate(inputs["attention_mask"].sum(1)):
            rows.append(self.together({name: values[place : place + 1, :length] for name, values in inputs.items()})[0])
        return padded(rows, np.float32)


def read(file: Path) -> dict[str, Any]:
    """Read a JSON object."""
    return dict(json.loads(file.read_bytes()))


def decoder_from(stored: dict[str, Any]) -> Decoder:
    """Rebuild the decoder that an export has stored."""
    scheme = {"scheme": Scheme(**stored["scheme"])} if stored.get("scheme") else {}
    return DECODERS[stored["type"]].of(stored | scheme)


@dataclass
class OnnxBackend:
    """The `Backend` for the folder of an exported member."""

    folder: Path
    stored: dict[str, Any]  # its member.json, in which `padding` is the pad token's id and `width` the hidden size
    threads: int | None

    def encoder(self) -> tuple[PlainTokenizer, OnnxRun]:
        tokenizer = tokenizers.Tokenizer.from_file(str(self.folder / TOKENIZER))
        run = OnnxRun(self.folder / GRAPH, self.threads, self.stored["int8"])
        return PlainTokenizer(tokenizer, self.stored["inputs"], self.stored["padding"]), run

    def network(self) -> Network:
        return Network(*self.encoder(), decoder_from(self.stored["decoder"]), Limits(**self.stored["limits"]))

    def word_states(self) -> States:
        return States(*self.encoder(), Limits(**self.stored["limits"]), self.stored["width"])


def open_member(folder: Path, threads: int | None) -> Model:
    """Load one member of an export."""
    stored = read(folder / MEMBER)
    return member_type_named(stored["type"]).load(folder, OnnxBackend(folder, stored, threads))


def open_export(folder: Path, threads: int | None = None) -> System:
    """Load the system in an export's folder. Any failure becomes an InputError that says what to do."""
    if not (folder / FILE).is_file():
        raise InputError(f"{folder} has no {FILE}. Name a folder that `selfpretrain export` wrote.")
    try:
        stored = read(folder / FILE)
        if stored["format"] > FORMAT:
            raise ValueError("a later release wrote it")
        models = {name: open_member(folder / MEMBERS / name, threads) for name in stored["members"]}
    except ImportError as error:
        raise InputError(f"An export needs {error.name}. Run: pip install -r {folder / 'requirements.txt'}") from None
    except Exception as error:  # each library has errors of its own
        raise InputError(f"{folder}: cannot load it ({error}). Copy the whole folder, or export again.") from None
    return System.of(stored["kind"], decoder_from(stored["decoder"]), stored["trained"], stored["weightings"], models)
