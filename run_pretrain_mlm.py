"""Pretrain a masked language model such as RoBERTa or BERT, from random weights or from a checkpoint.

accelerate launch run_pretrain_mlm.py recipes/self/qqp.yaml --model roberta-base
python run_pretrain_mlm.py --model_name_or_path FacebookAI/roberta-base --train_file tickets.csv
"""

import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

# This stops torch's idle threads from spinning. It works only if it comes before torch is imported.
import selfpretrain.thread_settings  # noqa: F401

# isort: split
import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForMaskedLM, HfArgumentParser, TrainingArguments, set_seed
from transformers.hf_argparser import HfArg

from selfpretrain.data.corpus.sequences import Corpus
from selfpretrain.data.features import INPUTS
from selfpretrain.errors import exit_status
from selfpretrain.models import small_corpus
from selfpretrain.models.fast_encoder import use_fast_layers
from selfpretrain.models.loading import load_weights
from selfpretrain.models.masks import choose_targets, masked_rows, ordinary_tokens
from selfpretrain.models.small_corpus.cloze_questions import cloze_loss
from selfpretrain.models.small_corpus.sampled_vocabulary import score_sampled, wanted_ids
from selfpretrain.models.small_corpus.side_losses import gist_loss, overlap_loss
from selfpretrain.models.vocabulary_loss import logits_at, score_masked
from selfpretrain.training.evaluation import SplitPrediction
from selfpretrain.training.initialization import config_for, load_pretraining_datasets, tokenizer_for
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

    fast_loss: bool = HfArg(help="Compute the vocabulary's logits only at the masked positions.")
    sampled_vocabulary: int | None = HfArg(help="Use a sampled softmax with this many negative tokens.")
    gist_weight: float | None = HfArg(help="Weight of the loss that matches the first token to its row's masked words.")
    overlap_weight: float | None = HfArg(help="Weight of the loss that asks whether a word is in the other segment.")
    cloze_weight: float | None = HfArg(help="Weight of the loss that finds the answers of made-up questions.")


@dataclass(kw_only=True)
class DataArguments(CommonDataArguments):
    """Flags of the data and its preprocessing."""

    mlm_probability: float = HfArg(help="The share of tokens to mask. In a recipe, its name is mask_rate.")


class MaskingCollator:
    """BERT's masking. Of the chosen tokens, 80% become [MASK], 10% become a random token and 10% stay."""

    step = 0  # the number of updates so far, for a schedule. It is set before each call, and is 0 in evaluation.

    def __init__(self, tokenizer: Any, mlm_probability: float) -> None:
        self.mlm_probability = mlm_probability
        self.mask_id = tokenizer.mask_token_id
        self.is_ordinary = ordinary_tokens(tokenizer)  # by token id: False for special tokens, which are never masked
        self.ordinary_ids = np.flatnonzero(self.is_ordinary)

    def __call__(self, rows: dict[str, np.ndarray], noise: np.ndarray) -> Batch:
        """Mask a padded batch. `positions` and `labels` in the result have one slot for each chosen token.

        `noise` is [rows, 4, length] of uniform random numbers, which follow from the seed and the step.
        Take all randomness from it, or a resumed run will differ from an unbroken one.
        """
        input_ids = rows["input_ids"]
        priority, action, draw, _ = noise.swapaxes(0, 1)  # the fourth picks the tokens of the overlap loss

        # Choose the tokens with the lowest priority. Their number is rounded up or down at random, as in fairseq.
        wanted = np.floor(self.mlm_probability * rows["attention_mask"].sum(1) + draw[:, -1])
        most = int(self.mlm_probability * input_ids.shape[1] + 1)
        positions, labels = choose_targets(input_ids, self.is_ordinary[input_ids], priority, wanted, most)

        action, draw = action[:, : positions.shape[1]], draw[:, : positions.shape[1]]
        random_ids = self.ordinary_ids[(draw.astype(np.float64) * len(self.ordinary_ids)).astype(np.int64)]
        shown_ids = np.select([action < 0.8, action < 0.9], [self.mask_id, random_ids], labels)
        return masked_rows(rows, positions, labels, shown_ids)


class MaskedLMPredictions(NamedTuple):
    """The outputs of `compute_loss`, which `trainer.predict` collects."""

    probabilities: Tensor  # [rows, slots, tokens]: over the vocabulary, or over the tokens of a sampled softmax
    labels: Tensor  # [rows, slots]: the index of the right token among those

    @property
    def logits(self) -> Tensor:
        return self.probabilities.log()


class MaskedLMTrainer(PretrainingTrainer):
    """A Trainer with the masked-LM loss, and the small models' auxiliary losses."""

    model_args: ModelArguments

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Return this pass's share of the mean cross-entropy over the global batch, plus any auxiliary losses."""
        encoder_inputs, labels = {name: inputs[name] for name in INPUTS if name in inputs}, inputs["labels"]
        auxiliary_sums: dict[str, Tensor] = {}
        if "negatives" in inputs:
            scores, auxiliary_sums = self.sampled_softmax_losses(model, encoder_inputs, inputs)
            labels = torch.where(labels == IGNORE, IGNORE, inputs["negatives"]["columns"])
        else:
            scores = score_masked(model, encoder_inputs, inputs["positions"], labels, self.model_args.fast_loss)
        loss_sum, correct, probabilities = scores

        # Sum each term over this pass, and divide it by its count (`masked`, `tokens` or `rows`) over all passes and
        # processes. The update is then the same with any gradient accumulation, and on any number of GPUs.
        counts = self.counts(inputs, num_items_in_batch)
        loss = loss_sum / counts.masked
        self.record("masked_loss", loss_sum, per="masked")  # for the log, and for `compute_metrics`
        self.record("masked_accuracy", correct, per="masked")
        weights: dict[str, Any] = {
            "gist_loss": self.model_args.gist_weight,
            "overlap_loss": self.model_args.overlap_weight,
            "cloze_loss": self.model_args.cloze_weight,
        }
        for name, auxiliary_sum in auxiliary_sums.items():
            loss = loss + weights[name] * auxiliary_sum / counts.rows
            self.record(name, auxiliary_sum, per="rows")
        return (loss, MaskedLMPredictions(probabilities, labels)) if return_outputs else loss

    def sampled_softmax_losses(self, model: Any, encoder_inputs: Batch, batch: Batch) -> tuple[Any, dict[str, Tensor]]:
        """Return what `score_masked` does, but by sampled softmax, and the sums of the auxiliary losses.

        After the collator, the Trainer has added these to the batch:
        - `negatives`: the token ids that the softmax runs over, and in `columns` each label's index among them.
          Without `sampled_vocabulary`, they are the whole vocabulary.
        - `batch_labels`, for the gist loss: the masked words of every row in the global batch.
        - `asked` and `overlaps`, for the overlap loss: some positions, and whether their word is in the other segment.
        - `answers`, for the cloze loss: the first and the last token of the answer to each row's made-up question.
        """
        # The last layer runs only where a loss reads it. The cloze loss reads every token.
        positions, empty = batch["positions"], batch["positions"][:, :0]
        rows, length = batch["input_ids"].shape
        everywhere = torch.arange(length, device=positions.device).expand(rows, -1) if "answers" in batch else empty
        groups = [torch.zeros_like(positions[:, :1]), positions, batch.get("asked", empty), everywhere]
        # `small_corpus.negatives` has made the output layer return its input, so these are still hidden states.
        states = logits_at(model, encoder_inputs, torch.cat(groups, 1), self.model_args.fast_loss)
        first_states, masked_states, overlap_states, all_states = states.split([group.shape[1] for group in groups], 1)

        # Given token ids, that layer returns their rows of its weight and bias, in the dtype of `states`.
        softmax_ids, gist_ids = wanted_ids(batch["negatives"]), batch.get("batch_labels", empty).clamp(min=0).flatten()
        size, auxiliary_sums = len(softmax_ids), {}
        with self.accelerator.autocast():
            vectors, biases = self.model.get_output_embeddings()(states, torch.cat([softmax_ids, gist_ids]))
            scores = score_sampled(masked_states, vectors[:size], biases[:size], batch["negatives"])
            if len(gist_ids):
                auxiliary_sums["gist_loss"] = gist_loss(first_states[:, 0], vectors[size:], batch)
            if "overlaps" in batch:
                auxiliary_sums["overlap_loss"] = overlap_loss(overlap_states, batch["overlaps"])
            if "answers" in batch:
                auxiliary_sums["cloze_loss"] = cloze_loss(all_states, batch["attention_mask"], batch["answers"])
        return scores, auxiliary_sums


def compute_metrics(prediction: SplitPrediction) -> dict[str, float]:
    """Return what `compute_loss` recorded, and the perplexity. With a sampled softmax, both are estimates."""
    metrics = prediction.task_metrics
    return metrics | {"perplexity": float(np.exp(metrics["masked_loss"]))}


def main(argv: list[str] | None = None) -> dict[str, Any]:
    # 1. Arguments: the recipe, then the flags. `open_run` also reads the data, and locks the run's folder.
    parser = HfArgumentParser((ModelArguments, DataArguments, TrainingArguments), description=__doc__)
    with open_run("pretrain_mlm", __file__, parser, argv) as run:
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
            model = load_weights(AutoModelForMaskedLM, checkpoint, config, require_head=not training_args.do_train)
        else:
            model = AutoModelForMaskedLM.from_config(config)
            small_corpus.initialise([model], run.recipe, corpus, tokenizer, run.data.is_paired)
        use_fast_layers(model, model_args.fast_layers)

        # The small models' additions, which docs/method.md explains. The paper's recipes use none of them.
        use_gist = bool(model_args.gist_weight)
        use_overlap = bool(model_args.overlap_weight and run.data.is_paired and corpus.has_segments)
        sampler = None  # draws the negatives of each batch
        if model_args.sampled_vocabulary or use_gist or use_overlap or model_args.cloze_weight:
            sampler = small_corpus.negatives(model, corpus, model_args.sampled_vocabulary)

        # 4. Trainer
        trainer = MaskedLMTrainer(
            model=model,
            args=training_args,
            train_dataset=tokenized_datasets["train"],
            eval_dataset=tokenized_datasets.get("validation"),
            data_collator=MaskingCollator(tokenizer, data_args.mlm_probability),
            processing_class=tokenizer,
            compute_metrics=compute_metrics,
            run=run,
            model_args=model_args,
            export=lambda folder, weights: model.save_pretrained(folder, state_dict=weights),
            sampler=sampler,
            use_gist=use_gist,
            use_overlap=use_overlap,
            use_cloze=bool(model_args.cloze_weight),
        )

        # 5. Train. `finish` then scores the final weights on the validation split, and saves them.
        if training_args.do_train:
            trainer.train(resume_from_checkpoint=run.last_checkpoint)
        return trainer.finish()


if __name__ == "__main__":
    sys.exit(exit_status(main))
