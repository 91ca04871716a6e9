"""Digests, atomic writes, and the cache of prepared data."""

import contextlib
import errno
import gc
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock

from selfpretrain.errors import InputError, writing

# Part of every cache key. Raise it when the same input would be prepared differently.
CACHE_VERSION = 9

# The cache may lie among the user's own files, so only entries in these folders, with names of this form, count as
# ours. "sides" holds arrays about rows, such as which are copies. Only earlier releases wrote "frames".
CACHE_KINDS = ("corpora", "datasets", "examples", "features", "frames", "sides", "vectors", "vocabularies", "wordnet")
CACHE_ENTRY = re.compile(r"[0-9a-f]{32}(\.partial|\.lock)?")
OWNER_BITS, OTHER_BITS = 0o700, 0o077  # the permissions of a file's owner, and of everybody else


def id_and_commit(name: str) -> tuple[str, str | None]:
    """Split a Hub model's `ID@COMMIT` into the two. For any other name or a local path, the commit is None."""
    pinned = re.fullmatch(r"(.+)@([0-9a-f]{40})", name)
    return (pinned[1], pinned[2]) if pinned and not Path(name).exists() else (name, None)


def digest(value: Any) -> str:
    """Return the SHA-256 of any value that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def make_folder(folder: Path) -> Path:
    """Create an output folder if need be, and return it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"output_dir: cannot write to {folder} ({error.strerror}).") from None
    return folder


def write_atomically(path: Path, text: str) -> None:
    """Write a text file so that a kill or a full disk leaves either the old content or the new."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    with writing(path):
        try:
            with partial.open("w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def follow_umask(files: Iterable[Path]) -> None:
    """Give files the permissions of any new file. safetensors lets only the owner read what it writes."""
    for file in files:
        new_file = file.with_name(f".{uuid.uuid4().hex}.partial")
        new_file.touch()
        with contextlib.suppress(OSError):  # some file systems have no permissions
            shutil.copymode(new_file, file)
        new_file.unlink()


def exists_by_now(path: Path) -> bool:
    """Return whether a path exists, even if another node has only just made it.

    NFS remembers that a name was not found, until the folder above it is opened again.
    """
    for parent in reversed(path.absolute().parents):
        with contextlib.suppress(OSError):
            os.scandir(parent).close()
    return path.exists()


def rename_into_place(partial: Path, folder: Path) -> None:
    """Give a finished cache entry its name. If another node was first, keep its entry, which holds the same."""
    try:
        partial.rename(folder)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise


def cache_root() -> Path:
    home = Path(os.environ.get("HF_HOME") or "~/.cache/huggingface") / "selfpretrain"
    return Path(os.environ.get("SELFPRETRAIN_CACHE") or home).expanduser()


def cache_entries(kind: str) -> list[Path]:
    """Return the cache's entries of one kind, with their locks and whatever a killed job left half built."""
    found = (cache_root() / kind).glob("*")
    return sorted(path for path in found if CACHE_ENTRY.fullmatch(path.name) and not path.is_symlink())


def is_private(path: Path) -> bool:
    return not path.stat().st_mode & OTHER_BITS


def make_private(*paths: Path) -> None:
    for path in paths:
        with contextlib.suppress(OSError):  # it may be read-only, or another account's
            path.chmod(path.stat().st_mode & OWNER_BITS)


def make_cache_private() -> None:
    """Shut other accounts out of the cache, which holds the user's text. The user's own files there are left alone."""
    root = cache_root()
    if not root.is_dir() or is_private(root):
        return
    for kind in CACHE_KINDS:
        for entry in cache_entries(kind):
            with contextlib.suppress(FileNotFoundError):  # another job has just renamed it
                if entry.is_dir() and not is_private(entry):
                    make_private(*entry.rglob("*"), entry)
    # The root is ours only if it holds nothing else. `outputs.py` fills "written", and earlier releases left "metrics".
    if {path.name for path in root.iterdir()} <= {*CACHE_KINDS, "written", "metrics"}:
        make_private(root)


def cached(kind: str, key: Any, build: Callable[[Path], None]) -> Path:
    """Return the folder that `build` fills for `key`. Of several processes, one builds and the others wait."""
    folder = cache_root() / kind / digest([CACHE_VERSION, key])[:32]
    with writing(folder, " The variable SELFPRETRAIN_CACHE moves the cache."):
        make_cache_private()
        if not folder.is_dir():
            build_once(folder, build)
    return folder


def build_once(folder: Path, build: Callable[[Path], None]) -> None:
    """Build a cache entry under a lock, unless another process has built it meanwhile."""
    cache_root().mkdir(OWNER_BITS, parents=True, exist_ok=True)
    folder.parent.mkdir(OWNER_BITS, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not exists_by_now(folder):
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(OWNER_BITS)
            gc.freeze()  # otherwise the garbage collector would walk all of torch's objects, again and again
            try:
                build(partial)
                make_private(*partial.rglob("*"))
                rename_into_place(partial, folder)
            finally:
                gc.unfreeze()
                shutil.rmtree(partial, ignore_errors=True)
