"""Build summary.json from the test predictions: scores, bootstrap intervals, paired differences and a verdict."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from selfpretrain.automl.reporting import label_counts
from selfpretrain.automl.reporting.outside_verdict import outside_findings
from selfpretrain.automl.reporting.verdict import (
    TITLES,
    Results,
    guess_score,
    headline,
    is_starved,
    little_learnt_finding,
    verdicts,
)
from selfpretrain.config.merge import Recipe, load_recipe
from selfpretrain.config.schema import FILE_KEYS
from selfpretrain.data.readers.files import expand
from selfpretrain.data.splits import row_hashes_of
from selfpretrain.data.task import TaskData
from selfpretrain.inference.reporting import diagnostics
from selfpretrain.inference.reporting.diagnostics import labelled_pairs, resample
from selfpretrain.records import FORMAT, RESULT
from selfpretrain.storage import digest, file_digest, read_json
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.metrics.comparison import benefit, interval
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.training.runs.hardware import describe_hardware
from selfpretrain.training.runs.identity import data_name
from selfpretrain.training.runs.results import versions

MOST_FILES_LISTED = 50  # in the provenance, for one name on the command line
# Each of these keys of the summary is the score of the first, less that of the second.
GAINS = {"reader_gain": ("reader", "plain_reader"), "outside_gain": ("best", "own"), "tapt_gain": ("tapt", "offshelf")}
GAINS["columns_gain"] = ("best", "text_alone")


@dataclass
class Entry:
    """Something that was scored on the test rows: an arm, or a system such as `best` or `model`."""

    scored: Scored
    details: dict[str, Any]  # further keys for its place in the summary


def digests_of(name: str) -> list[tuple[str, str]]:
    """Return the name and the digest of each file. A folder with a file for each text gets one digest for them all."""
    files = [(path.name, file_digest(path)) for path in expand([name])]
    return files if len(files) <= MOST_FILES_LISTED else [(f"{Path(name).name} ({len(files):,} files)", digest(files))]


def encoder_and_machine(folder: Path, recipe: Recipe, results: Results) -> dict[str, Any]:
    """Return the provenance of our own encoder, if there is one, and the library versions and the hardware."""
    if "pretrain" not in results:
        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        here = {"versions": versions(), "hardware": describe_hardware(device) | {"precision": "fp32"}}
        machine = {key: results.get("offshelf", here)[key] for key in here}
        return {"outside_vocabulary": None, "model": None, "pretraining": None} | machine
    pretraining_recipe, local_run = recipe, results["pretrain"]
    if recipe.finetune.pretrained:  # the pretraining was copied, and may be from another machine
        pretraining_recipe = load_recipe(str(folder / "pretrain" / "recipe.yaml"), {}, "pretrain", check_trainer=False)
        local_run = results["self"]
    return {
        "outside_vocabulary": pretraining_recipe.encoder.tokenizer_name,
        "model": recipe.parts.get("model"),
        "pretraining": {key: results["pretrain"][key] for key in ("objective", "steps", "corpus_tokens")},
        "versions": local_run["versions"],
        "hardware": local_run["hardware"],
    }


def provenance(folder: Path, recipe: Recipe, task: TaskData, results: Results, outside: list[str]) -> dict[str, Any]:
    """Return the summary's `provenance`: the data, the outside weights, the encoder and the machine."""
    files = []
    for key in FILE_KEYS:
        for given in getattr(recipe.data, key) or []:
            files += [
                {"role": key.removesuffix("_file"), "name": name, "sha256": sha} for name, sha in digests_of(given)
            ]
    made_with = encoder_and_machine(folder, recipe, results)
    return {
        "files": files,
        "dataset_name": recipe.data.dataset_name,
        "splits": {name: split.fingerprint(labels=True) for name, split in task.splits.items()},
        "outside_weights": ", ".join(outside) or None,
        **made_with,
        "outside_vocabulary": ", ".join(outside) or made_with["outside_vocabulary"],
    }


def notes_on_networks(arms: dict[str, Any], results: Results) -> list[str]:
    """Return the runs' warnings, each once. Each starts with its arm's title, as that may not be in the ensemble."""
    notes: dict[str, str] = {}
    for name in ("pretrain", "self", "random", "offshelf"):
        for warning in results.get(name, {}).get("warnings", []):
            notes.setdefault(warning, f"{TITLES[name]}: {warning}")
    if "self" in arms and len(arms["self"]["validation"]) == 1:
        notes["lr"] = f"{TITLES['self']}: It was finetuned with one learning rate only. A larger --budget tries more."
    return list(notes.values())


def notes_on_rows(task: TaskData, labels: int) -> list[str]:
    """Return notes on labels that were not used, and on duplicates between the splits."""
    test, train, notes = task.splits["test"], task.splits["train"], []
    if labels < len(train):
        notes.append(f"Every model was given the labels of {labels:,} of the {len(train):,} training rows.")
    if shared := int(test.is_among(row_hashes_of([train])).sum()):
        notes.append(f"The split is kept as it was given, and {shared:,} of its test rows repeat a training row.")
    if late := task.late_repeats():
        notes.append(f"Of the latest rows, {late:,} repeat an earlier one or share its group, and were left out.")
    if duplicates := len(task.left_out("validation")):
        notes.append(f"Validation rows that repeat a training or test row ({duplicates:,}) were left out.")
    return notes


def papers_benefit(summary: dict[str, Any], results: Results, resampled: dict[str, Any]) -> float | None:
    """Return the paper's benefit: the gain of self-pretraining, as a percentage of a published model's gain.

    That ratio means nothing, and this is None, unless every run had its steps and the published model clearly beats
    both random weights and guessing.
    """
    arms = summary["arms"]
    reference = "against" if "against" in arms else "offshelf"
    if "self" not in arms or reference not in arms or is_starved(results):
        return None
    floors = resampled.get("random"), guess_score(summary)
    if not all(interval(resampled[reference] - floor)[0] > 0 for floor in floors):
        return None
    return benefit(*(arms[name]["score"] for name in ("self", "random", reference)))


def summarise(
    folder: Path,
    recipe: Recipe,
    task: TaskData,
    arms: dict[str, Entry],
    systems: dict[str, Entry],
    published: dict[str, Any],
    seconds: float,
) -> dict[str, Any]:
    """Return the part of the summary that follows from the test scores. `seconds` is the time that the fit had."""
    metric, train = KINDS[task.kind].metric(task.metric), task.finetuning_rows("train", recipe)
    # The arms with a learning rate are those that a script finetuned.
    runs = {name: arm.details["run"] for name, arm in arms.items() if "learning_rate" in arm.details}
    if "self" in arms:
        runs["pretrain"] = "pretrain"
    results = {name: read_json(folder / run / RESULT) for name, run in runs.items()}
    scored = {name: entry.scored for name, entry in (systems | arms).items()}
    scores = {name: scored[name].metrics[metric] for name in scored}
    resampled = resample(task, metric, scored)

    def difference(one: str, other: str) -> dict[str, Any]:
        return {"value": scores[one] - scores[other], "interval": interval(resampled[one] - resampled[other])}

    summary: dict[str, Any] = {
        "format": FORMAT,
        "folder": str(folder),
        "data": data_name(recipe),
        "kind": task.kind,
        "metric": metric,
        "rows": {split: len(task.finetuning_rows(split, recipe)) for split in ("train", "validation", "test")},
    }
    if "self" in results:
        summary["rows"] = results["self"]["rows"]
    for name, system in systems.items():
        metrics = diagnostics.metrics_of(task, system.scored)
        summary[name] = {"score": metrics[metric], "interval": interval(resampled[name]), "test": metrics}
        summary[name] |= system.details
        summary[name]["calibration"] = diagnostics.calibration(task, system.scored)
        summary[name]["coverage"] = diagnostics.coverage(task, system.scored, labelled_pairs(task, system.scored))
    summary["repeated_test_rows"] = len(task.left_out("test"))
    summary["guess"] = label_counts.guess(task, train, task.finetuning_rows("validation", recipe))
    summary |= {key: difference(*pair) for key, pair in GAINS.items() if set(pair) <= set(scores)}
    if published:
        summary["published"] = published
    summary["headline"] = headline(summary)
    summary["arms"] = {
        name: {"score": scores[name], "test": arm.scored.metrics, **arm.details, "interval": interval(resampled[name])}
        for name, arm in arms.items()
    }
    summary["differences"] = {name: difference("self", name) for name in arms if name != "self" and "self" in arms}
    summary["benefit"] = papers_benefit(summary, results, resampled)
    summary["rare_classes"] = label_counts.rare_classes(task, train)
    summary["notes"] = notes_on_networks(summary["arms"], results) + notes_on_rows(task, len(train))
    summary["notes"] += label_counts.notes_on_rare(summary["rare_classes"])
    outside = sorted({origin for name in systems for origin in summary[name]["outside_weights"]})
    summary["provenance"] = provenance(folder, recipe, task, results, outside)

    comparisons = verdicts(summary, results, seconds, bool(recipe.finetune.pretrained))
    on_outside, on_little_learnt = outside_findings(summary, results), little_learnt_finding(summary)
    summary["verdict"] = [*on_outside, *comparisons.values(), *on_little_learnt]
    # The command prints only what the published model added, whether pretraining helped, and how `--against` did.
    main_comparisons = [
        line for index, (name, line) in enumerate(comparisons.items()) if not index or name == "against"
    ]
    summary["main_findings"] = [*on_outside[1:2], *main_comparisons, *on_little_learnt]
    return summary
