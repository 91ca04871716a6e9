"""A corpus's sentences in another order than their rows': shuffled, or chained by likeness."""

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
    """One sentence a row. They wait in a file in `folder`, not in memory."""
    path, bounds, owners = folder / "sentences", array("q", [0]), array("q")
    with path.open("wb") as waiting:
        for number, row in enumerate(rows):
            for sentence in itertools.chain.from_iterable(map(sentences, row)):
                bounds.append(bounds[-1] + waiting.write(sentence.encode()))
                owners.append(number)
    with path.open("rb") as file:

        def read(place: int) -> str:
            file.seek(bounds[place])
            return file.read(bounds[place + 1] - bounds[place]).decode()

        if rule == "tfidf" and owners:
            log.info("Chaining %s sentences by TF-IDF.", f"{len(owners):,}")
            order = chain(tfidf(map(read, range(len(owners)))), np.frombuffer(owners, np.int64))
        else:
            order = np.random.default_rng([seed, 5]).permutation(len(owners))
        yield from ([read(place)] for place in order)
    path.unlink()
