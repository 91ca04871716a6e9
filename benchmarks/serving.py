"""What it costs to use a classifier that `fit` made: the time for one text, and the memory for a million rows."""

import argparse
import csv
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from data_scaling import measure

TIMED_TEXTS, ROUNDS = 200, 5
ROW_COUNTS = (100_000, 1_000_000)


def onnx_probabilities(folder: str) -> Callable[[list[str]], np.ndarray]:
    import onnxruntime
    from scipy.special import softmax
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}

    def probabilities(texts: list[str]) -> np.ndarray:
        encoded = tokenizer.encode_batch(texts)
        inputs = {own.name: [getattr(row, fields[own.name]) for row in encoded] for own in session.get_inputs()}
        return softmax(session.run(None, inputs)[0], 1)

    return probabilities


def milliseconds(contenders: dict[str, Callable[[list[str]], Any]], texts: list[str]) -> dict[str, float]:
    """The contenders take turns, so that a busy moment slows them all."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _, (name, call) in itertools.product(range(ROUNDS), contenders.items()):
        started = time.perf_counter()
        for text in texts:
            call([text])
        times[name].append(1000 * (time.perf_counter() - started) / len(texts))
    return {name: statistics.median(own) for name, own in times.items()}


def print_latency(model: str, texts: list[str], scratch: str) -> None:
    from transformers import pipeline

    import selfpretrain
    from selfpretrain.commands.export import export_model

    export_model(model, scratch)
    network, in_onnx = selfpretrain.load(f"{model}/model"), onnx_probabilities(scratch)
    contenders = {
        "pipeline()": pipeline("text-classification", f"{model}/model"),
        "load(model/).predict": network.predict,
        "load(model/).predict_proba": network.predict_proba,
        "load(the fit's folder).predict": selfpretrain.load(model).predict,
        "ONNX Runtime": in_onnx,
    }
    times = milliseconds(contenders, texts)
    print("| One text | Milliseconds | Against pipeline() |\n|---|--:|--:|")
    for name, own in times.items():
        print(f"| {name} | {own:.2f} | {own / times['pipeline()']:.2f} |")
    print(
        f"\nONNX's probabilities differ by at most {np.abs(in_onnx(texts) - network.predict_proba(texts)).max():.1e}."
    )


def print_memory(model: str, texts: list[str], scratch: str) -> None:
    for count in ROW_COUNTS:
        with Path(scratch, f"{count}.csv").open("w", newline="") as file:
            rows = ([number, text] for number, text in zip(range(count), itertools.cycle(texts)))
            csv.writer(file).writerows(itertools.chain([["id", "text"]], rows))
    print("| Command | 100,000 rows | 1,000,000 rows | Memory ratio |\n|---|--:|--:|--:|")
    for command, output in (("predict", "out.csv"), ("embed", "out.npy")):
        words = [command, f"{model}/model", "--output", f"{scratch}/{output}"]
        small, large = (measure([*words, f"{scratch}/{count}.csv"], scratch) for count in ROW_COUNTS)
        cells = [f"{seconds:.0f} s, {memory:,.0f} MB" for seconds, memory in (small, large)]
        print(f"| {command} | {' | '.join(cells)} | {large[1] / small[1]:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the folder that fit left")
    parser.add_argument("file", type=Path, help="a CSV file with a column `text`")
    parser.add_argument("--only", choices=["memory", "latency"])
    options = parser.parse_args()
    with options.file.open(newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    with tempfile.TemporaryDirectory() as scratch:
        if options.only != "latency":  # first, as a child's peak memory starts at its parent's
            print_memory(options.model, texts, scratch)
        if options.only != "memory":
            print_latency(options.model, texts[:: max(1, len(texts) // TIMED_TEXTS)], scratch)


if __name__ == "__main__":
    main()
