"""Read a folder that has a subfolder for each class and a file for each text, as scikit-learn and Keras do."""

import re
import statistics
from pathlib import Path

from selfpretrain.config.schema import Data
from selfpretrain.data.readers.files import find_encoding, lines, suffix
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.table import Question, Rows, Table, mended

SPLIT = re.compile(r"(train(ing)?|test(ing)?|dev|val(id(ation)?)?)([\W_]?(set|data|split))?", re.IGNORECASE)
UNLABELLED = {"unsup", "unlabeled", "unlabelled"}  # subfolders that are not classes
USUAL_SIZE = 100_000  # bytes; if the median file is larger, the files are shards of a corpus


def is_document(path: Path) -> bool:
    """Return whether a file is named like one text: it ends in .txt, in a number, or in no extension."""
    return suffix(path) in ("", ".txt") or suffix(path)[1:].isdigit()


def documents_in(folder: Path, paths: list[Path]) -> list[Path]:
    """Return the files that are texts, or an empty list if the folder is not laid out by class."""
    inner = [path for path in paths if path.parent != folder]
    documents = list(filter(is_document, inner))
    subfolders = {path.relative_to(folder).parts[0] for path in documents}
    if len(subfolders) < 2 or len(documents) < 2 / 3 * len(inner):
        return []
    if statistics.median(path.stat().st_size for path in documents) > USUAL_SIZE:
        return []
    if len(splits := sorted(filter(SPLIT.fullmatch, subfolders))) < 2:
        return documents
    if any(len(path.relative_to(folder).parts) > 2 for path in documents):  # as in train/CLASS/FILE
        raise InputError(f"{folder} holds the splits {', '.join(splits)}. Name one, and another with --test_file.")
    return []


def class_folders_table(folder: Path, documents: list[Path], others: int, options: Data) -> Table:
    """Return a table with a row for each document. `others` counts the files that are left out."""

    def rows() -> Rows:
        for number, path in enumerate(documents, 1):
            name, text = path.relative_to(folder), "".join(lines(path, find_encoding(path, options.encoding)))
            label = None if name.parts[0].lower() in UNLABELLED else name.parts[0]
            yield number, {"id": mended(name.as_posix()), "text": text, "label": mended(label)}

    form = "a folder for each class" + (f", passing over {others:,} other files" if others else "")
    questions = {"label": Question("classification", ["text"])}
    return Table(str(folder), rows, form, ["id", "text", "label"], "file", fixed_columns=True, questions=questions)
