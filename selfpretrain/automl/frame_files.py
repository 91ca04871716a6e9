"""Let a DataFrame stand for a file, by writing it to a temporary JSON Lines file.

A fit copies the columns that it uses into its own folder, so that its recipe can be run again. The other columns may be
private, and are left nowhere on disk.
"""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from selfpretrain.data.readers.frames import frame_records
from selfpretrain.data.task import TaskData
from selfpretrain.storage import cache_entries, digest, write_atomically
from selfpretrain.tasks.tables.table import Record

FOLDER, FILE = "dataframes", "dataframe.jsonl"


def json_lines(records: Iterable[Record]) -> str:
    return "".join(json.dumps(record, default=str) + "\n" for record in records)


def write_lines(text: str, parent: Path) -> str:
    """Write the text to a file in a folder that is named by its digest, and return the file's path."""
    folder = parent / digest(text)[:12]
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / FILE, text)
    return str(folder.absolute() / FILE)


def only_columns(record: Record, used: list[str]) -> Record:
    """Return the record with its unused cells emptied. Their names stay, so that the columns keep their positions."""
    roots = {*used, *(name.partition(".")[0] for name in used)}  # `data.text` may be a path into a cell
    return {name: cell if name in roots else None for name, cell in record.items()}


class FrameFiles:
    """The temporary files that stand for the DataFrames of one call."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.written: set[str] = set()

    def as_flag(self, value: Any) -> Any:
        """Return a Python argument as the command line would give it. A DataFrame becomes the path of a new file."""
        if isinstance(value, list | tuple):
            return [self.as_flag(item) for item in value]
        if not hasattr(value, "itertuples"):
            return os.fspath(value) if isinstance(value, os.PathLike) else value
        file = write_lines(json_lines(frame_records(value)), self.scratch)
        self.written.add(file)
        return file

    def copy_into(self, folder: Path, task: TaskData, value: Any) -> Any:
        """Copy the used columns of each temporary file that `value` names into a fit's folder.

        Return `value` with the paths of the copies. It may be a path, or a list or a dictionary that holds paths.
        """
        if isinstance(value, dict):
            return {key: self.copy_into(folder, task, item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.copy_into(folder, task, item) for item in value]
        if not isinstance(value, str) or value not in self.written:
            return value
        with open(value, encoding="utf-8") as lines:
            records = map(json.loads, lines)
            used = task.used_columns.get(value)
            text = json_lines(only_columns(record, used) if used else record for record in records)
        return write_lines(text, folder / FOLDER)


def remove_from_cache(scratch: Path) -> None:
    """Delete the cache's copies of the temporary files, which will never be read again."""
    for entry in cache_entries("examples"):
        with contextlib.suppress(OSError):
            if scratch.name.encode() in (entry / "reading.json").read_bytes():
                shutil.rmtree(entry)
                entry.with_suffix(".lock").unlink()


@contextlib.contextmanager
def frame_files() -> Iterator[FrameFiles]:
    """Yield a `FrameFiles`, and afterwards delete its files and their cached copies."""
    with tempfile.TemporaryDirectory(prefix="selfpretrain-") as scratch:
        files = FrameFiles(Path(scratch))
        try:
            yield files
        finally:
            if files.written:
                remove_from_cache(Path(scratch))
