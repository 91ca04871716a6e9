"""Tokenize a split into model inputs, which are cached by content and memory-mapped.

A "feature" is one tokenized row. An example gives several when a long text is read in windows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import datasets
import numpy as np

from selfpretrain.data.splits import Split
from selfpretrain.data.vocabulary import tokenizer_digest
from selfpretrain.storage import cached
from selfpretrain_runtime.encoding import Rows

INPUTS = ("input_ids", "attention_mask", "token_type_ids")
TARGETS = ("labels", "start_positions", "end_positions")

# Turns a batch of examples into features. Beside the model's inputs, it returns the columns `example` (the feature's
# example, as its place in the batch), `length` (in tokens) and perhaps `cut` (whether it was truncated).
Preprocess = Callable[[Rows], Rows]


def select_columns(dataset: datasets.Dataset, names: tuple[str, ...]) -> datasets.Dataset:
    """Return the dataset with only those of the named columns that it has."""
    return dataset.select_columns([name for name in dataset.column_names if name in names])


def column_array(dataset: datasets.Dataset, name: str) -> np.ndarray:
    return dataset.with_format("arrow", columns=[name])[:][name].to_numpy()


def token_counts(dataset: datasets.Dataset) -> np.ndarray:
    """Return the length of each feature, also for a dataset that a script has tokenized in its own way."""
    if "length" in dataset.column_names:
        return column_array(dataset, "length")
    return np.array([np.size(row) for row in dataset["input_ids"]])


@dataclass
class Features:
    """A tokenized dataset, with the split that it was made from."""

    split: Split
    dataset: datasets.Dataset

    def __len__(self) -> int:
        return len(self.dataset)

    @cached_property
    def lengths(self) -> np.ndarray:
        return token_counts(self.dataset)

    @cached_property
    def example_numbers(self) -> np.ndarray:
        """For each feature, the place of its example in the split."""
        return column_array(self.dataset, "example")

    @property
    def truncated_share(self) -> float:
        """The share of the examples that lost tokens to the length limit."""
        if "cut" not in self.dataset.column_names:
            return 0.0
        truncated = self.example_numbers[column_array(self.dataset, "cut")]
        return len(np.unique(truncated)) / len(np.unique(self.example_numbers))


def tokenize_split(
    dataset: datasets.Dataset,
    name: str,
    preprocess: Preprocess,
    tokenizer: Any,
    cache_key: Any,
    swap_pairs: bool = False,
    workers: int | None = None,
) -> datasets.Dataset:
    """Return the features of a dataset of examples, as the split `name`.

    `cache_key` holds whatever else `preprocess` depends on. With `swap_pairs`, each pair comes in both orders.
    """

    def with_example_numbers(examples: Rows, numbers: list[int]) -> Rows:
        if swap_pairs:
            texts = examples["text"] + [pair[::-1] for pair in examples["text"]]
            examples, numbers = {"text": texts, "label": examples["label"] * 2}, numbers * 2
        features = dict(preprocess(examples))
        return features | {"example": [numbers[place] for place in features["example"]]}

    def build(folder: Path) -> None:
        dataset.map(
            with_example_numbers,
            batched=True,
            with_indices=True,
            remove_columns=dataset.column_names,
            # Swapped pairs are added batch by batch, so their order would depend on how workers share the rows.
            num_proc=workers if workers and workers > 1 and not swap_pairs else None,
            cache_file_name=str(folder / "features.arrow"),
            new_fingerprint=folder.stem,
            desc="Tokenizing",
        )

    folder = cached("features", [dataset._fingerprint, tokenizer_digest(tokenizer), cache_key, swap_pairs], build)
    shards = [datasets.Dataset.from_file(str(file)) for file in sorted(folder.glob("features*.arrow"))]
    return datasets.concatenate_datasets(shards, split=datasets.NamedSplit(name))
