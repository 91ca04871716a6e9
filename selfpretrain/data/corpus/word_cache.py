"""Tokenise each distinct word once. Most of a tokenizer's time goes on words that it has met before."""

import json
from array import array
from typing import Any

from tokenizers import Tokenizer

from selfpretrain.data.vocabulary import CASE_FOLDS
from selfpretrain_runtime.threads import cores

MOST_CHARACTERS = 4_000_000  # of cached words, at which the cache is emptied: half a million words, some 70 MB
MOST_CORES = 8  # past that, the tokenizer's own threads are faster than this one
# Normalizers that give the same result for a word alone as for that word within a text.
LETTER_BY_LETTER = {"BertNormalizer", "NFC", "NFD", "Lowercase", "StripAccents"}


def cache_pays() -> bool:
    """Return whether the cache is faster on this machine than the tokenizer's own threads."""
    return cores() <= MOST_CORES


def is_case_fold(step: dict[str, Any]) -> bool:
    """Return whether a normalizer step is one that `vocabulary.case_folds` adds."""
    return step["type"] == "Replace" and step["pattern"].get("String") in CASE_FOLDS


def splits_at_spaces(backend: Tokenizer) -> bool:
    """Return whether a text's tokens are sure to be those of its words joined, so that the cache is safe."""
    config = json.loads(backend.to_str())
    normaliser, splitter = config["normalizer"] or {"normalizers": []}, config["pre_tokenizer"] or {"type": None}
    steps = {step["type"] for step in normaliser.get("normalizers", [normaliser]) if not is_case_fold(step)}
    splitter, *later = splitter.get("pretokenizers") or [splitter]  # later steps see one word at a time
    if splitter["type"] == "ByteLevel":  # it keeps spaces, so no step may add any, or remove what stands between two
        is_safe = splitter["use_regex"] and steps <= {"NFC", "Lowercase"} and not later
    else:
        is_safe = splitter["type"] == "BertPreTokenizer" and steps <= LETTER_BY_LETTER
        is_safe &= all(step["type"] == "Split" for step in later)
    # BPE dropout splits a word differently each time, and an ordinary added token may hold a space.
    return is_safe and not config["model"].get("dropout") and all(token["special"] for token in config["added_tokens"])


def encode_whole(backend: Tokenizer, texts: list[str]) -> list[list[int]]:
    """Return the token ids of each text, without the cache."""
    return [encoded.ids for encoded in backend.encode_batch_fast(texts, add_special_tokens=False)]


class WordIds(dict[str, bytes]):
    """A map from a word to the token ids of `prefix + word`, packed as bytes. It fills itself on demand."""

    def __init__(self, backend: Tokenizer, prefix: str) -> None:
        self.backend, self.prefix, self.characters = backend, prefix, 0

    def __missing__(self, word: str) -> bytes:
        self.characters += len(word)
        if self.characters > MOST_CHARACTERS:
            self.clear()
            self.characters = 0
        self[word] = ids = array("I", self.backend.encode(self.prefix + word, add_special_tokens=False).ids).tobytes()
        return ids


class WordCache:
    """Encodes texts word by word. A text's first word is cached apart, as no space comes before it."""

    def __init__(self, backend: Tokenizer) -> None:
        self.backend, self.first, self.later = backend, WordIds(backend, ""), WordIds(backend, " ")

    def by_word(self, text: str) -> list[int] | None:
        """Return a text's token ids, or None unless it is printable words with single spaces between them."""
        if " " not in text or "  " in text or not text.isprintable():
            return None
        words = iter(text.split(" "))
        return array("I", self.first[next(words)] + b"".join(map(self.later.__getitem__, words))).tolist()

    def encode(self, texts: list[str]) -> list[list[int]]:
        """Return the token ids of each text. Those that the cache cannot handle go to the tokenizer."""
        found = list(map(self.by_word, texts))
        rest = iter(encode_whole(self.backend, [text for text, ids in zip(texts, found, strict=True) if ids is None]))
        return [next(rest) if ids is None else ids for ids in found]
