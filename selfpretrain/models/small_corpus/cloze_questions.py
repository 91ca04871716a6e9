"""Pretrain for question answering on cloze questions, which are made up from the passages themselves.

A span of a passage is the answer. Its question is the mask token and some of the words around the span, with a few
others mixed in. To find the span, the encoder must match the question's words in the passage and look between them.
Masked language modelling does not teach that, and some thousands of labelled questions are too few to.
"""

from random import Random
from typing import Any

import numpy as np
import regex
from tokenizers.models import WordPiece
from torch import Tensor
from torch.nn import functional as F

from selfpretrain_runtime.encoding import IGNORE

MOST_QUESTION_TOKENS = 20
MORE_ANSWER_WORDS = (0, 0, 1, 1, 2, 3, 5)  # one of these is drawn: the words that an answer has after its first
RARITY = 0.3  # an answer's first word is drawn in proportion to its count to the power of minus this
MOST_CONTEXT_TOKENS, FEWEST_CONTEXT_TOKENS = 12, 3  # on each side of the answer, within its sentence
DROPPED_SHARE = 0.4  # of those words, as a real question rewords its sentence
MOST_CORPUS_WORDS, MOST_PASSAGE_WORDS = 4, 2  # distractors, from anywhere in the corpus and from the same passage
SENTENCE_ENDS = set(".!?。！？।؟")
WORD_END = regex.compile(r"[\p{L}\p{M}\p{N}]$")  # many scripts write vowels as combining marks
SPAN_COLUMNS = slice(1, 3)  # the entries of a token's state that serve as its start logit and its end logit


class ClozeQuestions:
    """Turns each row of a batch into `[CLS] question [SEP] passage [SEP]`, as run_qa.py lays a window out."""

    def __init__(self, tokenizer: Any, token_counts: np.ndarray, max_length: int) -> None:
        self.max_length, self.mask_id = max_length, tokenizer.mask_token_id
        self.cls_id, self.sep_id, self.pad_id = tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id
        pieces = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
        texts = [tokenizer.convert_tokens_to_string([piece]).removeprefix("##").strip() for piece in pieces]

        # These arrays are indexed by token id. WordPiece marks a word's later pieces, and BPE marks its first.
        self.is_word = np.array([bool(WORD_END.search(text)) for text in texts])
        self.is_word[tokenizer.all_special_ids] = False
        if isinstance(tokenizer.backend_tokenizer.model, WordPiece):
            self.continues_word = np.array([piece.startswith("##") for piece in pieces])
        else:
            self.continues_word = self.is_word & np.array([not piece.startswith(("Ġ", "▁")) for piece in pieces])
        self.ends_sentence = np.array([text in SENTENCE_ENDS for text in texts])
        self.ends_sentence[tokenizer.all_special_ids] = True
        self.answer_weights = (token_counts + 5.0) ** -RARITY * (self.is_word & ~self.continues_word)
        self.cumulative_counts = np.cumsum(token_counts * (self.is_word & ~self.continues_word))

    def width(self, longest_row: int) -> int:
        """Return the length that rows of up to this many tokens may have, once they have their questions."""
        return min(self.max_length, longest_row + MOST_QUESTION_TOKENS + 1)

    def choose_answer(self, passage: np.ndarray, random: Random) -> tuple[int, int] | None:
        """Return the first and the last token of a few whole words, or None if the passage has no word."""
        cumulative = self.answer_weights[passage].cumsum()
        if not len(passage) or not cumulative[-1]:
            return None
        first = last = int(cumulative.searchsorted(random.random() * cumulative[-1], "right"))
        more_words = random.choice(MORE_ANSWER_WORDS)
        for token in passage[first + 1 :].tolist():
            more_words -= not self.continues_word[token]
            if more_words < 0 or not self.is_word[token]:
                break
            last += 1
        return first, last

    def words_of(self, tokens: list[int]) -> list[list[int]]:
        words: list[list[int]] = []
        for token in tokens:
            if words and self.continues_word[token]:
                words[-1].append(token)
            else:
                words.append([token])
        return words

    def context(self, outwards: np.ndarray, random: Random) -> list[int]:
        """Return the first few of the tokens on one side of an answer, up to the end of the sentence."""
        tokens = outwards[: max(FEWEST_CONTEXT_TOKENS, random.randint(0, MOST_CONTEXT_TOKENS))]
        ends = np.flatnonzero(self.ends_sentence[tokens])
        return list(tokens[: ends[0] if len(ends) else None].tolist())

    def ask(self, passage: np.ndarray, first: int, last: int, random: Random) -> list[int]:
        """Return the tokens of a question whose answer is `passage[first : last + 1]`."""
        before = self.words_of(self.context(passage[:first][::-1], random)[::-1])
        after = self.words_of(self.context(passage[last + 1 :], random))
        words = before + after if random.random() < 0.5 else after + before
        words = [word for word in words if random.random() > DROPPED_SHARE]

        total = self.cumulative_counts[-1]
        draws = [random.random() * total for _ in range(random.randint(0, MOST_CORPUS_WORDS))]
        distractors = self.cumulative_counts.searchsorted(draws, "right").tolist()
        distractors += [int(random.choice(passage)) for _ in range(random.randint(0, MOST_PASSAGE_WORDS))]
        for token in distractors:
            if self.is_word[token]:
                words.insert(random.randint(0, len(words)), [token])
        return [self.mask_id, *(token for word in words for token in word)]

    def __call__(self, rows: dict[str, np.ndarray], seeds: list[int]) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return the new rows, which are as wide as the old, and each one's first and last answer token, [rows, 2].

        Each row has a seed of its own, so that its question does not depend on how the batch is divided.
        """
        count, width = rows["input_ids"].shape
        input_ids, answers = np.full((count, width), self.pad_id), np.full((count, 2), IGNORE)
        question_lengths, lengths = np.zeros((count, 1), int), np.zeros((count, 1), int)
        most_question_tokens = min(MOST_QUESTION_TOKENS, self.max_length // 4)
        room = self.max_length - most_question_tokens - 3
        for row, seed in enumerate(seeds):
            random = Random(seed)
            passage = rows["input_ids"][row, 1 : rows["attention_mask"][row].sum() - 1]
            start = random.randint(0, max(0, len(passage) - room))
            passage = passage[start : start + room]
            answer = self.choose_answer(passage, random)
            question = self.ask(passage, *answer, random)[:most_question_tokens] if answer else []
            tokens = [self.cls_id, *question, self.sep_id, *passage.tolist(), self.sep_id]
            input_ids[row, : len(tokens)], question_lengths[row], lengths[row] = tokens, len(question) + 2, len(tokens)
            if answer:
                answers[row] = question_lengths[row] + answer

        is_token = np.arange(width) < lengths
        asked = {"input_ids": input_ids, "attention_mask": is_token.astype(np.int64)}
        if "token_type_ids" in rows:
            asked["token_type_ids"] = (is_token & (np.arange(width) >= question_lengths)).astype(np.int64)
        return asked, answers


def cloze_loss(states: Tensor, attention_mask: Tensor, answers: Tensor) -> Tensor:
    """Return the mean of the start and the end cross-entropy, summed over the rows. `states` is [rows, length, width].

    Two entries of each state serve as the logits, so the loss adds no weight to the model.
    """
    logits = states[..., SPAN_COLUMNS].float().masked_fill(attention_mask[..., None] == 0, float("-inf"))
    return F.cross_entropy(logits, answers, reduction="none").sum() / 2
