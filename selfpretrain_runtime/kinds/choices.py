"""Multiple choice. Each choice makes a pair with its context, and gets one logit."""

import numpy as np

from selfpretrain_runtime.activations import softmax
from selfpretrain_runtime.encoding import Example, Limits, Rows, Tokenizer
from selfpretrain_runtime.kinds import texts
from selfpretrain_runtime.kinds.decoder import Decoder, Outputs, Prediction


def stack_choices(logits: list[np.ndarray]) -> np.ndarray:
    """Stack the examples' logits into one array, padding those with fewer choices with minus infinity."""
    width = max(map(len, logits))
    return np.stack([np.pad(row, (0, width - len(row)), constant_values=-np.inf) for row in logits])


class Choices(Decoder):
    names_classes = False
    rows_compete = True

    def encode(self, tokenizer: Tokenizer, batch: Rows, limits: Limits) -> Rows:
        pairs = [
            [context, choice] for context, row in zip(batch["context"], batch["choices"], strict=True) for choice in row
        ]
        owners = [example for example, row in enumerate(batch["choices"]) for _ in row]
        return texts.encode(tokenizer, {"text": pairs}, Limits(limits.length)) | {"example": owners}

    def table(self, outputs: Outputs) -> np.ndarray:
        logits = np.concatenate(outputs.logits)
        return logits[logits > -np.inf, None]  # a training batch pads the rows that have fewer choices

    def rows_of(self, example: Example) -> int:
        return len(example["choices"])

    def probabilities(self, logits: np.ndarray, examples: list[Example]) -> np.ndarray:
        return softmax(stack_choices(self.split(logits[:, 0], examples)), 1)

    def predictions(self, logits: np.ndarray, examples: list[Example]) -> list[Prediction]:
        probabilities = self.probabilities(logits, examples)
        return [{"prediction": int(row.argmax()), "probability": float(row.max())} for row in probabilities]
