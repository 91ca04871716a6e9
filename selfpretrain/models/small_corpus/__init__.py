"""What the tiny, mini and small encoders add to the paper's method, so as to learn from little text in little time.

The paper's recipes switch all of it off, and none of it adds a weight to the saved model. docs/method.md has the keys.

Pretraining
    __init__.py             word embeddings initialised from co-occurrence counts (PPMI and SVD)
    wiring.py               the first layer's attention, initialised to look at neighbours and at matching words
    sampled_vocabulary.py   sampled softmax with importance correction
    cloze_questions.py      made-up questions on the passages, with a span loss
    side_losses.py          a contrastive bag-of-words loss, and a word overlap loss for pairs

Finetuning
    embedding_noise.py      NEFTune-style noise on the word embeddings
    position_shift.py       a random offset on the position ids
    spelt_embeddings.py     fastText-style embeddings of each word piece's shape, prefixes and suffixes
"""

import logging
from typing import Any

import torch
from torch import nn

from selfpretrain.config.merge import Recipe
from selfpretrain.data.corpus.cooccurrence import counted_vectors
from selfpretrain.data.corpus.sequences import Corpus
from selfpretrain.models.fast_encoder import BERT_LIKE
from selfpretrain.models.small_corpus.sampled_vocabulary import Candidates, defer_output
from selfpretrain.models.small_corpus.wiring import wire_heads

log = logging.getLogger(__name__)


def initialise(networks: list[Any], recipe: Recipe, corpus: Corpus, tokenizer: Any, paired: bool) -> None:
    """Give new networks count-based embeddings and wired attention heads, if the recipe asks for them.

    The last of `networks` is the masked LM, which for ELECTRA is the generator.
    """
    count_embeddings(networks[-1], recipe.pretrain.count_embeddings, corpus, tokenizer)
    for network in networks if recipe.encoder.wired_heads else []:
        wire_heads(network, paired, recipe.encoder.window_heads)


@torch.no_grad()
def count_embeddings(masked_lm: Any, scale: float | None, corpus: Corpus, tokenizer: Any) -> None:
    """Add `scale` times the PPMI-SVD word vectors to the embeddings, and set the output bias to log frequencies."""
    if scale:
        table = masked_lm.get_input_embeddings().weight
        vectors, log_frequencies = counted_vectors(corpus, tokenizer, table.shape[1])
        table += scale * torch.from_numpy(vectors)
        if has_plain_output_layer(masked_lm):
            masked_lm.get_output_embeddings().bias.copy_(torch.from_numpy(log_frequencies))


@torch.no_grad()
def has_plain_output_layer(masked_lm: Any) -> bool:
    """Return whether the model's logits are exactly the output of one linear layer with a bias."""
    layer = masked_lm.get_output_embeddings()
    if masked_lm.config.model_type in BERT_LIKE:
        return True
    if not isinstance(layer, nn.Linear) or layer.bias is None:
        return False
    outputs, was_training = [], masked_lm.training
    with layer.register_forward_hook(lambda _, __, output: outputs.append(output)):
        logits = masked_lm.eval()(input_ids=torch.arange(16, device=layer.bias.device)[None]).logits
    masked_lm.train(was_training)
    return any(output is logits for output in outputs)


def negatives(masked_lm: Any, corpus: Corpus, size: int | None) -> Candidates | None:
    """Switch a masked LM to sampled softmax, and return the sampler of its `size` negatives.

    With a size of 0 or None, the whole vocabulary is used. A model whose head does not allow it gets no sampler.
    """
    if not has_plain_output_layer(masked_lm):
        model_type = masked_lm.config.model_type
        log.warning("sampled_vocabulary and the auxiliary losses are off: they do not fit a %s.", model_type)
        return None
    defer_output(masked_lm)
    return Candidates(corpus.token_counts, size)
