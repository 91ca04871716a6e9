"""Look after a run's folder: which run it belongs to, its lock, and which of its checkpoints are complete."""

import contextlib
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from selfpretrain.config.script_code import is_same_code
from selfpretrain.errors import InputError
from selfpretrain.outputs import refuse_taken
from selfpretrain.records import FORMAT, IDENTITY, RESULT, read_stored
from selfpretrain.storage import read_json, write_json

log = logging.getLogger(__name__)

SEAL = "complete.json"  # lists a checkpoint's files. It is written last, so it marks the checkpoint as complete.
# What a run writes, and so must not find in a folder that is not its own.
RUN_FILES = """README.md recipe.yaml result.json data_report.json revised_ends.json seen.npy checkpoint-* generator
    tasks config.json model.safetensors tokenizer.json tokenizer_config.json special_tokens_map.json added_tokens.json
    vocab.txt vocab.json merges.txt *_predictions.jsonl *_logits.npz""".split()

# The allow-lists of what may leave the machine. Predictions, logits, reports on the data and logs are not in them.
MODEL_FILE = (
    r"config\.json|model(-\d+-of-\d+)?\.safetensors(\.index\.json)?|tokenizer(_config)?\.json"
    r"|special_tokens_map\.json|added_tokens\.json|vocab\.(txt|json)|merges\.txt|(spiece|spm|sentencepiece\.bpe)\.model"
)
SHARED_FILE = re.compile(rf"(generator/|tasks/[\w-]+/)?({MODEL_FILE})|README\.md|recipe\.yaml|run\.json|result\.json")
CHECKPOINT_FILE = re.compile(
    rf"(export/(generator/)?)?({MODEL_FILE})|(optimizer|scheduler|scaler)\.pt|rng_state(_\d+)?\.pth|trainer_state\.json"
    r"|latest|global_step\d+/\w+_states\.pt"  # DeepSpeed's
)


def differences(ours: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    """Return the keys in which two identities differ."""
    return [key for key in sorted({*ours, *theirs}) if ours.get(key) != theirs.get(key)]


def check_owner(folder: Path, identity: dict[str, Any], code: str) -> None:
    """Refuse a folder that holds the work of anything but this very run. `code` is its script's digest."""
    stored = read_stored(folder / IDENTITY)
    has_work = (folder / RESULT).exists() or checkpoints(folder)
    if stored and stored["identity"] == identity:
        if has_work and not is_same_code(stored.get("code", code), code):
            raise InputError(
                f"{folder} holds a run with these settings, made by other code: the script was edited. "
                "Pass --variant NAME with a new name to start another run, or delete that folder."
            )
        return
    if stored and has_work:
        changed = ", ".join(differences(identity, stored["identity"]))
        raise InputError(
            f"output_dir: {folder} holds another run, which differs in {changed}. "
            "Choose a new folder, or give that run's recipe.yaml to go on with it."
        )
    if not stored:
        refuse_taken(folder, RUN_FILES, "a run")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other jobs out of the folder. The system releases the lock if this job is killed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"output_dir: another job is running in {folder}.") from None
    except OSError as error:
        raise InputError(f"output_dir: cannot write to {folder} ({error.strerror}).") from None
    with lock:
        yield


def check_links(link: Path) -> None:
    """Check before the run that `--link` can be made, since it is made only afterwards."""
    if link.exists() and not (link.is_symlink() and (link / IDENTITY).is_file()):
        raise InputError(f"link: {link} exists, and is not a link to a run. Choose another name.")
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=link.parent) as scratch:
            Path(scratch, "link").symlink_to(".", target_is_directory=True)
    except OSError as error:
        raise InputError(
            f"link: cannot make a symbolic link in {link.parent} ({error.strerror}), and every job of a study needs "
            "one. On Windows, switch on Developer Mode or use WSL."
        ) from None


def point_at(folder: Path, link: Path) -> None:
    """Make `link` a symbolic link to the folder. It is relative, so that the two can move together."""
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        if link.is_symlink():
            link.unlink()
        link.symlink_to(os.path.relpath(folder.resolve(), link.parent.resolve()), target_is_directory=True)
    except OSError as error:
        raise InputError(f"link: cannot make {link} ({error.strerror}). The run is finished, in {folder}.") from None


def is_shared(name: str) -> bool:
    """Return whether this file of a finished run may be uploaded."""
    return bool(SHARED_FILE.fullmatch(name))


def step_of(checkpoint: Path | str) -> int:
    return int(Path(checkpoint).name.partition("-")[2])


def checkpoint_files(checkpoint: Path) -> list[str]:
    names = (path.relative_to(checkpoint).as_posix() for path in checkpoint.rglob("*") if path.is_file())
    return sorted(filter(CHECKPOINT_FILE.fullmatch, names))


def checkpoints(folder: Path) -> list[Path]:
    """Return the folder's checkpoints, complete or not, with the oldest first."""
    found = [path for path in folder.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(found, key=step_of)


def seal(checkpoint: Path, engine: str, best_step: int | None) -> None:
    """Flush a checkpoint to the disk, and mark it as complete. `engine` is what `launch.engine_name` gives."""
    sizes = {}
    for name in checkpoint_files(checkpoint):
        with (checkpoint / name).open("rb+") as file:
            os.fsync(file.fileno())
        sizes[name] = (checkpoint / name).stat().st_size
    write_json(checkpoint / SEAL, {"format": FORMAT, "engine": engine, "best_step": best_step, "sizes": sizes})


def is_whole(checkpoint: Path) -> bool:
    """Return whether a checkpoint was marked as complete, and still has all its files at their sizes."""
    stored = read_stored(checkpoint / SEAL)
    files = {checkpoint / name: size for name, size in stored["sizes"].items()} if stored else {}
    return bool(files) and all(path.is_file() and path.stat().st_size == size for path, size in files.items())


def remove(checkpoint: Path) -> None:
    """Delete a checkpoint. Its mark goes first, so that a half-deleted one is never taken for complete."""
    (checkpoint / SEAL).unlink(missing_ok=True)
    shutil.rmtree(checkpoint)


def discard_broken(folder: Path) -> None:
    for checkpoint in checkpoints(folder):
        if not is_whole(checkpoint) and not (checkpoint / RESULT).is_file():  # that is an extended run's earlier model
            log.warning("%s was not written whole, and is discarded.", checkpoint)
            remove(checkpoint)


def keep_newest(folder: Path, count: int | None, kept_steps: list[int | None]) -> None:
    """Delete all but the newest `count` checkpoints and those of `kept_steps`."""
    for checkpoint in checkpoints(folder)[:-count] if count else []:
        if step_of(checkpoint) not in kept_steps:
            remove(checkpoint)


def needed_to_resume(folder: Path) -> list[Path]:
    """Return the newest complete checkpoint, after the best one so far if that is another."""
    whole = list(filter(is_whole, checkpoints(folder)))
    best = read_json(whole[-1] / SEAL)["best_step"] if whole else None
    return [checkpoint for checkpoint in whole[:-1] if step_of(checkpoint) == best] + whole[-1:]


def resume_point(folder: Path, engine: str) -> str | None:
    """Return the newest checkpoint, if there is one."""
    if not (found := checkpoints(folder)):
        return None
    if (its_engine := read_json(found[-1] / SEAL)["engine"]) != engine:
        raise InputError(
            f"{found[-1]} was written under {its_engine}, and its optimizer state cannot be read under {engine}. "
            "Launch as before, or start from its weights with --model_name_or_path."
        )
    return str(found[-1])
