"""Export each fit, and score it on the fit's test rows in an environment that holds only its requirements.txt."""

import argparse
import dataclasses
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from selfpretrain.automl.fit_data import settle_data
from selfpretrain.inference.exporting.export import export_model
from selfpretrain.inference.system import scorer_of
from selfpretrain.models.placement import Placement
from selfpretrain.storage import digest, read_json
from selfpretrain_runtime.serving.exported import open_export

FOLDER = Path("runs", "exports").resolve()
APPLY = """
import importlib.util, json, sys
import numpy, selfpretrain_runtime
from selfpretrain_runtime.system import logits_on
assert not importlib.util.find_spec("torch") and not importlib.util.find_spec("selfpretrain")
numpy.save(sys.argv[2], logits_on(selfpretrain_runtime.load(".").system, json.load(open(sys.argv[1]))))
"""


def environment_for(requirements: Path) -> Path:
    """Return a virtual environment that holds only these requirements, building it if need be."""
    home = FOLDER / f"environment-{digest(requirements.read_text())[:8]}"
    if not (home / "installed").is_file():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin" / "pip", "install", "--quiet", "-r", requirements], check=True)
        (home / "installed").touch()
    return home


def check(fit: Path) -> str:
    """Export a fit, and return a line that compares the export's test score with the fit's."""
    export, summary = FOLDER / fit.name, read_json(fit / "summary.json")
    trimming = {"network_only": False, "exact": False, "limit_ms": None}
    print(export_model(str(fit), str(export), overwrite=True, placement=Placement("cpu"), **trimming))
    home, (_, task) = environment_for(export / "requirements.txt"), settle_data([str(fit / "recipe.yaml")], {})
    examples = list(task.splits["test"].examples())
    with tempfile.TemporaryDirectory() as scratch:
        rows, logits = Path(scratch, "rows.json"), Path(scratch, "logits.npy")
        rows.write_text(json.dumps(examples))
        subprocess.run([home / "bin" / "python", "-E", "-c", APPLY, rows, logits], cwd=export, check=True)
        scorer = dataclasses.replace(scorer_of(open_export(export), task.class_ids), asked_metric=summary["metric"])
        score = scorer.score(np.load(logits), examples)
    megabytes = sum(file.lstat().st_size for file in home.rglob("*")) / 1e6
    scores = f"{100 * score:.2f} against the fit's {100 * summary['best']['score']:.2f}"
    return f"{fit}: {task.kind}, {summary['metric']} {scores}, in an environment of {megabytes:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fits", type=Path, nargs="+")
    for fit in parser.parse_args().fits:
        print(check(fit), flush=True)


if __name__ == "__main__":
    main()
