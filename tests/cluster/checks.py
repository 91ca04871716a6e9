"""The shipped sbatch files under a real Slurm, which `run` has started."""

import csv
import json
import re
import shlex
import subprocess
import time
from pathlib import Path

from samples import LEARN, SMALL, largest_gap, topic_rows, write

from selfpretrain.cli.main import main
from selfpretrain.config.layers import RECIPES


def shell(command):
    return subprocess.check_output(command, shell=True, text=True).strip()


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, shell("squeue; tail -n 30 $(find . -name 'slurm-*')")
        time.sleep(0.3)


def facts_of(job):
    """One dict for each task of an array."""
    return [dict(re.findall(r"(\w+)=(\S+)", line)) for line in shell(f"scontrol -o show job {job}").splitlines()]


def finish(job):
    wait_until(lambda: not shell("squeue --noheader"))
    states = {task["JobState"] for task in facts_of(job)}
    assert states == {"COMPLETED"}, shell("tail -n 30 $(find . -name 'slurm-*')")


def run_out_of_time(job, restarts):
    """Slurm then sends its own warning, as the end is under five minutes away."""
    shell(f"scontrol update JobId={job} TimeLimit=5")
    wait_until(lambda: facts_of(job)[0]["Restarts"] == str(restarts))
    shell(f"scontrol update JobId={job} TimeLimit=60")


def submit(output):
    flags = [*SMALL, "--train_file", "t.jsonl", "--deepspeed", "zero2", "--optim", "adamw_torch", "--dropout", "0.1"]
    words = [RECIPES / "launch/slurm.sbatch", Path(__file__).with_name("held.py"), *flags, "--output_dir", output]
    return shell(f"sbatch --parsable --gpus-per-node 1 {shlex.join(map(str, words))}")


def steps_of(node):
    file = Path(f"{node}.steps")
    return file.read_text().splitlines() if file.exists() else []


def test_a_deepspeed_job_on_two_nodes_is_warned_requeued_and_resumed_to_the_same_weights():
    write("t.jsonl", topic_rows(60))
    write("hold", "")
    job = submit("broken")
    for restarts, step in enumerate((3, 4), 1):  # a long run must be warned every time
        wait_until(lambda step=step: len(steps_of("node1")) == len(steps_of("node2")) == step)
        run_out_of_time(job, restarts)
        assert Path(f"broken/checkpoint-{step}").is_dir() and not Path("broken/result.json").exists()
    finish(job)
    for rank, node in enumerate(("node1", "node2")):
        assert steps_of(node) == [f"DeepSpeedEngine {rank} {step}" for step in range(1, 7)]

    Path("hold").unlink()
    finish(submit("whole"))
    assert largest_gap("whole", "broken") == 0


def test_a_studys_arrays_wait_for_its_pretraining_even_if_that_is_requeued(capsys):
    task = {"train_file": write("t.jsonl", topic_rows(200)), "test_file": write("u.jsonl", topic_rows(30, seed=1))}
    grids, tables = [{"task": ["topics"], "arm": ["self", "random"]}], {"scores": {"rows": "task", "columns": "arm"}}
    write("mine.yaml", json.dumps({"tasks": {"topics": task}, "grids": grids, "tables": tables, "seeds": 1}))
    learn = ["--finetune.learning_rate", "3e-3", "--finetune.batch_size", "8", *LEARN[-4:]]
    long_enough_to_be_stopped = ["--pretrain.max_steps", "4000", "--pretrain.save_steps", "500"]
    assert main(["study", "mine.yaml", *SMALL, *learn, *long_enough_to_be_stopped, "--plan"]) == 0
    command = capsys.readouterr().out.rpartition("# With Slurm: ")[2]

    finetuning = shell(command).split()[-1]
    pretraining = int(finetuning) - 1
    wait_until(lambda: list(Path("runs/pretrain").glob("*/checkpoint-500")))
    shell(f"scancel --batch --signal USR1 {pretraining}")
    finish(finetuning)
    [first] = facts_of(pretraining)
    assert (first["JobState"], first["Restarts"]) == ("COMPLETED", "1")
    assert "Resuming from" in Path(first["StdOut"]).read_text()
    assert len(facts_of(finetuning)) == 2 and all(own["StartTime"] >= first["EndTime"] for own in facts_of(finetuning))

    assert main(["report", "mine"]) == 0
    with open("runs/studies/mine/scores.csv") as file:
        assert [float(row["ours"]) > 90 for row in csv.DictReader(file)] == [True, True]
