"""Load a member of a fit."""

from dataclasses import dataclass
from pathlib import Path

from selfpretrain.inference.fits.migration import type_of_member
from selfpretrain.models.applying import open_forward, open_network
from selfpretrain.models.config_facts import longest_input
from selfpretrain.models.placement import Placement
from selfpretrain.models.plain_loading import plain_config, plain_tokenizer
from selfpretrain.records import NETWORK_FILES, check_whole
from selfpretrain_runtime.encoding import Limits, Tokenizer
from selfpretrain_runtime.members.network import Forward, Network
from selfpretrain_runtime.members.reader import States
from selfpretrain_runtime.members.types import member_type_named
from selfpretrain_runtime.system import Model

WINDOW, OVERLAP = 128, 32  # tokens. The encoder under a BiLSTM reader reads long texts in such windows.


def load_word_states(name: str, tokenizer: Tokenizer, placement: Placement) -> States:
    """Load a checkpoint as the encoder that gives a reader one vector for each word."""
    config, run = plain_config(name), open_forward(name, None, tokenizer, placement)
    return States(tokenizer, run, Limits(min(WINDOW, longest_input(config)), OVERLAP), config.hidden_size)


@dataclass
class CheckpointBackend:
    """The runtime's `Backend` for a member's folder that holds a transformers checkpoint."""

    folder: Path
    placement: Placement

    def checkpoint(self) -> str:
        """Return the checkpoint's path, after checking that its files are whole."""
        check_whole(self.folder, NETWORK_FILES)
        return str(self.folder)

    def network(self) -> Network:
        """Load the checkpoint with its task head."""
        network, _kind, _input_format = open_network(self.checkpoint(), self.placement)
        return network

    def encoder(self) -> tuple[Tokenizer, Forward]:
        """Load the checkpoint without a head."""
        tokenizer = plain_tokenizer(name := self.checkpoint())
        return tokenizer, open_forward(name, None, tokenizer, self.placement)

    def word_states(self) -> States:
        name = self.checkpoint()
        return load_word_states(name, plain_tokenizer(name, add_prefix_space=True), self.placement)


def load_member(folder: Path, placement: Placement) -> Model:
    """Load the model in a member's folder, whatever its type."""
    member_type = member_type_named(type_of_member(folder))
    check_whole(folder, member_type.files)
    return member_type.load(folder, CheckpointBackend(folder, placement))
