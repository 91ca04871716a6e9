"""Finetune for multiple choice: SWAG, HellaSwag, or any table with a context, choices and an answer.

python run_swag.py --model_name_or_path FacebookAI/roberta-base --train_file train.csv --test_file val.csv
"""

import sys
from dataclasses import dataclass
from typing import Any

import selfpretrain.thread_settings  # noqa: F401

# isort: split
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoModelForMultipleChoice, set_seed

from selfpretrain.config.schema import Finetune
from selfpretrain.data.features import INPUTS
from selfpretrain.errors import exit_status
from selfpretrain.models.fast_encoder import tune_encoder
from selfpretrain.tasks import choice
from selfpretrain.training.finetuning import FinetuningTrainer
from selfpretrain.training.initialization import config_for, tokenizer_for
from selfpretrain.training.preparation import encode_task, load_model
from selfpretrain.training.runs.lifecycle import open_run
from selfpretrain.training.trainer import Batch
from selfpretrain_runtime.encoding import Limits, Rows


@dataclass
class Keys:
    """Your own flags, such as `margin: float = 0.0`. Read them as `run.extra.margin`."""


@dataclass
class ChoiceCollator:
    """Fills short rows up with their first choice, and marks the real ones in `choice_mask`."""

    tokenizer: Any

    def __call__(self, rows: list[dict[str, Any]]) -> dict[str, Tensor]:
        counts = torch.tensor([len(row["input_ids"]) for row in rows])
        width = int(counts.max())
        flat = {
            name: [choice for row in rows for choice in row[name] + row[name][:1] * (width - len(row[name]))]
            for name in self.tokenizer.model_input_names
        }
        padded = self.tokenizer.pad(flat, return_tensors="pt")
        batch = {name: values.view(len(rows), width, -1) for name, values in padded.items()}
        batch["choice_mask"] = torch.arange(width) < counts[:, None]
        if "labels" in rows[0]:
            batch["labels"] = torch.tensor([row["labels"] for row in rows])
        return batch


def choice_logits(outputs: Any, batch: Batch) -> Tensor:
    return outputs.logits.float().masked_fill(~batch["choice_mask"].to(outputs.logits.device), float("-inf"))


class ChoiceTrainer(FinetuningTrainer):
    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        outputs = model(**{name: inputs[name] for name in INPUTS if name in inputs})
        [rows] = self.counts(inputs, num_items_in_batch)
        loss = F.cross_entropy(choice_logits(outputs, inputs), inputs["labels"], reduction="sum") / rows
        return (loss, outputs) if return_outputs else loss

    def logits_of(self, batch: Batch) -> Tensor:
        return choice_logits(self.infer(**{name: batch[name] for name in INPUTS if name in batch}), batch)


def main(argv: list[str] | None = None) -> dict[str, Any]:
    with open_run("swag", argv, Finetune, extra=Keys) as run:
        if run.finished:
            return run.result
        settings, tokenizer = run.settings, tokenizer_for(run)
        config = config_for(run, tokenizer)

        set_seed(run.args.seed)
        model = load_model(run, AutoModelForMultipleChoice, config)
        tune_encoder(model, settings.fast_layers, first_token_only=True)

        def encode(batch: Rows) -> Rows:
            rows = choice.encode(tokenizer, batch, Limits(settings.max_seq_length))
            return rows | {"labels": [label or 0 for label in batch["label"]]}  # rows without one are not trained on

        features = encode_task(run, run.data, encode, tokenizer)
        collator = ChoiceCollator(tokenizer)
        trainer = ChoiceTrainer(run, model, features, data_collator=collator, processing_class=tokenizer)
        if run.does("train"):
            trainer.train(resume_from_checkpoint=run.checkpoint)
        return trainer.finish()


if __name__ == "__main__":
    sys.exit(exit_status(main))
