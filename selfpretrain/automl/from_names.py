"""`fit --classes` while there are too few labels to hold some out: one model from the classes' names, with no score."""

import dataclasses
import json
import logging
from pathlib import Path
from typing import Any

import jinja2

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.fit_data import FEWEST_ROWS
from selfpretrain.automl.frame_files import FrameFiles
from selfpretrain.automl.learners import frozen, names
from selfpretrain.automl.planning import encoders
from selfpretrain.automl.planning.facts import Encoder
from selfpretrain.automl.planning.measuring import measure
from selfpretrain.automl.planning.planner import Step
from selfpretrain.automl.planning.setup import LENGTHS, Setup
from selfpretrain.automl.state import State, claim
from selfpretrain.config.merge import Recipe
from selfpretrain.config.schema import Data
from selfpretrain.data import seen_texts
from selfpretrain.data.splits import Split
from selfpretrain.data.splitting import without_held_out
from selfpretrain.data.store import READING_KEYS
from selfpretrain.data.task import TaskData, load_task
from selfpretrain.errors import InputError, writing
from selfpretrain.inference.evaluation import evaluate_file
from selfpretrain.inference.fits.layout import ENSEMBLE_FILE, ENSEMBLE_FOLDER, REPORT, SUMMARY
from selfpretrain.inference.fits.member import Member
from selfpretrain.inference.reporting.report import TEMPLATES
from selfpretrain.outputs import Outputs, atomic_directory
from selfpretrain.records import FORMAT, read_stored
from selfpretrain.storage import digest, follow_umask, write_json
from selfpretrain.training.runs.folder import locked
from selfpretrain.training.runs.identity import data_name, model_identity

log = logging.getLogger(__name__)

NAME = "names"  # of the one member
ENOUGH_ROWS = 2000  # from about this many on, a better encoder gains more than further rows do
FEWEST_A_CLASS = 5  # labelled rows, on average, from which a usual fit takes over
# The settings that only a usual fit follows, by their flags.
UNUSED = {"features": "feature_column_names", "weight": "weight_column_name", "time": "time_column_name"}
UNUSED |= {key: key for key in ("validation_file", "test_size", "against")}


def read_all_rows(recipe: Recipe) -> tuple[TaskData, Split]:
    """Read the data, and hold out no row. Return the task, and its labelled training rows."""
    options = dataclasses.replace(recipe.data, validation_size=0, test_size=None, time_column_name=None)
    task = load_task(options, labels="optional", quiet=True)
    train = task.splits["train"]
    if task.is_paired:
        raise InputError(f"--classes matches one text to the names, and {train.source} has pairs. Pass --text.")
    if not train.marks["labelled"].any():  # then the whole file is the training split, though it is unlabelled text
        task.corpus[0] = without_held_out(task.corpus[0], task.of_role("test"))
    return task, train.where(train.marks["labelled"])


def lacking_labels(task: TaskData, labelled: Split) -> str | None:
    """Return what a usual fit still needs, in words, or None if there are labels enough for one."""
    wanted = max(FEWEST_ROWS, FEWEST_A_CLASS * len(task.classes))
    if len(labelled) < wanted:
        return f"{wanted:,} labelled rows, with every class among them"
    found = {task.class_ids[name] for name in task.found_classes}
    missing = [name for place, name in enumerate(task.classes) if place not in found]
    if missing and len(labelled) >= frozen.FEW_A_CLASS * len(task.classes):
        log.warning("warning: no row is labelled %s, so the model will hardly give it.", ", ".join(missing[:10]))
    elif missing:
        return f"a labelled row of {', '.join(missing[:10])}"
    return None


def choose_encoder(recipe: Recipe, task: TaskData, seconds: float) -> Encoder:
    """Return the encoder that `--published` names. For `auto`, it is the best that can read enough rows in time."""
    if recipe.fit.published_encoder != encoders.AUTO:
        recipe.fit.published_encoder = encoders.pin_commit(str(recipe.fit.published_encoder))
        return encoders.allowed_encoders(recipe, task)[0]
    texts = dataclasses.replace(task, kind="text", corpus=[max(task.corpus, key=len)])
    english, facts = encoders.is_english(texts), measure(texts, recipe)
    listed = [row for row in encoders.listed_rows() if row.get("for_names") and row.get("english", False) == english]
    rows = min(ENOUGH_ROWS, sum(map(len, task.corpus)))
    affordable = [row for row in listed if rows * facts.seconds_per_row(row["weights"], LENGTHS[-1], False) <= seconds]
    return encoders.encoder_of(affordable[0] if affordable else listed[-1])


def save_model(step: Step, task: TaskData, labelled: Split, state: State) -> Member:
    """Train the member, and save it as an ensemble of one, which has no records for `--precision` and `--recall`."""
    with atomic_directory(state.folder / ENSEMBLE_FOLDER) as home:
        (home / NAME).mkdir()
        member = names.train_into(step, task, labelled, state.recipe, Deadline(state.budget.left), home / NAME)
        member.record()
        follow_umask(member.folder.glob("*.safetensors"))
        seen_texts.save_for_blend(home, labelled)
        # With `other_columns`, `review` does not take another column of this file for its labels.
        trained = labelled.text_layout | {"other_columns": labelled.stored.reading.layout["other_columns"]}
        weighting = {"name": NAME, "weight": 1.0, "temperature": 1.0, "offset": [0.0] * len(task.classes)}
        stored = {"format": FORMAT, "kind": task.kind, "classes": task.classes, "members": [weighting]}
        write_json(home / ENSEMBLE_FILE, stored | {"validation": None, "trained": trained})
    return member


def findings(summary: dict[str, Any], recipe: Recipe, lacking: str) -> list[str]:
    """Return the sentences on what the user got, and on how to get more."""
    rows, score = summary["rows"], summary["best"]["score"]
    lines = [
        f"You got a model of {len(recipe.fit.classes or [])} classes from their names, {rows['train']:,} labelled rows "
        f"and {rows['unlabelled']:,} other texts. It builds on published weights: {summary['published']['name']} "
        f"(licence: {summary['published']['licence']}).",
        "It has no score." if score is None else f"On the test file, its {summary['metric']} is {100 * score:.1f}.",
        "Its probabilities are not calibrated, and it promises no precision.",
        f"A usual fit, which has all that, needs {lacking}. `selfpretrain review` lists the rows to label first.",
    ]
    given = recipe.section("data") | recipe.section("fit")
    if unused := [f"--{flag}" for flag, key in UNUSED.items() if key in given]:
        lines.append(f"Until then, these have no effect: {', '.join(unused)}.")
    return lines


def fit_from_names(
    recipe: Recipe,
    flags: dict[str, Any],
    budget: Deadline,
    output: str | None,
    outputs: Outputs,
    only_plans: bool,
    frames: FrameFiles | None,
) -> dict[str, Any] | None:
    """Make the model and return its summary. Return None, with nothing done, if the labels suffice for a usual fit."""
    task, labelled = read_all_rows(recipe)
    if not (lacking := lacking_labels(task, labelled)):
        return None
    if len(recipe.data.test_file or []) > 1:
        raise InputError("--test_file: with so few labels, give one file at most. `evaluate` can score any others.")
    for report in task.reports:
        report.log()
    with budget.paused():  # a download is not part of the budget
        encoder = choose_encoder(recipe, task, names.EMBEDDING_SHARE * budget.left)
        step = Step(NAME, NAME, budget.left, budget.left, encoder.name, recipe.fit.published_length or LENGTHS[-1])
        if only_plans:
            return {"steps": [step.outline], "text": f"One step, {NAME}, as a usual fit needs {lacking}."}
        counts = encoders.download_and_check(Setup(False, 0, frozen=encoder), recipe, task)

    rows = [split.fingerprint(labels=True) for split in (*task.corpus, *task.splits.values())]
    seconds = budget.seconds if budget.is_set else None
    request = digest(
        [NAME, rows, recipe.fit.classes, model_identity(recipe.fit.published_encoder), step.length, seconds]
    )
    folder = Path(output or Path("runs", "fit", f"{NAME}-{request[:12]}"))
    with writing(folder), locked(folder):
        if claim(folder, request, []) and (finished := read_stored(folder / SUMMARY)):
            return finished
        outputs.check(folder / SUMMARY, folder / REPORT)
        if frames:  # the recipe must name lasting copies of the DataFrames
            recipe.data = Data(**frames.copy_into(folder, task, vars(recipe.data)))
        state = State(folder, request, flags, budget, recipe)
        state.save()
        member = save_model(step, task, labelled, state)
        summary: dict[str, Any] = {"format": FORMAT, "folder": str(folder), "data": data_name(recipe)}
        summary |= {"kind": task.kind, "metric": task.metric or "accuracy", "fit_seconds": round(budget.spent, 1)}
        summary["rows"] = {"train": len(labelled), "unlabelled": max(0, member.settings["rows"] - len(labelled))}
        summary["best"] = {"score": None, "interval": None, "validation": None}
        summary["best"] |= {"members": [{"name": NAME, "weight": 1.0}], "outside_weights": member.outside_weights}
        summary["published"] = {"name": encoders.origin_of(encoder), "licence": encoder.licence}
        summary["published"] |= {"weights": counts[encoder.name], "length": step.length}
        for test_file in recipe.data.test_file or []:
            reading = {key: value for key, value in recipe.section("data").items() if key in READING_KEYS}
            reading = {key: reading[key] for key in reading if key not in UNUSED.values()}
            reading["device"] = recipe.finetune.requested_device
            result, _ = evaluate_file(str(folder), test_file, None, reading, has_default_folder=False)
            summary["best"] |= {"score": result["metrics"]["test"][result["metric"]], "interval": result["interval"]}
        summary["verdict"] = findings(summary, recipe, lacking)
        summary["text"] = "\n".join([*summary["verdict"], "", f"Model: {folder} (for `selfpretrain predict`)"])

        loader = jinja2.FileSystemLoader([Path(__file__).with_name("reporting") / "templates", TEMPLATES])
        page = jinja2.Environment(loader=loader, autoescape=True).get_template("names.html.jinja")
        outputs.write_text(folder / REPORT, page.render(summary, title=f"A model for {summary['data']}"))
        outputs.write_text(folder / SUMMARY, json.dumps(summary, indent=2, ensure_ascii=False) + "\n")
    return summary
