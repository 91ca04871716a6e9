"""Let a tagger see the case, the shape and the letters of each piece, which its id alone hides."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn

from selfpretrain_runtime.words import shape

NAME = "spelling_embeddings"  # by its name, layer decay treats it as it does the other embeddings
FEWEST_PIECES = 2  # a feature of one piece says nothing that its id does not


def features_of(piece: str) -> list[str]:
    letters = piece.removeprefix("##") or piece
    lower, place = letters.lower(), "first" if letters == piece else "later"
    features = [f"{place} {shape(letters)}", f"{place} {len(letters)}", f"is {lower}"]
    features += [f"opens {lower[:size]}" for size in (2, 3, 4) if size <= len(lower)]
    return features + [f"closes {lower[-size:]}" for size in (2, 3, 4) if size <= len(lower)]


class SpeltEmbeddings(nn.Module):
    """Pieces that are spelt alike share vectors, which start at zero and are added to their own."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__()
        table = model.get_input_embeddings()
        features = list(map(features_of, tokenizer.convert_ids_to_tokens(range(len(tokenizer)))))
        counts = Counter(name for own in features for name in own)
        shared = sorted(name for name, count in counts.items() if count >= FEWEST_PIECES)
        ids = {name: number for number, name in enumerate(shared, 1)}
        self.of_piece = torch.zeros(table.num_embeddings, max(map(len, features)), dtype=torch.long)
        for piece, own in enumerate(features):
            self.of_piece[piece, : len(own)] = torch.tensor([ids.get(name, 0) for name in own])
        self.weight = nn.Parameter(torch.zeros(len(ids) + 1, table.embedding_dim))
        self.table_name = next(name for name, module in model.named_modules() if module is table)
        model.add_module(NAME, self)
        table.register_forward_hook(lambda _, inputs, vectors: vectors + self(inputs[0]).to(vectors.dtype))

    def forward(self, pieces: Tensor) -> Tensor:
        self.of_piece = self.of_piece.to(pieces.device)
        return self.summed(self.of_piece[pieces.flatten()], self.weight).unflatten(0, pieces.shape)

    @staticmethod
    def summed(features: Tensor, weight: Tensor) -> Tensor:
        return nn.functional.embedding_bag(features.to(weight.device), weight, mode="sum", padding_idx=0)

    def fold(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Into the table of embeddings, so that the saved model is stock."""
        weights, name = dict(weights), f"{self.table_name}.weight"
        weights[name] = weights[name] + self.summed(self.of_piece, weights.pop(f"{NAME}.weight"))
        return weights
