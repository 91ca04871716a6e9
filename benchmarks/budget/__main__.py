"""Run `fit` beside the stock Trainer, SetFit or another checkout, each with the same rows and the same time.

taskset -c 0 python benchmarks/budget --data DATA --minutes 3

Finished runs are kept in --output_dir, so the same command resumes where it stopped.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from sets import SETS, prepare

HERE = Path(__file__).resolve().parent
RIVALS = {"stock": "stock.py", "setfit": "rival_setfit.py"}
TOOLS = ("fit", "release", *RIVALS)


def run_fit(code: Path, rows: Path, output: Path, minutes: float, encoder: str | None) -> dict[str, Any]:
    """Run the `fit` of the checkout `code` as a user would, with an empty cache. Return its score and seconds."""
    if not (output / "summary.json").is_file():
        command = [sys.executable, "-P", "-m", "selfpretrain", "fit"]
        command += [rows / "train.jsonl", "--test_file", rows / "test.jsonl"]
        command += ["--budget", f"{minutes:g}m", "--output_dir", output, *(["--published", encoder] if encoder else [])]
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"SELFPRETRAIN_CACHE": cache, "PYTHONPATH": str(code.resolve())}
            subprocess.run(list(map(str, command)), env=environment, cwd=cache, check=True)
    summary = json.loads((output / "summary.json").read_text())
    low, high = summary["best"]["interval"]
    seconds = summary.get("fit_seconds", summary["seconds"])
    return {"score": 100 * summary["best"]["score"], "margin": 50 * (high - low), "seconds": seconds}


def run_rival(tool: str, rows: Path, output: Path, minutes: float) -> dict[str, Any]:
    """Run a rival's script, unless its score is stored already, and return that score."""
    if not output.is_file():
        printed = subprocess.check_output([sys.executable, HERE / RIVALS[tool], rows, str(60 * minutes)], text=True)
        output.write_text(printed.splitlines()[-1])
    return {"score": 100 * float(output.read_text())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--release", type=Path, help="the checkout that the tool `release` runs")
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=list(SETS))
    parser.add_argument("--tools", nargs="+", default=["fit", "stock"], choices=TOOLS)
    parser.add_argument("--alone", action="store_true", help="without --published")
    parser.add_argument("--output_dir", type=Path, default=Path("runs/budget"))
    options, found = parser.parse_args(), []
    for name in options.sets:
        kind = prepare(options.data, name, rows := options.output_dir.resolve() / name)
        for tool in options.tools:
            output = rows / f"{tool}-{options.minutes:g}m{'-alone' * options.alone}"
            if tool not in RIVALS:
                code = options.release if tool == "release" else HERE.parents[1]
                encoder = None if options.alone else "auto"
                found.append({"data": name, "tool": tool} | run_fit(code, rows, output, options.minutes, encoder))
            elif kind != "qa":
                found.append({"data": name, "tool": tool} | run_rival(tool, rows, output, options.minutes))
    print(pd.DataFrame(found).pivot(index="data", columns="tool").dropna(axis=1, how="all").round(1).to_string())


if __name__ == "__main__":
    main()
