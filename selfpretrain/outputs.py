"""The one way in which a command writes where a user's files may lie.

It replaces only what the same command wrote there and nobody has changed since. The cache remembers what that was.
"""

import contextlib
import shutil
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from selfpretrain.errors import InputError, RunError, writing
from selfpretrain.storage import cache_root, digest, file_digest, write_atomically

SIGNS_OF_A_MODEL = ("run.json", "plan.json", "blend.json", "*.safetensors", "pytorch_model*.bin")


def record_of(path: Path) -> Path:
    return cache_root() / "written" / digest(str(path.resolve()))[:32]


def is_part_of(path: Path, source: Path) -> bool:
    """By the files themselves, so that no spelling and no link hides it."""
    if not source.is_dir():
        return source.is_file() and path.samefile(source)
    was_added = record_of(path).is_file()  # such as predictions that are kept in the model's folder
    return not was_added and any(file.is_file() and path.samefile(file) for file in source.rglob("*"))


@dataclass
class Outputs:
    command: str
    inputs: Sequence[Path] = ()  # files and folders that the command reads
    overwrite: bool = False
    own_folder: bool = False  # the command made the folder, so a file of which there is no record is its own too

    def mark(self, path: Path) -> str:
        return f"{self.command} {file_digest(path)}"

    def is_ours(self, path: Path) -> bool:
        record = record_of(path)
        return record.read_text() == self.mark(path) if record.is_file() else self.own_folder

    def check(self, *paths: Path) -> None:
        """Call it before any work is done."""
        for path in paths:
            place = path.resolve()
            if not place.exists():
                continue
            if not place.is_file():
                raise InputError(f"{path} is a folder or a device, and a file is to be written there.")
            if any(is_part_of(place, source) for source in self.inputs):
                raise InputError(f"{path} is an input of this command, and is never replaced. Choose another name.")
            if not self.overwrite and not self.is_ours(place):
                raise InputError(
                    f"{path} exists, and is not as `{self.command}` left it. Choose another place, or pass --overwrite."
                )

    def check_folder(self, folder: Path, names: Sequence[str]) -> None:
        """Inside a model's folder, the new files would be taken for the model's own."""
        if folder.exists() and not folder.is_dir():
            raise InputError(f"--output_dir: {folder} is a file. Name a folder.")
        if any(any(folder.resolve().glob(pattern)) for pattern in SIGNS_OF_A_MODEL):
            raise InputError(f"--output_dir: {folder} holds a model or a run. Choose a new folder.")
        self.check(*(folder / name for name in names))

    @contextlib.contextmanager
    def file(self, path: Path) -> Iterator[Path]:
        """Yields the file to fill, which takes the place of `path` once it is whole."""
        place = path.resolve()
        partial = place.with_name(f".{place.name}.{uuid.uuid4().hex[:8]}.partial")
        lock = FileLock(partial.with_suffix(".lock"))  # tells other commands that this one is alive
        try:
            place.parent.mkdir(parents=True, exist_ok=True)
            remove_abandoned(place.parent)
            lock.acquire()
            partial.touch()
        except OSError as error:
            raise InputError(f"Cannot write {path} ({error.strerror}).") from None
        try:
            with writing(path):
                yield partial
            self.check(path)  # somebody may have saved a file there meanwhile
            mark = self.mark(partial)
            partial.replace(place)
            remember(place, mark)
        finally:
            partial.unlink(missing_ok=True)
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)

    def write_text(self, path: Path, text: str) -> None:
        with self.file(path) as partial:
            partial.write_text(text, encoding="utf-8")

    def remove(self, path: Path) -> None:
        self.check(path)
        path.unlink(missing_ok=True)


def remove_abandoned(folder: Path) -> None:
    """Delete the half-written files that a killed command left behind, as they hold rows."""
    for partial in folder.glob(f".*.{'[0-9a-f]' * 8}.partial"):
        lock = partial.with_suffix(".lock")
        with contextlib.suppress(OSError):  # its command is alive and holds the lock, or it is another account's
            with FileLock(lock, timeout=0):
                partial.unlink()
            lock.unlink(missing_ok=True)


def remember(path: Path, mark: str) -> None:
    """An account with no cache can still predict. It then needs --overwrite to write the same file twice."""
    with contextlib.suppress(OSError, InputError, RunError):
        record_of(path).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(record_of(path), mark)


def refuse_taken(folder: Path, patterns: Sequence[str], writer: str) -> None:
    """For a folder that a run or a fit is about to make its own. `patterns` cover all that it may write or delete."""
    if taken := sorted(path.name for pattern in patterns for path in folder.glob(pattern)):
        raise InputError(
            f"output_dir: {folder} already holds {taken[0]}, which {writer} would replace. Choose a new folder."
        )


@contextlib.contextmanager
def atomic_directory(folder: Path) -> Iterator[Path]:
    """Yields a new folder to fill. The old one stays usable until that is whole."""
    partial, old = (folder.with_name(f".{folder.name}.{ending}") for ending in ("partial", "old"))
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    yield partial
    if folder.exists():
        shutil.rmtree(old, ignore_errors=True)
        folder.rename(old)
    partial.rename(folder)
    shutil.rmtree(old, ignore_errors=True)
