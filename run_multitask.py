"""Finetune one encoder on several tasks at once, each with a linear head. Every task is saved as a stock model.

accelerate launch run_pretrain_mlm.py recipes/multitask/default.yaml
accelerate launch run_multitask.py recipes/multitask/default.yaml
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

import selfpretrain.thread_settings  # noqa: F401

# isort: split
from torch.nn import functional as F
from transformers import AutoModelForSequenceClassification, DataCollatorWithPadding, set_seed

from selfpretrain.config.schema import Finetune
from selfpretrain.data.features import INPUTS
from selfpretrain.data.task import TaskData
from selfpretrain.errors import exit_status
from selfpretrain.models.fast_encoder import tune_encoder
from selfpretrain.tasks import KINDS, text
from selfpretrain.tasks.metrics.scored_split import Scored, save_scored
from selfpretrain.tasks.text_metrics import targets
from selfpretrain.training.batches import Plan, Share
from selfpretrain.training.finetuning import FinetuningTrainer
from selfpretrain.training.initialization import config_for, tokenizer_for
from selfpretrain.training.multitask import MixedPlan, TaskFeatures, export_task, head_slices
from selfpretrain.training.preparation import check_own_classes, encode_task, load_model, set_classes
from selfpretrain.training.runs.lifecycle import open_run
from selfpretrain.training.trainer import Batch
from selfpretrain_runtime.encoding import Limits, Rows


@dataclass
class Keys:
    """Your own flags, such as `regression_weight: float = 1.0`. Read them as `run.extra.regression_weight`."""


class MultitaskTrainer(FinetuningTrainer):
    """Each update is one task's batch. The checkpoint is picked by the mean of the tasks' validation metrics."""

    def batch_plan(self) -> Plan:
        settings, order = self.run.settings, self.args.train_sampling_strategy
        return MixedPlan(self.train_dataset, settings.batch_size, order, self.order_seed, settings.mixing)

    def batch_builder(self) -> Callable[[Share], Any]:
        return partial(self.train_dataset.batch, self.data_collator)

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """A task's head is its own columns of one linear layer."""
        name, labels, tasks = inputs["task"], inputs["labels"], self.run.data.tasks
        outputs = model(**{key: inputs[key] for key in INPUTS if key in inputs})
        logits = outputs.logits.float()[:, head_slices(tasks)[name]]
        if tasks[name].kind == "classification":
            mean = F.cross_entropy(logits, labels)
        elif tasks[name].kind == "multilabel":
            mean = F.binary_cross_entropy_with_logits(logits, labels.float())
        else:
            mean = F.mse_loss(logits[:, 0], labels.float())
        [rows] = self.counts(inputs, num_items_in_batch)
        loss = mean * len(labels) / rows
        return (loss, outputs) if return_outputs else loss

    def score_split(self, features: TaskFeatures) -> Scored:
        tasks, scored, leading = self.run.data.tasks, Scored({}, []), []
        for name, part in features.parts.items():
            task, head = tasks[name], head_slices(tasks)[name]
            scored.parts[name] = own = self.score_logits(task, part, [row[head] for row in self.predict_logits(part)])
            scored.metrics |= {f"{name}/{metric}": value for metric, value in own.metrics.items()}
            leading += [own.metrics[KINDS[task.kind].metric(task.metric)]] if own.metrics else []
        scored.metrics |= {"mean": fmean(leading)} if leading else {}
        return scored

    def save_outputs(self, weights: dict[str, Any], scored: dict[str, Scored]) -> None:
        self.model.save_pretrained(self.run.folder, state_dict=dict(weights))
        for name, head in head_slices(self.run.data.tasks).items():
            folder = self.run.folder / "tasks" / name
            export_task(folder, self.model.config, weights, self.run.data.tasks[name], head)
            self.processing_class.save_pretrained(folder)
            for role, result in scored.items():
                if name in result.parts:
                    save_scored(folder, role, self.features[role].parts[name].split.ids, result.parts[name])


def main(argv: list[str] | None = None) -> dict[str, Any]:
    with open_run("multitask", argv, Finetune, extra=Keys) as run:
        if run.finished:
            return run.result
        settings, tasks, tokenizer = run.settings, run.data.tasks, tokenizer_for(run)
        config = config_for(run, tokenizer)
        for task in tasks.values():
            check_own_classes(task)
        set_classes(config, [f"{name}/{label}" for name, task in tasks.items() for label in task.classes])

        set_seed(run.args.seed)
        model = load_model(run, AutoModelForSequenceClassification, config)
        tune_encoder(model, settings.fast_layers, first_token_only=True)

        def encode(task: TaskData, batch: Rows) -> Rows:
            rows = text.encode(tokenizer, batch, Limits(settings.max_seq_length, settings.doc_stride, settings.windows))
            labels = targets(task.kind, batch["label"], task.class_ids, len(task.classes))
            return rows | {"labels": labels[rows["example"]].tolist()}

        encoded = {name: encode_task(run, task, partial(encode, task), tokenizer) for name, task in tasks.items()}
        features = {
            role: TaskFeatures(parts)
            for role in ("train", "validation", "test")
            if (parts := {name: splits[role] for name, splits in encoded.items() if role in splits})
        }
        collator = DataCollatorWithPadding(tokenizer)
        trainer = MultitaskTrainer(run, model, features, data_collator=collator, processing_class=tokenizer)
        if run.does("train"):
            trainer.train(resume_from_checkpoint=run.checkpoint)
        return trainer.finish()


if __name__ == "__main__":
    sys.exit(exit_status(main))
