"""Word vectors from co-occurrence counts: the SVD of positive pointwise mutual information. This takes seconds."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from selfpretrain.data.corpus.sequences import Corpus
from selfpretrain.storage import cached

WINDOW = 8  # tokens on each side that count as neighbours
MOST_TOKENS = 5_000_000  # a larger corpus is sampled down to about this many
LEAST_SIMILARITY = 0.1  # cosine of two spellings, below which the pieces count as unrelated
SMOOTHING = 0.75  # exponent of the context's frequency, as in word2vec. Without it rare neighbours would dominate.


def neighbour_counts(corpus: Corpus, size: int) -> sparse.coo_array:
    """Return how often each two tokens stand near each other in one sequence. Nearer ones count more."""
    rows = np.arange(0, len(corpus), step=math.ceil(len(corpus.tokens) / MOST_TOKENS))
    without_specials = [
        corpus.tokens[corpus.starts[row] + 1 : corpus.starts[row] + corpus.lengths[row] - 1] for row in rows
    ]
    tokens, sequence_ids = np.concatenate(without_specials).astype(np.int32), np.repeat(rows, corpus.lengths[rows] - 2)
    counts = sparse.csr_array((size, size), dtype=np.float32)
    for distance in range(1, WINDOW + 1):
        together = sequence_ids[distance:] == sequence_ids[:-distance]
        weights = np.full(together.sum(), 1 - (distance - 1) / WINDOW, np.float32)
        counts += sparse.csr_array((weights, (tokens[distance:][together], tokens[:-distance][together])), (size, size))
    return (counts + counts.T).tocoo()


def spelling_similarity(pieces: list[str]) -> sparse.csr_array:
    """Return the cosine of the character n-grams of each two different pieces, cubed so that only close ones count."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    spelt = [piece[2:] if piece.startswith("##") else f"<{piece}" for piece in pieces]  # < marks a word's start
    ngrams = sparse.csr_array(
        TfidfVectorizer(analyzer="char", ngram_range=(3, 5), dtype=np.float32).fit_transform(spelt)
    )
    blocks = []
    for start in range(0, len(pieces), 1024):  # whole, the product would be nearly dense
        block = ngrams[start : start + 1024] @ ngrams.T
        block.data = block.data**3 * ((block.data > LEAST_SIMILARITY) & (block.tocoo().row + start != block.indices))
        block.eliminate_zeros()
        blocks.append(block.copy())
    return sparse.vstack(blocks, format="csr")


def standardised(vectors: np.ndarray) -> np.ndarray:
    """Centre the vectors, and scale each so that its entries are about 1. Rows of zeros stay zero."""
    known = vectors.any(1, keepdims=True)
    centred = (vectors - vectors.sum(0) / max(1, known.sum())) * known
    return centred * np.sqrt(vectors.shape[1]) / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-6)


def counted_vectors(corpus: Corpus, tokenizer: Any, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a vector for each token, and the logarithm of each token's relative frequency.

    Each vector is mixed with those of the tokens that are spelt like it, which helps rare tokens most.
    """
    size = len(tokenizer)

    def build(folder: Path) -> None:
        from sklearn.utils.extmath import randomized_svd

        counts = neighbour_counts(corpus, size)
        totals = counts.sum(1) + 1  # so 1 for a token that has no neighbours
        contexts = totals**SMOOTHING / (totals**SMOOTHING).sum()
        counts.data = np.log(counts.data / totals[counts.row] / contexts[counts.col]).clip(min=0)
        counts.eliminate_zeros()
        left, singular_values, _ = randomized_svd(counts.tocsr(), min(width, size), n_iter=4, random_state=0)
        vectors = np.pad(left * np.sqrt(singular_values), ((0, 0), (0, width - len(singular_values))))
        vectors = standardised(vectors * (totals > 1)[:, None])
        vectors += spelling_similarity(tokenizer.convert_ids_to_tokens(list(range(size)))) @ vectors
        vectors[tokenizer.all_special_ids] = 0
        vectors = standardised(vectors)
        np.savez(folder / "vectors.npz", vectors=vectors, log_shares=np.log(totals / totals.sum()))

    saved = np.load(cached("vectors", [corpus.folder.name, size, width], build) / "vectors.npz")
    return saved["vectors"], saved["log_shares"]
