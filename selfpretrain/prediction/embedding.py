"""One vector a row, from any encoder."""

from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn import functional as F

from selfpretrain.kinds import text
from selfpretrain.kinds.encoding import Limits
from selfpretrain.modeling.fast_encoder import tune_encoder
from selfpretrain.modeling.loading import load_config, load_tokenizer, load_weights, longest_input
from selfpretrain.prediction.predictor import in_passes, one_a_row
from selfpretrain.prediction.saved import Saved
from selfpretrain.runs.folder import IDENTITY, read_stored
from selfpretrain.scoring.whole_text import mean_by_example

USUAL_LENGTH = 512  # for a model that states no limit


def pooled(states: Tensor, mask: Tensor, first_token: bool) -> Tensor:
    summed = states[:, 0] if first_token else (states * mask[..., None].to(states.dtype)).sum(1)
    return F.normalize(summed, dim=-1)


def identity_of(saved: Saved) -> dict[str, Any]:
    file = Saved(saved.network).file(IDENTITY)
    return (file and read_stored(file) or {}).get("identity", {})


def sums_up_in_first_token(saved: Saved, config: Any) -> bool:
    """A head for whole texts trains that token to stand for the text, and so does the gist loss."""
    name = (config.architectures or [""])[0]
    has_gist = name.endswith("MaskedLM") and bool(identity_of(saved).get("pretrain.gist_weight"))
    return has_gist or name.endswith(("SequenceClassification", "MultipleChoice"))


def trained_length(saved: Saved, tokenizer: Any, config: Any) -> int:
    """A pretraining run's tokenizer allows every position, also those that the run never trained."""
    identity = identity_of(saved)
    own = identity.get("pretrain.max_seq_length") if "start" not in identity else None
    return own or min(tokenizer.model_max_length, longest_input(config), USUAL_LENGTH)


class Embedder:
    def __init__(self, saved: Saved) -> None:
        transformers.logging.disable_progress_bar()
        config = load_config(saved.stock_model())
        self.trained: dict[str, Any] = getattr(config, "selfpretrain", {})
        self.tokenizer, self.width = load_tokenizer(saved.network), config.hidden_size
        self.limits = Limits(trained_length(saved, self.tokenizer, config), windows=True)
        self.first_token = sums_up_in_first_token(saved, config)
        self.model = load_weights(transformers.AutoModel, saved.network, config)
        tune_encoder(self.model)
        self.model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu").eval()

    def forward(self, features: list[dict[str, Any]]) -> list[Tensor]:
        inputs = {name: [feature[name] for feature in features] for name in self.tokenizer.model_input_names}
        batch = self.tokenizer.pad(inputs, return_tensors="pt").to(self.model.device)
        states = self.model(**batch).last_hidden_state
        return list(pooled(states, batch["attention_mask"], self.first_token).cpu())

    def __call__(self, rows: list[list[str]]) -> np.ndarray:
        """A long text is read whole, in windows that count by their length."""
        if not rows:
            return np.zeros((0, self.width), np.float32)
        encoded = text.encode(self.tokenizer, {"text": rows}, self.limits)
        vectors = in_passes(one_a_row(encoded), self.forward)
        weighted = [vector * length for vector, length in zip(vectors, encoded["length"], strict=True)]
        means = mean_by_example(weighted, np.array(encoded["example"]))
        return means / np.linalg.norm(means, axis=1, keepdims=True)
