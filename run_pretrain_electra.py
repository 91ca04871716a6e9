"""Pretrain ELECTRA: a generator fills in masked tokens, and the encoder learns to tell which were replaced.

accelerate launch run_pretrain_electra.py recipes/self/qqp.yaml
python run_pretrain_electra.py --model tiny --train_file tickets.csv
"""

import copy
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

# This stops torch's idle threads from spinning. It works only if it comes before torch is imported.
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
    HfArgumentParser,
    TrainingArguments,
    set_seed,
)
from transformers.hf_argparser import HfArg

from selfpretrain.data.corpus.sequences import Corpus
from selfpretrain.errors import exit_status
from selfpretrain.models import small_corpus
from selfpretrain.models.discriminator import as_electra_config, new_discriminator, shared_embeddings
from selfpretrain.models.fast_encoder import use_fast_layers
from selfpretrain.models.loading import load_weights
from selfpretrain.models.masks import choose_targets, masked_rows, ordinary_tokens
from selfpretrain.models.small_corpus.sampled_vocabulary import score_against_negatives, tokens_of
from selfpretrain.models.vocabulary_loss import sample_tokens, score_masked
from selfpretrain.training.evaluation import SplitPrediction
from selfpretrain.training.initialization import config_for, load_generator, load_pretraining_datasets, tokenizer_for
from selfpretrain.training.pretraining import PretrainingTrainer
from selfpretrain.training.runs.lifecycle import open_run
from selfpretrain.training.script_arguments import CommonDataArguments, CommonModelArguments, parse_recipe
from selfpretrain.training.trainer import Batch
from selfpretrain_runtime.encoding import IGNORE


@dataclass(kw_only=True)
class ModelArguments(CommonModelArguments):
    """Flags of the model and its loss.

    These fields have no default, and get their values from the recipe. To add a flag, write a field that has a
    default, such as `my_weight: float = 0.0`.
    """

    discriminator_weight: float = HfArg(help="The weight of the discriminator's loss. The generator's is 1.")
    generator_name_or_path: str | None = HfArg(help="The generator to continue, if the checkpoint does not hold one.")
    generator_hidden_size: int | None = HfArg(help="A new generator's width. Unset, a quarter of the encoder's.")
    generator_layers: int | None = HfArg(help="A new generator's depth. Unset, the same as the encoder's.")
    fast_loss: bool = HfArg(help="Compute the vocabulary's logits only at the masked positions.")
    sampled_vocabulary: int | None = HfArg(help="Use a sampled softmax with this many negative tokens.")


@dataclass(kw_only=True)
class DataArguments(CommonDataArguments):
    """Flags of the data and its preprocessing."""

    mlm_probability: float = HfArg(help="The share of tokens to mask. In a recipe, its name is mask_rate.")


class MaskingCollator:
    """ELECTRA's masking. Of the tokens that the generator must predict, 85% become [MASK] and 15% stay."""

    step = 0  # the number of updates so far, for a schedule. It is set before each call, and is 0 in evaluation.

    def __init__(self, tokenizer: Any, mlm_probability: float) -> None:
        self.mlm_probability = mlm_probability
        self.mask_id = tokenizer.mask_token_id
        self.is_ordinary = ordinary_tokens(tokenizer)  # by token id: False for special tokens, which are never masked

    def __call__(self, rows: dict[str, np.ndarray], noise: np.ndarray) -> Batch:
        """Mask a padded batch. `positions` and `labels` in the result have one slot for each chosen token.

        `noise` is [rows, 4, length] of uniform random numbers, which follow from the seed and the step.
        Take all randomness from it, or a resumed run will differ from an unbroken one.
        """
        input_ids = rows["input_ids"]
        priority, action, _, uniforms = noise.swapaxes(0, 1)

        # Choose the tokens with the lowest priority.
        wanted = np.floor(self.mlm_probability * rows["attention_mask"].sum(1) + 0.5)
        most = int(self.mlm_probability * input_ids.shape[1] + 0.5)  # 19 of 128
        positions, labels = choose_targets(input_ids, self.is_ordinary[input_ids], priority, wanted, most)

        slots = positions.shape[1]
        shown_ids = np.where(action[:, :slots] < 0.85, self.mask_id, labels)
        return masked_rows(rows, positions, labels, shown_ids, uniforms=uniforms[:, :slots])  # for sampling


class ElectraOutput(NamedTuple):
    """The result of one forward pass. The first three are sums, and not means."""

    generator_loss: Tensor
    generator_correct: Tensor
    discriminator_loss: Tensor
    logits: Tensor  # [rows, length]: above 0, the discriminator takes the token for replaced
    labels: Tensor  # [rows, length]: whether it was replaced


class ElectraPair(ElectraPreTrainedModel):
    """Both networks. The discriminator's weights keep their stock names, so any checkpoint loads as an encoder."""

    def __init__(self, discriminator: Any, generator: ElectraForMaskedLM, fast_loss: bool) -> None:
        super().__init__(discriminator.config)
        self._tied_weights_keys = {f"generator.{name}": tied for name, tied in shared_embeddings(discriminator).items()}
        self.config.tie_word_embeddings = True  # without it nothing is tied, silently
        self.config.generator_attention_heads = generator.config.num_attention_heads  # its weights do not show them
        self.base_model_prefix = discriminator.base_model_prefix
        self.add_module(self.base_model_prefix, discriminator.base_model)  # for an ELECTRA, this is `self.electra`
        self.discriminator_predictions = discriminator.discriminator_predictions
        self.generator, self.fast_loss = generator, fast_loss
        self.post_init()

    def forward(
        self,
        input_ids: Tensor,
        positions: Tensor,
        labels: Tensor,
        uniforms: Tensor,
        negatives: Any = None,
        **masks: Any,
    ) -> ElectraOutput:
        """Run both networks in one call, as DDP requires. `masks` holds `attention_mask` and `token_type_ids`."""
        # 1. The generator predicts the tokens at `positions`, with a full softmax or a sampled one.
        inputs = {"input_ids": input_ids, **masks}
        if negatives:
            scores = score_against_negatives(self.generator, inputs, positions, negatives, self.fast_loss)
        else:
            scores = score_masked(self.generator, inputs, positions, labels, self.fast_loss)
        generator_loss, correct, probabilities = scores

        # 2. Its samples take their place. No gradient flows through them. A sample that is right is not "replaced".
        samples = sample_tokens(probabilities, uniforms)
        samples = tokens_of(samples, negatives) if negatives else samples
        masked = labels != IGNORE  # the other slots are padding
        corrupted = input_ids.scatter(1, positions, torch.where(masked, samples, input_ids.gather(1, positions)))
        replaced = torch.zeros_like(input_ids, dtype=torch.bool).scatter(1, positions, masked & (samples != labels))

        # 3. The discriminator judges every token but the padding.
        logits = self.discriminator_predictions(self.base_model(corrupted, **masks).last_hidden_state).float()
        is_token = masks["attention_mask"].float()
        discriminator_loss = F.binary_cross_entropy_with_logits(logits, replaced.float(), is_token, reduction="sum")
        return ElectraOutput(generator_loss, correct, discriminator_loss, logits, replaced)

    def export(self, folder: Path, weights: dict[str, Tensor]) -> None:
        """Write two stock models: the discriminator in `folder`, and the generator in `folder/generator`."""
        discriminator = new_discriminator(copy.deepcopy(self.config))
        generator = ElectraForMaskedLM(copy.deepcopy(self.generator.config))
        for model, prefix, place in ((discriminator, "", folder), (generator, "generator.", folder / "generator")):
            keys = {name: self._tied_weights_keys.get(prefix + name, prefix + name) for name in model.state_dict()}
            model.load_state_dict({name: weights[key] for name, key in keys.items()})
            model.save_pretrained(place)


class ElectraTrainer(PretrainingTrainer):
    """A Trainer with ELECTRA's joint loss."""

    model_args: ModelArguments

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Return this pass's share of the joint loss over the global batch."""
        outputs: ElectraOutput = model(**inputs)
        # Sum each term over this pass, and divide it by its count (`masked`, `tokens` or `rows`) over all passes and
        # processes. The update is then the same with any gradient accumulation, and on any number of GPUs.
        counts, weight = self.counts(inputs, num_items_in_batch), self.model_args.discriminator_weight
        loss = outputs.generator_loss / counts.masked + weight * outputs.discriminator_loss / counts.tokens

        # These go to the log, and to `compute_metrics`.
        flagged = (outputs.logits > 0) & inputs["attention_mask"].bool()
        true_positives = (flagged & outputs.labels).sum()
        self.record("generator_loss", outputs.generator_loss, per="masked")
        self.record("discriminator_loss", outputs.discriminator_loss, per="tokens")
        self.record("generator_accuracy", outputs.generator_correct, per="masked")
        self.record("replaced_share", outputs.labels.sum(), per="tokens")
        self.record("discriminator_precision", true_positives, per=flagged.sum())
        self.record("discriminator_recall", true_positives, per=outputs.labels.sum())
        return (loss, outputs) if return_outputs else loss


def compute_metrics(prediction: SplitPrediction) -> dict[str, float]:
    """Return what `compute_loss` recorded, and the generator's perplexity."""
    metrics = prediction.task_metrics
    return metrics | {"generator_perplexity": float(np.exp(metrics["generator_loss"]))}


def new_pair(model_args: ModelArguments, config: Any) -> ElectraPair:
    """Return both networks with random weights. Their sizes and their initialisation follow Google's code."""
    generator_config = as_electra_config(config)
    generator_config.hidden_size = model_args.generator_hidden_size or max(1, config.hidden_size // 4)
    generator_config.intermediate_size = 4 * generator_config.hidden_size
    generator_config.num_attention_heads = max(1, generator_config.hidden_size // 64)
    generator_config.num_hidden_layers = model_args.generator_layers or config.num_hidden_layers
    generator = ElectraForMaskedLM(generator_config)
    pair = ElectraPair(new_discriminator(config), generator, model_args.fast_loss)
    deviation = generator_config.initializer_range
    # An encoder of another architecture keeps the initialisation that it comes with.
    for name, weight in (pair if config.model_type == "electra" else generator).named_parameters():
        if name.endswith(("embeddings_project.weight", "dense_prediction.weight")):
            nn.init.xavier_uniform_(weight)
        elif weight.ndim == 2:
            nn.init.trunc_normal_(weight, std=deviation, a=-2 * deviation, b=2 * deviation)
    return pair


def main(argv: list[str] | None = None) -> dict[str, Any]:
    # 1. Arguments: the recipe, then the flags. `open_run` also reads the data, and locks the run's folder.
    parser = HfArgumentParser((ModelArguments, DataArguments, TrainingArguments), description=__doc__)
    with open_run("pretrain_electra", __file__, parser, argv) as run:
        if run.finished:
            return run.result
        model_args, data_args, training_args = parse_recipe(parser, run)

        # 2. Data: a DatasetDict of tokenized sequences. `corpus` is its training split as arrays, with token counts.
        tokenizer = tokenizer_for(run)
        config = config_for(run, tokenizer)
        tokenized_datasets = load_pretraining_datasets(run, tokenizer)
        corpus = Corpus.from_dataset(tokenized_datasets["train"], tokenizer)

        # 3. Model
        set_seed(training_args.seed)
        if checkpoint := model_args.model_name_or_path:
            generator = load_generator(run, checkpoint, config, model_args.generator_name_or_path)
            discriminator = load_weights(ElectraForPreTraining, checkpoint, config, require_head=True)
            model = ElectraPair(discriminator, generator, model_args.fast_loss)
        else:
            model = new_pair(model_args, config)
            small_corpus.initialise([model, model.generator], run.recipe, corpus, tokenizer, run.data.is_paired)
        for network in (model, model.generator):
            use_fast_layers(network, model_args.fast_layers)
        sampler = None  # draws the negatives of each batch, for a sampled softmax
        if model_args.sampled_vocabulary:
            sampler = small_corpus.negatives(model.generator, corpus, model_args.sampled_vocabulary)

        # 4. Trainer
        trainer = ElectraTrainer(
            model=model,
            args=training_args,
            train_dataset=tokenized_datasets["train"],
            eval_dataset=tokenized_datasets.get("validation"),
            data_collator=MaskingCollator(tokenizer, data_args.mlm_probability),
            processing_class=tokenizer,
            compute_metrics=compute_metrics,
            run=run,
            model_args=model_args,
            export=model.export,
            sampler=sampler,
        )

        # 5. Train. `finish` then scores the final weights on the validation split, and saves them.
        if training_args.do_train:
            trainer.train(resume_from_checkpoint=run.last_checkpoint)
        return trainer.finish()


if __name__ == "__main__":
    sys.exit(exit_status(main))
