"""A run's folder: who owns it, and which of its checkpoints are whole."""

import contextlib
import logging
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from selfpretrain.errors import InputError
from selfpretrain.storage import read_json, write_json

log = logging.getLogger(__name__)

FORMAT = 1
IDENTITY, RESULT = "run.json", "result.json"
SEAL = "complete.json"  # written into a checkpoint after everything else


def read_stored(path: Path) -> dict[str, Any] | None:
    if not path.is_file():
        return None
    try:
        stored = read_json(path)
        newer = stored["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or was not written by selfpretrain.") from None
    if newer:
        raise InputError(f"{path} has format {stored['format']}; upgrade selfpretrain to read it.")
    return dict(stored)


def differences(ours: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    return [key for key in sorted({*ours, *theirs}) if ours.get(key) != theirs.get(key)]


def check_owner(folder: Path, identity: dict[str, Any]) -> None:
    """Refuse a folder that holds the work of anything but this very run."""
    stored = read_stored(folder / IDENTITY)
    if stored and stored["identity"] == identity:
        return
    if stored and ((folder / RESULT).exists() or checkpoints(folder)):
        changed = ", ".join(differences(identity, stored["identity"]))
        raise InputError(f"output_dir: {folder} holds another run, which differs in {changed}. Choose a new folder.")
    taken = [
        path.name
        for pattern in ("config.json", "README.md", "recipe.yaml", RESULT, "checkpoint-*")
        for path in folder.glob(pattern)
    ]
    if taken and not stored:
        raise InputError(
            f"output_dir: {folder} already holds {taken[0]}, which a run would overwrite. Choose a new folder."
        )


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system releases the lock when a job is killed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"output_dir: another job is running in {folder}.") from None
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        raise InputError(f"output_dir: cannot write to {folder} ({error.strerror}).") from None
    with lock:
        yield


def checkpoints(folder: Path) -> list[Path]:
    """Oldest first, whole or not."""
    found = [path for path in folder.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(found, key=lambda path: int(path.name.partition("-")[2]))


def seal(checkpoint: Path) -> None:
    sizes = {str(path.relative_to(checkpoint)): path.stat().st_size for path in checkpoint.rglob("*") if path.is_file()}
    write_json(checkpoint / SEAL, {"format": FORMAT, "sizes": sizes})


def is_whole(checkpoint: Path) -> bool:
    stored = read_stored(checkpoint / SEAL)
    files = {checkpoint / name: size for name, size in stored["sizes"].items()} if stored else {}
    return bool(files) and all(path.is_file() and path.stat().st_size == size for path, size in files.items())


def remove(checkpoint: Path) -> None:
    (checkpoint / SEAL).unlink(missing_ok=True)
    shutil.rmtree(checkpoint)


def discard_broken(folder: Path) -> None:
    for checkpoint in checkpoints(folder):
        if not is_whole(checkpoint):
            log.warning("%s was not written whole, and is discarded.", checkpoint)
            remove(checkpoint)


def keep_newest(folder: Path, count: int | None, best_step: int | None) -> None:
    for checkpoint in checkpoints(folder)[:-count] if count else []:
        if checkpoint.name != f"checkpoint-{best_step}":
            remove(checkpoint)
