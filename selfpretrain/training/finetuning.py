"""What the finetuning scripts share: the rows, early stopping, and scoring the best checkpoint once."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from torch import Tensor

from selfpretrain.data.features import INPUTS, TARGETS, Encode, Features, encode_split
from selfpretrain.data.task import Split, TaskData, check_classes
from selfpretrain.errors import InputError
from selfpretrain.modeling.loading import load_weights
from selfpretrain.scoring.scored import METRICS, Scored
from selfpretrain.training.batches import Share
from selfpretrain.training.callbacks import Patience
from selfpretrain.training.results import save_scored, write_result
from selfpretrain.training.run import Run
from selfpretrain.training.trainer import Batch, RunTrainer

log = logging.getLogger(__name__)

Score = Callable[[Features, list[np.ndarray]], Scored]  # takes each feature's logits


def name_classes(run: Run, task: TaskData, config: Any) -> None:
    """Put the task's classes in `config`. A checkpoint whose head fits the files' labels keeps its ids and names."""
    theirs = [config.id2label[index] for index in sorted(config.id2label)]
    has_head = any(name.endswith("Classification") for name in config.architectures or [])
    if task.kind == "regression":
        task.classes = ["score"]
    elif not (has_head and (len(theirs) == len(task.classes) or not run.does("train")) and task.adopt_classes(theirs)):
        if has_head and not run.does("train"):
            raise InputError(
                f"{task.reports[0].source}: its labels ({', '.join(task.found_classes[:10])}) are neither the names "
                f"nor the ids of the classes of {run.start} ({', '.join(theirs[:10])})."
            )
        if len(task.classes) < (1 if task.kind == "multilabel" else 2):
            raise InputError(
                f"{task.reports[0].source}: training needs at least two classes, and it has {len(task.classes)}."
            )
    check_classes(task)
    config.id2label = dict(enumerate(task.classes))
    config.label2id = {name: index for index, name in enumerate(task.classes)}


def load_model(run: Run, kind: Any, config: Any) -> Any:
    if not run.start:
        return kind.from_config(config)
    return load_weights(kind, run.start, config, whole=not run.does("train"))


def splits_in_use(run: Run, task: TaskData) -> dict[str, Split]:
    for action, role in (("train", "train"), ("eval", "validation"), ("predict", "test")):
        if run.does(action) and role not in task.splits:
            raise InputError(f"--do_{action} needs a {role} split. Pass --{role}_file.")
    used = {
        "train": run.does("train"),
        "validation": run.does("train") or run.does("eval"),
        "test": run.does("predict"),
    }
    splits = {role: task.finetuning_rows(role, run.recipe) for role in task.splits if used[role]}
    if "test" in splits and not splits["test"].marks["labelled"].any():
        run.warn(f"{splits['test'].source} has no labels, so it is predicted and not scored.")
    log.info("Rows: %s.", ", ".join(f"{len(split):,} {role}" for role, split in splits.items()))
    return splits


def encode_task(run: Run, task: TaskData, encode: Encode, tokenizer: Any) -> dict[str, Features]:
    settings = [task.kind, task.class_ids, task.classes, run.settings.max_seq_length]
    features = {
        role: encode_split(split, encode, tokenizer, settings) for role, split in splits_in_use(run, task).items()
    }
    for role, part in features.items():
        if "cut" in part.dataset.column_names and (cut := int(part.column("cut").sum())):
            share, limit = cut / len(part.split), run.settings.max_seq_length
            run.warn(f"{cut:,} of {len(part.split):,} {role} texts ({share:.1%}) are cut to fit {limit} tokens.")
    return features


def collated(dataset: Any, collate: Callable[[list[Any]], Any], share: Share) -> Batch:
    return dict(collate(dataset.__getitems__(share.rows.tolist())))


def choose_metrics(run: Run, kind: str) -> tuple[str, str]:
    """The metric that is reported, and the one that picks the checkpoint."""
    reported = run.recipe.data.metric or METRICS[kind][0]
    deciding = (run.settings.trainer.get("metric_for_best_model") or reported).removeprefix("eval_")
    for key, name in (("data.metric", reported), ("finetune.metric_for_best_model", deciding)):
        if name not in METRICS[kind]:
            raise InputError(f"{key}: {kind} is scored by {', '.join(METRICS[kind])}, not {name}.")
    return reported, deciding


class FinetuningTrainer(RunTrainer):
    def __init__(self, run: Run, model: Any, features: dict[str, Any], score: Score, **trainer: Any) -> None:
        self.features, self.score = features, score
        self.metric, deciding = choose_metrics(run, run.data.kind)
        given = run.settings.trainer
        derived: dict[str, Any] = {}
        if "validation" in features and given.get("eval_strategy", "no") != "no":
            derived = {
                "save_strategy": given["eval_strategy"],
                "metric_for_best_model": deciding,
                "load_best_model_at_end": True,
            }
            if given["eval_strategy"] == "steps":
                derived["save_steps"] = given.get("eval_steps") or given.get("logging_steps") or 500
        callbacks = [Patience(run.settings.patience)] if derived and run.settings.patience else []
        datasets = {"train_dataset": features.get("train"), "eval_dataset": features.get("validation")}
        super().__init__(run, model, derived, callbacks=callbacks, **datasets, **trainer)

    def batch_builder(self) -> Callable[[Share], Any]:
        return partial(collated, self.train_dataset.only(INPUTS + TARGETS), self.data_collator)

    def count_targets(self, batch: Batch) -> list[int]:
        return [len(batch["input_ids"])]

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Tensor:
        """Stock heads return a mean over this pass; weigh it by the pass's share of the global batch."""
        [count] = self.count_targets(inputs)
        return super().compute_loss(model, inputs) * count / num_items_in_batch[0]

    def logits_of(self, batch: Batch) -> Tensor:
        return self.infer(batch).logits

    def predict_logits(self, features: Features) -> list[np.ndarray]:
        """Batched by length and spread over the processes, but returned in input order."""
        inputs, order = features.only(INPUTS), np.argsort(features.lengths, kind="stable")
        size = self.run.settings.trainer.get("per_device_eval_batch_size") or min(self.most_rows, 128)
        found: list[tuple[int, np.ndarray]] = []
        for rows, counts in self.own_turns([order[start : start + size] for start in range(0, len(order), size)]):
            logits = self.logits_of(collated(inputs, self.data_collator, Share(rows, slice(None), ())))
            found += zip(rows, logits.to("cpu", torch.float32).numpy(), strict=True) if counts else []
        return [logits for _, logits in sorted(gather_object(found), key=lambda pair: pair[0])]

    def score_split(self, features: Any) -> Scored:
        return self.score(features, self.predict_logits(features))

    def evaluate(
        self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval"
    ) -> dict[str, float]:
        return self.report_evaluation(self.score_split(self.eval_dataset).metrics, metric_key_prefix)

    def finish(self) -> None:
        """Score the best checkpoint, save it as the run's model, and mark the run finished."""
        scored = {role: self.score_split(part) for role, part in self.features.items() if role != "train"}
        if constant := [role for role, result in scored.items() if result.constant]:
            self.run.warn(
                f"The model gives every {constant[0]} row the same answer. Try another learning_rate, or more epochs."
            )
        weights = self.whole_weights()
        if self.is_world_process_zero():
            self.model.save_pretrained(self.run.folder, state_dict=weights)
            for role, result in scored.items():
                save_scored(self.run.folder, role, self.features[role].split, result)
            facts = {"metric": self.metric, "rows": {role: len(part.split) for role, part in self.features.items()}}
            metrics = {role: scored[role].metrics if role in scored else {} for role in ("validation", "test")}
            write_result(self, metrics, facts)
