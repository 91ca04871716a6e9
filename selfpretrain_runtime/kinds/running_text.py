"""Tag scripts without spaces with a published encoder, whose tokens are longer than our one-character words.

The encoder reads the running text, which is the words joined up again. A word that begins no token continues the
word before it.
"""

import itertools

import numpy as np
import regex

from selfpretrain_runtime.encoding import Tokenizer, encode_untruncated
from selfpretrain_runtime.words import LETTER, locate

TWO_LETTERS = regex.compile(LETTER * 2, regex.V1)
BLANK, SPACE_MARK = " \u200b\u3000", "▁"  # the characters of a blank word, and SentencePiece's sign for a space
NEW_ENTITY_PENALTY = -6.0  # added to the logit of a B- inside a token. Another member can still outweigh it.


def reads_running_text(tokenizer: Tokenizer) -> bool:
    """Return whether this is a SentencePiece tokenizer that marks no space where the text has none."""
    return getattr(tokenizer.backend_tokenizer.pre_tokenizer, "prepend_scheme", None) == "never"


def run_together(words: list[str]) -> str:
    """Join words without spaces, except between two words of a script that uses them."""
    text = ""
    for word in words:
        text += " " + word if TWO_LETTERS.fullmatch(text[-1:] + word[:1]) else word
    return text


def in_pieces(tokenizer: Tokenizer, words: list[str]) -> dict[int, str]:
    """Group words into the pieces to tokenize, each under the index of its first word.

    A blank word gets a piece to itself, or it would merge with the next.
    """
    pieces, first = dict[int, str](), 0
    for is_blank, group in itertools.groupby(words, lambda word: not word.strip(BLANK)):
        run = list(group)
        found = dict.fromkeys(range(len(run)), SPACE_MARK) if is_blank else cut_at_tokens(tokenizer, run)
        pieces |= {first + word: piece for word, piece in found.items()}
        first += len(run)
    return pieces


def cut_at_tokens(tokenizer: Tokenizer, words: list[str]) -> dict[int, str]:
    """Split the words' running text before each token that holds the start of a word. Keys are as in `in_pieces`."""
    text = run_together(words)
    [encoding] = encode_untruncated(tokenizer, [text])
    token_starts = np.unique([0, *(start for start, end in encoding.offsets if end > start)])
    tokens = np.searchsorted(token_starts, [start for start, _ in locate(words, text)], "right") - 1
    first_tokens, first_words = np.unique(tokens, return_index=True)
    bounds = itertools.pairwise([*token_starts[first_tokens], len(text)])
    return {int(word): text[start:end] for word, (start, end) in zip(first_words, bounds, strict=True)}


def continuing_logits(logits: np.ndarray, classes: list[str]) -> np.ndarray:
    """Return the logits of a word that shares its token with the word before it, given that word's logits."""
    found = logits.copy()
    for begins, name in enumerate(classes):
        if name.startswith("B-") and (inside := f"I-{name[2:]}") in classes:
            found[classes.index(inside)] = np.logaddexp(logits[begins], logits[classes.index(inside)])
            found[begins] += NEW_ENTITY_PENALTY
    return found
