"""A DataFrame stands for a file. A fit keeps the columns that it uses in its own folder, and nothing else is kept."""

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
    (folder := parent / digest(text)[:12]).mkdir(parents=True, exist_ok=True)
    write_atomically(folder / FILE, text)
    return str(folder.absolute() / FILE)


def only_columns(record: Record, used: list[str]) -> Record:
    """Empty the other cells. Their names stay, so that the columns keep their places."""
    roots = {*used, *(name.partition(".")[0] for name in used)}  # `data.text` may be a path into a cell
    return {name: cell if name in roots else None for name, cell in record.items()}


class FrameFiles:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.written: set[str] = set()

    def as_flag(self, value: Any) -> Any:
        """Return a Python argument as the command line would give it."""
        if isinstance(value, list | tuple):
            return [self.as_flag(item) for item in value]
        if not hasattr(value, "itertuples"):
            return os.fspath(value) if isinstance(value, os.PathLike) else value
        self.written.add(file := write_lines(json_lines(frame_records(value)), self.scratch))
        return file

    def kept_in(self, folder: Path, task: TaskData, value: Any) -> Any:
        """Copy the used columns of the DataFrames that `value` names to a fit's folder, and name the copies."""
        if isinstance(value, dict):
            return {key: self.kept_in(folder, task, item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.kept_in(folder, task, item) for item in value]
        if not isinstance(value, str) or value not in self.written:
            return value
        with open(value, encoding="utf-8") as lines:
            records = map(json.loads, lines)
            used = task.used_columns.get(value)
            text = json_lines(only_columns(record, used) if used else record for record in records)
        return write_lines(text, folder / FOLDER)


def forget_readings(scratch: Path) -> None:
    """Delete the cache's copies of files that will never be read again."""
    for entry in cache_entries("examples"):
        with contextlib.suppress(OSError):
            if scratch.name.encode() in (entry / "reading.json").read_bytes():
                shutil.rmtree(entry)
                entry.with_suffix(".lock").unlink()


@contextlib.contextmanager
def frame_files() -> Iterator[FrameFiles]:
    with tempfile.TemporaryDirectory(prefix="selfpretrain-") as scratch:
        files = FrameFiles(Path(scratch))
        try:
            yield files
        finally:
            if files.written:
                forget_readings(Path(scratch))
