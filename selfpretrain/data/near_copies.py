"""Find rows that are nearly the same text: one ticket under two numbers, a mail that quotes another, a filled-in form.

Two texts are near copies if they differ only in numbers, case and punctuation, or if the longer one has half of the
shorter one's word bigrams. Bigrams are weighted by their rarity, so a signature that many rows share joins none of
them. Each text is compared with only a few others, so time and memory are linear in the amount of text.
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

# Scripts that are written without spaces, in which each character counts as a word: Thai, Lao, Tibetan, Burmese,
# Khmer, Japanese and Chinese.
UNSPACED = "\u0e00-\u0eff\u0f00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[^\W_{UNSPACED}]+|[{UNSPACED}]")
DIGITS = re.compile(r"\d+")
LEAST_SHARE = 0.5  # of the weight of the shorter text's bigrams, which the longer text must have
BOILERPLATE, FEWEST_FOR_BOILERPLATE = 0.2, 20  # a bigram in this share and this number of texts weighs almost nothing
LEAST_WEIGHT, MOST_WEIGHT = 1e-3, 2  # without the cap, the names that fill in a form would outweigh the form
FEWEST_SHARED = 5  # bigrams. Fewer are just a common phrase.
CANDIDATES = 3  # longer texts that each text is compared with
PAIRS_AT_ONCE = 20_000  # pairs of texts that are compared in one step, which bounds memory


def plain_words(text: str, cased: bool = False) -> list[str]:
    """Return the words of a text, with every number as 0."""
    text = unicodedata.normalize("NFKC", text)
    return WORD.findall(DIGITS.sub("0", text if cased else text.casefold()))


def bigram_matrix(texts: Iterable[str], cased: bool) -> tuple[sparse.csr_array, np.ndarray]:
    """Return a boolean matrix of texts by bigrams, and for each text the index of the first with the same words."""
    vocabulary: dict[str, int] = defaultdict(itertools.count().__next__)
    words, lengths, firsts, first_with = array("i"), [], [], dict[int, int]()
    for index, text in enumerate(texts):
        ids = tuple(map(vocabulary.__getitem__, plain_words(text, cased)))
        firsts.append(first_with.setdefault(hash(ids), index) if ids else index)
        if firsts[-1] != index:
            ids = ()  # a duplicate gets an empty row, or its bigrams would look like common phrases
        words.extend(ids)
        lengths.append(len(ids))
    rows, all_words = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths), np.frombuffer(words, np.int32)
    in_one_text = rows[:-1] == rows[1:]
    # Each bigram is packed into one 64-bit number.
    bigrams, columns = np.unique(
        (all_words[:-1].astype(np.int64) << 32 | all_words[1:])[in_one_text], return_inverse=True
    )
    matrix = sparse.csr_array(
        (np.ones(len(columns), bool), (rows[:-1][in_one_text], columns)), (len(lengths), len(bigrams))
    )
    return matrix, np.array(firsts, int)


def candidates(by_bigram: sparse.csc_array, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of texts to compare, as the indices of the shorter and of the longer ones.

    The matrix's rows must go from the shortest text to the longest. Each bigram of a text gives its weight as a vote to
    the next text that has it too, and the texts with the most votes are the candidates.
    """
    columns = np.repeat(np.arange(by_bigram.shape[1], dtype=np.int32), np.diff(by_bigram.indptr))
    entries = np.flatnonzero(columns[:-1] == columns[1:])
    voter_and_next = by_bigram.indices[entries], by_bigram.indices[entries + 1]
    votes = sparse.csr_array((weights[columns[entries]], voter_and_next), (by_bigram.shape[0],) * 2)
    voters = np.repeat(np.arange(votes.shape[0], dtype=np.int32), np.diff(votes.indptr))
    best_first = np.lexsort((-votes.data, voters))
    chosen = best_first[np.arange(votes.nnz) - votes.indptr[voters] < CANDIDATES]
    return voters[chosen], votes.indices[chosen]


def find_near_copies(texts: Iterable[str], cased: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return two group numbers for each text: one shared by near copies, one by texts of the same words.

    Groups are transitive, so a copy of a copy is in the same group.
    """
    matrix, firsts = bigram_matrix(texts, cased)
    count, document_frequency = matrix.shape[0], np.bincount(matrix.indices, minlength=matrix.shape[1])
    common = max(FEWEST_FOR_BOILERPLATE, BOILERPLATE * len(np.unique(firsts)))
    weights = np.log(common / document_frequency).clip(LEAST_WEIGHT, MOST_WEIGHT).astype(np.float32)
    totals = matrix @ weights
    order = np.argsort(totals, kind="stable")
    shorter, longer = (order[indices] for indices in candidates(matrix[order].tocsc(), weights))

    is_copy = np.zeros(len(shorter), bool)
    for start in range(0, len(shorter), PAIRS_AT_ONCE):
        part = slice(start, start + PAIRS_AT_ONCE)
        shared = matrix[shorter[part]] * matrix[longer[part]]
        has_enough = np.diff(shared.indptr) >= FEWEST_SHARED
        is_copy[part] = has_enough & (shared @ weights >= LEAST_SHARE * totals[shorter[part]])

    # Link each text to the first with the same words, and each near copy to its longer text.
    ends = np.r_[np.arange(count), shorter[is_copy]], np.r_[firsts, longer[is_copy]]
    links = sparse.coo_array((np.ones(len(ends[0])), ends), (count, count))
    return connected_components(links, directed=False)[1], firsts
