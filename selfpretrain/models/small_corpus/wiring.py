"""A structured initialisation of the first layer's attention, in the spirit of mimetic initialisation.

A short run would spend most of its steps on finding positional heads, which attend to a neighbour, and duplicate-token
heads, which attend to the same word elsewhere. Here they are built by hand, and are then trained as usual.
"""

import logging
import math
from typing import Any

import torch
from torch import Tensor, nn

from selfpretrain.models.fast_encoder import BERT_LIKE

log = logging.getLogger(__name__)

OFFSETS = (-1, 1, -2, 2)  # the neighbour that each positional head attends to
WINDOW_OFFSETS = (-3, 3, 0)  # the centre of the tokens that each window head attends to
FAST_FREQUENCIES = 3  # that a window head leaves out
MAX_FREQUENCIES, FREQUENCY_RATIO = 8, 0.55  # of the sinusoids. Each has this share of the frequency of the one before.
AMPLITUDE = 2  # of the position and segment columns, in standard deviations of the word embeddings
CANCELLING = 0.7  # a matching head subtracts this share, squared, of the word that it finds


def rotation(frequencies: Tensor, offset: int) -> Tensor:
    """Return the square matrix that moves a sinusoidal position encoding by `offset`."""
    cos, sin = torch.diag((frequencies * offset).cos()), torch.diag((frequencies * offset).sin())
    return torch.cat([torch.cat([cos, -sin], 1), torch.cat([sin, cos], 1)])


@torch.no_grad()
def wire_heads(model: Any, paired: bool, window_heads: bool | None = None) -> None:
    """Make each head of the first layer attend to one neighbour of a token.

    With `paired`, half of the heads attend to the same word in the other segment instead. The embeddings' last columns
    are given over to a sinusoidal position encoding, and the column before them to the segment.
    With `window_heads`, all heads but one of the second layer attend to a few tokens before, after or around a token.
    They can then count the matches near it, which is how an answer is found.
    """
    if model.config.model_type not in BERT_LIKE:
        log.warning("wired_heads is off: it needs BERT's layers, which a %s does not have.", model.config.model_type)
        return
    base, heads = model.base_model, model.config.num_attention_heads
    words, positions, segments = (
        getattr(base.embeddings, f"{name}_embeddings").weight for name in ("word", "position", "token_type")
    )
    width, head_size = words.shape[1], model.config.hidden_size // heads
    frequencies = math.pi / 2 * FREQUENCY_RATIO ** torch.arange(min(MAX_FREQUENCIES, head_size // 2, width // 8))
    segment = width - 2 * len(frequencies) - 1  # the segment's column
    angles = torch.arange(len(positions))[:, None] * frequencies
    amplitude = AMPLITUDE * words[:, :segment].std()
    words[:, segment:] = positions[:, segment:] = segments[:, segment:] = 0
    positions[:, segment + 1 :] = amplitude * torch.cat([angles.cos(), angles.sin()], 1)
    matching = heads // 2 if paired and len(segments) > 1 else 0  # the number of matching heads
    if matching:
        segments[:2, segment] = amplitude * torch.tensor([1, -1])

    columns = torch.eye(width)  # where each column of the embeddings lies in the first layer's input
    if hasattr(base, "embeddings_project"):
        columns = nn.init.orthogonal_(base.embeddings_project.weight).T
    attention = base.encoder.layer[0].attention
    query, key, value = (
        getattr(attention.self, name).weight.view(heads, head_size, -1) for name in ("query", "key", "value")
    )
    sinusoids = columns[segment + 1 :]
    # A positional head's query is its own position, shifted. Its key is the plain position.
    for head in range(heads - matching):
        query[head, : len(sinusoids)] += rotation(frequencies, OFFSETS[head % len(OFFSETS)]) @ sinusoids
        key[head, : len(sinusoids)] += sinusoids
    if window_heads and len(base.encoder.layer) > 1:
        second = base.encoder.layer[1].attention.self
        queries, keys = (part.weight.view(heads, head_size, -1) for part in (second.query, second.key))
        # Without its fastest sinusoids, a head's attention is a broad bump in place of one position.
        slow = (torch.arange(len(frequencies)) >= FAST_FREQUENCIES).repeat(2)[:, None]
        for head in range(heads - 1):
            centre = WINDOW_OFFSETS[head % len(WINDOW_OFFSETS)]
            queries[head, : len(sinusoids)] += slow * (rotation(frequencies, centre) @ sinusoids)
            keys[head, : len(sinusoids)] += slow * sinusoids
    # A matching head's query and key are one random projection of the word, and the segment with opposite signs.
    for head in range(heads - matching, heads):
        projection = nn.init.orthogonal_(torch.empty(head_size - 1, segment)) @ columns[:segment]
        query[head], key[head] = (torch.cat([projection, sign * 2 * columns[segment, None]]) for sign in (1, -1))
        value[head, :-1] += CANCELLING * projection
        attention.output.dense.weight.view(-1, heads, head_size)[:, head, :-1] -= CANCELLING * projection.T
