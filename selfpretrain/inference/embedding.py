"""Embed rows with any encoder: one vector of length 1 for each."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, normalizers

from selfpretrain.inference.saved import SINGLE_GRAPH, Saved
from selfpretrain.models import onnx_graph
from selfpretrain.models.applying import open_forward
from selfpretrain.models.config_facts import longest_input
from selfpretrain.models.files import reading
from selfpretrain.models.onnx_nodes import onnx_messages
from selfpretrain.models.placement import Placement
from selfpretrain.models.plain_loading import plain_config, plain_tokenizer
from selfpretrain.models.sentence_encoders import Conventions, declared_conventions, normalise_first, pooling_for
from selfpretrain.records import IDENTITY, read_stored
from selfpretrain.storage import read_json
from selfpretrain.tasks import text
from selfpretrain_runtime.encoding import Limits, PlainTokenizer
from selfpretrain_runtime.kinds.texts import mean_by_example
from selfpretrain_runtime.members.network import Forward, count_truncated, run_on
from selfpretrain_runtime.members.onnx_run import OnnxRun
from selfpretrain_runtime.members.pooling import Pooling

USUAL_LENGTH = 512  # tokens, for a model that states no limit
VECTORS = "vectors"  # their name in an exported graph


def conventions_of(saved: Saved, tokenizer: Any, config: Any) -> Conventions:
    """Return the pooling, length and prompt that a checkpoint declares, or else those that suit its training."""
    network, longest = Saved(saved.network), min(tokenizer.model_max_length, longest_input(config))
    if declared := declared_conventions(saved.network):
        return replace(declared, length=declared.length or longest)
    file = network.file(IDENTITY)
    identity = (file and read_stored(file) or {}).get("identity", {})

    # A head for whole texts trains the first token to stand for the text, and so does `side_losses.gist_loss`.
    name = (config.architectures or [""])[0]
    has_gist = name.endswith("MaskedLM") and bool(identity.get("pretrain.gist_weight"))
    has_head = name.endswith(("SequenceClassification", "MultipleChoice"))
    reads_first = has_head and getattr(config, "classifier_pooling", None) != "mean"  # ModernBERT's can read the mean
    pooling = "first" if has_gist or reads_first else "mean"
    # A run from random weights has no `start`. Its tokenizer allows every position, also those that it never trained.
    trained_length = identity.get("pretrain.max_seq_length") if "start" not in identity else None
    return Conventions(pooling, trained_length or min(longest, USUAL_LENGTH), windows=True)


def prepare_texts(tokenizer: Any, conventions: Conventions) -> None:
    """Let the tokenizer itself add the prompt, so that an exported one does too."""
    if conventions.lowercase:
        normalise_first(tokenizer, normalizers.Lowercase())
    if conventions.prompt:
        normalise_first(tokenizer, normalizers.Prepend(conventions.prompt))


def vector_width(pooling: Pooling, config: Any) -> int:
    return int(pooling(np.ones((1, 1, config.hidden_size)), np.ones((1, 1))).shape[1])


class Embedder:
    """An encoder, loaded to embed. Called with the texts of some rows, it returns their vectors."""

    def __init__(self, saved: Saved, placement: Placement, fast: bool = False) -> None:
        self.truncated = 0  # texts so far that were truncated
        if saved.exported_embedding:
            self.open_export(Path(saved.name), saved.exported_embedding, placement)
        else:
            self.open_checkpoint(saved, placement, fast)
        prepare_texts(self.tokenizer, self.conventions)

    def open_checkpoint(self, saved: Saved, placement: Placement, fast: bool) -> None:
        config = plain_config(saved.stock_model())
        if not onnx_graph.knows(config):
            from selfpretrain.models.loading import check_encoder

            check_encoder(saved.name, config)
        self.trained: dict[str, Any] = getattr(config, "selfpretrain", {})
        self.tokenizer = plain_tokenizer(saved.network)
        self.conventions = conventions_of(saved, self.tokenizer, config)
        pooling = pooling_for(saved.network, self.conventions)
        self.width = vector_width(pooling, config)
        states = open_forward(saved.network, None, self.tokenizer, placement, int8=fast)
        self.forward: Forward = lambda inputs: pooling(states(inputs), inputs["attention_mask"])

    def open_export(self, folder: Path, stored: dict[str, Any], placement: Placement) -> None:
        """Load an export's single network. It computes the vectors, also where it gives only logits to other tools."""
        placement.check_for_export()
        with reading(str(folder)):
            self.trained = read_json(folder / "config.json").get("selfpretrain", {})
            backend = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
            model = onnx_messages().ModelProto.FromString((folder / SINGLE_GRAPH).read_bytes())
        del model.graph.output[:]
        model.graph.output.add(name=VECTORS)
        self.tokenizer = PlainTokenizer(backend, [given.name for given in model.graph.input], stored["padding"])
        self.conventions, self.width = Conventions(**stored["conventions"]), stored["width"]
        self.forward = OnnxRun(model.SerializeToString(), placement.threads)

    def truncation_warning(self) -> str | None:
        """Return a warning about the texts that were truncated since the last call, or None."""
        count, self.truncated = self.truncated, 0
        if not count:
            return None
        return f"{count:,} texts were truncated to the {self.conventions.length} tokens that the model takes."

    def __call__(self, rows: list[list[str]]) -> np.ndarray:
        """Return one vector for each row. That of a long row is the mean of its windows', weighted by length."""
        if not rows:
            return np.zeros((0, self.width), np.float32)
        limits = Limits(self.conventions.length, windows=self.conventions.windows)
        encoded = text.encode(self.tokenizer, {"text": rows}, limits)
        self.truncated += count_truncated(encoded)
        vectors = run_on(encoded, self.tokenizer, self.forward)
        weighted = [vector * length for vector, length in zip(vectors, encoded["length"], strict=True)]
        means = mean_by_example(weighted, np.array(encoded["example"]))
        return means / np.linalg.norm(means, axis=1, keepdims=True)
