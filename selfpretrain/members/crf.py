"""A linear-chain CRF over words, their spelling and their neighbours. CRFsuite trains it; it is kept as arrays."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pycrfsuite
from safetensors.numpy import load_file, save_file
from scipy import sparse

from selfpretrain.kinds.labels import Example
from selfpretrain.members.spelling import Known, spelling
from selfpretrain.scoring.tag_paths import log_marginals
from selfpretrain.storage import follow_umask

FILE = "crf.safetensors"
ALWAYS = "always"  # every word has this feature, so its weights are the biases
NEVER_SEEN = -20.0  # the bias of a tag that no training word has
REACH = 2  # words to either side
# Runs of neighbours, as their first and last offsets. They stand in for words where each character is one.
WORD_RUNS, SHAPE_RUNS = ((-2, -1), (-1, 0), (0, 1), (1, 2)), ((-1, 0), (0, 1), (-1, 1))
MOST_FEATURES = 2_000_000
ITERATIONS, FEWEST_ITERATIONS, TIMED_ITERATIONS = 80, 20, 4
MUCH_WORK = 1e8  # words times pairs of tags; all the iterations then take over a minute
STRENGTHS, L1_SHARE = (3.0, 10.0, 1.0), 0.2  # the inverse of the L2 penalty, in the order tried; L1 is a share of it


def features_of(words: list[str]) -> Iterator[list[str]]:
    """One list a word."""
    spellings = list(map(spelling, words))
    lowers, shapes = ([*["start"] * REACH, *(own[at] for own in spellings), *["end"] * REACH] for at in (0, 1))
    for place, own in enumerate(spellings, REACH):
        features = [ALWAYS, *own]
        for offset in (*range(-REACH, 0), *range(1, REACH + 1)):
            features += [f"{offset} {lowers[place + offset]}", f"{offset} {shapes[place + offset]}"]
        features += [f"{offset} ends {lowers[place + offset][-3:]}" for offset in (-1, 1)]
        for items, runs in ((lowers, WORD_RUNS), (shapes, SHAPE_RUNS)):
            features += [f"{first} {' '.join(items[place + first : place + last + 1])}" for first, last in runs]
        yield features


@dataclass
class Crf:
    known: Known
    weights: np.ndarray  # one row a feature id, and one column a tag
    transitions: np.ndarray  # [tag before, tag]

    def scores(self, words: list[str]) -> np.ndarray:
        ids = list(map(self.known.of, features_of(words)))
        flat, ends = np.concatenate(ids), np.cumsum([0, *map(len, ids)])
        present = sparse.csr_matrix((np.ones(len(flat), np.float32), flat, ends), (len(ids), len(self.weights)))
        return (present @ self.weights).astype(float)

    def class_logits(self, examples: list[Example]) -> np.ndarray:
        """One row a word: the log-probability of each tag, given the whole sentence."""
        moves = np.pad(self.transitions, ((0, 1), (0, 0)))  # any tag may come first
        return np.concatenate(log_marginals([self.scores(example["tokens"]) for example in examples], moves))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_file(
            {"hashes": self.known.hashes, "weights": self.weights, "transitions": self.transitions}, folder / FILE
        )
        follow_umask([folder / FILE])

    @classmethod
    def load(cls, folder: Path) -> "Crf":
        arrays = load_file(folder / FILE)
        return cls(Known(arrays["hashes"]), arrays["weights"], arrays["transitions"])


class CrfTrainer(pycrfsuite.Trainer):
    def __init__(self, sentences: list[list[str]], tags: list[np.ndarray], width: int) -> None:
        super().__init__("lbfgs", verbose=False)
        self.iterations = ITERATIONS
        counts = Counter(name for words in sentences for own in features_of(words) for name in own)
        self.known, self.width = Known.among(counts, 1, MOST_FEATURES), width
        for words, own in zip(sentences, tags, strict=True):
            ids = map(self.known.of, features_of(words))
            self.append([[str(known) for known in word if known] for word in ids], list(map(str, own)))

    def iterations_before(self, deadline: float) -> int:
        """CRFsuite cannot be stopped with its model kept, so a few iterations are timed first."""
        self.iterations, started = TIMED_ITERATIONS, time.monotonic()
        self.fit(STRENGTHS[0])
        each = (time.monotonic() - started) / TIMED_ITERATIONS
        return int(np.clip((deadline - time.monotonic()) / each, FEWEST_ITERATIONS, ITERATIONS))

    def fit(self, strength: float) -> Crf:
        penalties = {"c1": L1_SHARE / strength, "c2": 1 / strength}
        self.set_params(penalties | {"max_iterations": self.iterations, "feature.possible_transitions": True})
        with tempfile.TemporaryDirectory() as folder:
            self.train(f"{folder}/model")
            with pycrfsuite.Tagger().open(f"{folder}/model") as tagger:
                learnt = tagger.info()
        weights = np.zeros((len(self.known), self.width), np.float32)
        transitions = np.zeros((self.width, self.width), np.float32)
        for table, entries in ((weights, learnt.state_features), (transitions, learnt.transitions)):
            for (row, tag), weight in entries.items():
                table[int(row), int(tag)] = weight
        unseen = [tag for tag in range(self.width) if str(tag) not in learnt.labels]
        weights[self.known.of([ALWAYS])[0], unseen] = NEVER_SEEN
        used = weights.any(1) | (np.arange(len(weights)) == 0)
        return Crf(Known(self.known.hashes[used[1:]]), weights[used], transitions)


def train_crf(
    train: list[Example],
    tags: list[np.ndarray],
    width: int,
    validation: list[Example],
    score: Callable[[np.ndarray], float],
    deadline: float,
) -> tuple[Crf, np.ndarray, dict[float, float]]:
    """Return the best model, its logits on validation, and the score of each strength tried before `deadline`."""
    trainer = CrfTrainer([example["tokens"] for example in train], tags, width)
    if sum(map(len, tags)) * width**2 > MUCH_WORK:
        trainer.iterations = trainer.iterations_before(deadline)
    found: dict[float, tuple[Crf, np.ndarray]] = {}
    scores: dict[float, float] = {}
    for strength in STRENGTHS:
        started = time.monotonic()
        model = trainer.fit(strength)
        found[strength] = model, model.class_logits(validation)
        scores[strength] = score(found[strength][1])
        if time.monotonic() + (time.monotonic() - started) > deadline:
            break
    return *found[max(scores, key=lambda strength: scores[strength])], dict(sorted(scores.items()))
