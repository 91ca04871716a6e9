"""The network of `fit`'s reader: a small BiLSTM over whole words, which tags them or finds an answer among them.

`selfpretrain_runtime/members/bilstm.py` computes the same in NumPy, from the weights under the same names.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from selfpretrain_runtime.members.network import Inputs


@dataclass
class Sizes:
    """The network's hyperparameters, which are stored with its weights."""

    features: int  # the number of feature ids, of which 0 is padding
    numbers: int  # numeric features of each word, which say how it matches the question
    states: int  # the width of the encoder's hidden states, or 0 without an encoder
    embedding: int
    hidden: int
    layers: int
    dropout: float
    tags: list[str]  # empty for question answering


class BiLSTMLayer(nn.Module):
    """A bidirectional LSTM layer, from [rows, words, inputs] to [rows, words, 2 * hidden].

    Each row is reversed within its own length, so that padding reaches no word. Packed sequences are much slower.
    """

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.forwards, self.backwards = (nn.LSTM(inputs, hidden, batch_first=True) for _ in range(2))

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        rows, words = inputs.shape[:2]
        reversed_positions = (lengths[:, None] - 1 - torch.arange(words)) % words
        order = (reversed_positions + words * torch.arange(rows)[:, None]).flatten()

        def reverse(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, order).view(rows, words, -1)

        return torch.cat([self.forwards(inputs)[0], reverse(self.backwards(reverse(inputs))[0])], -1)


class Network(nn.Module):
    """Sums each word's feature embeddings, adds an encoder's states if there are any, and runs the BiLSTM on that."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.table = nn.EmbeddingBag(sizes.features, sizes.embedding, mode="sum", padding_idx=0)
        nn.init.normal_(self.table.weight, std=0.05)
        self.from_states = nn.Linear(sizes.states, sizes.embedding) if sizes.states else None
        question_width = sizes.embedding + sizes.numbers if sizes.numbers else 0
        widths = [sizes.embedding + question_width] + [2 * sizes.hidden] * (sizes.layers - 1)
        self.layers = nn.ModuleList(BiLSTMLayer(width, sizes.hidden) for width in widths)
        self.head = nn.Linear(2 * sizes.hidden, len(sizes.tags) or 2)

    def locked_dropout(self, values: Tensor) -> Tensor:
        """Apply variational (locked) dropout: one mask for all the words of a row, which takes few random numbers."""
        return values * F.dropout(torch.ones_like(values[:, :1]), self.sizes.dropout, self.training)

    @torch.no_grad()
    def run(self, batch: Inputs) -> np.ndarray:
        """Return the logits in evaluation mode, as a NumPy array."""
        return self.eval()(batch).numpy()

    def forward(self, arrays: Inputs) -> Tensor:
        """Return the logits, [rows, words, tags], or [rows, words, 2] for an answer's start and end.

        `arrays` has the rows' `lengths`, and for each word its feature `ids` and any encoder `states`, both
        [rows, words, ...]. Questions add `numbers` for each word, and their own feature ids in `asked`, [rows, ids].
        """
        batch = {name: torch.from_numpy(values) for name, values in arrays.items()}
        ids, lengths = batch["ids"], batch["lengths"]
        inputs = self.table(ids.flatten(0, 1)).unflatten(0, ids.shape[:2])
        if self.from_states:
            inputs = inputs + self.from_states(self.locked_dropout(batch["states"])) / 2
        inputs = self.locked_dropout(inputs)
        if self.sizes.numbers:
            question = self.table(batch["asked"])[:, None].expand_as(inputs)
            inputs = torch.cat([inputs, question, batch["numbers"]], -1)
        for layer in self.layers:
            inputs = self.locked_dropout(layer(inputs, lengths))
        return self.head(inputs)
