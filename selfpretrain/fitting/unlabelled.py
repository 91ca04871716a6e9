"""Pretrain within a time budget, on text that has no labels."""

import time
from pathlib import Path
from typing import Any

from selfpretrain.data.task import load_task
from selfpretrain.fitting import sizing
from selfpretrain.fitting.arms import Arms
from selfpretrain.fitting.plan import Plan
from selfpretrain.fitting.stages import share_the_cores
from selfpretrain.fitting.timing import choose_encoder
from selfpretrain.recipe.flags import SHORT, pop_name
from selfpretrain.recipe.keys import flag_key
from selfpretrain.recipe.request import requested_recipe
from selfpretrain.runs.folder import RESULT, locked
from selfpretrain.runs.jobs import identity_of, possible_objectives, pretraining_start
from selfpretrain.runs.worker import TimeLimit, Worker
from selfpretrain.storage import digest

CLOSING_SHARE, LEAST_SHARE = 0.05, 0.3  # of the budget: to score and save the encoder, and to train it


def pretrain_within(file: str, flags: dict[str, Any]) -> Path:
    """Returns the run's folder. A key that names no stage goes to pretraining."""
    share_the_cores()
    started, flags = time.monotonic(), flags | {"kind": "text"}
    budget, output = sizing.parse_budget(flags.pop("budget")), pop_name(flags, "output_dir")
    flags = {flag_key(SHORT.get(flag, flag), "pretrain"): value for flag, value in flags.items()}
    flags["pretrain.objective"] = possible_objectives(requested_recipe([file], flags))[0]
    recipe = requested_recipe([file], flags)
    task = load_task(recipe.data, "unused")
    request = digest([identity_of(recipe, "pretrain", task, pretraining_start(recipe)), budget])
    folder = Path(output or Path("runs", "fit", f"text-{request[:12]}"))
    with locked(folder):
        plan = Plan(folder, request, [file], flags, budget, started)
        if not (folder / "pretrain" / RESULT).is_file():
            with Worker() as worker:
                if not plan.settings:
                    plan.decide(choose_encoder(plan, worker, task, False, budget, {}))
                limit = TimeLimit(time.time() + plan.left - plan.share(CLOSING_SHARE), plan.share(LEAST_SHARE))
                Arms(worker, plan, task).pretrain(limit=limit if plan.sets_length_of("pretrain") else None)
    return folder / "pretrain"
