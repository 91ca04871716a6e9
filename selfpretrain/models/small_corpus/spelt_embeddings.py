"""fastText-style spelling features for a tagger: each word piece's case, shape and affixes, which its id hides."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn

from selfpretrain_runtime.words import shape

MODULE_NAME = "spelling_embeddings"  # by its name, layer decay treats it as it does the other embeddings
MIN_PIECES = 2  # that must share a feature. That of a single piece says nothing that its id does not.


def features_of(piece: str) -> list[str]:
    """Return a word piece's shape, length, lowercase form, and prefixes and suffixes of 2 to 4 letters."""
    letters = piece.removeprefix("##") or piece
    lower, place = letters.lower(), "first" if letters == piece else "later"
    features = [f"{place} {shape(letters)}", f"{place} {len(letters)}", f"is {lower}"]
    features += [f"opens {lower[:size]}" for size in (2, 3, 4) if size <= len(lower)]
    return features + [f"closes {lower[-size:]}" for size in (2, 3, 4) if size <= len(lower)]


class SpeltEmbeddings(nn.Module):
    """Adds the sum of a word piece's feature embeddings to its word embedding. It attaches itself to `model`.

    Pieces that are spelt alike thus share vectors. These start at zero, so a pretrained model is unchanged at first.
    """

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__()
        table = model.get_input_embeddings()
        features = list(map(features_of, tokenizer.convert_ids_to_tokens(range(len(tokenizer)))))
        counts = Counter(name for names in features for name in names)
        shared = sorted(name for name, count in counts.items() if count >= MIN_PIECES)
        ids = {name: number for number, name in enumerate(shared, 1)}
        # [vocabulary, most features], padded with 0
        self.feature_ids = torch.zeros(table.num_embeddings, max(map(len, features)), dtype=torch.long)
        for piece, names in enumerate(features):
            self.feature_ids[piece, : len(names)] = torch.tensor([ids.get(name, 0) for name in names])
        self.weight = nn.Parameter(torch.zeros(len(ids) + 1, table.embedding_dim))
        self.table_name = next(name for name, module in model.named_modules() if module is table)
        model.add_module(MODULE_NAME, self)
        table.register_forward_hook(lambda _, inputs, vectors: vectors + self(inputs[0]).to(vectors.dtype))

    def forward(self, pieces: Tensor) -> Tensor:
        """Take token ids, [rows, length], to the sums of their feature embeddings, [rows, length, width]."""
        self.feature_ids = self.feature_ids.to(pieces.device)
        return self.summed(self.feature_ids[pieces.flatten()], self.weight).unflatten(0, pieces.shape)

    @staticmethod
    def summed(features: Tensor, weight: Tensor) -> Tensor:
        return nn.functional.embedding_bag(features.to(weight.device), weight, mode="sum", padding_idx=0)

    def fold(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return the state dict with the features added into the word embeddings, so that the saved model is stock."""
        weights, name = dict(weights), f"{self.table_name}.weight"
        weights[name] = weights[name] + self.summed(self.feature_ids, weights.pop(f"{MODULE_NAME}.weight"))
        return weights
