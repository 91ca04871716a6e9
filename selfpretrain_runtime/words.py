"""Split raw text into words, in any script, and give their shapes. Stored models depend on these rules."""

import functools
import itertools
import unicodedata
from typing import Any

import regex

SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")  # written without spaces
UNSPACED = "".join(rf"\p{{{script}}}" for script in SCRIPTS) + "ーｰ〆"  # these three belong to no one script
LETTER = rf"[\w--[{UNSPACED}]]"
INVISIBLE = r"[\p{Format}&&\p{Default_Ignorable_Code_Point}]"  # soft hyphens, joiners and marks of direction
# An invisible mark is no word of its own. The zero-width space is one, as it shows where Thai or Khmer words end.
NO_WORD = rf"[\s[{INVISIBLE}--[\w\u200b]]]"
# A run of letters and digits, or any other character with its marks. In SCRIPTS, each character is a word.
WORD = regex.compile(rf"{LETTER}+(?:[{INVISIBLE}--\w]+{LETTER}+)*|(?!{NO_WORD})\X", regex.V1)
REMEMBERED_WORDS = 200_000  # the size of the caches that are keyed by word

Bounds = list[tuple[int, int]]  # where each word starts and ends in its text
# A tagger's stored rules: `line_breaks` says if a break is a word, and `prefixes` and `suffixes` are cut off words.
WordRules = dict[str, Any]
LINE_BREAK = "\n"


@functools.lru_cache(64)  # a passage has many questions
def word_bounds(text: str) -> Bounds:
    """Return the start and the end of each word, as character offsets."""
    return [found.span() for found in WORD.finditer(text)]


def words_in(text: str) -> list[str]:
    return list(WORD.findall(text))


def bounds_to_tag(text: str, rules: WordRules | None) -> Bounds:
    """Return the bounds of the words, split as finely as a tagger's training entities need."""
    if not rules:
        return word_bounds(text)
    bounds: Bounds = []
    for start, end in word_bounds(text):
        if rules["line_breaks"] and bounds and (place := text.find(LINE_BREAK, bounds[-1][1], start)) >= 0:
            bounds.append((place, place + 1))
        cuts = {start + len(affix) for affix in rules["prefixes"] if text.startswith(affix, start, end)}
        cuts |= {end - len(affix) for affix in rules["suffixes"] if text.endswith(affix, start, end)}
        bounds += itertools.pairwise(sorted({start, end, *cuts}))
    return bounds


def words_to_tag(text: str, rules: WordRules | None) -> list[str]:
    return [text[start:end] for start, end in bounds_to_tag(text, rules)]


def visible(words: list[str]) -> list[str]:
    """Return the words with a sign for each line break, as a tokenizer would drop the break itself."""
    return ["¶" if word == LINE_BREAK else word for word in words]


def locate(words: list[str], text: str) -> Bounds:
    """Return the bounds of words that were split from this text, by any rule."""
    bounds, end = [], 0
    for word in words:
        start = text.index(word, end)
        end = start + len(word)
        bounds.append((start, end))
    return bounds


@functools.cache
def letter_class(letter: str) -> str:
    """Return X or x for a letter's case, 9 for a digit, and the script for a letter that has no case."""
    if letter.isupper() or letter.islower():
        return "X" if letter.isupper() else "x"
    if letter.isdigit():
        return "9"
    return f"<{unicodedata.name(letter, '?').split()[0]}>" if letter.isalpha() else letter


@functools.lru_cache(REMEMBERED_WORDS)
def shape(word: str) -> str:
    """Return a word's letter classes, at most two of each run: `BRCA1` gives `XX9`, and `Paris` gives `Xxx`."""
    runs = itertools.groupby(map(letter_class, word))
    return "".join(kind * min(2, len(list(run))) for kind, run in runs)[:40]
