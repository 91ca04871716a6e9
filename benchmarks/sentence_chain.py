"""Time, memory and quality of the TF-IDF chain.

The sentences are those of the files given, or else WordNet's glosses. To reach the count, more are drawn from a
bigram model of them.
"""

import argparse
import random
import resource
import time
from collections import defaultdict
from typing import Any

import numpy as np

from selfpretrain.config.schema import Data
from selfpretrain.data.corpus.chain import chain, tfidf
from selfpretrain.data.corpus.packing import sentences
from selfpretrain.data.corpus.wordnet import glosses_file
from selfpretrain.data.task import load_task

PROBES = 300


def real_sentences(files: list[str]) -> list[str]:
    """Return the distinct sentences of the files, shuffled."""
    tasks = (load_task(Data(train_file=[name], validation_size=0), "unused", quiet=True) for name in files)
    rows = (row for task in tasks for split in task.corpus for row in split.texts())
    found = sorted({sentence for row in rows for text in row for sentence in sentences(text)})
    random.Random(0).shuffle(found)
    return found


def drawn_sentences(real: list[str], count: int) -> list[str]:
    """Sample new sentences from a bigram model of the real ones."""
    following, rng, drawn = defaultdict(list), random.Random(0), []
    for sentence in real:
        words = ["", *sentence.split(), ""]
        for word, after in zip(words, words[1:], strict=False):
            following[word].append(after)
    for _ in range(count):
        words = [rng.choice(following[""])]
        while words[-1]:
            words.append(rng.choice(following[words[-1]]))
        drawn.append(" ".join(words))
    return drawn


def mean_cosine(vectors: Any, order: np.ndarray) -> float:
    """Return the mean cosine between neighbouring sentences of a chain."""
    return float(vectors[order[1:]].multiply(vectors[order[:-1]]).sum()) / (len(order) - 1)


def share_of_best(vectors: Any, owners: np.ndarray, order: np.ndarray) -> float:
    """At random steps of a chain, compare the cosine of the chosen sentence with that of the best unused one."""
    taken = best = 0.0
    for step in np.random.default_rng(0).integers(len(order) - 2, size=PROBES):
        rest = order[step + 1 :]
        cosines = (vectors @ vectors[order[step]].toarray()[0])[rest]
        taken, best = taken + cosines[0], best + cosines[owners[rest] != owners[order[step]]].max()
    return taken / best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--sentences", type=int, default=1_000_000)
    parser.add_argument("--sample", type=int, default=50_000)
    given = parser.parse_args()
    real = real_sentences(given.files or [str(glosses_file())])[: given.sentences]
    texts = real + drawn_sentences(real, given.sentences - len(real))
    random.Random(1).shuffle(texts)
    owners = np.arange(len(texts)) // 2

    started = time.perf_counter()
    order = chain(vectors := tfidf(texts), owners)
    seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{len(texts):,} sentences, {len(real):,} of them real: {seconds:.0f} s, {peak:.2f} GB at the peak")
    print(f"  each step reaches {share_of_best(vectors, owners, order):.1%} of the best cosine ({PROBES} steps probed)")

    sample = tfidf(real[: given.sample])
    exact, rough = (mean_cosine(sample, chain(sample, owners[: sample.shape[0]], exact)) for exact in (True, False))
    print(f"{sample.shape[0]:,} real sentences: mean cosine {rough:.4f}, {rough / exact:.1%} of the exact {exact:.4f}")


if __name__ == "__main__":
    main()
