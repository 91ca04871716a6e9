"""Estimate what a request costs before the model runs, in characters that the model has to read."""

import unicodedata
from typing import Any

import regex

from selfpretrain_runtime.explanation import most_readings
from selfpretrain_runtime.serving.rows import UnreadableRow, example_of
from selfpretrain_runtime.system import System

PILE_OF_ACCENTS = regex.compile(r"\p{M}{30,}")  # no language has so many on one letter


def length_of(text: str) -> int:
    """Return a text's cost: its length under NFKC, which may expand one character into a whole phrase."""
    sorting = sum(len(pile) ** 2 for pile in PILE_OF_ACCENTS.findall(text))  # NFKC sorts them in quadratic time
    return sorting + len(unicodedata.normalize("NFKC", PILE_OF_ACCENTS.sub("", text)))


def work_of(row: Any, system: System, explain: bool) -> int:
    """Return a row's cost. Only the columns that the model reads count, and each text as often as it is read."""
    try:
        example = example_of(row, system)
    except UnreadableRow:
        return 0
    if "choices" in example:
        return sum(map(length_of, example["choices"])) + len(example["choices"]) * length_of(example["context"])
    if "question" in example:
        return length_of(example["question"]) + length_of(example["context"])
    if "tokens" in example:
        return length_of(" ".join(example["tokens"]))
    readings = most_readings(example["text"]) + len(example.get("features", [])) if explain else 1
    return sum(map(length_of, [*example["text"], *filter(None, example.get("features", []))])) * readings
