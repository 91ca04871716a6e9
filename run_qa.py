"""Finetune for extractive question answering, over passages of any length, with or without unanswerable questions.

python run_qa.py --model_name_or_path FacebookAI/roberta-base --train_file train.json --test_file dev.json
"""

import dataclasses
import sys
from dataclasses import dataclass
from typing import Any

# This stops torch's idle threads from spinning. It works only if it comes before torch is imported.
import selfpretrain.thread_settings  # noqa: F401

# isort: split
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import (
    AutoModelForQuestionAnswering,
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
from selfpretrain.tasks import qa
from selfpretrain.training.evaluation import SplitPrediction
from selfpretrain.training.finetuning import FinetuningTrainer
from selfpretrain.training.finetuning_data import load_datasets, tokenize_datasets
from selfpretrain.training.heads import load_model
from selfpretrain.training.initialization import config_for, tokenizer_for
from selfpretrain.training.runs.lifecycle import open_run
from selfpretrain.training.script_arguments import CommonDataArguments, CommonModelArguments, parse_recipe
from selfpretrain.training.trainer import Batch
from selfpretrain_runtime.encoding import Limits, Rows
from selfpretrain_runtime.kinds.answers import SpanDecoder


@dataclass(kw_only=True)
class ModelArguments(CommonModelArguments):
    """Flags of the model and its loss.

    These fields have no default, and get their values from the recipe. To add a flag, write a field that has a
    default, such as `my_weight: float = 0.0`.
    """


@dataclass(kw_only=True)
class DataArguments(CommonDataArguments):
    """Flags of the data and its preprocessing."""

    doc_stride: int = HfArg(help="The number of tokens that neighbouring windows of a passage share.")
    n_best_size: int = HfArg(help="The number of start positions, and of end positions, that are tried.")
    max_answer_length: int = HfArg(help="The most tokens in an answer.")
    version_2_with_negative: bool | None = HfArg(help="Whether some questions have no answer. Unset, the data decides.")
    null_score_diff_threshold: float = HfArg(help="Give no answer if that outscores the best span by more than this.")


def span_logits(outputs: Any, batch: Batch) -> Tensor:
    """Return [rows, length, 2] logits for each token as the answer's start and as its end. Padding can be neither."""
    logits = torch.stack([outputs.start_logits, outputs.end_logits], -1).float()
    return logits.masked_fill(batch["attention_mask"].to(logits.device)[..., None] == 0, float("-inf"))


class SpanTrainer(FinetuningTrainer):
    """A Trainer that keeps padding out of the softmax. In the stock loss it competes, so the batch would matter."""

    model_args: ModelArguments

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Return this pass's share of the mean start and end loss over the global batch."""
        outputs = model(**{name: inputs[name] for name in INPUTS if name in inputs})
        positions = torch.stack([inputs["start_positions"], inputs["end_positions"]], -1)
        # The sum comes afterwards: on CUDA, torch's own sum over 3-D logits is refused under --full_determinism.
        losses = F.cross_entropy(span_logits(outputs, inputs), positions, reduction="none")
        [rows] = self.counts(inputs, num_items_in_batch)  # of all passes and processes
        loss = losses.sum() / 2 / rows
        return (loss, outputs) if return_outputs else loss

    def logits_of(self, batch: Batch) -> Tensor:
        """Return the logits that evaluation decodes."""
        return span_logits(self.infer(**batch), batch)


def span_decoder(data_args: DataArguments, config: Any, task: TaskData) -> SpanDecoder:
    """Return the settings for choosing an answer.

    Unless a flag says, the model may give no answer if it was trained to, or if some of the questions have none.
    """
    may_abstain = data_args.version_2_with_negative
    if may_abstain is None:
        first_split = next(iter(task.splits.values()))  # the training split, if there is one
        has_unanswerable = any(answers and not answers["text"] for answers in first_split.labels)
        trained_to_abstain = getattr(config, "span_decoder", {}).get("null_score_diff_threshold") is not None
        may_abstain = has_unanswerable or trained_to_abstain
    threshold = data_args.null_score_diff_threshold if may_abstain else None
    return SpanDecoder(data_args.n_best_size, data_args.max_answer_length, threshold)


def compute_metrics(prediction: SplitPrediction) -> dict[str, float]:
    """Return SQuAD's exact match and F1, of the best span over all the windows of each passage.

    For a metric of your own, `prediction.predictions` and `prediction.label_ids` are as in transformers.
    """
    return prediction.task_metrics


def main(argv: list[str] | None = None) -> dict[str, Any]:
    # 1. Arguments: the recipe, then the flags. `open_run` also reads the data, and locks the run's folder.
    parser = HfArgumentParser((ModelArguments, DataArguments, TrainingArguments), description=__doc__)
    with open_run("qa", __file__, parser, argv) as run:
        if run.finished:
            return run.result
        model_args, data_args, training_args = parse_recipe(parser, run)

        # 2. Data: a DatasetDict with the columns `question`, `context` and `label` (the answers, as in SQuAD)
        raw_datasets = load_datasets(run)
        tokenizer = tokenizer_for(run)
        config = config_for(run, tokenizer)

        def preprocess(examples: Rows) -> Rows:
            features = qa.encode(tokenizer, examples, Limits(data_args.max_seq_length, data_args.doc_stride))
            answers = [examples["label"][example] for example in features["example"]]
            spans = list(map(qa.answer_positions, features["first"], features["starts"], features["ends"], answers))
            features["start_positions"] = [start for start, _ in spans]
            features["end_positions"] = [end for _, end in spans]
            return features

        tokenized_datasets = tokenize_datasets(run, raw_datasets, preprocess, tokenizer)

        # 3. Model. Evaluation and `selfpretrain predict` read from its config how answers are chosen.
        config.num_labels = 2
        config.span_decoder = dataclasses.asdict(span_decoder(data_args, config, run.data))
        set_seed(training_args.seed)
        model = load_model(run, AutoModelForQuestionAnswering, config)
        use_fast_layers(model, model_args.fast_layers)

        # 4. Trainer
        trainer = SpanTrainer(
            model=model,
            args=training_args,
            train_dataset=tokenized_datasets.get("train"),
            eval_dataset=tokenized_datasets.get("validation"),
            data_collator=DataCollatorWithPadding(tokenizer, padding=data_args.padding),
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
