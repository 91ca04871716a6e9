"""Find rows that are nearly the same text: one ticket under two numbers, a mail that quotes another, a filled-in form.

Two texts are near copies if they differ only in numbers, case and punctuation, or if the shorter one has half of its
pairs of neighbouring words in the other. Common pairs count for less, so a signature that many rows share joins none.
Each text is compared with only a few others, so time and memory grow with the size of the text, and no faster.
"""

import itertools
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

UNSPACED = "\u0e00-\u0eff\u0f00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[^\W_{UNSPACED}]+|[{UNSPACED}]")
DIGITS = re.compile(r"\d+")
LEAST_SHARE = 0.5  # of the shorter text's weight
BOILERPLATE, FEWEST_FOR_BOILERPLATE = 0.2, 20  # a pair that so many of the texts have weighs next to nothing
LEAST_WEIGHT, MOST_WEIGHT = 1e-3, 2  # without the cap, the names that fill in a form would outweigh the form
FEWEST_SHARED = 5  # pairs of words. Fewer are a common phrase.
CANDIDATES = 3  # that each text is compared with
PAIRS_AT_ONCE = 20_000


def plain_words(text: str, cased: bool = False) -> list[str]:
    """Return the words of a text, with every number as 0."""
    text = unicodedata.normalize("NFKC", text)
    return WORD.findall(DIGITS.sub("0", text if cased else text.casefold()))


def word_pairs(texts: Iterable[str], cased: bool) -> tuple[sparse.csr_array, np.ndarray]:
    """Return which pairs of neighbouring words each text has, and for each text the first with the same words."""
    ids: dict[str, int] = defaultdict(itertools.count().__next__)
    words, lengths, firsts, first_with = array("i"), [], [], dict[int, int]()
    for place, text in enumerate(texts):
        own = tuple(map(ids.__getitem__, plain_words(text, cased)))
        firsts.append(first_with.setdefault(hash(own), place) if own else place)
        own = own if firsts[-1] == place else ()  # or a text that is often repeated would seem to be common phrases
        words.extend(own)
        lengths.append(len(own))
    rows, all_words = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths), np.frombuffer(words, np.int32)
    in_one_text = rows[:-1] == rows[1:]
    pairs, columns = np.unique(
        (all_words[:-1].astype(np.int64) << 32 | all_words[1:])[in_one_text], return_inverse=True
    )
    matrix = sparse.csr_array(
        (np.ones(len(columns), bool), (rows[:-1][in_one_text], columns)), (len(lengths), len(pairs))
    )
    return matrix, np.array(firsts, int)


def candidates(by_pair: sparse.csc_array, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return texts, and the longer texts to compare them with. The rows go from the shortest text to the longest.

    Each pair of words gives its weight as a vote for the next text that has it too.
    """
    columns = np.repeat(np.arange(by_pair.shape[1], dtype=np.int32), np.diff(by_pair.indptr))
    places = np.flatnonzero(columns[:-1] == columns[1:])
    ends = by_pair.indices[places], by_pair.indices[places + 1]
    votes = sparse.csr_array((weights[columns[places]], ends), (by_pair.shape[0],) * 2)
    voters = np.repeat(np.arange(votes.shape[0], dtype=np.int32), np.diff(votes.indptr))
    best_first = np.lexsort((-votes.data, voters))
    chosen = best_first[np.arange(votes.nnz) - votes.indptr[voters] < CANDIDATES]
    return voters[chosen], votes.indices[chosen]


def find_near_copies(texts: Iterable[str], cased: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Number the texts twice: so that near copies and their copies share a number, and so that the same words do."""
    matrix, firsts = word_pairs(texts, cased)
    count, texts_with_pair = matrix.shape[0], np.bincount(matrix.indices, minlength=matrix.shape[1])
    common = max(FEWEST_FOR_BOILERPLATE, BOILERPLATE * len(np.unique(firsts)))
    weights = np.log(common / texts_with_pair).clip(LEAST_WEIGHT, MOST_WEIGHT).astype(np.float32)
    totals = matrix @ weights
    order = np.argsort(totals, kind="stable")
    shorter, longer = (order[own] for own in candidates(matrix[order].tocsc(), weights))

    is_copy = np.zeros(len(shorter), bool)
    for start in range(0, len(shorter), PAIRS_AT_ONCE):
        part = slice(start, start + PAIRS_AT_ONCE)
        shared = matrix[shorter[part]] * matrix[longer[part]]
        has_enough = np.diff(shared.indptr) >= FEWEST_SHARED
        is_copy[part] = has_enough & (shared @ weights >= LEAST_SHARE * totals[shorter[part]])

    ends = np.r_[np.arange(count), shorter[is_copy]], np.r_[firsts, longer[is_copy]]
    links = sparse.coo_array((np.ones(len(ends[0])), ends), (count, count))
    return connected_components(links, directed=False)[1], firsts
