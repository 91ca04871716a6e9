"""Pretrain ELECTRA: a generator fills in masked tokens, and the encoder learns to tell which were replaced.

accelerate launch run_pretrain_electra.py recipes/self/qqp.yaml
python run_pretrain_electra.py --model tiny --train_file tickets.csv
"""

import copy
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import selfpretrain.thread_settings  # noqa: F401

# isort: split
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import (
    ElectraForMaskedLM,
    ElectraForPreTraining,
    ElectraPreTrainedModel,
    set_seed,
)

from selfpretrain.config.schema import Pretrain
from selfpretrain.errors import exit_status
from selfpretrain.models import small_corpus
from selfpretrain.models.fast_encoder import tune_encoder
from selfpretrain.models.loading import load_weights
from selfpretrain.models.masks import choose_targets, masked_rows, ordinary_tokens
from selfpretrain.models.small_corpus.sampled_vocabulary import score_against_negatives, tokens_of
from selfpretrain.models.vocabulary_loss import sample_tokens, score_masked
from selfpretrain.training.initialization import config_for, load_corpora, load_generator, tokenizer_for
from selfpretrain.training.pretraining import PretrainingTrainer
from selfpretrain.training.runs.lifecycle import open_run
from selfpretrain.training.runs.run import Run
from selfpretrain.training.trainer import Batch
from selfpretrain_runtime.encoding import IGNORE


@dataclass
class Keys:
    """Your own flags, such as `temperature: float = 1.0`. Read them as `run.extra.temperature`."""


class Masker:
    """The collator. It chooses the tokens to replace, anew at every step. Of them 85% are hidden and 15% are left."""

    step = 0  # the updates before this batch, set before each call. It is 0 for held-out batches.

    def __init__(self, tokenizer: Any, rate: float) -> None:
        self.rate, self.mask_id, self.ordinary = rate, tokenizer.mask_token_id, ordinary_tokens(tokenizer)

    def __call__(self, rows: dict[str, np.ndarray], noise: np.ndarray) -> Batch:
        """`noise` has four uniform numbers a token. They follow from the seed and the step, so resuming is exact."""
        ids, (order, action, _, uniforms) = rows["input_ids"], noise.swapaxes(0, 1)
        wanted = np.floor(self.rate * rows["attention_mask"].sum(1) + 0.5)
        most = int(self.rate * ids.shape[1] + 0.5)  # 19 of 128
        positions, labels = choose_targets(ids, self.ordinary[ids], order, wanted, most)
        slots = positions.shape[1]
        shown = np.where(action[:, :slots] < 0.85, self.mask_id, labels)
        return masked_rows(rows, positions, labels, shown, uniforms=uniforms[:, :slots])


class ElectraSums(NamedTuple):
    generator_loss: Tensor
    generator_correct: Tensor
    discriminator_loss: Tensor
    logits: Tensor  # for each token; above 0, the discriminator takes it for replaced
    labels: Tensor  # whether it was


SHARED = (
    "word_embeddings.weight position_embeddings.weight token_type_embeddings.weight LayerNorm.weight LayerNorm.bias"
)


class ElectraPair(ElectraPreTrainedModel):
    """Both networks. The discriminator's weights keep their stock names, so any checkpoint loads as an encoder."""

    _tied_weights_keys = {f"generator.electra.embeddings.{key}": f"electra.embeddings.{key}" for key in SHARED.split()}
    _tied_weights_keys["generator.generator_lm_head.weight"] = "electra.embeddings.word_embeddings.weight"

    def __init__(self, discriminator: ElectraForPreTraining, generator: ElectraForMaskedLM, fast: bool = True) -> None:
        super().__init__(discriminator.config)
        self.config.tie_word_embeddings = True  # without it nothing is tied, silently
        self.config.generator_attention_heads = generator.config.num_attention_heads  # its weights do not show them
        self.electra, self.discriminator_predictions = discriminator.electra, discriminator.discriminator_predictions
        self.generator, self.fast = generator, fast
        self.post_init()

    def forward(
        self,
        input_ids: Tensor,
        positions: Tensor,
        labels: Tensor,
        uniforms: Tensor,
        negatives: Any = None,
        **layout: Any,
    ) -> ElectraSums:
        """One call runs both networks, or DDP would not keep them in step. `layout` is the mask and the segments."""
        # 1. The generator predicts the tokens at `positions`: among all tokens, or among a small model's `negatives`.
        inputs = {"input_ids": input_ids, **layout}
        if negatives:
            loss, correct, probabilities = score_against_negatives(
                self.generator, inputs, positions, negatives, self.fast
            )
        else:
            loss, correct, probabilities = score_masked(self.generator, inputs, positions, labels, self.fast)

        # 2. Its samples take their place. No gradient flows through them. A sample that is right is not "replaced".
        samples = sample_tokens(probabilities, uniforms)
        samples = tokens_of(samples, negatives) if negatives else samples
        masked = labels != IGNORE
        corrupted = input_ids.scatter(1, positions, torch.where(masked, samples, input_ids.gather(1, positions)))
        replaced = torch.zeros_like(input_ids, dtype=torch.bool).scatter(1, positions, masked & (samples != labels))

        # 3. The discriminator judges every token but the padding.
        logits = self.discriminator_predictions(self.electra(corrupted, **layout).last_hidden_state).float()
        real = layout["attention_mask"].float()
        detection = F.binary_cross_entropy_with_logits(logits, replaced.float(), real, reduction="sum")
        return ElectraSums(loss, correct, detection, logits, replaced)

    def export(self, folder: Path, weights: dict[str, Tensor]) -> None:
        """Write two stock models: the discriminator in `folder`, and the generator in `folder/generator`."""
        discriminator = ElectraForPreTraining(copy.deepcopy(self.config))
        generator = ElectraForMaskedLM(copy.deepcopy(self.generator.config))
        for model, prefix, place in ((discriminator, "", folder), (generator, "generator.", folder / "generator")):
            keys = {name: self._tied_weights_keys.get(prefix + name, prefix + name) for name in model.state_dict()}
            model.load_state_dict({name: weights[key] for name, key in keys.items()})
            model.save_pretrained(place)


class ElectraTrainer(PretrainingTrainer):
    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """The joint loss. Each term is a sum over this pass, divided by its own count over the whole global batch."""
        sums: ElectraSums = model(**inputs)
        count, weight = self.counts(inputs, num_items_in_batch), self.run.settings.discriminator_weight
        loss = sums.generator_loss / count.masked + weight * sums.discriminator_loss / count.tokens

        flagged = (sums.logits > 0) & inputs["attention_mask"].bool()
        caught = (flagged & sums.labels).sum()
        self.record("generator_loss", sums.generator_loss, per="masked")
        self.record("discriminator_loss", sums.discriminator_loss, per="tokens")
        self.record("generator_accuracy", sums.generator_correct, per="masked")
        self.record("replaced_share", sums.labels.sum(), per="tokens")
        self.record("discriminator_precision", caught, per=flagged.sum())
        self.record("discriminator_recall", caught, per=sums.labels.sum())
        return (loss, sums) if return_outputs else loss


def new_pair(settings: Pretrain, config: Any) -> ElectraPair:
    """As in Google's code. The generator has heads of 64, and a feed-forward layer four times as wide as itself."""
    small = copy.deepcopy(config)
    small.hidden_size = settings.generator_hidden_size or max(1, config.hidden_size // 4)
    small.intermediate_size, small.num_attention_heads = 4 * small.hidden_size, max(1, small.hidden_size // 64)
    small.num_hidden_layers = settings.generator_layers or config.num_hidden_layers
    generator = ElectraForMaskedLM(small)
    pair = ElectraPair(ElectraForPreTraining(config), generator, settings.fast_loss)
    deviation = config.initializer_range
    for name, weight in pair.named_parameters():
        if name.endswith(("embeddings_project.weight", "dense_prediction.weight")):
            nn.init.xavier_uniform_(weight)
        elif weight.ndim == 2:
            nn.init.trunc_normal_(weight, std=deviation, a=-2 * deviation, b=2 * deviation)
    return pair


def continued_pair(run: Run[Pretrain], start: str, config: Any) -> ElectraPair:
    generator = load_generator(run, start, config, run.settings.generator_name_or_path)
    return ElectraPair(
        load_weights(ElectraForPreTraining, start, config, whole=True), generator, run.settings.fast_loss
    )


def main(argv: list[str] | None = None) -> dict[str, Any]:
    with open_run("pretrain_electra", argv, Pretrain, extra=Keys) as run:
        if run.finished:
            return run.result
        settings, tokenizer = run.settings, tokenizer_for(run)
        config = config_for(run, tokenizer)
        corpus, held_out = load_corpora(run, tokenizer)

        set_seed(run.args.seed)
        pair = continued_pair(run, run.start, config) if run.start else new_pair(settings, config)
        if not run.start:
            small_corpus.initialise([pair, pair.generator], run.recipe, corpus, tokenizer, run.data.is_paired)
        for network in (pair, pair.generator):
            tune_encoder(network, settings.fast_layers)
        sampled = settings.sampled_vocabulary
        negatives = small_corpus.negatives(pair.generator, corpus, sampled) if sampled else None

        trainer = ElectraTrainer(
            run,
            pair,
            negatives,
            train_dataset=corpus,
            eval_dataset=held_out,
            data_collator=Masker(tokenizer, settings.mask_rate),
            processing_class=tokenizer,
        )
        if run.trains:
            trainer.train(resume_from_checkpoint=run.checkpoint)
        return trainer.finish(save=lambda weights: pair.export(run.folder, weights))


if __name__ == "__main__":
    sys.exit(exit_status(main))
