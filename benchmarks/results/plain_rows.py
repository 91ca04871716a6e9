"""Write the rows that `fit` uses as one JSON file, for programs that cannot import this package."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from sets import data_flags
from trials import FOLDER

from selfpretrain.automl.fit_data import settle_data
from selfpretrain.storage import read_json, write_json

FILE = "rows.json"
# These make other programs keep freed memory, as our scripts do. Otherwise, a virtual machine spends much of a step on
# page faults.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


def plain_rows(folder: Path, name: str, labels: int | None = None) -> Path:
    """Write rows.json, with the rows in a random order and the labels as class ids. Return its folder."""
    place = FOLDER / "rivals" / f"{name}-{labels or 'all'}"
    if (place / FILE).is_file():
        return place
    flags = {f"data.{key}": value for key, value in data_flags(folder, name).items()}
    recipe, task = settle_data([], flags | {"finetune.max_train_samples": labels})
    splits = {}
    for split in ("train", "validation", "test"):
        rows = np.random.default_rng(0).permutation(list(task.finetuning_rows(split, recipe).examples()))
        if task.kind == "ner":
            texts = [row["tokens"] for row in rows]
            ids = [[task.class_ids[tag] for tag in row["label"]] for row in rows]
        else:
            texts, ids = [row["text"][0] for row in rows], [task.class_ids[row["label"]] for row in rows]
        splits[split] = {"texts": texts, "labels": ids}
    place.mkdir(parents=True, exist_ok=True)
    write_json(place / "classes.json", task.classes)
    write_json(place / FILE, splits)
    return place


def answer_of(command: list[Any], stored: Path) -> dict[str, Any]:
    """Run a command unless its answer is stored, and return the JSON on the last line that it prints."""
    if not stored.is_file():
        output = subprocess.check_output(list(map(str, command)), text=True, env=os.environ | ALLOCATOR)
        write_json(stored, json.loads(output.splitlines()[-1]))
    return read_json(stored)
