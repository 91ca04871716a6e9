"""Named entities: a tag for each word, and character spans where the words were split from a `raw` text."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from selfpretrain_runtime.activations import softmax
from selfpretrain_runtime.encoding import (
    IGNORE,
    Example,
    Limits,
    Rows,
    Tokenizer,
    add_feature,
    around,
    composed,
    encode_untruncated,
    span_of,
    windows,
)
from selfpretrain_runtime.kinds.decoder import Decoder, Outputs, Prediction
from selfpretrain_runtime.kinds.marks import IMPOSSIBLE, Marks, shown_words, with_marks_back
from selfpretrain_runtime.kinds.running_text import continuing_logits, in_pieces, reads_running_text
from selfpretrain_runtime.kinds.tag_paths import log_marginals, valid_moves, valid_paths
from selfpretrain_runtime.words import LINE_BREAK, locate, visible


def encode(tokenizer: Tokenizer, batch: Rows, limits: Limits) -> Rows:
    """Tokenize sentences, as one feature for each window.

    The column `words` has the word's index at each word's first token, and IGNORE elsewhere. A word that several
    windows show is marked in one only: that in which it is furthest from an edge. The column `running_text` is there if
    the tokenizer reads the words joined up, as `running_text.py` describes.
    """
    sentences = [list(map(composed, visible(words))) for words in batch["tokens"]]
    if not reads_running_text(tokenizer):
        return encode_words(tokenizer, sentences, limits)
    pieces = [in_pieces(tokenizer, words) for words in sentences]
    rows = encode_words(tokenizer, [list(sentence.values()) for sentence in pieces], limits)
    for example, words in zip(rows["example"], rows["words"], strict=True):
        first_words = list(pieces[example])
        words[:] = [IGNORE if piece == IGNORE else first_words[piece] for piece in words]
    return rows | {"running_text": [True] * len(rows["words"])}


def encode_words(tokenizer: Tokenizer, sentences: list[list[str]], limits: Limits) -> Rows:
    """Do the work of `encode`, on words that are ready for the tokenizer."""
    rows: Rows = defaultdict(list)
    for example, encoding in enumerate(encode_untruncated(tokenizer, sentences, are_words=True)):
        span, word_ids = span_of(encoding, 0), encoding.word_ids
        all_windows = windows(len(span), limits.length - (len(encoding) - len(span)), limits.overlap)
        middles = [(right.start + left.stop) // 2 for left, right in itertools.pairwise(all_windows)]
        borders = [0, *middles, len(span)]  # window n marks the words that begin from border n to the next
        for number, window in enumerate(all_windows):
            words = [IGNORE] * (len(encoding) - len(span) + len(window))
            for place in span[borders[number] : borders[number + 1]]:
                if place == span.start or word_ids[place] != word_ids[place - 1]:
                    words[place - window.start] = word_ids[place]
            if number == 0 or max(words) != IGNORE:  # a later window that marks no word is not needed
                add_feature(rows, tokenizer, encoding, around(span, window), example=example, words=words)
    return dict(rows)


def entities_of(tags: list[str]) -> list[tuple[str, int, int]]:
    """Return each entity's type, first word and the word after its last. An I- that continues nothing begins one."""
    entities: list[tuple[str, int, int]] = []
    for place, (before, tag) in enumerate(itertools.pairwise(["O", *tags])):
        if tag.startswith("I-") and tag[2:] == before[2:]:
            entities[-1] = (*entities[-1][:2], place + 1)
        elif tag != "O":
            entities.append((tag[2:], place, place + 1))
    return entities


def character_spans(text: str, words: list[str], tagged: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a tagged sentence's entities with character offsets. Each has the probability of its least sure word."""
    bounds, spans = locate(words, text), []
    for name, first, after in entities_of(tagged["prediction"]):
        if not (places := [place for place in range(first, after) if words[place] != LINE_BREAK]):
            continue
        start, end, probability = bounds[places[0]][0], bounds[places[-1]][1], min(tagged["probability"][first:after])
        spans.append({"start": start, "end": end, "label": name, "text": text[start:end], "probability": probability})
    return spans


def by_word(
    windows: Iterable[dict[str, Any]],
    by_token: list[np.ndarray],
    sentences: list[np.ndarray],
    go_on: Callable[[np.ndarray], np.ndarray],
) -> list[np.ndarray]:
    """Fill `sentences` with the values of each word's first token, and return it.

    In running text, a word may begin no token. `go_on` then makes its values from those of the word before.
    """
    is_unset, running = [np.ones(len(sentence), bool) for sentence in sentences], set[int]()
    for window, values in zip(windows, by_token, strict=True):
        words, example = np.array(window["words"]), window["example"]
        places = np.flatnonzero(words >= 0)
        sentences[example][words[places]] = values[places]
        is_unset[example][words[places]] = False
        if window.get("running_text"):
            running.add(example)
    for example in running:
        for word in 1 + np.flatnonzero(is_unset[example][1:]):
            sentences[example][word] = go_on(sentences[example][word - 1])
    return sentences


def word_logits(
    windows: Iterable[dict[str, Any]], logits: list[np.ndarray], sizes: list[int], classes: list[str]
) -> list[np.ndarray]:
    """Return the logits by word, one array a sentence. A word with no token, such as a zero-width space, gets O."""
    outside = np.array([10.0 * (name == "O") for name in classes], np.float32)
    sentences = [np.tile(outside, (size, 1)) for size in sizes]
    return by_word(windows, logits, sentences, lambda before: continuing_logits(before, classes))


@dataclass(frozen=True)
class Scheme:
    """How to read the tags of a network that was trained on another scheme than BIO."""

    tags: list[str]
    readings: list[list[int]]  # [tag before, tag]: its index in `Tags.classes`. The last row is for a first word.

    def in_bio(self, logits: np.ndarray, width: int) -> np.ndarray:
        """Convert a sentence's logits to BIO. Each word's tags are read as following the best tag of the one before."""
        found = np.tile(logits.max(1, keepdims=True) - IMPOSSIBLE, width)
        before = -1
        for word, row in enumerate(logits):
            np.maximum.at(found[word], self.readings[before], row)
            before = int(row.argmax())
        return found


@dataclass(frozen=True)
class Tags(Decoder):
    valid_tags: bool = False  # every I- must continue an entity of its own type
    outside_offset: float = 0  # added to the logit of O. It moves the decisions, and not the probabilities.
    temperature: float = 1  # divides the marginals. Folded into the head, it would change the best sequence.
    marks: Marks | None = None  # the punctuation that training saw. None hides no mark.
    scheme: Scheme | None = None

    def encode(self, tokenizer: Tokenizer, batch: Rows, limits: Limits) -> Rows:
        return encode(tokenizer, batch, limits)

    def table(self, outputs: Outputs) -> np.ndarray:
        sizes, tags = list(map(self.rows_of, outputs.examples)), self.scheme.tags if self.scheme else self.classes
        sentences = word_logits(outputs.features, outputs.logits, sizes, tags)
        if self.scheme:
            sentences = [self.scheme.in_bio(sentence, len(self.classes)) for sentence in sentences]
        if self.valid_tags:
            sentences = log_marginals(sentences, valid_moves(self.classes))
        return np.concatenate(sentences) / self.temperature

    def rows_of(self, example: Example) -> int:
        return len(example["tokens"])

    def shown(self, examples: list[Example]) -> list[Example]:
        shown = []
        for example in examples:
            is_shown = shown_words(example["tokens"], self.marks)
            keys = [key for key in ("tokens", "label") if example.get(key)]
            shown.append(example | {key: list(itertools.compress(example[key], is_shown)) for key in keys})
        return shown

    def restored(self, logits: np.ndarray, examples: list[Example]) -> np.ndarray:
        shown = [shown_words(example["tokens"], self.marks) for example in examples]
        if all(map(all, shown)):
            return logits
        sentences = np.split(logits, np.cumsum(list(map(sum, shown)))[:-1])
        return np.concatenate([with_marks_back(*pair, self.classes) for pair in zip(sentences, shown, strict=True)])

    def predictions(self, logits: np.ndarray, examples: list[Example]) -> list[Prediction]:
        offsets = np.array([self.outside_offset * (name == "O") for name in self.classes], np.float32)
        scores = self.split(logits + offsets, examples)
        paths = valid_paths(scores, self.classes) if self.valid_tags else [sentence.argmax(1) for sentence in scores]
        rows = []
        for example, probabilities, path in zip(examples, self.split(softmax(logits, 1), examples), paths, strict=True):
            row = {"prediction": [self.classes[index] for index in path]}
            row["probability"] = probabilities[np.arange(len(path)), path].tolist()
            spans = {"entities": character_spans(example["raw"], example["tokens"], row)} if example.get("raw") else {}
            rows.append(row | spans)
        return rows

    def only_confident(self, row: Prediction, threshold: float) -> Prediction:
        tags = list(row["prediction"])
        for _, first, after in entities_of(row["prediction"]):
            if min(row["probability"][first:after]) < threshold:
                tags[first:after] = [None] * (after - first)
        if "entities" in row:
            row = row | {"entities": [entity for entity in row["entities"] if entity["probability"] >= threshold]}
        return row | {"prediction": tags}

    def renamed(self, name: str, names: dict[str, str]) -> str:
        """Rename the entity type of a tag, and keep its prefix."""
        return name if name == "O" else name[:2] + names.get(name[2:], name[2:])
