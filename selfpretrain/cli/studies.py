"""`selfpretrain study` and `selfpretrain report`, which reproduce the papers' tables and figures."""

import logging
from pathlib import Path
from typing import Any

from selfpretrain.cli.parser import Parser
from selfpretrain.config.flags import pop_name, pop_switch, split_words
from selfpretrain.config.layers import RECIPES
from selfpretrain.config.scripts import remark_on_edits
from selfpretrain.errors import InputError, RunError
from selfpretrain.outputs import Outputs
from selfpretrain.storage import make_folder

log = logging.getLogger(__name__)

COMMAND_FLAGS = {"plan": bool, "workers": int, "output_dir": str, "scripts": str, "overwrite": bool}  # not recipe keys
LAYERS = {"miniature", "equal_size", "from_hub"}  # files that are given after a study's name
ARGUMENTS = "NAME [FILE.yaml ...] [--flag value ...]"
OUTPUT_HELP = {
    "--output_dir DIR": "the folder for the plan, logs and report (default: runs/studies/NAME)",
    "--overwrite": "also replace files there that this command did not write",
}
RUNNING_HELP = {
    "--plan": "only print the jobs, their estimated cost and any missing files, and write Slurm arrays",
    "--workers N": "how many jobs run at once; by default, one on each visible GPU",
    "--scripts DIR": "use your edited run_*.py in this folder",
}
CHANGES_HELP = {
    "--sets TASK ...": "the data sets; a new name is a set of your own",
    "--glue_sets TASK ...": "the GLUE tasks",
    "--seeds N": "how many seeds to finetune with, or a list of several seeds",
    "--pretraining_seeds": "give each seed a pretraining of its own too",
    "--search_seeds N": "search the learning rates and epochs with the first N seeds only",
    "--model NAME": "the model to pretrain, such as tiny",
    "--arm NAME ...": "the arms to run; `released` finetunes the authors' models instead of pretraining",
    "--published HUB_ID": "the published model of the arms offshelf and tapt",
    "--outside_file FILE ...": "the outside text of the arms wikisub and bookwiki",
    "--tasks.NAME.KEY VALUE": "set a recipe key for one data set, as in --tasks.tickets.train_file tickets.csv",
    "--arms.NAME.KEY VALUE": "set a recipe key for one arm",
}


def named_study(argv: list[str], command: str) -> tuple[list[str], dict[str, Any], Path]:
    """Return the study's names or files, its flags, and the folder for its plan, logs and report."""
    names, flags = split_words(argv, COMMAND_FLAGS, axes=True)
    if not names:
        shipped = ", ".join(sorted({path.stem for path in (RECIPES / "studies").glob("*.yaml")} - LAYERS))
        raise InputError(f"usage: selfpretrain {command} NAME. The studies are {shipped}.")
    folder = pop_name(flags, "output_dir") or str(Path("runs", "studies", Path(names[0]).stem))
    return names, flags, Path(folder).expanduser()


def outline_of(names: list[str], flags: dict[str, Any]) -> tuple[Any, list[Any]]:
    """Load and expand a study. Return its Outline and its jobs."""
    from selfpretrain.studies.definition import load_study
    from selfpretrain.studies.expansion import expand_study
    from selfpretrain.studies.outline import Outline

    scripts = pop_name(flags, "scripts")
    definition = load_study(names, flags)
    cells, jobs = expand_study(definition, scripts)
    return Outline(definition.title, definition.changes, definition.layouts, cells), jobs


def outputs_in(folder: Path, flags: dict[str, Any]) -> Outputs:
    """Return the writer of a study's files. In a folder that holds a study, it may replace files of unknown origin."""
    from selfpretrain.studies.outline import latest_outline

    return Outputs("study", overwrite=pop_switch(flags, "overwrite"), own_folder=bool(latest_outline(folder)))


def print_report(outline: Any, folder: Path, outputs: Outputs) -> None:
    from selfpretrain.studies.report import report_files, write_report

    outputs.check(*report_files(outline, folder))
    print(write_report(outline, make_folder(folder), outputs), end="")
    log.info("The report, with its CSV and LaTeX tables and its figures, is in %s", folder)


def study(argv: list[str]) -> None:
    parser = Parser(
        "study",
        ARGUMENTS,
        "Run every job of a table or figure, and write its report. If it is stopped, the same command resumes. NAME is "
        "table2, table3, table4, table5, table6, table7, figure2, figure3, glue, multitask, or a file of your own. "
        "Add `miniature` after table2, table3, table4 or table7 to shrink it to what a CPU can run, or "
        "`equal_size` after table2 to compare tiny with BERT-tiny.",
        epilog="Any other recipe key is a flag too, such as --pretrain.max_steps 500. So is each axis of the study, "
        "such as --order tfidf for table7. See docs/reproducing.md.",
    )
    parser.list_flags("running it", RUNNING_HELP | OUTPUT_HELP)
    parser.list_flags("changing it", CHANGES_HELP)
    parser.show_help_if_asked(argv)
    from selfpretrain.studies.outline import PLANNED, STARTED
    from selfpretrain.studies.planning import array_files, plan_lines
    from selfpretrain.studies.report import report_files
    from selfpretrain.studies.runner import run_study, visible_gpus, worker_environments

    names, flags, folder = named_study(argv, "study")
    only_plans, scripts, workers = pop_switch(flags, "plan"), flags.get("scripts"), flags.pop("workers", None)
    if workers is not None and not (str(workers).isdecimal() and int(workers)):
        raise InputError(f"--workers must be a whole number above 0, not {workers}.")
    outputs = outputs_in(folder, flags)
    outline, jobs = outline_of(names, flags)
    outputs.check(*array_files(folder) if only_plans else report_files(outline, folder))
    remark_on_edits(sorted({job.script for job in jobs}), scripts)
    for choice in dict.fromkeys(job.objective_choice for job in jobs if job.objective_choice):
        log.info(choice)
    outline.save(make_folder(folder) / (PLANNED if only_plans else STARTED))
    if only_plans:
        print("\n".join(plan_lines(Path(names[0]).stem, jobs, folder, outputs)))
        return
    environments = worker_environments(visible_gpus(), workers and int(workers))
    failures = run_study(outline.cells, jobs, environments, folder / "logs")
    print_report(outline, folder, outputs)
    if failures:
        name, first = next(iter(failures.items()))
        error_type = InputError if all(isinstance(error, InputError) for error in failures.values()) else RunError
        raise error_type(
            f"{len(failures)} job(s) failed; the same command tries them again. The first was {name}: {first}"
        )


def report(argv: list[str]) -> None:
    parser = Parser(
        "report",
        ARGUMENTS,
        "Write a study's tables as Markdown, CSV and LaTeX, and its figures, from the jobs that have finished.",
        epilog="With NAME alone, it reports the study as it was last run or planned. To report another form of it, "
        "add the files and flags that you gave to `selfpretrain study`.",
    )
    parser.list_flags("output", OUTPUT_HELP)
    parser.show_help_if_asked(argv)
    from selfpretrain.studies.outline import latest_outline

    names, flags, folder = named_study(argv, "report")
    flags.pop("workers", None)  # accepted, so that the flags of `study` can be repeated as they were
    outputs = outputs_in(folder, flags)
    stored = latest_outline(folder) if len(names) == 1 and not flags else None
    print_report(stored or outline_of(names, flags)[0], folder, outputs)
