"""A folder for each class with a file for each text, as scikit-learn and Keras read them."""

import statistics
from pathlib import Path

from selfpretrain.errors import InputError
from selfpretrain.formats.files import find_encoding, lines, suffix
from selfpretrain.formats.table import Question, Rows, Table
from selfpretrain.recipe.schema import Data

SPLITS = {"train", "training", "test", "testing", "dev", "val", "valid", "validation"}
UNLABELLED = {"unsup", "unlabeled", "unlabelled"}
USUAL_SIZE = 100_000  # bytes; larger files are shards of a corpus


def documents_in(folder: Path, paths: list[Path]) -> list[Path]:
    """Empty unless the folder is laid out by class."""
    inner = [path for path in paths if path.parent != folder]
    tops = {path.relative_to(folder).parts[0] for path in inner}
    are_texts = all(suffix(path) in ("", ".txt") or suffix(path)[1:].isdigit() for path in inner)
    if len(tops) < 2 or not are_texts or statistics.median(path.stat().st_size for path in inner) > USUAL_SIZE:
        return []
    if not {top.lower() for top in tops} <= SPLITS:
        return inner
    if all(len(path.relative_to(folder).parts) > 2 for path in inner):
        raise InputError(
            f"{folder} holds the splits {', '.join(sorted(tops))}. Name one, and another with --test_file."
        )
    return []


def class_folders_table(folder: Path, documents: list[Path], others: int, options: Data) -> Table:
    def rows() -> Rows:
        for number, path in enumerate(documents, 1):
            name, text = path.relative_to(folder), "".join(lines(path, options.encoding or find_encoding(path)))
            label = None if name.parts[0].lower() in UNLABELLED else name.parts[0]
            yield number, {"id": name.as_posix(), "text": text, "label": label}

    form = "a folder for each class" + f", passing over {others:,} files outside them" * bool(others)
    questions = {"label": Question("classification", ["text"])}
    return Table(str(folder), rows, form, ["id", "text", "label"], "file", fixed_columns=True, questions=questions)
