"""Record which texts a run was trained on. They are kept as hashes, which are never uploaded."""

from pathlib import Path

import numpy as np
from safetensors import numpy as safetensors

from selfpretrain.config.merge import Recipe, load_recipe
from selfpretrain.config.scripts import stage_of
from selfpretrain.data.splits import Split, hashes_of, learnt_hashes
from selfpretrain.data.task import TaskData, labels_needed, load_task
from selfpretrain.errors import InputError
from selfpretrain.records import IDENTITY, read_stored

FILE = "seen.npy"  # in a run's folder
BLENDS_FILE = "seen.safetensors"  # in an ensemble's folder


def training_splits(recipe: Recipe, stage: str, task: TaskData) -> list[Split]:
    """Return the rows that a run of this stage trains on."""
    if stage == "pretrain":
        return task.corpus if recipe.pretrain.trainer_settings.do_train is not False else []
    parts = task.tasks.values() or [task]  # only a multitask run has `tasks`
    return [part.finetuning_rows("train", recipe) for part in parts if "train" in part.splits]


def stage_of_run(folder: Path) -> str | None:
    """Return "pretrain" or "finetune" for a run's folder, and None for any other folder."""
    run = read_stored(folder / IDENTITY)
    return stage_of(run["script"]) if run else None


def save_seen(folder: Path, recipe: Recipe, stage: str, task: TaskData, start: str | None) -> None:
    """Save the hashes of a run's training texts. `start` is the model that it started from.

    A run that continues another of the same stage has seen that one's texts too. If those are not known, nothing is
    saved.
    """
    splits = training_splits(recipe, stage, task)
    hashes = hashes_of(splits)  # a network reads no features, so it has seen any row with one of these texts
    if stage == "finetune":
        hashes = np.union1d(hashes, learnt_hashes(splits))
    if start and stage_of_run(Path(start)) == stage:
        if not Path(start, FILE).is_file():
            return
        hashes = np.union1d(hashes, np.load(Path(start, FILE)))
    np.save(folder / FILE, hashes)


def save_for_blend(folder: Path, train: Split) -> None:
    (folder / BLENDS_FILE).write_bytes(safetensors.save({"hashes": learnt_hashes([train])}))


def count_seen(split: Split, hashes: np.ndarray | None) -> int | None:
    """Return how many rows of a split are among `hashes`, or None if those are not known."""
    return None if hashes is None else int(split.is_among(hashes).sum())


def seen_by(folder: Path) -> np.ndarray | None:
    """Return the hashes of the texts that a run or an ensemble was trained on, or None if they cannot be known.

    Older releases saved no hashes. For their runs the data files are read again, provided that they have not changed.
    """
    if (folder / FILE).is_file():
        return np.load(folder / FILE)
    if (folder / BLENDS_FILE).is_file():
        return safetensors.load_file(folder / BLENDS_FILE)["hashes"]
    if not (run := read_stored(folder / IDENTITY)):
        return None
    stage = stage_of(run["script"])
    try:
        recipe = load_recipe(str(folder / "recipe.yaml"), {}, stage, check_trainer=False)
        if recipe.data.dataset_name or recipe.data.tasks:
            return None
        task = load_task(recipe.data, labels_needed(recipe, stage), run["identity"].get("data.kind"), quiet=True)
    except InputError:
        return None
    if stage == "pretrain":
        is_unchanged = run["identity"].get("data.corpus") == [split.fingerprint(labels=False) for split in task.corpus]
    else:
        train = task.splits.get("train")
        is_unchanged = train is not None and run["identity"].get("data.train") == train.fingerprint(labels=True)
    return hashes_of(training_splits(recipe, stage, task)) if is_unchanged else None
