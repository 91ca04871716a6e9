"""Commands that reproduce the papers' tables and figures."""

import logging
from pathlib import Path
from typing import Any

from selfpretrain.config.flags import pop_name, pop_switch, split_words
from selfpretrain.config.layers import RECIPES
from selfpretrain.config.scripts import remark_on_edits
from selfpretrain.errors import InputError, RunError
from selfpretrain.outputs import Outputs
from selfpretrain.storage import make_folder

log = logging.getLogger(__name__)

OWN = {"plan": bool, "workers": int, "output_dir": str, "scripts": str, "overwrite": bool}


def named_study(argv: list[str], command: str) -> tuple[list[str], dict[str, Any], Path]:
    """The study's files, its flags, and the folder for its plan, logs and report."""
    names, flags = split_words(argv, OWN, axes=True)
    if not names:
        shipped = ", ".join(sorted({path.stem for path in (RECIPES / "studies").glob("*.yaml")} - {"miniature"}))
        raise InputError(f"usage: selfpretrain {command} NAME. The studies are {shipped}.")
    folder = pop_name(flags, "output_dir") or str(Path("runs", "studies", Path(names[0]).stem))
    return names, flags, Path(folder).expanduser()


def outline_of(names: list[str], flags: dict[str, Any]) -> tuple[Any, list[Any]]:
    from selfpretrain.studies.definition import load_study
    from selfpretrain.studies.expansion import expand_study
    from selfpretrain.studies.outline import Outline

    scripts = pop_name(flags, "scripts")
    defined = load_study(names, flags)
    cells, jobs = expand_study(defined, scripts)
    return Outline(defined.title, defined.changes, defined.layouts, cells), jobs


def outputs_in(folder: Path, flags: dict[str, Any]) -> Outputs:
    from selfpretrain.studies.outline import latest_outline

    return Outputs("study", overwrite=pop_switch(flags, "overwrite"), own_folder=bool(latest_outline(folder)))


def print_report(outline: Any, folder: Path, outputs: Outputs) -> None:
    from selfpretrain.studies.report import report_files, write_report

    outputs.check(*report_files(outline, folder))
    print(write_report(outline, make_folder(folder), outputs), end="")
    log.info("The report, with its CSV and LaTeX tables and its figures, is in %s", folder)


def study(argv: list[str]) -> None:
    """selfpretrain study NAME [FILE.yaml ...] [--plan] [--sets TASK ...] [--seeds N] [--workers N] [--scripts DIR]
                      [--overwrite] [--key value ...]

    Run every job of a table or figure, and write its report. The same command again carries on where it stopped.
    NAME is table2, table3, table4, table5, table6, table7, figure2, figure3, glue, multitask, or a file of your own.
    `miniature` after NAME shrinks table2, table3, table4 or table7 to what a CPU can run.
    --plan prints the jobs and their estimated cost, and writes Slurm arrays. Jobs are spread over the visible GPUs;
    --workers sets how many run at once. Any recipe key is a flag, such as --model tiny or --pretrain.max_steps 500;
    --tasks.TASK.KEY sets one for a single data set. See docs/reproducing.md.
    """
    from selfpretrain.studies import outline as outlines
    from selfpretrain.studies.planning import array_files, plan_lines
    from selfpretrain.studies.report import report_files
    from selfpretrain.studies.runner import run_jobs, visible_gpus, worker_environments

    names, flags, folder = named_study(argv, "study")
    planning, scripts = pop_switch(flags, "plan"), flags.get("scripts")
    if (workers := flags.pop("workers", None)) is not None and not (str(workers).isdecimal() and int(workers)):
        raise InputError(f"--workers must be a whole number above 0, not {workers}.")
    outputs = outputs_in(folder, flags)
    outline, jobs = outline_of(names, flags)
    outputs.check(*array_files(folder) if planning else report_files(outline, folder))
    remark_on_edits(sorted({job.script for job in jobs}), scripts)
    for choice in dict.fromkeys(job.objective_choice for job in jobs if job.objective_choice):
        log.info(choice)
    outline.save(make_folder(folder) / (outlines.PLANNED if planning else outlines.STARTED))
    if planning:
        print("\n".join(plan_lines(Path(names[0]).stem, jobs, folder, outputs)))
        return
    failures = run_jobs(jobs, worker_environments(visible_gpus(), workers and int(workers)), folder / "logs")
    print_report(outline, folder, outputs)
    if failures:
        name, first = next(iter(failures.items()))
        fault = InputError if all(isinstance(error, InputError) for error in failures.values()) else RunError
        raise fault(f"{len(failures)} job(s) failed; the same command tries them again. The first was {name}: {first}")


def report(argv: list[str]) -> None:
    """selfpretrain report NAME [FILE.yaml ...] [--output_dir D] [--overwrite] [--key value ...]

    Write a study's tables as Markdown, CSV and LaTeX, and its figures, from the jobs that have finished. With NAME
    alone, it reports the study as it was last run or planned; files and flags select another form of it.
    """
    from selfpretrain.studies.outline import latest_outline

    names, flags, folder = named_study(argv, "report")
    flags.pop("workers", None)
    outputs = outputs_in(folder, flags)
    stored = latest_outline(folder) if len(names) == 1 and not flags else None
    print_report(stored or outline_of(names, flags)[0], folder, outputs)
