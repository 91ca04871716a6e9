"""The Trainer that the finetuning scripts build on: early stopping, and calibrating and scoring the best checkpoint."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from torch import Tensor

from selfpretrain.data.features import INPUTS, TARGETS, Features, select_columns, token_counts
from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError
from selfpretrain.models.config_facts import FROM_ELSEWHERE, decoder_of
from selfpretrain.models.output_layer import output_layer, start_at_shares, with_temperatures
from selfpretrain.models.small_corpus.embedding_noise import add_embedding_noise
from selfpretrain.models.small_corpus.position_shift import add_position_shift
from selfpretrain.models.small_corpus.spelt_embeddings import SpeltEmbeddings
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.claims import precision_record, recall_record
from selfpretrain.tasks.metrics.calibration import fit_scale
from selfpretrain.tasks.metrics.scored_split import Scored, save_scored
from selfpretrain.tasks.ner import decodes_valid_tags
from selfpretrain.tasks.ner_metrics import tune_outside_offset
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.training.batches import BatchOrder, EpochOrder, MicroBatch
from selfpretrain.training.callbacks import Patience
from selfpretrain.training.chance_warnings import warn_of_chance
from selfpretrain.training.evaluation import LogitsAndLabels, SplitPrediction
from selfpretrain.training.learning_rates import decay_by_layer
from selfpretrain.training.runs.run import Run
from selfpretrain.training.trainer import Batch, RunTrainer, Weights
from selfpretrain_runtime import precision
from selfpretrain_runtime.kinds.decoder import Outputs
from selfpretrain_runtime.kinds.texts import EVEN_CUT

log = logging.getLogger(__name__)

ROWS_FOR_PRIOR = 20_000  # the most rows that `prior_bias` counts its labels in
TEMPERATURES = (0.25, 4)  # the limits of calibration, which keep a calibrated head fit for further training
MOST_EVAL_ROWS = 128  # in one pass


def collate_rows(dataset: Any, collator: Callable[[list[Any]], Any], micro_batch: MicroBatch) -> Batch:
    return dict(collator(dataset.__getitems__(micro_batch.rows.tolist())))


def record_input_format(run: Run, config: Any) -> None:
    """Keep in `config.selfpretrain` what `selfpretrain predict` needs to read new rows as this run read its own."""
    settings = run.recipe.finetune
    # Unless the recipe says, a checkpoint goes on decoding as it did.
    valid_tags = decodes_valid_tags(config) if settings.valid_tags is None else settings.valid_tags
    if run.data.tasks:
        record = {}  # `export_task` gives each task's model its own
    elif run.trains:
        record = dict(run.finetuning_splits(run.data)["train"].input_format)
    else:
        trained = getattr(config, "selfpretrain", FROM_ELSEWHERE)
        record = next(iter(run.finetuning_splits(run.data).values())).text_layout | trained
        run.data.cut = trained.get("cut", EVEN_CUT)  # a multi-label task's threshold
    record |= {"kind": run.data.kind, "doc_stride": settings.doc_stride, "windows": bool(settings.windows)}
    config.selfpretrain = record | ({"valid_tags": True} if valid_tags else {})


class FinetuningTrainer(RunTrainer):
    """A subclass writes `compute_loss`. The datasets are those of `tokenize_datasets`, or selections of them."""

    def __init__(self, *, model: Any, run: Run, **trainer_arguments: Any) -> None:
        dataset = trainer_arguments.get("train_dataset") or trainer_arguments.get("eval_dataset")
        lengths = self.lengths_of(dataset) if dataset else np.array([run.settings.max_seq_length])
        if trainer_arguments["args"].load_best_model_at_end and run.recipe.finetune.patience:
            callbacks = trainer_arguments.get("callbacks") or []
            trainer_arguments["callbacks"] = [Patience(run.recipe.finetune.patience), *callbacks]
        record_input_format(run, model.config)
        super().__init__(model=model, run=run, lengths=lengths, **trainer_arguments)

        self.temperatures = np.ones(1, np.float32)  # logits are divided by these, once the model is calibrated
        self.before_saving: list[Callable[[Weights], Weights]] = []
        if self.train_dataset:
            self.add_training_aids()
            if not run.data.tasks:
                self.reserve_scoring_time()

    def add_training_aids(self) -> None:
        """Apply the recipe's `embedding_noise`, `position_shift`, `prior_bias` and `spelling`."""
        settings, task, model = self.run.recipe.finetune, self.run.data, self.model
        if settings.embedding_noise and not task.is_paired:  # in a pair, noise would hide which words match
            add_embedding_noise(model, settings.embedding_noise, self.args.seed, lambda: self.state.global_step)
        if settings.position_shift:
            add_position_shift(model, settings.position_shift, self.args.seed, lambda: self.state.global_step)
        if settings.prior_bias and task.kind == "multilabel":
            layer = output_layer(model)
            if layer and not layer.bias.any():  # a head that was trained keeps its own bias
                sample = range(0, len(self.train_dataset), 1 + len(self.train_dataset) // ROWS_FOR_PRIOR)
                start_at_shares(layer, torch.tensor(self.train_dataset.select(sample)["labels"][:]))
        if settings.spelling:
            self.before_saving.append(SpeltEmbeddings(model, self.processing_class).fold)

    def reserve_scoring_time(self) -> None:
        """Tell the clock how many tokens are scored after the last step. A test row counts as one training row."""
        splits = self.run.finetuning_splits(self.run.data)
        test_rows = sum(len(split) for name, split in splits.items() if name.endswith("test"))
        tokens = test_rows * self.lengths.mean()
        if self.eval_dataset:
            evaluations = 1 if self.args.eval_strategy == "no" else 2  # one to calibrate, and the last of training
            tokens += evaluations * token_counts(self.eval_dataset).sum()
        self.clock.reserve_scoring(tokens, self.lengths)

    # Training

    def lengths_of(self, dataset: Any) -> np.ndarray:
        return token_counts(dataset)

    @property
    def target_columns(self) -> tuple[str, ...]:
        """The columns that reach `compute_loss` beside the model's inputs. `--label_names` adds a script's own."""
        return (*TARGETS, *(self.args.label_names or ()))

    def batch_order(self) -> BatchOrder:
        """Draw the rows in proportion to their `--weight`, if they have one. The loss then needs no weights."""
        split = self.run.finetuning_splits(self.run.data).get("train")
        if not split or not split.has_weights or self.run.recipe.finetune.soft_targets:
            return super().batch_order()
        weights = np.array(split.dataset["weight"][:], float)[self.train_dataset["example"][:]]
        strategy = self.args.train_sampling_strategy
        return EpochOrder(
            self.lengths, self.global_batch_size, strategy, self.order_seed, np.nan_to_num(weights, nan=1)
        )

    def batch_builder(self) -> Callable[[MicroBatch], Batch]:
        dataset = select_columns(self.train_dataset, INPUTS + self.target_columns)
        return partial(collate_rows, dataset, self.data_collator)

    def count_targets(self, batch: Batch) -> list[int]:
        return [len(batch["input_ids"])]

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Return the model's own loss, which is a mean over this pass, times the pass's share of the global batch."""
        share = self.count_targets(inputs)[0] / self.counts(inputs, num_items_in_batch)[0]
        loss, outputs = super().compute_loss(model, dict(inputs), return_outputs=True)
        return (loss * share, outputs) if return_outputs else loss * share

    def create_optimizer(self, model: Any = None) -> Any:
        settings, decay = self.run.recipe.finetune, self.run.layer_decay
        # Even a decay of 1 splits the groups, and a checkpoint resumes only into the groups that it was saved from.
        if self.optimizer is None and (settings.layer_decay or (settings.random_layer_decay and not self.run.start)):
            decay_by_layer(super().create_optimizer(model), self.model, decay)
            if self.run.start and decay != settings.layer_decay:
                log.info(
                    "The checkpoint is barely pretrained, so layer_decay is %g, not %g.", decay, settings.layer_decay
                )
        return super().create_optimizer(model)

    # Evaluation

    def logits_of(self, batch: Batch) -> Tensor:
        """Return the logits that evaluation decodes."""
        return self.infer(**batch).logits

    def eval_batches(self, dataset: Any, columns: tuple[str, ...]) -> Iterator[tuple[np.ndarray, Batch]]:
        """Yield this process's batches of like length, with their row numbers. A repeated batch comes with none."""
        by_length, inputs = np.argsort(token_counts(dataset), kind="stable"), select_columns(dataset, columns)
        size = self.run.settings.trainer_settings.per_device_eval_batch_size or min(self.most_rows, MOST_EVAL_ROWS)
        batches = [by_length[start : start + size] for start in range(0, len(by_length), size)]
        for rows, is_counted in self.batches_of_this_process(batches):
            batch = collate_rows(inputs, self.data_collator, MicroBatch(rows, part=slice(None), seed=()))
            yield rows if is_counted else rows[:0], batch

    def predict_logits(self, dataset: Any) -> list[np.ndarray]:
        """Return the calibrated logits of each row of a tokenized dataset, in input order."""
        numbered: list[tuple[int, np.ndarray]] = []
        for rows, batch in self.eval_batches(dataset, INPUTS):
            numbered += zip(rows, self.logits_of(batch).to("cpu", torch.float32).numpy(), strict=False)
        return [logits / self.temperatures for (logits,) in self.gather_in_input_order(numbered)]

    @torch.no_grad()
    def mean_loss(self, dataset: Any) -> float:
        """Return the loss per target. Given a count of 1, `compute_loss` returns a batch's sum."""
        sums = []
        for rows, batch in self.eval_batches(dataset, INPUTS + self.target_columns):
            loss_sum = self.compute_loss(self.eval_model(), self.on_device(batch), num_items_in_batch=[1])
            if len(rows):
                sums.append((float(loss_sum), float(self.count_targets(batch)[0])))
        loss_sum, count = np.sum(gather_object(sums), 0)
        return float(loss_sum / max(1, count))

    def features_of(self, dataset: Any) -> Features | None:
        """Return the dataset with the split that it was made from, or None if it is not a whole split in its order."""
        split = self.run.finetuning_splits(self.run.data).get(str(dataset.split))
        if split is None or "example" not in dataset.column_names:
            return None
        features = Features(split, dataset)
        is_whole = len(np.unique(features.example_numbers)) == len(split)
        is_in_order = (np.diff(features.example_numbers) >= 0).all()
        return features if is_whole and is_in_order else None

    def scorer_of(self, task: TaskData) -> Scorer:
        kind = KINDS[task.kind]
        decoder = decoder_of(self.model.config, kind)
        return Scorer(kind, decoder, task.class_ids, task.metric).but(classes=task.classes, cut=task.cut)

    def outputs_of(self, features: Features, logits: list[np.ndarray]) -> Outputs:
        """Return the logits with what decoding them needs: each window's offsets, and its example."""
        model_columns = [name for name in features.dataset.column_names if name in INPUTS + TARGETS]
        offsets = features.dataset.remove_columns(model_columns)
        return Outputs(logits, offsets, features.example_numbers, list(features.split.examples()))

    def score_logits(self, task: TaskData, features: Features, logits: list[np.ndarray]) -> Scored:
        return self.scorer_of(task).scored_network(self.outputs_of(features, logits))

    def score(self, dataset: Any) -> tuple[list[np.ndarray], Scored | None]:
        """Return a dataset's logits and, if it is a whole split, its predictions and metrics."""
        logits, features = self.predict_logits(dataset), self.features_of(dataset)
        return logits, self.score_logits(self.run.data, features, logits) if features else None

    def as_prediction(self, dataset: Any, logits: list[np.ndarray], scored: Scored | None) -> SplitPrediction:
        targets = [name for name in TARGETS if name in dataset.column_names]
        has_labels = bool(scored.metrics if scored else targets)  # a test split without labels has only stand-ins

        def logits_and_labels() -> LogitsAndLabels:
            columns = [dataset[name][:] for name in targets] if has_labels else []
            return logits, [np.array(row[0] if len(row) == 1 else row) for row in zip(*columns, strict=True)]

        return SplitPrediction(dict(scored.metrics) if scored else {}, logits_and_labels, has_labels)

    def predict_split(self, dataset: Any) -> SplitPrediction:
        prediction = self.as_prediction(dataset, *self.score(dataset))
        # The loss takes a second pass, which training spares itself, as it picks its checkpoint by a metric.
        lacks_loss = prediction.has_labels and "loss" not in prediction.task_metrics
        if lacks_loss and not self.is_in_train and not self.run.data.tasks:
            prediction.task_metrics["loss"] = self.mean_loss(dataset)
        return prediction

    # Calibrating and saving

    def fit_temperature(self, task: TaskData, features: Features, logits: list[np.ndarray]) -> float:
        """Return the temperature that calibrates these validation logits, and tune a multi-label task's threshold.

        Label smoothing lowers the probabilities, and long training lifts them.
        """
        scorer, outputs = self.scorer_of(task), self.outputs_of(features, logits)
        if "probability" not in scorer.decoder.columns or scorer.kind.score_network:
            return 1.0  # it has no probabilities, or is not scored from the table of logits
        table, is_balanced = scorer.decoder.table(outputs), bool(self.run.recipe.finetune.class_weights)
        scale, _ = fit_scale(table, scorer.labels_to_fit(outputs.examples, is_balanced), with_offsets=False)
        temperature = float(np.clip(1 / scale, *TEMPERATURES))
        if task.kind == "multilabel":
            task.cut = scorer.kind.tuning(scorer, table / temperature, outputs.examples)["cut"]
        return temperature

    @property
    def can_calibrate(self) -> bool:
        """Whether the model ends in a layer that a temperature can be folded into, as only a stock one surely does."""
        return type(self.model).__module__.startswith("transformers.") and bool(output_layer(self.model))

    def calibrate(self, validation: Any) -> tuple[list[np.ndarray], Scored | None]:
        """Fit the temperature on the validation split, and return what `score` gives for that split afterwards."""
        task, record, layer = self.run.data, self.model.config.selfpretrain, output_layer(self.model)
        assert layer
        features, logits = self.features_of(validation), self.predict_logits(validation)
        if not features:
            return logits, None
        temperature = self.fit_temperature(task, features, logits)
        if decodes_valid_tags(self.model.config):
            record["temperature"] = temperature  # dividing the logits would change which sequence of tags is best
            scorer, outputs = self.scorer_of(task), self.outputs_of(features, logits)
            record |= tune_outside_offset(scorer, scorer.decoder.table(outputs), outputs.examples)
        else:
            self.temperatures = np.full(layer.out_features, temperature, np.float32)
        if task.kind == "multilabel":
            record["cut"] = task.cut
        logits = [row / self.temperatures for row in logits]
        return logits, self.score_logits(task, features, logits)

    def record_precision(self, validation: Scored) -> None:
        """Keep in the config how often validation answers were right, for `predict --precision` and `--recall`."""
        scorer, split = self.scorer_of(self.run.data), self.run.finetuning_splits(self.run.data)["validation"]
        examples, groups = list(split.examples()), split.groups.tolist()
        if "probability" in scorer.decoder.columns:
            record = precision_record(scorer, examples, groups, validation.predictions)
            self.model.config.selfpretrain[precision.KEY] = record
        self.model.config.selfpretrain |= recall_record(scorer, examples, groups, validation.arrays.get("logits"))

    def split_details(self, datasets: Any) -> dict[str, Any]:
        """Return for result.json the examples in each split, and the share of them that was truncated."""
        splits = self.run.finetuning_splits(self.run.data)
        return {
            "rows": {name: len(split) for name, split in splits.items()},
            "cut_share": {name: Features(split, datasets[name]).truncated_share for name, split in splits.items()},
        }

    def save_outputs(self, weights: Weights, scored: dict[str, Scored]) -> None:
        self.model.save_pretrained(self.run.folder, state_dict=weights)
        for name, result in scored.items():
            save_scored(self.run.folder, name, self.run.finetuning_splits(self.run.data)[name].ids, result)

    def finish(self, datasets: Any, before_saving: Sequence[Callable[[Weights], Weights]] = ()) -> dict[str, Any]:
        """Calibrate the model, score it on the held-out `datasets`, save it, and mark the run finished.

        Each function of `before_saving` changes the weights that are saved. Return the contents of result.json.
        """
        task, scored, metrics = self.run.data, {}, {}
        for name, dataset in datasets.items():  # validation comes before test, so that test is scored calibrated
            if name == "train":
                continue
            calibrates = name == "validation" and self.run.trains and self.can_calibrate
            logits, result = self.calibrate(dataset) if calibrates else self.score(dataset)
            if result is None:
                raise InputError(
                    f"The script's tokenized {name} split has lost or reordered rows, so it cannot be scored."
                )
            scored[name] = result
            if task.scorable:
                metrics[name] = self.metrics_of(self.as_prediction(dataset, logits, result))
        if task.scorable:
            warn_of_chance(self.run, scored, self.state)
        if self.run.trains and "validation" in scored and not task.tasks:
            self.record_precision(scored["validation"])

        def save(weights: Weights) -> None:
            for change in (*before_saving, *self.before_saving):
                weights = change(weights)
            if (self.temperatures != 1).any():
                weights = with_temperatures(weights, torch.from_numpy(self.temperatures))
            self.save_outputs(weights, scored)

        details = {
            "metric": KINDS[task.kind].metric(task.metric),
            "constant_on_validation": "validation" in scored and bool(scored["validation"].constant),
            **self.split_details(datasets),
            "skipped_rows": task.skipped_test_rows(),
        }
        return self.save_run(save, metrics, details)
