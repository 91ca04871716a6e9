"""Choose `model/`, and score it and the best system on the test rows, as `predict` will run them."""

import functools
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError
from selfpretrain.fitting.best import Best
from selfpretrain.kinds.marks import shown_words
from selfpretrain.outputs import succeeding
from selfpretrain.prediction.blend import FOLDER, blended, class_logits
from selfpretrain.reporting.summary import Product, saved_scored
from selfpretrain.runs.folder import RESULT
from selfpretrain.scoring.scored_split import Scored
from selfpretrain.storage import read_json

STUDENT, LONGER = "student", "longer"


def better_arm(arms: dict[str, Any]) -> str:
    """Of the two encoders that are made from the data alone, on validation."""
    return max(("self", "random"), key=lambda name: max(arms[name]["validation"].values()))


def keep_model(folder: Path, run: str) -> None:
    kept = folder / "model" / RESULT
    if kept.is_file() and kept.read_bytes() == (folder / run / RESULT).read_bytes():
        return
    with succeeding(folder / "model") as partial:
        left_out = shutil.ignore_patterns("checkpoint-*", ".lock", "*_logits.npy")
        shutil.copytree(folder / run, partial, ignore=left_out, dirs_exist_ok=True)


def choose_model(arms: dict[str, Any], best: Best | None) -> str:
    """The best on validation. In a tie, the one that trained most."""
    own = arms[better_arm(arms)]["run"]
    runs = [run for run in (STUDENT, LONGER, own, arms.get("tapt", {}).get("run")) if best and run in best.candidates]
    return max(runs, key=lambda run: best.candidates[run].score) if best and runs else own


def score_alone(run: Path, task: TaskData) -> Scored:
    from selfpretrain.prediction.predictor import Predictor

    try:
        model = Predictor(str(run))
    except InputError:  # an edited script's own class, which only that script can run
        return saved_scored(run, read_json(run / RESULT)["metrics"]["test"])
    return model.scored(list(task.splits["test"].examples()), task.class_ids)


def member_logits(best: Best, name: str) -> np.ndarray:
    """On the test rows."""
    from selfpretrain.prediction.predictor import Predictor

    own = best.candidates[name]
    if not own.is_network:
        return np.load(own.folder / "test_logits.npy")
    return class_logits(Predictor(str(own.folder)), best.task.splits["test"].examples())


def blend_product(best: Best, logits_of: Callable[[str], np.ndarray]) -> Product:
    from selfpretrain.prediction.system import BlendPredictor

    examples, repeats = (list(own.examples()) for own in (best.task.splits["test"], best.task.left_out("test")))
    system = functools.cache(lambda: BlendPredictor(best.folder / FOLDER))
    together = blended(best.members, {member.name: logits_of(member.name) for member in best.members})
    rows = best.stacking.split(together, examples)
    marks = best.train.habits.get("marks")
    # The members were scored with every mark in sight.
    if again := [place for place, own in enumerate(examples) if marks and not all(shown_words(own["tokens"], marks))]:
        chosen = [examples[place] for place in again]
        for place, logits in zip(again, best.stacking.split(class_logits(system(), chosen), chosen), strict=True):
            rows[place] = logits

    members = []
    for member in best.members:
        alone = best.decoder.scored(member.calibrated(logits_of(member.name)), examples).metrics[best.metric]
        facts = {"name": member.name, "weight": member.weight, "temperature": member.temperature}
        members.append(facts | {"validation": best.candidates[member.name].score, "score": alone})
    product = Product(
        best.decoder.scored(np.concatenate(rows), examples), {"members": members, "validation": best.score}
    )
    if repeats:
        on_all = best.decoder.scored(np.concatenate([*rows, class_logits(system(), repeats)]), examples + repeats)
        product.facts["score_on_all"] = on_all.metrics[best.metric]
    return product


def hand_over(folder: Path, task: TaskData, arms: dict[str, Any], best: Best | None) -> dict[str, Product]:
    run = choose_model(arms, best)
    keep_model(folder, run)
    if not (best and best.members):
        alone = score_alone(folder / run, task)
        only_member = Product(alone, {"members": [{"name": run, "weight": 1.0}]})
        return {"best": only_member, "model": Product(alone, {"run": run, "distilled": False})}

    logits_of = functools.cache(functools.partial(member_logits, best))
    if run in best.candidates and task.kind in ("classification", "regression"):
        alone = best.stacking.scored(logits_of(run), list(task.splits["test"].examples()))
    else:  # it decodes in its own way
        alone = score_alone(folder / run, task)
    return {"best": blend_product(best, logits_of), "model": Product(alone, {"run": run, "distilled": run == STUDENT})}
