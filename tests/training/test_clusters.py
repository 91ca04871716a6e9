"""The Slurm scripts against stand-ins for Slurm's commands, and the quirks of shared file systems."""

import errno
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from samples import at_step, data_flags, run, write

from selfpretrain import storage
from selfpretrain.cli.main import main
from selfpretrain.config.layers import RECIPES
from selfpretrain.errors import InputError

UNTIL_READY = "while [ ! -e ready ]; do sleep 0.05; done"
WORKER = """trap 'echo "worker saved" >> calls; exit 1' TERM; touch ready; while true; do sleep 0.05; done"""


def calls_of(command, stand_ins, slurm):
    for name, body in stand_ins.items():
        Path(write(f"bin/{name}", f"#!/bin/bash\n{body}\n")).chmod(0o755)
    subprocess.run(["bash", *command], env=slurm | {"PATH": f"bin:{os.environ['PATH']}"}, check=False, timeout=60)
    return Path("calls").read_text().splitlines()


@pytest.mark.parametrize("signalled", ["$(cat task)", "-- -$(cat task)"], ids=["the task", "all of its processes"])
def test_when_time_is_up_the_workers_save_without_torchruns_deadline_and_the_job_is_requeued(signalled):
    stand_ins = {
        "scontrol": '[ "$1" = show ] && printf "first\\nsecond\\n" || echo "scontrol $*" >> calls',
        "scancel": f'echo "scancel $*" >> calls; kill -"${{1#--signal=}}" {signalled}',
        "srun": f"""echo "srun $1 $2" >> calls; SLURM_NODEID=1 setsid "${{@:3}}" & echo $! > task
            {UNTIL_READY}; kill -USR1 $PPID; wait""",
        "torchrun": """echo "torchrun $* ($TORCH_ELASTIC_SHUTDOWN_TIMEOUT s)" >> calls
            trap 'echo "torchrun began its countdown" >> calls' TERM; worker & wait""",
        "worker": WORKER,
    }
    slurm = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "x", "SLURM_JOB_NUM_NODES": "2", "SLURM_GPUS_ON_NODE": "4"}
    command = [RECIPES / "launch/slurm.sbatch", "run_qa.py", "my recipe.yaml"]
    assert calls_of(command, stand_ins, slurm | {"SLURM_CPUS_PER_TASK": "16"}) == [
        "srun --cpus-per-task 16",
        "torchrun --node_rank 1 --nnodes 2 --nproc_per_node 4 --master_addr first --master_port 20007 "
        "run_qa.py my recipe.yaml (280 s)",
        "scancel --signal=USR2 7",
        "worker saved",
        "scontrol requeue 7",
    ]


def test_an_array_task_requeues_itself_alone_and_a_percent_sign_in_its_log_folder_stays_one():
    assert main(["study", "table4", "--sets", "qqp", "--plan", "--output_dir", "top 5%j"]) == 0
    script = Path("top 5%j/pretrain.sbatch")
    [output] = [line for line in script.read_text().splitlines() if "--output=" in line]
    assert shlex.split(output)[1] == "--output=top 5%%j/logs/slurm-%A-%a.log"

    stand_ins = {
        "scontrol": 'echo "scontrol $*" >> calls',
        "selfpretrain": f"({UNTIL_READY}; kill -USR1 $PPID) & {WORKER}",
    }
    slurm = {"SLURM_JOB_ID": "7", "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "0"}
    assert calls_of([script], stand_ins, slurm) == ["worker saved", "scontrol requeue 7_0"]


def test_a_cache_folder_that_another_node_made_but_this_one_did_not_see_is_accepted(monkeypatch):
    theirs = storage.cached("things", "key", lambda folder: (folder / "made").write_text("first"))
    monkeypatch.setattr(Path, "is_dir", lambda path: path != theirs and os.path.isdir(path))
    monkeypatch.setattr(Path, "exists", lambda path: path != theirs and os.path.exists(path))
    ours = storage.cached("things", "key", lambda folder: (folder / "made").write_text("second"))
    assert (ours / "made").read_text() == "first" and not list(ours.parent.glob("*.partial"))


def test_where_links_cannot_be_made_a_job_says_so_before_it_trains(monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EPERM, "A required privilege is not held by the client")

    monkeypatch.setattr(Path, "symlink_to", refuse)
    with at_step(1, lambda _: pytest.fail("it trained")), pytest.raises(InputError, match="Developer Mode"):
        run("pretrain_mlm", *data_flags("pretrain_mlm", 20), "--link", "jobs/one")


@pytest.mark.parametrize("config", sorted(path.name for path in (RECIPES / "launch").glob("*.yaml")))
def test_no_shipped_config_writes_the_environment_to_a_file(config, monkeypatch):
    from accelerate.commands import launch

    started = []
    for starter in ("_run_torchrun", "_run_subprocess"):
        monkeypatch.setattr(launch, starter, lambda *_, starter=starter: started.append(starter))
    nodes = "--use_deepspeed --num_machines 2 --machine_rank 0 --main_process_ip 127.0.0.1 --main_process_port 1"
    words = ["--config_file", str(RECIPES / "launch" / config), *nodes.split(), "script.py"]
    launch.launch_command(launch.launch_command_parser().parse_args(words))
    assert started == ["_run_torchrun"] and not Path(".deepspeed_env").exists()


def test_in_a_copied_project_a_launchers_secrets_stay_private_and_out_of_git():
    assert main(["copy", "mine"]) == 0
    with Path("mine/.deepspeed_env").open("a") as file:  # as accelerate opens it
        file.write("HF_TOKEN=secret\n")
    write("mine/runs/finetune/test_predictions.jsonl", "text")
    subprocess.run("git init -q && git add -A", shell=True, cwd="mine", check=True)
    tracked = subprocess.check_output(["git", "ls-files"], cwd="mine", text=True).split()
    assert [name for name in tracked if not name.startswith(("run_", "recipes/"))] == [".gitignore"]
    assert Path("mine/.deepspeed_env").stat().st_mode & 0o777 == 0o600

    write("theirs/.gitignore", "mine\n")
    assert main(["copy", "theirs"]) == 0 and Path("theirs/.gitignore").read_text() == "mine\n"
