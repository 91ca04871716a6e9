"""Time `embed`, `predict` and an export beside what a user would pick instead, on one thread.

taskset -c 0 python benchmarks/applying.py FIT EXPORT --data data

FIT is a fit of Banking77 with --published, and EXPORT its export. It needs `pip install sentence-transformers`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd
import torch
from sentence_transformers import SentenceTransformer
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from transformers import pipeline

import selfpretrain
import selfpretrain_runtime

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ROUNDS, PIPELINE_BATCH = 3, 32
PIPELINE = (
    "import sys, pandas, transformers as t; t.pipeline('text-classification', sys.argv[1])({rows}, batch_size=32)"
)


def compare(title: str, rows: int, contenders: dict[str, Callable[[], Any]], rounds: int = ROUNDS) -> None:
    """Run the contenders in turns, and print each one's speed, also as a multiple of the first one's."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for name in [*contenders] * rounds:
        started = time.perf_counter()
        contenders[name]()
        seconds[name].append(time.perf_counter() - started)
    rates = {name: rows / median(times) for name, times in seconds.items()}
    baseline = next(iter(rates.values()))
    for name, rate in rates.items():
        print(f"{title}, {name}: {rate:,.1f} rows a second, {rate / baseline:.1f}×", flush=True)


def embedding(short: pd.DataFrame, long: pd.DataFrame) -> None:
    """Compare the speed of embedding, and what the fast mode does to the vectors and to their nearest neighbours."""
    theirs, ours = SentenceTransformer(ENCODER), selfpretrain.load(ENCODER, threads=1)
    encoders = {
        "sentence-transformers": theirs.encode,
        "embed": ours.embed,
        "embed --fast": partial(ours.embed, fast=True),
    }
    for title, frame, timed in (("Short texts", short, 1000), ("Long texts", long, 60)):
        texts = frame["text"].tolist()
        wanted, exact, fast = (encode(texts[:timed]) for encode in encoders.values())
        print(f"{title}, the least cosines: {(exact * wanted).sum(1).min():.5f}, {(fast * wanted).sum(1).min():.5f}")
        compare(title, timed, {name: partial(encode, texts[:timed]) for name, encode in encoders.items()})
    for is_fast in (False, True):
        vectors = ours.embed(short["text"].tolist(), fast=is_fast)
        accuracy = cross_val_score(KNeighborsClassifier(1), vectors, short["category"].to_numpy(), cv=10).mean()
        print(f"Nearest-neighbour accuracy{' with --fast' * is_fast}: {100 * accuracy:.2f}")


def predicting(fit: Path, export: Path, texts: list[str]) -> None:
    """Compare a fit and its export with `pipeline()` on the fit's single network."""
    theirs = partial(pipeline("text-classification", str(fit / "model")), batch_size=PIPELINE_BATCH)
    predictors = {"pipeline()": theirs, "the export": selfpretrain_runtime.load(export, threads=1).predict}
    predictors["the fit"] = selfpretrain.load(fit, threads=1).predict

    def one_by_one(predict: Callable[[list[str]], Any]) -> list[Any]:
        return [predict([text]) for text in texts[:100]]

    compare("One text", 100, {name: partial(one_by_one, predict) for name, predict in predictors.items()})
    compare("A file", len(texts), {name: partial(predict, texts) for name, predict in predictors.items()}, rounds=1)


def starting(fit: Path, export: Path, texts: list[str]) -> None:
    """Compare whole commands on a few rows, with the start of Python included."""
    with tempfile.TemporaryDirectory() as scratch:
        pd.DataFrame({"text": texts}).to_csv(file := Path(scratch, "rows.csv"), index=False)
        script = PIPELINE.format(rows="pandas.read_csv(sys.argv[2]).text.tolist()")
        commands = {"pipeline()": [sys.executable, "-c", script, fit / "model", file]}
        for name, model in (("the export", export), ("the fit", fit)):
            commands[name] = [sys.executable, "-m", "selfpretrain", "predict", model, file]
        run = partial(subprocess.run, check=True, capture_output=True)
        compare("A command", len(texts), {name: partial(run, words) for name, words in commands.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fit", type=Path)
    parser.add_argument("export", type=Path)
    parser.add_argument("--data", type=Path, default="data")
    options = parser.parse_args()
    torch.set_num_threads(1)
    short, long = (
        pd.read_csv(options.data / name).sample(frac=1, random_state=0)
        for name in ("banking77/train.csv", "ohsumed/train.csv.gz")
    )
    embedding(short, long)
    predicting(options.fit, options.export, short["text"].tolist())
    starting(options.fit, options.export, short["text"].tolist()[:100])


if __name__ == "__main__":
    main()
