"""Turn a checkpoint into the NumPy-in, NumPy-out function that `selfpretrain_runtime` predicts with.

Every network that is applied outside training comes from `open_forward`, which chooses its engine.
"""

from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file

from selfpretrain.models import onnx_graph
from selfpretrain.models.config_facts import decoder_of, kind_of, limits_of
from selfpretrain.models.files import model_file
from selfpretrain.models.onnx_nodes import Nodes
from selfpretrain.models.placement import Placement
from selfpretrain.models.plain_loading import plain_config, plain_tokenizer
from selfpretrain.tasks.kind import TaskKind
from selfpretrain_runtime.encoding import Tokenizer
from selfpretrain_runtime.members.network import Forward, Network
from selfpretrain_runtime.members.onnx_run import OnnxRun

WEIGHTS = "model.safetensors"
SMALL_BYTES = 30e6  # of weights. A smaller network gains little from a GPU, or from int8.
MOST_GRAPH_BYTES = 2e9  # that ONNX's format holds


def built_graph(name: str, head: str | None, tokenizer: Tokenizer, int8: bool = False) -> Nodes | None:
    """Return a checkpoint as an ONNX graph, or None if it takes torch to run it, or to say what is wrong with it."""
    config = plain_config(name)
    # The graph takes no padding, and the mask is what tells where that starts. Nor does it take a row of no tokens.
    is_usual = "attention_mask" in tokenizer.model_input_names and tokenizer.backend_tokenizer.encode("").ids
    if not (is_usual and onnx_graph.knows(config)) or not (file := model_file(name, WEIGHTS)):
        return None
    try:
        weights = load_file(file)
        if sum(4 * values.size for values in weights.values()) > MOST_GRAPH_BYTES:
            return None
        return onnx_graph.graph_of(config, weights, head, tokenizer.model_input_names, int8)
    except (KeyError, TypeError, SafetensorError, onnx_graph.Mismatch):  # NumPy has no type for bf16 weights
        return None


def open_forward(
    name: str, head: str | None, tokenizer: Tokenizer, placement: Placement, int8: bool = False
) -> Forward:
    """Load a checkpoint as a function that gives the logits of `head`, or with no head its last hidden states."""
    file = model_file(name, WEIGHTS)
    is_small = file is not None and file.stat().st_size < SMALL_BYTES
    if placement.is_cpu(is_small) and (graph := built_graph(name, head, tokenizer, int8)):
        return OnnxRun(graph.model.SerializeToString(), placement.threads, matrices=graph.matrices)
    from selfpretrain.models.torch_forward import TorchForward

    return TorchForward(name, head, placement)


def open_network(name: str, placement: Placement) -> tuple[Network, TaskKind, dict[str, Any]]:
    """Load a checkpoint for prediction. Return it, its kind of task, and the `selfpretrain` part of its config."""
    config = plain_config(name)
    kind = kind_of(name, config)
    tokenizer = plain_tokenizer(name, **kind.tokenizer_options)
    run = open_forward(name, kind.head, tokenizer, placement)
    network = Network(tokenizer, run, decoder_of(config, kind), limits_of(tokenizer, config))
    return network, kind, getattr(config, "selfpretrain", {})
