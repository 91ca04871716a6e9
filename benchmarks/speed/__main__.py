"""Our scripts beside their baselines. Each contender has a process of its own, and the rounds are interleaved."""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from baselines import has_bf16
from contenders import measure
from work import electra_flops, write_inputs


class Row(NamedTuple):
    job: str  # a function of ours.py
    baseline: str  # one of baselines.py
    title: str
    against: str
    unit: str


TABLE = [
    Row("electra", "electra", "ELECTRA-small step, 32 × 128", "electra-pytorch, fp32", "tokens/s"),
    Row("electra", "electra_bf16", "The same", "electra-pytorch, bf16", "tokens/s"),
    Row("electra_fp32", "electra", "ELECTRA-small step, ours in fp32", "electra-pytorch, fp32", "tokens/s"),
    Row("roberta", "roberta", "RoBERTa-base MLM step, 4 × 512", "Stock Trainer", "tokens/s"),
    Row("finetuning", "finetuning", "ELECTRA-small finetuning epoch", "Stock Trainer", "rows/s"),
    Row("tiny", "tiny", "`tiny` step", "A bare loop", "tokens/s"),
    Row("preparation", "preparation", "Corpus preparation, 200 MB", "Batch encoding alone", "MB/s"),
]
TOGETHER = dict.fromkeys(("ours.tiny", "baselines.tiny"), "overhead.tiny")
NEED_BF16 = TABLE[:2]  # without it, they would only repeat the third row
Figures = dict[str, list[tuple[float, float]]]  # by contender: each round's rate and peak memory


def show(rows: list[Row], found: Figures) -> None:
    def rate(name: str) -> float:
        return median(figures[0] for figures in found[name])

    print("| Work | Baseline | Ours / baseline | Speed (range) | Peak GB |", "|---" * 5 + "|", sep="\n")
    for row in rows:
        names = (f"ours.{row.job}", f"baselines.{row.baseline}")
        ratios = [ours[0] / theirs[0] for ours, theirs in zip(*map(found.get, names), strict=True)]
        rates = " / ".join(f"{rate(name):,.{0 if rate(name) > 50 else 1}f}" for name in names)
        speed = f"{median(ratios):.2f}× ({min(ratios):.2f}-{max(ratios):.2f})"
        peaks = " / ".join(f"{median(figures[1] for figures in found[name]):.2f}" for name in names)
        peaks = "" if row.job in ("tiny", "preparation") else peaks  # these have no process to themselves
        print(f"| {row.title} | {row.against} | {rates} {row.unit} | {speed} | {peaks} |")
    print(f"| `selfpretrain --help` | | {1 / rate('ours.usage'):.2f} s | | |")
    if rows[0].job.startswith("electra"):
        limit = rate("baselines.matrix_limit")
        share = rate(f"ours.{rows[0].job}") * electra_flops() / limit
        print(f"\nThe ELECTRA step reaches {share:.0%} of the matrix-multiply limit, {limit / 1e9:,.0f} GFLOP/s.")


def main() -> None:
    table = [row for row in TABLE if has_bf16() or row not in NEED_BF16]
    jobs = list(dict.fromkeys(row.job for row in table))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=jobs, default=jobs)
    options = parser.parse_args()

    rows = [row for row in table if row.job in options.only]
    names = [name for row in rows for name in (f"ours.{row.job}", f"baselines.{row.baseline}")]
    names = ["baselines.matrix_limit", *(TOGETHER.get(name, name) for name in names), "ours.usage"]
    found: Figures = {}
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder), corpus="preparation" in options.only)
        for name in [*dict.fromkeys(names)] * options.rounds:
            for side, figures in measure(name, Path(folder)).items():
                print(f"{side}: {figures[0]:,.1f}", file=sys.stderr)
                found.setdefault(side, []).append(figures)
    show(rows, found)
    if not has_bf16():
        print("This machine has no bf16, so every row ran in fp32.")


if __name__ == "__main__":
    main()
