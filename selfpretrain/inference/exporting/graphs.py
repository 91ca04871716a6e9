"""Convert a checkpoint to an ONNX graph, and check that the two agree."""

import logging
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor

from selfpretrain.errors import InputError, RunError
from selfpretrain.inference.embedding import VECTORS
from selfpretrain.models.torch_forward import load_model, output_of
from selfpretrain.tasks.kind import ANSWERS
from selfpretrain_runtime.members.pooling import Pooling

# Two batches of different shapes: one to trace with, and one to check the graph on.
TRACED, CHECKED = ["one two three four five", "six"], ["a", "some words, and a few more than before", "b c"]
TOLERANCE = 2e-3  # as a share of the largest output
MOST_WEIGHTS = 500e6  # an ONNX file holds 2 GB


class Constant(torch.nn.Module):
    """Stands in for a linear layer whose weights are all zero, as most are in that of `add_pooling_layer`."""

    def __init__(self, bias: Tensor) -> None:
        super().__init__()
        self.bias = bias

    def forward(self, inputs: Tensor) -> Tensor:
        return self.bias.expand(*inputs.shape[:-1], -1)


def spare_zero_weights(model: torch.nn.Module) -> None:
    """Replace the linear layers whose weights are all zero, to keep them out of the graph."""
    for name, part in list(model.named_modules()):
        if isinstance(part, torch.nn.Linear) and part.bias is not None and not part.weight.any():
            model.set_submodule(name, Constant(part.bias))


def pooled(states: Tensor, mask: Tensor, pooling: Pooling) -> Tensor:
    """Do what `pooling` does, in operations that can be traced."""
    is_padding = mask[..., None] == 0
    if pooling.mode == "first":
        vectors = states[:, 0]
    elif pooling.mode == "max":
        vectors = states.masked_fill(is_padding, -torch.inf).amax(1)
    else:
        vectors = states.masked_fill(is_padding, 0).sum(1) / mask.sum(1, keepdim=True)
    for layer in pooling.layers:
        vectors = getattr(torch.nn, layer.activation)()(
            vectors @ torch.tensor(layer.weight).T + torch.tensor(layer.bias)
        )
    return torch.nn.functional.normalize(vectors[:, : pooling.width], dim=-1)


class Exported(torch.nn.Module):
    """The module that is traced. It gives a head's logits and a `pooling`'s vectors, or else the last hidden states."""

    def __init__(self, name: str, head: str | None, inputs: list[str], pooling: Pooling | None = None) -> None:
        super().__init__()
        self.model = load_model(name, head, attn_implementation="eager")
        if self.model.num_parameters() > MOST_WEIGHTS:
            raise InputError(f"{name} is too large to export: the limit is {MOST_WEIGHTS / 1e6:g} million weights.")
        spare_zero_weights(self.model)
        self.head, self.inputs, self.pooling = head, inputs, pooling
        names = {None: [] if pooling else ["states"], ANSWERS: ["start_logits", "end_logits"]}
        self.outputs = names.get(head, ["logits"]) + ([VECTORS] if pooling else [])
        self.eval()

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        inputs = dict(zip(self.inputs, tensors, strict=True))
        if not self.pooling:
            return tuple(output_of(self.model, inputs, self.head))
        encoded = []
        with self.model.base_model.register_forward_hook(lambda _, __, output: encoded.append(output[0])):
            outputs = output_of(self.model, inputs, self.head)
        vectors = pooled(encoded[0], inputs["attention_mask"], self.pooling)
        return (*outputs, vectors) if self.head else (vectors,)


def traced(module: Exported, tokenizer: Any) -> Any:
    """Trace a module into an ONNX program that takes any batch size and length."""
    batch = tokenizer(TRACED, padding=True, return_tensors="pt")
    tensors = tuple(batch[name] for name in module.inputs)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            tensors,
            input_names=module.inputs,
            output_names=module.outputs,
            dynamic_shapes=(tuple({0: "batch", 1: "length"} for _ in tensors),),
            optimize=False,  # so that its weights keep their names
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with local paths
    return program


def require_alike(original: np.ndarray, exported: np.ndarray, what: str) -> None:
    """Raise a RunError unless an export's outputs are within `TOLERANCE` of the original's."""
    difference = np.abs(original - exported).max()
    if not difference <= TOLERANCE * np.abs(original).max():
        raise RunError(f"The export of {what} differs from the original by {difference:.2g}, so nothing was kept.")


class Graphs:
    """Writes ONNX graphs. Tracing takes seconds, so networks whose weights have the same shapes share one trace."""

    def __init__(self) -> None:
        self.traces: dict[str, Any] = {}

    def write(self, module: Exported, tokenizer: Any, path: Path) -> None:
        """Write a module's graph to `path`, and check it against the module."""
        weights = module.state_dict()
        shapes = [(name, weight.shape) for name, weight in weights.items()]
        if (key := repr([type(module.model), module.inputs, module.outputs, shapes])) not in self.traces:
            self.traces[key] = traced(module, tokenizer)
        program = self.traces[key]
        program.apply_weights(
            {name: weight for name, weight in weights.items() if name in program.model.graph.initializers}
        )

        options = onnxruntime.SessionOptions()  # this level folds constants, and uses only standard operators
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = str(path), 3  # 3 logs only errors
        with tempfile.TemporaryDirectory() as scratch:
            # The program's own `save` would put large weights in a side file. Opening the session writes `path`.
            onnx.save(program.model_proto, file := Path(scratch, path.name))
            session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])

        batch = tokenizer(CHECKED, padding=True, return_tensors="pt")  # of another size than it was traced at
        found = session.run(None, {name: batch[name].numpy() for name in module.inputs})
        with torch.no_grad():
            wanted = module(*(batch[name] for name in module.inputs))
        for original, exported in zip(wanted, found, strict=True):
            require_alike(original.numpy(), exported, "a network")


def hide_vectors(path: Path) -> None:
    """Leave a graph with only its logits as outputs, as other tools expect. `embed` still finds the vectors by name."""
    graph = onnx.load(path)
    del graph.graph.output[-1]
    onnx.save(graph, path)


def write_int8(source: Path, path: Path) -> None:
    """Quantise a graph to int8. Weights take seven bits, as eight overflow on some CPUs and change the answers."""
    graph = onnx.load(source)
    del graph.graph.value_info[:]  # the quantizer works the shapes out again
    logging.disable(logging.WARNING)  # it logs every node, and advises a step that has been done
    try:
        quantize_dynamic(graph, path, ["MatMul", "Gather"], per_channel=True, reduce_range=True)
    finally:
        logging.disable(logging.NOTSET)
