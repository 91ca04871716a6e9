"""Measure the peak memory of `predict` and `embed` on 100,000 and on a million rows."""

import argparse
import csv
import itertools
import tempfile
from pathlib import Path

from data_scaling import measure

ROW_COUNTS = (100_000, 1_000_000)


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
    options = parser.parse_args()
    with options.file.open(newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    with tempfile.TemporaryDirectory() as scratch:
        print_memory(options.model, texts, scratch)


if __name__ == "__main__":
    main()
