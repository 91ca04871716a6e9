"""What one update is: its rows, its optimizer, and its independence of how the batch is divided."""

from unittest import mock

import numpy as np
import pytest
import torch
from samples import ONE_STEP, SCRIPTS, data_flags, largest_gap, run, topic_rows, write

from selfpretrain.config.schema import Stage
from selfpretrain.errors import InputError
from selfpretrain.training.batches import EpochOrder
from selfpretrain.training.muon import MuonWithAdamW, orthogonalise
from selfpretrain.training.runs.arguments import split_batch


@pytest.mark.parametrize("script", SCRIPTS)
def test_8x1_equals_2x4(script):
    flags = [*data_flags(script, 8), *ONE_STEP, "--validation_size", 0]
    whole = run(script, *flags, "--learning_rate", 0.1, "--output_dir", "whole")
    parts = run(script, *flags, "--learning_rate", 0.1, "--output_dir", "parts", "--per_device_train_batch_size", 2)
    run(script, *flags, "--learning_rate", 0, "--output_dir", "still")
    assert parts["history"][0]["loss"] == pytest.approx(whole["history"][0]["loss"], rel=1e-5)
    assert largest_gap("whole", "parts") < 1e-3 * largest_gap("whole", "still")


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_fast_paths_can_be_switched_off_and_change_no_update(script):
    flags = [*data_flags(script, 8), *ONE_STEP, "--validation_size", 0]
    off = "--fast_layers false --fast_loss false".split()
    run(script, *flags, "--learning_rate", 0.1, "--output_dir", "fast")
    run(script, *flags, "--learning_rate", 0.1, "--output_dir", "plain", *off)
    run(script, *flags, "--learning_rate", 0, "--output_dir", "still")
    assert largest_gap("fast", "plain") < 1e-3 * largest_gap("fast", "still")


@pytest.mark.parametrize(("flag", "calls"), [("true", 1), ("false", 0)])
def test_the_allocator_is_tuned_unless_that_is_switched_off(flag, calls):
    with mock.patch("selfpretrain.training.runs.lifecycle.tune_allocator") as tune:
        run("pretrain_mlm", *data_flags("pretrain_mlm", 8), *ONE_STEP, "--tune_allocator", flag)
    assert tune.call_count == calls


def test_accumulation_is_derived_from_the_global_batch():
    def split(processes, most, **trainer):
        return split_batch(Stage(batch_size=128, max_seq_length=8, trainer=trainer), processes, most)

    assert (split(1, 999), split(4, 20), split(2, 999, per_device_train_batch_size=8)) == ((128, 1), (16, 2), (8, 8))
    with pytest.raises(InputError, match="multiple of the number of processes"):
        split(3, 8)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--learning_rte 1", "unknown key learning_rte"),
        ("--gradient_accumulation_steps 3", "does not fit batch_size"),
        ("--deepspeed zero9", "neither a file"),
        ("--deepspeed zero2", "Muon needs whole matrices"),
        ("--eval_steps 0.5 --logging_steps 2.5", "logging_steps"),
    ],
)
def test_a_recipe_error_comes_before_any_data_or_model_is_looked_for(flags, message):
    with pytest.raises(InputError, match=message):
        run("pretrain_mlm", "--train_file", "absent.csv", "--model_name_or_path", "./absent", *flags.split())


def test_an_epoch_has_every_row_in_batches_of_like_length():
    lengths = np.random.default_rng(0).integers(1, 100, 1003)
    plan = EpochOrder(lengths, 8, "group_by_length", 0)
    batches = plan.epoch(0)
    assert batches.shape == (126, 8) and set(batches.ravel()) == set(range(1003))
    assert lengths[batches].sum() / (8 * lengths[batches].max(1).sum()) > 0.95
    assert (batches == plan.epoch(0)).all() and (batches != plan.epoch(1)).any()


def test_muon_matches_torchs_muon_and_adamw():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in ((8, 24), (24, 8), (8, 8), (5,))]
    ours, theirs = ([value.clone().requires_grad_() for value in start] for _ in range(2))
    shared = {"lr": 0.1, "weight_decay": 0.1}
    optimizers = [
        MuonWithAdamW([{"params": ours[:3], "muon": True}, {"params": ours[3:]}], torch.float32, **shared),
        torch.optim.Muon(theirs[:3], adjust_lr_fn="match_rms_adamw", **shared),
        torch.optim.AdamW(theirs[3:], **shared),
    ]
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for one, other, first in zip(ours, theirs, start, strict=True):
        assert (one - other).norm() < 0.05 * (other - first).norm()  # torch's iterates in bf16


@pytest.mark.parametrize("rank", [0, 1, 8, 64])
def test_muons_short_cut_for_wide_matrices_agrees_with_the_plain_iteration(rank):
    torch.manual_seed(0)
    matrices = (torch.randn(3, 64, rank) * torch.logspace(0, -4, rank)) @ torch.randn(3, rank, 256)
    plain = orthogonalise(matrices.double(), torch.float64)
    assert (orthogonalise(matrices, torch.float32) - plain).norm() <= 2e-3 * plain.norm()


def test_googles_schedule_decays_during_warmup():
    flags = "--max_steps 10 --warmup_steps 4 --learning_rate 1e-2 --decay_during_warmup true --logging_steps 1".split()
    history = run("pretrain_mlm", "--train_file", write("t.jsonl", topic_rows(20)), *flags)["history"]
    rates = [entry["learning_rate"] for entry in history if "learning_rate" in entry]
    assert rates == pytest.approx([1e-2 * (1 - step / 10) * min(1, step / 4) for step in range(10)])
