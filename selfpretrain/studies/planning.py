"""`selfpretrain study --plan`: list the jobs with their cost, and write Slurm arrays that run them."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from selfpretrain.config.layers import RECIPES
from selfpretrain.config.schema import STAGES
from selfpretrain.config.scripts import stage_of
from selfpretrain.outputs import Outputs
from selfpretrain.studies.jobs import Job

MAX_ARRAY_SIZE = 1000  # Slurm's default limit. With more jobs than this, each task of the array runs several.


def array_script(name: str, jobs: list[Job], folder: Path) -> str:
    """Return an sbatch script that runs the jobs as a Slurm array."""
    template = (RECIPES / "launch" / "array.sbatch.in").read_text(encoding="utf-8")
    logs = (folder / "logs").as_posix().replace("%", "%%")  # Slurm would expand a %j in the folder's name
    values = {
        "NAME": re.sub(r"[^\w.-]", "-", name),
        "LAST": str(min(len(jobs), MAX_ARRAY_SIZE) - 1),
        "STRIDE": str(min(len(jobs), MAX_ARRAY_SIZE)),
        "LOGS": shlex.quote(f"{logs}/slurm-%A-%a.log"),
        "COMMANDS": "\n".join(f"    {shlex.quote(job.command)}" for job in jobs),
    }
    return re.sub(r"@([A-Z]+)@", lambda match: values[match[1]], template)


def array_files(folder: Path) -> list[Path]:
    """Return the path of each stage's sbatch script."""
    return [folder / f"{stage}.sbatch" for stage in STAGES]


def write_arrays(name: str, jobs: list[Job], folder: Path, outputs: Outputs) -> str:
    """Write an array for each stage that has jobs left, and return the command that submits them."""
    (folder / "logs").mkdir(parents=True, exist_ok=True)
    files = []
    for stage, path in zip(STAGES, array_files(folder), strict=True):
        outputs.remove(path)
        if stage_jobs := [job for job in jobs if stage_of(job.script) == stage]:
            outputs.write_text(path, array_script(f"{name}-{stage}", stage_jobs, folder))
            files.append(shlex.quote(str(path)))
    # afterany: a failed pretraining run must not hold back the other cells.
    dependency = f" --dependency=afterany:$(sbatch --parsable {files[0]})" if len(files) > 1 else ""
    return f"sbatch{dependency} {files[-1]}"


def plan_lines(name: str, jobs: list[Job], folder: Path, outputs: Outputs) -> Iterator[str]:
    """Yield the plan as a shell script, which does what is left of the study. Also write the Slurm arrays."""
    left = [job for job in jobs if not job.finished]
    for job in left:
        yield f"{job.command}  # {job.cost.gpu_hours:.2g} GPU-hours"
    yield f"# {name}: {len(jobs):,} jobs, {len(jobs) - len(left):,} finished."
    for stage in STAGES:
        costs = [job.cost for job in left if stage_of(job.script) == stage]
        flops, hours = sum(cost.flops for cost in costs), sum(cost.gpu_hours for cost in costs)
        amount = f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}"
        yield f"# {stage}: {len(costs):,} jobs left, about {flops:.1e} FLOP, {amount} GPU-hours"
    yield "# The hours are a guess, with no early stopping. The paper gives only GPU-days per run (V100 or A6000)."
    yield "# The guess assumes that its pretraining rows were all full, and that finetuning runs as fast per token."
    for problem in dict.fromkeys(problem for job in left for problem in job.missing):
        yield f"# Missing: {' '.join(problem.split())}"
    if left:
        yield f"# With Slurm: {write_arrays(name, left, folder, outputs)}"
