"""Reorder a corpus's sentences across its rows: shuffle them, or chain them by similarity."""

import itertools
import logging
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from selfpretrain.data.corpus.chain import chain, tfidf
from selfpretrain.data.corpus.packing import sentences

log = logging.getLogger(__name__)


def reordered(rows: Iterator[list[str]], rule: str, seed: int, folder: Path) -> Iterator[list[str]]:
    """Yield each sentence as a row of its own, in the order of `rule`: "tfidf" or "shuffled".

    The sentences are kept in a temporary file in `folder`, so that they need not fit in memory.
    """
    path, offsets, example_ids = folder / "sentences", array("q", [0]), array("q")
    with path.open("wb") as output:
        for number, row in enumerate(rows):
            for sentence in itertools.chain.from_iterable(map(sentences, row)):
                offsets.append(offsets[-1] + output.write(sentence.encode()))
                example_ids.append(number)
    with path.open("rb") as file:

        def read(index: int) -> str:
            file.seek(offsets[index])
            return file.read(offsets[index + 1] - offsets[index]).decode()

        if rule == "tfidf" and example_ids:
            log.info("Chaining %s sentences by TF-IDF.", f"{len(example_ids):,}")
            order = chain(tfidf(map(read, range(len(example_ids)))), np.frombuffer(example_ids, np.int64))
        else:
            order = np.random.default_rng([seed, 5]).permutation(len(example_ids))  # 5 names a stream of its own
        yield from ([read(index)] for index in order)
    path.unlink()
