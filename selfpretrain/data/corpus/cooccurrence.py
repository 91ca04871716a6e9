"""Word vectors from counts: the SVD of positive pointwise mutual information. It takes seconds, not epochs."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from selfpretrain.data.corpus.sequences import Corpus
from selfpretrain.storage import cached

WINDOW = 8
MOST_TOKENS = 5_000_000
LEAST_LIKENESS = 0.1
SMOOTHING = 0.75  # of the context's frequency, or rare neighbours would dominate


def neighbour_counts(corpus: Corpus, size: int) -> sparse.coo_array:
    """How often two ordinary tokens stand near each other in one sequence, nearer ones counting more."""
    rows = np.arange(0, len(corpus), -(-len(corpus.tokens) // MOST_TOKENS))
    inside = [corpus.tokens[corpus.starts[row] + 1 : corpus.starts[row] + corpus.lengths[row] - 1] for row in rows]
    tokens, owners = np.concatenate(inside).astype(np.int32), np.repeat(rows, corpus.lengths[rows] - 2)
    counts = sparse.csr_array((size, size), dtype=np.float32)
    for distance in range(1, WINDOW + 1):
        together = owners[distance:] == owners[:-distance]
        weights = np.full(together.sum(), 1 - (distance - 1) / WINDOW, np.float32)
        counts += sparse.csr_array((weights, (tokens[distance:][together], tokens[:-distance][together])), (size, size))
    return (counts + counts.T).tocoo()


def spelling_likeness(pieces: list[str]) -> sparse.csr_array:
    """How much two different pieces share their runs of letters. Cubed, so that only close relatives count."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    spelt = [piece[2:] if piece.startswith("##") else f"<{piece}" for piece in pieces]
    runs = sparse.csr_array(TfidfVectorizer(analyzer="char", ngram_range=(3, 5), dtype=np.float32).fit_transform(spelt))
    blocks = []
    for start in range(0, len(pieces), 1024):  # whole, the product would be nearly dense
        block = runs[start : start + 1024] @ runs.T
        block.data = block.data**3 * ((block.data > LEAST_LIKENESS) & (block.tocoo().row + start != block.indices))
        block.eliminate_zeros()
        blocks.append(block.copy())
    return sparse.vstack(blocks, format="csr")


def standardised(vectors: np.ndarray) -> np.ndarray:
    """Centred, with entries of about 1. Rows of zeros stay so."""
    known = vectors.any(1, keepdims=True)
    centred = (vectors - vectors.sum(0) / max(1, known.sum())) * known
    return centred * np.sqrt(vectors.shape[1]) / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-6)


def counted_vectors(corpus: Corpus, tokenizer: Any, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each token's vector, blended with those of tokens spelt like it, and the logarithm of its share."""
    size = len(tokenizer)

    def build(folder: Path) -> None:
        from sklearn.utils.extmath import randomized_svd

        counts = neighbour_counts(corpus, size)
        totals = counts.sum(1) + 1
        contexts = totals**SMOOTHING / (totals**SMOOTHING).sum()
        counts.data = np.log(counts.data / totals[counts.row] / contexts[counts.col]).clip(min=0)
        counts.eliminate_zeros()
        left, strengths, _ = randomized_svd(counts.tocsr(), min(width, size), n_iter=4, random_state=0)
        vectors = np.pad(left * np.sqrt(strengths), ((0, 0), (0, width - len(strengths))))
        vectors = standardised(vectors * (totals > 1)[:, None])
        vectors += spelling_likeness(tokenizer.convert_ids_to_tokens(list(range(size)))) @ vectors
        vectors[tokenizer.all_special_ids] = 0
        vectors = standardised(vectors)
        np.savez(folder / "vectors.npz", vectors=vectors, log_shares=np.log(totals / totals.sum()))

    saved = np.load(cached("vectors", [corpus.folder.name, size, width], build) / "vectors.npz")
    return saved["vectors"], saved["log_shares"]
