"""`--rename OLD=NEW`, which renames or merges classes and entity types.

No NEW may also be an OLD, so applying the same renames twice is harmless.
"""

import re
import shlex
from collections.abc import Iterable

from selfpretrain.errors import InputError, suggestion
from selfpretrain.tasks.tables.labels import Example, Remark, class_name
from selfpretrain.tasks.tables.table import Report

Renames = dict[str, str]  # old name -> new name
EQUALS = re.compile(r"(?<!\\)=")  # one that is not escaped


def parse(values: Iterable[str] | None) -> Renames:
    """Parse the values of `--rename`, and refuse those that contradict each other or form a chain."""
    names: Renames = {}
    for item in values or []:
        parts = [class_name(part.replace("\\=", "=")) for part in EQUALS.split(item)]
        if len(parts) != 2 or not all(parts):
            raise InputError(f"--rename: {item} is not OLD=NEW. Write a name's own = as \\=, within quote marks.")
        old, new = parts
        if names.setdefault(old, new) != new:
            raise InputError(f"--rename: {old} is to become both {names[old]} and {new}.")
    names = {old: new for old, new in names.items() if old != new}
    for old, new in names.items():
        if names.get(new) == old:
            raise InputError(f"--rename: {old} and {new} would swap names. Give one of them a new name.")
        if new in names:
            last = names[new]
            raise InputError(f"--rename: {old} becomes {new}, which becomes {last}. Rename both straight to {last}.")
    return names


def written(names: Renames) -> list[str]:
    """Return the values of `--rename` that `parse` would read as these renames."""
    return ["=".join(name.replace("=", "\\=") for name in pair) for pair in names.items()]


def as_flag(names: Renames) -> str:
    """Return the renames as they would be typed in a shell."""
    return shlex.join(["--rename", *written(names)])


def one_after_another(earlier: Renames, later: Renames) -> Renames:
    """Combine two sets of renames. If the later set brings an old name back, that name is not renamed any more."""
    kept = {old: later.get(new, new) for old, new in earlier.items() if old not in later.values()}
    return kept | later


def remark_on(old: str, new: str) -> str:
    """Return the remark that a renamed row gets in its report. `met_in` looks for these very words."""
    return f"{old} is renamed {new}"


def rename_labels(example: Example, names: Renames, is_tagged: bool, remark: Remark) -> Example:
    """Return the example with its classes renamed or, if `is_tagged`, the types in its tags and spans."""

    def renamed(name: str) -> str:
        if name in names:
            remark(remark_on(name, names[name]))
        return names.get(name, name)

    if (label := example["label"]) is None:
        return example
    if not is_tagged:
        return example | {"label": renamed(label) if isinstance(label, str) else sorted(set(map(renamed, label)))}
    if spans := example.get("entities"):
        example = example | {"entities": [span | {"label": renamed(span["label"])} for span in spans]}
    return example | {"label": [tag if tag == "O" else tag[:2] + renamed(tag[2:]) for tag in label]}


def met_in(reports: Iterable[Report], names: Renames) -> set[str]:
    """Return the old names that occurred in some row of these reports' tables."""
    return {old for report in reports for old in names if remark_on(old, names[old]) in report.places}


def require_known(names: Renames, known: set[str]) -> None:
    """Refuse to rename a class that does not exist, as it is probably misspelt."""
    if unknown := [old for old in names if old not in known]:
        raise InputError(f"--rename: there is no class {unknown[0]}.{suggestion(unknown[0], known)}")
