"""Where a starting checkpoint is, whose weights it holds, and the layer decay that suits its pretraining."""

from pathlib import Path

from selfpretrain.config.schema import Finetune
from selfpretrain.errors import InputError
from selfpretrain.records import IDENTITY, RESULT, read_stored
from selfpretrain.storage import id_and_commit, read_json


def hub_copy(name: str) -> Path | None:
    """The folder that holds a Hub model's records, if it is one of our runs."""
    from transformers.utils import cached_file

    repository, commit = id_and_commit(name)
    try:
        cached_file(repository, IDENTITY, revision=commit)
        return Path(cached_file(repository, RESULT, revision=commit)).parent
    except (OSError, ValueError):
        return None


def is_pretraining(folder: Path) -> bool:
    run = read_stored(folder / IDENTITY)
    return bool(run) and "pretrain.objective" in run["identity"] and (folder / RESULT).is_file()  # type: ignore[index]


def find_pretrained(name: str) -> Path:
    """The finished pretraining run that `name` is, holds or started from."""
    if not Path(name).is_dir():
        from selfpretrain.models.loading import download_model

        folder = Path(download_model(name))
    else:
        folder = Path(name).resolve()
    is_in_a_fit = (folder.parent / "plan.json").is_file()
    start = (read_stored(folder / RESULT) or {}).get("start")
    for candidate in (folder, folder / "pretrain", is_in_a_fit and folder.parent / "pretrain", start and Path(start)):
        if candidate and is_pretraining(candidate):
            return candidate
    raise InputError(
        f"--pretrained: {name} has no finished pretraining. Name a pretraining run, or a `fit` folder with a pretrain/."
    )


def steps_from_scratch(start: str) -> int | None:
    """All the steps that a checkpoint has had. None unless it is our own pretraining from random weights."""
    folder = Path(start).resolve() if Path(start).is_dir() else hub_copy(start)
    if folder is None:
        return None
    state = folder / "trainer_state.json"
    run = folder.parent if state.is_file() else folder
    if not (run / IDENTITY).is_file():
        return None
    identity = read_json(run / IDENTITY).get("identity", {})
    if "pretrain.objective" not in identity or "start" in identity:
        return None
    if state.is_file():
        return int(read_json(state)["global_step"])
    return (read_stored(run / RESULT) or {}).get("steps")


def eased_layer_decay(settings: Finetune, start: str | None) -> float | None:
    """A milder decay for a barely trained checkpoint, whose lower layers the full one would freeze; else None."""
    if not (start and settings.layer_decay and settings.layer_decay_steps):
        return None
    steps = steps_from_scratch(start)
    if steps is None or steps >= settings.layer_decay_steps:
        return None
    maturity = (
        steps / settings.layer_decay_steps
    ) ** 2  # squared, as the first few hundred steps teach the layers little
    return round(settings.layer_decay**maturity, 2)


def commit_of(name: str | None) -> str | None:
    """None for a folder, and for a model that cannot be found, which loading it will report."""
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
    """The folder with the records of one of our runs, or of the run that a checkpoint is in."""
    folder = Path(name).resolve() if Path(name).is_dir() else hub_copy(name)
    if folder and (folder / "trainer_state.json").is_file():
        folder = folder.parent
    return folder if folder and (folder / IDENTITY).is_file() else None


def outside_weights(start: str | None) -> list[str]:
    """The models that `start` descends from and we did not train, each as `ID@COMMIT` or as the name of its folder."""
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
    return ["an unknown model"] * ("start" in run["identity"])


def is_outdated(folder: Path) -> bool:
    """Whether the Hub has since replaced a model that this run descends from."""
    for origin in (read_stored(folder / IDENTITY) or {}).get("outside_weights", []):
        name, _, commit = origin.partition("@")
        if commit and commit_of(name) not in (commit, None):
            return True
    return False
