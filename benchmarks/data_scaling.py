"""Time and peak memory of checking and of preparing a 20 MB and a 200 MB file. Each job is a process of its own."""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SIZES = (20, 200)
JOBS = {"check": ["check"], "prepare": ["prepare", "--model", "tiny", "--train_file"]}


def write_file(path: Path, megabytes: int) -> None:
    """Write a CSV file of made-up words with the long-tailed frequencies of real ones, 40 to a row."""
    random = np.random.default_rng(0)
    words = np.array(["".join(random.choice(list("etaoinshrdlu"), random.integers(2, 9))) for _ in range(50_000)])
    shares = 1 / np.arange(1, len(words) + 1)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        while file.tell() < megabytes * 1e6:
            rows = random.choice(words, (1000, 40), p=shares / shares.sum())
            writer.writerows([" ".join(row), random.integers(5)] for row in rows.tolist())


def measure(arguments: list[str], folder: str) -> tuple[float, float]:
    """Run a selfpretrain command, and return its seconds and its peak memory in MB."""
    environment = os.environ | {"SELFPRETRAIN_CACHE": f"{folder}/cache"}
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "selfpretrain", *arguments], env=environment, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"selfpretrain {arguments[0]} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            write_file(Path(folder, f"{size}.csv"), size)
        found = {
            job: [measure([*words, f"{folder}/{size}.csv"], folder) for size in SIZES] for job, words in JOBS.items()
        }
    print("| Job | 20 MB | 200 MB | Time ratio | Memory ratio |\n|---|---|---|---|---|")
    for job, (small, large) in found.items():
        cells = [f"{seconds:.1f} s, {memory:,.0f} MB" for seconds, memory in (small, large)]
        print(f"| {job} | {' | '.join(cells)} | {large[0] / small[0]:.1f} | {large[1] / small[1]:.2f} |")


if __name__ == "__main__":
    main()
