"""Normalise text before a model learns from it: one Unicode form, with e-mail addresses and long numbers masked.

Stored models depend on these rules.
"""

import itertools
import re
import unicodedata
from collections.abc import Callable

from selfpretrain_runtime.encoding import Example

DIGIT = "[0-9０-９٠-٩۰-۹०-९]"  # also full-width, Arabic, Persian and Devanagari
DIGITS = re.compile(f"{DIGIT}+")
DIGIT_GROUPS = re.compile(rf"{DIGIT}(?:[ \xa0./()\-–]{{0,3}}{DIGIT}){{6,}}")  # as in a card or phone number
FEWEST_IN_A_ROW, FEWEST_IN_GROUPS = 7, 9  # digits that make a number long. A date has eight, and stays.
# Decimals side by side, and a date with its hour, are no one number. A tagger's text has spaces around punctuation.
DECIMAL = r"\d{1,4} ?\. ?\d{1,4}"
SEVERAL_NUMBERS = re.compile(rf"{DECIMAL}(?: {DECIMAL})+|(?:19|20)\d\d ?- ?[01]\d ?- ?[0-3]\d [0-2]?\d")

ALNUM = "[A-Za-z0-9_À-ÖØ-öø-ɏ]"  # a letter or digit of an e-mail address
EMAIL = rf"(?<!{ALNUM}){ALNUM}++(?:[.+%'-]{ALNUM}++){{0,8}}@{ALNUM}++(?:[.-]{ALNUM}++)+"
# A tagger's text has spaces around all punctuation.
SPACED_EMAIL = (
    rf"(?<!{ALNUM}){ALNUM}++(?: [.+-] {ALNUM}++){{0,8}} @ {ALNUM}++(?: [.-] {ALNUM}++){{0,8}} \. [a-z]{{2,}}\b"
)
ADDRESSES = re.compile(f"{EMAIL}|{SPACED_EMAIL}")
MASKED_CHARACTER = re.compile(f"{ALNUM}|{DIGIT}")


def replace_private(text: str, stand_in: Callable[[str], str]) -> str:
    """Replace each letter and digit of the text's e-mail addresses and long numbers with `stand_in` of it."""

    def replaced(found: re.Match[str]) -> str:
        return MASKED_CHARACTER.sub(lambda character: stand_in(character[0]), found[0])

    def replaced_if_long(found: re.Match[str]) -> str:
        if SEVERAL_NUMBERS.fullmatch(found[0]):
            return found[0]
        runs = list(map(len, DIGITS.findall(found[0])))
        return replaced(found) if max(runs) >= FEWEST_IN_A_ROW or sum(runs) >= FEWEST_IN_GROUPS else found[0]

    if "@" in text:
        text = ADDRESSES.sub(replaced, text)
    return DIGIT_GROUPS.sub(replaced_if_long, text)


def shape_of(character: str) -> str:
    """Return the mask for a private character: 0 for a digit, and x for a letter."""
    return "0" if character.isdigit() else "x"


def one_form(text: str) -> str:
    """Compose accents, and fold Turkish's dotted and dotless i, which other languages' capitals would mix up."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("İ", "I").replace("ı", "i")


def normalized(text: str) -> str:
    """Return the normalised text. It has as many words as before, so an answer maps back to the text as given."""
    return replace_private(one_form(text), shape_of)


def normalized_words(words: list[str]) -> list[str]:
    """Normalise a sentence that is split into words. An address or a number may span several of them."""
    words = list(map(one_form, words))
    text = " ".join(words)
    if (hidden := replace_private(text, shape_of)) == text:
        return words
    starts = itertools.accumulate((len(word) + 1 for word in words), initial=0)
    return [hidden[start : start + len(word)] for start, word in zip(starts, words, strict=False)]


def normalized_example(example: Example) -> Example:
    """Normalise a sentence to tag, or a question with its passage."""
    if "tokens" in example:
        return example | {"tokens": normalized_words(example["tokens"])}
    return example | {key: normalized(example[key]) for key in ("question", "context")}
