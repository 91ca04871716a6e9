"""Train several tasks on one encoder: whose batch comes when, and one stock model for each task at the end."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from datasets import DatasetDict
from transformers import AutoModelForSequenceClassification

from selfpretrain.data.features import INPUTS, Features, select_columns
from selfpretrain.data.task import TaskData
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.metrics.scored_split import Scored, save_scored
from selfpretrain.tasks.text_metrics import PROBLEM_TYPES
from selfpretrain.training.batches import BatchOrder, EpochOrder, MicroBatch
from selfpretrain.training.evaluation import SplitPrediction
from selfpretrain.training.finetuning import FinetuningTrainer, collate_rows
from selfpretrain.training.heads import check_trainable, set_classes
from selfpretrain.training.runs.run import Run
from selfpretrain.training.trainer import Batch, Weights

MIXING_STREAM = 3  # extends the seed, so that mixing draws other random numbers than `EpochOrder` does


@dataclass
class MultitaskDataset:
    """One split of every task that has it. Rows are numbered straight through the tasks."""

    tasks: dict[str, Features]

    def __post_init__(self) -> None:
        self.lengths = np.concatenate([features.lengths for features in self.tasks.values()])
        self.starts = np.cumsum([0, *map(len, self.tasks.values())])  # the first row number of each task

    def __len__(self) -> int:
        return len(self.lengths)


def combine_tasks(run: Run, by_task: dict[str, DatasetDict]) -> dict[str, MultitaskDataset]:
    """Turn each task's tokenized splits into one dataset for each split."""
    combined = {}
    for split in ("train", "validation", "test"):
        features = {
            name: Features(run.finetuning_splits(run.data.tasks[name])[split], datasets[split])
            for name, datasets in by_task.items()
            if split in datasets
        }
        if features:
            combined[split] = MultitaskDataset(features)
    return combined


def collate_task(datasets: dict[str, Any], starts: np.ndarray, collator: Any, micro_batch: MicroBatch) -> Batch:
    """Collate rows that are numbered through all the tasks, and add the name of the task that they belong to."""
    index = int(np.searchsorted(starts, micro_batch.global_rows[0], side="right")) - 1
    name, within_task = list(datasets)[index], replace(micro_batch, global_rows=micro_batch.global_rows - starts[index])
    return {"task": name, **collate_rows(datasets[name], collator, within_task)}


class MixedOrder:
    """The order of batches that each belong to one task. `mixing` is one of these:

    - sequential: each task's whole epoch, in the recipe's order.
    - proportional: the same batches, shuffled.
    - alternating: one batch of each task in turn, so that smaller tasks repeat until the largest has had its epoch.
    """

    def __init__(self, dataset: MultitaskDataset, batch_size: int, strategy: str, seed: int, mixing: str) -> None:
        self.orders = [EpochOrder(features.lengths, batch_size, strategy, seed) for features in dataset.tasks.values()]
        self.starts, self.seed, self.mixing = dataset.starts, seed, mixing
        steps = [order.steps for order in self.orders]
        self.steps = max(steps) * len(steps) if mixing == "alternating" else sum(steps)

    def epoch(self, number: int) -> np.ndarray:
        by_task = []
        for order, start in zip(self.orders, self.starts, strict=False):
            steps = self.steps // len(self.orders) if self.mixing == "alternating" else order.steps
            repeats = math.ceil(steps / order.steps)
            batches = np.concatenate([order.epoch(number * repeats + repeat) for repeat in range(repeats)])
            by_task.append(start + batches[:steps])
        if self.mixing == "alternating":
            return np.stack(by_task, 1).reshape(self.steps, -1)
        if self.mixing == "proportional":
            return np.random.default_rng([self.seed, number, MIXING_STREAM]).permutation(np.concatenate(by_task))
        return np.concatenate(by_task)


def head_slices(tasks: dict[str, TaskData]) -> dict[str, slice]:
    """Return each task's outputs in the one linear layer that holds all the heads."""
    ends = np.cumsum([len(task.classes) for task in tasks.values()]).tolist()
    return {name: slice(end - len(task.classes), end) for (name, task), end in zip(tasks.items(), ends, strict=True)}


def set_joint_labels(config: Any, tasks: dict[str, TaskData]) -> None:
    """Give the config one label for each `TASK/CLASS`, so that the joint model is a stock classifier too."""
    for task in tasks.values():
        check_trainable(task)
    set_classes(config, [f"{name}/{label}" for name, task in tasks.items() for label in task.classes])


def export_task(folder: Path, joint_config: Any, weights: Weights, task: TaskData, head: slice) -> None:
    """Save the encoder with one task's head as a stock model."""
    config = copy.deepcopy(joint_config)
    set_classes(config, task.classes)
    config.selfpretrain |= {"kind": task.kind, **next(iter(task.splits.values())).text_layout}
    if task.kind == "multilabel":
        config.selfpretrain["cut"] = task.cut
    config.problem_type = PROBLEM_TYPES[task.kind]
    model = AutoModelForSequenceClassification.from_config(config)
    task_weights = {}
    for name, tensor in model.state_dict().items():
        is_output_layer = weights[name].shape != tensor.shape
        task_weights[name] = weights[name][head] if is_output_layer else weights[name]
    model.load_state_dict(task_weights)
    model.save_pretrained(folder)


class MultitaskTrainer(FinetuningTrainer):
    """Each update is one task's batch. The datasets are those of `combine_tasks`."""

    def __init__(self, *, mixing: str, **trainer_arguments: Any) -> None:
        super().__init__(**trainer_arguments)
        self.mixing, self.heads = mixing, head_slices(self.run.data.tasks)

    def lengths_of(self, dataset: MultitaskDataset) -> np.ndarray:
        return dataset.lengths

    def batch_order(self) -> BatchOrder:
        strategy = self.args.train_sampling_strategy
        return MixedOrder(self.train_dataset, self.global_batch_size, strategy, self.order_seed, self.mixing)

    def batch_builder(self) -> Callable[[MicroBatch], Batch]:
        columns, tasks = INPUTS + self.target_columns, self.train_dataset.tasks
        datasets = {name: select_columns(features.dataset, columns) for name, features in tasks.items()}
        return partial(collate_task, datasets, self.train_dataset.starts, self.data_collator)

    def score(self, dataset: MultitaskDataset) -> tuple[list[np.ndarray], Scored]:
        """Return the logits of all the heads for every row, and each task's metrics with their mean."""
        all_logits, scored, main_scores = [], Scored({}, []), []
        for name, features in dataset.tasks.items():
            task, logits = self.run.data.tasks[name], self.predict_logits(features.dataset)
            all_logits += logits
            scored.parts[name] = result = self.score_logits(task, features, [row[self.heads[name]] for row in logits])
            scored.metrics |= {f"{name}/{metric}": value for metric, value in result.metrics.items()}
            if result.metrics:
                main_scores.append(result.metrics[KINDS[task.kind].metric(task.metric)])
        if main_scores:
            scored.metrics["mean"] = fmean(main_scores)
        return all_logits, scored

    def as_prediction(self, dataset: Any, logits: list[np.ndarray], scored: Scored | None) -> SplitPrediction:
        """The tasks' labels have different shapes, so `label_ids` is None."""
        assert scored
        return SplitPrediction(dict(scored.metrics), lambda: (logits, []), has_labels=bool(scored.metrics))

    def calibrate(self, validation: MultitaskDataset) -> tuple[list[np.ndarray], Scored]:
        """Fit one temperature for each task's head."""
        temperatures = np.ones(self.model.config.num_labels, np.float32)
        for name, features in validation.tasks.items():
            logits = [row[self.heads[name]] for row in self.predict_logits(features.dataset)]
            temperatures[self.heads[name]] = self.fit_temperature(self.run.data.tasks[name], features, logits)
        self.temperatures = temperatures
        return self.score(validation)

    def split_details(self, datasets: dict[str, MultitaskDataset]) -> dict[str, Any]:
        rows, truncated = {}, {}
        for split, dataset in datasets.items():
            rows[split] = {name: len(features.split) for name, features in dataset.tasks.items()}
            truncated[split] = {name: features.truncated_share for name, features in dataset.tasks.items()}
        return {"rows": rows, "cut_share": truncated}

    def save_outputs(self, weights: Weights, scored: dict[str, Scored]) -> None:
        """Save the joint model, and each task's model and predictions in `tasks/NAME`."""
        self.model.save_pretrained(self.run.folder, state_dict=dict(weights))
        for name, task in self.run.data.tasks.items():
            folder = self.run.folder / "tasks" / name
            export_task(folder, self.model.config, weights, task, self.heads[name])
            self.processing_class.save_pretrained(folder)
            for split, result in scored.items():
                if name in result.parts:
                    save_scored(folder, split, self.run.finetuning_splits(task)[split].ids, result.parts[name])
