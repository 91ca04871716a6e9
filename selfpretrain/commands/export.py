"""`selfpretrain export`: a stock model as ONNX, with its tokenizer."""

import importlib.util
import logging
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer
from torch import Tensor

from selfpretrain.errors import InputError, RunError, writing
from selfpretrain.kinds.kind import ANSWERS, TAGS, TaskKind
from selfpretrain.modeling.applying import NoHead, kind_of, limits_of, output_of
from selfpretrain.modeling.loading import check_encoder, load_config, load_tokenizer, load_weights
from selfpretrain.outputs import Outputs
from selfpretrain.prediction.embedding import conventions_of, pooled, prepare_texts
from selfpretrain.prediction.saved import Saved
from selfpretrain.prediction.system import warn_of_edits
from selfpretrain_runtime.encoding import Limits

FILE = "model.onnx"
NEEDED = ("onnx", "onnxscript", "onnxruntime")
TRACED, CHECKED = ["one two three four five", "six"], ["a", "some words, and a few more than before", "b c"]
TOLERANCE = 1e-3  # of the largest output, in the check that the exporter understood the model
MUCH_WEAKER = 0.03


class Exported(torch.nn.Module):
    """A checkpoint with no head gives the vectors of `embed`."""

    def __init__(self, model: Any, kind: TaskKind | None, inputs: list[str], pooling: str) -> None:
        super().__init__()
        self.model, self.head, self.inputs = model, kind.head if kind else None, inputs
        self.pooling = pooling
        self.outputs = {None: ["vectors"], ANSWERS: ["start_logits", "end_logits"]}.get(self.head, ["logits"])

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        inputs = dict(zip(self.inputs, tensors, strict=True))
        outputs = output_of(self.model, inputs, self.head)
        return tuple(outputs) if self.head else (pooled(outputs[0], inputs["attention_mask"], self.pooling),)


def standalone_tokenizer(tokenizer: Any, limits: Limits, kind: TaskKind | None) -> Tokenizer:
    """It pads and cuts by itself. What it cuts off is in an encoding's `overflowing`."""
    own = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    own.enable_padding(pad_id=tokenizer.pad_token_id, pad_token=tokenizer.pad_token)
    if kind and kind.head == ANSWERS:
        own.enable_truncation(limits.length, stride=min(limits.overlap, limits.length // 4), strategy="only_second")
    else:
        own.enable_truncation(limits.length)
    return own


def write_onnx(module: Exported, tokenizer: Any, path: Path) -> None:
    traced = tokenizer(TRACED, padding=True, return_tensors="pt")
    tensors = tuple(traced[name] for name in module.inputs)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            tensors,
            input_names=module.inputs,
            output_names=module.outputs,
            dynamic_shapes=(tuple({0: "batch", 1: "length"} for _ in tensors),),
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    program.save(path)


def check_onnx(module: Exported, tokenizer: Any, path: Path) -> None:
    """At another batch size and length than it was traced at."""
    import onnxruntime

    batch = tokenizer(CHECKED, padding=True, return_tensors="pt")
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    found = session.run(None, {name: batch[name].numpy() for name in module.inputs})
    with torch.no_grad():
        wanted = module(*(batch[name] for name in module.inputs))
    gap = max(np.abs(ours.numpy() - theirs).max() for ours, theirs in zip(wanted, found, strict=True))
    if not gap <= TOLERANCE * max(float(ours.abs().max()) for ours in wanted):
        raise RunError(f"The ONNX model's outputs differ from the checkpoint's by {gap:.2g}, so it was not kept.")


def shortfall(saved: Saved, trained: dict[str, Any]) -> str | None:
    """Why the network by itself would fall far short of what was scored."""
    if saved.blend:
        if not (summary := saved.summary):
            return "its network has not been scored against its blend, as the fit is not finished"
        alone, whole = (summary[name]["score"] for name in ("model", "best"))
        if whole - alone > MUCH_WEAKER:
            return f"model/ has a test {summary['metric']} of {100 * alone:.1f}, and the blend {100 * whole:.1f}"
    if trained.get("valid_tags"):
        return "its tags are decoded as a valid sequence, outside the network"
    return "it reads long texts in windows, outside the network" if trained.get("windows") else None


def remarks(saved: Saved, kind: TaskKind | None, limits: Limits, cut: float | None) -> list[str]:
    lines = []
    if saved.blend:
        lines.append("This is model/ alone, not the whole blend that `predict` applies to the folder.")
    if saved.blend and (summary := saved.summary):
        alone, whole = (f"{100 * summary[name]['score']:.1f}" for name in ("model", "best"))
        lines.append(f"Test {summary['metric']}: {alone} for model/, and {whole} for the blend.")
    if cut:
        lines.append(f"Give a label whose sigmoid is above {cut:.3f}. That is `selfpretrain.cut` in config.json.")
    if kind is None:
        lines.append("The checkpoint has no head for labels, so its output is the vectors that `embed` gives.")
    if limits.windows or (kind and kind.head in (TAGS, ANSWERS)):
        lines.append(f"Its tokenizer cuts a text at {limits.length} tokens, where selfpretrain reads on in windows.")
    return lines


def export_model(name: str, output_dir: str, overwrite: bool = False, network_only: bool = False) -> str:
    """Returns what to tell the user."""
    if not all(map(importlib.util.find_spec, NEEDED)):
        raise InputError(f"export needs the extra `onnx`. Install it with: pip install {' '.join(NEEDED)}")
    folder, outputs = Path(output_dir), Outputs("export", [Path(name)], overwrite)
    outputs.check_folder(folder, [FILE, f"{FILE}.data", "tokenizer.json", "config.json"])
    saved = Saved(name)
    config = load_config(saved.stock_model(), attn_implementation="eager")
    if not network_only and (reason := shortfall(saved, getattr(config, "selfpretrain", {}))):
        raise InputError(
            f"An export holds one network, and would be much weaker than {name}: {reason}. "
            "Serve it with `selfpretrain.load`, or pass --network_only."
        )
    warn_of_edits(Path(saved.network))
    try:
        kind = kind_of(saved.network, config)
    except NoHead:
        if getattr(config, "selfpretrain", {}).get("kind"):
            raise
        kind = None

    tokenizer = load_tokenizer(saved.network, **(kind.tokenizer_options if kind else {}))
    if kind:
        limits, pooling = limits_of(tokenizer, config), ""
    else:
        check_encoder(name, config)
        prepare_texts(tokenizer, conventions := conventions_of(saved, tokenizer, config))
        limits, pooling = Limits(conventions.length, windows=conventions.windows), conventions.pooling
    loader = getattr(transformers, f"AutoModelFor{kind.head}" if kind else "AutoModel")
    model = load_weights(loader, saved.network, config, whole=bool(kind))
    module = Exported(model, kind, tokenizer.model_input_names, pooling)

    with writing(folder), tempfile.TemporaryDirectory() as scratch:
        write_onnx(module, tokenizer, Path(scratch, FILE))
        check_onnx(module, tokenizer, Path(scratch, FILE))
        standalone_tokenizer(tokenizer, limits, kind).save(f"{scratch}/tokenizer.json")
        config.to_json_file(f"{scratch}/config.json", use_diff=True)
        for file in Path(scratch).iterdir():
            with outputs.file(folder / file.name) as partial:
                shutil.copyfile(file, partial)
    ends = f"Inputs: {', '.join(module.inputs)}. Outputs: {', '.join(module.outputs)}."
    cut = getattr(config, "selfpretrain", {}).get("cut")
    return "\n".join(
        [f"Wrote {folder / FILE}, tokenizer.json and config.json.", ends, *remarks(saved, kind, limits, cut)]
    )
