"""A transformer, as its tokenizer and a function from token ids to logits."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from selfpretrain_runtime.encoding import Example, Limits, Rows, Tokenizer, one_by_one
from selfpretrain_runtime.kinds.decoder import Decoder, Outputs

Inputs = dict[str, np.ndarray]  # by name, with one row a feature
Run = Callable[[Inputs], np.ndarray]  # torch's, for one

TOKENS_A_PASS = 4096


def passes(lengths: list[int], most: int) -> Iterator[list[int]]:
    """Places of like length go together, so that little is padding."""
    waiting = sorted(range(len(lengths)), key=lambda place: -lengths[place])
    while waiting:
        size = max(1, most // lengths[waiting[0]])
        yield waiting[:size]
        waiting = waiting[size:]


def padded(rows: list[np.ndarray], dtype: type, fill: float = 0) -> np.ndarray:
    batch: np.ndarray = np.full((len(rows), max(map(len, rows)), *rows[0].shape[1:]), fill, dtype)
    for place, own in zip(batch, rows, strict=True):
        place[: len(own)] = own
    return batch


def run_on(features: Rows, tokenizer: Tokenizer, run: Run) -> list[np.ndarray]:
    """One array a feature, in their own order."""
    found: dict[int, np.ndarray] = {}
    for places in passes(features["length"], TOKENS_A_PASS):
        inputs = {}
        for name in tokenizer.model_input_names:
            fill = tokenizer.pad_token_id if name == "input_ids" else 0
            inputs[name] = padded([np.array(features[name][place]) for place in places], np.int64, fill)
        found.update(zip(places, run(inputs), strict=True))
    return [found[place] for place in range(len(found))]


def count_cut(features: Rows) -> int:
    """The examples that lost tokens to the length limit."""
    return len(set(itertools.compress(features["example"], features.get("cut", []))))


@dataclass
class Network:
    tokenizer: Tokenizer
    run: Run
    decoder: Decoder
    limits: Limits
    cut: int = 0  # examples so far that were cut short

    def outputs(self, examples: list[Example]) -> Outputs:
        batch = {name: [example.get(name) for example in examples] for name in examples[0]}
        rows = self.decoder.encode(self.tokenizer, batch, self.limits)
        self.cut += count_cut(rows)
        return Outputs(run_on(rows, self.tokenizer, self.run), one_by_one(rows), np.array(rows["example"]), examples)

    def logits(self, examples: list[Example]) -> np.ndarray:
        return self.decoder.table(self.outputs(examples))
