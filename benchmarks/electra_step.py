"""The ELECTRA-small training step (32 x 128), through our real script and through electra-pytorch.

Each contender runs in a process of its own, in interleaved rounds; the table gives medians.
"""

import argparse
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROWS, LENGTH, WARMUP = 32, 128, 1


def ours(steps: int, folder: Path) -> float:
    from selfpretrain.recipe.layers import load_script

    # Common words are one token each, so every block is full, as the peer's are.
    words = "the of and in to was is for on as with by he at from his an were are which".split()
    dice = random.Random(0)
    lines = (" ".join(dice.choices(words, k=200)) for _ in range(1000))
    (folder / "text.txt").write_text("\n".join(lines))
    flags = f"--model electra-small --batch_size {ROWS} --max_steps {WARMUP + steps} --logging_steps 1"
    quiet = "--validation_size 0 --save_strategy no --disable_tqdm"
    places = ["--train_file", str(folder / "text.txt"), "--output_dir", str(folder / "run")]
    history = load_script("pretrain_electra")([*flags.split(), *quiet.split(), *places])["history"]
    return statistics.median([entry["tokens_per_second"] for entry in history if "loss" in entry][WARMUP:])


def peer(steps: int, _: Path) -> float:
    import torch
    from electra_pytorch import Electra
    from transformers import ElectraConfig, ElectraForMaskedLM, ElectraForPreTraining

    class Logits(torch.nn.Module):
        def __init__(self, model: torch.nn.Module) -> None:
            super().__init__()
            self.model = model

        def forward(self, ids: torch.Tensor) -> torch.Tensor:
            return self.model(ids).logits

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    discriminator = ElectraForPreTraining(ElectraConfig())
    generator = ElectraForMaskedLM(ElectraConfig(hidden_size=64, num_attention_heads=1, intermediate_size=256))
    generator.electra.embeddings = discriminator.electra.embeddings
    generator.generator_lm_head.weight = discriminator.electra.embeddings.word_embeddings.weight
    model = Electra(Logits(generator), Logits(discriminator), mask_token_id=103).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), 5e-4, fused=True)
    rates = []
    for _step in range(WARMUP + steps):
        start = time.perf_counter()
        loss = model(torch.randint(1000, 30000, (ROWS, LENGTH), device=device)).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        rates.append(ROWS * LENGTH / (time.perf_counter() - start))
    return statistics.median(rates[WARMUP:])


CONTENDERS = {"selfpretrain": ours, "electra-pytorch, fp32": peer}


def measure(name: str, steps: int) -> dict[str, float]:
    command = [sys.executable, __file__, "--only", name, "--steps", str(steps)]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode:
        sys.exit(finished.stderr)
    return json.loads(finished.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--only", choices=CONTENDERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        with tempfile.TemporaryDirectory() as folder:
            rate = CONTENDERS[options.only](options.steps, Path(folder))
        print(json.dumps({"rate": rate, "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}))
        return

    rounds = [{name: measure(name, options.steps) for name in CONTENDERS} for _ in range(options.rounds)]
    print("| Implementation | Tokens/s | Peak RAM, GB | Ours is faster by (each round) |\n|---|---|---|---|")
    for name in CONTENDERS:
        rate, memory = (statistics.median(found[name][key] for found in rounds) for key in ("rate", "memory"))
        ratios = [found["selfpretrain"]["rate"] / found[name]["rate"] for found in rounds]
        each = ", ".join(f"{ratio:.2f}" for ratio in ratios)
        faster = f"{statistics.median(ratios):.2f}x ({each})" if name != "selfpretrain" else ""
        print(f"| {name} | {rate:,.0f} | {memory:.1f} | {faster} |")


if __name__ == "__main__":
    main()
