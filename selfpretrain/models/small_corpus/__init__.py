"""Where tiny, mini and small depart from the paper's method. The paper's recipes switch all of this off."""

from typing import Any

import torch

from selfpretrain.config.merge import Recipe
from selfpretrain.data.corpus.cooccurrence import counted_vectors
from selfpretrain.data.corpus.sequences import Corpus
from selfpretrain.models.small_corpus.sampled_vocabulary import Candidates, defer_output
from selfpretrain.models.small_corpus.wiring import wire_heads


def initialise(networks: list[Any], recipe: Recipe, corpus: Corpus, tokenizer: Any, paired: bool) -> None:
    """Give new networks counted embeddings and wired heads, if the recipe asks. The last one predicts tokens."""
    count_embeddings(networks[-1], recipe.pretrain.count_embeddings, corpus, tokenizer)
    for network in networks if recipe.encoder.wired_heads else []:
        wire_heads(network, paired)


@torch.no_grad()
def count_embeddings(masked_lm: Any, scale: float | None, corpus: Corpus, tokenizer: Any) -> None:
    """Give new word embeddings, and the output bias, what counting the corpus can tell."""
    if scale:
        table = masked_lm.get_input_embeddings().weight
        vectors, log_shares = counted_vectors(corpus, tokenizer, table.shape[1])
        table += scale * torch.from_numpy(vectors)
        masked_lm.get_output_embeddings().bias.copy_(torch.from_numpy(log_shares))


def negatives(masked_lm: Any, corpus: Corpus, size: int | None) -> Candidates:
    """Have the model score masked tokens against `size` negatives, or against all of them for a size of 0."""
    defer_output(masked_lm)
    return Candidates(corpus.token_counts, size)
