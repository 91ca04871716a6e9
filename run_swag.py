"""Finetune for multiple choice: SWAG, HellaSwag, or any table with a context, choices and an answer.

python run_swag.py --model_name_or_path FacebookAI/roberta-base --train_file train.csv --test_file val.csv
"""

import sys
from dataclasses import dataclass
from typing import Any

# This stops torch's idle threads from spinning. It works only if it comes before torch is imported.
import selfpretrain.thread_settings  # noqa: F401

# isort: split
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoModelForMultipleChoice, HfArgumentParser, TrainingArguments, set_seed

from selfpretrain.data.features import INPUTS
from selfpretrain.errors import exit_status
from selfpretrain.models.fast_encoder import use_fast_layers
from selfpretrain.tasks import choice
from selfpretrain.training.evaluation import SplitPrediction
from selfpretrain.training.finetuning import FinetuningTrainer
from selfpretrain.training.finetuning_data import load_datasets, tokenize_datasets
from selfpretrain.training.heads import load_model
from selfpretrain.training.initialization import config_for, tokenizer_for
from selfpretrain.training.runs.lifecycle import open_run
from selfpretrain.training.script_arguments import CommonDataArguments, CommonModelArguments, parse_recipe
from selfpretrain.training.trainer import Batch
from selfpretrain_runtime.encoding import Limits, Rows


@dataclass(kw_only=True)
class ModelArguments(CommonModelArguments):
    """Flags of the model and its loss.

    These fields have no default, and get their values from the recipe. To add a flag, write a field that has a
    default, such as `my_weight: float = 0.0`.
    """


@dataclass(kw_only=True)
class DataArguments(CommonDataArguments):
    """Flags of the data and its preprocessing."""


@dataclass
class ChoiceCollator:
    """Pad rows that have different numbers of choices. `choice_mask` marks the real choices."""

    tokenizer: Any
    padding: str

    def __call__(self, rows: list[dict[str, Any]]) -> dict[str, Tensor]:
        choice_counts = torch.tensor([len(row["input_ids"]) for row in rows])
        most_choices = int(choice_counts.max())
        flattened: dict[str, list[Any]] = {name: [] for name in self.tokenizer.model_input_names}
        for row in rows:
            for name, sequences in flattened.items():
                filler = [row[name][0]] * (most_choices - len(row[name]))  # copies of the first choice
                sequences += row[name] + filler
        padded = self.tokenizer.pad(flattened, padding=self.padding, return_tensors="pt")
        batch = {name: values.view(len(rows), most_choices, -1) for name, values in padded.items()}
        batch["choice_mask"] = torch.arange(most_choices) < choice_counts[:, None]
        if "labels" in rows[0]:
            batch["labels"] = torch.tensor([row["labels"] for row in rows])
        return batch


def choice_logits(outputs: Any, batch: Batch) -> Tensor:
    """Return [rows, choices] logits, in which the filler choices cannot win."""
    return outputs.logits.float().masked_fill(~batch["choice_mask"].to(outputs.logits.device), float("-inf"))


class ChoiceTrainer(FinetuningTrainer):
    """A Trainer whose softmax runs over each row's real choices."""

    model_args: ModelArguments

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Return this pass's share of the mean loss over the global batch."""
        outputs = model(**{name: inputs[name] for name in INPUTS if name in inputs})
        [rows] = self.counts(inputs, num_items_in_batch)  # of all passes and processes
        loss = F.cross_entropy(choice_logits(outputs, inputs), inputs["labels"], reduction="sum") / rows
        return (loss, outputs) if return_outputs else loss

    def logits_of(self, batch: Batch) -> Tensor:
        """Return the logits that evaluation decodes."""
        return choice_logits(self.infer(**{name: batch[name] for name in INPUTS if name in batch}), batch)


def compute_metrics(prediction: SplitPrediction) -> dict[str, float]:
    """Return the accuracy.

    For a metric of your own, `prediction.predictions` and `prediction.label_ids` are as in transformers.
    """
    return prediction.task_metrics


def main(argv: list[str] | None = None) -> dict[str, Any]:
    # 1. Arguments: the recipe, then the flags. `open_run` also reads the data, and locks the run's folder.
    parser = HfArgumentParser((ModelArguments, DataArguments, TrainingArguments), description=__doc__)
    with open_run("swag", __file__, parser, argv) as run:
        if run.finished:
            return run.result
        model_args, data_args, training_args = parse_recipe(parser, run)

        # 2. Tokenizer and model
        tokenizer = tokenizer_for(run)
        config = config_for(run, tokenizer)
        set_seed(training_args.seed)
        model = load_model(run, AutoModelForMultipleChoice, config)
        use_fast_layers(model, model_args.fast_layers, first_token_only=True)

        # 3. Data: a DatasetDict with the columns `context`, `choices` and `label` (the right choice, from 0)
        raw_datasets = load_datasets(run)

        def preprocess(examples: Rows) -> Rows:
            features = choice.encode(tokenizer, examples, Limits(data_args.max_seq_length))
            # A test row may have no label. It is only predicted, so the 0 that stands in for it is never read.
            return features | {"labels": [label or 0 for label in examples["label"]]}

        tokenized_datasets = tokenize_datasets(run, raw_datasets, preprocess, tokenizer)

        # 4. Trainer
        trainer = ChoiceTrainer(
            model=model,
            args=training_args,
            train_dataset=tokenized_datasets.get("train"),
            eval_dataset=tokenized_datasets.get("validation"),
            data_collator=ChoiceCollator(tokenizer, data_args.padding),
            processing_class=tokenizer,
            compute_metrics=compute_metrics,
            run=run,
            model_args=model_args,
        )

        # 5. Train. `finish` then scores the best checkpoint on the held-out splits, and saves it.
        if training_args.do_train:
            trainer.train(resume_from_checkpoint=run.last_checkpoint)
        return trainer.finish(tokenized_datasets)


if __name__ == "__main__":
    sys.exit(exit_status(main))
