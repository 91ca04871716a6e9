"""From the arms' saved predictions to intervals, paired differences and a verdict."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from selfpretrain.automl.reporting.outside_verdict import on_outside_weights
from selfpretrain.automl.reporting.verdict import TITLES, headline, is_starved, on_little_learnt, verdicts
from selfpretrain.config.merge import Recipe, load_recipe
from selfpretrain.config.schema import FILE_KEYS
from selfpretrain.data.readers.files import expand
from selfpretrain.data.splits import find_groups
from selfpretrain.data.task import TaskData, hashes_of
from selfpretrain.inference.reporting import diagnostics
from selfpretrain.records import FORMAT, RESULT
from selfpretrain.storage import digest, file_digest, read_json
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.kind import Pairs
from selfpretrain.tasks.metrics.comparison import benefit, bootstrap, interval
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.training.runs.hardware import describe_hardware
from selfpretrain.training.runs.jobs import data_name
from selfpretrain.training.runs.results import versions

MOST_FILES_LISTED = 50
GAINS = {"reader_gain": ("reader", "plain_reader"), "outside_gain": ("best", "own"), "tapt_gain": ("tapt", "offshelf")}


@dataclass
class Entry:
    """An arm, or a system that `fit` hands over."""

    scored: Scored  # on the test rows
    facts: dict[str, Any]


def labelled_pairs(task: TaskData, scored: Scored) -> Pairs:
    """With the files' labels spelt as the model's classes are."""

    def spelt(label: Any) -> Any:
        if task.kind == "multilabel" and isinstance(label, list):
            return list(map(spelt, label))
        return task.classes[task.class_ids[label]] if isinstance(label, str) and label in task.class_ids else label

    pairs = map(KINDS[task.kind].compared, task.splits["test"].examples(), scored.predictions)
    return [(spelt(label), predicted) for label, predicted in pairs if label is not None]


def digests_of(name: str) -> list[tuple[str, str]]:
    """A folder with a file for each text gets one digest, of its files' digests."""
    files = [(path.name, file_digest(path)) for path in expand([name])]
    return files if len(files) <= MOST_FILES_LISTED else [(f"{Path(name).name} ({len(files):,} files)", digest(files))]


def made_with(folder: Path, recipe: Recipe, results: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Our own encoder, if there is one, and this machine."""
    if "pretrain" not in results:
        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        here = {"versions": versions(), "hardware": describe_hardware(device) | {"precision": "fp32"}}
        machine = {key: results.get("offshelf", here)[key] for key in here}
        return {"outside_vocabulary": None, "model": None, "pretraining": None} | machine
    of_pretraining, of_this_machine = recipe, results["pretrain"]
    if recipe.finetune.pretrained:
        of_pretraining = load_recipe(str(folder / "pretrain" / "recipe.yaml"), {}, "pretrain", check_trainer=False)
        of_this_machine = results["self"]
    return {
        "outside_vocabulary": of_pretraining.encoder.tokenizer_name,
        "model": recipe.parts.get("model"),
        "pretraining": {key: results["pretrain"][key] for key in ("objective", "steps", "corpus_tokens")},
        "versions": of_this_machine["versions"],
        "hardware": of_this_machine["hardware"],
    }


def provenance(recipe: Recipe, task: TaskData, means: dict[str, Any], outside: list[str]) -> dict[str, Any]:
    files = [(key, own) for key in FILE_KEYS for name in getattr(recipe.data, key) or [] for own in digests_of(name)]
    return {
        "files": [{"role": key.removesuffix("_file"), "name": name, "sha256": own} for key, (name, own) in files],
        "dataset_name": recipe.data.dataset_name,
        "splits": {role: split.fingerprint(labels=True) for role, split in task.splits.items()},
        "outside_weights": ", ".join(outside) or None,
        **means,
        "outside_vocabulary": ", ".join(outside) or means["outside_vocabulary"],
    }


def notes_on_networks(arms: dict[str, Any], results: dict[str, dict[str, Any]]) -> list[str]:
    """Each names its arm, as that may not be in the best system."""
    notes: dict[str, str] = {}
    for name in ("pretrain", "self", "random", "offshelf"):
        for warning in results.get(name, {}).get("warnings", []):
            notes.setdefault(warning, f"{TITLES[name]}: {warning.replace('The model ', 'It ')}")
    if "self" in arms and len(arms["self"]["validation"]) == 1:
        notes["rate"] = f"{TITLES['self']}: It was finetuned with one learning rate only. A larger --budget tries more."
    return list(notes.values())


def notes_on_rows(task: TaskData, labels: int) -> list[str]:
    test, train, notes = task.splits["test"], task.splits["train"], []
    if labels < len(train):
        notes.append(f"Every arm was given the labels of {labels:,} of the {len(train):,} training rows.")
    if shared := int(test.is_among(hashes_of([train])).sum()):
        notes.append(f"The split is kept as it was given, and {shared:,} of its test rows repeat a training row.")
    if repeats := len(task.left_out("validation")):
        notes.append(f"Validation rows that repeat a training or test row ({repeats:,}) were left out.")
    return notes


def resample(task: TaskData, metric: str, scored: dict[str, Scored]) -> dict[str, np.ndarray]:
    marks = task.splits["test"].marks
    statistics = {
        name: KINDS[task.kind].statistic(metric, own.arrays, labelled_pairs(task, own)) for name, own in scored.items()
    }
    with warnings.catch_warnings(action="ignore"):  # a small resample may hold one class only
        return bootstrap(statistics, find_groups(marks[marks["labelled"]]))


def summarise(
    folder: Path,
    recipe: Recipe,
    task: TaskData,
    entries: dict[str, Entry],
    products: dict[str, Entry],
    published: dict[str, Any],
    seconds: float,
) -> dict[str, Any]:
    metric, train = KINDS[task.kind].metric(task.metric), task.finetuning_rows("train", recipe)
    arms: dict[str, Any] = {
        name: {"score": own.scored.metrics[metric], "test": own.scored.metrics} | own.facts
        for name, own in entries.items()
    }
    runs = {name: arm["run"] for name, arm in arms.items() if "learning_rate" in arm}
    runs |= {"pretrain": "pretrain"} if "self" in arms else {}
    results = {name: read_json(folder / run / RESULT) for name, run in runs.items()}
    resampled = resample(task, metric, {name: own.scored for name, own in (products | entries).items()})
    scores = {name: own.scored.metrics[metric] for name, own in (products | entries).items()}

    def gap(one: str, other: str) -> dict[str, Any]:
        return {"value": scores[one] - scores[other], "interval": interval(resampled[one] - resampled[other])}

    differences = {name: gap("self", name) for name in arms if name != "self" and "self" in arms}
    guess = diagnostics.guess(task, train, task.finetuning_rows("validation", recipe))
    # The ratio means nothing unless the reference clearly beats random weights, and guessing.
    floors = [resampled.get("random"), guess["score"] if guess else 0]
    reference = "against" if "against" in arms else "offshelf"
    meaningful = {"self", reference} <= set(arms) and not is_starved(results)
    meaningful = meaningful and all(interval(resampled[reference] - floor)[0] > 0 for floor in floors)
    rare = diagnostics.rare_classes(task, train)
    summary: dict[str, Any] = {
        "format": FORMAT,
        "folder": str(folder),
        "data": data_name(recipe),
        "kind": task.kind,
        "metric": metric,
        "rows": {role: len(task.finetuning_rows(role, recipe)) for role in ("train", "validation", "test")},
    }
    if "self" in results:
        summary["rows"] = results["self"]["rows"]
    for name, product in products.items():
        metrics = diagnostics.metrics_of(task, product.scored)
        summary[name] = {
            "score": metrics[metric],
            "interval": interval(resampled[name]),
            "test": metrics,
        } | product.facts
        summary[name]["calibration"] = diagnostics.calibration(task, product.scored)
        summary[name]["coverage"] = diagnostics.coverage(task, product.scored, labelled_pairs(task, product.scored))
    outside = sorted({name for own in products for name in summary[own]["outside_weights"]})
    summary["repeated_test_rows"] = len(task.left_out("test"))
    summary["guess"] = guess
    summary |= {key: gap(*pair) for key, pair in GAINS.items() if set(pair) <= set(scores)}
    summary |= {"published": published} if published else {}
    summary |= {
        "headline": headline(summary),
        "arms": {name: arm | {"interval": interval(resampled[name])} for name, arm in arms.items()},
        "differences": differences,
        "benefit": benefit(*(arms[name]["score"] for name in ("self", "random", reference))) if meaningful else None,
        "rare_classes": rare,
        "notes": notes_on_networks(arms, results) + notes_on_rows(task, len(train)) + diagnostics.notes_on_rare(rare),
        "provenance": provenance(recipe, task, made_with(folder, recipe, results), outside),
    }
    lines = verdicts(summary, results, seconds, bool(recipe.finetune.pretrained))
    outside_lines, little = on_outside_weights(summary, results), on_little_learnt(summary)
    on_pretraining = [line for place, (name, line) in enumerate(lines.items()) if not place or name == "against"]
    main_findings = [*outside_lines[1:2], *on_pretraining, *little]
    return summary | {"verdict": [*outside_lines, *lines.values(), *little], "main_findings": main_findings}
