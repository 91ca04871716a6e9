"""Tokenizing helpers that every kind of task shares.

A text is first tokenized in full. Then features are cut from it, which are the rows that a network reads: one for a
text that fits or is truncated, and one for each window of a text that is read in windows.
"""

import unicodedata
from dataclasses import dataclass
from typing import Any, Protocol

import regex

# One row of a task. By kind it has `text` (a list of one or more), `tokens` (words to tag), `question` and `context`,
# or `context` and `choices`. A labelled row has `label`. `serving/rows.py` explains `given`, `raw` and `spaced`.
Example = dict[str, Any]
Rows = dict[str, list[Any]]  # a batch, as one list for each column

# From the name of a network's input to the attribute of a `tokenizers.Encoding` that holds it.
ATTRIBUTES = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
IGNORE = -100  # the label that transformers' losses skip


class Tokenizer(Protocol):
    """The part of a transformers tokenizer that the runtime uses."""

    backend_tokenizer: Any  # from the library `tokenizers`
    model_input_names: list[str]
    pad_token_id: int


@dataclass
class PlainTokenizer:
    """A `Tokenizer` that is made without transformers."""

    backend_tokenizer: Any
    model_input_names: list[str]
    pad_token_id: int
    model_max_length: int = 10**9


@dataclass
class Limits:
    """How many tokens a network reads at once, and what becomes of a longer text."""

    length: int  # tokens in a feature
    overlap: int = 0  # tokens that neighbouring windows share
    # These two are for texts that get one label, and None means False. Entities and answers always use windows.
    windows: bool | None = None  # read a long text in windows, instead of truncating it
    ends: bool | None = None  # instead of either, keep its start and its end


def windows(total: int, room: int, overlap: int) -> list[range]:
    """Return ranges of at most `room` tokens that cover `total`. Neighbours share `overlap`, but at most half."""
    step = room - min(overlap, room // 2)
    return [range(start, min(start + room, total)) for start in range(0, max(total - room + step, 1), step)]


def span_of(encoding: Any, sequence: int) -> range:
    """Return the positions of one text's tokens in an encoding. `sequence` is 0, or 1 for a pair's second text."""
    places = [place for place, owner in enumerate(encoding.sequence_ids) if owner == sequence]
    if not places:  # an empty text gets an empty range. Its place does not matter, as long as it is in the encoding.
        return range(len(encoding) - 1, len(encoding) - 1)
    return range(places[0], places[-1] + 1)


def composed(text: str) -> str:
    """Return the text with each accent joined to its letter. Some published tokenizers would read the two apart."""
    return unicodedata.normalize("NFC", text)


def places_before_composing(text: str) -> list[int]:
    """Map each character offset in `composed(text)`, and its end, to the offset in `text`."""
    places = []
    for letter in regex.finditer(r"\X", text):
        places += [min(letter.start() + at, letter.end()) for at in range(len(composed(letter[0])))]
    return [*places, len(text)]


def encode_untruncated(tokenizer: Tokenizer, texts: list[Any], are_words: bool = False) -> list[Any]:
    """Tokenize texts or pairs with no truncation and no padding, and return their `tokenizers.Encoding`s."""
    backend = tokenizer.backend_tokenizer
    backend.no_truncation()
    backend.no_padding()
    return backend.encode_batch(texts, is_pretokenized=are_words)


def add_feature(rows: Rows, tokenizer: Tokenizer, encoding: Any, dropped: list[range], **columns: Any) -> None:
    """Append an encoding to `rows` as one feature, with any further `columns`.

    The tokens in `dropped` are left out. Those ranges are in order, and do not overlap.
    """
    for name in tokenizer.model_input_names:
        values = getattr(encoding, ATTRIBUTES[name])
        for gap in reversed(dropped):
            del values[gap.start : gap.stop]
        rows[name].append(values)
    for name, value in {"length": len(rows["input_ids"][-1]), **columns}.items():
        rows[name].append(value)


def around(span: range, window: range) -> list[range]:
    """Return the parts of `span` that lie before and after a window. The window counts from the span's start."""
    return [span[: window.start], span[window.stop :]]


def one_by_one(rows: Rows) -> list[dict[str, Any]]:
    """Turn a dict of columns into a list of rows."""
    return [dict(zip(rows, values, strict=True)) for values in zip(*rows.values(), strict=True)]
