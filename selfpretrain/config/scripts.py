"""List the training scripts and the kinds of task, and import a script for a command to run."""

import importlib
import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from selfpretrain.config.layers import SHIPPED
from selfpretrain.config.script_code import edited_digest
from selfpretrain.errors import InputError
from selfpretrain.machine import collector_paused

log = logging.getLogger(__name__)

# The shipped scripts import as parts of this module, so that a loader's worker process can find their classes.
__path__ = [str(SHIPPED)]

Objective = Literal["electra", "mlm"]
Kind = Literal["classification", "multilabel", "regression", "ner", "qa", "choice", "text"]  # `text` has no labels
TaskOrTasks = Literal[Kind, "multitask"]


@dataclass(frozen=True)
class Script:
    summary: str
    objective: Objective | None = None  # of a pretraining script


SCRIPTS = {
    "pretrain_electra": Script("pretrain with ELECTRA's replaced-token detection", objective="electra"),
    "pretrain_mlm": Script("pretrain a masked language model", objective="mlm"),
    "finetune": Script("finetune for classification, multi-label classification or regression"),
    "ner": Script("finetune a tagger of named entities"),
    "swag": Script("finetune for multiple choice"),
    "qa": Script("finetune for extractive question answering"),
    "multitask": Script("finetune on several tasks at once"),
}


def stage_of(script: str) -> Literal["pretrain", "finetune"]:
    return "pretrain" if SCRIPTS[script].objective else "finetune"


def script_file(name: str, folder: str | None = None) -> Path:
    """Return the script in the `--scripts` folder if it is there, and otherwise the shipped one."""
    if folder and not any(Path(folder).glob("run_*.py")):
        raise InputError(f"--scripts: {folder} holds no run_*.py.")
    file = Path(folder or SHIPPED, f"run_{name}.py").resolve()
    return file if file.is_file() else SHIPPED / file.name


def load_script(name: str, folder: str | None = None) -> Callable[[list[str]], dict[str, Any]]:
    """Import a script, and return its `main`."""
    file = script_file(name, folder)
    if file.parent != SHIPPED:
        sys.path.insert(0, str(file.parent))  # as `python FILE` would
    with collector_paused():
        return importlib.import_module(f"{__name__}.{file.stem}" if file.parent == SHIPPED else file.stem).main


def remark_on_edits(used: list[str], folder: str | None) -> None:
    """Log which edited scripts a command runs, and warn of those that it does not, as `--scripts` was not passed."""
    for name, script in SCRIPTS.items():
        local, chosen = Path(f"run_{name}.py"), script_file(name, folder)
        is_other_objective = script.objective and any(SCRIPTS[other].objective for other in used)
        if name in used and edited_digest(chosen):
            log.info("Using the edited %s", chosen)
        elif name in used and not folder and local.is_file() and edited_digest(local):
            log.warning("warning: ./%s differs from the shipped script, and is not used. Pass `--scripts .`", local)
        elif name not in used and folder and is_other_objective and edited_digest(chosen):
            advice = f"--pretrain.objective {script.objective}"
            log.warning("warning: %s is edited, but the other objective is used. Pass %s.", chosen, advice)
