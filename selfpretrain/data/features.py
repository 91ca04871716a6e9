"""A split's model inputs, cached by content and memory-mapped."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import datasets
import numpy as np

from selfpretrain.data.task import Split
from selfpretrain.data.vocabulary import tokenizer_digest
from selfpretrain.errors import InputError
from selfpretrain.storage import cached

INPUTS = ("input_ids", "attention_mask", "token_type_ids")
TARGETS = ("labels", "start_positions", "end_positions")

# Takes a batch of examples. Returns one row a feature, with `example` (its place in the batch) and `length`.
Encode = Callable[[dict[str, list[Any]]], dict[str, list[Any]]]


@dataclass
class Features:
    split: Split
    dataset: Any

    def __len__(self) -> int:
        return len(self.dataset)

    @property
    def examples(self) -> int:
        return len(self.split)

    @property
    def cut_share(self) -> float:
        """Of the examples, those that lost tokens to the length limit."""
        if "cut" not in self.dataset.column_names:
            return 0.0
        return len(set(self.column("example")[self.column("cut")])) / len(set(self.column("example")))

    def column(self, name: str) -> np.ndarray:
        return self.dataset.data.column(name).to_numpy()

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.column("length")

    def only(self, names: tuple[str, ...]) -> Any:
        return only(self.dataset, names)


def only(dataset: Any, names: tuple[str, ...]) -> Any:
    return dataset.select_columns([name for name in dataset.column_names if name in names])


def encode_split(split: Split, encode: Encode, tokenizer: Any, settings: Any, swapped: bool = False) -> Features:
    """`settings` holds whatever else `encode` depends on. With `swapped`, each pair comes in both orders."""
    if swapped and len(split.text_layout["text_columns"]) != 2:
        raise InputError(f"swap_pairs needs two text columns, which {split.source} does not have.")

    def numbered(batch: dict[str, list[Any]], places: list[int]) -> dict[str, list[Any]]:
        if swapped:
            texts = batch["text"] + [pair[::-1] for pair in batch["text"]]
            batch, places = {"text": texts, "label": batch["label"] * 2}, places * 2
        features = dict(encode(batch))
        return features | {"example": [places[place] for place in features["example"]]}

    def build(folder: Path) -> None:
        split.dataset.map(
            numbered,
            batched=True,
            with_indices=True,
            remove_columns=split.dataset.column_names,
            cache_file_name=str(folder / "features.arrow"),
            new_fingerprint=folder.stem,
            desc="Tokenising",
        )

    key = [split.fingerprint(labels=True), tokenizer_digest(tokenizer), settings, swapped]
    return Features(split, datasets.Dataset.from_file(str(cached("features", key, build) / "features.arrow")))
