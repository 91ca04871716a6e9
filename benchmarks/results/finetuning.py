"""Compare the time and validation score of `--hurry` with those of the stock Trainer, on one published encoder."""

import subprocess
import sys
from pathlib import Path
from statistics import fmean

import numpy as np
from plain_rows import FILE, answer_of, plain_rows
from sets import data_flags
from trials import FOLDER, Row

from selfpretrain.models.devices import defaults_of
from selfpretrain.records import RESULT
from selfpretrain.storage import read_json
from selfpretrain.studies.jobs import script_arguments
from selfpretrain_runtime.kinds.tags import entities_of

SCRIPT = Path(__file__).parents[1] / "stock.py"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
STOCK_EPOCHS = {"Banking77": 3, "SST-2": 1, "NCBI disease": 3}
OUR_EPOCHS = {"Banking77": 1, "SST-2": 0.4, "NCBI disease": 1.5}
STOCK = "--per_device_train_batch_size 32 --learning_rate 2e-4 --warmup_steps 0.1 --weight_decay 0.01 --use_cpu".split()
BY_LENGTH = ["--train_sampling_strategy", "group_by_length", "--do_eval"]
TIMED_STEPS = 20
SEEDS = (1, 2, 3)


def score_of(place: Path, predictions: list) -> float:
    """Return the validation accuracy in percent, or for entities the F1."""
    labels, classes = read_json(place / FILE)["validation"]["labels"], read_json(place / "classes.json")
    if not isinstance(labels[0], list):
        return 100 * float(np.equal(predictions, labels).mean())
    found, wanted = (
        {(row, *entity) for row, tags in enumerate(rows) for entity in entities_of([classes[tag] for tag in tags])}
        for rows in (predictions, labels)
    )
    return 200 * len(found & wanted) / (len(found) + len(wanted))


def stock(folder: Path, name: str) -> Row:
    """Train with the stock Trainer on batches sorted by length. Unsorted ones, its default, are only timed."""
    place, epochs = plain_rows(folder, name), STOCK_EPOCHS[name]
    command = [sys.executable, SCRIPT, place, ENCODER, *STOCK, "--bf16", defaults_of("cpu").bf16]
    timed = answer_of([*command, "--max_steps", TIMED_STEPS], place / "stock-random.json")
    whole = answer_of([*command, *BY_LENGTH, "--num_train_epochs", epochs], place / "stock.json")
    return {
        "stock_epochs": epochs,
        "stock_score": round(score_of(place, whole["predictions"]), 2),
        "stock_seconds": round(whole["seconds"]),
        "unsorted_seconds": round(timed["seconds"] / timed["epochs"] * epochs),
    }


def ours(folder: Path, name: str, epochs: float, seed: int) -> tuple[float, float]:
    """Train with `--hurry`, and return the validation score and the seconds of training."""
    output = FOLDER / "finetuning" / f"{name}-{epochs:g}-{seed}"
    flags = data_flags(folder, name) | {"model_name_or_path": ENCODER, "hurry": True, "use_cpu": True, "seed": seed}
    flags |= {"num_train_epochs": epochs, "do_train": True, "save_strategy": "no", "output_dir": str(output)}
    if not (output / RESULT).is_file():
        script = "ner" if "conll" in flags["train_file"] else "finetune"
        subprocess.run([sys.executable, "-m", "selfpretrain", script, *script_arguments(flags)], check=True)
    result = read_json(output / RESULT)
    return 100 * result["metrics"]["validation"][result["metric"]], result["history"][-1]["train_runtime"]


def side_by_side(folder: Path, name: str) -> Row:
    epochs = OUR_EPOCHS[name]
    scores, seconds = zip(*(ours(folder, name, epochs, seed) for seed in SEEDS), strict=True)
    hurried = {
        "epochs": epochs,
        "scores": " ".join(f"{score:.2f}" for score in scores),
        "seconds": round(fmean(seconds)),
    }
    return {"data": name} | stock(folder, name) | hurried


def finetuning(folder: Path) -> list[Row]:
    return [side_by_side(folder, name) for name in STOCK_EPOCHS]
