"""Trace where a checkpoint came from: our run that made it, its steps, and the published models behind it.

A run that began from a checkpoint records it as `start`. Its result.json has the path or the Hub id. The identity in
its run.json has only the Hub id or a digest of the files, and has no `start` at all for random weights.
"""

from pathlib import Path

from selfpretrain.config.schema import Finetune
from selfpretrain.errors import InputError
from selfpretrain.records import IDENTITY, RESULT, read_stored
from selfpretrain.storage import id_and_commit, read_json

EXPORT = "export"  # in a checkpoint of an edited pretraining script: the model as that script exports it


def exported(checkpoint: str) -> str:
    """Return the folder to finetune a checkpoint from, which is its script's own export if it has one."""
    is_exported = Path(checkpoint, "trainer_state.json").is_file() and Path(checkpoint, EXPORT).is_dir()
    return str(Path(checkpoint, EXPORT)) if is_exported else checkpoint


def local_records(name: str) -> Path:
    """Return the folder that tells of a local model's training. For a checkpoint's export, that is the checkpoint."""
    folder = Path(name).resolve()
    return folder.parent if folder.name == EXPORT and (folder.parent / "trainer_state.json").is_file() else folder


def download_records(name: str) -> Path | None:
    """Download a Hub model's run.json and result.json, and return their folder. None if it is not one of our runs."""
    from transformers.utils import cached_file

    repository, commit = id_and_commit(name)
    try:
        cached_file(repository, IDENTITY, revision=commit)
        return Path(cached_file(repository, RESULT, revision=commit)).parent
    except (OSError, ValueError):
        return None


def is_pretraining(folder: Path) -> bool:
    """Whether the folder holds a finished pretraining run."""
    run = read_stored(folder / IDENTITY)
    return run is not None and "pretrain.objective" in run["identity"] and (folder / RESULT).is_file()


def find_pretrained(name: str) -> Path:
    """Return the finished pretraining run that `name` is, contains or started from."""
    if not Path(name).is_dir():
        from selfpretrain.models.files import download_model

        folder = Path(download_model(name))
    else:
        folder = Path(name).resolve()
    candidates = [folder, folder / "pretrain"]
    if (folder.parent / "plan.json").is_file():  # it is part of a fit
        candidates.append(folder.parent / "pretrain")
    if start := (read_stored(folder / RESULT) or {}).get("start"):
        candidates.append(Path(start))
    for candidate in candidates:
        if is_pretraining(candidate):
            return candidate
    raise InputError(
        f"--pretrained: {name} has no finished pretraining. Name a pretraining run, or a `fit` folder with a pretrain/."
    )


def steps_from_scratch(start: str) -> int | None:
    """Return a checkpoint's training steps if we pretrained it from random weights, and otherwise None."""
    folder = local_records(start) if Path(start).is_dir() else download_records(start)
    if folder is None:
        return None
    state = folder / "trainer_state.json"
    run = folder.parent if state.is_file() else folder  # only a checkpoint-N inside a run has that file
    if not (run / IDENTITY).is_file():
        return None
    identity = read_json(run / IDENTITY).get("identity", {})
    if "pretrain.objective" not in identity or "start" in identity:
        return None
    if state.is_file():
        return int(read_json(state)["global_step"])
    return (read_stored(run / RESULT) or {}).get("steps")


def eased_layer_decay(settings: Finetune, start: str | None) -> float | None:
    """Return a milder layer-wise learning rate decay for a briefly pretrained checkpoint, or None to keep the full one.

    `layer_decay_steps` is the number of pretraining steps from which the full decay applies. Below that, it
    would all but freeze lower layers that have learnt little yet.
    """
    if not (start and settings.layer_decay and settings.layer_decay_steps):
        return None
    steps = steps_from_scratch(start)
    if steps is None or steps >= settings.layer_decay_steps:
        return None
    # Squared, as the first few hundred steps teach the layers little.
    exponent = (steps / settings.layer_decay_steps) ** 2
    return round(settings.layer_decay**exponent, 2)


def commit_of(name: str | None) -> str | None:
    """Return the commit of a Hub model. None for a folder, or if it cannot be found, which loading will report."""
    if not name or Path(name).is_dir():
        return None
    if commit := id_and_commit(name)[1]:
        return commit
    from transformers.utils import cached_file, extract_commit_hash

    try:
        return extract_commit_hash(cached_file(name, "config.json"), None)
    except (OSError, ValueError):
        return None


def run_of(name: str) -> Path | None:
    """Return the folder of our run that a model or a checkpoint belongs to, or None if we did not train it."""
    folder = local_records(name) if Path(name).is_dir() else download_records(name)
    if folder and (folder / "trainer_state.json").is_file():
        folder = folder.parent
    return folder if folder and (folder / IDENTITY).is_file() else None


def outside_weights(start: str | None) -> list[str]:
    """Return the models that `start` descends from and we did not train, each as `ID@COMMIT` or a folder's name."""
    if not start:
        return []
    if not (folder := run_of(start)):
        commit = commit_of(start)
        return [f"{id_and_commit(start)[0]}@{commit}" if commit else Path(start).name]
    run = read_stored(folder / IDENTITY) or {}
    if "outside_weights" in run:
        return list(run["outside_weights"])
    # An older run names only its own start, and only once it is finished.
    earlier = (read_stored(folder / RESULT) or {}).get("start")
    if earlier and Path(earlier).resolve() != folder:
        return outside_weights(earlier)
    return ["an unknown model"] if "start" in run["identity"] else []


def is_outdated(folder: Path) -> bool:
    """Whether the Hub has a newer commit of a model that this run descends from."""
    for origin in (read_stored(folder / IDENTITY) or {}).get("outside_weights", []):
        name, _, commit = origin.partition("@")
        if commit and commit_of(name) not in (commit, None):
            return True
    return False
