"""Finetune on single texts or pairs: classification, multi-label classification or regression.

accelerate launch run_finetune.py recipes/self/qqp.yaml
python run_finetune.py --arm random --train_file train.csv
python run_finetune.py --model_name_or_path FacebookAI/roberta-base --train_file train.csv --test_file test.csv
python run_finetune.py --model_name_or_path google-bert/bert-base-cased --task_name mrpc --do_train --do_eval
"""

import sys
from dataclasses import dataclass
from functools import partial
from typing import Any

# This stops torch's idle threads from spinning. It works only if it comes before torch is imported.
import selfpretrain.thread_settings  # noqa: F401

# isort: split
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import (
    AutoModelForSequenceClassification,
    DataCollatorWithPadding,
    HfArgumentParser,
    TrainingArguments,
    set_seed,
)
from transformers.hf_argparser import HfArg

from selfpretrain.data.features import INPUTS
from selfpretrain.errors import exit_status
from selfpretrain.models.fast_encoder import use_fast_layers
from selfpretrain.models.linear_head import LinearHead
from selfpretrain.models.output_scale import OutputScale
from selfpretrain.tasks import text
from selfpretrain.tasks.text_metrics import PROBLEM_TYPES, class_weights, targets
from selfpretrain.training.evaluation import SplitPrediction
from selfpretrain.training.finetuning import FinetuningTrainer
from selfpretrain.training.finetuning_data import load_datasets, tokenize_datasets
from selfpretrain.training.heads import has_head, load_model, set_labels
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

    linear_head: bool | None = HfArg(help="Train one linear layer on the first token, and save it as a stock head.")
    class_weights: bool | None = HfArg(help="Weight the loss so that every class counts equally.")
    label_scale: float | None = HfArg(help="Divide regression labels by this number during training.")


@dataclass(kw_only=True)
class DataArguments(CommonDataArguments):
    """Flags of the data and its preprocessing."""

    windows: bool | None = HfArg(help="Read a long text in overlapping windows, and average their logits.")
    doc_stride: int = HfArg(help="The number of tokens that neighbouring windows share.")
    train_on_ends: bool | None = HfArg(help="Truncate a long training text in its middle, and keep both ends.")


class TextTrainer(FinetuningTrainer):
    """A Trainer with the loss for classes, for sets of labels and for numbers."""

    model_args: ModelArguments

    def __init__(self, loss_weights: Tensor | None, **trainer_arguments: Any) -> None:
        super().__init__(**trainer_arguments)
        self.loss_weights = loss_weights

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Return this pass's share of the mean loss over the global batch."""
        outputs = model(**{name: inputs[name] for name in INPUTS if name in inputs})
        logits, labels, weights = outputs.logits.float(), inputs["labels"], self.loss_weights
        if self.model.config.problem_type == "regression":
            losses = F.mse_loss(logits[:, 0], labels, reduction="none")
        elif self.model.config.problem_type == "multi_label_classification":
            binary_losses = F.binary_cross_entropy_with_logits(logits, labels, pos_weight=weights, reduction="none")
            losses = binary_losses.mean(1)
        else:
            smoothing = self.args.label_smoothing_factor if weights is None else 0
            losses = F.cross_entropy(logits, labels, weights, reduction="none", label_smoothing=smoothing)
        # Sum each term over this pass, and divide it by the rows of all passes and processes. The update is then the
        # same with any gradient accumulation, and on any number of GPUs.
        [rows] = self.counts(inputs, num_items_in_batch)
        loss = losses.sum() / rows
        return (loss, outputs) if return_outputs else loss


def compute_metrics(prediction: SplitPrediction) -> dict[str, float]:
    """Return the task's metrics, such as accuracy, after the logits of each text's windows are averaged.

    Their `loss` is computed from the logits too, so it has none of the terms that you add to `compute_loss`.
    For a metric of your own, `prediction.predictions` and `prediction.label_ids` are as in transformers.
    """
    return prediction.task_metrics


def main(argv: list[str] | None = None) -> dict[str, Any]:
    # 1. Arguments: the recipe, then the flags. `open_run` also reads the data, and locks the run's folder.
    parser = HfArgumentParser((ModelArguments, DataArguments, TrainingArguments), description=__doc__)
    with open_run("finetune", __file__, parser, argv) as run:
        if run.finished:
            return run.result
        model_args, data_args, training_args = parse_recipe(parser, run)
        task = run.data  # its kind and its classes
        if model_args.class_weights or task.kind != "classification":
            run.warn_unread("label_smoothing_factor", " with class_weights, several labels or numbers")
        if not data_args.windows:
            run.warn_unread("doc_stride", " without --windows")

        # 2. Tokenizer and model
        tokenizer = tokenizer_for(run)
        config = config_for(run, tokenizer)
        set_labels(run, config)
        config.problem_type = PROBLEM_TYPES[task.kind]
        set_seed(training_args.seed)
        model = load_model(run, AutoModelForSequenceClassification, config)
        use_fast_layers(model, model_args.fast_layers, first_token_only=True)

        # 3. Data: a DatasetDict with the columns `text` (a list of one or more texts) and `label`
        raw_datasets = load_datasets(run)

        def preprocess(examples: Rows, keep_ends: bool = False) -> Rows:
            limits = Limits(data_args.max_seq_length, data_args.doc_stride, data_args.windows, keep_ends)
            features = text.encode(tokenizer, examples, limits)
            labels = targets(task.kind, examples["label"], task.class_ids, config.num_labels)
            return features | {"labels": labels[features["example"]].tolist()}

        preprocess_train = partial(preprocess, keep_ends=True) if data_args.train_on_ends else None
        tokenized_datasets = tokenize_datasets(run, raw_datasets, preprocess, tokenizer, preprocess_train)

        # These change the head only while it trains. Each is folded into the weights, so that a stock model is saved.
        head_changes: list[Any] = []
        if training_args.do_train and model_args.linear_head:
            head_changes.append(LinearHead(model))
        is_new_head = model_args.linear_head or not has_head(model.config, "SequenceClassification")
        if training_args.do_train and task.kind == "regression" and is_new_head:
            head_changes.insert(0, OutputScale(model, list(raw_datasets["train"]["label"][:]), model_args.label_scale))

        loss_weights = None
        if training_args.do_train and model_args.class_weights:
            train_labels = targets(task.kind, raw_datasets["train"]["label"][:], task.class_ids, config.num_labels)
            weights = class_weights(task.kind, train_labels, config.num_labels)
            loss_weights = torch.tensor(weights, device=training_args.device)

        # 4. Trainer
        trainer = TextTrainer(
            model=model,
            args=training_args,
            train_dataset=tokenized_datasets.get("train"),
            eval_dataset=tokenized_datasets.get("validation"),
            data_collator=DataCollatorWithPadding(tokenizer, padding=data_args.padding),
            processing_class=tokenizer,
            compute_metrics=compute_metrics,
            run=run,
            model_args=model_args,
            loss_weights=loss_weights,
        )

        # 5. Train. `finish` then scores the best checkpoint on the held-out splits, and saves it.
        if training_args.do_train:
            trainer.train(resume_from_checkpoint=run.last_checkpoint)
        return trainer.finish(tokenized_datasets, before_saving=[change.fold for change in head_changes])


if __name__ == "__main__":
    sys.exit(exit_status(main))
