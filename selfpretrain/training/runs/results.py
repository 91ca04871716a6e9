"""Write what a finished run leaves beside its weights: result.json and the model card. Neither holds a row of data."""

import logging
import time
from importlib.metadata import version
from typing import Any

import numpy as np

from selfpretrain import __version__
from selfpretrain.data.seen_texts import save_seen
from selfpretrain.records import FORMAT, RESULT
from selfpretrain.storage import write_atomically, write_json
from selfpretrain.training.hub.card import model_card
from selfpretrain.training.runs.arguments import precision_of
from selfpretrain.training.runs.hardware import describe_hardware

log = logging.getLogger(__name__)

LIBRARIES = ("torch", "transformers", "accelerate", "datasets", "tokenizers")


def versions() -> dict[str, str]:
    return {"selfpretrain": __version__} | {name: version(name) for name in LIBRARIES}


def write_result(trainer: Any, metrics: dict[str, dict[str, float]], details: dict[str, Any]) -> None:
    """Save the tokenizer, the card and result.json. That file comes last, as it marks the run as finished."""
    run, args, state = trainer.run, trainer.args, trainer.state
    is_mixed = trainer.accelerator.native_amp or trainer.is_deepspeed_enabled  # accelerate ignores fp16 on a CPU
    precision = precision_of(run.settings) if is_mixed else "fp32"
    result = {
        "format": FORMAT,
        "script": run.script,
        "kind": run.data.kind,
        "start": run.start,
        "metrics": metrics,
        "rows": {name: len(split) for name, split in run.data.splits.items()},
        **details,
        "unknown_share": run.unknown_share,
        "steps": state.global_step,
        "best_step": state.best_global_step,
        "seconds": round(time.monotonic() - run.started, 1),  # since it last resumed
        "tokens_an_epoch": int(trainer.lengths.sum()) if trainer.train_dataset else 0,
        "warnings": list(run.warnings),
        "warning_codes": list(run.warnings.values()),
        "versions": versions(),
        "hardware": describe_hardware(args.device)
        | {"processes": args.world_size, "precision": precision, "engine": run.engine},
        "history": [{key: value for key, value in entry.items() if np.isfinite(value)} for entry in state.log_history],
    }
    trainer.processing_class.save_pretrained(run.folder)
    save_seen(run.folder, run.recipe, run.stage, run.data, run.start)
    write_atomically(run.folder / "README.md", model_card(run.recipe, result, run.folder))
    write_json(run.folder / RESULT, result)
    for split, values in metrics.items():
        if values:
            log.info("%s: %s", split, ", ".join(f"{name} {value:.4f}" for name, value in values.items()))
    log.info("Saved in %s", run.folder)
