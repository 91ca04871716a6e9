"""Pretrain within a time budget, on text that has no labels."""

from pathlib import Path
from typing import Any

from selfpretrain import calm_threads  # noqa: F401
from selfpretrain.commands.frame_files import FrameFiles
from selfpretrain.data.task import load_task
from selfpretrain.fitting import sizing
from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.plan import Plan, claim
from selfpretrain.fitting.scripts import Scripts
from selfpretrain.fitting.table import Row
from selfpretrain.fitting.timing import sized_recipe
from selfpretrain.members.pretraining import pretrain
from selfpretrain.recipe.flags import SHORT, pop_name
from selfpretrain.recipe.keys import flag_key
from selfpretrain.recipe.request import requested_recipe
from selfpretrain.runs.folder import RESULT, locked
from selfpretrain.runs.jobs import identity_of, possible_objectives, pretraining_start
from selfpretrain.runs.worker import Worker
from selfpretrain.storage import digest

CLOSING_SHARE = 0.05  # of the budget, to score and save the encoder


def pretrain_within(texts: Any, options: dict[str, Any], frames: FrameFiles) -> Path:
    """Returns the run's folder. A key that names no stage goes to pretraining."""
    file = frames.as_flag(texts)
    flags = {key: frames.as_flag(value) for key, value in options.items()} | {"kind": "text"}
    budget, output = Deadline(sizing.parse_budget(flags.pop("budget"))), pop_name(flags, "output_dir")
    flags = {flag_key(SHORT.get(flag, flag), "pretrain"): value for flag, value in flags.items()}
    flags["pretrain.objective"] = possible_objectives(requested_recipe([file], flags))[0]
    recipe = requested_recipe([file], flags)
    task = load_task(recipe.data, "unused")
    request = digest([identity_of(recipe, "pretrain", task, pretraining_start(recipe)), budget.seconds])
    folder = Path(output or Path("runs", "fit", f"text-{request[:12]}"))
    with locked(folder):
        stored = claim(folder, request, [Row("pretrain", "pretraining")])
        file, flags = frames.kept_in(folder, task, file), frames.kept_in(folder, task, flags)
        recipe = requested_recipe([file], flags)
        task = load_task(recipe.data, "unused", quiet=True)
        plan = Plan(folder, request, flags, budget, recipe)
        if stored:
            plan.go_on_from(stored)
        if not (folder / "pretrain" / RESULT).is_file():
            plan.save()
            with Worker() as worker:
                if not plan.is_sized:
                    plan.decided, plan.is_sized = sized_recipe([file], plan, worker, task), True
                pretrain(Scripts(worker, plan, ""), "pretrain", Deadline(budget.left - budget.share(CLOSING_SHARE)))
    return folder / "pretrain"
