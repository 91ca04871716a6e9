"""Write a command's output files without ever destroying a user's own.

A command replaces only a file that the same command wrote and nobody has changed since. To know that, it keeps a
fingerprint of each file that it writes in the cache, under `written/`.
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

MODEL_FILE_PATTERNS = ("run.json", "plan.json", "blend.json", "*.safetensors", "pytorch_model*.bin")


def fingerprint_file(path: Path) -> Path:
    """Return the file in the cache that holds the fingerprint of an output file."""
    return cache_root() / "written" / digest(str(path.resolve()))[:32]


def is_part_of(path: Path, source: Path) -> bool:
    """Return whether `path` is the input `source`, or one of the files in that folder.

    It compares the files and not their names, so that no link or other spelling of a path gets past it.
    """
    if not source.is_dir():
        return source.is_file() and path.samefile(source)
    is_earlier_output = fingerprint_file(path).is_file()  # such as predictions that are kept in the model's folder
    return not is_earlier_output and any(file.is_file() and path.samefile(file) for file in source.rglob("*"))


@dataclass
class Outputs:
    """The output files of one command: checks that each may be replaced, and writes it atomically."""

    command: str
    inputs: Sequence[Path] = ()  # files and folders that the command reads
    overwrite: bool = False
    own_folder: bool = False  # the command made the folder, so a file with no fingerprint counts as its own too

    def fingerprint(self, path: Path) -> str:
        """Return what identifies a file as this command's: the command's name and the digest of the content."""
        return f"{self.command} {file_digest(path)}"

    def is_ours(self, path: Path) -> bool:
        """Return whether this command wrote the file, and nobody has changed it since."""
        record = fingerprint_file(path)
        return record.read_text() == self.fingerprint(path) if record.is_file() else self.own_folder

    def check(self, *paths: Path) -> None:
        """Raise an InputError if one of the paths must not be written. Call it before any work is done."""
        for path in paths:
            target = path.resolve()
            if not target.exists():
                continue
            if not target.is_file():
                raise InputError(f"{path} is a folder or a device, so no file can be written under that name.")
            if any(is_part_of(target, source) for source in self.inputs):
                raise InputError(f"{path} is an input of this command, and is never replaced. Choose another name.")
            if not self.overwrite and not self.is_ours(target):
                raise InputError(
                    f"{path} exists, and `{self.command}` did not write it or it has been changed since. "
                    "Choose another place, or pass --overwrite."
                )

    def check_folder(self, folder: Path, names: Sequence[str]) -> None:
        """Check an output folder, and the named files that will be written in it.

        A model's folder is refused, because the new files would be taken for the model's own.
        """
        if folder.exists() and not folder.is_dir():
            raise InputError(f"--output_dir: {folder} is a file. Name a folder.")
        if any(any(folder.resolve().glob(pattern)) for pattern in MODEL_FILE_PATTERNS):
            raise InputError(f"--output_dir: {folder} holds a model or a run. Choose a new folder.")
        self.check(*(folder / name for name in names))

    @contextlib.contextmanager
    def file(self, path: Path) -> Iterator[Path]:
        """Yield a temporary file to fill. It replaces `path` once the block has ended without an error."""
        target = path.resolve()
        partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
        lock = FileLock(partial.with_suffix(".lock"))  # tells `remove_abandoned` that this command is alive
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            remove_abandoned(target.parent)
            lock.acquire()
            partial.touch()
        except OSError as error:
            raise InputError(f"Cannot write {path} ({error.strerror}).") from None
        try:
            with writing(path):
                yield partial
            self.check(path)  # somebody may have saved a file there meanwhile
            fingerprint = self.fingerprint(partial)
            partial.replace(target)
            save_fingerprint(target, fingerprint)
        finally:
            partial.unlink(missing_ok=True)
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)

    def write_text(self, path: Path, text: str) -> None:
        with self.file(path) as partial:
            partial.write_text(text, encoding="utf-8")

    def remove(self, path: Path) -> None:
        """Delete an earlier output, if it is there and this command may replace it."""
        self.check(path)
        path.unlink(missing_ok=True)


def remove_abandoned(folder: Path) -> None:
    """Delete the half-written files that a killed command left behind, since they hold the user's rows."""
    for partial in folder.glob(f".*.{'[0-9a-f]' * 8}.partial"):
        lock = partial.with_suffix(".lock")
        with contextlib.suppress(OSError):  # its command is alive and holds the lock, or it is another account's
            with FileLock(lock, timeout=0):
                partial.unlink()
            lock.unlink(missing_ok=True)


def save_fingerprint(path: Path, fingerprint: str) -> None:
    """Store a file's fingerprint in the cache, if the cache can be written.

    An account with no cache can still predict. It then needs --overwrite to write the same file twice.
    """
    with contextlib.suppress(OSError, InputError, RunError):
        fingerprint_file(path).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(fingerprint_file(path), fingerprint)


def refuse_taken(folder: Path, patterns: Sequence[str], writer: str) -> None:
    """Raise an InputError if a new run or fit would replace anything in `folder`.

    `patterns` cover all that it may write or delete, and `writer` is what the message calls it.
    """
    if taken := sorted(path.name for pattern in patterns for path in folder.glob(pattern)):
        raise InputError(
            f"output_dir: {folder} already holds {taken[0]}, which {writer} would replace. Choose a new folder."
        )


@contextlib.contextmanager
def atomic_directory(folder: Path) -> Iterator[Path]:
    """Yield a new folder to fill, which then replaces `folder`. The old one stays usable until the new is complete."""
    partial, old = (folder.with_name(f".{folder.name}.{ending}") for ending in ("partial", "old"))
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    yield partial
    if folder.exists():
        shutil.rmtree(old, ignore_errors=True)
        folder.rename(old)
    partial.rename(folder)
    shutil.rmtree(old, ignore_errors=True)
