"""Tokenise each distinct word once. Most of a tokenizer's time goes on words that it has met before."""

import json
import os
from array import array
from itertools import chain

from tokenizers import Tokenizer

MOST_CHARACTERS = 4_000_000  # half a million words, some 70 MB
MOST_CORES = 8  # past that, the tokenizer's own threads are faster than this one
LETTER_BY_LETTER = {"BertNormalizer", "NFC", "NFD", "Lowercase", "StripAccents"}


def cache_pays() -> bool:
    return (os.cpu_count() or 1) <= MOST_CORES


def splits_at_spaces(backend: Tokenizer) -> bool:
    """Whether a text's tokens are sure to be those of its words, in a row."""
    parts = json.loads(backend.to_str())
    normaliser, splitter = parts["normalizer"] or {"normalizers": []}, parts["pre_tokenizer"] or {"type": None}
    steps = {step["type"] for step in normaliser.get("normalizers", [normaliser])}
    if splitter["type"] == "ByteLevel":  # it keeps spaces, so no step may add any, or remove what stands between two
        known = splitter["use_regex"] and steps <= {"NFC", "Lowercase"}
    else:
        known = splitter["type"] == "BertPreTokenizer" and steps <= LETTER_BY_LETTER
    return known and not parts["model"].get("dropout") and all(token["special"] for token in parts["added_tokens"])


def words_of(text: str) -> list[str]:
    """Each with the space before it. A text with any other whitespace stays whole."""
    return text.replace(" ", "\0 ").split("\0") if text.isprintable() and "  " not in text else [text]


class WordCache:
    def __init__(self, backend: Tokenizer) -> None:
        self.backend, self.characters = backend, 0
        self.known: dict[str, bytes] = {}

    def encode(self, texts: list[str]) -> list[list[int]]:
        if self.characters > MOST_CHARACTERS:
            self.known, self.characters = {}, 0
        rows = list(map(words_of, texts))
        new = list(set(chain.from_iterable(rows)).difference(self.known))
        for word, encoded in zip(new, self.backend.encode_batch_fast(new, add_special_tokens=False), strict=True):
            self.known[word] = array("I", encoded.ids).tobytes()
        self.characters += sum(map(len, new))
        return [array("I", b"".join(map(self.known.__getitem__, words))).tolist() for words in rows]
