"""Load a member of a fit, with torch running any transformer that it has.

torch and transformers are imported only for such a member, so that a fit's first linear models do not wait for them.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfpretrain.inference.fits.migration import type_of_member
from selfpretrain.records import NETWORK_FILES, check_whole
from selfpretrain_runtime.encoding import Limits, Tokenizer
from selfpretrain_runtime.members.network import Forward, Network
from selfpretrain_runtime.members.reader import States
from selfpretrain_runtime.members.types import member_type_named
from selfpretrain_runtime.system import Model

WINDOW, OVERLAP = 128, 32  # tokens. The encoder under a BiLSTM reader reads long texts in such windows.


def load_encoder(
    name: str, device: str | None, unspaced: bool = False, **tokenizer_options: Any
) -> tuple[Tokenizer, Forward, Any]:
    """Return a checkpoint's tokenizer, a function that gives its last hidden states, and its config.

    The function takes the tokenizer's arrays by name. `unspaced` is for languages such as Japanese, which have no
    spaces between words. It changes the tokenizer itself, so a saved copy needs no such option.
    """
    import transformers

    from selfpretrain.models.applying import TorchForward
    from selfpretrain.models.loading import load_config, load_tokenizer, load_weights
    from selfpretrain.models.sentence_encoders import for_unspaced_words

    config, tokenizer = load_config(name), load_tokenizer(name, **tokenizer_options)
    tokenizer = for_unspaced_words(tokenizer) if unspaced else tokenizer
    encoder = load_weights(transformers.AutoModel, name, config)
    return tokenizer, TorchForward(encoder, head=None, device=device), config


def load_word_states(name: str, device: str | None, unspaced: bool = False) -> States:
    """Load a checkpoint as the encoder that gives a reader one vector for each word."""
    from selfpretrain.models.loading import longest_input

    tokenizer, run, config = load_encoder(name, device, unspaced, add_prefix_space=True)
    return States(tokenizer, run, Limits(min(WINDOW, longest_input(config)), OVERLAP), config.hidden_size)


@dataclass
class TorchBackend:
    """The runtime's `Backend` for a member's folder that holds a transformers checkpoint."""

    folder: Path
    device: str | None

    def checkpoint(self) -> str:
        """Return the checkpoint's path, after checking that its files are whole."""
        check_whole(self.folder, NETWORK_FILES)
        return str(self.folder)

    def network(self) -> Network:
        """Load the checkpoint with its task head."""
        from selfpretrain.models.applying import open_network

        network, _kind, _input_format = open_network(self.checkpoint(), self.device)
        return network

    def encoder(self) -> tuple[Tokenizer, Forward]:
        """Load the checkpoint without a head."""
        tokenizer, forward, _config = load_encoder(self.checkpoint(), self.device)
        return tokenizer, forward

    def word_states(self) -> States:
        return load_word_states(self.checkpoint(), self.device)


def load_member(folder: Path, device: str | None) -> Model:
    """Load the model in a member's folder, whatever its type."""
    member_type = member_type_named(type_of_member(folder))
    check_whole(folder, member_type.files)
    return member_type.load(folder, TorchBackend(folder, device))
