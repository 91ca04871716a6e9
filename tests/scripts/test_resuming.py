"""However a run is cut short, the same command ends with the unbroken run's weights."""

import errno
import multiprocessing
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from samples import SMALL, at_step, data_flags, largest_gap, run, send

from selfpretrain.errors import InputError, RunError
from selfpretrain.training import masking
from selfpretrain.training.runs.folder import checkpoints, locked

pytestmark = pytest.mark.slow


def flags_for(script):
    """40 training rows in batches of 8, so an epoch is 5 steps."""
    return [*data_flags(script, 48), "--validation_size", 8, "--batch_size", 8, "--max_steps", 15, "--dropout", 0.1]


@pytest.mark.parametrize(
    ("script", "step", "workers", "number"),
    [
        ("pretrain_electra", 7, 0, signal.SIGTERM),
        ("pretrain_electra", 7, 2, signal.SIGINT),
        ("pretrain_mlm", 15, 0, signal.SIGTERM),
        ("finetune", 7, 2, signal.SIGTERM),
        ("finetune", 10, 0, signal.SIGINT),
        ("ner", 15, 0, signal.SIGTERM),
    ],
)
def test_a_signal_saves_and_the_run_resumes_exactly(script, step, workers, number):
    flags = [*flags_for(script), "--per_device_train_batch_size", 4]
    whole = run(script, *flags, "--output_dir", "whole")
    flags += ["--dataloader_num_workers", workers, "--output_dir", "broken"]
    with at_step(step, send(number)), pytest.raises(RunError, match=f"saved at step {step}"):
        run(script, *flags)
    assert not Path("broken/result.json").exists()
    resumed = run(script, *flags)
    assert largest_gap("whole", "broken") == 0
    assert [resumed[key] for key in ("metrics", "steps", "best_step")] == [
        whole[key] for key in ("metrics", "steps", "best_step")
    ]


def test_a_crash_leaves_no_loader_worker_to_hold_the_process_up():
    before = set(multiprocessing.active_children())
    with at_step(2, lambda _: 1 / 0), pytest.raises(ZeroDivisionError) as failure:
        run("pretrain_mlm", *flags_for("pretrain_mlm"), "--dataloader_num_workers", 1)
    assert failure.traceback and set(multiprocessing.active_children()) <= before


def test_patience_is_remembered():
    flags = [*flags_for("finetune"), "--max_steps", 100, "--learning_rate", 0]
    with at_step(12, send(signal.SIGTERM)), pytest.raises(RunError):
        run("finetune", *flags)
    assert run("finetune", *flags)["steps"] == 20


def test_a_half_written_checkpoint_is_passed_over_and_earlier_batches_are_not_rebuilt(caplog, monkeypatch):
    flags = [
        *flags_for("pretrain_mlm"),
        "--validation_size",
        0,
        "--save_steps",
        4,
        "--save_total_limit",
        9,
        "--output_dir",
    ]
    run("pretrain_mlm", *flags, "whole")
    shutil.copytree("whole", "broken", ignore=shutil.ignore_patterns("result.json", "checkpoint-15"))
    Path("broken/checkpoint-12/optimizer.pt").write_bytes(b"cut")
    for path in Path("broken/checkpoint-8").iterdir():
        if path.name != "config.json":
            path.unlink()
    built, build = [], masking.row_noise
    monkeypatch.setattr(masking, "row_noise", lambda *arguments: built.append(1) or build(*arguments))
    run("pretrain_mlm", *flags, "broken")
    assert "checkpoint-8 was not written whole" in caplog.text and len(built) == 11
    assert largest_gap("whole", "broken") == 0
    assert (
        run("finetune", *data_flags("finetune", 20), "--model_name_or_path", "whole/checkpoint-4", "--max_steps", 1)[
            "steps"
        ]
        == 1
    )


def poison(trainer):
    with torch.no_grad():
        trainer.model.base_model.embeddings.LayerNorm.weight.fill_(float("nan"))


def exhaust_memory(_):
    torch.empty(2**60, dtype=torch.uint8)


def fill_disk(trainer):
    def save_model(folder, **_):
        Path(folder).mkdir()
        raise OSError(errno.ENOSPC, "No space left on device")

    trainer.save_model = save_model


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (poison, "NaN or infinite at step 3"),
        (exhaust_memory, r"per_device_train_batch_size \(now 8\)"),
        (fill_disk, "Make room"),
    ],
)
def test_a_failure_is_explained_and_leaves_the_last_good_checkpoint(fault, message):
    flags = [*flags_for("pretrain_electra"), "--save_steps", 2, "--save_total_limit", 1, "--output_dir"]
    with at_step(3, fault), pytest.raises(RunError, match=f"{message}.* last good checkpoint is broken/checkpoint-2"):
        run("pretrain_electra", *flags, "broken")
    run("pretrain_electra", *flags, "broken")
    run("pretrain_electra", *flags, "whole")
    assert largest_gap("whole", "broken") == 0


def test_two_jobs_cannot_share_a_folder_and_other_files_are_not_overwritten():
    with locked(Path("out")), pytest.raises(InputError, match="another job is running in out"):
        run("pretrain_mlm", *flags_for("pretrain_mlm"), "--output_dir", "out")
    Path("out/README.md").write_text("mine")
    with pytest.raises(InputError, match="already holds README.md"):
        run("pretrain_mlm", *flags_for("pretrain_mlm"), "--output_dir", "out")


def test_killed_at_random_moments():
    script = "finetune"  # benchmarks/kill_and_resume.py does more
    flags = [*flags_for(script), "--max_steps", 60, "--save_steps", 1, "--patience", 99, "--output_dir"]
    dice, command = random.Random(0), [sys.executable, "-m", "selfpretrain", script, *SMALL, *map(str, flags), "broken"]
    for _ in range(2):
        before = checkpoints(Path("broken"))[-1:]
        with subprocess.Popen(command) as process:
            while process.poll() is None and checkpoints(Path("broken"))[-1:] in ([], before):
                time.sleep(0.002)
            time.sleep(dice.uniform(0, 0.1))
            process.kill()
        assert process.returncode == -signal.SIGKILL
    run(script, *flags, "broken")
    run(script, *flags, "whole")
    assert largest_gap("whole", "broken") == 0


def test_held_out_scoring_keeps_no_logits():
    def peak(rows):
        kept = []

        def score(trainer):
            with torch.profiler.profile(profile_memory=True) as profile:
                trainer.evaluate()
            changes = sorted((event.time_range.start, event.self_cpu_memory_usage) for event in profile.events())
            kept.append(int(torch.tensor([change for _, change in changes]).cumsum(0).max()))

        with at_step(1, score):
            run("pretrain_mlm", *data_flags("pretrain_mlm", 1000), "--validation_size", rows, "--max_steps", 1)
        return kept[0]

    assert 0 < peak(500) < 1.5 * peak(50)
