"""Turn a row in memory into the example that a model reads. A row is a text, a list, or a dict of columns."""

import contextlib
import json
from collections.abc import Callable
from numbers import Real
from typing import Any

from selfpretrain_runtime.encoding import Example
from selfpretrain_runtime.kinds.answers import Answers
from selfpretrain_runtime.kinds.choices import Choices
from selfpretrain_runtime.kinds.tags import Tags
from selfpretrain_runtime.side_columns import side_columns_of
from selfpretrain_runtime.system import System
from selfpretrain_runtime.words import WORD, words_to_tag

Trained = dict[str, Any]  # `System.trained`


class UnreadableRow(ValueError):
    """A row cannot be given to the model. The message says why, and never quotes the row."""


def text_in(cell: Any) -> str:
    """Return a cell as text, or "" for None and NaN. A lone surrogate, such as half an emoji, becomes `?`."""
    if not isinstance(cell, str | Real | None):
        raise UnreadableRow("a text must be a string")
    return "" if cell is None or cell != cell else str(cell).encode("utf-8", "replace").decode()


def as_list(cell: Any) -> list[Any] | None:
    """Return the items of a list, an array or the JSON of a list, and None for any other cell."""
    if isinstance(cell, str) and cell.lstrip().startswith('["'):
        with contextlib.suppress(ValueError, RecursionError):
            return list(json.loads(cell))
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    return list(cell) if isinstance(cell, list | tuple) else None


def column_in(row: Any, name: str) -> Any:
    """Return a dict's cell by its name in any letter case, or by a path such as `data.text`. It may raise KeyError."""
    cells = {str(key).lower(): cell for key, cell in row.items()} | row if isinstance(row, dict) else {}
    if name in cells or name.lower() in cells or "." not in name:
        return cells[name if name in cells else name.lower()]
    first, _, rest = name.partition(".")
    return column_in(cells[first], rest)


def cells_in(row: Any, trained: Trained, *usual: list[str]) -> list[Any]:
    """Return a row's cells. A dict must have the columns of training, or else those of one of the `usual` lists."""
    if not isinstance(row, dict):
        return [row] if isinstance(row, str) or (cells := as_list(row)) is None else cells
    layouts = [names for names in (trained.get("text_columns"), *usual) if names]
    for names in layouts:
        with contextlib.suppress(KeyError):
            return [column_in(row, name) for name in names]
    raise UnreadableRow(f"it needs {', or else '.join(dict.fromkeys(map(' and '.join, layouts)))}")


def features_in(row: Any, trained: Trained) -> list[str | None]:
    """Read the side columns of a row, which must then be a dict that has them all."""
    features = []
    for column in side_columns_of(trained):
        try:
            features.append(column.read(column_in(row, column.name)))
        except KeyError:
            raise UnreadableRow(f"it needs the column {column.name}, which may be null") from None
        except ValueError as problem:
            raise UnreadableRow(str(problem)) from None
    return features


def whole_text(row: Any, trained: Trained) -> Example:
    """Read a text or a pair. `given` keeps the texts unstripped, for the offsets of an explanation."""
    given = list(map(text_in, cells_in(row, trained, ["text1", "text2"], ["text"])))
    if (wanted := len(trained.get("text_columns", given))) != len(given):
        raise UnreadableRow(f"the model reads {wanted} text(s) a row, and this has {len(given)}")
    texts, features = [text.strip() for text in given], features_in(row, trained)
    if not any(texts) and not any(features):
        raise UnreadableRow("no text")
    return {"text": texts, "given": given} | ({"features": features} if features else {})


def sentence(row: Any, trained: Trained) -> Example:
    """Read a sentence to tag, given as words or as `raw` text.

    A model that learnt from tagged words, and not from character `spans`, also tags the words between spaces, `spaced`.
    """
    cell = cells_in(row, trained, ["tokens"], ["text"])[0] if isinstance(row, dict) else row
    example: Example
    if (words := as_list(cell)) is not None:
        example = {"tokens": [text_in(word).strip() for word in words]}
    else:
        text = text_in(cell)
        tokens = words_to_tag(text, trained.get("word_rules"))
        example = {"tokens": tokens, "raw": text, "spaced": None if trained.get("spans") else text.split()}
    if not example["tokens"]:
        raise UnreadableRow("no words")
    return example


def question(row: Any, trained: Trained) -> Example:
    """Read a question and its passage."""
    texts = list(map(text_in, cells_in(row, trained, ["question", "context"])))
    if len(texts) != 2 or not texts[0].strip() or not WORD.search(texts[1]):
        raise UnreadableRow("no question, or no context")
    return {"question": texts[0].strip(), "context": texts[1]}


def choice(row: Any, trained: Trained) -> Example:
    """Read a context and its choices."""
    context, *cells = cells_in(row, trained, ["context", "choices"]) or [None]
    if len(cells) == 1:
        cells = as_list(cells[0].get("text") if isinstance(cells[0], dict) else cells[0]) or []
    choices = [text_in(cell).strip() for cell in cells]
    while choices and not choices[-1]:  # rows may have fewer choices than there are columns
        choices.pop()
    if len(choices) < 2 or not all(choices):
        raise UnreadableRow("fewer than two choices, or an empty one")
    # In SWAG's layout, `sent2` is the beginning of every choice.
    opening = text_in(row.get("sent2")).strip() if isinstance(row, dict) and "sent1" in row else ""
    return {"context": text_in(context).strip(), "choices": [f"{opening} {text}".strip() for text in choices]}


READERS: dict[type, Callable[[Any, Trained], Example]] = {Tags: sentence, Answers: question, Choices: choice}


def example_of(row: Any, system: System) -> Example:
    """Read a row for this system's kind of task, or raise UnreadableRow."""
    return READERS.get(type(system.decoder), whole_text)(row, system.trained)
