"""Pretrain a masked language model such as RoBERTa or BERT, from random weights or from a checkpoint.

accelerate launch run_pretrain_mlm.py recipes/self/qqp.yaml --model roberta-base
python run_pretrain_mlm.py --model_name_or_path FacebookAI/roberta-base --train_file tickets.csv
"""

import sys
from collections.abc import Callable
from typing import Any

from transformers import AutoModelForMaskedLM

from selfpretrain.errors import exit_status
from selfpretrain.modeling.fast_encoder import tune_encoder
from selfpretrain.modeling.loading import load_weights
from selfpretrain.modeling.masking import Masker
from selfpretrain.modeling.vocabulary_loss import score_masked
from selfpretrain.training.lifecycle import run_script
from selfpretrain.training.pretraining import PretrainingTrainer, Sums, load_corpora, start_from_counts
from selfpretrain.training.run import Run
from selfpretrain.training.trainer import Batch


class MaskedLMTrainer(PretrainingTrainer):
    """Cross-entropy at the masked positions, averaged over all of them in the global batch."""

    def sums(self, model: Callable[..., Any], batch: Batch) -> Sums:
        inputs = {name: values for name, values in batch.items() if name not in ("positions", "labels")}
        loss, correct, _ = score_masked(model, inputs, batch["positions"], batch["labels"], self.run.settings.fast_loss)
        return {"loss": loss, "correct": correct}

    def loss_from(self, sums: Sums, masked: Any, tokens: Any) -> Any:
        return sums["loss"] / masked

    def health(self, sums: Sums) -> dict[str, float]:
        return {"masked_accuracy": sums["correct"] / sums["masked"]}


def pretrain(run: Run) -> None:
    settings = run.recipe.pretrain
    tokenizer = run.load_tokenizer()
    config = run.load_config(tokenizer)
    corpus, held_out = load_corpora(run, tokenizer)

    if run.start:
        model = load_weights(AutoModelForMaskedLM, run.start, config)
    else:
        model = AutoModelForMaskedLM.from_config(config)
    start_from_counts(run, model, corpus)
    tune_encoder(model, settings.fast_layers)

    trainer = MaskedLMTrainer(
        run,
        model,
        train_dataset=corpus,
        eval_dataset=held_out,
        # Of the chosen tokens 80% are hidden, 10% are swapped for a random one and 10% are left.
        data_collator=Masker(tokenizer, "mlm", settings.mask_rate, mask_share=0.8, random_share=0.1),
        processing_class=tokenizer,
    )
    trainer.train(resume_from_checkpoint=run.checkpoint)
    trainer.finish(lambda weights: model.save_pretrained(run.folder, state_dict=weights))


def main(argv: list[str] | None = None) -> dict[str, Any]:
    return run_script("pretrain_mlm", pretrain, argv)


if __name__ == "__main__":
    sys.exit(exit_status(main))
