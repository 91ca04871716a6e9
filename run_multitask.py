"""Finetune one encoder on several tasks at once, each with a linear head. Every task is saved as a stock model.

accelerate launch run_pretrain_mlm.py recipes/multitask/default.yaml
accelerate launch run_multitask.py recipes/multitask/default.yaml
"""

import sys
from dataclasses import dataclass
from functools import partial
from typing import Any

# This stops torch's idle threads from spinning. It works only if it comes before torch is imported.
import selfpretrain.thread_settings  # noqa: F401

# isort: split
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
from selfpretrain.data.task import TaskData
from selfpretrain.errors import exit_status
from selfpretrain.models.fast_encoder import use_fast_layers
from selfpretrain.tasks import text
from selfpretrain.tasks.text_metrics import targets
from selfpretrain.training.evaluation import SplitPrediction
from selfpretrain.training.finetuning_data import load_datasets, tokenize_datasets
from selfpretrain.training.heads import load_model
from selfpretrain.training.initialization import config_for, tokenizer_for
from selfpretrain.training.multitask import MultitaskTrainer, combine_tasks, head_slices, set_joint_labels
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

    mixing: str = HfArg(help="The order of the tasks' batches: sequential, alternating or proportional.")
    windows: bool | None = HfArg(help="Read a long text in overlapping windows, and average their logits.")
    doc_stride: int = HfArg(help="The number of tokens that neighbouring windows share.")


class JointTrainer(MultitaskTrainer):
    """A Trainer for batches that each belong to one task, whose name is `inputs["task"]`."""

    model_args: ModelArguments

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Return this pass's share of its task's mean loss. A task's head is its own slice of one linear layer."""
        tasks, task_name, labels = self.run.data.tasks, inputs["task"], inputs["labels"]
        outputs = model(**{name: inputs[name] for name in INPUTS if name in inputs})
        logits = outputs.logits.float()[:, head_slices(tasks)[task_name]]
        if tasks[task_name].kind == "classification":
            mean_loss = F.cross_entropy(logits, labels)
        elif tasks[task_name].kind == "multilabel":
            mean_loss = F.binary_cross_entropy_with_logits(logits, labels.float())
        else:
            mean_loss = F.mse_loss(logits[:, 0], labels.float())
        [rows] = self.counts(inputs, num_items_in_batch)  # of all passes and processes
        loss = mean_loss * len(labels) / rows
        return (loss, outputs) if return_outputs else loss


def compute_metrics(prediction: SplitPrediction) -> dict[str, float]:
    """Return each task's metrics as `TASK/METRIC`, and their `mean`, by which the best checkpoint is picked."""
    return prediction.task_metrics


def main(argv: list[str] | None = None) -> dict[str, Any]:
    # 1. Arguments: the recipe, then the flags. `open_run` also reads the data, and locks the run's folder.
    parser = HfArgumentParser((ModelArguments, DataArguments, TrainingArguments), description=__doc__)
    with open_run("multitask", __file__, parser, argv) as run:
        if run.finished:
            return run.result
        model_args, data_args, training_args = parse_recipe(parser, run)
        tasks = run.data.tasks  # by name

        # 2. Tokenizer and model
        tokenizer = tokenizer_for(run)
        config = config_for(run, tokenizer)
        set_joint_labels(config, tasks)
        set_seed(training_args.seed)
        model = load_model(run, AutoModelForSequenceClassification, config)
        use_fast_layers(model, model_args.fast_layers, first_token_only=True)

        # 3. Data: for each task, a DatasetDict with the columns `text` (a list of one or more texts) and `label`
        def preprocess(task: TaskData, examples: Rows) -> Rows:
            limits = Limits(data_args.max_seq_length, data_args.doc_stride, data_args.windows)
            features = text.encode(tokenizer, examples, limits)
            labels = targets(task.kind, examples["label"], task.class_ids, len(task.classes))
            return features | {"labels": labels[features["example"]].tolist()}

        by_task = {}
        for name, task in tasks.items():
            raw_datasets = load_datasets(run, task)
            by_task[name] = tokenize_datasets(run, raw_datasets, partial(preprocess, task), tokenizer, task=task)
        tokenized_datasets = combine_tasks(run, by_task)

        # 4. Trainer
        trainer = JointTrainer(
            model=model,
            args=training_args,
            train_dataset=tokenized_datasets.get("train"),
            eval_dataset=tokenized_datasets.get("validation"),
            data_collator=DataCollatorWithPadding(tokenizer, padding=data_args.padding),
            processing_class=tokenizer,
            compute_metrics=compute_metrics,
            run=run,
            model_args=model_args,
            mixing=data_args.mixing,
        )

        # 5. Train. `finish` then scores the best checkpoint on the held-out splits, and saves it.
        if training_args.do_train:
            trainer.train(resume_from_checkpoint=run.last_checkpoint)
        return trainer.finish(tokenized_datasets)


if __name__ == "__main__":
    sys.exit(exit_status(main))
