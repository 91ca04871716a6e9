"""Wall time and peak memory of a one-step pretraining run with an empty cache, beside those of an earlier commit."""

import argparse
import contextlib
import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

ROOT = Path(__file__).parents[1]


def memory_of(process: psutil.Process) -> int:
    """With its helpers. The libraries that they share count for each."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return sum(own.memory_info().rss for own in (process, *process.children(recursive=True)))
    return 0


def measure(code: Path, words: list[str]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"SELFPRETRAIN_CACHE": f"{folder}/cache", "PYTHONPATH": str(code)}
        started, peak, quiet = time.perf_counter(), 0, subprocess.DEVNULL
        process = psutil.Popen([sys.executable, *words], cwd=folder, env=environment, stdout=quiet, stderr=quiet)
        while process.poll() is None:
            peak = max(peak, memory_of(process))
            time.sleep(0.1)
        if process.returncode:
            sys.exit(f"{' '.join(words)} failed")
        return time.perf_counter() - started, peak / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--against", default="8d255ab", help="a commit")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| File | Started by | Seconds, now / then | Ratio | Peak MB, now / then |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", options.against])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(earlier, filter="data")
        for file in options.files:
            for title, start in (
                ("The command", "-m selfpretrain pretrain_mlm"),
                ("The script", "{}/run_pretrain_mlm.py"),
            ):
                flags, codes = ["--train_file", str(file.resolve()), "--max_steps", "1"], [ROOT, Path(earlier)]
                found = [measure(code, [*start.format(code).split(), *flags]) for code in codes * options.rounds]
                (now, our_peak), (then, their_peak) = (
                    map(median, zip(*found[side::2], strict=True)) for side in (0, 1)
                )
                figures = f"{now:.1f} / {then:.1f} | {now / then:.2f} | {our_peak:,.0f} / {their_peak:,.0f}"
                print(f"| {file.name} | {title} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
