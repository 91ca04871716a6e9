"""Pretrain within a time budget, on text that has no labels. `TextEmbedder` uses this."""

from pathlib import Path
from typing import Any

from selfpretrain import thread_settings  # noqa: F401
from selfpretrain.automl.deadline import Deadline, parse_budget
from selfpretrain.automl.frame_files import FrameFiles
from selfpretrain.automl.learners.pretraining import pretrain
from selfpretrain.automl.planning import sizing
from selfpretrain.automl.planning.measuring import measure
from selfpretrain.automl.scripts import Scripts
from selfpretrain.automl.state import State, claim
from selfpretrain.config.flags import SHORT, pop_name
from selfpretrain.config.keys import flag_key
from selfpretrain.config.request import requested_recipe
from selfpretrain.data.task import load_task
from selfpretrain.inference.fits.layout import RECIPE
from selfpretrain.records import RESULT
from selfpretrain.storage import digest
from selfpretrain.training.runs.folder import locked
from selfpretrain.training.runs.identity import identity_of
from selfpretrain.training.runs.objectives import possible_objectives
from selfpretrain.training.runs.starting_point import pretraining_start
from selfpretrain.training.runs.worker import Worker

CLOSING_SHARE = 0.05  # of the budget, kept back to score and save the encoder


def pretrain_within(texts: Any, options: dict[str, Any], frames: FrameFiles) -> Path:
    """Pretrain on a file or a DataFrame of texts, or resume that, and return the run's folder.

    `options` are flags, and must include `budget`. A key that names no stage goes to pretraining.
    """
    file = frames.as_flag(texts)
    flags = {key: frames.as_flag(value) for key, value in options.items()} | {"kind": "text"}
    budget, output = Deadline(parse_budget(flags.pop("budget"))), pop_name(flags, "output_dir")
    flags = {flag_key(SHORT.get(flag, flag), "pretrain"): value for flag, value in flags.items()}
    flags["pretrain.objective"] = possible_objectives(requested_recipe([file], flags))[0]
    recipe = requested_recipe([file], flags)
    task = load_task(recipe.data, labels="unused")
    request = digest([identity_of(recipe, "pretrain", task, pretraining_start(recipe)), budget.seconds])
    folder = Path(output or Path("runs", "fit", f"text-{request[:12]}"))
    with locked(folder):
        stored = claim(folder, request, ["pretrain"])
        file, flags = frames.copy_into(folder, task, file), frames.copy_into(folder, task, flags)
        recipe = requested_recipe([file], flags)
        task = load_task(recipe.data, labels="unused", quiet=True)
        state = State(folder, request, flags, budget, recipe)
        if stored:
            state.go_on_from(stored)
        if not (folder / "pretrain" / RESULT).is_file():
            if not state.is_sized:
                state.recipe = sizing.sized_recipe([file], flags, task, measure(task, recipe), budget.seconds)
                state.is_sized = True
            state.save()
            with Worker() as worker:
                scripts = Scripts(
                    worker,
                    folder,
                    folder / RECIPE,
                    finetuning_script="",
                    flags=flags,
                    note=state.note,
                    shows_progress=True,
                )
                pretrain(scripts, state.recipe, "pretrain", Deadline(budget.left - CLOSING_SHARE * budget.seconds))
            state.save()
    return folder / "pretrain"
