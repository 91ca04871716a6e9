"""Digests, and writes that a kill cannot leave half done."""

import contextlib
import errno
import gc
import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from selfpretrain.errors import InputError, writing

# Part of every cache key. Raise it when the same input would be prepared differently.
CACHE_VERSION = 4


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def make_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"output_dir: cannot write to {folder} ({error.strerror}).") from None
    return folder


def write_atomically(path: Path, text: str) -> None:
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


def exists_by_now(path: Path) -> bool:
    """NFS remembers that a name was not found, until the folder above it is opened again."""
    for parent in reversed(path.absolute().parents):
        with contextlib.suppress(OSError):
            os.scandir(parent).close()
    return path.exists()


def publish(partial: Path, folder: Path) -> None:
    """If another node was first, its folder holds the same."""
    try:
        partial.rename(folder)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise


def cache_root() -> Path:
    home = Path(os.environ.get("HF_HOME") or "~/.cache/huggingface") / "selfpretrain"
    return Path(os.environ.get("SELFPRETRAIN_CACHE") or home).expanduser()


def cached(kind: str, key: Any, build: Callable[[Path], None]) -> Path:
    """Return the folder that `build` fills for `key`. Of several processes, one builds and the others wait."""
    folder = cache_root() / kind / digest([CACHE_VERSION, key])[:32]
    if folder.is_dir():
        return folder
    with writing(folder, " The variable SELFPRETRAIN_CACHE moves the cache."):
        build_once(folder, build)
    return folder


def build_once(folder: Path, build: Callable[[Path], None]) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not exists_by_now(folder):
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            gc.freeze()  # or the collector would walk all of torch's objects, again and again
            try:
                build(partial)
                publish(partial, folder)
            finally:
                gc.unfreeze()
                shutil.rmtree(partial, ignore_errors=True)
