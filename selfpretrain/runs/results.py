"""What a finished run leaves beside its weights: result.json and the model card. Neither holds a row of data."""

import logging
import re
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import EvalResult, ModelCardData

from selfpretrain import __version__
from selfpretrain.kinds import KINDS
from selfpretrain.recipe.merge import Recipe
from selfpretrain.recipe.scripts import stage_of
from selfpretrain.runs.arguments import precision_of
from selfpretrain.runs.folder import FORMAT, RESULT
from selfpretrain.runs.hardware import describe_hardware
from selfpretrain.runs.jobs import text_name
from selfpretrain.runs.seen import save_seen
from selfpretrain.storage import write_atomically, write_json

log = logging.getLogger(__name__)

LIBRARIES = ("torch", "transformers", "accelerate", "datasets", "tokenizers")


def write_result(trainer: Any, metrics: dict[str, dict[str, float]], facts: dict[str, Any]) -> None:
    """result.json comes last: its presence means that the run is finished."""
    run, args, state = trainer.run, trainer.args, trainer.state
    is_mixed = trainer.accelerator.native_amp or trainer.is_deepspeed_enabled  # accelerate ignores fp16 on a CPU
    precision = precision_of(run.settings) if is_mixed else "fp32"
    result = {
        "format": FORMAT,
        "script": run.script,
        "kind": run.data.kind,
        "start": run.start,
        "metrics": metrics,
        "rows": {role: len(split) for role, split in run.data.splits.items()},
        **facts,
        "steps": state.global_step,
        "best_step": state.best_global_step,
        "seconds": round(time.monotonic() - run.started, 1),  # since it last resumed
        "tokens_an_epoch": int(trainer.train_dataset.lengths.sum()) if trainer.train_dataset else 0,
        "warnings": list(run.warnings),
        "warning_codes": list(run.warnings.values()),
        "versions": {"selfpretrain": __version__} | {name: version(name) for name in LIBRARIES},
        "hardware": describe_hardware(args.device)
        | {"processes": args.world_size, "precision": precision, "engine": run.engine},
        "history": [{key: value for key, value in entry.items() if np.isfinite(value)} for entry in state.log_history],
    }
    trainer.processing_class.save_pretrained(run.folder)
    save_seen(run.folder, run.recipe, stage_of(run.script), run.data, run.start)
    write_atomically(run.folder / "README.md", model_card(run.recipe, result))
    write_json(run.folder / RESULT, result)
    for role, values in metrics.items():
        if values:
            log.info("%s: %s", role, ", ".join(f"{name} {value:.4f}" for name, value in values.items()))
    log.info("Saved in %s", run.folder)


PIPELINES = {"mlm": "fill-mask", "electra": "feature-extraction"}


def as_text(name: str) -> str:
    return re.sub(r"[^\w .-]", lambda mark: f"&#{ord(mark[0])};", name)


def model_card(recipe: Recipe, result: dict[str, Any]) -> str:
    data, start, objective = text_name(recipe, stage_of(result["script"])), result["start"], result.get("objective")
    dataset = None if objective and recipe.data.outside_size else recipe.data.dataset_name
    from_hub = start and not Path(start).exists()
    title = f"{Path(recipe.parts.get('model') or start or 'encoder').name.removesuffix('.yaml')}-{data}"
    pipeline = PIPELINES[objective] if objective else KINDS[result["kind"]].pipeline
    scores = [(role, name, value) for role, values in result["metrics"].items() for name, value in values.items()]
    measured = [
        EvalResult(pipeline, recipe.data.dataset_name or data, data, name, round(value, 5), dataset_split=role)
        for role, name, value in scores
    ]
    metadata = ModelCardData(
        model_name=title,
        library_name="transformers",
        pipeline_tag=pipeline,
        tags=["selfpretrain"],
        base_model=start if from_hub else None,
        datasets=[dataset] if dataset else None,
        eval_results=measured or None,
    )
    origin = as_text(start if from_hub else Path(start).name) if start else "random weights"
    work = (
        f"Pretrained with {objective.upper()} on the text of"
        if objective
        else "Finetuned on"
        if result["steps"]
        else "Scored on"
    )
    counts = {role: sum(n.values()) if isinstance(n, dict) else n for role, n in result["rows"].items()}
    rows = ", ".join(f"{count:,} {role}" for role, count in counts.items()) + " rows"
    amount = f"{result['corpus_tokens']:,} tokens" if objective else rows
    lines = [
        f"---\n{metadata.to_yaml()}\n---\n",
        f"# {as_text(title)}\n",
        f"{work} {as_text(data)} ({amount}) for {result['steps']:,} steps, starting from {origin}.",
        "It loads with stock `transformers`." + " The generator is in `generator/`." * (objective == "electra"),
        f"\nTo repeat the run: `selfpretrain {result['script']} recipe.yaml`\n",
        *(["| Split | Metric | Value |", "|---|---|---|"] if scores else []),
        *(f"| {role} | {as_text(name)} | {value:.4f} |" for role, name, value in scores),
        "\nHardware: {processes} x {device}, {precision}.".format(**result["hardware"]),
    ]
    return "\n".join(lines) + "\n"
