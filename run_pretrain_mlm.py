"""Pretrain a masked language model such as RoBERTa or BERT, from random weights or from a checkpoint.

accelerate launch run_pretrain_mlm.py recipes/self/qqp.yaml --model roberta-base
python run_pretrain_mlm.py --model_name_or_path FacebookAI/roberta-base --train_file tickets.csv
"""

import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import selfpretrain.thread_settings  # noqa: F401

# isort: split
import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForMaskedLM, set_seed

from selfpretrain.config.schema import Pretrain
from selfpretrain.data.features import INPUTS
from selfpretrain.errors import exit_status
from selfpretrain.models import small_corpus
from selfpretrain.models.fast_encoder import tune_encoder
from selfpretrain.models.loading import load_weights
from selfpretrain.models.masks import choose_targets, masked_rows, ordinary_tokens
from selfpretrain.models.small_corpus.sampled_vocabulary import score_sampled, wanted_ids
from selfpretrain.models.small_corpus.side_losses import gist_loss, overlap_loss
from selfpretrain.models.vocabulary_loss import logits_at, score_masked
from selfpretrain.training.initialization import config_for, load_corpora, tokenizer_for
from selfpretrain.training.pretraining import PretrainingTrainer
from selfpretrain.training.runs.lifecycle import open_run
from selfpretrain.training.trainer import Batch
from selfpretrain_runtime.encoding import IGNORE


@dataclass
class Keys:
    """Your own flags, such as `span: int = 1`. Read them as `run.extra.span`."""


class Masker:
    """The collator. Of the chosen tokens, 80% are hidden, 10% are swapped for a random one and 10% are left."""

    step = 0  # the updates before this batch, set before each call. It is 0 for held-out batches.

    def __init__(self, tokenizer: Any, rate: float) -> None:
        self.rate, self.mask_id, self.ordinary = rate, tokenizer.mask_token_id, ordinary_tokens(tokenizer)
        self.ordinary_ids = np.flatnonzero(self.ordinary)

    def __call__(self, rows: dict[str, np.ndarray], noise: np.ndarray) -> Batch:
        """`noise` has four uniform numbers a token. They follow from the seed and the step, so resuming is exact."""
        ids, (order, action, draw, _) = rows["input_ids"], noise.swapaxes(0, 1)
        wanted = np.floor(self.rate * rows["attention_mask"].sum(1) + draw[:, -1])  # rounded at random, as in fairseq
        positions, labels = choose_targets(ids, self.ordinary[ids], order, wanted, int(self.rate * ids.shape[1] + 1))
        action, draw = action[:, : positions.shape[1]], draw[:, : positions.shape[1]]
        random_ids = self.ordinary_ids[(draw.astype(np.float64) * len(self.ordinary_ids)).astype(np.int64)]
        shown = np.select([action < 0.8, action < 0.9], [self.mask_id, random_ids], labels)
        return masked_rows(rows, positions, labels, shown)


class Guesses(NamedTuple):
    probabilities: Tensor  # at each masked position: over the vocabulary, or over the step's negatives
    labels: Tensor  # the right column

    @property
    def logits(self) -> Tensor:
        return self.probabilities.log()


class MaskedLMTrainer(PretrainingTrainer):
    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Cross-entropy, averaged over all the masked positions of the global batch, plus any side losses."""
        settings, count = self.run.settings, self.counts(inputs, num_items_in_batch)
        tokens, labels = {name: inputs[name] for name in INPUTS if name in inputs}, inputs["labels"]
        side: Batch = {}
        if "negatives" in inputs:
            (total, correct, probabilities), side = self.small_corpus_sums(model, tokens, inputs)
            labels = torch.where(labels == IGNORE, IGNORE, inputs["negatives"]["columns"])
        else:
            total, correct, probabilities = score_masked(model, tokens, inputs["positions"], labels, settings.fast_loss)
        loss = total / count.masked
        self.record("masked_loss", total, per="masked")
        self.record("masked_accuracy", correct, per="masked")
        for name, weight in (("gist_loss", settings.gist_weight), ("overlap_loss", settings.overlap_weight)):
            if name in side:
                loss = loss + weight * side[name] / count.rows
                self.record(name, side[name], per="rows")
        return (loss, Guesses(probabilities, labels)) if return_outputs else loss

    def small_corpus_sums(self, model: Any, tokens: Batch, batch: Batch) -> tuple[Any, Batch]:
        """The last layer and the head run at the first token, the masked ones, and those that overlap asks about."""
        slots, nothing = batch["positions"], batch["positions"][:, :0]
        parts = [torch.zeros_like(slots[:, :1]), slots, batch.get("asked", nothing)]
        states = logits_at(model, tokens, torch.cat(parts, 1), self.run.settings.fast_loss)
        first, masked, asked = states.split([part.shape[1] for part in parts], 1)
        ids, bags = wanted_ids(batch["negatives"]), batch.get("batch_labels", nothing).clamp(min=0).flatten()
        with self.accelerator.autocast():
            vectors, biases = self.model.get_output_embeddings()(states, torch.cat([ids, bags]))
            scored = score_sampled(masked, vectors[: len(ids)], biases[: len(ids)], batch["negatives"])
            side = {"gist_loss": gist_loss(first[:, 0], vectors[len(ids) :], batch)} if len(bags) else {}
            if "overlaps" in batch:
                side["overlap_loss"] = overlap_loss(asked, batch["overlaps"])
        return scored, side


def main(argv: list[str] | None = None) -> dict[str, Any]:
    with open_run("pretrain_mlm", argv, Pretrain, extra=Keys) as run:
        if run.finished:
            return run.result
        settings, tokenizer = run.settings, tokenizer_for(run)
        config = config_for(run, tokenizer)
        corpus, held_out = load_corpora(run, tokenizer)

        set_seed(run.args.seed)
        if run.start:
            model = load_weights(AutoModelForMaskedLM, run.start, config, whole=not run.trains)
        else:
            model = AutoModelForMaskedLM.from_config(config)
            small_corpus.initialise([model], run.recipe, corpus, tokenizer, run.data.is_paired)
        tune_encoder(model, settings.fast_layers)
        gist, sampled = bool(settings.gist_weight), settings.sampled_vocabulary
        overlap = bool(settings.overlap_weight and run.data.is_paired and corpus.facts["segments"])
        negatives = small_corpus.negatives(model, corpus, sampled) if sampled or gist or overlap else None

        trainer = MaskedLMTrainer(
            run,
            model,
            negatives,
            gist,
            overlap,
            train_dataset=corpus,
            eval_dataset=held_out,
            data_collator=Masker(tokenizer, settings.mask_rate),
            processing_class=tokenizer,
        )
        if run.trains:
            trainer.train(resume_from_checkpoint=run.checkpoint)
        return trainer.finish(save=lambda weights: model.save_pretrained(run.folder, state_dict=weights))


if __name__ == "__main__":
    sys.exit(exit_status(main))
