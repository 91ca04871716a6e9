"""What a GPU needs of a step, as far as a CPU can show it."""

import multiprocessing
import os
from pathlib import Path
from unittest import mock

import pytest
import torch
from samples import ONE_STEP, SCRIPTS, at_step, data_flags, largest_gap, run, write
from torch._dynamo.utils import counters
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from selfpretrain.config.schema import Stage
from selfpretrain.errors import InputError
from selfpretrain.models import devices
from selfpretrain.training.runs.arguments import hardware_defaults
from selfpretrain.training.runs.hardware import check_kernels, unseen_gpu
from selfpretrain.training.trainer import RunTrainer

pytestmark = pytest.mark.slow

PRETRAINING = SCRIPTS[:2]


class Waits(TorchDispatchMode):
    """Follows the tensors that would be on the GPU, and notes each operation that needs their values on the host."""

    def __init__(self):
        super().__init__()
        self.step, self.found = 0, set()

    def mark(self, tree):
        for leaf in tree_leaves(tree):
            if isinstance(leaf, torch.Tensor):
                leaf.on_gpu = True

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        marked = [leaf for leaf in tree_leaves(args) if hasattr(leaf, "on_gpu") or isinstance(leaf, torch.nn.Parameter)]
        if marked:
            self.mark(result)
            by_number = operation is torch.ops.aten.index.Tensor and all(leaf.dtype != torch.bool for leaf in marked)
            if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operation.tags} and not by_number:
                self.found.add((self.step, str(operation)))
        return result


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_host_waits_only_when_it_logs(script):
    waits, step = Waits(), RunTrainer.training_step

    def watched(trainer, model, inputs, counts):
        waits.step = trainer.state.global_step + 1
        waits.mark([inputs, counts])
        return step(trainer, model, inputs, counts)

    flags = "--batch_size 4 --max_steps 5 --logging_steps 3 --validation_size 0 --per_device_train_batch_size 2".split()
    with mock.patch.object(RunTrainer, "training_step", watched), at_step(1, lambda _: waits.__enter__()):
        with at_step(5, lambda _: waits.__exit__(None, None, None)):
            run(script, *data_flags(script, 40), *flags)
    assert {step for step, _ in waits.found} == {3}, waits.found


@pytest.mark.parametrize(("script", "model_type"), [*zip(PRETRAINING, ("electra", "roberta"), strict=True)])
def test_the_forward_pass_compiles_whole_and_once_and_trains_the_same(script, model_type):
    flags = [*data_flags(script, 40), *ONE_STEP, "--max_steps", 4, "--num_hidden_layers", 2, "--validation_size", 0]
    flags += ["--model_type", model_type]
    run(script, *flags, "--learning_rate", 0.1, "--output_dir", "plain")
    run(script, *flags, "--learning_rate", 0, "--output_dir", "still")
    torch.compiler.reset()
    counters.clear()
    with mock.patch.dict(os.environ, ACCELERATE_DYNAMO_USE_FULLGRAPH="true"):
        run(script, *flags, "--learning_rate", 0.1, "--output_dir", "compiled", "--torch_compile_backend", "aot_eager")
    assert counters["stats"]["unique_graphs"] == 1 and not counters["graph_break"]
    assert largest_gap("plain", "compiled") < 1e-3 * largest_gap("plain", "still")


@pytest.mark.parametrize("script", PRETRAINING)
def test_packed_batches_have_one_shape(script):
    shapes = set()

    def look(trainer):
        shapes.update(tuple(values.shape for values in tree_leaves(batch)) for batch in trainer.get_train_dataloader())

    with at_step(1, look):
        run(script, *data_flags(script, 200), "--layout", "packed", "--max_seq_length", 40, "--batch_size", 2)
    assert len(shapes) == 1


@pytest.mark.parametrize(("generation", "tf32"), [(7, None), (8, True)])
def test_a_gpu_gets_pinned_prefetching_and_tf32_if_it_has_it(monkeypatch, generation, tf32):
    stage = Stage(batch_size=1, max_seq_length=8)
    assert not any(hardware_defaults(stage).values())
    card = mock.Mock(total_memory=2**30, major=generation)
    monkeypatch.setattr(devices, "defaults_of", devices.defaults_of.__wrapped__)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda: card)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    loading = {"dataloader_pin_memory": True, "dataloader_num_workers": 1, "dataloader_persistent_workers": True}
    assert hardware_defaults(stage) == loading | {"tf32": tf32}


def test_loader_workers_last_from_one_epoch_to_the_next():
    workers = []

    def note(*_, **__):
        workers.append(tuple(child.pid for child in multiprocessing.active_children()))

    flags = ["--batch_size", 8, "--max_steps", 6, "--validation_size", 0, "--dataloader_num_workers", 1]
    with mock.patch.object(RunTrainer, "floating_point_ops", lambda *_: note() or 0):
        result = run("pretrain_mlm", *data_flags("pretrain_mlm", 16), *flags)
    assert result["history"][-1]["epoch"] == 3 and len(set(workers)) == 1 and workers[0]


@pytest.mark.parametrize(("device", "without_waiting"), [("cuda", True), ("mps", False)])
def test_only_cuda_is_sent_batches_without_waiting(device, without_waiting):
    def send_one(trainer):
        batches = iter([{"attention_mask": torch.ones(1, 2), "labels": torch.ones(1, 2)}])
        with mock.patch.object(torch.Tensor, "to", autospec=True) as copy:
            get_batch_samples(trainer, batches, 1, torch.device(device))
        asked.extend(call.kwargs.get("non_blocking", False) for call in copy.call_args_list)

    asked, get_batch_samples = [], RunTrainer.get_batch_samples
    with at_step(1, send_one):
        run("pretrain_mlm", *data_flags("pretrain_mlm", 16), "--max_steps", 1)
    assert asked == [without_waiting] * 3


@pytest.mark.parametrize("script", SCRIPTS)
def test_no_loss_is_summed_by_the_kernel_that_cuda_refuses_under_full_determinism(script):
    class Reductions(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            if operation is torch.ops.aten.nll_loss2d_forward.default:
                found.add(args[3])
            return operation(*args, **kwargs or {})

    found = set()
    with Reductions():
        run(script, *data_flags(script, 16), "--max_steps", 1, "--batch_size", 4, "--validation_size", 0)
    assert found == ({0} if script == "qa" else set())  # 0 is no reduction


def test_a_gpu_that_torch_cannot_see_draws_a_warning_unless_the_cpu_was_asked_for(monkeypatch):
    Path(write("bin/nvidia-smi", "#!/bin/sh\necho 'Tesla T4, 550.54.15'\n")).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)
    assert unseen_gpu() is None  # the tests hide every GPU
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    flags = [*data_flags("pretrain_mlm", 16), "--max_steps", 1, "--validation_size", 0]
    unread, warning, *others = run("pretrain_mlm", *flags)["warnings"]
    assert "Tesla T4 (driver 550.54.15)" in warning and "cu126" in warning
    assert run("pretrain_mlm", *flags, "--use_cpu", "--output_dir", "asked")["warnings"] == [unread, *others]


def test_a_gpu_too_old_for_this_torch_is_refused(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_100", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla V100")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 5))
    check_kernels()
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 0))
    with pytest.raises(InputError, match="no kernels for the Tesla V100.*cu126"):
        run("pretrain_mlm", *data_flags("pretrain_mlm", 16))
