"""A reader: a small BiLSTM that tags entities, or marks the answer to a question.

It sees whole words, their spelling, how they match the question, and perhaps a pretrained encoder's hidden states.
"""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open

from selfpretrain_runtime.encoding import Example, Limits, Tokenizer, one_by_one
from selfpretrain_runtime.kinds.tag_paths import log_marginals, valid_moves
from selfpretrain_runtime.kinds.tags import by_word, encode
from selfpretrain_runtime.members.bilstm import BiLstm
from selfpretrain_runtime.members.matching import Matcher, passage_of
from selfpretrain_runtime.members.network import Forward, Inputs, batches_by_length, padded, run_on
from selfpretrain_runtime.members.ngrams import folded
from selfpretrain_runtime.members.spelling import LONGEST_AFFIX, MOST_TRIGRAMS, Known, character_pairs, spelling
from selfpretrain_runtime.normalization import normalized_example
from selfpretrain_runtime.words import REMEMBERED_WORDS, shape

FILE = "reader.safetensors"
NO_ANSWER = "no answer"  # stands before a passage's first word, and cannot be one of its words
TAGGING_FEATURES = 3 + 2 * LONGEST_AFFIX + MOST_TRIGRAMS  # the most that `spelling` gives for a word
WORDS_A_BATCH = 8192


def outline(word: str) -> tuple[str, ...]:
    """Return the few spelling features that a word of a passage gets."""
    return f"word={folded(word)}", f"shape={shape(word)}", f"suffix={folded(word)[-2:]}"


def words_of(example: Example) -> list[str]:
    return example["tokens"] if "tokens" in example else passage_of(example["context"]).words


@dataclass
class Row:
    """An example, as the network takes it."""

    ids: np.ndarray  # [words, features]
    numbers: np.ndarray  # [words, matching features]
    states: np.ndarray  # [words, states]
    asked: list[int]  # the ids of `Matcher.question_features`. A tagger has none.

    def __len__(self) -> int:
        return len(self.ids)

    def only(self, words: np.ndarray) -> "Row":
        """Return the row with only the words at these indices."""
        return Row(self.ids[words], self.numbers[words], self.states[words], self.asked)


def batch_of(rows: list[Row]) -> Inputs:
    """Pad rows into a batch for the network."""
    return {
        "ids": padded([row.ids for row in rows], np.int64),
        "numbers": padded([row.numbers for row in rows], np.float32),
        "states": padded([row.states for row in rows], np.float32),
        "asked": padded([np.array(row.asked) for row in rows], np.int64),
        "lengths": np.array(list(map(len, rows))),
    }


@dataclass
class States:
    """A frozen encoder that gives one vector for each word."""

    tokenizer: Tokenizer
    run: Forward  # gives the last hidden states
    limits: Limits
    width: int

    def of(self, texts: list[list[str]]) -> list[np.ndarray]:
        """Return for each text the hidden state of each word's first token."""
        rows = encode(self.tokenizer, {"tokens": texts}, self.limits)
        found = [np.zeros((len(words), self.width), np.float16) for words in texts]
        by_token = run_on(rows, self.tokenizer, lambda inputs: self.run(inputs).astype(np.float16))
        return by_word(one_by_one(rows), by_token, found, go_on=lambda before: before)


class Reader:
    """A reader with its feature tables. A tagger has `tags`, and one that answers questions has a `matcher`.

    `run` takes what `batch_of` gives, and returns logits of [rows, words, outputs].
    """

    def __init__(
        self, known: Known, tags: list[str], matcher: Matcher | None, states: States | None, run: Forward
    ) -> None:
        self.known, self.tags, self.matcher, self.states, self.run = known, tags, matcher, states, run
        self.normalizes = True  # false in older models, which learnt without `normalized_example`
        self.ids_of = functools.lru_cache(REMEMBERED_WORDS)(self.find_ids)

    def find_ids(self, word: str) -> list[int]:
        """Return the ids of a word's features, padded to one width."""
        if self.matcher:
            return self.known.of(outline(word))
        ids = self.known.of(spelling(word))
        return ids + [0] * (TAGGING_FEATURES - len(ids))

    def rows(self, examples: list[Example]) -> list[Row]:
        """Turn examples into the network's inputs. A passage is encoded once, however many questions it has."""
        examples = list(map(normalized_example, examples)) if self.normalizes else examples
        texts = [tuple(words_of(example)) for example in examples]
        distinct, opening = list(dict.fromkeys(texts)), [NO_ANSWER] if self.matcher else []
        vectors = self.states.of(list(map(list, distinct))) if self.states else None
        by_text = {}
        for place, words in enumerate(distinct):
            states = vectors[place] if vectors else np.zeros((len(words), 0), np.float16)
            ids = np.array([self.ids_of(word) for word in (*opening, *words)], np.int32)
            if not self.matcher:
                pairs = np.array(self.known.of(character_pairs(list(words))), np.int32)
                ids = np.column_stack([ids, pairs[:-1], pairs[1:]])  # the borders before and after each word
            by_text[words] = ids, np.pad(states, ((len(opening), 0), (0, 0))) if opening else states
        return [self.row(example, *by_text[words]) for example, words in zip(examples, texts, strict=True)]

    def row(self, example: Example, ids: np.ndarray, states: np.ndarray) -> Row:
        """Add to a passage's inputs those that depend on the question."""
        if not self.matcher:
            return Row(ids, numbers=states[:, :0], states=states, asked=[])
        numbers = np.pad(self.matcher.match(example), ((1, 0), (0, 0)))  # zeros for NO_ANSWER
        return Row(ids, numbers, states, self.known.of(self.matcher.question_features(example["question"])))

    def logits(self, examples: list[Example]) -> np.ndarray:
        rows, found = self.rows(examples), dict[int, np.ndarray]()
        for places in batches_by_length(list(map(len, rows)), WORDS_A_BATCH):
            found.update(zip(places, self.run(batch_of([rows[place] for place in places])), strict=True))
        logits = [found[place][: len(row)] for place, row in enumerate(rows)]
        return np.concatenate(log_marginals(logits, valid_moves(self.tags)) if self.tags else logits)

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the feature tables, which are saved in one file with the network's weights."""
        arrays = {"features": self.known.hashes, "normalizes": np.array([self.normalizes])}
        if matcher := self.matcher:
            arrays |= {"words": matcher.known.hashes, "rarity": matcher.rarity, "asking": matcher.asking}
        return arrays

    @classmethod
    def load(cls, folder: Path, states: Callable[[], States]) -> "Reader":
        """Load a reader. `states` is called to load its encoder, if it has one."""
        with safe_open(folder / FILE, "numpy") as file:
            read, sizes = file.get_tensor, json.loads(file.metadata()["sizes"])  # `reader_network.Sizes`
            arrays = {key.removeprefix("network."): read(key) for key in file.keys() if key.startswith("network.")}
            matcher = None if sizes["tags"] else Matcher(Known(read("words")), read("rarity"), read("asking"))
            network = BiLstm(arrays, sizes["layers"])
            reader = cls(
                Known(read("features")), sizes["tags"], matcher, states() if sizes["states"] else None, network
            )
            reader.normalizes = "normalizes" in file.keys() and bool(read("normalizes")[0])
            return reader
