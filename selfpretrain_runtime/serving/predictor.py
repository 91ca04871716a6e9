"""The object that `selfpretrain_runtime.load` returns."""

import threading
from collections.abc import Iterable
from typing import Any

from selfpretrain_runtime.errors import InputError
from selfpretrain_runtime.kinds.decoder import Prediction
from selfpretrain_runtime.labelling import Labeller, PredictOptions
from selfpretrain_runtime.serving.rows import UnreadableRow, example_of
from selfpretrain_runtime.system import System, in_chunks


class Predictor:
    """Predicts rows that are in memory. Threads that share it take turns."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.lock = threading.Lock()  # a tokenizer cannot serve two threads at once

    def predict(self, rows: Iterable[Any], precision: float | None = None, **options: Any) -> list[Prediction]:
        """Return for each row what `selfpretrain predict` adds to it. One that cannot be read gets an `error`.

        The keyword arguments are that command's flags, such as `top_k=3`.
        """
        if hasattr(rows, "columns"):
            raise InputError('Give a DataFrame as its rows: frame.to_dict("records").')
        labeller = Labeller(self.system, PredictOptions(precision=precision, **options))
        rows = [rows] if isinstance(rows, str | dict) else rows
        with self.lock:
            return [answer for chunk in in_chunks(rows) for answer in self.answers(chunk, labeller)]

    def answers(self, rows: list[Any], labeller: Labeller) -> list[Prediction]:
        """Predict one chunk of rows, keeping unreadable ones in their places."""
        examples, found, outputs = {}, {}, labeller.outputs
        for place, row in enumerate(rows):
            try:
                examples[place] = example_of(row, self.system)
            except UnreadableRow as problem:
                found[place] = dict.fromkeys(outputs) | {"error": str(problem)}
        for place, answer in zip(examples, labeller(list(examples.values())), strict=True):
            keys = [*outputs, "entities"] if "raw" in examples[place] else outputs
            found[place] = {key: answer.get(key) for key in keys}
        return [found[place] for place in range(len(rows))]
