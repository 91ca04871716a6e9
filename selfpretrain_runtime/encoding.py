"""What the kinds' `encode` functions share: windows over long texts, and features cut from a whole encoding."""

import unicodedata
from dataclasses import dataclass
from typing import Any, Protocol

import regex

Example = dict[str, Any]
Rows = dict[str, list[Any]]  # by column
ATTRIBUTES = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
IGNORE = -100  # what transformers' losses skip


class Tokenizer(Protocol):
    """One of transformers' will do."""

    backend_tokenizer: Any  # from the library `tokenizers`
    model_input_names: list[str]
    pad_token_id: int


@dataclass
class Limits:
    length: int  # tokens in a feature
    overlap: int = 0  # tokens that neighbouring windows share
    windows: bool | None = None  # read a long whole text in windows, instead of cutting it
    ends: bool | None = None  # instead of either, keep its head and its tail


def windows(total: int, room: int, overlap: int) -> list[range]:
    """Ranges of at most `room` that cover `total`. Neighbours share `overlap`, but never more than half."""
    step = room - min(overlap, room // 2)
    return [range(start, min(start + room, total)) for start in range(0, max(total - room + step, 1), step)]


def span_of(encoding: Any, sequence: int) -> range:
    """Where one text's tokens lie among the special ones."""
    places = [place for place, owner in enumerate(encoding.sequence_ids) if owner == sequence]
    return range(places[0], places[-1] + 1) if places else range(len(encoding) - 1, len(encoding) - 1)


def composed(text: str) -> str:
    """Return the text with each accent joined to its letter. Some published tokenizers would read the two apart."""
    return unicodedata.normalize("NFC", text)


def places_before_composing(text: str) -> list[int]:
    """Return for each place in `composed(text)`, and for its end, the place in `text`."""
    places = []
    for letter in regex.finditer(r"\X", text):
        places += [min(letter.start() + at, letter.end()) for at in range(len(composed(letter[0])))]
    return [*places, len(text)]


def whole(tokenizer: Tokenizer, texts: list[Any], are_words: bool = False) -> list[Any]:
    backend = tokenizer.backend_tokenizer
    backend.no_truncation()
    backend.no_padding()
    return backend.encode_batch(texts, is_pretokenized=are_words)


def add_feature(rows: Rows, tokenizer: Tokenizer, encoding: Any, dropped: list[range], **columns: Any) -> None:
    """Append `encoding` without the tokens in `dropped`, which rise and do not overlap."""
    for name in tokenizer.model_input_names:
        values = getattr(encoding, ATTRIBUTES[name])
        for gap in reversed(dropped):
            del values[gap.start : gap.stop]
        rows[name].append(values)
    for name, value in {"length": len(rows["input_ids"][-1]), **columns}.items():
        rows[name].append(value)


def around(span: range, window: range) -> list[range]:
    return [span[: window.start], span[window.stop :]]


def one_by_one(rows: Rows) -> list[dict[str, Any]]:
    return [dict(zip(rows, values, strict=True)) for values in zip(*rows.values(), strict=True)]
