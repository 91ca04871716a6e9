"""Remove this machine's paths from the files that are uploaded. The files on disk keep them."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from selfpretrain.errors import InputError
from selfpretrain.records import IDENTITY, RESULT

LOCAL_PREFIX = "(local)/"  # stands for any folder. No Hub id can look like it.
RECIPE = "recipe.yaml"
# Our own files, in which paths are shortened, and configs, from which the keys that hold paths are dropped.
RECORDS = (RECIPE, IDENTITY, RESULT, "summary.json", "member.json")
CONFIGS = ("config.json", "tokenizer_config.json", "trainer_state.json", "blend.json")

# Keys that hold a path, those of them that may hold a Hub id instead, and keys whose slashes never mean a path.
PATH_KEY = re.compile(
    r".*_(file|dir|path|checkpoint)|soft_targets|tapt_run|deepspeed|model|task|arm|folder|source|start"
)
MAY_BE_HUB_ID = ("model_name_or_path", "generator_name_or_path", "against", "source", "start")
NEVER_PATH = re.compile(r"labels|.*column_names?|.*delimiter|skip_documents|download|sheet")
OUTPUT_KEYS = ("output_dir", "logging_dir", "resume_from_checkpoint")
PROSE_KEYS = ("warnings", "notes")  # keys that hold sentences
# Matches the folders of any absolute path in a sentence, and those of a leading "dir/recipe.yaml, line 3".
FOLDERS_IN_PROSE = re.compile(r"(^|(?<=: ))[^:]*/(?=[^/:]+\.ya?ml, line )|(?<![^\s'\"(])~?/([^\s/]+/)+")


def read_record(file: Path) -> Any:
    """Parse a JSON or YAML file."""
    try:
        return yaml.safe_load(file.read_bytes()) if file.suffix == ".yaml" else json.loads(file.read_bytes())
    except (ValueError, yaml.YAMLError):
        raise InputError(f"{file} is damaged, so it cannot be checked for local paths and uploaded.") from None


def texts_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each string in a nested value that contains a slash, with the key that it stands under."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from texts_in(item, str(name))
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item, key)
    elif isinstance(value, str) and ("/" in value or os.sep in value):
        yield key, value


def is_local(key: str, value: str) -> bool:
    """Whether a stored recipe's value is a local path. A model's folder is always absolute there, unlike a Hub id."""
    if "://" in value or NEVER_PATH.fullmatch(key) or key.startswith("hub_"):
        return False
    if PATH_KEY.fullmatch(key) and key not in MAY_BE_HUB_ID:
        return True
    return os.path.isabs(value) or value.startswith(("~", ".")) or os.path.exists(value)


def spellings(path: str) -> set[str]:
    """Return a path and its tails. A stored path is absolute, but messages quote it as the user typed it."""
    parts = Path(path).parts
    tails = {str(Path(*parts[start:])) for start in range(len(parts) - 1)}
    return tails | {path}


def local_paths(runs: list[Path]) -> set[str]:
    """Return every spelling of the local files and folders that these runs' records name."""
    local = {str(run.absolute()) for run in runs}
    hub_ids: set[str] = set()
    for file in existing_files(runs, [RECIPE]):
        for key, value in texts_in(read_record(file)):
            (local if is_local(key, value) else hub_ids).add(value)
    for file in existing_files(runs, [IDENTITY]):
        # Here `start` is a Hub id, or the digest of a folder, and never a path. LOCAL_PREFIX stands in for none.
        hub_ids.add(read_record(file).get("identity", {}).get("start") or LOCAL_PREFIX)
    for file in existing_files(runs, [RESULT, "summary.json", "data_report.json"]):
        for key, value in texts_in(read_record(file)):
            if key in ("folder", "source", "start") and value.partition(" (")[0] not in hub_ids:  # as in `ID (train)`
                local.add(value)
    return {spelling for path in local for spelling in spellings(path)} - hub_ids


def existing_files(folders: list[Path], names: list[str]) -> list[Path]:
    return [folder / name for folder in folders for name in names if (folder / name).is_file()]


def without_path_keys(value: Any) -> Any:
    """Drop the keys in which transformers notes where it read a file.

    It does not need them. Other strings stay as they are, since a class name may look like a path.
    """
    if not isinstance(value, dict):
        return value
    paths = {key for key, text in texts_in(value) if PATH_KEY.fullmatch(key) and value.get(key) == text}
    return {key: without_path_keys(item) for key, item in value.items() if key not in paths}


class Scrubber:
    """Shortens every local path that the given runs know of to its last part, as in `(local)/tickets.csv`."""

    def __init__(self, runs: list[Path]) -> None:
        longest_first = sorted(local_paths(runs), key=len, reverse=True)
        known = "|".join(map(re.escape, longest_first))
        self.known = re.compile(rf"(?<![\w/-])([~.]+/)*(?P<path>{known})(?![\w-])")

    def text(self, text: str) -> str:
        """Return a text with the known paths shortened."""
        return self.known.sub(lambda found: LOCAL_PREFIX + Path(found["path"]).name, text)

    def record(self, value: Any, key: str = "") -> Any:
        """Return parsed JSON or YAML with its paths shortened, and without the keys of output folders."""
        if isinstance(value, dict):
            return {name: self.record(item, name) for name, item in value.items() if name not in OUTPUT_KEYS}
        if isinstance(value, list):
            return [self.record(item, key) for item in value]
        if not isinstance(value, str):
            return value
        text = self.text(value)
        return FOLDERS_IN_PROSE.sub(LOCAL_PREFIX, text) if key in PROSE_KEYS else text

    def copy_of(self, file: Path) -> Path | bytes:
        """Return what to upload for `file`: its cleaned content, or the file itself if it holds no path."""
        if file.name not in (*RECORDS, *CONFIGS):
            return file
        stored = read_record(file)
        clean = self.record(stored) if file.name in RECORDS else without_path_keys(stored)
        if clean == stored:
            return file
        if file.name == RECIPE:
            return yaml.safe_dump(clean, sort_keys=False, allow_unicode=True).encode()
        return as_json(clean)


def as_json(value: Any) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode()
