"""Run `fit` as a user does: alone on the machine, with an empty cache."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from sets import FITTED, data_flags
from trials import FOLDER, Row

from selfpretrain.models.devices import defaults_of
from selfpretrain.storage import read_json
from selfpretrain.studies.jobs import script_arguments


def fit_once(
    folder: Path, name: str, labels: int | None, budget: str, size: str | None = None, published: bool = False
) -> Row:
    """Run one fit, and return its row of a table.

    A `size` replaces the model that `fit` would choose, and gets the batch size that `tiny` has for short rows.
    """
    suffixes = filter(None, [size, "published" if published else None])
    output = FOLDER / "-".join(["fit", name, str(labels or "all"), budget, *suffixes])
    words = [*script_arguments(data_flags(folder, name)), *(["--max_train_samples", str(labels)] if labels else [])]
    words += ["--model", size, "--pretrain.batch_size", "128"] if size else []
    words += ["--published", "auto"] if published else []
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "selfpretrain", "fit", *words, "--budget", budget, "--output_dir", str(output)]
        subprocess.run(command, env=os.environ | {"SELFPRETRAIN_CACHE": cache}, check=True)
    return row_of_fit(output, name, budget)


def row_of_fit(output: Path, name: str, budget: str) -> Row:
    """Return the row of a table for a finished fit."""
    summary = read_json(output / "summary.json")
    scores = {name: summary[name]["score"] for name in ("best", "model", "own") if name in summary}
    scores |= {name: arm["score"] for name, arm in summary["arms"].items()}
    scores["best_member"] = max(member["score"] for member in summary["best"]["members"])
    scores["best_on_validation"] = summary["best"]["validation"]
    row = {"data": name, "labels": summary["rows"]["train"], "metric": summary["metric"], "seconds": summary["seconds"]}
    row["cores"] = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    row |= {"bf16": "yes" if defaults_of("cpu").bf16 else "no", "budget": budget}
    row |= {name: round(100 * score, 2) for name, score in scores.items()}
    row["members"] = " ".join(f"{member['name']}={member['weight']:.2f}" for member in summary["best"]["members"])
    row["size"] = yaml.safe_load((output / "recipe.yaml").read_text())["model"]
    row["pretraining_steps"] = (summary["provenance"]["pretraining"] or {}).get("steps")
    if "published" in summary:
        return row | {"encoder": summary["published"]["name"]}
    return row | {"verdict": summary["verdict"][0].partition(":")[0]}


def without_and_with(folder: Path, name: str, labels: int | None) -> Row:
    """Return one row with the scores of a ten-minute fit, without `--published` and with it."""
    alone = fit_once(folder, name, labels, "10m")
    helped = fit_once(folder, name, labels, "10m", published=True)
    return alone | {"published": helped["best"], "published_seconds": helped["seconds"], "encoder": helped["encoder"]}


def fit(folder: Path) -> list[Row]:
    return [without_and_with(folder, name, labels) for name, labels in FITTED]


def budgets(folder: Path) -> list[Row]:
    """Measure what more time buys: with few labels, with many, and with a small file."""
    runs = [("WordNet", 2000, "10m"), ("WordNet", 2000, "1h"), ("AG News", None, "1h")]
    rows = [fit_once(folder, name, labels, budget) for name, labels, budget in runs]
    return rows + [fit_once(folder, "Banking77", 770, "45m", size) for size in (None, "mini")]
