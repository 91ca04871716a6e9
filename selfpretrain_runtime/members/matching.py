"""Hand-made features of how each word of a passage relates to the question.

A small reader could not learn such matching from a few thousand rows. Stored models depend on these rules.
"""

import functools
import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np

from selfpretrain_runtime.encoding import Example
from selfpretrain_runtime.members.ngrams import folded
from selfpretrain_runtime.members.spelling import Known
from selfpretrain_runtime.words import WORD, shape

SENTENCE_ENDS = set(".!?。！？।؟")
LONGEST_SENTENCE = 120  # words, after which a sentence is ended anyway, as Thai has no full stops
STEM = 5  # letters
WINDOWS = (3, 8)  # the matches within so many words before a word, and after it, are summed
ASKING_OFFSETS = (-2, -1, 0, 1, 2, 3)  # from the question word, such as `which`
MOST_WORDS = 500_000  # whose rarity is stored
MOST_ASKING_WORDS = 10  # question words, such as `which`
REMEMBERED_PASSAGES = 64  # in the cache, as a passage has many questions
WIDTH = 19 + 2 * len(WINDOWS) + len(ASKING_OFFSETS)  # the number of columns that `Matcher.match` gives
LIKELY_SENTENCE = slice(0, 2)  # the columns that mark the two sentences which match best


def stem(word: str) -> str:
    """Return a crude stem that needs no knowledge of the language."""
    return (word.removesuffix("s") if len(word) > 3 else word)[:STEM]


def shifted(values: np.ndarray, by: int) -> np.ndarray:
    """Return the values moved `by` places to the right, with zeros where none moves in."""
    padded = np.concatenate([np.zeros(abs(by), values.dtype), values, np.zeros(abs(by), values.dtype)])
    return padded[abs(by) - by :][: len(values)]


@dataclass(frozen=True)
class Passage:
    """A passage, split into words and sentences."""

    words: list[str]
    lowers: list[str]
    stems: list[str]
    sentences: np.ndarray  # the number of each word's sentence


@functools.lru_cache(REMEMBERED_PASSAGES)
def passage_of(text: str) -> Passage:
    """Split a text into words and sentences."""
    found = list(WORD.finditer(text))
    words, sentences, number, length = [word[0] for word in found], [], 0, 0
    for place, word in enumerate(words):
        sentences.append(number)
        length += 1
        is_joined = word.isascii() and not text[found[place].end() : found[place].end() + 1].isspace()  # as in 3.5
        is_initial = word == "." and shape(words[place - 1]) == "X"
        if word in SENTENCE_ENDS and not is_joined and not is_initial or length == LONGEST_SENTENCE:
            number, length = number + 1, 0
    lowers = list(map(folded, words))
    return Passage(words, lowers, list(map(stem, lowers)), np.array(sentences))


def asking_words(questions: list[set[str]], passage_shares: dict[str, float]) -> list[str]:
    """Find the language's question words, such as `which`, the likeliest first.

    In any language, nearly every question has one of a few words, and seldom two. `passage_shares` has the share of the
    passages that each word occurs in, which counts against it.
    """
    in_all, chosen = Counter(word for question in questions for word in question), list[str]()
    while questions and len(chosen) < MOST_ASKING_WORDS:
        in_rest = Counter(word for question in questions for word in question)
        # A word's merit falls steeply with the share of its questions that an earlier choice has covered.
        merits = {
            word: count * (count / in_all[word]) ** 4 / (0.5 + passage_shares.get(word, 0))
            for word, count in sorted(in_rest.items())
        }
        chosen.append(max(merits, key=merits.__getitem__))
        questions = [question for question in questions if chosen[-1] not in question]
    return chosen


@dataclass
class Matcher:
    """Computes the matching features, from word statistics that it learnt on the training rows."""

    known: Known  # words
    rarity: np.ndarray  # by word id: the inverse document frequency, from 0 to 1
    asking: np.ndarray  # by word id: above 0 for question words such as `which`, and highest for the likeliest

    @classmethod
    def learn(cls, examples: list[Example]) -> "Matcher":
        """Count the words of the training passages, and find the question words."""
        passages = sorted({example["context"] for example in examples})
        in_passages = Counter(word for text in passages for word in dict.fromkeys(passage_of(text).lowers))
        asked = [
            {folded(word) for word in WORD.findall(example["question"]) if word[0].isalnum()} for example in examples
        ]
        shares = {word: count / len(passages) for word, count in in_passages.items()}
        askers = asking_words(list(filter(None, asked)), shares)

        known = Known.among(in_passages + Counter(dict.fromkeys(askers, len(passages))), fewest=2, most=MOST_WORDS)
        counts, asking = np.zeros((2, len(known)), np.float32)
        counts[known.of(in_passages)] = list(in_passages.values())
        asking[known.of(askers)] = range(len(askers), 0, -1)
        counts[0] = asking[0] = 0  # the id 0 stands for every unknown word
        return cls(known, 1 - np.log1p(counts) / np.float32(np.log1p(len(passages))), asking)

    def asking_place(self, question: list[str]) -> int:
        """Return the index of the question word among a question's words."""
        return int(self.asking[self.known.of(question)].argmax())

    def question_features(self, text: str) -> list[str]:
        """Return the names of features that tell what sort of answer a question asks for."""
        words = list(map(folded, WORD.findall(text)))
        at = self.asking_place(words)
        asker, after = words[at], words[at + 1 : at + 4]
        features = [f"asks={asker}", f"asks={' '.join(words[at : at + 2])}", f"before={words[at - 1] if at else ''}"]
        features += [f"opens={words[0]}", f"closes={''.join(words[-2:-1])}", f"place={min(4, 5 * at // len(words))}"]
        return features + [f"about={word}" for word in after]

    def sentence_scores(self, passage: Passage, weights: np.ndarray) -> np.ndarray:
        """Return for each sentence the summed weight of the question's distinct words that it has."""
        matched = np.flatnonzero(weights)
        once = {(passage.sentences[place], passage.stems[place]): place for place in matched}
        places = np.array(list(once.values()), int)
        return np.bincount(passage.sentences[places], weights[places], passage.sentences[-1] + 1)

    def match(self, example: Example) -> np.ndarray:
        """Return `WIDTH` features for each word of the passage."""
        passage, asked = passage_of(example["context"]), list(map(folded, WORD.findall(example["question"])))
        stems, at = list(map(stem, asked)), self.asking_place(asked)
        places = {word: place for place, word in enumerate(stems)}
        where = np.array([places.get(word, -1) for word in passage.stems])  # its stem's place in the question, or -1
        found, rarity = where >= 0, self.rarity[self.known.of(passage.lowers)]
        exact = np.fromiter(map(set(asked).__contains__, passage.lowers), bool)
        asked_bigrams = set(itertools.pairwise(stems))
        opens_bigram = np.array([*map(asked_bigrams.__contains__, itertools.pairwise(passage.stems)), False])

        # A word counts for more if it is rare, both everywhere and in this passage.
        repeats = np.bincount(where[found], minlength=len(stems))[where] * found
        weights = found * (0.1 + rarity) / np.sqrt(np.maximum(1, repeats))
        question_weight = (0.1 + self.rarity[self.known.of(asked)]).sum()
        scores = self.sentence_scores(passage, weights)
        bigram_counts = np.bincount(passage.sentences, opens_bigram)
        ranks = np.argsort(np.argsort(-scores, kind="stable"))[passage.sentences]  # of each word's sentence
        by_sentence = [
            scores / question_weight,
            scores / max(scores.max(), 1e-6),
            shifted(scores, 1) / question_weight,
            np.log1p(bigram_counts),
        ]

        columns = [ranks == 0, ranks == 1, ranks == 2, *(values[passage.sentences] for values in by_sentence)]
        columns += [found, exact, rarity, weights]
        columns += [opens_bigram, shifted(opens_bigram, 1), found / np.maximum(1, repeats)]
        running, positions = np.concatenate([[0], weights.cumsum()]) / question_weight, np.arange(len(where))
        for size in WINDOWS:
            before = running[positions] - running[np.maximum(0, positions - size)]
            after = running[np.minimum(len(where), positions + 1 + size)] - running[positions + 1]
            columns += [2 * before, 2 * after]
        # Where the word stands in the question, and then whether it opens a sentence or is in the first one.
        columns += [found & (where == at + offset) for offset in ASKING_OFFSETS]
        columns += [found & (where < at), found & (where >= len(stems) - 2), found * where / len(stems)]
        columns += [passage.sentences != shifted(passage.sentences, 1), passage.sentences == 0]
        return np.stack(columns, 1).astype(np.float16)
