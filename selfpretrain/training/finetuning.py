"""The Trainer of the finetuning scripts: early stopping, and scoring the best checkpoint once."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from datasets import Dataset
from torch import Tensor

from selfpretrain.config.schema import Finetune
from selfpretrain.data.features import INPUTS, TARGETS, Features, only
from selfpretrain.data.task import TaskData
from selfpretrain.models.loading import FROM_ELSEWHERE, decoder_of
from selfpretrain.models.output_layer import output_layer, start_at_shares, with_temperatures
from selfpretrain.models.small_corpus.embedding_noise import add_embedding_noise
from selfpretrain.models.small_corpus.position_shift import add_position_shift
from selfpretrain.models.small_corpus.spelt_embeddings import SpeltEmbeddings
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.claims import precision_record
from selfpretrain.tasks.metrics.calibration import fit_scale
from selfpretrain.tasks.metrics.scored_split import Scored, save_scored
from selfpretrain.tasks.ner import decodes_valid_tags
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.training.batches import Share
from selfpretrain.training.callbacks import Patience
from selfpretrain.training.chance import warn_of_chance
from selfpretrain.training.rates import decay_by_layer
from selfpretrain.training.runs.run import Run
from selfpretrain.training.trainer import Batch, Predicted, RunTrainer
from selfpretrain_runtime import precision
from selfpretrain_runtime.kinds.decoder import Outputs
from selfpretrain_runtime.kinds.texts import EVEN_CUT

log = logging.getLogger(__name__)

ROWS_FOR_SHARES = 20_000
TEMPERATURES = (0.25, 4)  # the limits keep a calibrated head fit for further training

Score = Callable[[Features, list[np.ndarray]], Scored]  # takes each feature's logits


def lengths_of(dataset: Dataset) -> np.ndarray:
    """Zeros for rows that were encoded elsewhere, which are then batched as they come."""
    return np.array(dataset["length"][:]) if "length" in dataset.column_names else np.zeros(len(dataset))


def collated(dataset: Any, collate: Callable[[list[Any]], Any], share: Share) -> Batch:
    return dict(collate(dataset.__getitems__(share.rows.tolist())))


def wants_valid_tags(run: Run[Finetune], model: Any) -> bool:
    """Unless the recipe says, a checkpoint goes on decoding as it did."""
    return decodes_valid_tags(model.config) if run.settings.valid_tags is None else run.settings.valid_tags


class FinetuningTrainer(RunTrainer[Finetune]):
    """`features` is by role. Splits are scored as their kind of task is, unless `score` is given."""

    def __init__(
        self, run: Run[Finetune], model: Any, features: dict[str, Any], score: Score | None = None, **trainer: Any
    ) -> None:
        self.features, self.score = features, score
        self.temperatures = np.ones(1, np.float32)  # one a logit, once the model is calibrated
        asked, kind = run.settings.asked, KINDS[run.data.kind]
        self.metric, *_ = [KINDS[task.kind].metric(task.metric) for task in (run.data, *run.data.tasks.values())]
        deciding = asked.metric_for_best_model.removeprefix("eval_") or self.metric
        deciding = kind.metric(deciding, "finetune.metric_for_best_model")
        derived: dict[str, Any] = {}
        if "validation" in features and asked.eval_strategy != "no":
            derived = {"save_strategy": asked.eval_strategy, "metric_for_best_model": deciding}
            derived["load_best_model_at_end"] = True
            if asked.eval_strategy == "steps":
                derived["save_steps"] = asked.eval_steps or asked.logging_steps
        callbacks = [Patience(run.settings.patience)] if derived and run.settings.patience else []
        # What `selfpretrain predict` needs to read new rows as this run read its own.
        if run.data.tasks:
            layout = {}
        elif "train" in features:
            layout = features["train"].split.input_format
        else:
            learnt = getattr(model.config, "selfpretrain", FROM_ELSEWHERE)
            layout = next(iter(features.values())).split.text_layout | learnt
            run.data.cut = learnt.get("cut", EVEN_CUT)
        reading = {"kind": run.data.kind, "doc_stride": run.settings.doc_stride, "windows": bool(run.settings.windows)}
        model.config.selfpretrain = layout | reading | ({"valid_tags": True} if wants_valid_tags(run, model) else {})
        datasets = {"train_dataset": features.get("train"), "eval_dataset": features.get("validation")}
        super().__init__(run, model, derived, callbacks=callbacks, **datasets, **trainer)
        if "train" in features and not run.data.tasks:
            scored = [features[role] for role in features if role != "train"]
            scored += [features.get("validation")] * (asked.eval_strategy != "no")
            tokens = sum(part.lengths.sum() for part in scored if part)
            self.clock.leave_time_to_score(tokens, features["train"].lengths)
        if (share := run.settings.embedding_noise) and not run.data.is_paired:  # noise would hide which words match
            add_embedding_noise(model, share, self.args.seed, lambda: self.state.global_step)
        if most := run.settings.position_shift:
            add_position_shift(model, most, self.args.seed, lambda: self.state.global_step)
        if run.settings.prior_bias and "train" in features and (layer := output_layer(model)):
            if run.data.kind == "multilabel" and not layer.bias.any():  # a head that was trained keeps its own
                rows = features["train"].dataset
                spread = range(0, len(rows), 1 + len(rows) // ROWS_FOR_SHARES)
                start_at_shares(layer, torch.tensor(rows.select(spread)["labels"][:]))
        is_spelt = run.settings.spelling and "train" in features
        self.folds = [SpeltEmbeddings(model, self.processing_class).fold] if is_spelt else []

    def batch_builder(self) -> Callable[[Share], Any]:
        return partial(collated, self.train_dataset.only(INPUTS + TARGETS), self.data_collator)

    def count_targets(self, batch: Batch) -> list[int]:
        return [len(batch["input_ids"])]

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """The stock head's own loss is a mean over this pass; weigh it by the pass's share of the global batch."""
        share = self.count_targets(inputs)[0] / self.counts(inputs, num_items_in_batch)[0]
        loss, outputs = super().compute_loss(model, dict(inputs), return_outputs=True)
        return (loss * share, outputs) if return_outputs else loss * share

    def create_optimizer(self, model: Any = None) -> Any:
        settings, decay = self.run.settings, self.run.layer_decay
        # Even a decay of 1 splits the groups, and a checkpoint resumes only into the groups that it was saved from.
        if self.optimizer is None and (settings.layer_decay or (settings.random_layer_decay and not self.run.start)):
            decay_by_layer(super().create_optimizer(model), self.model, decay)
            if self.run.start and decay != settings.layer_decay:
                log.info(
                    "The checkpoint is barely pretrained, so layer_decay is %g, not %g.", decay, settings.layer_decay
                )
        return super().create_optimizer(model)

    def logits_of(self, batch: Batch) -> Tensor:
        return self.infer(**batch).logits

    def scoring_turns(self, dataset: Any, names: tuple[str, ...]) -> Iterator[tuple[np.ndarray, Batch]]:
        """This process's batches of like length, with their row numbers. One that only keeps it in step has none."""
        order, inputs = np.argsort(lengths_of(dataset), kind="stable"), only(dataset, names)
        size = self.run.settings.asked.per_device_eval_batch_size or min(self.most_rows, 128)
        for rows, counts in self.own_turns([order[start : start + size] for start in range(0, len(order), size)]):
            yield rows if counts else rows[:0], collated(inputs, self.data_collator, Share(rows, slice(None), ()))

    def predict_logits(self, features: Any) -> list[np.ndarray]:
        """One array a feature, in input order."""
        found: list[tuple[int, np.ndarray]] = []
        for rows, batch in self.scoring_turns(getattr(features, "dataset", features), INPUTS):
            found += zip(rows, self.logits_of(batch).to("cpu", torch.float32).numpy(), strict=False)
        return [logits / self.temperatures for (logits,) in self.in_input_order(found)]

    @torch.no_grad()
    def mean_loss(self, dataset: Any) -> float:
        sums = []
        for rows, batch in self.scoring_turns(dataset, INPUTS + TARGETS):
            total = self.compute_loss(self.scoring_model(), self.on_device(batch), num_items_in_batch=[1])
            sums += [(float(total), float(self.count_targets(batch)[0]))] * bool(len(rows))
        total, count = np.sum(gather_object(sums), 0)
        return float(total / max(1, count))

    def outputs_of(self, features: Features, logits: list[np.ndarray]) -> Outputs:
        facts = features.dataset.remove_columns(features.only(INPUTS + TARGETS).column_names)
        return Outputs(logits, facts, features.column("example"), list(features.split.examples()))

    def scorer_of(self, task: TaskData) -> Scorer:
        kind = KINDS[task.kind]
        return Scorer(kind, decoder_of(self.model.config, kind), task.class_ids).but(classes=task.classes, cut=task.cut)

    def score_logits(self, task: TaskData, features: Features, logits: list[np.ndarray]) -> Scored:
        if self.score:
            return self.score(features, logits)
        return self.scorer_of(task).scored_network(self.outputs_of(features, logits))

    def fit_temperature(self, task: TaskData, outputs: Outputs) -> float:
        """Label smoothing lowers the probabilities, and long training lifts them. This also sets the task's cut."""
        scorer, examples = self.scorer_of(task), outputs.examples
        if "probability" not in scorer.decoder.columns or scorer.kind.score_network:
            return 1.0
        logits, balanced = scorer.decoder.table(outputs), bool(self.run.settings.class_weights)
        scale, _ = fit_scale(logits, scorer.labels_to_fit(examples, balanced), with_offsets=False)
        temperature = float(np.clip(1 / scale, *TEMPERATURES))
        task.cut = scorer.kind.tuning(scorer, logits / temperature, examples).get("cut", task.cut)
        return temperature

    def calibrate(self) -> dict[str, Scored]:
        """Only a stock head is sure to end in a layer into which the temperatures can be folded.

        Returns the validation split, by its role, if that was scored on the way.
        """
        is_stock = type(self.model).__module__.startswith("transformers.") and output_layer(self.model)
        if self.score or not is_stock or not {"train", "validation"} <= self.features.keys():
            return {}
        validation = self.features["validation"]
        parts, temperatures = getattr(validation, "parts", {"": validation}), list[float]()
        for name, task in (self.run.data.tasks or {"": self.run.data}).items():
            temperature, width = 1.0, max(1, len(task.classes))
            if name in parts:
                head = slice(len(temperatures), len(temperatures) + width) if name else slice(None)
                logits = [row[head] for row in self.predict_logits(parts[name])]
                temperature = self.fit_temperature(task, self.outputs_of(parts[name], logits))
            temperatures += [temperature] * width
        if decodes_valid_tags(self.model.config):
            self.model.config.selfpretrain["temperature"] = temperatures[0]
        else:
            self.temperatures = np.array(temperatures, np.float32)
        if self.run.data.kind == "multilabel":
            self.model.config.selfpretrain["cut"] = self.run.data.cut
        if self.run.data.tasks:
            return {}
        return {"validation": self.score_logits(self.run.data, validation, [row / self.temperatures for row in logits])}

    def record_precision(self, validation: Scored) -> None:
        """For `predict --precision`."""
        scorer, split = self.scorer_of(self.run.data), self.features["validation"].split
        if "probability" in scorer.decoder.columns:
            record = precision_record(scorer, list(split.examples()), split.groups.tolist(), validation.predictions)
            self.model.config.selfpretrain[precision.KEY] = record

    def score_split(self, features: Any) -> Scored:
        return self.score_logits(self.run.data, features, self.predict_logits(features))

    def measure(self, dataset: Any, with_predictions: bool) -> Predicted:
        """Takes a split's features, or any data set of encoded rows. Only the first has the task's own metrics."""
        features = next((own for own in self.features.values() if getattr(own, "dataset", None) is dataset), dataset)
        is_split = not isinstance(features, Dataset)
        parts = [getattr(part, "dataset", part) for part in getattr(features, "parts", {"": features}).values()]
        metrics = self.score_split(features).metrics if is_split else {}
        targets = [name for name in TARGETS if name in parts[0].column_names]
        has_labels = len(parts) == 1 and bool(targets) and (bool(metrics) or not is_split)
        if has_labels and "loss" not in metrics and not self.is_in_train and not self.run.data.tasks:
            metrics["loss"] = self.mean_loss(parts[0])
        if not with_predictions:
            return Predicted([], [], metrics)
        columns = [parts[0][name][:] for name in targets] if has_labels else []
        labels = [np.array(row[0] if len(row) == 1 else row) for row in zip(*columns, strict=True)]
        return Predicted([logits for part in parts for logits in self.predict_logits(part)], labels, metrics)

    def save_outputs(self, weights: dict[str, Any], scored: dict[str, Scored]) -> None:
        self.model.save_pretrained(self.run.folder, state_dict=weights)
        for role, result in scored.items():
            save_scored(self.run.folder, role, self.features[role].split.ids, result)

    def finish(self, *changes: Callable[[dict[str, Any]], dict[str, Any]]) -> dict[str, Any]:
        """Calibrate, score and save the best checkpoint, and mark the run finished. Returns its result.

        `changes` are applied to the weights, in turn, before they are saved.
        """
        known = self.calibrate()
        held_out = {role: part for role, part in self.features.items() if role != "train"}
        scored = {role: known.get(role) or self.score_split(part) for role, part in held_out.items()}
        if self.run.data.scorable:
            warn_of_chance(self.run, scored, self.state)
        if {"train", "validation"} <= self.features.keys() and not self.score and not self.run.data.tasks:
            self.record_precision(scored["validation"])

        def save(weights: dict[str, Any]) -> None:
            for change in (*changes, *self.folds):
                weights = change(weights)
            if (self.temperatures != 1).any():
                weights = with_temperatures(weights, torch.from_numpy(self.temperatures))
            self.save_outputs(weights, scored)

        facts = {
            "metric": self.metric,
            "constant_on_validation": "validation" in scored and bool(scored["validation"].constant),
            "rows": {role: part.examples for role, part in self.features.items()},
            "cut_share": {role: part.cut_share for role, part in self.features.items()},
            "skipped_rows": self.run.data.skipped_test_rows(),
        }
        return self.conclude(save, {role: own.metrics for role, own in scored.items() if self.run.data.scorable}, facts)
