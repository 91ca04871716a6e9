"""Our side: the real scripts and commands. Each function returns a rate, so more is faster."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from work import CORPUS, CORPUS_MB, ELECTRA_BATCH, FINETUNING_BATCH, GLOSSES, ROBERTA_BATCH, ROWS, scaled

from selfpretrain.config.scripts import load_script


def run(script: str, file: Path, flags: str, *more: str) -> dict[str, Any]:
    flags += " --validation_size 0 --save_strategy no"
    return load_script(script)([*flags.split(), *more, "--train_file", str(file), "--output_dir", "run"])


def tokens_a_second(script: str, inputs: Path, flags: str, steps: int) -> float:
    """The run logs twice, and its first half is the warm-up. Padding does not count."""
    result = run(script, inputs / GLOSSES, f"{flags} --max_steps {2 * steps} --logging_steps {steps}")
    return [entry["tokens_per_second"] for entry in result["history"] if "loss" in entry][1]


def electra(inputs: Path, precision: str = "") -> float:
    flags = f"--model electra-small --batch_size {ELECTRA_BATCH[0]} {precision}"
    return tokens_a_second("pretrain_electra", inputs, flags, scaled(5))


def electra_fp32(inputs: Path) -> float:
    return electra(inputs, "--bf16 false")


def roberta(inputs: Path) -> float:
    return tokens_a_second("pretrain_mlm", inputs, f"--model roberta-base --batch_size {ROBERTA_BATCH[0]}", scaled(2))


def finetuning(inputs: Path) -> float:
    flags = f"--model electra-small --arm random --batch_size {FINETUNING_BATCH} --num_train_epochs 1"
    result = run("finetune", inputs / ROWS, flags)
    return result["rows"]["train"] / result["history"][-1]["train_runtime"]


def command_seconds(*words: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "selfpretrain", *words], check=True, stdout=sys.stderr)
    return time.perf_counter() - started


def preparation(inputs: Path) -> float:
    """The whole command: start-up, reading and checking the file, tokenising, packing and writing."""
    return CORPUS_MB / command_seconds("prepare", "--model", "electra-small", "--train_file", str(inputs / CORPUS))


def usage(_: Path) -> float:
    return 1 / command_seconds("--help")
