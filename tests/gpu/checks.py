"""One group of `make gpu`'s checks, on whatever device torch sees. It prints a line for each."""

import contextlib
import itertools
import json
import os
import signal
import sys
import time
import traceback
from functools import partial
from pathlib import Path
from statistics import fmean

import torch
from accelerate import Accelerator
from samples import LEARN, ONE_STEP, SCRIPTS, SMALL, at_step, data_flags, largest_gap, run, send, topic_rows, write

import selfpretrain
from selfpretrain.config.flags import split_words
from selfpretrain.errors import RunError
from selfpretrain.models.vocabulary_loss import sample_tokens, vocabulary_loss
from selfpretrain.training.muon import MuonWithAdamW

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}
IS_MAIN = os.environ.get("RANK", "0") == "0"
NUMBERS = itertools.count()
# Plain fp32, so that two ways to compute one update differ by rounding alone.
EXACT = [*ONE_STEP, "--validation_size", 0, "--learning_rate", 0.1, "--tf32", "false"]
SLOW_PATHS = {
    "fast layers": ["--fast_layers", "false"],
    "accumulation and the loader's worker": [
        "--per_device_train_batch_size",
        2,
        "--dataloader_num_workers",
        int(DEVICE == "cpu"),
    ],
}


class NotAvailable(Exception):
    """This device cannot do what is to be checked."""


def trained(script, *flags):
    """Return the folder and the result of a new run."""
    folder = f"run-{next(NUMBERS)}"
    return folder, run(script, *flags, "--output_dir", folder)


def needs(precision):
    if precision == "bf16" and DEVICE == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        raise NotAvailable("this GPU has no bf16")


def trains(script, precision):
    needs(precision)
    products = set()

    def note(module, _, output):
        if type(module) is torch.nn.Linear:
            products.add((output.device.type, output.dtype))

    flags = [
        *data_flags(script, 200),
        f"--{precision}",
        "--max_steps",
        60,
        "--logging_steps",
        15,
        "--eval_strategy",
        "no",
    ]
    own = ["--count_embeddings", 0] if script.startswith("pretrain") else LEARN
    with torch.nn.modules.module.register_module_forward_hook(note):
        _, result = trained(script, *flags, *own)
    first, *later = (entry["loss"] for entry in result["history"] if "loss" in entry)
    assert (DEVICE, HALVES[precision]) in products, f"it computed in {products}"
    assert fmean(later[-2:]) < 0.95 * first, f"the loss went from {first:.3f} to {later[-1]:.3f}"


def resumes(script, precision, *more):
    needs(precision)
    flags = [*data_flags(script, 40), f"--{precision}", "--full_determinism", "--dropout", 0.1, *more]
    flags += ["--batch_size", 8, "--max_steps", 12, "--eval_strategy", "no"]
    whole, _ = trained(script, *flags)
    broken = [*flags, "--output_dir", f"{whole}-broken"]
    with at_step(7, send(signal.SIGTERM)), contextlib.suppress(RunError):
        run(script, *broken)
    assert list(Path(broken[-1]).glob("checkpoint-*")) and not Path(broken[-1], "result.json").exists(), (
        "it did not stop"
    )
    run(script, *broken)
    assert (gap := largest_gap(whole, broken[-1])) == 0, f"the weights differ by {gap:.2g}"


def same_update(script, flags, *others):
    """Each of `others` changes the update by under a hundredth of its size."""
    flags = [*data_flags(script, 8), *EXACT, *flags]
    (usual, _), (still, _) = trained(script, *flags), trained(script, *flags, "--learning_rate", 0)
    for other in others:
        share = largest_gap(usual, trained(script, *flags, *other)[0]) / largest_gap(usual, still)
        assert share < 0.01, f"{' '.join(map(str, other))} changes the update by {share:.1%}"


def samples_in_proportion(dtype):
    shares, rows = torch.tensor([0.7, 0.2, 0.1], device=DEVICE), 20_000
    labels = torch.zeros(rows, dtype=torch.long, device=DEVICE)
    _, _, probabilities = vocabulary_loss(shares.log().to(dtype).expand(rows, 3), labels)
    drawn = sample_tokens(probabilities, torch.rand(rows, device=DEVICE))
    torch.testing.assert_close(drawn.bincount() / rows, shares, atol=0.02, rtol=0)


def muon_agrees_with_torch():
    ours, theirs = (torch.nn.Parameter(torch.zeros(64, 32, device=DEVICE)) for _ in range(2))
    ours.grad = torch.randn(64, 32, device=DEVICE)
    theirs.grad = ours.grad.clone()
    group = {"params": [ours], "muon": True, "weight_decay": 0}
    MuonWithAdamW([group], torch.bfloat16, lr=1, betas=(0.9, 0.98), eps=1e-6).step()
    torch.optim.Muon([theirs], lr=1, weight_decay=0, adjust_lr_fn="match_rms_adamw").step()
    assert (share := float((ours - theirs).norm() / theirs.norm())) < 0.05, f"the updates differ by {share:.1%}"


def fits_and_predicts():
    settings = split_words(SMALL)[1] | {"hidden_size": 128, "embedding_size": 128, "pretrain.max_steps": 60}
    settings |= {"finetune.optim": "muon", "num_train_epochs": 4}
    del settings["pretrain.bf16"], settings["finetune.bf16"]  # the device decides
    summary = selfpretrain.fit(write("fit.jsonl", topic_rows(400)), budget="40s", output_dir="fit", **settings)
    assert (score := summary["arms"]["self"]["score"]) > 0.9, f"it scores {score:.2f}"
    device = json.loads(Path("fit/pretrain/result.json").read_text())["hardware"]["device"]
    assert DEVICE == "cpu" or device == torch.cuda.get_device_name(), f"it ran on {device}"
    rows = topic_rows(50, seed=1)
    predicted = selfpretrain.predict("fit", [row["text"] for row in rows])["prediction"]
    assert (right := sum(predicted == [row["label"] for row in rows])) > 45, f"it predicts {right} of 50"


def allow_fp16_on_the_cpu():
    """accelerate would quietly use fp32 there, and leave autocast and the loss scaler unchecked."""
    original = Accelerator.__init__

    def with_a_scaler(accelerator, *arguments, **options):
        original(accelerator, *arguments, **options)
        accelerator.native_amp, accelerator.scaler = True, torch.amp.GradScaler("cpu")

    Accelerator.__init__ = with_a_scaler


def in_precision(precision):
    if (DEVICE, precision) == ("cpu", "fp16"):
        allow_fp16_on_the_cpu()
    # Determinism cannot be switched off again, so training is checked first.
    checks = {f"{script} trains": partial(trains, script, precision) for script in SCRIPTS}
    return checks | {f"{script} resumes exactly": partial(resumes, script, precision) for script in SCRIPTS}


def fast_paths():
    checks = {
        f"{script}: layers and passes": partial(same_update, script, [], *SLOW_PATHS.values()) for script in SCRIPTS
    }
    whole = ["--sampled_vocabulary", 0, "--gist_weight", 0]
    for script, model_type in (("pretrain_electra", "electra"), ("pretrain_mlm", "roberta")):
        stock = ["--fast_loss", "false", "--fast_layers", "false", "--word_cache", "false"]
        checks[f"{script}: the vocabulary loss"] = partial(
            same_update, script, [*whole, "--model_type", model_type], stock
        )
    checks["fused AdamW"] = partial(
        same_update, "finetune", ["--optim", "adamw_torch_fused"], ["--optim", "adamw_torch"]
    )
    checks["Muon"] = muon_agrees_with_torch
    return checks | {f"sampling from {name}": partial(samples_in_proportion, dtype) for name, dtype in HALVES.items()}


def zero():
    import deepspeed

    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # compiling it takes over a minute
    buckets = {"reduce_bucket_size": 10**6, "allgather_bucket_size": 10**6}  # the defaults take 2 GB for each run
    configs = {
        stage: {"stage": stage} | (buckets if stage < 3 else {"reduce_bucket_size": 10**6}) for stage in (1, 2, 3)
    }
    engines = {stage: ["--deepspeed", json.dumps({"zero_optimization": own})] for stage, own in configs.items()}
    checks = {}
    for (stage, engine), script in itertools.product(engines.items(), ("pretrain_electra", "finetune")):
        checks[f"ZeRO-{stage}: {script} updates as without it"] = partial(same_update, script, [], engine)
    for stage, engine in engines.items():
        flags = [*engine, "--optim", "adamw_torch"]
        checks[f"ZeRO-{stage}: it resumes in bf16"] = partial(resumes, "pretrain_electra", "bf16", *flags)
    return checks


GROUPS = {name: partial(in_precision, name) for name in HALVES}
GROUPS |= {"fast_paths": fast_paths, "zero": zero, "fit": lambda: {"fit and predict": fits_and_predicts}}


def run_checks(checks, report):
    for name, check in checks.items():
        started = time.monotonic()
        try:
            check()
            line = f"ok      {name} ({time.monotonic() - started:.0f} s)"
        except NotAvailable as reason:
            line = f"skipped {name}: {reason}"
        except Exception as error:
            traceback.print_exc()
            line = f"FAILED  {name}: {type(error).__name__}: {' '.join(str(error).split())[:200]}"
        if IS_MAIN:
            print(line, file=report, flush=True)


if __name__ == "__main__":
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what the libraries print goes to the log
    run_checks(GROUPS[sys.argv[1]](), report)
