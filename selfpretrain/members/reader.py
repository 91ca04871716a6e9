"""A reader tags entities, or marks the answer to a question. It sees whole words, their spelling, how they match the
question, and perhaps a pretrained encoder's states.
"""

import dataclasses
import functools
import json
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import save_file

from selfpretrain.kinds.labels import Example
from selfpretrain.members import matching
from selfpretrain.members.matching import Matcher, passage_of
from selfpretrain.members.ngrams import folded
from selfpretrain.members.reader_network import Network, Row, Sizes
from selfpretrain.members.spelling import LONGEST_AFFIX, MOST_TRIGRAMS, Known, character_pairs, spelling
from selfpretrain.members.states import States
from selfpretrain.scoring.tag_paths import log_marginals, valid_moves
from selfpretrain.scoring.words import REMEMBERED_WORDS, shape
from selfpretrain.storage import follow_umask

FILE = "reader.safetensors"
NO_ANSWER = "no answer"  # stands before a passage's first word, and cannot be one of its words
TAGGING_FEATURES = 3 + 2 * LONGEST_AFFIX + MOST_TRIGRAMS  # of a word, at most
WORDS_A_PASS = 8192
MOST_FEATURES = 60_000
FEWEST_TO_TAG, FEWEST_TO_ANSWER, FEWEST_ASKED = 2, 30, 8  # occurrences of a feature. Rare words only mislead an answer


def outline(word: str) -> tuple[str, ...]:
    return f"word={folded(word)}", f"shape={shape(word)}", f"suffix={folded(word)[-2:]}"


def words_of(example: Example) -> list[str]:
    return example["tokens"] if "tokens" in example else passage_of(example["context"]).words


class Reader:
    def __init__(self, known: Known, matcher: Matcher | None, network: Network, states: States | None) -> None:
        self.known, self.matcher, self.network, self.states = known, matcher, network, states
        self.ids_of = functools.lru_cache(REMEMBERED_WORDS)(self.find_ids)

    @classmethod
    def for_tags(cls, examples: list[Example], tags: list[str], states: States | None) -> "Reader":
        counts = Counter(name for example in examples for word in example["tokens"] for name in spelling(word))
        counts.update(pair for example in examples for pair in character_pairs(example["tokens"]) if pair)
        known = Known.among(counts, FEWEST_TO_TAG, MOST_FEATURES)
        sizes = Sizes(len(known), 0, states.width if states else 0, 96, 96, 1, 0.4, tags)
        return cls(known, None, Network(sizes), states)

    @classmethod
    def for_answers(cls, examples: list[Example], states: States | None) -> "Reader":
        matcher, passages = Matcher.learn(examples), sorted({example["context"] for example in examples})
        words = Counter(word for text in passages for word in dict.fromkeys([NO_ANSWER, *passage_of(text).words]))
        counts = Counter(name for example in examples for name in matcher.question_features(example["question"]))
        counts = Counter({name: count * FEWEST_TO_ANSWER // FEWEST_ASKED for name, count in counts.items()})
        for word, count in words.items():
            counts.update(dict.fromkeys(outline(word), count))
        known = Known.among(counts, min(FEWEST_TO_ANSWER, 2 + len(passages) // 20), MOST_FEATURES)
        sizes = Sizes(len(known), matching.WIDTH, states.width if states else 0, 32, 64, 1, 0.15, [])
        return cls(known, matcher, Network(sizes), states)

    def find_ids(self, word: str) -> list[int]:
        if self.matcher:
            return self.known.of(outline(word))
        ids = self.known.of(spelling(word))
        return ids + [0] * (TAGGING_FEATURES - len(ids))

    def rows(self, examples: list[Example]) -> list[Row]:
        """A passage is encoded once, however many questions it has."""
        texts = [tuple(words_of(example)) for example in examples]
        distinct, opening = list(dict.fromkeys(texts)), [NO_ANSWER] if self.matcher else []
        vectors = self.states.of(list(map(list, distinct))) if self.states else None
        shared = {}
        for place, words in enumerate(distinct):
            states = vectors[place] if vectors else np.zeros((len(words), 0), np.float16)
            ids = np.array([self.ids_of(word) for word in (*opening, *words)], np.int32)
            if not self.matcher:
                pairs = np.array(self.known.of(character_pairs(list(words))), np.int32)
                ids = np.column_stack([ids, pairs[:-1], pairs[1:]])
            shared[words] = ids, np.pad(states, ((len(opening), 0), (0, 0))) if opening else states
        return [self.row(example, *shared[words]) for example, words in zip(examples, texts, strict=True)]

    def row(self, example: Example, ids: np.ndarray, states: np.ndarray) -> Row:
        if not self.matcher:
            return Row(ids, states[:, :0], states, [])
        numbers = np.pad(self.matcher.match(example), ((1, 0), (0, 0)))
        return Row(ids, numbers, states, self.known.of(self.matcher.question_features(example["question"])))

    @torch.no_grad()
    def logits_of(self, rows: list[Row]) -> np.ndarray:
        self.network.eval()
        waiting = sorted(range(len(rows)), key=lambda place: -len(rows[place]))
        found: dict[int, np.ndarray] = {}
        while waiting:
            size = max(1, WORDS_A_PASS // len(rows[waiting[0]]))
            places, waiting = waiting[:size], waiting[size:]
            found.update(zip(places, self.network([rows[place] for place in places]).numpy(), strict=True))
        logits, tags = [found[place][: len(row)] for place, row in enumerate(rows)], self.network.sizes.tags
        return np.concatenate(log_marginals(logits, valid_moves(tags)) if tags else logits)

    def class_logits(self, examples: list[Example]) -> np.ndarray:
        """One row a word. For a question, the columns are the start and the end, and a row for no answer is first."""
        return self.logits_of(self.rows(examples))

    def save(self, folder: Path) -> None:
        arrays = {f"network.{name}": values.numpy() for name, values in self.network.state_dict().items()}
        arrays["features"] = self.known.hashes
        if own := self.matcher:
            arrays |= {"words": own.known.hashes, "rarity": own.rarity, "asking": own.asking}
        folder.mkdir(parents=True, exist_ok=True)
        save_file(arrays, folder / FILE, {"sizes": json.dumps(dataclasses.asdict(self.network.sizes))})
        follow_umask([folder / FILE])
        if self.states:
            self.states.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "Reader":
        with safe_open(folder / FILE, "numpy") as file:
            read, network = file.get_tensor, Network(Sizes(**json.loads(file.metadata()["sizes"])))
            network.load_state_dict({name: torch.tensor(read(f"network.{name}")) for name in network.state_dict()})
            matcher = Matcher(Known(read("words")), read("rarity"), read("asking")) if network.sizes.numbers else None
            return cls(Known(read("features")), matcher, network, States(folder) if network.sizes.states else None)
