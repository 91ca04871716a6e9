"""A transformer, as its tokenizer and a function from token ids to logits."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from selfpretrain_runtime.encoding import Example, Limits, Rows, Tokenizer, one_by_one
from selfpretrain_runtime.kinds.decoder import Decoder, Outputs

Inputs = dict[str, np.ndarray]  # by name, with one row a feature
Forward = Callable[[Inputs], np.ndarray]  # a forward pass, which torch or ONNX Runtime computes

TOKENS_A_BATCH = 4096  # padding included


def batches_by_length(lengths: list[int], most: int) -> Iterator[list[int]]:
    """Yield batches of indices with at most `most` tokens. Like lengths go together, so that little is padding."""
    waiting = sorted(range(len(lengths)), key=lambda place: -lengths[place])
    while waiting:
        size = max(1, most // lengths[waiting[0]])
        yield waiting[:size]
        waiting = waiting[size:]


def padded(rows: list[np.ndarray], dtype: type, fill: float = 0) -> np.ndarray:
    """Stack arrays of different lengths, padding them on the right."""
    batch: np.ndarray = np.full((len(rows), max(map(len, rows)), *rows[0].shape[1:]), fill, dtype)
    for target, row in zip(batch, rows, strict=True):
        target[: len(row)] = row
    return batch


def run_on(features: Rows, tokenizer: Tokenizer, run: Forward) -> list[np.ndarray]:
    """Run a network on the features in batches, and return one array for each feature, in their own order."""
    found: dict[int, np.ndarray] = {}
    for places in batches_by_length(features["length"], TOKENS_A_BATCH):
        inputs = {}
        for name in tokenizer.model_input_names:
            fill = tokenizer.pad_token_id if name == "input_ids" else 0
            inputs[name] = padded([np.array(features[name][place]) for place in places], np.int64, fill)
        found.update(zip(places, run(inputs), strict=True))
    return [found[place] for place in range(len(found))]


def count_truncated(features: Rows) -> int:
    """Count the examples that have a feature marked as `cut`. Features for tagging have no such column."""
    return len(set(itertools.compress(features["example"], features.get("cut", []))))


@dataclass
class Network:
    """A transformer with a head for its task."""

    tokenizer: Tokenizer
    run: Forward
    decoder: Decoder
    limits: Limits
    truncated: int = 0  # examples so far that were truncated

    def outputs(self, examples: list[Example]) -> Outputs:
        """Return the logits of each feature, before they are put in the table form."""
        batch = {name: [example.get(name) for example in examples] for name in examples[0]}
        rows = self.decoder.encode(self.tokenizer, batch, self.limits)
        self.truncated += count_truncated(rows)
        return Outputs(run_on(rows, self.tokenizer, self.run), one_by_one(rows), np.array(rows["example"]), examples)

    def logits(self, examples: list[Example]) -> np.ndarray:
        return self.decoder.table(self.outputs(examples))
