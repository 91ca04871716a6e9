"""Order sentences so that each is followed by the unused one most like it (Krishna et al., 2023, appendix A.1).

Similarity is the cosine of TF-IDF vectors, found through an inverted index. The exact chain reads every sentence that
shares a word with the current one, which takes quadratic time. The approximate chain reads a fixed number of index
entries a step, and so takes linear time.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

EXACT_UP_TO = 30_000  # sentences; a larger corpus gets the approximate chain
ENTRIES = 6000  # index entries that each approximate step reads
FINALISTS = 100  # the best matches among those entries, whose cosine is then computed exactly
WORD = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+"  # Chinese and Japanese count by the character


def tfidf(sentences: Iterable[str]) -> Any:
    """Return a sparse matrix with the unit-length TF-IDF vector of each sentence."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    # `|$` gives a corpus without any word one term, which is then dropped: scikit-learn refuses to have none.
    vectoriser = TfidfVectorizer(token_pattern=f"{WORD}|$", dtype=np.float32, norm=None)
    vectors = vectoriser.fit_transform(sentences)
    vectors.data[vectors.indices == vectoriser.vocabulary_[""]] = 0
    vectors.eliminate_zeros()
    norms = np.sqrt(vectors.power(2).sum(1)).A1
    vectors.data /= np.repeat(norms, np.diff(vectors.indptr))
    return vectors


def concatenated_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the integers of several ranges, given by their starts and lengths, as one array."""
    ends = lengths.cumsum()
    return np.repeat(starts - ends + lengths, lengths) + np.arange(ends[-1])


class InvertedIndex:
    """For each word, the sentences that contain it, in descending order of the word's weight in them."""

    def __init__(self, vectors: Any) -> None:
        self.vectors, by_word = vectors, vectors.tocsc()
        self.counts = np.diff(by_word.indptr).astype(np.int64)
        order = np.lexsort((-by_word.data, np.repeat(np.arange(len(self.counts), dtype=np.int32), self.counts)))
        self.sentences, self.weights = by_word.indices[order], by_word.data[order]
        self.starts = self.counts.cumsum() - self.counts  # a word has `counts[word]` entries, from `starts[word]` on
        # Scratch arrays, by sentence and by word. They are all zeros between calls.
        self.sums, self.query = (np.zeros(size, np.float32) for size in vectors.shape)

    def drop(self, used: np.ndarray) -> None:
        """Remove the entries of the sentences that are in the chain already."""
        kept = np.flatnonzero(~used[self.sentences])
        self.sentences, self.weights = self.sentences[kept], self.weights[kept]
        self.starts = np.searchsorted(kept, self.starts)
        self.counts = np.diff(self.starts, append=len(kept))

    def row(self, sentence: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a sentence's words and their weights."""
        part = slice(*self.vectors.indptr[sentence : sentence + 2])
        return self.vectors.indices[part], self.vectors.data[part]

    def overlaps(self, sentence: int, entries: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the sentences that share a word with this one, and their cosines with it.

        A sentence is listed once for each shared word. With `entries`, only about that many index entries are read, so
        the cosines may be too low.
        """
        words, weights = self.row(sentence)
        if not len(words):
            return words, weights
        counts = self.counts[words]
        if entries and counts.sum() > entries:  # each word gets entries by its weight; rare ones leave some over
            shares = weights**2
            common = counts > entries * shares
            spare = (entries - counts[~common].sum()) / max(shares[common].sum(), 1e-9)
            counts = np.minimum(counts, (spare * shares).astype(np.int64) + 1)
        positions = concatenated_ranges(self.starts[words], counts)
        found = self.sentences[positions].astype(np.intp)
        np.add.at(self.sums, found, self.weights[positions] * np.repeat(weights, counts))
        scores = self.sums[found]
        self.sums[found] = 0
        return found, scores

    def cosines(self, sentence: int, others: np.ndarray) -> np.ndarray:
        """Return the exact cosines between one sentence and some others."""
        (words, weights), bounds = self.row(sentence), self.vectors.indptr
        lengths = bounds[others + 1] - bounds[others]
        positions = concatenated_ranges(bounds[others], lengths)
        self.query[words] = weights
        products = self.query[self.vectors.indices[positions]] * self.vectors.data[positions]
        self.query[words] = 0
        return np.add.reduceat(products, lengths.cumsum() - lengths)


def most_similar(index: InvertedIndex, sentence: int, excluded: np.ndarray, entries: int | None) -> int | None:
    """Return the most similar sentence that is not `excluded`, or None if none shares a word with this one."""
    found, scores = index.overlaps(sentence, entries)
    allowed = np.flatnonzero(~excluded[found])
    found, scores = found[allowed], scores[allowed]
    if not len(found):
        return None
    if entries:
        found = found[np.argpartition(scores, -FINALISTS)[-FINALISTS:]] if len(found) > FINALISTS else found
        scores = index.cosines(sentence, found)
    return int(found[scores == scores.max()].min())


def insert_leftovers(order: np.ndarray, leftovers: np.ndarray, example_ids: np.ndarray) -> np.ndarray:
    """Finish a chain whose remaining sentences all come from the example of its last sentence.

    They go into the latest gaps between sentences of other examples, or at the end if there are too few gaps.
    """
    is_other_example = np.concatenate([[True], example_ids[order] != example_ids[order[-1]]])
    gaps = np.flatnonzero(is_other_example[:-1] & is_other_example[1:])[::-1][: len(leftovers)]
    return np.concatenate([np.insert(order, gaps, leftovers[: len(gaps)]), leftovers[len(gaps) :]])


def chain(vectors: Any, example_ids: np.ndarray, exact: bool | None = None) -> np.ndarray:
    """Return the order of the sentences, starting with sentence 0.

    `example_ids` gives each sentence's example, in ascending order. Neighbours in the chain come from different
    examples wherever that is possible. Ties go to the earlier sentence, and a sentence that shares no word with any
    other is followed by the earliest one that is unused.
    """
    count, index = len(example_ids), InvertedIndex(vectors)
    exact = count <= EXACT_UP_TO if exact is None else exact
    entries = None if exact else ENTRIES
    used, order = np.zeros(count, bool), np.zeros(count, np.int64)
    firsts, ends = (np.searchsorted(example_ids, example_ids, side) for side in ("left", "right"))
    earliest, next_cleanup = 0, 0
    for step in range(1, count):
        current = order[step - 1]
        used[current] = True
        if step >= next_cleanup:  # at every 2% of what is left, so that cleaning up costs 50 passes in all
            index.drop(used)
            next_cleanup = step + max(100, (count - step) // 50)
        siblings = slice(firsts[current], ends[current])  # the sentences of this example, excluded for one search
        before, used[siblings] = used[siblings].copy(), True
        following = most_similar(index, current, used, entries)
        used[siblings] = before
        if following is None:
            earliest += int(used[earliest:].argmin())  # the first unused sentence
            start = earliest if example_ids[earliest] != example_ids[current] else siblings.stop
            if used[start:].all():
                return insert_leftovers(order[:step], np.flatnonzero(~used), example_ids)
            following = start + int(used[start:].argmin())
        order[step] = following
    return order
