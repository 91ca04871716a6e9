"""Compare `fit` at several budgets with the tools that one might use instead. Each has an environment of its own."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from budgets import fit_once
from plain_rows import FILE, answer_of, plain_rows
from sets import COMPARED
from trials import FOLDER, Row

from selfpretrain.automl.deadline import parse_budget
from selfpretrain.storage import read_json

SCRIPT = Path(__file__).parents[1] / "rival.py"
BUDGETS = ("30s", "1m", "3m", "10m")
# The first two rivals end by themselves, in about a minute. The others take most of 30 seconds to start.
RIVALS_BUDGETS = {"fasttext": BUDGETS[1:2], "model2vec": BUDGETS[1:2], "setfit": BUDGETS[1:], "autogluon": BUDGETS[1:]}
PACKAGES = {
    "fasttext": ["fasttext==0.9.3"],
    "model2vec": ["model2vec[distill,train]==0.13.0"],
    "setfit": ["setfit==1.2.0"],
    "autogluon": ["autogluon.multimodal==1.6.3"],
}


def python_of(rival: str) -> Path:
    """Return the Python of a tool's virtual environment, building it if need be."""
    home = FOLDER / "environments" / rival
    if not (home / "installed").is_file():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin" / "pip", "install", "--quiet", *PACKAGES[rival]], check=True)
        (home / "installed").touch()
    return home / "bin" / "python"


def rival_once(place: Path, rival: str, budget: str, encoder: str) -> Row:
    command = [python_of(rival), SCRIPT, rival, place.resolve(), parse_budget(budget), encoder]
    found = answer_of(command, place / f"{rival}-{budget}-{Path(encoder).name}.json")
    wanted = read_json(place / FILE)["test"]["labels"]
    test = round(100 * float(np.mean(np.equal(found["predictions"], wanted))), 2)
    return {"arm": rival, "budget": budget, "seconds": found["seconds"], "test": test, "encoder": encoder}


def as_point(fit: Row) -> Row:
    """Turn the row of a fit into a point of the plot."""
    arm, encoder = "published" if "encoder" in fit else "fit", fit.get("encoder", "").partition("@")[0]
    return {"arm": arm, "budget": fit["budget"], "seconds": fit["seconds"], "test": fit["best"], "encoder": encoder}


def race(folder: Path, name: str, labels: int | None) -> list[Row]:
    """Run `fit` and every other tool on one data set. At each budget, the tools get the encoder that `auto` chose."""
    fits = [fit_once(folder, name, labels, budget, published=flag) for flag in (False, True) for budget in BUDGETS]
    points, place = list(map(as_point, fits)), plain_rows(folder, name, labels)
    encoders = {point["budget"]: point["encoder"] for point in points if point["encoder"]}
    for rival, budgets in RIVALS_BUDGETS.items():
        points += [rival_once(place, rival, budget, encoders[budget]) for budget in budgets]
    points.sort(key=lambda point: BUDGETS.index(point["budget"]))
    return [{"data": name, "labels": fits[0]["labels"]} | point for point in points]


def rivals(folder: Path) -> list[Row]:
    return [row for name, labels in COMPARED for row in race(folder, name, labels)]
