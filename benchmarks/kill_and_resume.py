"""Kill a pretraining and a finetuning run at random moments, and compare their weights with unbroken runs'.

The runs save at every step, so that many kills land inside a save.
"""

import argparse
import hashlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from selfpretrain.training.runs.folder import checkpoints, is_whole

SHARED = "--model tiny --vocab_size 500 --batch_size 16 --dropout 0.1 --max_steps 200 --disable_tqdm"
JOBS = {
    "pretrain_electra": "--save_steps 1",
    "finetune": "--arm random --eval_strategy steps --eval_steps 1 --patience 999 --validation_size 16",
}


def write_data(path: Path) -> None:
    rng = random.Random(0)
    with path.open("w") as file:
        for label in rng.choices(range(4), k=500):
            words = [f"w{rng.randint(0, 60) + 10 * label}" for _ in range(rng.randint(4, 20))]
            print(json.dumps({"text": " ".join(words), "label": label}), file=file)


def fingerprint(folder: Path) -> str:
    """Return a digest of a run's final weights."""
    files = [folder / "model.safetensors", *folder.glob("generator/model.safetensors")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def trial(script: str, root: Path, kills: int) -> tuple[str, bool]:
    """Run a script with kills and without. Return a table row, and whether the two ended with the same weights."""
    rng, whole, broken = random.Random(script), root / f"{script}-whole", root / f"{script}-broken"
    flags = [*f"{SHARED} {JOBS[script]}".split(), "--train_file", str(root / "data.jsonl"), "--output_dir"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "SELFPRETRAIN_CACHE": str(root / "cache")}

    def start(folder: Path) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "selfpretrain", script, *flags, str(folder)]
        return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    killed = torn = 0
    for _ in range(kills):
        before = checkpoints(broken)[-1:]
        with start(broken) as process:
            # Kills during the seconds of start-up would prove little.
            while process.poll() is None and checkpoints(broken)[-1:] in ([], before):
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.5))
            process.kill()
        killed += process.returncode == -signal.SIGKILL
        torn += not all(map(is_whole, checkpoints(broken)))
    if start(broken).wait() or start(whole).wait():
        sys.exit(f"{script} failed")
    same = fingerprint(whole) == fingerprint(broken)
    return f"| {script} | {killed} | {torn} | {'identical' if same else 'DIFFERENT'} |", same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    kills = parser.parse_args().kills
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        write_data(Path(folder, "data.jsonl"))
        rows, same = zip(*pool.map(lambda script: trial(script, Path(folder), kills), JOBS), strict=True)
    print("| Run | Kills | Left a torn checkpoint | Final weights |", "|---|---|---|---|", *rows, sep="\n")
    sys.exit(not all(same))


if __name__ == "__main__":
    main()
