"""Every script and `fit`, on a CPU, with all the defaults of a CUDA machine that a CPU can carry out."""

import contextlib
import copy
import dataclasses
from pathlib import Path
from unittest import mock

import pytest
import torch
from samples import SCRIPTS, SMALL, at_step, data_flags, quick_fit, read_lines, run, stored, topic_rows, write
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import selfpretrain
from selfpretrain.cli.main import main
from selfpretrain.config.layers import SHIPPED
from selfpretrain.config.scripts import load_script
from selfpretrain.errors import InputError
from selfpretrain.models import devices
from selfpretrain.training.trainer import RunTrainer

pytestmark = pytest.mark.slow

LITTLE_MEMORY = 8_000_000  # so that a batch takes several passes
NARROW = """--hidden_size 32 --embedding_size 32 --intermediate_size 64 --num_hidden_layers 2 --num_attention_heads 2
    --generator_hidden_size 32 --vocab_size 300 --max_steps 3 --logging_steps 1 --disable_tqdm --dropout 0
    --attention_dropout 0 --bf16 false""".split()


def as_on_a_gpu(memory=LITTLE_MEMORY):
    """Only pinned memory and tf32 need the device itself."""
    defaults = dataclasses.replace(devices.cuda_defaults(memory, generation=9), pin_memory=False, tf32=False)
    return mock.patch.object(devices, "defaults_of", lambda _: defaults)


def train(script, output, *flags, model="tiny", rows=300):
    """At the model's own batch size."""
    return load_script(script)([*data_flags(script, rows), "--model", model, *NARROW, *flags, "--output_dir", output])


def losses(result):
    return [entry["loss"] for entry in result["history"] if "loss" in entry]


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_learns_the_same_under_a_gpus_defaults(script):
    plain, seen = train(script, "plain"), []
    with as_on_a_gpu(memory=LITTLE_MEMORY // 8), at_step(1, lambda trainer: seen.append(trainer.args)):
        found = train(script, "gpu")
    assert seen[0].dataloader_num_workers == 1 and seen[0].gradient_accumulation_steps > 1
    assert len(losses(plain)) == 3 and losses(found) == pytest.approx(losses(plain), rel=0.02)


@pytest.mark.parametrize(
    ("script", "model"),
    [
        *(("pretrain_mlm", model) for model in ("tiny", "small", "roberta-base")),
        *(("pretrain_electra", model) for model in ("mini", "electra-small")),
    ],
)
def test_pretraining_has_the_same_losses_with_any_number_of_workers(script, model):
    flags = [
        "--max_seq_length",
        "16",
        "--tokenizer_name",
        "null",
        "--vocabulary",
        "wordpiece",
        "--dataloader_num_workers",
    ]
    none, one, two = (losses(train(script, count, *flags, count, model=model, rows=1500)) for count in "012")
    assert len(none) == 3 and none == one == two


def test_fit_runs_under_a_gpus_defaults(in_this_process):
    flags = ["--pretrain.batch_size", 64, "--bf16", "true", "--pretrain.bf16", "true", "--num_train_epochs", 3]
    seen = []
    with as_on_a_gpu(), at_step(1, lambda trainer: seen.append(trainer.args.dataloader_num_workers)):
        summary = quick_fit(write("t.jsonl", topic_rows(300)), *flags)
    assert set(seen) == {1} and summary["best"]["score"] > 0.9


class Strays(TorchDispatchMode):
    """Notes each operation that mixes the device's tensors with the host's, as CUDA would refuse to."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves([args, kwargs]) if isinstance(leaf, torch.Tensor) and leaf.ndim]
        if len({tensor.device for tensor in tensors}) > 1 and operation is not torch.ops.aten.copy_.default:
            self.found.add(str(operation))
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_step_leaves_no_tensor_on_the_host(script, monkeypatch):
    strays, gradients = Strays(), []

    class Done(BaseException):
        pass

    def on_another_device(trainer, model, inputs, counts):
        inputs, counts = tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), (inputs, copy.copy(counts)))
        model.to("meta").train()
        monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())  # `meta` has none
        with strays:
            trainer.compute_loss(model, inputs, num_items_in_batch=counts).backward()
        gradients.extend(weight.grad.device.type for weight in model.parameters() if weight.grad is not None)
        raise Done

    with as_on_a_gpu(), mock.patch.object(RunTrainer, "training_step", on_another_device), pytest.raises(Done):
        train(script, "out", "--dropout", "0.1", "--attention_dropout", "0.1", "--dataloader_num_workers", "0")
    assert not strays.found and len(gradients) > 20 and set(gradients) == {"meta"}


def edited_mlm(old, new):
    code = (SHIPPED / "run_pretrain_mlm.py").read_text()
    assert old in code
    return write("mine/run_pretrain_mlm.py", code.replace(old, new))


@pytest.mark.parametrize("workers", [0, 1])
def test_the_collator_is_told_the_step(workers):
    script = edited_mlm("self.mlm_probability * ", "(self.mlm_probability if self.step < 2 else 0.9) * ")
    flags = [*data_flags("pretrain_mlm", 300), "--max_steps", 4, "--logging_steps", 1, "--mask_rate", 0.15]
    masked, step = [], RunTrainer.training_step

    def counting(trainer, model, inputs, counts):
        masked.append(int((inputs["labels"] >= 0).sum()) / int(inputs["attention_mask"].sum()))
        return step(trainer, model, inputs, counts)

    with mock.patch.object(RunTrainer, "training_step", counting):
        run(script, *flags, "--dataloader_num_workers", workers)
    assert max(masked[:2]) < 0.3 < 0.5 < min(masked[2:])


def test_a_change_that_a_worker_cannot_see_stops_the_run():
    with at_step(2, lambda trainer: setattr(trainer.data_collator, "mlm_probability", 0.9)):
        with pytest.raises(InputError, match="mlm_probability was changed.*self.step"):
            train("pretrain_mlm", "out", "--dataloader_num_workers", "1")


def test_every_command_can_keep_off_the_gpu(monkeypatch, capsys):
    load_script("finetune")([*data_flags("finetune", 60), *SMALL, "--max_steps", "2", "--output_dir", "m"])
    write("new.jsonl", topic_rows(40, seed=3))
    wanted = selfpretrain.predict("m", "new.jsonl")["probability"].tolist()
    assert main(["predict", "m", "new.jsonl", "--output", "p.jsonl", "--device", "cuda"]) == 2
    assert "sees no cuda device" in capsys.readouterr().err

    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    assert devices.pick_device(None) == "cuda"
    assert selfpretrain.load("m", device="cpu").predict(Path("new.jsonl"))["probability"].tolist() == wanted
    for command, output in {"predict": "p.jsonl", "embed": "e.npy", "review": "r.csv"}.items():
        assert main([command, "m", "new.jsonl", "--output", output, "--use_cpu"]) == 0
    assert main(["evaluate", "m", "new.jsonl", "--output_dir", "scores", "--device", "cpu"]) == 0
    assert [row["probability"] for row in read_lines("p.jsonl")] == pytest.approx(wanted, abs=1e-5)
    assert stored("scores/result.json")["rows"]["test"] > 30
