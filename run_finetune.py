"""Finetune on single texts or pairs: classification, multi-label classification or regression.

accelerate launch run_finetune.py recipes/self/qqp.yaml
python run_finetune.py --model_name_or_path FacebookAI/roberta-base --train_file train.csv --test_file test.csv
"""

import sys
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import selfpretrain.thread_settings  # noqa: F401

# isort: split
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoModelForSequenceClassification, DataCollatorWithPadding, set_seed

from selfpretrain.config.schema import Finetune
from selfpretrain.data.features import INPUTS
from selfpretrain.errors import exit_status
from selfpretrain.models.fast_encoder import tune_encoder
from selfpretrain.models.linear_head import LinearHead
from selfpretrain.models.output_scale import OutputScale
from selfpretrain.tasks import text
from selfpretrain.tasks.text_metrics import PROBLEM_TYPES, class_weights, targets
from selfpretrain.training.finetuning import FinetuningTrainer
from selfpretrain.training.initialization import config_for, tokenizer_for
from selfpretrain.training.preparation import encode_task, has_head, load_model, name_classes
from selfpretrain.training.runs.lifecycle import open_run
from selfpretrain.training.runs.run import Run
from selfpretrain.training.trainer import Batch
from selfpretrain_runtime.encoding import Limits, Rows


@dataclass
class Keys:
    """Your own flags, such as `pooling: str = "first"`. Read them as `run.extra.pooling`."""


class TextTrainer(FinetuningTrainer):
    @cached_property
    def weights(self) -> Tensor | None:
        """For --class_weights. They come from the whole training split, so no batch changes their scale."""
        if not (self.run.settings.class_weights and self.train_dataset):
            return None
        task = self.run.data
        truth = targets(task.kind, self.train_dataset.split.labels, task.class_ids, len(task.classes))
        return torch.tensor(class_weights(task.kind, truth, len(task.classes)), device=self.args.device)

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Summed over this pass and divided by the rows of the global batch, so every layout makes the same update."""
        outputs = model(**{name: inputs[name] for name in INPUTS if name in inputs})
        logits, labels, kind = outputs.logits.float(), inputs["labels"], self.run.data.kind
        if kind == "regression":
            losses = F.mse_loss(logits[:, 0], labels, reduction="none")
        elif kind == "multilabel":
            ticks = F.binary_cross_entropy_with_logits(logits, labels, pos_weight=self.weights, reduction="none")
            losses = ticks.mean(1)
        else:
            smoothing = self.args.label_smoothing_factor if self.weights is None else 0
            losses = F.cross_entropy(logits, labels, self.weights, reduction="none", label_smoothing=smoothing)
        [rows] = self.counts(inputs, num_items_in_batch)
        loss = losses.sum() / rows
        return (loss, outputs) if return_outputs else loss


def training_heads(run: Run[Finetune], model: Any) -> list[Any]:
    """Changes to the head that last while it trains. Each is folded into the weights, so the saved model is stock."""
    heads: list[Any] = [LinearHead(model)] if run.settings.linear_head else []
    if run.data.kind == "regression" and (heads or not has_head(model.config, "SequenceClassification")):
        labels = run.data.finetuning_rows("train", run.recipe).labels
        heads.insert(0, OutputScale(model, labels, run.settings.label_scale))
    return heads


def main(argv: list[str] | None = None) -> dict[str, Any]:
    with open_run("finetune", argv, Finetune, extra=Keys) as run:
        if run.finished:
            return run.result
        settings, task, tokenizer = run.settings, run.data, tokenizer_for(run)
        config = config_for(run, tokenizer)
        name_classes(run, task, config, head="SequenceClassification")
        config.problem_type = PROBLEM_TYPES[task.kind]
        if settings.class_weights or task.kind != "classification":
            run.warn_unread("label_smoothing_factor", " with class_weights, several labels or numbers")
        if not settings.windows:
            run.warn_unread("doc_stride", " without --windows")

        set_seed(run.args.seed)
        model = load_model(run, AutoModelForSequenceClassification, config)
        tune_encoder(model, settings.fast_layers, first_token_only=True)
        heads = training_heads(run, model) if run.does("train") else []

        def encode(batch: Rows, ends: bool = False) -> Rows:
            limits = Limits(settings.max_seq_length, settings.doc_stride, settings.windows, ends)
            rows = text.encode(tokenizer, batch, limits)
            labels = targets(task.kind, batch["label"], task.class_ids, config.num_labels)
            return rows | {"labels": labels[rows["example"]].tolist()}

        for_training = partial(encode, ends=True) if settings.train_on_ends else None
        features = encode_task(run, run.data, encode, tokenizer, for_training)
        collator = DataCollatorWithPadding(tokenizer)
        trainer = TextTrainer(run, model, features, data_collator=collator, processing_class=tokenizer)
        if run.does("train"):
            trainer.train(resume_from_checkpoint=run.checkpoint)
        return trainer.finish(*(head.fold for head in heads))


if __name__ == "__main__":
    sys.exit(exit_status(main))
