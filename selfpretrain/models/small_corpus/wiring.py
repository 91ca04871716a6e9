"""Start a new encoder's first layer with attention that a short run would spend most of its steps finding."""

import math
from typing import Any

import torch
from torch import Tensor, nn

OFFSETS = (-1, 1, -2, 2)
MOST_WAVES, SLOWDOWN = 8, 0.55  # each wave's frequency against the one before
LOUDNESS = 2  # of positions and segments, against a word's entries
CANCELLING = 0.7  # a matching head subtracts this share, squared, of the word that it finds


def shift(frequencies: Tensor, offset: int) -> Tensor:
    """The rotation that turns a position's waves into those of the position `offset` further on."""
    cos, sin = torch.diag((frequencies * offset).cos()), torch.diag((frequencies * offset).sin())
    return torch.cat([torch.cat([cos, -sin], 1), torch.cat([sin, cos], 1)])


@torch.no_grad()
def wire_heads(model: Any, paired: bool) -> None:
    """Heads look at neighbours. With `paired`, half of them look for the same word in the other segment instead.

    The embeddings' last columns are given over to sine waves of the position, and the one before to the segment.
    """
    base, heads = model.base_model, model.config.num_attention_heads
    words, positions, segments = (
        getattr(base.embeddings, f"{name}_embeddings").weight for name in ("word", "position", "token_type")
    )
    width, size = words.shape[1], model.config.hidden_size // heads
    frequencies = math.pi / 2 * SLOWDOWN ** torch.arange(min(MOST_WAVES, size // 2, width // 8))
    segment = width - 2 * len(frequencies) - 1
    angles, loudness = torch.arange(len(positions))[:, None] * frequencies, LOUDNESS * words[:, :segment].std()
    words[:, segment:] = positions[:, segment:] = segments[:, segment:] = 0
    positions[:, segment + 1 :] = loudness * torch.cat([angles.cos(), angles.sin()], 1)
    matching = heads // 2 if paired and len(segments) > 1 else 0
    if matching:
        segments[:2, segment] = loudness * torch.tensor([1, -1])

    columns = torch.eye(width)  # where each column of the embeddings lies in the first layer's input
    if hasattr(base, "embeddings_project"):
        columns = nn.init.orthogonal_(base.embeddings_project.weight).T
    attention = base.encoder.layer[0].attention
    query, key, value = (
        getattr(attention.self, name).weight.view(heads, size, -1) for name in ("query", "key", "value")
    )
    waves = columns[segment + 1 :]
    for head in range(heads - matching):
        query[head, : len(waves)] += shift(frequencies, OFFSETS[head % len(OFFSETS)]) @ waves
        key[head, : len(waves)] += waves
    for head in range(heads - matching, heads):
        view = nn.init.orthogonal_(torch.empty(size - 1, segment)) @ columns[:segment]
        query[head], key[head] = (torch.cat([view, sign * 2 * columns[segment, None]]) for sign in (1, -1))
        value[head, :-1] += CANCELLING * view
        attention.output.dense.weight.view(-1, heads, size)[:, head, :-1] -= CANCELLING * view.T
