"""Load an export. Its system.json names the members, and each has a folder with its arrays and its ONNX network."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tokenizers

from selfpretrain_runtime.encoding import Limits, PlainTokenizer
from selfpretrain_runtime.errors import InputError
from selfpretrain_runtime.kinds.answers import Answers
from selfpretrain_runtime.kinds.choices import Choices
from selfpretrain_runtime.kinds.decoder import Decoder
from selfpretrain_runtime.kinds.tags import Scheme, Tags
from selfpretrain_runtime.kinds.texts import Classes, Labels, Numbers
from selfpretrain_runtime.members.network import Network
from selfpretrain_runtime.members.onnx_run import OnnxRun
from selfpretrain_runtime.members.reader import States
from selfpretrain_runtime.members.types import member_type_named
from selfpretrain_runtime.system import Model, System

FILE, MEMBERS, FORMAT = "system.json", "members", 2
MEMBER, GRAPH, TOKENIZER = "member.json", "model.onnx", "tokenizer.json"  # in a member's folder
DECODERS = {decoder.__name__: decoder for decoder in (Classes, Labels, Numbers, Tags, Answers, Choices)}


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
    # Its member.json. `padding` is the pad token's id, `width` the hidden size, and `int8` marks a graph that rounds
    # by the range of a whole batch.
    stored: dict[str, Any]
    threads: int | None

    def encoder(self) -> tuple[PlainTokenizer, OnnxRun]:
        tokenizer = tokenizers.Tokenizer.from_file(str(self.folder / TOKENIZER))
        run = OnnxRun(self.folder / GRAPH, self.threads, one_at_a_time=self.stored["int8"])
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
