"""Choose `model/`, and score it and the best system on the test rows, as `predict` will run them."""

import functools
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError
from selfpretrain.fitting.best import Best
from selfpretrain.kinds import KINDS
from selfpretrain.prediction.blend import blended, class_logits
from selfpretrain.reporting.summary import Product, saved_scored
from selfpretrain.runs.folder import RESULT
from selfpretrain.scoring.scored_split import Scored
from selfpretrain.storage import read_json

STUDENT, LONGER = "student", "longer"


def better_arm(arms: dict[str, Any]) -> str:
    """Of the two encoders that are made from the data alone, on validation."""
    return max(("self", "random"), key=lambda name: max(arms[name]["validation"].values()))


def keep_model(folder: Path, run: str) -> None:
    shutil.rmtree(folder / "model", ignore_errors=True)
    shutil.copytree(folder / run, folder / "model", ignore=shutil.ignore_patterns("checkpoint-*", ".lock"))


def choose_model(arm_run: str, best: Best | None) -> str:
    """The best on validation. In a tie, the one that trained most."""
    runs = [run for run in (STUDENT, LONGER, arm_run) if best and run in best.candidates]
    return max(runs, key=lambda run: best.candidates[run].score) if best and runs else arm_run


def score_alone(run: Path, task: TaskData) -> Scored:
    from selfpretrain.prediction.predictor import Predictor

    try:
        model = Predictor(str(run))
    except InputError:  # an edited script's own class, which only that script can run
        return saved_scored(run, read_json(run / RESULT)["metrics"]["test"])
    return model.scored(list(task.splits["test"].examples()), task.class_ids)


def hand_over(folder: Path, task: TaskData, arm_run: str, best: Best | None) -> dict[str, Product]:
    from selfpretrain.prediction.predictor import Predictor

    run, test = choose_model(arm_run, best), task.splits["test"]
    keep_model(folder, run)

    @functools.cache
    def logits_of(name: str) -> np.ndarray:
        assert best
        own = best.candidates[name]
        return (
            class_logits(Predictor(str(own.folder)), test.examples())
            if own.is_network
            else np.load(own.folder / "test_logits.npy")
        )

    examples = list(test.examples())
    if best and run in best.candidates and not KINDS[task.kind].columns:
        alone = best.stacking.scored(logits_of(run), examples)
    else:  # it decodes in its own way
        alone = score_alone(folder / run, task)
    model = Product(alone, {"run": run, "distilled": run == STUDENT})
    if not (best and best.members):
        return {"best": Product(alone, {"members": [{"name": run, "weight": 1.0}]}), "model": model}
    logits = blended(best.members, {member.name: logits_of(member.name) for member in best.members})
    members = [
        {
            "name": member.name,
            "weight": member.weight,
            "temperature": member.temperature,
            "validation": best.candidates[member.name].score,
            "score": best.stacking.scored(member.calibrated(logits_of(member.name)), examples).metrics[best.metric],
        }
        for member in best.members
    ]
    return {
        "best": Product(best.stacking.scored(logits, examples), {"members": members, "validation": best.score}),
        "model": model,
    }
