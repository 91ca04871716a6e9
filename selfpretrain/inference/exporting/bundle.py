"""Write what an export needs beside its members: the runtime's code, its requirements, a Dockerfile and a card."""

import json
import shutil
import sys
from importlib import import_module
from pathlib import Path

import jinja2

import selfpretrain_runtime
from selfpretrain.inference.exporting.members import made_up_rows
from selfpretrain.inference.saved import Saved
from selfpretrain.models.licences import credit
from selfpretrain_runtime.members.types import MEMBER_TYPES, type_name_of
from selfpretrain_runtime.side_columns import side_columns_of
from selfpretrain_runtime.system import System

TEMPLATES = ("requirements.txt", "Dockerfile", ".dockerignore", "README.md")
PINNED = ("numpy", "onnxruntime", "regex", "safetensors", "tokenizers")  # the answers were checked with these


def write_bundle(saved: Saved, system: System, figures: list[str], single: str | None, folder: Path) -> None:
    """Copy the runtime into the folder, and render the templates.

    The card quotes `figures`, the lines on size, speed and score, and `single`, the remarks on the stock network.
    """
    code = Path(selfpretrain_runtime.__file__).parent
    shutil.copytree(code, folder / code.name, ignore=shutil.ignore_patterns("__pycache__"))
    summary = saved.summary if saved.ensemble_folder else None
    best = summary["best"] if summary else {}
    variables = {
        "kind": system.kind,
        "figures": figures,
        "single": single,
        "score": summary and best["score"] is not None and f"{summary['metric']} of {100 * best['score']:.1f}",
        "credit": credit(best.get("outside_weights", []), (summary or {}).get("published", {})),
        "holds_ngrams": any(MEMBER_TYPES[type_name_of(model)].holds_text for model in system.models.values()),
        "rows": json.dumps(made_up_rows(system)[:1], ensure_ascii=False),
        "pinned": {name: import_module(name).__version__ for name in PINNED},  # onnxruntime-gpu has that module too
        "reads_dates": any(column.type == "date" for column in side_columns_of(system.trained)),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
    }
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    for name in TEMPLATES:
        text = environment.get_template(f"{name.lstrip('.')}.jinja").render(variables)
        (folder / name).write_text(text, encoding="utf-8")
