"""The reader's network: a small BiLSTM over whole words."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from selfpretrain_runtime.members.network import Inputs


@dataclass
class Sizes:
    features: int  # ids
    numbers: int  # given with each word
    states: int  # the width of the encoder's, or 0 without one
    embedding: int
    hidden: int
    layers: int
    dropout: float
    tags: list[str]  # or none, for answers


class BothWays(nn.Module):
    """Each row is turned round within its own length, so that padding reaches no word. Packing is much slower."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.forwards, self.backwards = (nn.LSTM(inputs, hidden, batch_first=True) for _ in range(2))

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        rows, width = inputs.shape[:2]
        order = ((lengths[:, None] - 1 - torch.arange(width)) % width + width * torch.arange(rows)[:, None]).flatten()

        def turned(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, order).view(rows, width, -1)

        return torch.cat([self.forwards(inputs)[0], turned(self.backwards(turned(inputs))[0])], -1)


class Network(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.table = nn.EmbeddingBag(sizes.features, sizes.embedding, mode="sum", padding_idx=0)
        nn.init.normal_(self.table.weight, std=0.05)
        self.from_states = nn.Linear(sizes.states, sizes.embedding) if sizes.states else None
        first = sizes.embedding + sizes.numbers + sizes.embedding * bool(sizes.numbers)
        widths = [first] + [2 * sizes.hidden] * (sizes.layers - 1)
        self.layers = nn.ModuleList(BothWays(width, sizes.hidden) for width in widths)
        self.head = nn.Linear(2 * sizes.hidden, len(sizes.tags) or 2)

    def thinned(self, values: Tensor) -> Tensor:
        """Dropout with one mask for all the words of a row, which takes far fewer random numbers."""
        return values * F.dropout(torch.ones_like(values[:, :1]), self.sizes.dropout, self.training)

    @torch.no_grad()
    def run(self, batch: Inputs) -> np.ndarray:
        return self.eval()(batch).numpy()

    def forward(self, arrays: Inputs) -> Tensor:
        """[rows, words, outputs]"""
        batch = {name: torch.from_numpy(values) for name, values in arrays.items()}
        ids, lengths = batch["ids"], batch["lengths"]
        inputs = self.table(ids.flatten(0, 1)).unflatten(0, ids.shape[:2])
        if self.from_states:
            inputs = inputs + self.from_states(self.thinned(batch["states"])) / 2
        inputs = self.thinned(inputs)
        if self.sizes.numbers:
            inputs = torch.cat([inputs, self.table(batch["asked"])[:, None].expand_as(inputs), batch["numbers"]], -1)
        for layer in self.layers:
            inputs = self.thinned(layer(inputs, lengths))
        return self.head(inputs)
