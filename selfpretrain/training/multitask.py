"""Several tasks on one encoder: whose batch comes when, and one stock model for each task at the end."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoModelForSequenceClassification

from selfpretrain.data.features import INPUTS, TARGETS, Features
from selfpretrain.data.task import TaskData
from selfpretrain.tasks.text_metrics import PROBLEM_TYPES
from selfpretrain.training.batches import EpochPlan, Share
from selfpretrain.training.finetuning import collated
from selfpretrain.training.preparation import set_classes


@dataclass
class TaskFeatures:
    """One split of every task that has it. Rows are numbered straight through the tasks."""

    parts: dict[str, Features]

    def __post_init__(self) -> None:
        self.lengths = np.concatenate([part.lengths for part in self.parts.values()])
        self.starts = np.cumsum([0, *map(len, self.parts.values())])
        self.inputs = {name: part.only(INPUTS + TARGETS) for name, part in self.parts.items()}
        self.cut_share = {name: part.cut_share for name, part in self.parts.items()}
        self.examples = {name: part.examples for name, part in self.parts.items()}

    def __len__(self) -> int:
        return len(self.lengths)

    def batch(self, collate: Callable[[list[Any]], Any], share: Share) -> dict[str, Any]:
        number = int(np.searchsorted(self.starts, share.batch[0], side="right")) - 1
        name, own = list(self.parts)[number], replace(share, batch=share.batch - self.starts[number])
        return {"task": name, **collated(self.inputs[name], collate, own)}


class MixedPlan:
    """Every batch is of one task.

    sequential: each task's whole epoch, in the recipe's order. proportional: the same batches, shuffled.
    alternating: one batch of each in turn, so that smaller tasks repeat until the largest has had its epoch.
    """

    def __init__(self, features: TaskFeatures, batch_size: int, order: str, seed: int, mixing: str) -> None:
        self.plans = [EpochPlan(part.lengths, batch_size, order, seed) for part in features.parts.values()]
        self.starts, self.seed, self.mixing = features.starts, seed, mixing
        steps = [plan.steps for plan in self.plans]
        self.steps = max(steps) * len(steps) if mixing == "alternating" else sum(steps)

    def epoch(self, number: int) -> np.ndarray:
        tasks = []
        for plan, start in zip(self.plans, self.starts, strict=False):
            wanted = self.steps // len(self.plans) if self.mixing == "alternating" else plan.steps
            passes = -(-wanted // plan.steps)
            tasks.append(
                start + np.concatenate([plan.epoch(number * passes + turn) for turn in range(passes)])[:wanted]
            )
        if self.mixing == "alternating":
            return np.stack(tasks, 1).reshape(self.steps, -1)
        batches = np.concatenate(tasks)
        return (
            np.random.default_rng([self.seed, number, 3]).permutation(batches)
            if self.mixing == "proportional"
            else batches
        )


def head_slices(tasks: dict[str, TaskData]) -> dict[str, slice]:
    """The heads are rows of one linear layer, so the joint model is a stock classifier too."""
    ends = np.cumsum([len(task.classes) for task in tasks.values()]).tolist()
    return {name: slice(end - len(task.classes), end) for (name, task), end in zip(tasks.items(), ends, strict=True)}


def export_task(folder: Path, joint_config: Any, weights: dict[str, Any], task: TaskData, head: slice) -> None:
    config = copy.deepcopy(joint_config)
    set_classes(config, task.classes)
    config.selfpretrain |= {"kind": task.kind, **next(iter(task.splits.values())).text_layout}
    config.selfpretrain |= {"cut": task.cut} if task.kind == "multilabel" else {}
    config.problem_type = PROBLEM_TYPES[task.kind]
    model = AutoModelForSequenceClassification.from_config(config)
    shapes = {name: value.shape for name, value in model.state_dict().items()}
    model.load_state_dict(
        {name: weights[name] if weights[name].shape == shape else weights[name][head] for name, shape in shapes.items()}
    )
    model.save_pretrained(folder)
