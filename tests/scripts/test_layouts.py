"""Several processes and nodes, for real, on the CPU."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import MAKERS, ONE_STEP, SCRIPTS, SMALL, data_flags, largest_gap, read_lines, run, topic_rows, write
from transformers import AutoModel

from selfpretrain.config.layers import RECIPES
from selfpretrain.errors import InputError

pytestmark = pytest.mark.slow

LAUNCHED = str(Path(__file__).parents[1] / "launched.py")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def job(script, *flags, **more):
    return {"script": script, "argv": [*SMALL, *map(str, flags)], **more}


def launch(commands, jobs):
    """Return what the processes recorded, having checked that they agree, on their weights too."""
    write("jobs.json", json.dumps(jobs))
    processes = [subprocess.Popen([*command, LAUNCHED, "jobs.json"]) for command in commands]
    try:
        assert [process.wait(400) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.terminate()
    first, second = (json.loads(Path(f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert first == second
    return first


def accelerate(config, nodes):
    place = f"--main_process_ip 127.0.0.1 --main_process_port {free_port()} --num_machines {nodes} --num_processes 2"
    start = ["accelerate", "launch", "--config_file", str(RECIPES / "launch" / f"{config}.yaml"), *place.split()]
    return [[*start, "--machine_rank", str(node)] for node in range(nodes)]


def one_update_cases():
    """Every loss, on 8 rows whose target counts differ, and 7 rows to predict."""
    cases = {script: (script, data_flags(script, 8)) for script in SCRIPTS}
    for script, make in MAKERS.items():
        cases[script][1].extend(["--test_file", write(f"{script}-test.jsonl", make(7, seed=1))])
    for kind, labels in (("regression", [n / 2 for n in range(8)]), ("multilabel", [["a"], ["a", "b"]] * 4)):
        rows = [row | {"label": label} for row, label in zip(topic_rows(8), labels, strict=True)]
        cases[kind] = ("finetune", ["--train_file", write(f"{kind}.jsonl", rows), "--arm", "random"])
    pairs = [{"text1": row["text"], "text2": row["text"][4:], "label": row["label"]} for row in topic_rows(8)]
    cases["pairs"] = ("pretrain_mlm", ["--train_file", write("pairs.jsonl", pairs), "--sampled_vocabulary", 20])
    cases["weighted"] = ("finetune", [*cases["finetune"][1], "--class_weights"])
    shared = [*ONE_STEP, "--validation_size", 0, "--learning_rate", 0.1, "--finetune.embedding_noise", 1]
    return {name: (script, [*flags, *shared]) for name, (script, flags) in cases.items()}


def test_one_update_is_the_same_in_every_layout():
    """DeepSpeed's own launcher starts these. The next test starts torchrun, through accelerate."""
    configs = {"zero1": "recipes/launch/zero1.json", "zero2": "zero2", "zero3": "zero3"}
    cases, layouts = one_update_cases(), {"ddp": [], **{name: ["--deepspeed", own] for name, own in configs.items()}}
    jobs = {
        f"{name}-{layout}": job(
            script, *flags, *engine, "--per_device_train_batch_size", 2, "--output_dir", f"{name}-{layout}"
        )
        for layout, engine in layouts.items()
        for name, (script, flags) in cases.items()
    }
    command = ["deepspeed", "--num_accelerators", "2", "--master_addr", "127.0.0.1", "--master_port", str(free_port())]
    records = launch([command], jobs)
    for name, (script, flags) in cases.items():
        alone = run(script, *flags, "--output_dir", name)
        run(script, *flags, "--learning_rate", 0, "--output_dir", f"{name}-still")
        for layout in layouts:
            folder, engine = f"{name}-{layout}", "DistributedDataParallel" if layout == "ddp" else "DeepSpeedEngine"
            zero = None if layout == "ddp" else int(layout[-1])
            assert [records[folder].get(key) for key in ("error", "engine", "zero", "processes")] == [
                None,
                engine,
                zero,
                2,
            ]
            assert largest_gap(name, folder) < 1e-3 * largest_gap(name, f"{name}-still"), folder
            logged = json.loads(Path(folder, "result.json").read_text())["history"][0]["loss"]
            assert logged == pytest.approx(alone["history"][0]["loss"], rel=1e-5), folder
            if name in MAKERS:
                ours, theirs = (np.load(f"{place}/test_logits.npz")["logits"] for place in (folder, name))
                np.testing.assert_allclose(ours, theirs, atol=1e-5)
                assert len(read_lines(f"{folder}/test_predictions.jsonl")) == 7


@pytest.mark.parametrize(
    ("config", "engine"),
    [("zero3", "DeepSpeedEngine"), ("ddp", "DistributedDataParallel")],
)
def test_two_nodes_train_stop_resume_and_export(config, engine):
    data = ["--train_file", write("t.jsonl", topic_rows(60)), "--batch_size", 8, "--max_steps", 10, "--dropout", 0.1]
    optim = ["--optim", "muon" if config == "ddp" else "adamw_torch"]
    jobs = {}
    for script, start in (("pretrain_electra", []), ("finetune", ["--model_name_or_path", "pretrain_electra-whole"])):
        flags = [*data, *optim, *start, "--output_dir"]
        jobs[f"{script}-whole"] = job(script, *flags, f"{script}-whole")
        jobs[f"{script}-stopped"] = job(script, *flags, f"{script}-broken", signal_at=8)
        jobs[f"{script}-resumed"] = job(script, *flags, f"{script}-broken")
    jobs["muon"] = job("pretrain_mlm", *data, "--optim", "muon", "--bf16", "--max_steps", 1)
    jobs["bf16"] = job("pretrain_mlm", *data, *optim, "--bf16", "--max_steps", 1, "--output_dir", "bf16")
    records = launch(accelerate(config, nodes=2), jobs)

    for script in ("pretrain_electra", "finetune"):
        assert "saved at step 8" in records[f"{script}-stopped"]["error"]
        resumed = records[f"{script}-resumed"]
        assert (resumed["engine"], resumed["resumed"]) == (engine, f"{script}-broken/checkpoint-8")
        assert resumed["zero"] == (None if config == "ddp" else int(config[-1]))
        assert largest_gap(f"{script}-whole", f"{script}-broken") == 0
    assert ("--optim adamw_torch, or use DDP" in records["muon"].get("error", "")) == (config != "ddp")
    assert str(AutoModel.from_pretrained("bf16", dtype="auto").dtype) == "torch.float32"
    if config == "ddp":
        return
    load = "import sys, transformers; sys.modules['deepspeed'] = None; "
    load += "print(transformers.pipeline('fill-mask', sys.argv[1])('a [MASK]'))"
    assert b"token_str" in subprocess.check_output([sys.executable, "-c", load, "pretrain_electra-broken/generator"])


@pytest.mark.parametrize(
    ("environment", "flags", "message"),
    [
        ({"SLURM_STEP_NUM_TASKS": "4"}, [], "would train unrelated models"),
        ({"ACCELERATE_USE_CPU": "true"}, ["--deepspeed", "zero2", "--optim", "adamw_torch"], "switches DeepSpeed off"),
        ({}, ["--deepspeed", "zero2", "--optim", "adamw_torch"], "start the script with"),
        *(({}, ["--deepspeed", f"zero{stage}", "--fp16"], "barely train. Pass --bf16") for stage in (1, 2, 3)),
        ({"ACCELERATE_USE_DEEPSPEED": "true"}, ["--fp16", "--max_grad_norm", 0], "barely train. Pass --bf16"),
        ({}, ["--save_only_model"], "could not resume"),
    ],
)
def test_a_launch_that_would_go_wrong_silently_is_refused(environment, flags, message, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=message):
        run("pretrain_mlm", *data_flags("pretrain_mlm", 20), *flags)
