"""Order sentences so that each is followed by the unused one most like it (Krishna et al., 2023, appendix A.1).

Likeness is the cosine of TF-IDF vectors, found through an inverted index. The exact chain reads every sentence that
shares a word with the current one, which takes quadratic time. The approximate chain reads a fixed number of index
entries a step, and so takes linear time.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

EXACT_UP_TO = 30_000  # sentences
ENTRIES = 6000  # read at each approximate step
FINALISTS = 100  # of those, the ones whose cosine is then worked out in full
WORD = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+"  # Chinese and Japanese count by the character


def tfidf(sentences: Iterable[str]) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    # `|$` gives a corpus without any word one term, which is then dropped: scikit-learn refuses to have none.
    vectoriser = TfidfVectorizer(token_pattern=f"{WORD}|$", dtype=np.float32, norm=None)
    vectors = vectoriser.fit_transform(sentences)
    vectors.data[vectors.indices == vectoriser.vocabulary_[""]] = 0
    vectors.eliminate_zeros()
    lengths = np.sqrt(vectors.power(2).sum(1)).A1
    vectors.data /= np.repeat(lengths, np.diff(vectors.indptr))
    return vectors


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges that begin at `starts`, end to end."""
    ends = lengths.cumsum()
    return np.repeat(starts - ends + lengths, lengths) + np.arange(ends[-1])


class Index:
    """For each word, the sentences that have it, from the one in which it weighs most."""

    def __init__(self, vectors: Any) -> None:
        self.vectors, by_word = vectors, vectors.tocsc()
        self.counts = np.diff(by_word.indptr).astype(np.int64)
        order = np.lexsort((-by_word.data, np.repeat(np.arange(len(self.counts), dtype=np.int32), self.counts)))
        self.sentences, self.weights = by_word.indices[order], by_word.data[order]
        self.starts = self.counts.cumsum() - self.counts
        self.sums, self.query = (np.zeros(size, np.float32) for size in vectors.shape)

    def drop(self, used: np.ndarray) -> None:
        kept = np.flatnonzero(~used[self.sentences])
        self.sentences, self.weights = self.sentences[kept], self.weights[kept]
        self.starts = np.searchsorted(kept, self.starts)
        self.counts = np.diff(self.starts, append=len(kept))

    def row(self, sentence: int) -> tuple[np.ndarray, np.ndarray]:
        part = slice(*self.vectors.indptr[sentence : sentence + 2])
        return self.vectors.indices[part], self.vectors.data[part]

    def overlaps(self, sentence: int, entries: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Sentences that share words with this one, once for each word, and their cosines over the entries read."""
        words, weights = self.row(sentence)
        if not len(words):
            return words, weights
        counts = self.counts[words]
        if entries and counts.sum() > entries:  # each word gets entries by its weight; rare ones leave some over
            shares = weights**2
            common = counts > entries * shares
            spare = (entries - counts[~common].sum()) / max(shares[common].sum(), 1e-9)
            counts = np.minimum(counts, (spare * shares).astype(np.int64) + 1)
        places = spans(self.starts[words], counts)
        found = self.sentences[places].astype(np.intp)
        np.add.at(self.sums, found, self.weights[places] * np.repeat(weights, counts))
        scores = self.sums[found]
        self.sums[found] = 0
        return found, scores

    def cosines(self, sentence: int, others: np.ndarray) -> np.ndarray:
        (words, weights), bounds = self.row(sentence), self.vectors.indptr
        lengths = bounds[others + 1] - bounds[others]
        places = spans(bounds[others], lengths)
        self.query[words] = weights
        products = self.query[self.vectors.indices[places]] * self.vectors.data[places]
        self.query[words] = 0
        return np.add.reduceat(products, lengths.cumsum() - lengths)


def most_alike(index: Index, sentence: int, barred: np.ndarray, entries: int | None) -> int | None:
    found, scores = index.overlaps(sentence, entries)
    allowed = np.flatnonzero(~barred[found])
    found, scores = found[allowed], scores[allowed]
    if not len(found):
        return None
    if entries:
        found = found[np.argpartition(scores, -FINALISTS)[-FINALISTS:]] if len(found) > FINALISTS else found
        scores = index.cosines(sentence, found)
    return int(found[scores == scores.max()].min())


def fit_in(order: np.ndarray, left: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Place sentences of the last one's own example in the latest gaps between other examples', where there are any."""
    foreign = np.concatenate([[True], owners[order] != owners[order[-1]]])
    gaps = np.flatnonzero(foreign[:-1] & foreign[1:])[::-1][: len(left)]
    return np.concatenate([np.insert(order, gaps, left[: len(gaps)]), left[len(gaps) :]])


def chain(vectors: Any, owners: np.ndarray, exact: bool | None = None) -> np.ndarray:
    """The order, from sentence 0. `owners` rises, and numbers each sentence's example: neighbours never share one.

    Ties go to the earlier sentence, and a sentence that shares no word with any other is followed by the earliest.
    """
    count, index = len(owners), Index(vectors)
    entries = None if (count <= EXACT_UP_TO if exact is None else exact) else ENTRIES
    used, order = np.zeros(count, bool), np.zeros(count, np.int64)
    firsts, ends = (np.searchsorted(owners, owners, side) for side in ("left", "right"))
    earliest, next_tidying = 0, 0
    for step in range(1, count):
        current = order[step - 1]
        used[current] = True
        if step >= next_tidying:  # at every 2% of what is left, so that tidying costs 50 passes in all
            index.drop(used)
            next_tidying = step + max(100, (count - step) // 50)
        siblings = slice(firsts[current], ends[current])
        before, used[siblings] = used[siblings].copy(), True
        following = most_alike(index, current, used, entries)
        used[siblings] = before
        if following is None:
            earliest += int(used[earliest:].argmin())
            start = earliest if owners[earliest] != owners[current] else siblings.stop
            if start == count or used[following := start + int(used[start:].argmin())]:
                return fit_in(order[:step], np.flatnonzero(~used), owners)
        order[step] = following
    return order
